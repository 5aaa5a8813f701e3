"""Seeded decoding problems that lean on the awkward: ties, zeros, gaps, outliers and offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from . import random_models, sampling, sizes
from .densities import emission_scores, family_of, hard_zeros, log
from .draws import RARE, Draws
from .oracle import Chain, Probabilities, Trellis
from .sampling import Rng

Constraints = dict[range, list[int]]


@dataclass
class Problem:
    """The oracle's answers are worked out on demand, or for many problems at once by `solve`."""

    model: dict[str, Any]
    observations: np.ndarray
    constraints: Constraints = field(default_factory=dict)
    # Whether the oracle's arithmetic is exact, so that even its choice among ties must be matched.
    exact: bool = False
    # For a model with `given_transitions`: T×K×K, in its scale.
    transitions: np.ndarray | None = None

    @property
    def steps(self) -> int:
        return len(self.observations)

    @property
    def states(self) -> int:
        return len(self.chain.initial)

    @cached_property
    def chain(self) -> Chain:
        if self.transitions is None:
            return Chain(self.model)
        logs = self.model["given_transitions"]["scale"] == "LOG"
        return Chain(self.model).given((hard_zeros if logs else log)(self.transitions))

    @cached_property
    def emitted(self) -> np.ndarray:
        return emission_scores(self.model, self.observations)

    @cached_property
    def scores(self) -> np.ndarray:
        scores = self.emitted.copy()
        for steps, allowed in self.constraints.items():
            forbidden = np.ones(self.states, bool)
            forbidden[allowed] = False
            scores[steps.start : steps.stop, forbidden] = -np.inf
        return scores

    @cached_property
    def trellis(self) -> Trellis:
        return self.chain.trellises([self.scores])[0]

    @cached_property
    def dead_step(self) -> int | None:
        return self.trellis.dead_step()

    @cached_property
    def best_path(self) -> list[int]:
        return self.trellis.best_path()

    @cached_property
    def probabilities(self) -> Probabilities:
        return self.chain.probabilities([self.scores])[0]

    def held_to(self, steps: Sequence[int], states: np.ndarray) -> "Problem":
        """The same problem, with a single state allowed at each of `steps`."""
        held = Problem(self.model, self.observations, exact=self.exact)
        held.chain, held.scores = self.chain, self.scores.copy()
        held.scores[steps] = -np.inf
        held.scores[steps, states] = self.scores[steps, states]
        return held


def solve(problems: Sequence[Problem], probabilities: bool = False) -> None:
    """The problems must share a model."""
    # Those with tables of their own cannot run side by side.
    if not problems or problems[0].transitions is not None:
        return
    chain = problems[0].chain
    trellises = chain.trellises([problem.scores for problem in problems])
    for problem, trellis in zip(problems, trellises, strict=True):
        problem.trellis = trellis
    possible = [problem for problem in problems if problem.steps and problem.dead_step is None]
    if probabilities and possible:
        answers = chain.probabilities([problem.scores for problem in possible])
        for problem, answer in zip(possible, answers, strict=True):
            problem.probabilities = answer


def _disturb_scores(draws: Draws, scale: str, x: np.ndarray, path: np.ndarray) -> np.ndarray:
    rng, steps = draws.rng, len(x)
    ruled_out = rng.random(x.shape) < draws.pick("zeros in scores", (0, 0, 0.5, 0.9))
    ruled_out[np.arange(steps), path] = False
    if draws.chance("a step that the true path cannot take", 0.15):
        step = draws.one.randrange(steps)
        ruled_out[step, path[step]] = True
    if scale == "LOG" and draws.chance("scores offset by 2^29", 0.2):
        x[rng.integers(steps, size=3)] += draws.one.choice([-1, 1]) * 2**29
    return np.where(ruled_out, -np.inf if scale == "LOG" else 0, x)


