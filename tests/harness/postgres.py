"""A throwaway PostgreSQL server."""

import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from typing import TypeVar

from harness.programs import ROOT

PASSWORD = "hunter2"
Result = TypeVar("Result")


def eventually(attempt: Callable[[], Result], timeout: float = 30) -> Result:
    """Repeats `attempt` until it returns something true without raising."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := attempt():
                return result
            raise AssertionError(f"still {result!r} after {timeout} s")
        except Exception:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.02)


class Postgres:
    def __init__(self) -> None:
        # Not under pytest's folder, which the server's own user cannot enter.
        self._folder = tempfile.TemporaryDirectory(prefix="viterbi-")
        self.url = f"postgresql://viterbi:{PASSWORD}@/postgres?host={self._folder.name}"
        self.start()

    def start(self) -> None:
        self._process = subprocess.Popen([ROOT / "tests/registry/run-postgres", self._folder.name])
        eventually(lambda: subprocess.run(["pg_isready", "-q", "-d", self.url]).returncode == 0)

    def crash(self) -> None:
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def close(self) -> None:
        self.crash()
        self._folder.cleanup()
