"""Placeholders such as 2147483647 in the input: the answer is right, or its step is named."""

import numpy as np
import pytest
from harness import checks
from viterbi_client import Error

CHAIN = {
    "initial": [1, 0, 0, 0],
    "transitions": [[0.9, 0.1, 0, 0], [0, 0.9, 0.1, 0], [0, 0, 0.9, 0.1], [0, 0, 0, 1]],
    "gaussian": {"means": [0, 1, 2, 3], "variances": [0.02, 0.01, 0.01, 0.04]},
}
STAGES = np.repeat(range(4), 10)


def readings(at_step_5, steps=40):
    x = STAGES[:steps].astype(float)
    x[5] = at_step_5
    return x


def ways(client, name, x, **held):
    """Each gives the path."""
    yield lambda: client.decode(name, x, **held).states
    yield lambda: client.decode(name, x, n_best=3, **held).states
    yield lambda: client.decode(name, x, posteriors=True, **held).posteriors.argmax(1)
    yield lambda: checks.joined(list(client.decode_stream(name, np.split(x, 10), **held)))
    if not held:
        yield lambda: client.decode_batch(name, [x] * 9)[8].states


@pytest.mark.parametrize("killer", ["constraint", "final"])
def test_optimal_or_the_placeholder_is_named_and_the_remedy_works(client, name, killer):
    ending = {"final": [0, 0, 1, 0]} if killer == "final" else {}
    steps, held = (30, {}) if ending else (40, {"constraints": {29: 2}})
    client.register(name, CHAIN | ending)
    for decode in ways(client, name, readings(2147483647, steps), **held):
        with pytest.raises(Error, match=r"step 5, .* send it as missing") as failure:
            decode()
        assert (failure.value.reason, failure.value.step) == ("PRECISION_LOST", 5)
    for reading in (np.nan, -9999):
        for decode in ways(client, name, readings(reading, steps), **held):
            assert decode().tolist() == STAGES[:steps].tolist()


def test_optimal_with_a_placeholder_that_the_best_path_follows(client, name):
    client.register(name, CHAIN)
    for decode in ways(client, name, readings(2147483647)):
        assert decode().tolist() == [0, 0, 0, 1, 2] + [3] * 35


def test_optimal_n_best_stops_at_a_path_that_is_far_behind_and_says_where(client, name):
    client.register(name, CHAIN)
    x = readings(2147483647, 6)
    # Ten paths reach the last stage by step 5.
    with pytest.raises(Error, match=r"step 5, path 11 of n_best .* set n_best to 10"):
        client.decode(name, x, n_best=12)
    paths = client.decode(name, x, n_best=10).paths
    assert [path.states[5] for path in paths] == [3] * 10


def test_optimal_under_crf_masks_that_the_best_path_must_take(client, name):
    moves = [[0, 0, -np.inf], [-np.inf, 0, 0], [-np.inf, -np.inf, 0]]
    model = {"log_initial": [0, -9.9e8, -9.9e8], "log_transitions": moves}
    client.register(name, model | {"scores": {"scale": "LOG"}})
    scores = np.zeros((40, 3))
    scores[2:30, :2] = -9.9e8
    scores[31:, 1] = [-1, -1, -1, 1, 1, 1, 1, 1, 1]
    scores[30, 1] = -1
    result = client.decode(name, scores, constraints={39: 1, 29: 0})
    assert result.states.tolist() == [0] * 34 + [1] * 6
    assert result.log_probability == pytest.approx(28 * -9.9e8 + 6, abs=1e-3)


def test_a_covariance_fitted_in_float32_is_taken_as_its_mean(client, name):
    def model(upper, lower):
        gaussian = {"means": [[0, 0]], "covariances": [[[1.1, upper], [lower, 1.2]]]}
        return {"initial": [1], "transitions": [[1]], "gaussian": gaussian}

    scores = []
    for entries in [(0.99479830, 0.99479854), (0.99479842, 0.99479842)]:
        client.register(name, model(*entries))
        scores.append(client.decode(name, [[30, -30]]).log_probability)
    assert scores[0] == pytest.approx(scores[1], abs=1e-8)
    with pytest.raises(Error, match="not symmetric"):
        client.register(name, model(0.9947, 0.9948))
