"""Each limit refuses with its flag named, harms nobody else, and leaves nothing behind."""

import grpc
import numpy as np
import pytest
from harness import raw
from harness.caps import MIB, capped, cost
from harness.models import NEVER_MERGING, STICKY, WEATHER
from harness.programs import SANITIZED
from harness.serving import (
    METRICS,
    OpenStream,
    chunk,
    decodes_tiny,
    failure,
    heavy_request,
    metrics,
    wait_for_metric,
    wait_until_idle,
    with_sticky,
)
from viterbi_client import proto

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


def zeros(steps, **fields):
    observations = raw.values(np.zeros(steps, np.uint8))
    return proto.DecodeRequest(model="sticky", observations=observations, **fields)


def assert_limit(error, reason, text, retryable):
    assert (error.code, error.reason, error.retryable) == (EXHAUSTED.value[0], reason, retryable)
    assert text in error.message


def test_bounded_calls_are_refused_and_others_unharmed(start_server):
    flags = "--workers 1 --max-queue 1 --max-streams 2 --max-models 3 --max-states 512"
    flags += " --max-message-size 4MiB --max-stream-memory 256KiB --max-memory 200MiB"
    server = with_sticky(capped(start_server(*flags.split(), *METRICS), 200 * MIB))
    stubs = server.stubs
    raw.register(stubs, "stuck", NEVER_MERGING)
    heavy = heavy_request(server, 4_000_000)
    bystander = OpenStream(stubs)
    replies = []

    def refused(error, reason, text, retryable):
        assert_limit(error, reason, text, retryable)
        assert decodes_tiny(stubs)
        replies.extend(bystander.send([0, 0, 1, 1]))

    error = failure(stubs.Decode, zeros(4 * MIB))
    refused(error, "MESSAGE_TOO_LARGE", "4 MiB (--max-message-size)", False)

    error = failure(stubs.Decode, zeros(1_000_000, options={"n_best": 1000}))
    refused(error, "TOO_LARGE_FOR_MEMORY", "200 MiB (--max-memory)", False)

    error = failure(raw.register, stubs, "fourth", WEATHER)
    refused(error, "TOO_MANY_MODELS", "--max-models", False)

    wide = {"log_initial": [0] * 513, "edges": {"sources": [0], "targets": [0], "log_weights": [0]}}
    error = failure(raw.register, stubs, "sticky", {**wide, "scores": {"scale": "LOG"}})
    refused(error, "TOO_MANY_STATES", "--max-states", False)

    stuck = OpenStream(stubs, "stuck")
    stuck.send([0])
    error = failure(OpenStream(stubs).read)
    refused(error, "TOO_MANY_STREAMS", "2 open streams (--max-streams)", True)

    error = failure(lambda: [stuck.send(np.zeros(10_000, np.uint8)) for _ in range(1000)])
    refused(error, "STREAM_MEMORY_LIMIT", "256 KiB (--max-stream-memory)", False)
    assert "max_lag" in error.message

    running = stubs.Decode.future(heavy)
    wait_for_metric(server, "viterbi_queued_calls", 1)
    refused(failure(stubs.Decode, zeros(100_000)), "QUEUE_FULL", "1 calls (--max-queue)", True)
    running.cancel()

    path = [state for reply in replies + bystander.close() for state in reply.path.states]
    whole = proto.DecodeRequest(model="sticky", observations=raw.values([0, 0, 1, 1] * 7))
    assert path == list(stubs.Decode(whole).result.path.states)
    wait_until_idle(server)


def test_the_limit_on_messages_is_exact_and_published(start_server):
    request = zeros(1000)
    server = with_sticky(start_server("--max-message-size", request.ByteSize()))
    assert server.stubs.GetLimits(proto.GetLimitsRequest()).max_message_bytes == request.ByteSize()
    assert len(server.stubs.Decode(request).result.path.states) == 1000
    assert failure(server.stubs.Decode, zeros(1001)).reason == "MESSAGE_TOO_LARGE"
    stream = OpenStream(server.stubs)
    assert failure(stream.send, np.zeros(2000, np.uint8)).reason == "MESSAGE_TOO_LARGE"


def test_the_limit_on_a_stream_spares_whole_sequences_and_large_chunks(start_server):
    server = with_sticky(start_server("--max-stream-memory", "1MiB"))
    packed = {"path_format": proto.PathFormat.PATH_FORMAT_PACKED}
    path = server.stubs.Decode(zeros(3 * MIB, options=packed)).result.path
    assert path.packed.packed == bytes(3 * MIB)
    stream = OpenStream(server.stubs, **packed)
    replies = stream.send(np.zeros(3 * MIB, np.uint8)) + stream.close()
    assert b"".join(reply.path.packed.packed for reply in replies) == bytes(3 * MIB)


