"""Times registering large models, and starting with many small ones, on the SQLite store.

Run from the repository root: PYTHONPATH=tests .venv/bin/python tests/bench/registration.py
"""

import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from harness.models import GAUSSIAN
from harness.programs import Server
from viterbi_client import Client, proto


@contextmanager
def fresh_server() -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--store", "viterbi.db", "--max-message-size", "1GiB"]
        with closing(Server(Path(folder), flags)) as server:
            yield server


@contextmanager
def timed(what: str, server: Server) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak = "".join(f", peak {int(kib) >> 10} MiB" for kib in re.findall(r"VmHWM:\s*(\d+)", status))
    print(f"{what}: {seconds:.2f} s{peak}", flush=True)


def time_dense(states: int = 4096) -> None:
    row = np.random.default_rng(0).dirichlet(np.ones(states))
    rest = {"initial": row.tolist(), "gaussian": {"means": row.tolist(), "variances": [1] * states}}
    transitions = np.stack([np.roll(row, shift) for shift in range(states)])
    with fresh_server() as server, timed(f"dense, {states} states, as a message", server):
        Client(server.address).register("m", {**rest, "transitions": transitions})

    numbers = [repr(number) for number in row.tolist()]
    rows = (f"[{','.join(numbers[-shift:] + numbers[:-shift])}]" for shift in range(states))
    text = f'{json.dumps(rest)[:-1]}, "transitions": [{",".join(rows)}]}}'
    request = proto.RegisterModelRequest(name="m", model_file=text)
    with fresh_server() as server, timed(f"the same as {len(text) >> 20} MiB of JSON", server):
        server.stubs.RegisterModel(request)


def time_sparse(states: int = 1_000_000) -> None:
    sources = np.repeat(np.arange(states), 3)
    targets = (sources * 3 + np.tile(np.arange(3), states)) % states
    model = {
        "log_initial": np.zeros(states),
        "edges": {"sources": sources, "targets": targets, "probabilities": sources * 0 + 1 / 3},
        "gaussian": {"means": np.arange(states), "variances": np.ones(states)},
    }
    with fresh_server() as server, timed(f"sparse, {states} states, 3 edges each", server):
        Client(server.address).register("m", model)


def time_start(models: int = 10_000) -> None:
    with fresh_server() as server:
        client = Client(server.address)
        with timed(f"{models} small models, one by one", server):
            for index in range(models):
                client.register(f"m{index}", GAUSSIAN)
        server.stop()
        start = time.perf_counter()
        with closing(Server(server.folder, ["--store", "viterbi.db"])) as restarted:
            Client(restarted.address).decode(f"m{models - 1}", [0.0])
            print(f"from a start with those to an answer: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    time_dense()
    time_sparse()
    time_start()
