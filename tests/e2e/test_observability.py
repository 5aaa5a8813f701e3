"""Metrics and logs tell the truth, whatever callers send."""

import json
import re

import numpy as np
import pytest
from harness import raw
from harness.models import NEVER_MERGING, STICKY
from harness.programs import ROOT
from harness.serving import (
    METRICS,
    OpenStream,
    decodes_tiny,
    failure,
    heavy_request,
    metrics,
    wait_until_empty,
    wait_until_idle,
    with_sticky,
)
from viterbi_client import proto


def calls(rpc, model, code):
    return f'viterbi_calls_total{{code="{code}",model="{model}",rpc="{rpc}"}}'


def test_metrics_count_calls_steps_times_and_lag(start_server):
    server = with_sticky(start_server("--max-memory", "100MiB", *METRICS))
    stubs = server.stubs
    raw.register(stubs, "stuck", NEVER_MERGING)
    assert decodes_tiny(stubs)
    stubs.Decode(proto.DecodeRequest(model="sticky", observations=raw.values(np.zeros(100_000))))
    failure(stubs.Decode, proto.DecodeRequest(model="sticky", observations=raw.values([9])))
    joined = {"observations": raw.values([0, 1, 1, 9]), "lengths": [3, 1]}
    stubs.BatchDecode(proto.BatchDecodeRequest(model="sticky", joined=joined))
    stream = OpenStream(stubs, "stuck")
    stream.send([0] * 20)
    stream.send([0] * 20)
    during = metrics(server)
    assert during["viterbi_open_streams"] == 1
    assert during["viterbi_memory_used_bytes"] > during["viterbi_model_memory_bytes"] > 0
    stream.close()
    wait_until_idle(server)

    expected = {
        calls("Decode", "sticky", "OK"): 2,
        calls("Decode", "sticky", "INVALID_ARGUMENT"): 1,
        calls("BatchDecode", "sticky", "OK"): 1,
        calls("StreamingDecode", "stuck", "OK"): 1,
        'viterbi_steps_total{model="sticky"}': 5 + 100_000 + 3,
        'viterbi_steps_total{model="stuck"}': 40,
        'viterbi_queue_seconds_count{rpc="Decode"}': 3,
        'viterbi_compute_seconds_count{rpc="Decode"}': 3,
        "viterbi_unsettled_steps_sum": 20 + 40,
        "viterbi_memory_limit_bytes": 100 * 2**20,
        "viterbi_models": 2,
    }
    after = metrics(server)
    assert {name: after.get(name) for name in expected} == expected
    assert after['viterbi_queue_seconds_sum{rpc="Decode"}'] > 0
    assert after['viterbi_compute_seconds_sum{rpc="Decode"}'] > 0

    manual = (ROOT / "docs/server.md").read_text()
    for name in after:
        if name.startswith("viterbi_"):
            assert re.sub(r"(_bucket|_sum|_count)?(\{.*)?$", "", name) in manual


def test_callers_cannot_multiply_labels(start_server):
    server = start_server(*METRICS)
    channel = server.channel()
    for index in range(210):
        failure(server.stubs.Decode, proto.DecodeRequest(model=f"absent-{index}"))
        failure(channel.unary_unary(f"/made.Up/Method{index}"), b"")
        raw.register(server.stubs, f"real-{index}", STICKY)
        server.stubs.Decode(proto.DecodeRequest(model=f"real-{index}"))
    series = {name: n for name, n in metrics(server).items() if "calls_total" in name}
    assert series[calls("Decode", "", "NOT_FOUND")] == 210
    assert series[calls("unknown", "", "UNIMPLEMENTED")] == 210
    assert series[calls("Decode", "(other)", "OK")] == 10
    assert len(series) == 200 + 4


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_callers_text_cannot_forge_a_log_line(start_server, log_format):
    server = with_sticky(start_server("--log-format", log_format))
    forged = (
        '"}\n2030-01-01T00:00:00.000Z error forged\r\x1b[2J\u2028\u0085\x7f\U0001f600{"level":"%l{}'
    )
    failure(server.stubs.Decode, proto.DecodeRequest(model=forged))
    failure(raw.register, server.stubs, "name", {**STICKY, forged: 1})
    assert server.stop() == 0

    lines = server.log.split("\n")[:-1]
    assert all(line.isascii() and line.isprintable() for line in lines)
    if log_format == "json":
        entries = [json.loads(line) for line in lines]
        assert {entry["level"] for entry in entries} == {"info"}
        failed = [entry for entry in entries if entry["message"] == "call failed"]
        assert [entry["rpc"] for entry in failed] == ["Decode", "RegisterModel"]
        assert all("forged" in entry["error"] for entry in failed)
    else:
        assert {line.split()[1] for line in lines} == {"info"}
        assert sum("forged" in line for line in lines) == 2


def test_a_flood_of_failures_does_not_flood_the_log(start_server):
    server = start_server()
    bad = proto.DecodeRequest(options={"n_best": -1})
    for _ in range(10):
        for call in [server.stubs.Decode.future(bad) for _ in range(100)]:
            assert call.exception()
    assert server.stop() == 0
    lines = [line for line in server.log.splitlines() if "call failed" in line]
    seconds = {line[:19] for line in lines}
    assert 50 <= len(lines) <= 50 * (len(seconds) + 1)


def test_what_probabilities_need_is_built_once_and_goes_with_the_model(start_server):
    server = start_server("--store", "models.db", *METRICS)
    request = heavy_request(server, steps=10)
    request.options.confidence = True
    held = [metrics(server)["viterbi_model_memory_bytes"]]
    for _ in range(2):
        server.stubs.Decode(request)
        held.append(metrics(server)["viterbi_model_memory_bytes"])
    assert held[0] + 4 * 8 * 512**2 <= held[1] == held[2]
    wait_until_empty(server)
