"""Other decoders, each on its quickest exact route from observations to paths.

Each is called below its public API, at its float64 trellis. That skips its input checks, and lets
it take log scores and `final` weights. What depends on the model alone is prepared untimed.
"""

import logging
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model.inference import hmm_posterior_mode
from harness.densities import as_table, emission_scores, log_weights
from hmmlearn import _hmmc, hmm
from hmmlearn.stats import log_multivariate_normal_density
from librosa.sequence import _viterbi as librosa_trellis

from .workloads import Workload

jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # Its notices would break up the table.

Decode = Callable[[], list[np.ndarray]]


def _is_sparse(workload: Workload, density: float) -> bool:
    return bool(np.isfinite(workload.chain.moves).mean() < density)


def dense_is_hopeless(workload: Workload) -> bool:
    """Such a run would take seconds to minutes, only to lose to librosa's sparse mode."""
    return workload.states**2 * workload.steps > 2e9 and _is_sparse(workload, 0.05)


def _gaussian_parameters(workload: Workload) -> tuple[np.ndarray, np.ndarray, str]:
    fields = workload.model["gaussian"]
    if "variances" in fields:
        return as_table(fields["means"]), as_table(fields["variances"]), "diag"
    return as_table(fields["means"]), np.array(fields["covariances"]), "full"


def _emissions(workload: Workload) -> Callable[[], np.ndarray]:
    """A table look-up or a log if that is all it takes, else hmmlearn's densities or scipy's."""
    x, fields = workload.observations, workload.model[workload.family]
    match workload.family:
        case "categorical":
            table = np.ascontiguousarray(log_weights(fields).T)
            return lambda: table.take(x, axis=0)
        case "scores":
            return lambda: x.astype(float) if fields["scale"] == "LOG" else np.log(x, dtype=float)
        case "gaussian":
            parameters = _gaussian_parameters(workload)
            return lambda: log_multivariate_normal_density(as_table(x), *parameters)
        case "gaussian_mixture":
            fitted = hmm.GMMHMM(
                workload.states, covariance_type="diag" if "variances" in fields else "full"
            )
            fitted.weights_, fitted.means_ = np.array(fields["weights"]), np.array(fields["means"])
            fitted.covars_ = np.array(fields.get("variances", fields.get("covariances")))
        case "poisson":
            fitted = hmm.PoissonHMM(workload.states)
            fitted.lambdas_ = as_table(fields["rates"])
        case "multinomial":
            fitted = hmm.MultinomialHMM(workload.states, n_trials=x.sum(1))
            fitted.emissionprob_ = np.array(fields["probabilities"])
        case _:
            return lambda: emission_scores(workload.model, x)
    return lambda: fitted._compute_log_likelihood(as_table(x))


def scorer(workload: Workload) -> Callable[[], np.ndarray]:
    """Scores all sequences at once, with the `final` weights added to the last step of each."""
    emissions = _emissions(workload)

    def score() -> np.ndarray:
        with np.errstate(divide="ignore"):
            scores = np.ascontiguousarray(emissions())
        scores[workload.ends - 1] += workload.chain.final
        return scores

    return score


def _scored_then(workload: Workload, trellis: Callable[[np.ndarray], np.ndarray]) -> Decode:
    score = scorer(workload)

    def decode() -> list[np.ndarray]:
        scores = score()
        return [trellis(scores[span]) for span in workload.spans]

    return decode


def hmmlearn(workload: Workload) -> Decode | None:
    if dense_is_hopeless(workload):
        return None
    initial, moves = np.exp(workload.chain.initial), np.exp(workload.chain.moves)
    return _scored_then(workload, lambda scores: _hmmc.viterbi(initial, moves, scores)[1])


def hmmlearn_posteriors(workload: Workload) -> Callable[[], np.ndarray]:
    """`predict_proba` in its quicker, scaled form, for a Gaussian model."""
    means, covars, covariance_type = _gaussian_parameters(workload)
    fitted = hmm.GaussianHMM(workload.states, covariance_type, implementation="scaling")
    fitted.startprob_, fitted.transmat_ = (
        np.exp(workload.chain.initial),
        np.exp(workload.chain.moves),
    )
    fitted.means_, fitted.covars_ = means, covars
    return lambda: fitted.predict_proba(workload.observations, workload.lengths)


def _librosa(workload: Workload, threshold: float) -> Decode:
    # Its inner loop runs down a column.
    initial, moves = workload.chain.initial, np.asfortranarray(workload.chain.moves)
    return _scored_then(workload, lambda s: librosa_trellis(s, moves, initial, threshold)[0])


def librosa(workload: Workload) -> Decode | None:
    return None if dense_is_hopeless(workload) else _librosa(workload, -np.inf)


def librosa_sparse(workload: Workload) -> Decode | None:
    """Skips the impossible moves only. It refuses a model with a state that nothing enters."""
    enterable = np.isfinite(workload.chain.moves).any(0).all()
    return _librosa(workload, -1e9) if enterable and _is_sparse(workload, 0.75) else None


def _jax_scorer(workload: Workload) -> Callable[[Any], Any] | None:
    """Scores one sequence, in a form that the compiler can fuse with the trellis."""
    fields = workload.model[workload.family]
    if workload.family == "categorical":
        table = jnp.asarray(log_weights(fields).T)
        return lambda x: table[x]
    if workload.family == "scores":
        return lambda x: x.astype(float) if fields["scale"] == "LOG" else jnp.log(x.astype(float))
    if workload.family != "gaussian":
        return None
    means, covars, covariance_type = _gaussian_parameters(workload)
    if covariance_type == "diag":
        density, spreads = lambda *a: jax.scipy.stats.norm.logpdf(*a).sum(-1), np.sqrt(covars)
    else:
        density, spreads = jax.scipy.stats.multivariate_normal.logpdf, covars
    each_state = jax.vmap(density, (None, 0, 0), 1)
    return lambda x: each_state(x.reshape(len(x), -1), means, spreads)


def dynamax(workload: Workload) -> Decode | None:
    score = _jax_scorer(workload)
    if score is None or dense_is_hopeless(workload):
        return None
    chain = workload.chain
    initial, moves = jnp.exp(chain.initial), jnp.exp(chain.moves)

    def one(initial: Any, moves: Any, x: Any) -> Any:
        return hmm_posterior_mode(initial, moves, score(x).at[-1].add(chain.final))

    # It takes no ragged batch, so sequences of one length go together, compiled for that length.
    several = jax.jit(jax.vmap(one, (None, None, 0)))
    groups = [np.flatnonzero(workload.lengths == n) for n in np.unique(workload.lengths)]
    alike = [[workload.sequences[i] for i in group] for group in groups]
    order = np.argsort(np.concatenate(groups))

    def decode() -> list[np.ndarray]:
        paths = [path for x in alike for path in np.asarray(several(initial, moves, np.array(x)))]
        return [paths[i] for i in order]

    return decode


PEERS: dict[str, Callable[[Workload], Decode | None]] = {
    "hmmlearn": hmmlearn,
    "librosa": librosa,
    "librosa sparse": librosa_sparse,
    "dynamax": dynamax,
}
