"""Streams as iterators and as objects, and across broken connections."""

import json

import grpc
import numpy as np
import pytest
from harness import sampling
from harness.checks import joined
from harness.models import GAUSSIAN, STICKY, WEATHER
from viterbi_client import Client, Error

FEED = sampling.sample(np.random.default_rng(0), STICKY, 600).astype(float)
FEED[95:130] = np.nan
CHUNKS = np.array_split(FEED, 50)


def assert_same_updates(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        for field in ("first_step", "steps_received", "forced", "missing"):
            assert getattr(ours, field) == getattr(theirs, field), field
        for field in ("states", "provisional", "filtered", "log_probability"):
            np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field), field)


def test_an_update_comes_before_the_next_chunk_is_asked_for(client, name):
    client.register(name, STICKY)
    events = []

    def feed():
        for chunk in CHUNKS[:3]:
            events.append("chunk")
            yield chunk

    for _ in client.decode_stream(name, feed()):
        events.append("update")
    assert events == ["chunk", "update"] * 3 + ["update"]


def test_the_feeds_own_exception_reaches_the_caller(client, name):
    client.register(name, STICKY)
    with pytest.raises(ZeroDivisionError):
        list(client.decode_stream(name, ([0 / divisor] for divisor in (1, 0))))


def test_an_unknown_model_is_refused_on_opening(client, name):
    with pytest.raises(Error) as failure:
        client.open_stream(name)
    assert failure.value.code == grpc.StatusCode.NOT_FOUND


def test_constraints_may_come_with_a_chunk(client, name):
    client.register(name, WEATHER)
    with client.open_stream(name, path_format="names") as stream:
        updates = [stream.send(["walk"]), stream.send([1, 2], {1: "Sunny"}), stream.close()]
    assert joined(updates).tolist() == ["Sunny", "Sunny", "Rainy"]


def test_a_bad_chunk_ends_the_stream(client, name):
    client.register(name, STICKY)
    stream = client.open_stream(name)
    stream.send([0, 1])
    with pytest.raises(Error) as failure:
        stream.send([0, 5])
    assert failure.value.step == 3
    with pytest.raises(Error, match="has ended"):
        stream.send([0])


def test_an_update_may_span_many_replies(client, name):
    client.register(name, GAUSSIAN)
    x = np.random.default_rng(0).integers(4, size=600_000)
    first, last = client.decode_stream(name, [x], filtered=True, provisional=True)
    whole = client.decode(name, x, filtered=True)
    np.testing.assert_array_equal(np.concatenate([first.states, first.provisional]), whole.states)
    np.testing.assert_allclose(joined([first, last], "filtered"), whole.filtered, atol=1e-9)


def test_a_dropped_stream_frees_its_place(start_server):
    with Client(start_server("--max-streams", 2).address) as client:
        client.register("sticky", STICKY)
        for _ in range(5):
            assert client.open_stream("sticky").send([0]).steps_received == 1


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_stream_outlives_its_server(start_server, tmp_path, ending):
    (tmp_path / "sticky.json").write_text(json.dumps(STICKY))
    old = start_server("--models", tmp_path)
    with Client(old.address) as client:
        expected = list(client.decode_stream("sticky", CHUNKS, filtered=True))
        updates = []
        for update in client.decode_stream("sticky", CHUNKS, filtered=True):
            updates.append(update)
            if len(updates) == 10:
                getattr(old, ending)()
                start_server("--models", tmp_path, "--listen", old.address)
    assert_same_updates(updates, expected)


def test_a_stream_goes_on_with_its_own_version_after_an_idle_timeout(start_server):
    server = start_server("--idle-timeout", "1s")
    with Client(server.address) as client:
        client.register("sticky", STICKY)
        expected = list(client.decode_stream("sticky", [FEED[:120], FEED[120:]]))
        stream, witness = (
            client.open_stream("sticky"),
            client.open_stream("sticky", resumable=False),
        )
        updates = [stream.send(FEED[:120])]
        client.register("sticky", WEATHER)
        server.wait_for_log("(?s)IDLE_TIMEOUT.*IDLE_TIMEOUT")
        with pytest.raises(Error, match="idle"):
            witness.send([0])
        assert_same_updates([*updates, stream.send(FEED[120:]), stream.close()], expected)


def test_a_stream_gives_up_after_its_resume_timeout(start_server):
    server = start_server()
    with Client(server.address, resume_timeout=0.2) as client:
        client.register("sticky", STICKY)
        stream = client.open_stream("sticky")
        server.kill()
        with pytest.raises(Error) as failure:
            stream.send([0])
    assert failure.value.code == grpc.StatusCode.UNAVAILABLE
