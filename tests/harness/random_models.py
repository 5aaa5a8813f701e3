"""Seeded models of every family, shape and spelling, which lean on ties and zeros."""

from typing import Any

import numpy as np

from . import sampling
from .densities import log
from .draws import Draws

# With these, all weights are small multiples of 1/2, so float64 sums them exactly and ties abound.
TIED_KINDS = ("tied_scores", "tied_symbols")
KINDS = (*sampling.EMISSION_KINDS, *TIED_KINDS, *TIED_KINDS)
NEVER_MERGING_SHAPES = ("left to right", "cycle", "islands")
SHAPES = ("dense", "sticky", "uniform", "band", "shifts", "holes", *NEVER_MERGING_SHAPES)


def _transitions(draws: Draws, shape: str, states: int) -> np.ndarray:
    rng, one, square = draws.rng, draws.one, (states, states)
    source, target = np.indices(square)
    match shape:
        case "dense":
            return sampling.distributions(rng, square)
        case "sticky":
            return sampling.sticky(rng, states, one.choice([0.5, 0.9, 0.999]))
        case "uniform":
            return np.full(square, 1 / states)
        case "band":
            widest = one.choice([4, states // 3])
            return sampling.banded(rng, states, one.randint(0, widest), one.randint(0, widest))
        case "shifts":  # As between k-mers.
            possible = (source == target) | ((target - 4 * source) % states < 4)
        case "holes":
            return sampling.distributions(rng, square, zeros=one.choice([0.3, 0.7, 0.95]))
        case "left to right":
            return 0.9 * np.eye(states) + 0.1 * sampling.banded(rng, states, 0, one.randint(1, 2))
        case "cycle":
            stay = one.choice([0, 0.5])
            return stay * np.eye(states) + (1 - stay) * np.roll(np.eye(states), 1, axis=1)
        case _:
            possible = source % 2 == target % 2
    return sampling.normalised(rng.uniform(0.1, 1, square) * possible)


def _halves(draws: Draws, probabilities: np.ndarray) -> np.ndarray:
    """Log weights with the same zeros, spelled in each of the accepted ways."""
    impossible = draws.rng.choice([-np.inf, -1e9, -3.14e100], probabilities.shape)
    return np.where(probabilities > 0, draws.rng.integers(-3, 2, impossible.shape) / 2, impossible)


def random_chain(draws: Draws, shape: str, states: int, tied: bool) -> dict[str, Any]:
    """A model's start, transition and end fields."""
    rng, fields = draws.rng, {}

    def either(name: str, log_name: str, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        spellings = ("probabilities", "unnormalized", "logs")
        match draws.pick(f"spelling of {log_name}", spellings, ["logs"] if tied else None):
            case "logs" if tied:
                return {log_name: _halves(draws, probabilities)}
            case "logs":
                # Weights past 2^15 leave no room for the small kernel's tags.
                return {log_name: log(probabilities) + draws.pick("log offset", (-1, 2, -40_000))}
            case "unnormalized":
                fields["unnormalized"] = True
                return {name: probabilities * rng.uniform(0.5, 2, probabilities.shape)}
        return {name: probabilities}

    starts = sampling.distributions(rng, (states,), draws.one.choice([0, 0.8]))
    fields.update(either("initial", "log_initial", starts))
    transitions = _transitions(draws, shape, states)
    if draws.chance("edges", 0.3):
        edges = sampling.as_edges(transitions)
        order = rng.permutation(len(edges["sources"]))
        edges = {name: column[order] for name, column in edges.items()}
        weights = either("probabilities", "log_weights", edges.pop("probabilities"))
        fields["edges"] = edges | weights
    else:
        fields.update(either("transitions", "log_transitions", transitions))
    if draws.chance("final", 0.4):
        fields.update(either("final", "log_final", sampling.distributions(rng, (states,), 0.4)))
    return fields


def random_emission(draws: Draws, kind: str, states: int, width: int) -> dict[str, Any]:
    """A model's emission field."""
    rng, zeros = draws.rng, draws.pick("zeros in emissions", (0, 0, 0.3, 0.7))
    if kind == "tied_scores":
        return {"scores": {"scale": "LOG"}}
    if kind == "tied_symbols":
        probabilities = sampling.distributions(rng, (states, width), zeros)
        return {"categorical": {"log_weights": _halves(draws, probabilities)}}
    emission = sampling.random_emission(rng, kind, states, width, zeros)
    (fields,) = emission.values()
    if "scores" not in emission and draws.chance("states that emit alike", 0.15):
        twins = rng.integers(states, size=states) // 2
        fields.update({name: parameter[twins] for name, parameter in fields.items()})
    if "means" in fields and draws.chance("Gaussian offset by 1e9", 0.4):
        fields["means"] = fields["means"] + 1e9
    # Around 4,096, where the formulas change.
    if kind in ("poisson", "gamma") and draws.chance("large rates or shapes", 0.4):
        name = "rates" if kind == "poisson" else "shapes"
        fields[name] = fields[name] + 4090
    return emission


def _random_parts(draws: Draws, rows: int) -> dict[str, Any]:
    """A model's `parts` and `features`, with each part's columns scattered among the others'."""
    kinds = [kind for kind in sampling.EMISSION_KINDS if not kind.startswith("scores")]
    parts, columns = [], 0
    for kind in draws.one.choices(kinds, k=draws.pick("parts", (1, 2, 2, 3, 5))):
        width = draws.one.randint(1, 3)
        own = range(columns, columns := columns + (1 if kind == "categorical" else width))
        parts.append({"features": own} | random_emission(draws, kind, rows, width))
    features = [f"x{column}" for column in range(columns)]
    shuffled = draws.one.sample(features, columns)
    parts = [part | {"features": [shuffled[i] for i in part["features"]]} for part in parts]
    return {"features": features, "parts": parts}


def random_composed_emission(draws: Draws, kind: str, states: int, width: int) -> dict[str, Any]:
    """Like random_emission, but states may share rows, and other families may stand in as parts."""
    rows, fields = states, {}
    if draws.chance("emits", 0.25):
        fields["emits"] = draws.rng.integers(draws.one.randint(1, states + 9), size=states)
        rows = fields["emits"].max() + 1
    if kind not in TIED_KINDS and draws.chance("several families as parts", 0.25):
        return fields | _random_parts(draws, rows)
    return fields | random_emission(draws, kind, rows, width)
