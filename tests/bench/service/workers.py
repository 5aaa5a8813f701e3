"""How work is shared among the workers, and taken from them."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from bench.service.rig import Figure, Load, cpu_seconds, dense_model, load, metric, serving
from harness import raw
from harness.models import WEATHER
from viterbi_client import proto


def fairness() -> Iterator[Figure]:
    """1,000 tiny calls a second while heavy decodes fill both workers"""
    models = {"weather": WEATHER, "heavy": dense_model(1024)}
    heavy = "heavy --steps 5000 --concurrency 4 --no-check --warmup 0 --duration 12s"
    with serving(models, "--workers", 2) as server, Load(server.address, heavy) as background:
        time.sleep(1.5)
        yield Figure("busy workers", metric(server, "viterbi_busy_workers"), at_least=2)
        tiny = load(server.address, "weather --steps 3 --rate 1000 --warmup 1s --duration 8s")
        yield Figure("a heavy decode, p50", background.report()["latency_ms"]["p50"], "ms")
        yield Figure("tiny calls, p50", tiny["latency_ms"]["p50"], "ms")
        yield Figure("tiny calls, p99", tiny["latency_ms"]["p99"], "ms", at_most=3)
        yield Figure("errors", tiny["errors"], at_most=0)


def last_seen_running(thread: str, seconds: float) -> float:
    """The last moment, over the next `seconds`, at which the kernel has `thread` runnable."""
    stat = Path(f"/proc/{thread}/stat")
    start = last = time.perf_counter()
    while (now := time.perf_counter()) < start + seconds:
        if stat.read_text().rpartition(")")[2].split()[0] == "R":
            last = now
        time.sleep(1e-4)
    return last


def cancel() -> Iterator[Figure]:
    """From a client's cancel until the worker's thread sleeps, 20 times"""
    symbols = np.random.default_rng(1).integers(4, size=200_000, dtype=np.uint8)
    request = proto.DecodeRequest(model="heavy", observations=raw.values(symbols))
    delays = []
    with serving({"heavy": dense_model(1024)}, "--workers", 1) as server:
        pid = server.process.pid
        for _ in range(20):
            threads = [f"{pid}/task/{task.name}" for task in Path(f"/proc/{pid}/task").iterdir()]
            before = {thread: cpu_seconds(thread) for thread in threads}
            call = server.stubs.Decode.future(request)
            time.sleep(0.2)
            used = {thread: cpu_seconds(thread) - before[thread] for thread in threads}
            worker = max(used, key=used.__getitem__)
            cancelled = time.perf_counter()
            if not call.cancel():
                raise RuntimeError(f"the call ended by itself: {call.code()}")
            delays.append((last_seen_running(worker, 0.2) - cancelled) * 1e3)
    yield Figure("median", median(delays), "ms")
    yield Figure("longest", max(delays), "ms", at_most=10)


def speed_up(states: int, arguments: str) -> tuple[float, float]:
    """Steps per second with one worker and with two, for one caller."""
    models = {"dense": dense_model(states)}
    with serving(models, "--workers", 1) as one, serving(models, "--workers", 2) as two:
        command = f"dense --concurrency 1 --warmup 200ms --duration 1500ms {arguments}"
        rounds = [[load(s.address, command)["steps_per_second"] for s in (one, two)] for _ in "123"]
    slow, fast = np.median(rounds, axis=0)
    return slow, fast


def scaling() -> Iterator[Figure]:
    """Two workers against one"""
    one, two = speed_up(128, "--rpc batch --batch-size 256 --steps 200")
    yield Figure("batches of 256 × 200 steps, 128 states: one worker", one, "/s")
    yield Figure("two workers", two / one, "×", at_least=1.8)
    one, two = speed_up(512, "--steps 20000 --no-check")
    yield Figure("20,000 steps of 512 states: one worker", one, "/s")
    # Well beyond noise, so both workers must have taken part.
    yield Figure("two workers", two / one, "×", at_least=1.3)
