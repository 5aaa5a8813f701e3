"""Limits at their default values, which take gigabytes or minutes. scripts/limits runs these."""

import asyncio
import json
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from harness import raw, sized
from harness.caps import DEADLINE, GIB, MIB, capped, cost
from harness.climbing import assert_registering_keeps_to_the_budget
from harness.models import NEVER_MERGING, STICKY
from harness.serving import (
    METRICS,
    OpenStream,
    decodes_tiny,
    failure,
    heavy_request,
    metrics,
    wait_for_metric,
    with_sticky,
)
from viterbi_client import proto

BUDGET = 4 * GIB


@pytest.fixture
def roomy(start_server):
    """Every limit but the budget has its default."""
    server = start_server("--max-memory", BUDGET, "--workers", 2, *METRICS)
    return with_sticky(capped(server, BUDGET, cpu_seconds=300))


@pytest.mark.parametrize("form", sized.MODELS)
def test_registering_a_message_keeps_to_the_budget(start_server, form):
    assert_registering_keeps_to_the_budget(start_server, form, 64 * MIB)


@pytest.mark.parametrize("form", ["dense", "dense, in bytes", "ring", "named states"])
def test_registering_a_file_keeps_to_the_budget(start_server, form):
    assert_registering_keeps_to_the_budget(start_server, form, 64 * MIB, as_file=True)


def test_a_message_may_hold_256_mib(roomy):
    request = proto.DecodeRequest(model="sticky", observations=raw.values(np.zeros(32 * MIB - 99)))
    request.options.path_format = proto.PATH_FORMAT_RUNS
    call = roomy.channel().unary_unary("/viterbi.v1.DecodeService/Decode")
    reply = proto.DecodeResponse.FromString(call(raw.padded(request, 256 * MIB), timeout=120))
    assert [run.end_step for run in reply.result.path.runs] == [32 * MIB - 99]
    error = failure(call, raw.padded(request, 256 * MIB + 1), timeout=DEADLINE)
    assert "256 MiB (--max-message-size)" in error.message


def test_a_message_of_a_gibibyte_is_cut_off_on_its_way(roomy):
    call = roomy.channel().unary_unary("/viterbi.v1.DecodeService/Decode")
    with cost(roomy) as used:
        assert failure(call, bytes(GIB), timeout=DEADLINE).reason == "MESSAGE_TOO_LARGE"
    used.assert_within(512 * MIB)


def test_a_model_may_have_four_million_states(roomy):
    def register(states):
        model = sized.ring(states, 2, sized.emission("categorical", states, 1))
        roomy.stubs.RegisterModel(sized.registration("ring", model), timeout=120)

    register(4_000_000)
    pinned = [{"states": [3_999_999]}, {"first_step": 1, "states": [0]}]
    request = proto.DecodeRequest(model="ring", observations=raw.values([0, 0]), constraints=pinned)
    assert roomy.stubs.Decode(request, timeout=120).result.path.states == [3_999_999, 0]
    assert "4000000 (--max-states)" in failure(register, 4_000_001).message


def test_a_reply_may_hold_2_gib(start_server):
    server = capped(start_server("--max-memory", 5 * GIB), 5 * GIB)
    states = 4000
    model = sized.ring(states, 2, sized.emission("categorical", states, 1))
    server.stubs.RegisterModel(sized.registration("ring", model))
    call = server.channel().unary_unary("/viterbi.v1.DecodeService/Decode")

    def filtered(steps):
        options = {"filtered": True, "path_format": "PATH_FORMAT_PACKED"}
        observations = raw.values(np.zeros(steps, np.uint8))
        request = proto.DecodeRequest(model="ring", observations=observations, options=options)
        return call(request.SerializeToString(), timeout=240)

    most = (2 * GIB - 1) // (8 * states + 2)
    with cost(server) as used:
        assert failure(filtered, most + 1).reason == "REPLY_TOO_LARGE"
    used.assert_within(8 * MIB)
    assert 2 * GIB - 8 * states < len(filtered(most)) < 2 * GIB


