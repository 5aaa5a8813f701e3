"""Random choices that are counted, so that a test can show what it covered."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

Choice = TypeVar("Choice", bound=Hashable)
# Starts the name of a feature that only a long run is sure to cover.
RARE = "rare "


class Tally:
    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)

    def count(self, feature: str, choice: Choice, choices: Iterable[Choice]) -> Choice:
        counts = self._counts[feature]
        if choice not in counts:
            counts.update(dict.fromkeys(choices, 0))
        counts[choice] += 1
        return choice

    def never_drawn(self) -> list[str]:
        return [
            f"{feature}: {choice}"
            for feature, counts in self._counts.items()
            for choice, count in counts.items()
            if not count
        ]

    def __str__(self) -> str:
        return "\n".join(
            f"{feature}: " + ", ".join(f"{choice} ×{count}" for choice, count in counts.items())
            for feature, counts in sorted(self._counts.items())
        )


class Draws:
    """All that is random about one seed."""

    def __init__(self, seed: int, tally: Tally | None = None) -> None:
        self.seed = seed
        self.tally = tally or Tally()
        self.rng = np.random.default_rng(seed)
        # Many times quicker than numpy for one number.
        self.one = random.Random(seed)

    def pick(
        self, feature: str, choices: Sequence[Choice], fitting: Sequence[Choice] | None = None
    ) -> Choice:
        """One of `fitting`, if not all the choices are possible here. Repeats add weight."""
        return self.tally.count(feature, self.one.choice(fitting or choices), choices)

    def chance(self, feature: str, probability: float) -> bool:
        return self.tally.count(feature, self.one.random() < probability, (True, False))

    def deal(self, feature: str, choices: Sequence[Choice], every: int = 1) -> Choice:
        """Like pick, but consecutive seeds (or each `every`th) go through all the choices."""
        deck, place = divmod(self.seed // every, len(choices))
        shuffled = random.Random(f"{feature} {deck}").sample(choices, len(choices))
        return self.tally.count(feature, shuffled[place], choices)
