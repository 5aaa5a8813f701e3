"""Small situations that decoders get wrong. The answers come from enumerating all paths."""

from math import inf, nan

import grpc
import numpy as np
import pytest
from harness.checks import joined
from harness.models import GAUSSIAN, GAUSSIAN_2D, NEVER_MERGING, STICKY, WEATHER
from viterbi_client import Client, Error

LOG_SCORES = {"scores": {"scale": "LOG"}}
ONE_WAY = {**GAUSSIAN, "initial": [1, 0], "transitions": [[0.999, 0.001], [0, 1]]}
CRF = {
    "log_initial": [0, 0, -inf],
    "log_transitions": [[0, 0, -inf], [0] * 3, [0] * 3],
    **LOG_SCORES,
}
ENDING = {
    "log_initial": [0, 0],
    "log_transitions": [[0, 0], [0, -inf]],
    "log_final": [0, -inf],
    **LOG_SCORES,
}
GAPPY = [(0, 0), (nan, nan), (nan, 0), (3, nan), (3, 3)]

PATHS = {
    "a forbidden move is tempting": (ONE_WAY, [0, 3, 3, 3, 0], [0, 1, 1, 1, 1], -16.002448),
    "far outlier": (GAUSSIAN, [0, 1000, 0], [0, 1, 0], -497012.555133),
    "CRF with a forbidden move": (CRF, [[2, 1, 0], [0, 0, 3]], [1, 2], 4),
    "end constraint": (ENDING, [[0.8, 0.2], [0.1, 0.9]], [0, 0], 0.9),
    "missing step": (WEATHER, [0, nan, 2], [1, 0, 0], -3.393229),
    "missing dimensions": (GAUSSIAN_2D, GAPPY, [0, 0, 0, 1, 1], -8.825445),
}


def near(expected):
    return pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("situation", PATHS)
def test_path_and_score(client, name, situation):
    model, x, path, score = PATHS[situation]
    client.register(name, model)
    result = client.decode(name, x)
    assert (result.states.tolist(), result.log_probability) == (path, near(score))


def test_live_feed(client, name):
    client.register(name, STICKY)
    updates = list(client.decode_stream(name, [[0], [0], [1], [1], [1]]))
    assert joined(updates).tolist() == [0, 0, 1, 1, 1]
    assert updates[-1].log_probability == near(-4.427532)


def test_a_later_sample_changes_an_earlier_guess(client, name):
    client.register(name, STICKY)
    updates = list(client.decode_stream(name, [[0, 0, 1], [1]], provisional=True))
    assert len(updates[0].states) <= 2 and updates[0].provisional[-1] == 0
    assert joined(updates)[2] == 1


def test_paths_that_never_merge_reach_the_memory_limit(start_server):
    with Client(start_server("--max-stream-memory", "1MiB").address) as client:
        client.register("stuck", NEVER_MERGING)
        with pytest.raises(Error, match="max_lag") as failure:
            for update in client.decode_stream("stuck", [[0, 1] * 10_000] * 1000):
                assert len(update.states) == 0
    assert failure.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_paths_that_never_merge_are_forced_at_every_step(client, name):
    client.register(name, NEVER_MERGING)
    updates = list(client.decode_stream(name, [[0], [1]] * 10, max_lag=8))
    assert [update.forced for update in updates] == [[]] * 8 + [[t] for t in range(12)] + [[]]
    assert [len(update.states) for update in updates] == [0] * 8 + [1] * 12 + [8]


def test_a_forced_step_does_not_hold_the_path_back(client, name):
    stay = {"initial": [0.5, 0.5], "transitions": [[0.99, 0.01], [0.01, 0.99]]}
    client.register(name, stay | {"gaussian": {"means": [0, 2], "variances": [1, 1]}})
    x = [0] * 3 + [2] * 12
    updates = list(client.decode_stream(name, [x], max_lag=0))
    assert joined(updates).tolist() == [0] * 5 + [1] * 10
    assert updates[-1].log_probability == client.decode(name, x).log_probability


