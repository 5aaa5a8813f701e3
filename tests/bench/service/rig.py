"""What the service benchmark's parts share: servers, models, `viterbi load` and figures."""

import json
import os
import re
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import raw
from harness.programs import BIN, Server, environment


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        low = -np.inf if self.at_least is None else self.at_least
        high = np.inf if self.at_most is None else self.at_most
        return not low <= self.value <= high

    def __str__(self) -> str:
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        bounds = [(">=", self.at_least), ("<=", self.at_most)]
        target = " ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)
        verdict = target and f"{target:<10}{'MISSED' if self.missed else 'met'}"
        return f"  {self.name:<48}{value:>10} {self.unit:<5}{verdict}".rstrip()


@contextmanager
def serving(models: dict[str, Any], *flags: object) -> Iterator[Server]:
    flags += ("--metrics-listen", "127.0.0.1:0")
    with tempfile.TemporaryDirectory() as folder, closing(Server(Path(folder), flags)) as server:
        for name, model in models.items():
            raw.register(server.stubs, name, model)
        yield server


def dense_model(states: int) -> dict[str, Any]:
    """Its emissions say so little that no state can be pruned: every step costs states²."""
    random = np.random.default_rng(states)
    return {
        "initial": np.full(states, 1 / states),
        "transitions": random.dirichlet(np.ones(states), states),
        "categorical": {"probabilities": random.dirichlet(np.full(4, 200), states)},
    }


class Load:
    """A `viterbi load` that runs while the `with` block does."""

    def __init__(self, address: str, arguments: str) -> None:
        command = [BIN / "viterbi", "--server", address, "load", "--format", "json"]
        self.process = subprocess.Popen(
            [*command, *arguments.split()], stdout=subprocess.PIPE, env=environment()
        )

    def __enter__(self) -> "Load":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.process.communicate()[0])
        if report["wrong_answers"] or report["requests"] == report["errors"]:
            raise RuntimeError(f"wrong answers, or none: {report}")
        return report


def load(address: str, arguments: str) -> dict[str, Any]:
    with Load(address, arguments) as running:
        return running.report()


def metric(server: Server, name: str) -> float:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server.metrics_address}/metrics") as page:
        return float(
            re.findall(rf"^{re.escape(name)} (\S+)", page.read().decode(), re.MULTILINE)[0]
        )


def peak_resident_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def cpu_seconds(task: int | str) -> float:
    """Of a process, or of a thread given as "PID/task/TID"."""
    fields = Path(f"/proc/{task}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
