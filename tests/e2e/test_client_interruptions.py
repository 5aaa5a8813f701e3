"""Both clients' streams, interrupted in the middle and at the end of every message.

The C++ client runs inside the CLI. Each point gets a client and a relay of its own.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple

import grpc
import numpy as np
import pytest
from harness import raw, sampling
from harness.checks import joined
from harness.models import STICKY
from harness.programs import run
from harness.relay import Point, Relay
from harness.serving import METRICS, wait_for_metric, wait_until, wait_until_idle, with_sticky
from viterbi_client import Client, Error

FEED = sampling.sample(np.random.default_rng(0), STICKY, 96).astype(float)
# Nothing settles across this gap, so a resumed stream must send more than one chunk again.
FEED[20:60] = np.nan
CHUNKS = np.split(FEED, 4)


def python_stream(address, max_lag=None, timeout=None):
    options = {"filtered": True, "provisional": True, "max_lag": max_lag, "timeout": timeout}
    with (
        Client(address) as client,
        client.open_stream("sticky", constraints={range(65, 80): 1}, **options) as stream,
    ):
        buffer, updates = np.empty(24), []
        for index, chunk in enumerate(CHUNKS):
            buffer[:] = chunk
            updates.append(stream.send(buffer, {90: 0} if index == 1 else None))
        return [astuple(update) for update in (*updates, stream.close())]


def cpp_stream(address, max_lag=None):
    arguments = ["decode", "sticky", "-", "--filtered", "--constraint", "65:80=1"]
    arguments += [] if max_lag is None else ["--max-lag", max_lag]
    lines = "".join(f"{x:g}\n" for x in FEED)
    return run("viterbi", "--server", address, *arguments, input=lines).stdout


@pytest.fixture
def start_replica(start_server, tmp_path):
    (tmp_path / "sticky.json").write_text(raw.model_file(STICKY))
    # The limit makes the CLI send short chunks.
    flags = ["--models", tmp_path, "--max-message-size", "1KiB", "--drain-grace", "1ms"]
    return lambda: start_server(*flags, *METRICS)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    wait_until(lambda: set(threading.enumerate()) <= before)


def unbroken(server, stream, **options):
    """What the stream gives, and the points of its messages."""
    with closing(Relay(server.port)) as relay:
        expected = stream(relay.address, **options)
        points = list(relay.points())
    assert len(points) >= 4 * len(CHUNKS)
    return expected, points


@contextmanager
def running_through(relays, stream, **options):
    """Gives the stream's future for each relay."""
    with ThreadPoolExecutor(len(relays)) as pool, ExitStack() as stack:
        for relay in relays:
            stack.callback(relay.close)
        yield [pool.submit(stream, relay.address, **options) for relay in relays]


@pytest.mark.parametrize(("cut", "max_lag"), [("close", None), ("reset", 2)])
@pytest.mark.parametrize("stream", [python_stream, cpp_stream])
def test_a_broken_connection_changes_nothing(start_replica, stream, cut, max_lag):
    server = start_replica()
    expected, points = unbroken(server, stream, max_lag=max_lag)
    # The second cut often lands while the stream is catching up.
    relays = [Relay(server.port, point, cut, times=2) for point in points]
    with running_through(relays, stream, max_lag=max_lag) as results:
        for point, relay, result in zip(points, relays, results, strict=True):
            np.testing.assert_equal(result.result(), expected, str(point))
            assert relay.hits > 0
        wait_until_idle(server)


@pytest.mark.parametrize("stream", [python_stream, cpp_stream])
def test_a_shutdown_moves_the_stream_to_another_replica(start_replica, stream):
    old, new = start_replica(), start_replica()
    expected, points = unbroken(old, stream)
    relays = [Relay(old.port, point, "hold") for point in points]
    with running_through(relays, stream) as results:
        wait_until(lambda: all(relay.hits for relay in relays))
        for relay in relays:
            relay.port = new.port
        old.process.terminate()
        old.wait_for_log("draining")
        for relay in relays:
            relay.release()
        for point, result in zip(points, results, strict=True):
            np.testing.assert_equal(result.result(), expected, str(point))
        wait_until_idle(new)
    assert old.process.wait(30) == 0


def test_a_silent_connection_ends_a_python_stream_at_its_deadline(start_replica):
    server = start_replica()
    # Past the last of these, the stream has its whole answer.
    points = unbroken(server, python_stream)[1][:-1]
    relays = [Relay(server.port, point, "hold") for point in points]
    with running_through(relays, python_stream, timeout=1) as results:
        for result in results:
            assert result.exception().code == grpc.StatusCode.DEADLINE_EXCEEDED
        wait_until_idle(server)


@pytest.mark.parametrize("ending", ["dropped", "client closed"])
def test_an_abandoned_python_stream_holds_nothing(start_replica, ending):
    server = start_replica()
    for updates_taken in range(1, len(CHUNKS) + 1):
        with Client(server.address) as client:
            updates = client.decode_stream("sticky", CHUNKS)
            for _ in range(updates_taken):
                next(updates)
            wait_for_metric(server, "viterbi_open_streams", 1)
            if ending == "dropped":
                del updates
            else:
                client.close()
                with pytest.raises(Error, match="client has been closed"):
                    next(updates)
            wait_until_idle(server)


def test_a_python_stream_goes_on_after_it_is_cut_off_for_an_unread_reply(start_server):
    server = with_sticky(start_server("--idle-timeout", "500ms"))
    relay = Relay(server.port, Point("replies", 100_000), "hold")

    def stream(address):
        with Client(address) as client:
            return list(client.decode_stream("sticky", [np.ones(10**6, "u1")], filtered=True))

    with running_through([relay], stream) as (result,):
        server.wait_for_log("left a reply unread")
        relay.release()
        assert joined(result.result()).sum() == 10**6
