"""A checker for each guarantee, against the oracle.

They take the Python client's results and updates, or anything with the same attributes.
"""

import random
from collections.abc import Iterable, Mapping, Sequence, Sized
from types import SimpleNamespace
from typing import Any

import numpy as np
from viterbi_client import Result, ScoredPath, Update, proto

from .densities import missing_steps
from .problems import Problem

FAILED_PRECONDITION = 9


def joined(updates: Sequence[Update], field: str = "states") -> np.ndarray:
    return np.concatenate([getattr(update, field) for update in updates])


def as_result(updates: Sequence[Update]) -> Any:
    missing = [steps for update in updates for steps in update.missing]
    score = updates[-1].log_probability
    return SimpleNamespace(states=joined(updates), log_probability=score, missing=missing)


def _steps(ranges: Iterable[range]) -> list[int]:
    return [step for steps in ranges for step in steps]


def assert_same_path(got: Any, expected: Any) -> None:
    assert len(got) == len(expected), (len(got), len(expected))
    differences = np.flatnonzero(np.asarray(got) != expected)
    assert not len(differences), f"the paths differ at steps {differences}"


def assert_same_score(got: float, expected: float, steps: int) -> None:
    assert abs(got - expected) <= 1e-9 * steps + 1e-14 * abs(expected), (got, expected)


def assert_own_score(problem: Problem, path: Result | ScoredPath) -> None:
    assert len(path.states) == problem.steps
    own = problem.chain.score(problem.scores, path.states)
    assert np.isfinite(own), "the path is impossible"
    assert_same_score(path.log_probability, own, problem.steps)


def _assert_as_good(problem: Problem, path: Result | ScoredPath, expected: list[int]) -> None:
    assert_own_score(problem, path)
    if problem.exact:
        assert_same_path(path.states, expected)
    elif path.states.tolist() != expected:
        score = problem.chain.score(problem.scores, expected)
        assert_same_score(path.log_probability, score, problem.steps)


def assert_optimal(problem: Problem, result: Result | ScoredPath) -> None:
    _assert_as_good(problem, result, problem.best_path)


def assert_outcome(problem: Problem, outcome: Result | proto.Error) -> str:
    """Returns what kind of outcome it had to be."""
    if problem.dead_step is not None:
        assert isinstance(outcome, proto.Error) and outcome.code == FAILED_PRECONDITION, outcome
        if problem.dead_step == problem.steps:
            assert outcome.reason == "NO_FINAL_STATE" and "final" in outcome.message, outcome
        else:
            assert (outcome.reason, outcome.step) == ("NO_PATH", problem.dead_step), outcome
        return outcome.reason
    assert not isinstance(outcome, proto.Error), outcome
    missing = np.flatnonzero(missing_steps(problem.model, problem.observations))
    assert _steps(outcome.missing) == missing.tolist()
    if problem.steps == 0:
        assert (len(outcome.states), outcome.log_probability) == (0, 0)
        return "empty"
    assert_optimal(problem, outcome)
    return "path"


def assert_same_outcome(got: Result | proto.Error, expected: Result | proto.Error) -> None:
    if isinstance(got, proto.Error) or isinstance(expected, proto.Error):
        assert type(got) is type(expected), (got, expected)
        assert (got.reason, got.step) == (expected.reason, expected.step), (got, expected)
        return
    assert_same_path(got.states, expected.states)
    assert_same_score(got.log_probability, expected.log_probability, len(got.states))
    assert _steps(got.missing) == _steps(expected.missing)


def assert_n_best(problem: Problem, result: Result, count: int) -> None:
    assert len({path.states.tobytes() for path in result.paths}) == len(result.paths)
    assert_same_path(result.paths[0].states, result.states)
    for path, expected in zip(result.paths, problem.trellis.best_paths(count), strict=True):
        _assert_as_good(problem, path, expected)


def _assert_close(problem: Problem, name: str, got: np.ndarray, expected: np.ndarray) -> None:
    assert got.shape == expected.shape, name
    # A huge emission score is itself known only to its last bit.
    largest = 0 if problem.exact else np.abs(problem.scores[problem.scores > -np.inf]).max()
    error = np.abs(got - expected).max()
    assert error <= 1e-9 * (problem.steps + 10) + 1e-15 * largest, f"{name} is off by {error}"