def test_a_model_file_whose_message_would_pass_2_gib_is_refused(start_server):
    server = capped(start_server("--max-memory", 8 * GIB, "--max-message-size", GIB), 8 * GIB)
    text = '{"categorical": {"log_weights": [[' + "0," * (2 * GIB // 8 - 1) + "0]]}}"
    request = proto.RegisterModelRequest(name="m", model_file=text)
    assert "2 GiB" in failure(server.stubs.RegisterModel, request, timeout=240).message


def test_the_store_may_hold_a_hundred_thousand_versions(roomy):
    request = sized.registration("m", STICKY)
    for index in range(100_000 - 1):
        request.name = f"m{index}"
        roomy.stubs.RegisterModel(request, timeout=DEADLINE)
    error = failure(roomy.stubs.RegisterModel, sized.registration("more", STICKY))
    assert "100000 model versions (--max-models)" in error.message


def test_twenty_thousand_streams_may_be_open(roomy):
    load = "load sticky --rpc stream --rate 4000 --chunk-steps 1 --warmup 0 --duration 12s"

    def refusals(streams):
        done = roomy.cli(*load.split(), "--concurrency", streams, "--format", "json", check=False)
        return json.loads(done.stdout)["errors_by_code"].get("RESOURCE_EXHAUSTED", 0)

    with ThreadPoolExecutor() as pool:
        crowd = pool.submit(refusals, 20_000)
        wait_for_metric(roomy, "viterbi_open_streams", 20_000)
        error = failure(OpenStream(roomy.stubs).read)
    assert "20000 open streams (--max-streams)" in error.message
    assert crowd.result() == 0


def test_ten_thousand_health_checks_may_be_open(roomy):
    health = HealthStub(roomy.channel())

    async def crowd():
        # Calls that have yet to send their request. Without asyncio, each would take a thread.
        options = [("grpc.enable_http_proxy", 0)]
        async with grpc.aio.insecure_channel(roomy.address, options) as channel:
            check = channel.stream_unary("/grpc.health.v1.Health/Check")
            calls = [check() for _ in range(10_000)]
            await asyncio.to_thread(wait_for_metric, roomy, "viterbi_calls_in_flight", len(calls))
            return failure(health.Check, HealthCheckRequest())

    assert "10000 health checks" in asyncio.run(crowd()).message


def test_a_connection_that_never_speaks_is_closed(roomy):
    with socket.create_connection(("127.0.0.1", roomy.port), timeout=DEADLINE) as silent:
        start = time.monotonic()
        while silent.recv(4096):
            pass
    assert time.monotonic() - start > 19


def test_128_calls_a_worker_may_queue(roomy):
    request = heavy_request(roomy, 100_000)
    calls = [roomy.stubs.Decode.future(request) for _ in range(256)]
    wait_for_metric(roomy, "viterbi_queued_calls", 256)
    assert "256 calls (--max-queue)" in failure(roomy.stubs.Decode, request).message
    assert all(call.cancel() for call in calls)


def test_the_default_number_of_connections_may_be_open(start_server):
    server = with_sticky(capped(start_server("--max-memory", GIB, *METRICS), GIB))
    assert metrics(server)["viterbi_max_connections"] == 4096
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with cost(server) as used:
        for _ in range(4095):
            assert decodes_tiny(proto.Stubs(server.channel()))
    # They are outside the budget, in the quarter of the machine's memory that it leaves.
    used.assert_within(GIB / 3)
    with pytest.raises(grpc.RpcError):
        decodes_tiny(proto.Stubs(server.channel()))
    server.wait_for_log(r"limit of 4096 \(--max-connections\)")


def test_a_stream_that_never_settles_may_hold_a_quarter_of_the_budget(start_server):
    server = capped(start_server("--max-memory", 256 * MIB), 256 * MIB)
    raw.register(server.stubs, "stuck", NEVER_MERGING)
    stream = OpenStream(server.stubs, "stuck")
    with cost(server) as used:
        error = failure(lambda: [stream.send(np.zeros(MIB, np.uint8)) for _ in range(1000)])
    assert "64 MiB (--max-stream-memory)" in error.message
    used.assert_within(80 * MIB)
