"""Calls of every kind, as generators that pause before and in the middle of each message.

One that is played to its end checks its answer against the oracle.
"""

import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import grpc
import numpy as np
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from viterbi_client import ScoredPath, proto

from . import checks, models, raw, sampling
from .paced_call import PREFIX, PacedCall, framed
from .problems import Problem
from .programs import Server
from .serving import OpenStream, chunk, heavy_request

DECODE = "/viterbi.v1.DecodeService/Decode"
BATCH = "/viterbi.v1.DecodeService/BatchDecode"
STREAM = "/viterbi.v1.DecodeService/StreamingDecode"
REGISTER = "/viterbi.v1.ModelService/RegisterModel"
WATCH = "/grpc.health.v1.Health/Watch"

Pauses = Generator[None, None, Any]
Request, Reply = proto.StreamingDecodeRequest, proto.StreamingDecodeResponse


@dataclass
class Conversation:
    method: str
    play: Callable[[PacedCall], Pauses]
    # At how many of its pauses the server has done all but deliver the last reply.
    answered_pauses: int = 2
    # Whether its last pause leaves the workers with many seconds of work.
    heavy: bool = False


def _send(call: PacedCall, message: Any) -> Pauses:
    data = framed(message.SerializeToString())
    for half in (data[: len(data) // 2], data[len(data) // 2 :]):
        yield
        call.send(half)


def _receive(call: PacedCall, kind: Any) -> Pauses:
    yield
    _, size = PREFIX.unpack(call.receive(PREFIX.size))
    first_half = call.receive(size // 2)
    yield
    return kind.FromString(first_half + call.receive(size - size // 2))


def _receive_update(call: PacedCall, replies: list[Any]) -> Pauses:
    replies.append((yield from _receive(call, Reply)))
    while not replies[-1].end_of_chunk:
        replies.append((yield from _receive(call, Reply)))


def _ask(call: PacedCall, request: Any, kind: Any) -> Pauses:
    yield from _send(call, request)
    reply = yield from _receive(call, kind)
    assert call.wait_for_end() == grpc.StatusCode.OK
    return reply


def _converse(
    call: PacedCall, config: dict[str, Any], chunks: Sequence[np.ndarray], in_turn: bool = True
) -> Pauses:
    """Unless `in_turn`, it reads no reply until it has sent all."""
    replies: list[Any] = []
    yield from _send(call, Request(config={"model": "subject", **config}))
    for steps in chunks:
        yield from _send(call, chunk(steps))
        if in_turn:
            yield from _receive_update(call, replies)
    yield
    call.end_input()
    while not (replies and replies[-1].HasField("log_probability")):
        yield from _receive_update(call, replies)
    assert call.wait_for_end() == grpc.StatusCode.OK
    return replies


def _path_of(replies: Sequence[Any]) -> ScoredPath:
    states = [state for reply in replies for state in reply.path.states]
    return ScoredPath(np.array(states), replies[-1].log_probability)


@cache
def _problem(kind: str) -> Problem:
    rng = np.random.default_rng(0)
    if kind == "wide":
        # Its filtered rows fill several replies.
        emission = sampling.random_emission(rng, "categorical", 256, 4)
        chain = {"initial": np.full(256, 1 / 256), "transitions": sampling.sticky(rng, 256, 0.9)}
        return Problem(chain | emission, rng.integers(4, size=800))
    model = {"settling": models.STICKY, "unsettling": models.NEVER_MERGING}[kind]
    return Problem(model, sampling.sample(rng, models.STICKY, 90))


def _subject(server: Server, kind: str) -> Problem:
    raw.register(server.stubs, "subject", _problem(kind).model)
    return _problem(kind)


def _stream(server: Server, kind: str, in_turn: bool = True, **config: Any) -> Conversation:
    problem = _subject(server, kind)

    def play(call: PacedCall) -> Pauses:
        replies = yield from _converse(call, config, np.split(problem.observations, 3), in_turn)
        forced = [step for reply in replies for step in reply.forced]
        assert bool(forced) == ("max_lag" in config)
        checks.assert_optimal_where_not_forced(problem, _path_of(replies), forced)

    return Conversation(STREAM, play)


def _stream_of_many_replies(server: Server) -> Conversation:
    problem = _subject(server, "wide")

    def play(call: PacedCall) -> Pauses:
        replies = yield from _converse(call, {"filtered": True}, [problem.observations])
        assert not replies[0].end_of_chunk
        checks.assert_own_score(problem, _path_of(replies))

    return Conversation(STREAM, play)


def _resumed_stream(server: Server) -> Conversation:
    problem = _subject(server, "settling")
    broken = OpenStream(server.stubs, "subject", resumable=True)
    earlier = broken.send(problem.observations[:40])
    broken.close()
    point = earlier[-1].resume_point
    chunks = np.array_split(problem.observations[point.step :], 2)

    def play(call: PacedCall) -> Pauses:
        replies = yield from _converse(call, {"resumable": True, "resume_from": point}, chunks)
        checks.assert_optimal(problem, _path_of(earlier + replies))

    return Conversation(STREAM, play)


def _decode(server: Server) -> Conversation:
    problem = _subject(server, "settling")
    request = proto.DecodeRequest(
        model="subject",
        observations=raw.values(problem.observations),
        options={"n_best": 100, "posteriors": True},
    )

    def play(call: PacedCall) -> Pauses:
        result = (yield from _ask(call, request, proto.DecodeResponse)).result
        checks.assert_optimal(problem, _path_of([result]))

    return Conversation(DECODE, play)


def _batch(server: Server) -> Conversation:
    problem = _subject(server, "settling")
    sequences = [{"observations": raw.values(x)} for x in [[7]] + [problem.observations] * 300]
    request = proto.BatchDecodeRequest(model="subject", sequences=sequences)

    def play(call: PacedCall) -> Pauses:
        outcomes = (yield from _ask(call, request, proto.BatchDecodeResponse)).outcomes
        assert outcomes[0].error.reason == "BAD_OBSERVATION"
        checks.assert_optimal(problem, _path_of([outcomes[-1].result]))

    return Conversation(BATCH, play)


def _registration(server: Server) -> Conversation:
    problem, numbers = _problem("settling"), itertools.count()

    def play(call: PacedCall) -> Pauses:
        name = f"copy-{next(numbers)}"
        request = proto.RegisterModelRequest(name=name, model_file=raw.model_file(problem.model))
        yield from _ask(call, request, proto.RegisterModelResponse)
        decode = proto.DecodeRequest(model=name, observations=raw.values(problem.observations))
        checks.assert_optimal(problem, _path_of([server.stubs.Decode(decode).result]))

    return Conversation(REGISTER, play)


def _watch(server: Server) -> Conversation:
    def play(call: PacedCall) -> Pauses:
        yield from _send(call, HealthCheckRequest())
        reply = yield from _receive(call, HealthCheckResponse)
        assert reply.status == HealthCheckResponse.SERVING
        yield

    return Conversation(WATCH, play, answered_pauses=0)


def _heavy(server: Server, method: str, build: Callable[[Any], Iterator[Any]]) -> Conversation:
    requests = list(build(heavy_request(server, steps=1_000_000).observations))

    def play(call: PacedCall) -> Pauses:
        for request in requests:
            yield from _send(call, request)
        yield

    return Conversation(method, play, answered_pauses=0, heavy=True)


def _long_sequence(steps: Any) -> Iterator[Any]:
    yield proto.DecodeRequest(model="heavy", observations=steps)


def _long_sequences(steps: Any) -> Iterator[Any]:
    yield proto.BatchDecodeRequest(model="heavy", sequences=[{"observations": steps}] * 2)


def _long_joined(steps: Any) -> Iterator[Any]:
    joined = {"observations": steps, "lengths": [1000] * 1000}
    yield proto.BatchDecodeRequest(model="heavy", joined=joined)


def _long_chunk_and_the_next(steps: Any) -> Iterator[Any]:
    yield Request(config={"model": "heavy"})
    yield Request(chunk={"observations": steps})
    yield chunk([0, 1])


# Each registers the models that it needs on the server that it is given.
CONVERSATIONS: dict[str, Callable[[Server], Conversation]] = {
    "stream": partial(_stream, kind="settling"),
    "unsettling stream": partial(_stream, kind="unsettling", provisional=True),
    "max_lag stream": partial(_stream, kind="unsettling", max_lag=5),
    "resumable stream": partial(_stream, kind="settling", resumable=True),
    "resumed stream": _resumed_stream,
    "filtered stream": partial(_stream, kind="settling", filtered=True),
    "stream of many replies": _stream_of_many_replies,
    "stream with unread replies": partial(_stream, kind="settling", in_turn=False),
    "long stream": partial(_heavy, method=STREAM, build=_long_chunk_and_the_next),
    "decode": _decode,
    "long decode": partial(_heavy, method=DECODE, build=_long_sequence),
    "batch": _batch,
    "long batch": partial(_heavy, method=BATCH, build=_long_sequences),
    "long joined batch": partial(_heavy, method=BATCH, build=_long_joined),
    "registration": _registration,
    "health watch": _watch,
}
