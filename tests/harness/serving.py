"""Helpers for tests of how the server holds up: its metrics, heavy work, and open streams."""

import queue
import time
import urllib.request
from collections.abc import Callable
from typing import Any

import grpc
import numpy as np
import pytest
from viterbi_client import proto

from harness import raw
from harness.models import STICKY
from harness.programs import Server

METRICS = ("--metrics-listen", "127.0.0.1:0")
TINY = proto.DecodeRequest(model="sticky", observations=raw.values([0, 0, 1, 1, 1]))


def metrics(server: Server) -> dict[str, float]:
    """Every sample, by its name and labels as they are printed."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server.metrics_address}/metrics", timeout=10) as reply:
        lines = [line for line in reply.read().decode().splitlines() if line[0] != "#"]
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2]) for line in lines}


def wait_until(condition: Callable[[], object], timeout: float = 30) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def wait_for_metric(server: Server, name: str, value: float) -> None:
    wait_until(lambda: metrics(server).get(name) == value)


def wait_until_idle(server: Server) -> None:
    """Until no call is open, no worker is busy, and only the models hold memory."""

    def idle() -> bool:
        now = metrics(server)
        counts = ["calls_in_flight", "open_streams", "queued_calls", "busy_workers"]
        return (
            not any(now[f"viterbi_{count}"] for count in counts)
            and now["viterbi_memory_used_bytes"] == now["viterbi_model_memory_bytes"]
        )

    wait_until(idle)


def wait_until_empty(server: Server) -> None:
    """Deletes every model too, since what a call leaks may be a model, or be counted as one."""
    wait_until_idle(server)
    for info in server.stubs.ListModels(proto.ListModelsRequest()).models:
        server.stubs.DeleteModel(proto.DeleteModelRequest(name=info.name))
    wait_for_metric(server, "viterbi_memory_used_bytes", 0)


def failure(call: Callable[..., object], *arguments: object, **options: object) -> proto.Error:
    """The details of a call that must fail, checked against its status."""
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **options)
    error = raw.details(raised.value)
    assert (error.code, error.message) == (raised.value.code().value[0], raised.value.details())
    return error


def with_sticky(server: Server) -> Server:
    raw.register(server.stubs, "sticky", STICKY)
    return server


def decodes_tiny(stubs: proto.Stubs, **options: object) -> bool:
    return list(stubs.Decode(TINY, timeout=20, **options).result.path.states) == [0, 0, 1, 1, 1]


def heavy_request(server: Server, steps: int = 10_000_000) -> proto.DecodeRequest:
    """Registers a dense model, on which the default length takes minutes."""
    random = np.random.default_rng(0)
    states = 512
    model = {
        "initial": {"values": np.full(states, 1 / states)},
        "transitions": raw.values(random.dirichlet(np.full(states, 50), states)).values,
        "categorical": {"probabilities": raw.values(random.dirichlet([900, 900], states)).values},
    }
    server.stubs.RegisterModel(proto.RegisterModelRequest(name="heavy", model=model))
    symbols = random.integers(0, 2, steps, dtype=np.uint8)
    return proto.DecodeRequest(model="heavy", observations=raw.values(symbols))


def chunk(steps: Any) -> proto.StreamingDecodeRequest:
    return proto.StreamingDecodeRequest(chunk={"observations": raw.values(steps)})


class OpenStream:
    """A StreamingDecode call that stays open between the test's own steps."""

    def __init__(self, stubs: proto.Stubs, model: str = "sticky", **config: Any) -> None:
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._requests.put(proto.StreamingDecodeRequest(config={"model": model, **config}))
        self.call = stubs.StreamingDecode(iter(self._requests.get, None), timeout=60)
        self.call.add_done_callback(lambda _: self._requests.put(None))

    def put(self, steps: Any) -> None:
        self._requests.put(chunk(steps))

    def read(self) -> list[Any]:
        """The replies up to the end of the next chunk."""
        replies = [next(self.call)]
        while not replies[-1].end_of_chunk:
            replies.append(next(self.call))
        return replies

    def send(self, steps: Any) -> list[Any]:
        self.put(steps)
        return self.read()

    def end_input(self) -> None:
        self._requests.put(None)

    def close(self) -> list[Any]:
        self.end_input()
        return list(self.call)