def test_a_hundred_million_streamed_steps_take_under_64_mib(start_server):
    server = with_sticky(start_server())
    config = {"model": "sticky", "path_format": "PATH_FORMAT_PACKED"}
    million = chunk(np.random.default_rng(0).integers(0, 2, 10**6, dtype=np.uint8))
    requests = iter([proto.StreamingDecodeRequest(config=config), *[million] * 100])
    with cost(server) as used:
        replies = server.stubs.StreamingDecode(requests)
        assert sum(len(reply.path.packed.packed) for reply in replies) == 10**8
    used.assert_within(64 * MIB)


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's own memory looks like uploads")
def test_idle_models_give_way_to_a_call_that_needs_their_memory(start_server):
    # With more workers, the call's need would depend on how many were idle.
    flags = "--store models.db --max-memory 64MiB --workers 1"
    server = with_sticky(start_server(*flags.split(), *METRICS))
    symbols = 250_000
    for index in range(12):
        weights = raw.values(np.full((2, symbols), -1.0 - index)).values
        model = {
            "initial": {"values": STICKY["initial"]},
            "transitions": raw.values(STICKY["transitions"]).values,
            "categorical": {"log_weights": weights},
        }
        server.stubs.RegisterModel(proto.RegisterModelRequest(name=f"m{index}", model=model))
    before = metrics(server)["viterbi_model_evictions_total"]
    request = zeros(6 * MIB, options={"path_format": "PATH_FORMAT_PACKED"})
    assert server.stubs.Decode(request).result.path.packed.packed == bytes(6 * MIB)
    assert metrics(server)["viterbi_model_evictions_total"] > before
    first = proto.DecodeRequest(model="m0", observations=raw.values([symbols - 1]))
    assert server.stubs.Decode(first).result.log_probability == pytest.approx(np.log(0.5) - 1)


def test_an_idle_stream_is_ended_but_a_busy_one_is_not(start_server):
    server = with_sticky(start_server("--idle-timeout", "2s", *METRICS))
    heavy = heavy_request(server, 2_000_000)
    busy = OpenStream(server.stubs, heavy.model)
    busy.put(np.frombuffer(heavy.observations.values.packed, np.uint8))
    wait_for_metric(server, "viterbi_open_streams", 1)
    idle = OpenStream(server.stubs)
    assert_limit(failure(idle.read), "IDLE_TIMEOUT", "2s (--idle-timeout)", False)
    assert metrics(server)["viterbi_open_streams"] == 1
    busy.call.cancel()
    wait_until_idle(server)


@pytest.mark.parametrize(("limit", "gap"), [("1MiB", 300), ("1MiB", 5000), ("256KiB", 0)])
def test_a_stream_that_fits_in_small_chunks_fits_in_one(start_server, limit, gap):
    states, steps = 256, 131_000
    random = np.random.default_rng(0)
    transitions = np.full((states, states), 0.01 / (states - 1))
    np.fill_diagonal(transitions, 0.99)
    means = np.arange(states, dtype=float)[:, None]
    model = {
        "initial": np.full(states, 1 / states),
        "transitions": transitions,
        "gaussian": {"means": means, "variances": np.ones_like(means)},
    }
    values = np.repeat(random.integers(states, size=steps // 100), 100) + random.normal(size=steps)
    values[500 : 500 + gap] = np.nan
    stubs = start_server("--max-stream-memory", limit).stubs
    raw.register(stubs, "levels", model)

    def path(chunk_steps):
        stream = OpenStream(stubs, "levels")
        chunks = np.split(values, steps // chunk_steps)
        replies = [reply for chunk in chunks for reply in stream.send(chunk)] + stream.close()
        return [state for reply in replies for state in reply.path.states]

    assert path(1000) == path(steps)


def test_bounded_long_input_queues_however_many_features_it_lacks(start_server):
    server = start_server("--max-queue", 1, *METRICS)
    names = [f"x{column}" for column in range(1000)]
    poisson = {"features": names, "poisson": {"rates": [[1] * len(names)]}}
    raw.register(server.stubs, "wide", {"initial": [1], "transitions": [[1]], **poisson})
    observations = raw.values(np.zeros(10_000, np.uint8))
    observations.missing_features.extend(names[1:])
    running = server.stubs.Decode.future(heavy_request(server))
    wait_for_metric(server, "viterbi_queued_calls", 1)
    request = proto.DecodeRequest(model="wide", observations=observations)
    assert failure(server.stubs.Decode, request).reason == "QUEUE_FULL"
    running.cancel()
