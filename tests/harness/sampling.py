"""Seeded random models of every kind, and data drawn from them."""

import bisect
from collections.abc import Sequence
from typing import Any

import numpy as np

from .densities import Model, as_table, family_of, log_weights, parts_of
from .oracle import Chain

# Each emission family, and each of its forms that has code of its own.
EMISSION_KINDS = (
    "categorical",
    "gaussian",
    "gaussian_full",
    "gaussian_mixture",
    "gaussian_mixture_full",
    "poisson",
    "exponential",
    "gamma",
    "bernoulli",
    "multinomial",
    "scores_log",
    "scores_probability",
)
Rng = np.random.Generator


def normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)


def distributions(rng: Rng, shape: tuple[int, ...], zeros: float = 0) -> np.ndarray:
    """Rows that sum to 1, with about the share `zeros` of their entries 0."""
    weights = rng.exponential(size=shape) + 1e-6
    kept = (rng.random(shape) >= zeros) | (weights == weights.max(-1, keepdims=True))
    return normalised(weights * kept)


def sticky(rng: Rng, states: int, stay: float) -> np.ndarray:
    return stay * np.eye(states) + (1 - stay) * distributions(rng, (states, states))


def banded(rng: Rng, states: int, below: int, above: int) -> np.ndarray:
    """Each state moves at most `below` states down or `above` states up."""
    return normalised(np.triu(np.tril(rng.uniform(0.1, 1, (states, states)), above), -below))


def as_edges(transitions: np.ndarray) -> dict[str, np.ndarray]:
    sources, targets = np.nonzero(transitions)
    return {"sources": sources, "targets": targets, "probabilities": transitions[sources, targets]}


def _gaussians(rng: Rng, shape: tuple[int, ...], full: bool) -> dict[str, np.ndarray]:
    means = rng.normal(size=shape)
    if not full:
        return {"means": means, "variances": rng.uniform(0.3, 1.5, shape)}
    factors = rng.normal(size=(*shape, shape[-1])) / np.sqrt(shape[-1])
    covariances = factors @ factors.swapaxes(-1, -2) + 0.3 * np.eye(shape[-1])
    return {"means": means, "covariances": covariances}


def random_emission(
    rng: Rng, kind: str, states: int, width: int, zeros: float = 0
) -> dict[str, Any]:
    """A model's emission field. `width` is V for `categorical`, and else D."""
    shape, full = (states, width), kind.endswith("_full")
    kind = kind.removesuffix("_full")
    match kind:
        case "categorical" | "multinomial":
            fields = {"probabilities": distributions(rng, shape, zeros)}
        case "gaussian":
            fields = _gaussians(rng, shape, full)
        case "gaussian_mixture":
            weights = distributions(rng, (states, 3), zeros)
            fields = {"weights": weights, **_gaussians(rng, (states, 3, width), full)}
        case "poisson":
            fields = {"rates": rng.uniform(0.5, 30, shape) * (rng.random(shape) >= zeros / 2)}
        case "exponential":
            fields = {"rates": rng.lognormal(size=shape)}
        case "gamma":
            fields = {"shapes": rng.uniform(0.5, 9, shape), "rates": rng.lognormal(size=shape)}
        case "bernoulli":
            chances = rng.random(shape)
            fields = {
                "probabilities": np.where(rng.random(shape) < zeros, chances.round(), chances)
            }
        case _:
            return {"scores": {"scale": kind.removeprefix("scores_").upper()}}
    return {kind: fields}


def _draw(rng: Rng, log_rows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """An index from each of the distributions `log_rows[rows]`."""
    cumulative, draws = normalised(np.exp(log_rows)).cumsum(1), rng.random(len(rows))
    drawn = np.empty(len(rows), int)
    for row in np.unique(rows):
        drawn[rows == row] = cumulative[row, :-1].searchsorted(draws[rows == row], "right")
    return drawn


def sample_paths(rng: Rng, chain: Chain, lengths: Sequence[int]) -> list[np.ndarray]:
    def cumulative(log_rows: np.ndarray) -> Any:
        weights = np.exp(log_rows - log_rows.max(-1, keepdims=True))
        return normalised(weights).cumsum(-1)[..., :-1]

    start, moves, paths = cumulative(chain.initial), cumulative(chain.moves), []
    for steps in lengths:
        row, path = start, []
        for draw in rng.random(steps).tolist():
            path.append(bisect.bisect(row, draw))
            row = moves[path[-1]]
        paths.append(np.array(path, int))
    return paths


def sample_observations(rng: Rng, model: Model, path: np.ndarray) -> np.ndarray:
    family = family_of(model)
    if "emits" in model:
        path = model["emits"][path]
    fields, at = model[family], path
    match family:
        case "parts":
            x = np.empty((len(path), len(model["features"])))
            for part, columns in parts_of(model):
                x[:, columns] = as_table(sample_observations(rng, part, path))
            return x
        case "categorical":
            return _draw(rng, log_weights(fields), path)
        case "gaussian" | "gaussian_mixture":
            if family == "gaussian_mixture":
                at = path, _draw(rng, log_weights(fields, "weights"), path)
            noise = rng.normal(size=fields["means"][at].shape)
            if "variances" in fields:
                return fields["means"][at] + noise * np.sqrt(fields["variances"][at])
            factors = np.linalg.cholesky(fields["covariances"])[at]
            return fields["means"][at] + np.einsum("tij,tj->ti", factors, noise)
        case "poisson":
            return rng.poisson(fields["rates"][at])
        case "exponential":
            return rng.exponential(1 / fields["rates"][at])
        case "gamma":
            return rng.gamma(fields["shapes"][at], 1 / fields["rates"][at])
        case "bernoulli":
            return rng.binomial(1, fields["probabilities"][at])
        case "multinomial":
            return rng.multinomial(rng.integers(1, 20, len(path)), fields["probabilities"][at])
    # What a classifier might say: noise, with the true state favoured.
    states = len(model.get("initial", model.get("log_initial")))
    columns = model["emits"].max() + 1 if "emits" in model else states
    scores = rng.normal(size=(len(path), columns)) - 4
    scores[np.arange(len(path)), path] += 3
    return scores if fields["scale"] == "LOG" else np.exp(scores)


def sample(rng: Rng, model: Model, steps: int) -> np.ndarray:
    return sample_observations(rng, model, *sample_paths(rng, Chain(model), [steps]))
