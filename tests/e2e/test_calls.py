"""The life of a call: cancellation, deadlines, back-pressure, and messages out of place."""

import time

import grpc
import numpy as np
import pytest
from harness import raw
from harness.models import NEVER_MERGING, STICKY
from harness.serving import (
    METRICS,
    OpenStream,
    chunk,
    decodes_tiny,
    failure,
    heavy_request,
    metrics,
    wait_for_metric,
    wait_until,
    wait_until_idle,
    with_sticky,
)
from viterbi_client import proto

MIB = 2**20


def start_heavy(server, rpc, **options):
    request = heavy_request(server)
    # A long sequence is shared only with the workers that are idle when it starts.
    wait_until_idle(server)
    if rpc == "Decode":
        return server.stubs.Decode.future(request, **options)
    if rpc == "StreamingDecode":
        messages = [
            {"config": {"model": "heavy"}},
            {"chunk": {"observations": request.observations}},
        ]
        requests = (proto.StreamingDecodeRequest(**message) for message in messages)
        return server.stubs.StreamingDecode(requests, **options)
    batch = proto.BatchDecodeRequest(model="heavy")
    if rpc == "joined":
        batch.joined.observations.CopyFrom(request.observations)
        batch.joined.lengths.extend([1000] * 10_000)
    else:
        batch.sequences.extend([proto.Sequence(observations=request.observations)] * 2)
    return server.stubs.BatchDecode.future(batch, **options)


@pytest.mark.parametrize("rpc", ["Decode", "sequences", "joined", "StreamingDecode"])
def test_heavy_work_lets_others_by_and_stops_when_cancelled(start_server, rpc):
    server = with_sticky(start_server("--workers", 2, *METRICS))
    call = start_heavy(server, rpc)
    wait_for_metric(server, "viterbi_busy_workers", 1 if rpc == "StreamingDecode" else 2)
    assert decodes_tiny(server.stubs)
    medium = proto.DecodeRequest(model="sticky", observations=raw.values(np.ones(200_000, "u1")))
    assert sum(server.stubs.Decode(medium, timeout=20).result.path.states) == 200_000
    assert call.cancel()
    wait_until_idle(server)
    assert sum(n for name, n in metrics(server).items() if 'code="CANCELLED"' in name) == 1


def test_a_deadline_stops_the_work(start_server):
    server = start_server(*METRICS)

    def counted_as_late():
        call = start_heavy(server, "Decode", timeout=0.5)
        assert call.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        wait_until_idle(server)
        return any("DEADLINE_EXCEEDED" in name for name in metrics(server))

    # A call that was slow to arrive has a later deadline at the server, and so looks cancelled.
    wait_until(counted_as_late)


def test_a_vanished_client_leaves_nothing_behind(start_server):
    server = with_sticky(start_server(*METRICS))
    channel = server.channel()
    streams = [OpenStream(proto.Stubs(channel)) for _ in range(20)]
    for stream in streams:
        stream.send([0, 1])
    assert metrics(server)["viterbi_open_streams"] == 20
    channel.close()
    wait_until_idle(server)
    assert not any('code="OK"' in name and "Streaming" in name for name in metrics(server))


class Flood:
    """A stream that sends 400 MiB as fast as it is let, for replies that nobody reads yet."""

    CHUNKS = 400

    def __init__(self, server):
        self.sent = 0
        self.stopping = False
        self.call = proto.Stubs(server.channel()).StreamingDecode(self._requests(), timeout=60)

    def _requests(self):
        yield proto.StreamingDecodeRequest(config={"model": "sticky"})
        message = chunk(np.zeros(MIB, np.uint8))
        while self.sent < self.CHUNKS and not self.stopping:
            self.sent += 1
            yield message

    def wait_until_stalled(self):
        def stalled():
            before = self.sent
            time.sleep(0.3)
            return 0 < before == self.sent

        wait_until(stalled)


def test_a_slow_reader_stalls_only_itself_and_loses_nothing(start_server):
    server = with_sticky(start_server("--workers", 1, *METRICS))
    flood = Flood(server)
    flood.wait_until_stalled()
    assert flood.sent < Flood.CHUNKS / 2
    assert metrics(server)["viterbi_memory_used_bytes"] < 16 * MIB
    other = OpenStream(server.stubs)
    other.send(np.zeros(MIB, np.uint8))
    assert other.close()[-1].steps_received == MIB

    flood.stopping = True
    steps = 0
    for reply in flood.call:
        assert reply.first_step == steps
        steps += len(reply.path.states)
    assert steps == flood.sent * MIB
    wait_until_idle(server)


def test_a_reader_that_never_reads_is_cut_off(start_server):
    server = with_sticky(start_server("--idle-timeout", "2s", *METRICS))
    flood = Flood(server)
    server.wait_for_log("left a reply unread for 2s")
    wait_until_idle(server)
    with pytest.raises(grpc.RpcError):
        list(flood.call)


def test_a_busy_stream_holds_its_sender_back(start_server):
    server = start_server(*METRICS)
    message = proto.StreamingDecodeRequest(
        chunk={"observations": heavy_request(server, 4 * MIB).observations}
    )
    sent = []

    def requests():
        yield proto.StreamingDecodeRequest(config={"model": "heavy"})
        for index in range(100):
            sent.append(index)
            yield message

    call = server.stubs.StreamingDecode(requests())
    wait_until(lambda: len(sent) >= 3)
    time.sleep(0.2)
    assert len(sent) <= 4
    call.cancel()
    wait_until_idle(server)


