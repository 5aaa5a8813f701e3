"""Tiny calls on viterbi-server against the same calls on a server that does nothing."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from bench.service.rig import Figure, cpu_seconds, load, serving
from harness import raw
from harness.models import WEATHER
from harness.programs import BIN, Server
from viterbi_client import proto

ROUNDS = 7


@contextmanager
def null_server(real: Server, steps: int) -> Iterator[tuple[str, int]]:
    """Gives the address and process id of a server that repeats replies of `real`."""
    packed = proto.PathFormat.Value("PATH_FORMAT_PACKED")
    decode = proto.DecodeRequest(
        model="weather", observations=raw.values([0, 1, 2]), options={"path_format": packed}
    )
    chunk = proto.StreamingDecodeRequest(chunk={"observations": raw.values([0])})
    config = proto.StreamingDecodeRequest(config={"model": "weather", "path_format": packed})
    sample = proto.SampleRequest(model="weather", steps=steps, sequences=64, path_format=packed)
    replies = {
        "Sample": real.stubs.Sample(sample),
        "GetModel": real.stubs.GetModel(proto.GetModelRequest(name="weather")),
        "Decode": real.stubs.Decode(decode),
        "StreamingDecode": list(real.stubs.StreamingDecode(iter([config, *[chunk] * 5])))[3],
    }
    for method, reply in replies.items():
        (real.folder / method).write_bytes(reply.SerializeToString())
    command = [BIN / "null-server", real.folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip(), process.pid
        finally:
            process.kill()


def in_turns(steps: int, arguments: str) -> tuple[list[dict], list[dict]]:
    """The reports of the real and the null server, which take turns so that both meet any drift."""
    arguments += f" --steps {steps}"
    reports: tuple[list[dict], list[dict]] = ([], [])
    with serving({"weather": WEATHER}) as real, null_server(real, steps) as null:
        for _ in range(ROUNDS):
            servers = [(real.address, real.process.pid), null]
            for (address, pid), kept in zip(servers, reports, strict=True):
                before = cpu_seconds(pid)
                report = load(address, f"weather --no-check --warmup 0 --duration 1s {arguments}")
                if report["errors"]:
                    raise RuntimeError(f"calls failed: {report}")
                report["cpu_us"] = (cpu_seconds(pid) - before) * 1e6 / report["requests"]
                kept.append(report)
    return reports


def unary() -> Iterator[Figure]:
    """Decodes of 3 steps, 32 in flight"""
    both = in_turns(3, "--concurrency 32")
    real, null = (median(run["requests_per_second"] for run in runs) for runs in both)
    yield Figure("viterbi-server", real, "/s")
    yield Figure("do-nothing server", null, "/s")
    yield Figure("ratio", real / null, at_least=0.85)
    for name, runs in zip(["viterbi-server", "do-nothing server"], both, strict=True):
        yield Figure(f"CPU per call, {name}", median(run["cpu_us"] for run in runs), "µs")


def round_trip() -> Iterator[Figure]:
    """One stream, a step to a chunk"""
    both = in_turns(5000, "--rpc stream --chunk-steps 1 --concurrency 1")
    real, null = (median(run["latency_ms"]["mean"] for run in runs) for runs in both)
    yield Figure("viterbi-server", real * 1e3, "µs")
    yield Figure("do-nothing server", null * 1e3, "µs")
    yield Figure("ratio", real / null, at_most=1.3)
