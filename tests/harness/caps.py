"""Caps a server's memory and time, and measures what a call costs it."""

import os
import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.programs import SANITIZED, Server

KIB, MIB, GIB = 2**10, 2**20, 2**30
# In seconds, for each call at a limit or past it.
DEADLINE = 30


def _status_bytes(server: Server, field: str) -> int:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * KIB


def capped(server: Server, budget: int, cpu_seconds: int = 120) -> Server:
    """The kernel then ends the server if it maps over twice `budget`, or computes for too long."""
    if not SANITIZED:
        stacks_of_later_threads = (2 * len(os.sched_getaffinity(0)) + 16) * 8 * MIB
        data = _status_bytes(server, "VmData") + 2 * budget + stacks_of_later_threads
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (data, data))
        resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds + 1))
    return server


@dataclass
class Cost:
    cpu_seconds: float = 0
    # The most by which resident memory rose.
    peak_bytes: int = 0

    def assert_within(self, peak_bytes: float) -> None:
        # Sanitizers take memory of their own, and keep what is freed.
        assert SANITIZED or self.peak_bytes <= peak_bytes, f"{self.peak_bytes / MIB:.1f} MiB"


@contextmanager
def cost(server: Server) -> Iterator[Cost]:
    """What the block costs the server; filled in when it ends."""
    pid = server.process.pid
    # The id that clock_getcpuclockid gives.
    cpu_clock = ~pid << 3 | 2
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
    resident, start = _status_bytes(server, "VmRSS"), time.clock_gettime(cpu_clock)
    measured = Cost()
    yield measured
    measured.cpu_seconds = time.clock_gettime(cpu_clock) - start
    measured.peak_bytes = _status_bytes(server, "VmHWM") - resident
