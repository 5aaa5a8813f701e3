"""Starting, being discovered, and stopping."""

import json
import re
import signal

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness.models import STICKY
from harness.programs import ROOT, run
from harness.serving import (
    METRICS,
    TINY,
    OpenStream,
    decodes_tiny,
    failure,
    heavy_request,
    metrics,
    wait_for_metric,
    with_sticky,
)
from viterbi_client import proto

SERVICES = ["viterbi.v1.DecodeService", "viterbi.v1.ModelService", "grpc.health.v1.Health"]


def assert_draining(error):
    assert (error.code, error.reason) == (grpc.StatusCode.UNAVAILABLE.value[0], "DRAINING")
    assert error.retryable


def test_health_knows_each_service(server):
    health = HealthStub(server.channel())
    for service in ["", *SERVICES]:
        assert (
            health.Check(HealthCheckRequest(service=service)).status == HealthCheckResponse.SERVING
        )
    assert failure(health.Check, HealthCheckRequest(service="other")).reason == "UNKNOWN_SERVICE"
    watch = health.Watch(HealthCheckRequest(service="other"))
    assert next(watch).status == HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()


def test_watchers_cannot_fail_a_health_check(start_server):
    server = start_server(*METRICS)
    health = HealthStub(server.channel())
    watches = [health.Watch(HealthCheckRequest()) for _ in range(10_000)]
    wait_for_metric(server, "viterbi_calls_in_flight", len(watches))
    assert failure(next, health.Watch(HealthCheckRequest())).reason == "TOO_MANY_STREAMS"
    assert health.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def test_reflection_describes_every_method_that_is_served(server):
    channel = server.channel()
    database = ProtoReflectionDescriptorDatabase(channel)
    assert set(SERVICES) < set(database.get_services())
    pool = DescriptorPool(database)
    for service in database.get_services():
        for method in pool.FindServiceByName(service).methods:
            call = channel.stream_stream(f"/{service}/{method.name}")
            assert failure(next, call(iter([b"\xff"]))).reason == "BAD_REQUEST"
    with pytest.raises(KeyError):
        pool.FindMessageTypeByName("viterbi.v1.Nothing")


def test_every_flag_has_a_variable_and_is_documented():
    text = run("viterbi-server", "--help").stdout
    flags = set(re.findall(r"^ {2,10}(--[a-z-]+)", text, re.MULTILINE)) - {"--version"}
    assert len(flags) > 20
    manual = (ROOT / "docs/server.md").read_text()
    for flag in flags:
        assert "VITERBI_" + flag[2:].upper().replace("-", "_") in text
        assert f"| `{flag}" in manual


def test_variables_set_flags_and_flags_win(start_server, tmp_path):
    (tmp_path / "sticky.json").write_text(json.dumps(STICKY))
    env = {"VITERBI_MODELS": str(tmp_path), "VITERBI_MAX_MEMORY": "1Gi", "VITERBI_WORKERS": "3"}
    server = start_server("--workers", 5, *METRICS, env=env)
    assert decodes_tiny(server.stubs)
    assert metrics(server)["viterbi_memory_limit_bytes"] == 2**30
    assert metrics(server)["viterbi_workers"] == 5


@pytest.mark.parametrize(
    "arguments",
    [
        "--workers 0",
        "--max-memory lots",
        "--max-memory -1",
        "--max-message-size 4GiB",
        "--idle-timeout soon",
        "--log-format xml",
        "--metrics-listen 9090",
        "--tls-key key.pem",
    ],
)
def test_a_bad_flag_is_named(arguments):
    fixed = ["--store", "memory", "--listen", "127.0.0.1:0"]
    done = run("viterbi-server", *fixed, *arguments.split(), check=False)
    assert done.returncode in (1, 2)
    flag, value = arguments.split()
    assert flag in done.stderr
    variable = "VITERBI_" + flag[2:].upper().replace("-", "_")
    done = run("viterbi-server", *fixed, env={variable: value}, check=False)
    assert done.returncode in (1, 2)
    assert flag in done.stderr


def test_a_port_in_use_is_refused(server):
    for flags in (
        ["--listen", server.address],
        ["--metrics-listen", server.address, "--listen", "127.0.0.1:0"],
    ):
        done = run("viterbi-server", "--store", "memory", *flags, check=False)
        assert done.returncode == 1
        assert f"{flags[0]}: cannot listen on {server.address}" in done.stderr


def test_health_turns_before_any_call_is_refused(start_server):
    server = with_sticky(start_server("--drain-delay", "1m", *METRICS))
    health = HealthStub(server.channel())
    watch = health.Watch(HealthCheckRequest())
    assert next(watch).status == HealthCheckResponse.SERVING
    server.process.terminate()
    assert next(watch).status == HealthCheckResponse.NOT_SERVING
    assert health.Check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING
    assert metrics(server)["viterbi_draining"] == 1
    assert decodes_tiny(server.stubs)
    # A second signal skips the waiting.
    assert server.stop() == 0
    assert "stopped" in server.log


def test_calls_in_flight_may_end_while_new_ones_are_refused(start_server):
    server = with_sticky(start_server("--drain-grace", "1m"))
    narrow = proto.Stubs(server.channel(options=[("grpc.http2.bdp_probe", 0)]))
    fed, quiet = OpenStream(narrow, filtered=True), OpenStream(server.stubs)
    resumable = OpenStream(server.stubs, resumable=True)
    for stream in (quiet, resumable, fed):
        stream.send([0, 0])
    # Its unread replies keep it in flight, and never quiet, however long the next lines take.
    fed.put(np.ones(2_000_000, np.uint8))
    fed.put([1])
    fed.end_input()
    next(fed.call)
    server.process.terminate()
    assert_draining(failure(resumable.read))
    assert_draining(failure(server.stubs.Decode, TINY))
    assert_draining(failure(quiet.read))
    assert list(fed.call)[-1].steps_received == 2_000_003
    assert server.process.wait(30) == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_work_that_outlasts_the_grace_period_is_told(start_server, stop):
    server = start_server("--drain-grace", "100ms", *METRICS)
    call = server.stubs.Decode.future(heavy_request(server))
    wait_for_metric(server, "viterbi_queued_calls", 1)
    server.process.send_signal(stop)
    assert_draining(failure(call.result))
    assert server.process.wait(30) == 0
