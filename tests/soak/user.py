"""One thread of the soak's load."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from harness.programs import Server
from harness.sampling import Rng
from viterbi_client import Client

from .subjects import Subject

T = TypeVar("T")


@dataclass
class User:
    # Seconds after which a call counts as hung.
    TIMEOUT: ClassVar[float] = 60

    server: Server
    client: Client
    subjects: list[Subject]
    rng: Rng
    stopping: threading.Event
    # Clear while the soak is ahead of its share of the CPU.
    may_go: threading.Event
    tally: Counter[str] = field(default_factory=Counter)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.rng.integers(len(choices))]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def repeat(self, activities: Sequence[Callable[["User"], None]], rest_seconds: float) -> None:
        """Does each activity in turn, at least once, until the soak stops."""
        while True:
            for activity in activities:
                self.may_go.wait()
                activity(self)
            if self.stopping.wait(rest_seconds):
                return