def test_no_path(client, name):
    identity = np.eye(2)
    client.register(
        name,
        {"initial": [1, 0], "transitions": identity, "categorical": {"probabilities": identity}},
    )
    with pytest.raises(Error, match="step 1") as failure:
        client.decode(name, [0, 1, 0])
    assert (failure.value.code, failure.value.step) == (grpc.StatusCode.FAILED_PRECONDITION, 1)


@pytest.mark.parametrize("symbol", [3, -1, 256, 2**32, 0.5])
def test_symbol_out_of_range(client, name, symbol):
    client.register(name, WEATHER)
    with pytest.raises(Error, match=r"step 1\b.*\b0\b.*\b2\b") as failure:
        client.decode(name, [0, symbol])
    assert (failure.value.code, failure.value.step) == (grpc.StatusCode.INVALID_ARGUMENT, 1)


def test_score_per_sequence(client, name):
    client.register(name, WEATHER)
    results = client.decode_batch(name, [[0, 1, 2], [0], [2, 2]])
    assert [each.log_probability for each in results] == near([-4.309520, -1.427116, -2.253795])


@pytest.mark.parametrize(
    ("row", "complaint"), [([0, 0], r"sums to 0\b"), ([1.2, -0.2], r"1\.2|-0\.2")]
)
def test_bad_row(client, name, row, complaint):
    with pytest.raises(Error, match=rf"transitions\[1\].*({complaint})") as failure:
        client.register(name, {**WEATHER, "transitions": [[0.7, 0.3], row]})
    assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT


def test_rounded_row_is_used_as_given(client, name):
    client.register(
        name, {"initial": [1, 0, 0], "transitions": np.full((3, 3), 0.33333), **LOG_SCORES}
    )
    assert client.decode(name, np.zeros((2, 3))).log_probability == near(np.log(0.33333))


def test_a_known_label(client, name):
    client.register(name, WEATHER)
    result = client.decode(name, [0, 1, 2], constraints={1: [1]})
    assert (result.states.tolist(), result.log_probability) == ([1, 1, 0], near(-4.751353))


def test_n_best(client, name):
    client.register(name, WEATHER)
    paths = client.decode(name, [0, 1, 2], n_best=3).paths
    assert [path.states.tolist() for path in paths] == [[1, 0, 0], [1, 1, 0], [0, 0, 0]]
    assert [path.log_probability for path in paths] == near([-4.309520, -4.751353, -5.136199])
    assert len(client.decode(name, [0, 1, 2], n_best=20).paths) == 8


def test_confidence(client, name):
    client.register(name, WEATHER)
    result = client.decode(name, [0, 1, 2], confidence=True)
    assert result.confidence == near([0.768297, 0.624063, 0.863977])
    assert result.log_likelihood == near(-3.392872)


def test_a_backtest_does_not_see_the_future(client, name):
    client.register(name, STICKY)
    expected = near([0.2, 0.080745, 0.440748, 0.767834])
    assert client.decode(name, [0, 0, 1, 1], filtered=True).filtered[:, 1] == expected
    updates = list(client.decode_stream(name, [[0], [0, 1], [1]], filtered=True))
    assert joined(updates, "filtered")[:, 1] == expected


def test_a_state_that_falls_far_behind_and_then_wins(client, name):
    client.register(name, {"initial": [0.5, 0.5], "transitions": np.eye(2), **LOG_SCORES})
    x = np.repeat([[0, -100], [-100, 0], [-1, 0]], [1000, 1000, 1], axis=0)
    result = client.decode(name, x, posteriors=True, filtered=True)
    assert result.states.all()
    assert result.posteriors[:, 1] == near(np.full(2001, 1 / (1 + np.exp(-1))))
    assert result.filtered[[999, 1999], 1] == near([0, 0.5])
