"""A call is cancelled, expires, loses its connection or meets a shutdown, at every message.

Each test opens one call for each pause of a conversation, sees that the server holds them all, and
interrupts them. The server must count each by its cause, and then hold nothing.
"""

import itertools
import socket
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager

import grpc
import numpy as np
import pytest
from harness import raw
from harness.conversations import CONVERSATIONS, DECODE, REGISTER, STREAM, WATCH
from harness.models import STICKY
from harness.paced_call import CallEnded, PacedCall, framed
from harness.programs import Server
from harness.serving import (
    METRICS,
    OpenStream,
    metrics,
    wait_until,
    wait_until_empty,
    wait_until_idle,
    with_sticky,
)
from viterbi_client import proto

FLAGS = ["--store", "models.db", "--workers", 2, "--drain-grace", "1ms", *METRICS]
ENDINGS = {"cancel": PacedCall.cancel, "close": PacedCall.close, "reset": PacedCall.reset}


class Trial:
    """One conversation with one server."""

    def __init__(self, server, kind):
        self.server = server
        self.conversation = CONVERSATIONS[kind](server)
        self.pauses = self.play_unbroken()

    def play_unbroken(self):
        """Checks the answer, and returns the number of pauses."""
        with closing(PacedCall(self.server.port, self.conversation.method)) as call:
            pauses = sum(1 for _ in self.conversation.play(call))
        wait_until_idle(self.server)
        return pauses

    @contextmanager
    def call_at(self, pause, timeout=None):
        with closing(PacedCall(self.server.port, self.conversation.method, timeout)) as call:
            next(itertools.islice(self.conversation.play(call), pause, None))
            yield call

    @contextmanager
    def calls_at_every_pause(self, timeout=None):
        """Raises CallEnded if one may have expired before the server was seen to hold them all."""
        expiry = time.monotonic() + (timeout or np.inf)

        def all_held():
            now = metrics(self.server)
            if time.monotonic() > expiry:
                raise CallEnded
            return self.holds_all(now)

        with ExitStack() as stack:
            calls = [stack.enter_context(self.call_at(n, timeout)) for n in range(self.pauses)]
            for call in calls:
                call.wait_until_delivered()
            wait_until(all_held)
            yield calls

    def holds_all(self, now):
        method = self.conversation.method
        call_memory = now["viterbi_memory_used_bytes"] - now["viterbi_model_memory_bytes"]
        return (
            now["viterbi_calls_in_flight"] == self.pauses
            and (method != STREAM or now["viterbi_open_streams"] >= self.unanswered)
            and (method == WATCH or call_memory > 0)
            and (not self.conversation.heavy or now["viterbi_busy_workers"] > 0)
        )

    @property
    def unanswered(self):
        return self.pauses - self.conversation.answered_pauses

    def codes(self):
        """How the calls so far have ended."""
        counts = Counter()
        for series, count in metrics(self.server).items():
            if series.startswith("viterbi_calls_total"):
                counts[series.partition('code="')[2].partition('"')[0]] += count
        return counts

    def assert_all_ended_by(self, code, codes_before):
        wait_until_idle(self.server)
        assert (self.codes() - codes_before)[code] >= self.unanswered


@pytest.fixture(scope="module", params=CONVERSATIONS)
def trial(request, tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("server"), FLAGS)) as server:
        trial = Trial(server, request.param)
        yield trial
        trial.play_unbroken()
        wait_until_empty(server)


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) == 0


def assert_exits_with_nothing_held(server):
    assert server.process.wait(30) == 0
    assert 'stopped leaked_bytes="0"' in server.log


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_client_that_leaves_frees_all(trial, ending):
    before = trial.codes()
    with trial.calls_at_every_pause() as calls:
        for call in calls:
            ENDINGS[ending](call)
        trial.assert_all_ended_by("CANCELLED", before)


