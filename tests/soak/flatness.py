"""What the soak samples of the server, and the rule that none of it may grow.

The first third of the samples is warm-up. The floor of the last third may exceed that of the
middle third by a small allowance, which does not depend on the soak's length. A floor is the lowest
decile: a leak lifts it, but the calls that happen to be open do not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles

import psutil
from harness.programs import Server
from harness.serving import metrics

MIB = 2**20
ALLOWANCES = {
    "resident MiB": 3,
    "budget in use MiB": 1,
    "store MiB": 1,
    # The store opens up to four connections on demand, of two files each.
    "open files": 8,
    # gRPC adds threads on demand, up to this many.
    "threads": 2 * psutil.cpu_count(),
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


def open_sockets(server: Server) -> int:
    links = Path(f"/proc/{server.process.pid}/fd").iterdir()
    return sum(link.is_socket() for link in links)


@dataclass
class Trend:
    name: str
    # Of each third.
    floors: list[float]
    peak: float

    @property
    def flat(self) -> bool:
        return self.floors[2] - self.floors[1] <= ALLOWANCES[self.name]


def trends(samples: Sequence[Sample]) -> list[Trend]:
    count = len(samples)
    thirds = [samples[count * part // 3 : count * (part + 1) // 3] for part in range(3)]
    return [
        Trend(
            name,
            [quantiles([sample[name] for sample in third], n=10)[0] for third in thirds],
            max(sample[name] for sample in samples),
        )
        for name in ALLOWANCES
    ]
