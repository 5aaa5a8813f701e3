"""Seeded decoding problems that lean on the awkward: ties, zeros, gaps, outliers and offsets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import sampling
from .densities import emission_scores, family_of, log
from .oracle import Chain
from .sampling import Rng

# With these, all weights are small multiples of 1/2, so float64 sums them exactly and ties abound.
_TIED_KINDS = ("tied_scores", "tied_symbols")
KINDS = (*sampling.EMISSION_KINDS, *_TIED_KINDS)


@dataclass
class Problem:
    model: dict[str, Any]
    observations: np.ndarray
    constraints: dict[range, list[int]] = field(default_factory=dict)
    # Whether the oracle's arithmetic is exact, so that even its choice among ties must be matched.
    exact: bool = False

    def __post_init__(self) -> None:
        self.chain = Chain(self.model)
        self.states, self.steps = len(self.chain.initial), len(self.observations)
        self.scores = np.zeros((0, self.states))
        if self.steps:
            self.scores = emission_scores(self.model, self.observations)
        for steps, allowed in self.constraints.items():
            forbidden = np.setdiff1d(np.arange(self.states), allowed)
            self.scores[steps.start : steps.stop, forbidden] = -np.inf


def _transitions(rng: Rng, states: int) -> np.ndarray:
    shape = (states, states)
    match rng.integers(9):
        case 0:
            return sampling.distributions(rng, shape)
        case 1 | 2:
            return sampling.sticky(rng, states, rng.choice([0.5, 0.9, 0.999]))
        case 3:
            return sampling.banded(rng, states, rng.integers(5), rng.integers(5))
        case 4:  # Left to right, slowly.
            return 0.9 * np.eye(states) + 0.1 * sampling.banded(rng, states, 0, rng.integers(1, 3))
        case 5:  # A cycle, in which paths may never merge.
            stay = rng.choice([0, 0.5])
            return stay * np.eye(states) + (1 - stay) * np.roll(np.eye(states), 1, axis=1)
        case 6:
            return np.full(shape, 1 / states)
    return sampling.distributions(rng, shape, zeros=rng.choice([0.3, 0.7, 0.95]))


def _halves(rng: Rng, probabilities: np.ndarray) -> np.ndarray:
    """Log weights with the same zeros, spelled in each of the accepted ways."""
    impossible = rng.choice([-np.inf, -1e9, -3.14e100], probabilities.shape)
    return np.where(probabilities > 0, rng.integers(-3, 2, probabilities.shape) / 2, impossible)


def _chain_fields(rng: Rng, states: int, tied: bool) -> dict[str, Any]:
    def either(name: str, log_name: str, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        if tied:
            return {log_name: _halves(rng, probabilities)}
        if rng.random() < 0.3:
            return {log_name: log(probabilities) + rng.normal()}
        return {name: probabilities}

    fields: dict[str, Any] = either(
        "initial", "log_initial", sampling.distributions(rng, (states,), rng.choice([0, 0.8]))
    )
    transitions = _transitions(rng, states)
    if rng.random() < 0.3:
        edges = sampling.as_edges(transitions)
        order = rng.permutation(len(edges["sources"]))
        edges = {name: column[order] for name, column in edges.items()}
        weights = either("probabilities", "log_weights", edges.pop("probabilities"))
        fields["edges"] = edges | weights
    else:
        fields |= either("transitions", "log_transitions", transitions)
    if rng.random() < 0.3:
        fields |= either("final", "log_final", sampling.distributions(rng, (states,), 0.4))
    return fields


def _emission(rng: Rng, kind: str, states: int) -> dict[str, Any]:
    width, zeros = int(rng.choice([1, 2, 3, 5, 9])), rng.choice([0, 0, 0.3, 0.7])
    if kind == "tied_scores":
        return {"scores": {"scale": "LOG"}}
    if kind == "tied_symbols":
        probabilities = sampling.distributions(rng, (states, width), zeros)
        return {"categorical": {"log_weights": _halves(rng, probabilities)}}
    emission = sampling.random_emission(rng, kind, states, width, zeros)
    if rng.random() < 0.15 and "scores" not in emission:  # States that emit alike.
        (fields,) = emission.values()
        twins = rng.integers(states, size=states) // 2
        fields.update({name: parameter[twins] for name, parameter in fields.items()})
    return emission


def _disturb(rng: Rng, model: dict[str, Any], x: np.ndarray, path: np.ndarray) -> np.ndarray:
    family, steps = family_of(model), len(x)
    if family == "scores":
        ruled_out = rng.random(x.shape) < rng.choice([0, 0, 0.5, 0.9])
        ruled_out[np.arange(steps), path] = rng.random(steps) < rng.choice([0, 0, 0.02])
        return np.where(ruled_out, -np.inf if model[family]["scale"] == "LOG" else 0, x)
    if family not in ("categorical", "bernoulli") and rng.random() < 0.3:
        # Far out, yet within the 2^20 nats for which ties are promised to fall the same way.
        x[rng.integers(steps), rng.integers(x.shape[1])] += 300
    if family.startswith("gaussian") and rng.random() < 0.3:
        model[family]["means"] = model[family]["means"] + 1e9
        x = x + 1e9
    if rng.random() < 0.15:  # Steps that the model may be unable to produce.
        x = rng.permutation(x)
    if rng.random() < 0.3:
        x = np.where(rng.random(x.shape) < rng.choice([0.02, 0.4]), np.nan, x)
        first = rng.integers(steps)
        x[first : first + rng.integers(1 + steps // 4)] = np.nan
    return x


def _constraints(rng: Rng, states: int, path: np.ndarray) -> dict[range, list[int]]:
    constraints = {}
    for first in rng.integers(len(path), size=rng.choice([0, 0, 1, 5])).tolist():
        end = min(first + int(rng.choice([1, 1, 3, 50])), len(path))
        allowed = rng.integers(states, size=rng.integers(1, 3)).tolist()
        if rng.random() < 0.85:
            allowed += path[first:end].tolist()
        constraints[range(first, end)] = sorted(set(allowed))
    return constraints


def random_problem(seed: int, kind: str | None = None, steps: int | None = None) -> Problem:
    rng = np.random.default_rng(seed)
    kind = kind or KINDS[seed % len(KINDS)]
    states = int(rng.integers(1, rng.choice([5, 10, 20, 71])))
    if steps is None:
        steps = int(
            rng.integers(rng.choice([4, 40, 400, 4000, 40_000], p=[0.15, 0.35, 0.35, 0.12, 0.03]))
        )
    tied = kind in _TIED_KINDS
    model = _chain_fields(rng, states, tied) | _emission(rng, kind, states)
    if steps == 0:
        return Problem(model, np.zeros(0))
    path = sampling.sample_path(rng, model, steps)
    x = sampling.sample_observations(rng, model, path)
    if kind == "tied_scores":
        x = np.round(x) / 2
    return Problem(model, _disturb(rng, model, x, path), _constraints(rng, states, path), tied)


def random_chunks(rng: Rng, x: np.ndarray) -> list[np.ndarray]:
    """Of uneven lengths, some of them empty."""
    return np.split(x, np.sort(rng.integers(len(x) + 1, size=rng.choice([0, 1, 4, 25]))))
