"""The four promises about answers, through the RPCs."""

import itertools

import grpc
import numpy as np
import pytest
from harness import checks, models, sampling
from harness.draws import Draws
from harness.problems import Problem, random_chunks, random_problems
from numpy.testing import assert_array_equal
from viterbi_client import Client, Error

ALL_TIED = {
    "log_initial": [0, 0, 0],
    "log_transitions": np.zeros((3, 3)),
    "categorical": {"log_weights": np.zeros((3, 1))},
}


def solvable(kind, steps, count, max_states=70):
    problems = (random_problems(Draws(seed), kind, [steps])[0] for seed in itertools.count())
    wanted = (p for p in problems if p.states <= max_states and p.dead_step is None)
    return itertools.islice(wanted, count)


@pytest.mark.parametrize("kind", ["tied_scores", "gaussian", "categorical"])
def test_optimal_among_all_paths(client, name, kind):
    """Enumeration checks the oracle here as well as the service."""
    for problem in solvable(kind, steps=4, count=8, max_states=4):
        client.register(name, problem.model)
        paths = list(itertools.product(range(problem.states), repeat=4))
        scores = np.array([problem.chain.score(problem.scores, path) for path in paths])
        options = {"n_best": 1000, "posteriors": True, "constraints": problem.constraints}
        result = client.decode(name, problem.observations, **options)

        checks.assert_optimal(problem, result)
        possible = np.sort(scores[np.isfinite(scores)])[::-1]
        assert [p.log_probability for p in result.paths] == pytest.approx(possible, abs=1e-8)
        total = np.logaddexp.reduce(possible)
        assert result.log_likelihood == pytest.approx(total, abs=1e-8)
        visits = np.eye(problem.states)[np.array(paths)]
        posteriors = np.tensordot(np.exp(scores - total), visits, 1)
        np.testing.assert_allclose(result.posteriors, posteriors, atol=1e-8)
        checks.assert_options(problem, result, options)
        if problem.exact:
            ranked = sorted(zip(-scores, (path[::-1] for path in paths), strict=True))
            expected = [list(backwards[::-1]) for _, backwards in ranked[: len(possible)]]
            assert [path.states.tolist() for path in result.paths] == expected


def test_optimal_score_does_not_drift_over_a_million_steps(client, name):
    x = np.random.default_rng(1).normal(1.5, 2, 1_000_000)
    client.register(name, models.GAUSSIAN)
    checks.assert_own_score(Problem(models.GAUSSIAN, x), client.decode(name, x))


def test_optimal_after_an_outlier_that_dwarfs_every_other_score(client, name):
    client.register(name, {**models.GAUSSIAN, "transitions": np.full((2, 2), 0.5)})
    result = client.decode(name, [0, 1e7, 1.5 - 1e-6, 1.5 + 1e-6, 1.5 - 1e-6])
    assert result.states.tolist() == [0, 1, 0, 1, 0]


def test_optimal_keeps_a_zero_hard_whatever_it_costs(client, name):
    client.register(name, {**models.GAUSSIAN, "initial": [1, 0], "transitions": np.eye(2)})
    assert client.decode(name, [1e9] * 3).states.tolist() == [0, 0, 0]


def test_repeatable_across_rpcs_chunks_batches_and_workers(client, start_server, name):
    rng = np.random.default_rng(2)
    with Client(start_server("--workers", 1).address) as other:
        for problem in itertools.chain(
            solvable("tied_symbols", 3000, 4), solvable("poisson", 3000, 4)
        ):
            x = problem.observations
            client.register(name, problem.model)
            other.register(name, problem.model)
            expected = client.decode(name, x).states
            assert_array_equal(other.decode(name, x).states, expected)
            assert_array_equal(client.decode(name, x, n_best=3).paths[0].states, expected)
            for result in client.decode_batch(name, [x] * 9):
                assert_array_equal(result.states, expected)
            updates = list(other.decode_stream(name, random_chunks(rng, x)))
            assert_array_equal(checks.joined(updates), expected)


def test_repeatable_ties_go_to_the_lowest_state_from_the_last_step_back(client, name):
    client.register(name, ALL_TIED)
    result = client.decode(name, [0, 0], n_best=4)
    assert [path.states.tolist() for path in result.paths] == [[0, 0], [1, 0], [2, 0], [0, 1]]
    assert not client.decode(name, np.zeros(5000)).states.any()


@pytest.mark.parametrize("kind", ["tied_scores", "tied_symbols"])
def test_settled_is_final_and_comes_as_soon_as_paths_agree(client, name, kind):
    for problem in solvable(kind, steps=40, count=6):
        client.register(name, problem.model)
        chunks = np.split(problem.observations, problem.steps)
        options = {"constraints": problem.constraints, "provisional": True}
        updates = list(client.decode_stream(name, chunks, **options))
        checks.assert_in_order(updates, chunks)
        for update in updates[:-1]:
            checks.assert_up_to_date(problem, updates, update)
        assert checks.joined(updates).tolist() == problem.best_path


def test_settled_is_final_though_the_model_is_replaced_and_deleted(client, name):
    x = sampling.sample(np.random.default_rng(3), models.STICKY, 200)
    client.register(name, models.STICKY)
    expected = client.decode(name, x).states
    with client.open_stream(name) as stream:
        updates = [stream.send(x[:100])]
        client.register(name, models.NEVER_MERGING)
        client.delete(name)
        updates += [stream.send(x[100:]), stream.close()]
    assert_array_equal(checks.joined(updates), expected)


@pytest.mark.parametrize("dead_step", [0, 1, 63, 64, 70_001])
def test_impossible_is_said_with_the_first_dead_step(client, name, dead_step):
    client.register(name, {**models.STICKY, "categorical": {"probabilities": [[1, 0], [1, 0]]}})
    x = np.zeros(80_000)
    x[[dead_step, -1]] = 1
    for attempt in (
        lambda: client.decode(name, x),
        lambda: client.decode_batch(name, [[0], x]),
        lambda: list(client.decode_stream(name, np.array_split(x, 7))),
    ):
        with pytest.raises(Error, match=f"step {dead_step}") as failure:
            attempt()
        assert failure.value.code == grpc.StatusCode.FAILED_PRECONDITION
        assert failure.value.step == dead_step


def test_impossible_is_said_when_only_final_excludes_every_path(client, name):
    model = {**models.NEVER_MERGING, "initial": [1, 0], "final": [0, 1]}
    client.register(name, model)
    with pytest.raises(Error, match="final") as failure:
        client.decode(name, [0, 1])
    assert failure.value.code == grpc.StatusCode.FAILED_PRECONDITION
    assert failure.value.reason == "NO_FINAL_STATE"
