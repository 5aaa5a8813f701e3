"""Every emission family's log-likelihoods, from scipy and numpy. Shares nothing with the engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special, stats

Model = Mapping[str, Any]


def log(probabilities: Any) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(probabilities, float))


def hard_zeros(log_weights: Any) -> np.ndarray:
    log_weights = np.asarray(log_weights, float)
    return np.where(log_weights <= -1e9, -np.inf, log_weights)


def log_weights(
    fields: Model, plain: str = "probabilities", logs: str = "log_weights"
) -> np.ndarray:
    """Whichever of its two forms a field takes, as logs."""
    return log(fields[plain]) if plain in fields else hard_zeros(fields[logs])


def _independent(log_density: Any, x: np.ndarray, *parameters: Any) -> np.ndarray:
    """Sums over the observed columns."""
    columns = [np.reshape(p, (len(p), -1)) for p in parameters]
    x = x[:, np.newaxis, :]
    return np.where(np.isnan(x), 0, log_density(x, *columns)).sum(-1)


def _gaussian(fields: Model, x: np.ndarray) -> np.ndarray:
    if "variances" in fields:
        return _independent(stats.norm.logpdf, x, fields["means"], np.sqrt(fields["variances"]))
    scores = np.zeros((len(x), len(fields["means"])))
    means, covariances = np.asarray(fields["means"]), np.asarray(fields["covariances"])
    patterns, pattern_of = np.unique(~np.isnan(x), axis=0, return_inverse=True)
    for index, seen in enumerate(patterns):
        rows = pattern_of == index
        marginals = covariances[:, seen][:, :, seen]
        centred = x[rows][:, seen].T - means[:, seen, np.newaxis]
        squares = (centred * np.linalg.solve(marginals, centred)).sum(1).T
        scores[rows] = -(squares + np.linalg.slogdet(2 * np.pi * marginals)[1]) / 2
    return scores


def _mixture(fields: Model, x: np.ndarray) -> np.ndarray:
    weights = np.asarray(fields["weights"])
    flat = {key: np.concatenate(value) for key, value in fields.items() if key != "weights"}
    components = _gaussian(flat, x).reshape(len(x), *weights.shape)
    return special.logsumexp(components + log(weights), axis=-1)


def _categorical(fields: Model, x: np.ndarray) -> np.ndarray:
    return log_weights(fields).T[np.nan_to_num(x[:, 0]).astype(int)]


def _multinomial(fields: Model, x: np.ndarray) -> np.ndarray:
    counts = np.nan_to_num(x)
    orders = special.gammaln(counts.sum(1) + 1) - special.gammaln(counts + 1).sum(1)
    chances = special.xlogy(counts[:, np.newaxis], fields["probabilities"]).sum(-1)
    return orders[:, np.newaxis] + chances


_FAMILIES = {
    "categorical": _categorical,
    "gaussian": _gaussian,
    "gaussian_mixture": _mixture,
    "multinomial": _multinomial,
    "scores": lambda f, x: hard_zeros(x) if f["scale"] == "LOG" else log(x),
    "poisson": lambda f, x: _independent(stats.poisson.logpmf, x, f["rates"]),
    "bernoulli": lambda f, x: _independent(stats.bernoulli.logpmf, x, f["probabilities"]),
    "exponential": lambda f, x: _independent(
        lambda x, rate: stats.expon.logpdf(x, scale=1 / rate), x, f["rates"]
    ),
    "gamma": lambda f, x: _independent(
        lambda x, shape, rate: stats.gamma.logpdf(x, shape, scale=1 / rate),
        x,
        f["shapes"],
        f["rates"],
    ),
}


def family_of(model: Model) -> str:
    (family,) = {*_FAMILIES, "parts"} & model.keys()
    return family


def as_table(observations: Any) -> np.ndarray:
    x = np.asarray(observations, float)
    return x[:, np.newaxis] if x.ndim == 1 else x


def parts_of(model: Model) -> list[tuple[Model, list[int]]]:
    """Each of a model's `parts`, with its columns."""
    features = list(model["features"])
    return [(part, [features.index(name) for name in part["features"]]) for part in model["parts"]]


def missing_steps(model: Model, observations: Any) -> np.ndarray:
    x = as_table(observations)
    if "parts" in model:
        return np.all([missing_steps(part, x[:, own]) for part, own in parts_of(model)], 0)
    return np.isnan(x).any(1) if "multinomial" in model else np.isnan(x).all(1)


def emission_scores(model: Model, observations: Any) -> np.ndarray:
    """T×K, for one or more steps."""
    family, x = family_of(model), as_table(observations)
    if family == "parts":
        rows = sum(emission_scores(part, x[:, own]) for part, own in parts_of(model))
    else:
        rows = _FAMILIES[family](model[family], x)
    return np.where(missing_steps(model, x)[:, np.newaxis], 0, rows)[
        :, model.get("emits", slice(None))
    ]