def _disturb(draws: Draws, family: str, x: np.ndarray) -> np.ndarray:
    rng, one, steps = draws.rng, draws.one, len(x)
    if family not in ("categorical", "bernoulli", "parts"):
        # 5,000 is past the counts' change of formula, and puts most states over 2^20 behind.
        outlier = draws.pick("outlier", (0, 0, 0, 0, 300, 5000))
        x[one.randrange(steps), one.randrange(x.shape[1])] += outlier
    if draws.chance("steps in an order that the model may not allow", 0.15):
        x = rng.permutation(x)
    match draws.pick("missing", (*["nothing"] * 5, "a few cells", "many cells", "a column")):
        case "nothing":
            return x
        case "a column":
            gaps = np.zeros(x.shape, bool)
            gaps.reshape(steps, -1)[:, one.randrange(x[0].size)] = True
        case cells:
            gaps = rng.random(x.shape) < (0.02 if cells == "a few cells" else 0.4)
    first = one.randrange(steps)
    gaps[first : first + one.randint(0, steps // 4)] = True
    return np.where(gaps, np.nan, x)


def _constraints(draws: Draws, states: int, path: np.ndarray) -> Constraints:
    one, constraints = draws.one, {}
    for _ in range(draws.pick("constraints", (0, 0, 0, 1, 5))):
        first = one.randrange(len(path))
        end = min(first + one.choice([1, 1, 3, 50]), len(path))
        allowed = one.choices(range(states), k=one.randint(1, 2))
        if one.random() < 0.9:
            allowed += set(path[first:end].tolist())
        constraints[range(first, end)] = allowed
    return constraints


def _random_model(draws: Draws, kind: str, may_compose: bool) -> tuple[dict[str, Any], list[int]]:
    """And the lengths of its sequences."""
    if kind in ("categorical", "tied_symbols"):
        width, columns = draws.pick(RARE + "symbols", sizes.SYMBOLS), 1
    elif "scores" in kind:
        width, columns = 1, None
    else:
        width = columns = draws.deal("columns", sizes.COLUMNS)
    cells = (columns or 1) * (3 if "mixture" in kind else 1) * (3 if "full" in kind else 1)
    size = sizes.random_sizes(draws, columns, cells)
    shape = draws.deal("transitions", random_models.SHAPES)
    if size.rare:
        width = min(width, 3)
    if size.rare.startswith("evicted"):
        shape = draws.one.choice(random_models.NEVER_MERGING_SHAPES)
    chain = random_models.random_chain(draws, shape, size.states, kind in random_models.TIED_KINDS)
    emission = (
        random_models.random_composed_emission if may_compose else random_models.random_emission
    )
    return chain | emission(draws, kind, size.states, width), size.lengths


def _give_transitions(draws: Draws, problems: list[Problem], paths: list[np.ndarray]) -> None:
    """Replaces the model's moves by tables of the same shape that vary from step to step."""
    rng, first, scales = draws.rng, problems[0], ("LOG", "PROBABILITY")
    scale = draws.pick("scale of given_transitions", scales, scales[:1] if first.exact else None)
    moves = first.chain.moves - first.chain.moves.max()
    fixed = ("transitions", "log_transitions", "edges")
    model = {key: value for key, value in first.model.items() if key not in fixed}
    for problem, path in zip(problems, paths, strict=True):
        tables = moves + rng.integers(-2, 3, (len(path), *moves.shape)) / 2
        ruled_out = rng.random(tables.shape) < draws.one.choice([0, 0.3])
        ruled_out[np.arange(1, len(path)), path[:-1], path[1:]] = False
        tables[ruled_out] = draws.one.choice([-np.inf, -1e9])
        tables[:1] = np.nan
        problem.model = model | {"given_transitions": {"scale": scale}}
        problem.transitions = tables if scale == "LOG" else np.exp(tables)
        del problem.chain


def random_problems(
    draws: Draws, kind: str | None = None, lengths: Sequence[int] | None = None
) -> list[Problem]:
    """Several sequences for one model. Without a `kind`, it may also be composed or given moves."""
    any_kind = kind is None
    kind = kind or draws.deal("emission", random_models.KINDS)
    model, usual_lengths = _random_model(draws, kind, may_compose=any_kind)
    family, chain = family_of(model), Chain(model)
    paths = sampling.sample_paths(draws.rng, chain, lengths or usual_lengths)
    ends = np.cumsum([len(path) for path in paths])
    # One step more, since not every formula takes an empty table.
    drawn = sampling.sample_observations(draws.rng, model, np.concatenate([*paths, [0]]))
    if kind == "tied_scores":
        drawn = np.round(drawn) / 2
    elif drawn.dtype.kind == "f" and drawn.max() < 1e6 and draws.chance("float32 values", 0.3):
        drawn = drawn.astype(np.float32).astype(float)

    problems = []
    *sequences, spare = np.split(drawn, ends)
    for x, path in zip(sequences, paths, strict=True):
        if len(x) and family == "scores":
            x = _disturb_scores(
                draws, model[family]["scale"], x, model["emits"][path] if "emits" in model else path
            )
        elif len(x):
            x = _disturb(draws, family, x)
        constraints = _constraints(draws, len(chain.initial), path) if len(x) else {}
        problems.append(Problem(model, x, constraints, kind in random_models.TIED_KINDS))
    emitted = emission_scores(model, np.concatenate([*(p.observations for p in problems), spare]))
    for problem, own in zip(problems, np.split(emitted, ends), strict=False):
        problem.chain, problem.emitted = chain, own
    # Such problems are solved one by one, which is slow.
    is_small = ends[-1] * (len(chain.initial) ** 2 + 100) < 600_000
    if any_kind and is_small and draws.chance("given_transitions", 0.25):
        _give_transitions(draws, problems, paths)
    return problems


def random_chunks(rng: Rng, x: np.ndarray) -> list[np.ndarray]:
    """Of uneven lengths, some of them empty."""
    return np.split(x, np.sort(rng.integers(len(x) + 1, size=rng.choice([0, 1, 4, 25]))))
