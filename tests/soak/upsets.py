"""What the soak's users do that could upset the others: changes, refusals and broken calls."""

import itertools
import time
from contextlib import closing, suppress

import grpc
import numpy as np
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from harness import raw
from harness.conversations import CONVERSATIONS
from harness.models import NEVER_MERGING, STICKY
from harness.paced_call import CallEnded, PacedCall
from harness.serving import OpenStream, failure
from viterbi_client import proto

from .user import User

MAX_MESSAGE_BYTES = 4 * 2**20
SERVER_LIMITS = ["--max-message-size", MAX_MESSAGE_BYTES, "--max-stream-memory", "8MiB"]


def change_a_model(user: User) -> None:
    subject = user.pick(user.subjects)
    if user.chance(0.3):
        subject.delete(user.client)
        user.tally["names deleted"] += 1
    subject.replace(user.client, user.rng)
    user.tally["models replaced"] += 1
    listed = [(info.version, info.digest) for info in user.client.list_models(subject.name)]
    kept = range(subject.deleted_through + 1, subject.latest + 1)
    assert listed == [(version, subject.digests[version]) for version in kept]


def read_a_model(user: User) -> None:
    subject = user.pick(user.subjects)
    with subject.visit(user.rng) as visit:
        digest = visit.check(user.client.describe(subject.name, **visit.pin).info)
        exported = user.client.export(subject.name, digest=digest)
        assert exported["initial"] == subject.models[digest]["initial"].tolist()
        user.tally["models read back"] += 1


def probe(user: User) -> None:
    with grpc.insecure_channel(user.server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        health = HealthStub(channel).Check(HealthCheckRequest(), timeout=user.TIMEOUT)
        assert health.status == HealthCheckResponse.SERVING
        services = ProtoReflectionDescriptorDatabase(channel).get_services()
        assert "viterbi.v1.DecodeService" in services
    user.tally["probes"] += 1


def be_refused(user: User) -> None:
    stubs = user.server.stubs
    raw.register(stubs, "stuck", {**NEVER_MERGING, "final": [0, 1]})

    def decode(steps: object, model: str = "stuck", **fields: object) -> None:
        request = proto.DecodeRequest(model=model, observations=raw.values(steps), **fields)
        stubs.Decode(request, timeout=user.TIMEOUT)

    def flood() -> None:
        stream = OpenStream(stubs, "stuck")
        for _ in range(100):
            stream.send(np.zeros(2**20, np.uint8))

    held_to = [{"first_step": step, "states": [step]} for step in (0, 1)]
    attempts = {
        "MODEL_NOT_FOUND": lambda: decode([0], model=f"absent-{user.rng.integers(2**60)}"),
        "BAD_OBSERVATION": lambda: decode([0] * 5000 + [7]),
        "BAD_OPTION": lambda: decode([0], options={"n_best": -1}),
        "BAD_CHECKPOINT": lambda: OpenStream(
            stubs, "stuck", resume_from={"checkpoint": b"?"}
        ).read(),
        "BAD_MODEL": lambda: raw.register(stubs, "stuck", {**STICKY, "initial": [1, 1]}),
        "NO_PATH": lambda: decode([0, 0], constraints=held_to),
        "NO_FINAL_STATE": lambda: decode([0, 0], constraints=held_to[:1]),
        "MESSAGE_TOO_LARGE": lambda: decode(np.zeros(MAX_MESSAGE_BYTES, np.uint8)),
        "TOO_LARGE_FOR_MEMORY": lambda: decode(np.zeros(10**6, "u1"), options={"n_best": 1000}),
        "STREAM_MEMORY_LIMIT": flood,
    }
    for reason, attempt in attempts.items():
        assert (error := failure(attempt)).reason == reason, error
        user.tally["refusals"] += 1


def break_off_calls(user: User) -> None:
    conversation = CONVERSATIONS[user.pick(list(CONVERSATIONS))](user.server)
    for ending in (PacedCall.cancel, PacedCall.close, PacedCall.reset, PacedCall.wait_for_end):
        timeout = 0.02 if ending is PacedCall.wait_for_end else None
        with (
            closing(PacedCall(user.server.port, conversation.method, timeout)) as call,
            suppress(CallEnded),
        ):
            last_pause = user.pick([user.pick(range(4)), user.pick(range(20))])
            # One with fewer pauses plays to its end, and checks its answer.
            for _ in itertools.islice(conversation.play(call), last_pause, last_pause + 1):
                time.sleep(user.rng.exponential(0.003))
                ending(call)
                user.tally["calls broken off"] += 1
    # Each conversation would leave another version behind.
    if any(info.name == "subject" for info in user.client.list_models()):
        user.client.delete("subject")
