"""A workload is a folder: model.json, observations.npy (sequences end to end) and lengths.npy.

It may also hold best_scores.npy, the optimal log probability of each sequence.
"""

import json
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from harness import sampling
from harness.densities import emission_scores, family_of
from harness.oracle import Chain

Generated = tuple[dict[str, Any], np.ndarray, np.ndarray]


class Workload:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.model = json.loads((folder / "model.json").read_text(encoding="utf-8"))
        self.family = family_of(self.model)
        self.chain = Chain(self.model)
        self.states = len(self.chain.initial)
        self.observations = np.load(folder / "observations.npy")
        self.steps = len(self.observations)
        self.lengths = np.load(folder / "lengths.npy")
        self.ends = self.lengths.cumsum()
        self.spans = [
            slice(*span) for span in zip(self.ends - self.lengths, self.ends, strict=True)
        ]
        self.sequences = [self.observations[span] for span in self.spans]
        stored = folder / "best_scores.npy"
        self.best_scores = np.load(stored) if stored.exists() else None

    @cached_property
    def _scores(self) -> np.ndarray:
        blocks = np.array_split(self.observations, 1 + self.steps * self.states // 1_000_000)
        return np.concatenate([emission_scores(self.model, block) for block in blocks])

    def scores_of(self, paths: list[np.ndarray]) -> list[float]:
        pairs = zip(self.spans, paths, strict=True)
        return [self.chain.score(self._scores[span], path) for span, path in pairs]

    def is_best(self, scores: list[float]) -> bool:
        """Without stored scores, the first ones given (a peer's) become the standard."""
        if self.best_scores is None:
            self.best_scores = np.array(scores)
        # Stored scores may come from a plain float64 sum, which drifts by about 1e-11.
        tolerance = 1e-9 * self.lengths + 1e-10 * abs(self.best_scores)
        return bool((abs(self.best_scores - scores) <= tolerance).all())


def _generate(
    kind: str, states: int, width: int, steps: int, moves: Callable[..., np.ndarray], count: int = 1
) -> Generated:
    rng = np.random.default_rng(states)
    transitions = moves(rng, states)
    model = {
        "initial": np.full(states, 1 / states),
        **(
            {"edges": sampling.as_edges(transitions)}
            if states > 1000
            else {"transitions": transitions}
        ),
        **sampling.random_emission(rng, kind, states, width),
    }
    lengths = 1 + rng.multinomial(steps - count, rng.dirichlet(np.full(count, 3)))
    return model, sampling.sample(rng, model, steps), lengths


def _sticky(stay: float) -> Callable[..., np.ndarray]:
    return partial(sampling.sticky, stay=stay)


def _banded(below: int, above: int) -> Callable[..., np.ndarray]:
    return partial(sampling.banded, below=below, above=above)


def _scattered(rng: np.random.Generator, states: int) -> np.ndarray:
    return 0.7 * np.eye(states) + 0.3 * sampling.distributions(
        rng, (states, states), 1 - 4 / states
    )


Suite = dict[str, Callable[[], Generated]]

# Shapes of model that people decode, at sizes that favour no vector width.
SHAPES: Suite = {
    "two_state_symbols": partial(_generate, "categorical", 2, 4, 1_000_000, _sticky(0.999)),
    "small_gaussian": partial(_generate, "gaussian", 3, 2, 500_000, _sticky(0.98)),
    "small_symbols": partial(_generate, "categorical", 7, 20, 500_000, _sticky(0.9)),
    "full_covariance": partial(_generate, "gaussian_full", 13, 5, 100_000, _sticky(0.95), 10),
    "short_sequences": partial(_generate, "categorical", 37, 3000, 30_000, _sticky(0.1), 2000),
    "dense_gaussian": partial(_generate, "gaussian", 190, 10, 4000, _sticky(0.8)),
    "banded_scores": partial(_generate, "scores_probability", 300, 1, 3000, _banded(9, 9)),
    "left_to_right": partial(_generate, "gaussian", 700, 1, 1200, _banded(0, 1)),
    "dense_flat": partial(_generate, "categorical", 450, 2, 1000, _sticky(0)),
    "sparse_gaussian": partial(_generate, "gaussian", 3000, 1, 2000, _scattered),
}
FAMILIES: Suite = {
    kind: partial(_generate, kind, 12, 4, 50_000, _sticky(0.9)) for kind in sampling.EMISSION_KINDS
}
OPTIONS: Suite = {
    f"gaussian_{states}": partial(_generate, "gaussian", states, 4, steps, _sticky(0.9))
    for states, steps in ((4, 200_000), (16, 50_000), (64, 10_000), (256, 1000))
}


def write(folder: Path, generated: Generated) -> Path:
    model, observations, lengths = generated
    folder.mkdir()
    (folder / "model.json").write_text(json.dumps(model, default=np.ndarray.tolist))
    np.save(folder / "observations.npy", observations)
    np.save(folder / "lengths.npy", lengths)
    return folder
