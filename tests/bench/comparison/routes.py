"""The ways to reach this project's decoder. Each is checked against the best scores."""

import json
from pathlib import Path

import numpy as np
from harness import programs
from viterbi_client import Client

from .timing import Timing, best_time, one_core
from .workloads import Workload


def _checked(workload: Workload, nanoseconds_per_step: float, *score_lists: list[float]) -> Timing:
    return Timing(nanoseconds_per_step, all(map(workload.is_best, score_lists)))


def _timer(workload: Workload, seconds: float, program: str, *arguments: object) -> Timing:
    report = json.loads(programs.run(program, *arguments, "--seconds", seconds).stdout)
    return _checked(workload, report["ns_per_step"], report["log_probabilities"])


def engine(workload: Workload, seconds: float, *flags: object) -> Timing:
    with one_core():
        return _timer(workload, seconds, "engine-timer", workload.folder, *flags)


class Service:
    """The routes through a server with one worker, over loopback."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._server = programs.Server(folder, ["--workers", 1])
        self._client = Client(self._server.address)

    def close(self) -> None:
        self._client.close()
        self._server.close()

    def register(self, workload: Workload) -> None:
        self._client.register(workload.name, workload.model)

    def python(self, workload: Workload, seconds: float) -> Timing:
        name, sequences = workload.name, workload.sequences

        def decode() -> tuple[list[np.ndarray], list[float]]:
            if len(sequences) == 1:
                results = [self._client.decode(name, sequences[0])]
            else:
                results = self._client.decode_batch(name, sequences)
            return [each.states for each in results], [each.log_probability for each in results]

        nanoseconds, (paths, scores) = best_time(decode, seconds)
        return _checked(workload, nanoseconds / workload.steps, scores, workload.scores_of(paths))

    def cpp(self, workload: Workload, seconds: float) -> Timing:
        arguments = self._server.address, workload.name, workload.folder
        return _timer(workload, seconds, "client-timer", *arguments)

    def cli(self, workload: Workload, seconds: float) -> Timing:
        """From starting the program to its exit: an .npy file in, a file of JSON lines out."""
        arguments = ["decode", workload.name, workload.folder / "observations.npy"]
        if len(workload.lengths) > 1:
            arguments += ["--lengths", workload.folder / "lengths.npy"]
        output = self._folder / "output.jsonl"

        def decode() -> None:
            with output.open("wb") as file:
                self._server.cli(*arguments, "--format", "jsonl", stdout=file, timeout=None)

        nanoseconds, _ = best_time(decode, seconds)
        lines = [json.loads(line) for line in output.read_text().splitlines()]
        scores = [line["log_probability"] for line in lines]
        own_scores = workload.scores_of([line["states"] for line in lines])
        return _checked(workload, nanoseconds / workload.steps, scores, own_scores)