def test_a_client_that_leaves_while_its_message_is_handled_frees_all(trial):
    before = trial.codes()
    for pause in range(trial.pauses):
        with trial.call_at(pause) as call:
            call.cancel()
            call.wait_until_delivered()
    wait_until_idle(trial.server)
    assert (trial.codes() - before).keys() <= {"CANCELLED", "OK"}


def test_a_deadline_frees_all_though_the_client_does_nothing(trial):
    # On a slow machine it takes a later deadline to bring every call to its pause in time.
    for timeout in 0.1 * 2.0 ** np.arange(9):
        before = trial.codes()
        try:
            with trial.calls_at_every_pause(timeout):
                return trial.assert_all_ended_by("DEADLINE_EXCEEDED", before)
        except CallEnded:
            wait_until_idle(trial.server)
    pytest.fail("the server never held all the calls")


@pytest.mark.parametrize("kind", CONVERSATIONS)
def test_a_shutdown_tells_every_call_and_frees_all(start_server, kind):
    trial = Trial(start_server(*FLAGS), kind)
    with trial.calls_at_every_pause() as calls:
        trial.server.process.terminate()
        trial.server.wait_for_log('draining calls="[1-9]')
        assert calls[0].wait_for_end() == grpc.StatusCode.UNAVAILABLE
        # It stops listening once it has told the last call, which could else still succeed.
        wait_until(lambda: not is_listening(trial.server))
        for call in calls:
            call.allow()
        # One whose reply is unread for too long is dropped without a status.
        codes = Counter(call.wait_for_end() for call in calls)
    assert codes[grpc.StatusCode.UNAVAILABLE] + codes[None] >= trial.unanswered
    assert_exits_with_nothing_held(trial.server)


def test_a_shutdown_frees_all_though_the_clients_do_nothing(start_server):
    trial = Trial(start_server(*FLAGS), "stream of many replies")
    with trial.calls_at_every_pause():
        trial.server.process.terminate()
        assert_exits_with_nothing_held(trial.server)


def test_a_shutdown_frees_a_call_whose_socket_is_full(start_server):
    server = with_sticky(start_server(*FLAGS))
    steps = raw.values(np.zeros(1_500_000, np.uint8))
    request = proto.DecodeRequest(model="sticky", observations=steps, options={"filtered": True})
    with closing(PacedCall(server.port, DECODE)) as suspended:
        suspended.send(framed(request.SerializeToString()))
        suspended.receive(1)
        suspended.allow()
        server.process.terminate()
        assert_exits_with_nothing_held(server)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_registration_left_while_it_waits_for_the_store_is_whole(start_server, ending):
    server = start_server(*FLAGS)
    request = proto.RegisterModelRequest(name="sticky", model_file=raw.model_file(STICKY))
    with (
        closing(sqlite3.connect(server.folder / "models.db")) as other_writer,
        closing(PacedCall(server.port, REGISTER)) as call,
    ):
        other_writer.execute("BEGIN IMMEDIATE")
        call.send(framed(request.SerializeToString()))
        wait_until(lambda: metrics(server)["viterbi_model_memory_bytes"] > 0)
        ENDINGS[ending](call)
        other_writer.rollback()
        wait_until_idle(server)
    assert raw.register(server.stubs, "sticky", STICKY).version == 1
    wait_until_empty(server)


def test_a_cancelled_stream_spares_the_others_on_its_connection(start_server):
    server = with_sticky(start_server(*FLAGS))
    bystander, runs, replies = OpenStream(server.stubs), [0] * 8 + [1] * 8, []
    for answered in range(4):
        victim = OpenStream(server.stubs)
        for _ in range(answered):
            victim.send([0, 1])
        victim.put(np.zeros(1_000_000, np.uint8))
        victim.call.cancel()
        replies += bystander.send(runs)
    path = [state for reply in replies + bystander.close() for state in reply.path.states]
    assert path == runs * 4
    wait_until_idle(server)
