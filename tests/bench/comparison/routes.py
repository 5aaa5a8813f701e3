"""The ways to reach this project's decoder. Each is checked against the best scores."""

import json
from functools import partial
from pathlib import Path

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
        """From one array to one array: `decode`, or `decode_joined` for several sequences."""
        client, name, x = self._client, workload.name, workload.observations
        if len(workload.lengths) == 1:
            nanoseconds, result = best_time(lambda: client.decode(name, x), seconds)
            scores = [result.log_probability]
        else:
            decode = partial(client.decode_joined, name, x, workload.lengths)
            nanoseconds, result = best_time(decode, seconds)
            scores = result.log_probabilities
        own_scores = workload.scores_of([result.states[span] for span in workload.spans])
        return _checked(workload, nanoseconds / workload.steps, scores, own_scores)

    def python_lists(self, workload: Workload, seconds: float) -> Timing:
        """From a list of arrays to a list of results: `decode_batch`."""
        decode = partial(self._client.decode_batch, workload.name, workload.sequences)
        nanoseconds, results = best_time(decode, seconds)
        scores = [each.log_probability for each in results]
        own_scores = workload.scores_of([each.states for each in results])
        return _checked(workload, nanoseconds / workload.steps, scores, own_scores)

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