@pytest.mark.parametrize("path_format", ["INDICES", "PACKED", "NAMES", "RUNS"])
def test_no_reply_to_a_stream_passes_the_default_receive_limit(server, name, path_format):
    raw.register(server.stubs, name, {**STICKY, "states": ["a" * 100, "b" * 100]})
    steps = 300_000
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        options = {"filtered": True, "provisional": True, "resumable": True}
        stream = OpenStream(
            proto.Stubs(channel), name, path_format=f"PATH_FORMAT_{path_format}", **options
        )
        replies = stream.send(np.arange(steps) // 5 % 2)
        stream.close()
    assert sum(reply.ByteSize() for reply in replies) > 4 * MIB
    assert [reply.HasField("resume_point") for reply in replies].count(True) == 1
    assert replies[-1].HasField("resume_point")
    assert [reply.model for reply in replies] == [name] + [""] * (len(replies) - 1)


def test_what_settled_before_a_bad_step_is_sent(stubs, name):
    raw.register(stubs, name, STICKY)
    stream = OpenStream(stubs, name)
    replies = []
    stream.put(np.append(np.zeros(3_000_000, np.uint8), np.uint8(7)))
    error = failure(lambda: [replies.append(reply) for reply in stream.call])
    assert (error.reason, error.step) == ("BAD_OBSERVATION", 3_000_000)
    assert {state for reply in replies for state in reply.path.states} == {0}
    assert not any(reply.end_of_chunk for reply in replies)


def test_a_stream_resumes_on_another_server(start_server):
    first, second = with_sticky(start_server()), with_sticky(start_server())
    steps = np.random.default_rng(1).integers(0, 2, 200)
    broken = OpenStream(first.stubs, resumable=True)
    replies = broken.send(steps[:120])
    first.kill()
    point = replies[-1].resume_point
    resumed = OpenStream(second.stubs, resumable=True, resume_from=point)
    replies += resumed.send(steps[point.step :]) + resumed.close()

    request = proto.DecodeRequest(model="sticky", observations=raw.values(steps))
    whole = second.stubs.Decode(request).result
    assert [state for reply in replies for state in reply.path.states] == list(whole.path.states)
    assert replies[-1].log_probability == pytest.approx(whole.log_probability, abs=1e-9)

    raw.register(second.stubs, "other", NEVER_MERGING)
    elsewhere = OpenStream(second.stubs, "other", resume_from=point)
    assert failure(elsewhere.read).reason == "BAD_CHECKPOINT"


CONFIG = proto.StreamingDecodeRequest(config={"model": "sticky"}).SerializeToString()
CHUNK = chunk([0, 1]).SerializeToString()


@pytest.mark.parametrize(
    ("method", "messages", "text"),
    [
        ("DecodeService/Decode", [b"\xff\xff\xff"], "not a valid viterbi.v1.DecodeRequest"),
        ("DecodeService/Decode", [b"\x0a\x02\xc3\x28"], "UTF-8"),
        ("DecodeService/Decode", [b"\x0a\xff\xff\xff\x7f" + bytes(200_000)], "not a valid"),
        ("DecodeService/Decode", [], "no request"),
        ("ModelService/RegisterModel", [b"\x12\x05ab"], "not a valid"),
        ("DecodeService/StreamingDecode", [CONFIG, CHUNK, CHUNK[:-1]], "not a valid"),
        ("DecodeService/StreamingDecode", [CHUNK], "first message"),
        ("DecodeService/StreamingDecode", [], "first message"),
        ("DecodeService/StreamingDecode", [CONFIG, CONFIG], "must hold a `chunk`"),
        ("DecodeService/StreamingDecode", [CONFIG, b""], "must hold a `chunk`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_that_is_malformed_or_out_of_place_is_named(server, method, messages, text):
    with_sticky(server)
    call = server.channel().stream_stream(f"/viterbi.v1.{method}")
    error = failure(lambda: list(call(iter(messages))))
    assert (error.code, error.reason) == (grpc.StatusCode.INVALID_ARGUMENT.value[0], "BAD_REQUEST")
    assert text in error.message
    assert decodes_tiny(server.stubs)


def test_a_joined_batch_refuses_what_it_cannot_answer(server):
    stubs = with_sticky(server).stubs
    joined = {"observations": raw.values([0, 1]), "lengths": [2]}
    for extra, reason in [
        ({"sequences": [{}]}, "BAD_REQUEST"),
        ({"options": {"confidence": True}}, "BAD_OPTION"),
        ({"options": {"path_format": "PATH_FORMAT_RUNS"}}, "BAD_OPTION"),
    ]:
        request = proto.BatchDecodeRequest(model="sticky", joined=joined, **extra)
        assert failure(stubs.BatchDecode, request).reason == reason


def test_an_unknown_method_and_a_compressed_message_are_unimplemented(server):
    with_sticky(server)
    assert failure(server.channel().unary_unary("/no.Such/Method"), b"").reason == "UNKNOWN_METHOD"
    request = proto.DecodeRequest(model="sticky", observations=raw.values(np.zeros(100_000)))
    with pytest.raises(grpc.RpcError) as raised:
        server.stubs.Decode(request, compression=grpc.Compression.Gzip)
    assert raised.value.code() == grpc.StatusCode.UNIMPLEMENTED
    assert decodes_tiny(server.stubs)
