"""Each emission family against scipy, state by state, and at the edges of its domain."""

import math

import grpc
import numpy as np
import pytest
from harness import sampling
from harness.densities import emission_scores
from viterbi_client import Error

STATES = 5
# Every move scores 0, so a path's score is the sum of its densities.
FREE_CHAIN = {"log_initial": np.zeros(STATES), "log_transitions": np.zeros((STATES, STATES))}
ONE_STATE = {"initial": [1], "transitions": [[1]]}


@pytest.mark.parametrize("width", [1, 3, 11])
@pytest.mark.parametrize("kind", sampling.EMISSION_KINDS)
def test_matches_scipy(client, name, kind, width):
    rng = np.random.default_rng(width)
    model = FREE_CHAIN | sampling.random_emission(rng, kind, STATES, width, zeros=0.2)
    x = sampling.sample(rng, model, 30).astype(float)
    if "scores" not in model:
        x[20:][rng.random(x[20:].shape) < 0.3] = np.nan
    client.register(name, model)

    results = client.decode_batch(name, np.split(x, len(x)), n_best=STATES)
    densities = np.full((len(x), STATES), -np.inf)
    for step, result in enumerate(results):
        for path in result.paths:
            densities[step, path.states[0]] = path.log_probability
    np.testing.assert_allclose(densities, emission_scores(model, x), rtol=1e-14, atol=1e-9)


def stirling_remainder(n):
    """log(n!) - (n log n - n), in a form that does not cancel."""
    return 0.5 * math.log(2 * math.pi * n) + 1 / (12 * n)


@pytest.mark.parametrize(
    ("emission", "x", "expected"),
    [
        ({"poisson": {"rates": [1e7]}}, 1e7, -stirling_remainder(1e7)),
        ({"poisson": {"rates": [0]}}, 0, 0),
        ({"gamma": {"shapes": [1e7], "rates": [1e7]}}, 1, math.log(1e7) - stirling_remainder(1e7)),
        ({"gamma": {"shapes": [1], "rates": [2]}}, 0, math.log(2)),
        ({"exponential": {"rates": [2]}}, 0, math.log(2)),
        ({"gaussian": {"means": [1e15], "variances": [1]}}, 1e15 + 2, -2 - math.log(math.tau) / 2),
        ({"gaussian": {"means": [0], "variances": [1e-310]}}, 0, -math.log(math.tau * 1e-310) / 2),
        (
            {"gaussian": {"means": [0], "covariances": [1e-310]}},
            0,
            -math.log(math.tau * 1e-310) / 2,
        ),
        ({"exponential": {"rates": [1e-310]}}, 1, math.log(1e-310)),
        ({"bernoulli": {"probabilities": [[0, 1]]}}, [0, 1], 0),
        ({"multinomial": {"probabilities": [[1, 0]]}}, [7, 0], 0),
        ({"multinomial": {"probabilities": [[0.5, 0.5]]}}, [0, 0], 0),
        (
            {"multinomial": {"probabilities": [[0.5, 0.5]]}},
            [1e7, 1e7],
            stirling_remainder(2e7) - 2 * stirling_remainder(1e7),
        ),
    ],
)
def test_is_exact_where_the_textbook_formula_is_not(client, name, emission, x, expected):
    client.register(name, ONE_STATE | emission)
    assert client.decode(name, [x]).log_probability == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        *[(kind, math.inf) for kind in sampling.EMISSION_KINDS[1:]],
        *[(kind, -1) for kind in ("poisson", "exponential", "gamma", "multinomial")],
        *[(kind, 0.5) for kind in ("poisson", "bernoulli", "multinomial")],
        ("bernoulli", 2),
        ("scores_log", math.nan),
        ("scores_probability", -0.1),
    ],
)
def test_a_value_outside_the_domain_is_refused_with_its_step_and_column(client, name, kind, value):
    rng = np.random.default_rng(0)
    model = FREE_CHAIN | sampling.random_emission(rng, kind, STATES, 3)
    x = sampling.sample(rng, model, 400).astype(float)
    x[321, 2] = value
    client.register(name, model)
    with pytest.raises(Error, match=r"step 321\b.*(column|state) 2\b") as failure:
        client.decode(name, x)
    assert (failure.value.code, failure.value.step) == (grpc.StatusCode.INVALID_ARGUMENT, 321)
