"""What the soak samples of the server, and the rule that none of it may grow.

The first third of the samples is warm-up. The median of the last third may exceed that of the
middle third by a small allowance, which does not depend on the soak's length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import psutil
from harness.programs import Server
from harness.serving import metrics

MIB = 2**20
ALLOWANCES = {
    "resident MiB": 3,
    "budget in use MiB": 0.5,
    "store MiB": 0.5,
    "open files": 3,
    "threads": 1,
}
Sample = dict[str, float]


def take_sample(server: Server) -> Sample:
    process = psutil.Process(server.process.pid)
    store_bytes = sum(file.stat().st_size for file in server.folder.glob("models.db*"))
    return {
        "resident MiB": process.memory_info().rss / MIB,
        "budget in use MiB": metrics(server)["viterbi_memory_used_bytes"] / MIB,
        "store MiB": store_bytes / MIB,
        "open files": process.num_fds(),
        "threads": process.num_threads(),
    }


@dataclass
class Trend:
    name: str
    # Of each third.
    medians: list[float]
    peak: float

    @property
    def flat(self) -> bool:
        return self.medians[2] - self.medians[1] <= ALLOWANCES[self.name]


def trends(samples: Sequence[Sample]) -> list[Trend]:
    """Needs three samples or more."""
    count = len(samples)
    thirds = [samples[count * part // 3 : count * (part + 1) // 3] for part in range(3)]
    return [
        Trend(
            name,
            [median(sample[name] for sample in third) for third in thirds],
            max(sample[name] for sample in samples),
        )
        for name in ALLOWANCES
    ]
