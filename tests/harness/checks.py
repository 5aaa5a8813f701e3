"""A checker for each guarantee, against the oracle."""

from collections.abc import Iterable, Sequence

import grpc
import numpy as np
from viterbi_client import Error, Result, ScoredPath, Update

from .densities import missing_steps
from .problems import Problem


def joined(updates: Sequence[Update], field: str = "states") -> np.ndarray:
    return np.concatenate([getattr(update, field) for update in updates])


def assert_same_score(got: float, expected: float, steps: int) -> None:
    assert abs(got - expected) <= 1e-9 * steps + 1e-14 * abs(expected), (got, expected)


def assert_own_score(problem: Problem, path: Result | ScoredPath) -> None:
    assert len(path.states) == problem.steps
    own = problem.chain.score(problem.scores, path.states)
    assert np.isfinite(own), "the path is impossible"
    assert_same_score(path.log_probability, own, problem.steps)


def assert_optimal(problem: Problem, result: Result) -> None:
    assert_own_score(problem, result)
    best = problem.chain.best_path(problem.scores)
    assert_same_score(result.log_probability, problem.chain.score(problem.scores, best), len(best))
    if problem.exact:
        np.testing.assert_array_equal(result.states, best)


def assert_missing(problem: Problem, ranges: Iterable[range]) -> None:
    expected = np.flatnonzero(missing_steps(problem.model, problem.observations))
    assert [step for steps in ranges for step in steps] == expected.tolist()


def assert_no_path(problem: Problem, error: object) -> None:
    dead = problem.chain.first_dead_step(problem.scores)
    assert isinstance(error, Error)
    assert error.code == grpc.StatusCode.FAILED_PRECONDITION, error
    if dead == problem.steps:
        assert error.reason == "NO_FINAL_STATE" and "final" in error.message, error
    else:
        assert (error.reason, error.step) == ("NO_PATH", dead), error


def assert_in_order(updates: Sequence[Update], chunks: Sequence[np.ndarray]) -> None:
    """Each step once, without gaps, and the score on the last update only."""
    received = np.cumsum([*map(len, chunks), 0])
    assert [update.steps_received for update in updates] == received.tolist()
    settled = np.cumsum([0, *(len(update.states) for update in updates)])
    assert [update.first_step for update in updates] == settled[:-1].tolist()
    assert (settled[1:] <= received).all() and settled[-1] == received[-1]
    assert [update.log_probability is None for update in updates] == [True] * len(chunks) + [False]


def assert_settled_at_once(problem: Problem, updates: Sequence[Update]) -> None:
    """Needs an exact problem, since a tie decides which paths survive."""
    counts = [0, *problem.chain.settled_counts(problem.scores)]
    for update in updates[:-1]:
        assert update.first_step + len(update.states) == counts[update.steps_received]


def assert_n_best(problem: Problem, result: Result, count: int) -> None:
    expected = problem.chain.best_scores(problem.scores, count)
    assert len({path.states.tobytes() for path in result.paths}) == len(result.paths)
    for path, score in zip(result.paths, expected, strict=True):
        assert_own_score(problem, path)
        assert_same_score(path.log_probability, score, problem.steps)
    np.testing.assert_array_equal(result.paths[0].states, result.states)
    if problem.exact:
        order = [(-path.log_probability, path.states[::-1].tolist()) for path in result.paths]
        assert order == sorted(order)


def assert_probabilities(problem: Problem, result: Result) -> None:
    """Checks whichever of them the result has."""
    filtered, posteriors, log_likelihood = problem.chain.probabilities(problem.scores)
    confidence = posteriors[np.arange(problem.steps), result.states]
    for name, expected in (
        ("filtered", filtered),
        ("posteriors", posteriors),
        ("confidence", confidence),
    ):
        if (got := getattr(result, name)) is not None:
            tolerance = 1e-9 * (problem.steps + 10)
            np.testing.assert_allclose(got, expected, 0, tolerance, err_msg=name, strict=True)
    if result.log_likelihood is not None:
        assert_same_score(result.log_likelihood, log_likelihood, problem.steps)
