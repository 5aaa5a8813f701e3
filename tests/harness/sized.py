"""Models of each form and family, made to hold about as many numbers as is asked."""

import json
from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import Any

import numpy as np
from viterbi_client import proto
from viterbi_client._models import register_request

from harness import sampling

Model = dict[str, Any]
SCORES = {"scores": {"scale": "LOG"}}
FAMILIES = [kind for kind in sampling.EMISSION_KINDS if not kind.startswith("scores")]


def _random() -> sampling.Rng:
    return np.random.default_rng(0)


def emission(kind: str, states: int, width: int) -> Model:
    return sampling.random_emission(_random(), kind, states, width)


def dense(states: int, emitting: Model | None = None) -> Model:
    """By default its emissions are 4 symbols."""
    return {
        "log_initial": np.zeros(states),
        "transitions": sampling.sticky(_random(), states, 0.5),
        **(emitting or emission("categorical", states, 4)),
    }


def with_edges(states: int, sources: Any, targets: Any, emitting: Model = SCORES) -> Model:
    edges = {"sources": sources, "targets": targets, "log_weights": -_random().random(len(sources))}
    return {"log_initial": np.zeros(states), "edges": edges, **emitting}


def ring(states: int, moves: int = 2, emitting: Model = SCORES) -> Model:
    """Each state leads to itself and to the next ones."""
    sources = np.repeat(np.arange(states), moves)
    targets = (sources + np.tile(np.arange(moves), states)) % states
    return with_edges(states, sources, targets, emitting)


def scattered(states: int, edges: int, emitting: Model = SCORES) -> Model:
    cells = np.unique(_random().integers(states**2, size=edges))
    return with_edges(states, *np.divmod(cells, states), emitting)


def _whole_numbers(numbers: int) -> Model:
    """Sent as a byte each, and held as doubles."""
    states = isqrt(numbers)
    weights = _random().integers(-100, 0, (states, states))
    return {"log_initial": np.zeros(states), "log_transitions": weights, **SCORES}


def _band(numbers: int) -> Model:
    states = isqrt(numbers)
    matrix = sampling.banded(_random(), states, states // 8, states // 8)
    return {"log_initial": np.zeros(states), "transitions": matrix, **SCORES}


def _named(states: int) -> Model:
    names = [f"{state:x}" for state in range(states)]
    return {**with_edges(states, [0], [0]), "states": names, "labels": names}


def _vocabulary(symbols: int) -> Model:
    names = [f"{symbol:x}" for symbol in range(symbols)]
    return dense(1, {"categorical": {"log_weights": np.zeros((1, symbols)), "symbols": names}})


def _many_states(kind: str, numbers: int) -> Model:
    return with_edges(numbers // 8, [0], [0], emission(kind, numbers // 8, 2))


def _many_columns(kind: str, numbers: int) -> Model:
    width = isqrt(numbers // 4) if kind.endswith("_full") else numbers // 4
    return dense(2, emission(kind, 2, width))


MODELS: dict[str, Callable[[int], Model]] = {
    "dense": lambda numbers: dense(isqrt(numbers)),
    "dense, in bytes": _whole_numbers,
    "band, as a matrix": _band,
    "ring": lambda numbers: ring(numbers // 6),
    "wide ring": lambda numbers: ring(numbers // 60, 20),
    "hub": lambda numbers: with_edges(numbers // 3, np.arange(numbers // 3), [0] * (numbers // 3)),
    "scattered edges": lambda numbers: scattered(numbers // 12, numbers // 3),
    "crowded edges": lambda numbers: scattered(isqrt(4 * numbers), numbers // 3),
    "states with no edges": lambda numbers: with_edges(numbers, [0], [0]),
    "named states": lambda numbers: _named(numbers // 8),
    "named symbols": lambda numbers: _vocabulary(numbers // 4),
    **{f"{kind}, many states": partial(_many_states, kind) for kind in FAMILIES},
    **{f"{kind}, many columns": partial(_many_columns, kind) for kind in FAMILIES},
}


def registration(name: str, model: Model, as_file: bool = False) -> proto.RegisterModelRequest:
    if not as_file:
        return register_request(name, model)
    text = json.dumps(model, default=np.ndarray.tolist)
    return proto.RegisterModelRequest(name=name, model_file=text)
