"""One operation along one axis, and how its cost is measured."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from harness.caps import GIB, Cost, capped, cost
from harness.programs import Server
from viterbi_client import proto

BUDGET = 4 * GIB


@dataclass(frozen=True)
class Case:
    name: str
    size: int
    # Prepares a job of the given size on a fresh server, does it, and says what it cost.
    run: Callable[[Server, int], Cost]
    # Ten times the size is 10 ** power times the job.
    time_power: float = 1
    memory_power: float = 1
    store: str = "memory"

    def measure(self, size: int) -> Cost:
        flags = ["--max-memory", BUDGET, "--workers", 1, "--store", self.store]
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Server(Path(folder), flags)) as server,
        ):
            server.stubs.GetLimits(proto.GetLimitsRequest())  # Connects.
            return self.run(capped(server, BUDGET), size)


def cost_of(server: Server, work: Callable[[], object]) -> Cost:
    with cost(server) as used:
        work()
    return used
