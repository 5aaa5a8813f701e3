"""The textbook algorithms in float64 numpy: plain, and independent of the engine.

A step costs numpy about as much for many short rows as for one, so sequences run side by side.
"""

import copy
import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .densities import Model, log_weights


def _largest(log_rows: np.ndarray, axis: int = -1) -> np.ndarray:
    """Finite, so that it can be taken out of a row that is impossible throughout."""
    return log_rows.max(axis, keepdims=True, initial=-1e300)


def _log_sum(log_rows: np.ndarray, axis: int = -1) -> np.ndarray:
    largest = _largest(log_rows, axis)
    # Subnormal results are slow, and count for nothing beside the largest term's 1.
    shares = np.exp(np.maximum(log_rows - largest, -700))
    return np.where(largest > -1e300, largest + np.log(shares.sum(axis, keepdims=True)), -np.inf)


def _side_by_side(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Steps × sequences × states, less each row's largest score, and padded with zeros."""
    stacked = np.zeros((max(map(len, tables)), len(tables), tables[0].shape[1]))
    for index, scores in enumerate(tables):
        stacked[: len(scores), index] = scores - _largest(scores)
    return stacked


def _sums(start: np.ndarray, moves: np.ndarray, emitted: np.ndarray) -> tuple[np.ndarray, ...]:
    """The log weight of all ways into each step, less an offset; and how each offset grows.

    `moves` has the table that leads on from each step but the last.
    """
    entering, gains = np.empty(emitted.shape), np.empty((*emitted.shape[:2], 1))
    row = start
    for step, scores in enumerate(emitted):
        entering[step] = row
        row = row + scores
        gains[step] = _largest(row)
        if step < len(moves):
            sources = (row - gains[step]).T[:, :, np.newaxis]
            row = _log_sum(sources + moves[step][:, np.newaxis], 0)[0]
    return entering, gains


@dataclass
class Probabilities:
    filtered: np.ndarray
    posteriors: np.ndarray
    log_likelihood: float


class Chain:
    """A model's start, transition and end weights, as dense logs.

    The methods take T×K emission scores, with -inf where a constraint forbids a state.
    """

    def __init__(self, model: Model) -> None:
        self.initial = log_weights(model, "initial", "log_initial")
        states = len(self.initial)
        if edges := model.get("edges"):
            self.moves = np.full((states, states), -np.inf)
            self.moves[edges["sources"], edges["targets"]] = log_weights(edges)
        elif "given_transitions" in model:
            self.moves = np.zeros((0, states, states))
        else:
            self.moves = log_weights(model, "transitions", "log_transitions")
        ends = "final" in model or "log_final" in model
        self.final = log_weights(model, "final", "log_final") if ends else np.zeros(states)

    def given(self, moves: np.ndarray) -> "Chain":
        """For one sequence, with a table of log weights for each of its steps."""
        chain = copy.copy(self)
        chain.moves = moves
        return chain

    def moves_into(self, steps: int) -> np.ndarray:
        """A table for each of the first `steps` steps. That of step 0 means nothing."""
        if self.moves.ndim == 3:
            return self.moves[:steps]
        return np.broadcast_to(self.moves, (steps, *self.moves.shape))

    def score(self, scores: np.ndarray, path: Sequence[int], ended: bool = True) -> float:
        """A path's own log probability, summed exactly."""
        path = np.asarray(path)
        ends = [self.initial[path[0]], self.final[path[-1]] if ended else 0]
        steps = scores[np.arange(len(path)), path]
        moves = self.moves_into(len(path))[np.arange(1, len(path)), path[:-1], path[1:]]
        return math.fsum(np.concatenate([ends, steps, moves]).tolist())

    def trellises(self, tables: Sequence[np.ndarray]) -> list["Trellis"]:
        rows = _side_by_side(tables)
        sources = np.zeros(rows.shape, np.intp)
        into = self.given(self.moves.copy("F")).moves_into(len(rows)).swapaxes(1, 2)
        offsets = np.arange(math.prod(rows.shape[1:])).reshape(rows.shape[1:]) * rows.shape[2]
        entering = self.initial
        for step, row in enumerate(rows):
            if step:
                candidates = rows[step - 1, :, np.newaxis] + into[step]
                # argmax takes the lowest index of equals, which is the service's rule for ties.
                entering = candidates.take(offsets + candidates.argmax(2, sources[step]))
            row += entering
            row -= _largest(row)
        return [
            Trellis(self, rows[: len(t), i], sources[: len(t), i]) for i, t in enumerate(tables)
        ]

    def probabilities(self, tables: Sequence[np.ndarray]) -> list[Probabilities]:
        """Each table must have a path."""
        emitted = _side_by_side(tables)
        moves = self.moves_into(len(emitted))[1:]
        entering, gains = _sums(self.initial, moves, emitted)
        forward = entering + emitted - gains
        # An outlier that suits a dead state must not round away the differences between the rest.
        live = [np.where(forward[: len(t), i] > -np.inf, t, -np.inf) for i, t in enumerate(tables)]
        backwards = _side_by_side([t[::-1] for t in live])
        leaving, _ = _sums(self.final, moves[::-1].swapaxes(1, 2), backwards)
        results = []
        for index, scores in enumerate(tables):
            before, after = forward[: len(scores), index], leaving[: len(scores), index][::-1]
            terms = _largest(scores), gains[: len(scores), index], _log_sum(before[-1] + self.final)
            filtered, posteriors = (np.exp(t - _log_sum(t)) for t in (before, before + after))
            total = math.fsum(np.concatenate(terms, None).tolist())
            results.append(Probabilities(filtered, posteriors, total))
        return results


@dataclass
class Trellis:
    """For each step and state: the best score less the leader's, and the best predecessor."""

    chain: Chain
    rows: np.ndarray
    sources: np.ndarray

    def dead_step(self) -> int | None:
        """The first step that no path reaches; T if only `final` leaves none; else None."""
        if len(self.rows) == 0 or (self.rows[-1] + self.chain.final).max() > -np.inf:
            return None
        return int(np.isfinite(self.rows).any(1).sum())

    def _path_to(self, step: int, state: int) -> list[int]:
        path = [state]
        for later in range(step, 0, -1):
            path.append(self.sources.item(later, path[-1]))
        return path[::-1]

    def best_path(self) -> list[int]:
        return self._path_to(len(self.rows) - 1, int((self.rows[-1] + self.chain.final).argmax()))

    def best_prefix(self, steps: int) -> list[int]:
        """The best path through the first `steps` steps, without `final`."""
        return self._path_to(steps - 1, int(self.rows[steps - 1].argmax()))

    def agreed_steps(self, steps: int) -> int:
        """On how many first steps all paths agree that are alive after `steps` steps."""
        states = set(np.flatnonzero(np.isfinite(self.rows[steps - 1])).tolist()) if steps else ()
        while steps and len(states) > 1:
            steps -= 1
            states = {self.sources.item(steps, state) for state in states}
        return steps

    def best_paths(self, count: int) -> list[list[int]]:
        """Best first, and equals by the last state, then the one before. Lawler's method.

        Each path but the best leaves an earlier one at some step, and takes the best way back.
        """
        found: list[list[int]] = []
        heap: list[tuple[float, list[int], int, Iterator[tuple[float, list[int], int]]]] = []

        def offer(detours: Iterator[tuple[float, list[int], int]]) -> None:
            if detour := next(detours, None):
                heapq.heappush(heap, (*detour, detours))

        offer(iter([(0.0, self.best_path()[::-1], len(self.rows))]))
        while heap and len(found) < count:
            loss, backwards, free_steps, siblings = heapq.heappop(heap)
            found.append(backwards[::-1])
            offer(siblings)
            offer(self._detours(loss, found[-1], free_steps, count - len(found)))
        return found

    def _detours(
        self, loss: float, path: list[int], free_steps: int, count: int
    ) -> Iterator[tuple[float, list[int], int]]:
        """The best paths that last differ from `path` in its first `free_steps` steps, in order.

        Gives each one's loss, its states from the last back, and the step at which it differs.
        """
        own, steps = np.array(path[:free_steps], int), np.arange(free_steps)
        later = np.arange(1, min(free_steps + 1, len(path)))
        moves = self.chain.moves_into(len(path))[later, :, np.array(path)[later]]
        onward = np.vstack([moves, self.chain.final])
        totals = self.rows[:free_steps] + onward[:free_steps]
        losses = totals[steps, own, np.newaxis] - totals
        losses[steps, own] = np.inf
        worst = np.partition(losses, count, None)[count] if count < losses.size else np.inf
        steps, states = np.nonzero(losses <= min(worst, 1e300))
        # Among equals, a lower state than the path's comes the sooner the later it is taken.
        places = np.where(states < own[steps], -1 - steps, steps)
        for index in np.lexsort((states, places, losses[steps, states]))[:count]:
            step, state = int(steps[index]), int(states[index])
            detour = self._path_to(step, state) + path[step + 1 :]
            yield loss + losses.item(step, state), detour[::-1], step
