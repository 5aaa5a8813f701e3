"""The server at and beyond its limits."""

import time
from collections.abc import Iterator

import numpy as np
from bench.service.rig import (
    Figure,
    Load,
    cpu_seconds,
    dense_model,
    load,
    metric,
    peak_resident_mib,
    serving,
)
from harness import raw
from harness.models import GAUSSIAN, WEATHER
from viterbi_client import proto

STEPS_DECODED = 'viterbi_steps_total{model="dense"}'


def streams() -> Iterator[Figure]:
    """10,000 live streams at a step a second each, for 20 s"""
    arguments = (
        "weather --rpc stream --chunk-steps 1 --concurrency 10000 --rate 10000 --connections 10"
        " --warmup 2s --duration 18s"
    )
    with serving({"weather": WEATHER}) as server, Load(server.address, arguments) as running:
        time.sleep(10)
        yield Figure("open streams", metric(server, "viterbi_open_streams"), at_least=10_000)
        report = running.report()
        yield Figure("steps", report["steps_per_second"], "/s", at_least=9_800)
        yield Figure("p99", report["latency_ms"]["p99"], "ms")
        yield Figure("errors", report["errors"] + report["warmup_errors"], at_most=0)
        yield Figure("peak resident", peak_resident_mib(server.process.pid), "MiB", at_most=500)


def overload() -> Iterator[Figure]:
    """Five times the saturation rate"""
    # The cheaper the calls, the more of the machine goes into sending and refusing the excess.
    for steps in (1_000, 5_000):
        yield from overload_with(steps)


def overload_with(steps: int) -> Iterator[Figure]:
    with serving({"dense": dense_model(256)}, "--workers", 2) as server:
        calls = f"dense --steps {steps} --connections 2"
        peak = load(server.address, f"{calls} --concurrency 16 --duration 4s")[
            "requests_per_second"
        ]
        with Load(server.address, f"{calls} --rate {5 * peak} --warmup 2s --duration 8s") as flood:

            def totals() -> np.ndarray:
                decoded = metric(server, STEPS_DECODED) / steps
                return np.array([time.monotonic(), decoded, cpu_seconds(flood.process.pid)])

            # Mid-run, since the client's own rate includes the calm in which the queue drains.
            time.sleep(3.5)
            before = totals()
            time.sleep(6)
            seconds, decoded, client_cpu = totals() - before
            report = flood.report()
    refused = report["errors_by_code"].get("RESOURCE_EXHAUSTED", 0)
    yield Figure(f"saturation, with {steps:,} steps of 256 states a call", peak, "/s")
    yield Figure("offered", report["requests"] / 8 / peak, "×", at_least=4.5)
    yield Figure("useful throughput", decoded / seconds / peak, "×", at_least=0.8)
    yield Figure("CPUs taken by the load client", client_cpu / seconds)
    yield Figure("accepted calls, p99", report["latency_ms"]["p99"], "ms")
    yield Figure("refusals, p99", report["error_latency_ms"]["p99"], "ms", at_most=50)
    yield Figure("errors other than RESOURCE_EXHAUSTED", report["errors"] - refused, at_most=0)


def memory() -> Iterator[Figure]:
    """24 clients sending 100 MiB each for 10 s, with --max-memory 1GiB"""
    steps = 100 * 2**20 // 8
    arguments = f"gaussian --steps {steps} --concurrency 24 --connections 24 --warmup 0"
    models = {"gaussian": GAUSSIAN, "weather": WEATHER}
    sent: list[int] = []
    with (
        serving(models, "--max-memory", "1GiB") as server,
        Load(server.address, arguments) as crowd,
    ):

        def bystander() -> Iterator[proto.StreamingDecodeRequest]:
            yield proto.StreamingDecodeRequest(config={"model": "weather"})
            random = np.random.default_rng(1)
            while crowd.process.poll() is None:
                chunk = random.integers(3, size=100)
                sent.extend(chunk)
                yield proto.StreamingDecodeRequest(chunk={"observations": raw.values(chunk)})
                time.sleep(0.02)

        path = [s for reply in server.stubs.StreamingDecode(bystander()) for s in reply.path.states]
        report = crowd.report()
        peak = peak_resident_mib(server.process.pid)
        whole = server.stubs.Decode(
            proto.DecodeRequest(model="weather", observations=raw.values(sent))
        )
    refused = report["errors_by_code"].get("RESOURCE_EXHAUSTED", 0)
    yield Figure("calls decoded", report["requests"] - report["errors"])
    yield Figure("calls refused", refused)
    yield Figure("other errors", report["errors"] - refused, at_most=0)
    yield Figure("peak resident", peak, "MiB", at_most=1.25 * 1024)
    right = len(path) if path == list(whole.result.path.states) else 0
    yield Figure("steps of a bystander's stream, all right", right, at_least=1)
