"""The textbook algorithms in float64 numpy: slow, plain, and independent of the engine."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .densities import Model, log_weights


def _normalised(log_rows: np.ndarray) -> np.ndarray:
    shifted = log_rows - log_rows.max(-1, keepdims=True)
    return shifted - np.logaddexp.reduce(shifted, axis=-1, keepdims=True)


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
        else:
            self.moves = log_weights(model, "transitions", "log_transitions")
        ends = "final" in model or "log_final" in model
        self.final = log_weights(model, "final", "log_final") if ends else np.zeros(states)

    def score(self, scores: np.ndarray, path: Sequence[int], ended: bool = True) -> float:
        """A path's own log probability, summed exactly."""
        path = np.asarray(path)
        ends = [self.initial[path[0]], self.final[path[-1]] if ended else 0]
        steps = scores[np.arange(len(path)), path]
        return math.fsum(np.concatenate([ends, steps, self.moves[path[:-1], path[1:]]]))

    def first_dead_step(self, scores: np.ndarray) -> int | None:
        """The first step that no path reaches; T if only `final` leaves none; else None."""
        possible = np.isfinite(self.moves)
        alive = np.isfinite(self.initial)
        for step, allowed in enumerate(np.isfinite(scores)):
            alive = (possible[alive].any(0) if step else alive) & allowed
            if not alive.any():
                return step
        return None if np.isfinite(self.final[alive]).any() else len(scores)

    def trellis(self, scores: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each step: every state's best score less the leader's, and its best predecessor."""
        row, sources = self.initial, np.zeros(len(self.initial), int)
        for step, emitted in enumerate(scores - scores.max(1, keepdims=True)):
            if step:
                candidates = row[:, np.newaxis] + self.moves
                row, sources = candidates.max(0), candidates.argmax(0)
            row = row + emitted
            row -= row.max()
            yield row, sources

    def best_path(self, scores: np.ndarray, ended: bool = True) -> list[int]:
        """argmax takes the lowest index of equals, which is the service's rule for ties."""
        steps = list(self.trellis(scores))
        path = [int(np.argmax(steps[-1][0] + (self.final if ended else 0)))]
        for _, sources in steps[:0:-1]:
            path.append(int(sources[path[-1]]))
        return path[::-1]

    def settled_counts(self, scores: np.ndarray) -> list[int]:
        """After each step, the number of first steps on which all surviving paths agree."""
        counts, history, settled = [], [], 0
        for row, sources in self.trellis(scores):
            history.append(sources)
            step, states = len(history) - 1, np.flatnonzero(np.isfinite(row))
            while step >= settled and (states != states[0]).any():
                step, states = step - 1, history[step][states]
            settled = max(settled, step + 1)
            counts.append(settled)
        return counts

    def best_scores(self, scores: np.ndarray, count: int) -> np.ndarray:
        """The scores of the `count` best paths, or of all if there are fewer."""
        offsets = scores.max(1, keepdims=True)
        relative = scores - offsets
        best = (self.initial + relative[0])[np.newaxis]
        for emitted in relative[1:]:
            candidates = (best[:, :, np.newaxis] + self.moves).reshape(-1, len(emitted))
            best = np.sort(candidates, axis=0)[-count:] + emitted
        totals = np.sort(best + self.final, axis=None)[::-1][:count]
        return totals[np.isfinite(totals)] + math.fsum(offsets.flat)

    def probabilities(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The filtered table, the posterior table and the log-likelihood."""
        offsets = scores.max(1, keepdims=True)
        relative, terms = scores - offsets, list(offsets.flat)
        forward, backward = np.empty(scores.shape), np.empty(scores.shape)
        predicted = self.initial
        for step, emitted in enumerate(relative):
            terms.append(np.logaddexp.reduce(predicted + emitted))
            forward[step] = predicted + emitted - terms[-1]
            predicted = np.logaddexp.reduce(forward[step][:, np.newaxis] + self.moves, axis=0)
        terms.append(np.logaddexp.reduce(forward[-1] + self.final))
        backward[-1] = self.final
        for step in range(len(scores) - 1, 0, -1):
            row = np.logaddexp.reduce(self.moves + (relative[step] + backward[step]), axis=1)
            backward[step - 1] = row - row[np.isfinite(forward[step - 1])].max()
        return np.exp(forward), np.exp(_normalised(forward + backward)), math.fsum(terms)
