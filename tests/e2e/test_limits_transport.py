"""Connections, and messages that are still on their way, are bounded too."""

import queue
import resource
import socket
import time
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
from harness import raw
from harness.caps import DEADLINE, MIB, capped, cost
from harness.conversations import DECODE, STREAM
from harness.paced_call import PREFIX, CallEnded, PacedCall, framed
from harness.programs import SANITIZED
from harness.serving import (
    METRICS,
    TINY,
    OpenStream,
    chunk,
    decodes_tiny,
    failure,
    metrics,
    wait_for_metric,
    wait_until,
    wait_until_idle,
    with_sticky,
)
from viterbi_client import proto


def test_a_connection_past_the_limit_is_refused_until_another_closes(start_server):
    server = with_sticky(start_server("--max-connections", 3, *METRICS))
    second, third = server.channel(), server.channel()
    assert decodes_tiny(proto.Stubs(second))
    assert decodes_tiny(proto.Stubs(third))

    with server.channel() as fourth:
        refusal = proto.Stubs(fourth).Decode.future(TINY, timeout=DEADLINE)
        assert refusal.code() == grpc.StatusCode.UNAVAILABLE
    server.wait_for_log(r"limit of 3 \(--max-connections\)")
    assert decodes_tiny(server.stubs)
    assert metrics(server)["viterbi_connections"] == 3

    third.close()
    wait_for_metric(server, "viterbi_connections", 2)
    assert decodes_tiny(proto.Stubs(server.channel()))


@pytest.mark.skipif(SANITIZED, reason="UBSan opens a pipe to check a pointer")
def test_the_server_accepts_again_after_running_out_of_files(start_server):
    server = with_sticky(start_server())
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (40, 40))
    with ExitStack() as crowd:
        for _ in range(40):
            crowd.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        server.wait_for_log("Too many open files")
        assert decodes_tiny(server.stubs)
    assert decodes_tiny(proto.Stubs(server.channel()), wait_for_ready=True)


def test_a_connection_with_no_calls_is_closed_and_its_client_comes_back(start_server):
    server = with_sticky(start_server("--idle-timeout", "500ms", *METRICS))
    # A Python channel hears of the close only while something watches it.
    states = queue.SimpleQueue()
    channel = server.channel()
    channel.subscribe(states.put, try_to_connect=True)
    wait_until(lambda: states.get(timeout=DEADLINE) == grpc.ChannelConnectivity.READY)
    assert states.get(timeout=DEADLINE) == grpc.ChannelConnectivity.IDLE
    channel.unsubscribe(states.put)
    assert decodes_tiny(proto.Stubs(channel))


def test_localhost_is_served_on_each_of_its_addresses(start_server):
    port = with_sticky(start_server("--listen", "localhost:0")).port
    for *_, address in socket.getaddrinfo("localhost", port, type=socket.SOCK_STREAM):
        socket.create_connection(address[:2]).close()


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        ("--max-memory 192MiB --max-message-size 32MiB", "32 MiB (--max-message-size)"),
        ("--max-memory 192MiB", "64 MiB (--max-message-size, at most 1/3 of --max-memory)"),
    ],
)
def test_an_oversized_message_is_cut_off_on_its_way_and_for_good(start_server, flags, limit):
    server = capped(start_server(*flags.split(), *METRICS), 192 * MIB)
    with cost(server) as used:
        error = failure(server.channel().unary_unary(DECODE), bytes(300 * MIB), timeout=DEADLINE)
    assert (error.reason, error.retryable) == ("MESSAGE_TOO_LARGE", False)
    assert limit in error.message
    used.assert_within(192 * MIB)
    wait_until_idle(server)


def upload_until_cut_off(call, pieces):
    """Sends the start of a message of 1 GiB."""
    with pytest.raises(CallEnded):
        call.send(PREFIX.pack(False, 1024 * MIB))
        for piece in pieces:
            call.send(piece)


@pytest.mark.parametrize("last_step", [0, 9], ids=["going on", "failed"])
def test_an_unread_reply_lets_no_oversized_message_in(start_server, last_step):
    server = with_sticky(start_server("--max-memory", "64MiB", *METRICS))
    config = proto.StreamingDecodeRequest(config={"model": "sticky"})
    with closing(PacedCall(server.port, STREAM)) as call:
        for request in config, chunk(np.uint8([0] * 300_000 + [last_step])):
            call.send(framed(request.SerializeToString()))
        # The cut comes once memory runs short, a tick of the watchdog later, so go past the budget.
        upload_until_cut_off(call, [bytes(MIB)] * 128)
        wait_until_idle(server)


def test_a_slow_oversized_message_is_cut_off_too(start_server):
    def pieces():
        yield from [bytes(MIB)] * 19
        for _ in range(300):
            time.sleep(0.08)
            yield bytes(MIB // 16)

    server = start_server("--max-memory", "48MiB")
    with closing(PacedCall(server.port, DECODE)) as call:
        upload_until_cut_off(call, pieces())
        assert call.code == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize("rpc", ["Decode", "StreamingDecode"])
def test_uploads_that_outweigh_the_budget_are_refused_as_they_arrive(start_server, rpc):
    budget = 256 * MIB
    server = capped(with_sticky(start_server("--max-memory", budget, *METRICS)), budget)
    bystander = OpenStream(server.stubs)
    bystander.send([0, 0])
    observations = raw.values(np.zeros(5 * MIB))
    if rpc == "Decode":
        requests = [proto.DecodeRequest(model="sticky", observations=observations)]
    else:
        requests = [
            proto.StreamingDecodeRequest(config={"model": "sticky"}),
            proto.StreamingDecodeRequest(chunk={"observations": observations}),
        ]
    messages = [request.SerializeToString() for request in requests]
    method = f"/viterbi.v1.DecodeService/{rpc}"

    with cost(server) as used:
        for call in [server.channel().stream_stream(method)(iter(messages)) for _ in range(20)]:
            bystander.send([1, 1])
            try:
                list(call)
            except grpc.RpcError as refusal:
                error = raw.details(refusal)
                assert (error.reason, error.retryable) == ("MEMORY_FULL", True)
                assert "--max-memory" in error.message
    assert bystander.close()[-1].steps_received == 42
    # The 800 MiB that were sent never were in memory together.
    used.assert_within(1.25 * budget)
    wait_until_idle(server)
