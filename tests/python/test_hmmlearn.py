"""Fitted hmmlearn models of every kind give hmmlearn's answers."""

import functools

import numpy as np
import pytest
from harness.oracle import Chain
from hmmlearn import hmm, vhmm
from viterbi_client import Error, from_hmmlearn

COVARIANCE_TYPES = ["spherical", "diag", "full", "tied"]
RNG = np.random.default_rng(0)
REGIMES = np.repeat(RNG.integers(3, size=20), 12)
# K, M and D all differ, so that no axis can stand in for another.
POINTS = RNG.normal(size=(240, 4)) @ RNG.normal(size=(4, 4)) + 3 * REGIMES[:, np.newaxis]
SYMBOLS = (REGIMES + RNG.integers(3, size=240))[:, np.newaxis]
FIT = {"n_components": 3, "n_iter": 3, "random_state": 0}

KINDS = {
    "categorical": (hmm.CategoricalHMM(**FIT), SYMBOLS),
    "multinomial": (hmm.MultinomialHMM(**FIT), RNG.multinomial(9, (np.eye(4)[REGIMES] + 0.25) / 2)),
    "poisson": (hmm.PoissonHMM(**FIT), RNG.poisson(np.outer(1 + 4 * REGIMES, [1, 2]))),
    "variational categorical": (vhmm.VariationalCategoricalHMM(**FIT), SYMBOLS),
    "gaussian in one dimension": (hmm.GaussianHMM(**FIT), POINTS[:, :1]),
    "gaussian with K = D": (hmm.GaussianHMM(**FIT, covariance_type="tied"), POINTS[:, :3]),
}
for kind in COVARIANCE_TYPES:
    KINDS[f"gaussian {kind}"] = hmm.GaussianHMM(**FIT, covariance_type=kind), POINTS
    KINDS[f"mixture {kind}"] = hmm.GMMHMM(**FIT, n_mix=2, covariance_type=kind), POINTS
    KINDS[f"variational {kind}"] = vhmm.VariationalGaussianHMM(**FIT, covariance_type=kind), POINTS


def assert_same_answers(client, name, model, x):
    client.register(name, model)
    result = client.decode(name, x, posteriors=True)
    score, path = model.decode(x)
    assert result.log_probability == pytest.approx(score, abs=1e-9 * len(x))
    if x.dtype.kind == "f":
        np.testing.assert_array_equal(result.states, path)
    else:  # Repeated symbols make paths tie, and hmmlearn breaks ties the other way.
        chain = Chain({"initial": model.startprob_, "transitions": model.transmat_})
        own = chain.score(model._compute_log_likelihood(x), result.states)
        assert own == pytest.approx(score, abs=1e-10)
    np.testing.assert_allclose(result.posteriors, model.predict_proba(x), atol=1e-7)
    assert result.log_likelihood == pytest.approx(model.score(x), abs=1e-9 * len(x))


@pytest.mark.parametrize("kind", KINDS)
def test_fitted_model(client, name, kind):
    model, x = KINDS[kind]
    assert_same_answers(client, name, model.fit(x), x)


def test_spherical_model_set_by_hand(client, name):
    model = hmm.GaussianHMM(2, covariance_type="spherical")
    model.startprob_, model.transmat_ = np.array([0.5, 0.5]), np.array([[0.9, 0.1], [0.2, 0.8]])
    model.means_, model.covars_ = np.array([[0.0, 1], [5, 6]]), [1.0, 9]
    assert_same_answers(client, name, model, POINTS[:, :2])


def test_a_converted_model_takes_names(client, name):
    model = hmm.GaussianHMM(**FIT).fit(POINTS)
    client.register(name, {**from_hmmlearn(model), "states": ["a", "b", "c"]})
    names = client.decode(name, POINTS, path_format="names").states
    assert names.tolist() == ["abc"[state] for state in model.predict(POINTS)]


def test_a_model_that_cannot_be_converted_is_refused():
    class Tempered(hmm.GaussianHMM):
        def _compute_log_likelihood(self, x):
            return super()._compute_log_likelihood(x) / 2

    with pytest.raises(Error, match="its own _compute_log_likelihood"):
        from_hmmlearn(Tempered(**FIT).fit(POINTS))
    with pytest.raises(Error, match="algorithm='map'"):
        from_hmmlearn(hmm.GaussianHMM(algorithm="map", **FIT).fit(POINTS))
    with pytest.raises(Error, match="not fitted"):
        from_hmmlearn(hmm.GaussianHMM(2))
    with pytest.raises(Error, match="not list"):
        from_hmmlearn([])


@pytest.mark.parametrize(
    ("base", "method"),
    [
        (hmm.GaussianHMM, "decode"),
        (hmm.GaussianHMM, "predict"),
        (hmm.GaussianHMM, "_decode_viterbi"),
        (hmm.CategoricalHMM, "decode"),
        (hmm.GMMHMM, "_compute_log_weighted_gaussian_densities"),
    ],
)
def test_a_model_with_its_own_way_to_decode_is_refused(base, method):
    @functools.wraps(getattr(base, method))
    def own(*arguments):
        raise AssertionError

    with pytest.raises(Error, match=f"its own {method}"):
        from_hmmlearn(type("Own", (base,), {method: own})())
    patched = base()
    setattr(patched, method, own)
    with pytest.raises(Error, match=f"its own {method}"):
        from_hmmlearn(patched)


def test_the_remedies_for_a_models_own_methods_work(client, name):
    class Tempered(hmm.GaussianHMM):
        def _compute_log_likelihood(self, x):
            return super()._compute_log_likelihood(x) / 20

    model = Tempered(**FIT).fit(POINTS)
    chain = {"initial": model.startprob_, "transitions": model.transmat_}
    client.register(name, {**chain, "scores": {"scale": "LOG"}})
    result = client.decode(name, model._compute_log_likelihood(POINTS))
    np.testing.assert_array_equal(result.states, model.predict(POINTS))
    plain = hmm.GaussianHMM()
    vars(plain).update(vars(model))
    assert_same_answers(client, name, plain, POINTS)


def test_a_subclass_that_only_trains_otherwise_is_taken(client, name):
    class Frozen(hmm.CategoricalHMM):
        def _do_mstep(self, stats):
            pass

    assert_same_answers(client, name, Frozen(**FIT).fit(SYMBOLS), SYMBOLS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", COVARIANCE_TYPES)
@pytest.mark.parametrize("make", [hmm.GaussianHMM, functools.partial(hmm.GMMHMM, n_mix=2)])
def test_a_fit_with_a_state_for_one_outlier_gives_hmmlearns_path(client, name, make, kind):
    compared = 0
    for seed in range(8):
        x = np.random.default_rng(seed).normal(size=(300, 2)) + 3 * (np.arange(300) // 150)[:, None]
        x[100] = 50
        np.random.seed(seed)  # GMMHMM starts a cluster of too few points from this generator.
        try:
            model = make(n_components=3, covariance_type=kind, random_state=seed).fit(x)
            score, path = model.decode(x)
        except ValueError:
            continue  # hmmlearn has no answer either.
        if np.isnan(score):
            with pytest.raises(Error, match="is NaN"):
                client.register(name, model)
            continue
        client.register(name, model)
        result = client.decode(name, x)
        np.testing.assert_array_equal(result.states, path, f"seed {seed}")
        compared += 1
    assert compared > 0
