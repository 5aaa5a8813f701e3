"""Samples follow their model, by seeded statistical tests against scipy."""

import numpy as np
import pytest
from harness import sampling
from harness.densities import family_of
from harness.models import WEATHER
from harness.serving import failure
from scipy import stats
from viterbi_client import proto

STEPS = 30_000
# Each of some hundred checks fails by chance this often, and the seeds are fixed.
LEVEL = 1e-5
DISTRIBUTED = [kind for kind in sampling.EMISSION_KINDS if not kind.startswith("scores")]
ONE_STATE = {"initial": [1], "transitions": [[1]]}


def follows(x, distribution):
    """Kolmogorov-Smirnov. A whole number is first spread evenly over its own probability."""
    below = distribution.cdf(x)
    if hasattr(distribution, "pmf"):
        below -= np.random.default_rng(0).random(len(x)) * distribution.pmf(x)
    return stats.kstest(below, "uniform").pvalue > LEVEL


def projection(fields, row, direction):
    """The distribution of `direction` · x, for a Gaussian or a mixture of them."""
    weights = fields["weights"][row] if "weights" in fields else np.ones(1)
    means = np.atleast_1d(fields["means"][row] @ direction)
    if "variances" in fields:
        variances = fields["variances"][row] @ direction**2
    else:
        variances = fields["covariances"][row] @ direction @ direction
    deviations = np.sqrt(np.atleast_1d(variances))
    return stats.Mixture(
        [stats.Normal(mu=m, sigma=s) for m, s in zip(means, deviations, strict=True)],
        weights=weights,
    )


MARGINALS = {
    "categorical": lambda f, r, _: stats.rv_discrete(
        values=(range(f["probabilities"].shape[1]), f["probabilities"][r])
    ),
    "poisson": lambda f, r, c: stats.poisson(f["rates"][r, c]),
    "exponential": lambda f, r, c: stats.expon(scale=1 / f["rates"][r, c]),
    "gamma": lambda f, r, c: stats.gamma(f["shapes"][r, c], scale=1 / f["rates"][r, c]),
    "bernoulli": lambda f, r, c: stats.bernoulli(f["probabilities"][r, c]),
    "multinomial": lambda f, r, c: stats.binom(10, f["probabilities"][r, c]),
}


def fits(emission, row, x):
    """Whether the steps `x` are draws from one row of a family."""
    family, x = family_of(emission), x.reshape(len(x), -1)
    fields, columns = emission[family], x.shape[1]
    if family.startswith("gaussian"):
        directions = [*np.eye(columns), *np.random.default_rng(0).normal(size=(4, columns))]
        return all(follows(x @ each, projection(fields, row, each)) for each in directions)
    if family == "multinomial":
        assert (x.sum(1) == 10).all()
    elif columns > 1 and stats.spearmanr(x[:, 0], x[:, 1]).pvalue < LEVEL:
        return False
    return all(follows(x[:, c], MARGINALS[family](fields, row, c)) for c in range(columns))


@pytest.mark.parametrize("kind", DISTRIBUTED)
def test_each_state_draws_from_its_own_distribution(client, name, kind):
    rng = np.random.default_rng(DISTRIBUTED.index(kind))
    emission = sampling.random_emission(rng, kind, 9, 3)
    chain = {"initial": np.full(9, 1 / 9), "transitions": np.full((9, 9), 1 / 9)}
    client.register(name, chain | emission)
    sample = client.sample(name, STEPS)
    for state in 0, 8:
        own = sample.observations[sample.states == state]
        assert fits(emission, state, own)
        assert not fits(emission, 1, own), "the test cannot tell states apart"
    assert len(client.decode(name, sample.observations).states) == STEPS


@pytest.mark.parametrize("rate", [0.01, 1e6, 1e12])
def test_counts_are_right_at_any_size(client, name, rate):
    client.register(name, ONE_STATE | {"poisson": {"rates": [rate]}})
    counts = client.sample(name, STEPS).observations
    assert counts.dtype == np.int64
    assert follows(counts, stats.poisson(rate))


@pytest.mark.parametrize("states", [3, 40])
def test_starts_and_moves_follow_their_weights_normalised(stubs, client, name, states):
    rng = np.random.default_rng(0)
    initial = sampling.normalised(rng.uniform(1, 3, states))
    moves = sampling.banded(rng, states, 1, 2)
    with np.errstate(divide="ignore"):
        offsets = rng.uniform(-2000, 2000, (states, 1))
        chain = {"log_initial": np.log(initial) + 900, "log_transitions": np.log(moves) + offsets}
    client.register(name, chain | {"final": np.eye(states)[0], "scores": {"scale": "LOG"}})
    request = proto.SampleRequest(model=name, steps=2, sequences=STEPS)
    first, second = np.reshape(stubs.Sample(request).path.states, (STEPS, 2)).T
    counts = np.bincount(first * states + second, minlength=states**2)
    chances = (initial[:, np.newaxis] * moves).ravel()
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], STEPS * chances[chances > 0]).pvalue > LEVEL


@pytest.mark.parametrize("scale", ["LOG", "PROBABILITY"])
def test_scores_favour_the_drawn_state(client, name, scale):
    chain = {"initial": [0.5, 0.5], "transitions": np.full((2, 2), 0.5)}
    client.register(name, chain | {"scores": {"scale": scale}})
    sample = client.sample(name, 100)
    assert (client.decode(name, sample.observations).states == sample.states).all()


def test_a_seed_fixes_the_sample(client, name):
    client.register(name, WEATHER)
    one, again, other = (client.sample(name, 50, seed=seed) for seed in (7, 7, 8))
    assert one.observations.tolist() == again.observations.tolist() != other.observations.tolist()
    assert one.states.tolist() == again.states.tolist() != other.states.tolist()
    assert client.sample(name, 0).observations.shape == (0,)


def test_a_sample_stops_at_a_dead_end_and_may_go_on_to_a_final_state(stubs, client, name):
    model = {
        "log_initial": [-1e30, -1e30, 900],
        "edges": {"sources": [2, 0], "targets": [0, 1], "log_weights": [-2000, 5]},
        "final": [1, 0, 0],
        "unnormalized": True,
        "categorical": {"probabilities": [[1, 0], [0, 0], [0, 3]]},
    }
    client.register(name, model)
    assert client.sample(name, 1).states.tolist() == [2]
    np.testing.assert_equal(client.sample(name, 50).observations, [1, 0, np.nan])
    reply = stubs.Sample(proto.SampleRequest(model=name, steps=1, sequences=2, until_final=True))
    assert (reply.path.states, reply.lengths) == ([2, 0, 2, 0], [2, 2])


def test_what_cannot_be_drawn_is_refused(stubs, client, name):
    client.register(name, WEATHER)
    for fields, reason in [
        ({"steps": -1}, "BAD_OPTION"),
        ({"steps": 1, "sequences": -1}, "BAD_OPTION"),
        ({"steps": 2**62, "sequences": 2**62}, "REPLY_TOO_LARGE"),
        ({"steps": 0, "sequences": 2**40}, "REPLY_TOO_LARGE"),
        ({"steps": 2**62, "sequences": 0}, None),
    ]:
        request = proto.SampleRequest(model=name, **fields)
        if reason:
            assert failure(stubs.Sample, request).reason == reason
        else:
            assert not stubs.Sample(request).lengths
    given = {"initial": [1], "given_transitions": {"scale": "LOG"}, "poisson": {"rates": [1]}}
    client.register(name, given)
    error = failure(stubs.Sample, proto.SampleRequest(model=name, steps=1))
    assert "its moves come with its input" in error.message