def assert_options(problem: Problem, result: Result | proto.Error, options: Mapping) -> None:
    """The result has what `options` asked for, and no more."""
    if problem.steps == 0 or isinstance(result, proto.Error):
        return
    expected = problem.probabilities
    tables = {
        "filtered": expected.filtered,
        "posteriors": expected.posteriors,
        "confidence": expected.posteriors[np.arange(problem.steps), result.states],
    }
    for name, table in tables.items():
        assert (getattr(result, name) is not None) == (name in options), name
        if name in options:
            _assert_close(problem, name, getattr(result, name), table)
    if options.keys() & {"log_likelihood", "posteriors", "confidence"}:
        assert_same_score(result.log_likelihood, expected.log_likelihood, problem.steps)
    if count := options.get("n_best"):
        assert_n_best(problem, result, count)


def assert_in_order(updates: Sequence[Update], chunks: Sequence[Sized]) -> None:
    """Each step once, without gaps, and the score on the last update only."""
    received = settled = 0
    for update, chunk in zip(updates, [*chunks, ()], strict=True):
        received += len(chunk)
        assert (update.first_step, update.steps_received) == (settled, received)
        settled += len(update.states)
        assert settled <= received
        assert (update.log_probability is None) == (update is not updates[-1])
    assert settled == received


def assert_stream_options(problem: Problem, updates: Sequence[Update], config: Mapping) -> None:
    for update in updates:
        unsettled = update.steps_received - update.first_step - len(update.states)
        assert len(update.provisional) == unsettled * config["provisional"]
    filtered = joined(updates, "filtered")
    assert len(filtered) == problem.steps * config["filtered"]
    if len(filtered):
        _assert_close(problem, "filtered", filtered, problem.probabilities.filtered)


def assert_up_to_date(problem: Problem, updates: Sequence[Update], update: Update) -> None:
    """With `update`, all has settled that can, and a guess goes on along the best path so far."""
    steps, settled = update.steps_received, update.first_step + len(update.states)
    # A tie decides which paths survive.
    if problem.exact:
        assert settled == problem.trellis.agreed_steps(steps)
    guess = np.append(joined(updates)[:settled], update.provisional if settled < steps else [])
    if 0 < len(guess) == steps and guess.tolist() != (best := problem.trellis.best_prefix(steps)):
        assert not problem.exact, "the guess breaks a tie the wrong way"
        paths = guess.astype(int), best
        assert_same_score(*(problem.chain.score(problem.scores, p, False) for p in paths), steps)


def assert_same_stream(
    got: Sequence[Update],
    got_error: proto.Error | None,
    expected: Sequence[Update],
    expected_error: proto.Error | None,
) -> None:
    assert_same_outcome(got_error or as_result(got), expected_error or as_result(expected))
    assert [s for u in got for s in u.forced] == [s for u in expected for s in u.forced]
    if not got_error:
        assert np.array_equal(joined(got, "filtered"), joined(expected, "filtered"))


def assert_forced_only_when_due(
    problem: Problem, path: np.ndarray, forced: Sequence[int], lag: int, one: random.Random
) -> None:
    """Redoes a few of max_lag's decisions. Needs an exact problem."""
    decided = range(min(len(path), problem.steps - lag))
    for step in one.choices(forced, k=2) + one.choices(decided, k=3):
        if np.isfinite(problem.trellis.rows[step + lag]).any():
            assert (problem.trellis.agreed_steps(step + lag + 1) <= step) == (step in forced), step
            assert path[step] == problem.trellis.best_prefix(step + lag + 1)[step], step


def assert_optimal_where_not_forced(problem: Problem, result: Any, forced: Sequence[int]) -> None:
    """Some best path has the other steps' states, and the score is that path's."""
    free = np.delete(np.arange(problem.steps), list(forced))
    held = problem.held_to(free.tolist(), result.states[free]) if len(forced) else None
    path = np.array(held.best_path) if held else result.states
    assert_same_path(path[free], result.states[free])
    assert_optimal(problem, ScoredPath(path, result.log_probability))
