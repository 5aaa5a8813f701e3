"""A small request that stands for something huge is refused before memory or time is spent."""

from contextlib import closing

import numpy as np
import pytest
from harness import raw, sized
from harness.caps import DEADLINE, GIB, MIB, capped, cost
from harness.climbing import assert_registering_keeps_to_the_budget
from harness.models import GAUSSIAN_2D, STICKY
from harness.programs import Server
from harness.serving import METRICS, decodes_tiny, failure, wait_until, wait_until_idle, with_sticky
from viterbi_client import proto

BUDGET = 128 * MIB
STATES = 50_000
MODELS = {
    "plane": GAUSSIAN_2D,
    "wordy": {**STICKY, "states": ["a" * 4096, "b" * 4096], "transitions": [[0, 1], [1, 0]]},
    "wide": {
        **sized.ring(STATES, 2, sized.emission("categorical", STATES, 2)),
        "labels": ["all"] * STATES,
    },
}
TOO_MUCH = "TOO_LARGE_FOR_MEMORY"
# The server does not know this field, whose two bytes the parser keeps in 64.
UNKNOWN_FIELD = b"\x7a\x00"


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    flags = ["--max-memory", BUDGET, *METRICS]
    with closing(Server(tmp_path_factory.mktemp("server"), flags)) as server:
        for name, model in MODELS.items():
            server.stubs.RegisterModel(sized.registration(name, model))
        yield with_sticky(capped(server, BUDGET))


def zeros(steps):
    return raw.values(np.zeros(steps, np.uint8))


def decode(model, observations, **options):
    return "DecodeService/Decode", [
        proto.DecodeRequest(model=model, observations=observations, options=options)
    ]


def shaped(*shape):
    return decode("plane", {"values": {"shape": shape}})


def constrained(model, *constraints):
    return "DecodeService/Decode", [
        proto.DecodeRequest(model=model, observations=zeros(1), constraints=constraints)
    ]


def batch(model, **fields):
    return "DecodeService/BatchDecode", [proto.BatchDecodeRequest(model=model, **fields)]


def stream(**config):
    return "DecodeService/StreamingDecode", [proto.StreamingDecodeRequest(config=config)]


def registration(**content):
    return "ModelService/RegisterModel", [proto.RegisterModelRequest(name="m", **content)]


def with_unknown_fields(fields):
    return "DecodeService/Decode", [
        proto.DecodeRequest(model="sticky").SerializeToString() + fields
    ]


ALL = {"names": ["all"]}
# A call, made on demand, and the reason for which it is refused.
CALLS = {
    "vast shape": (lambda: shaped(2**40, 2), "BAD_OBSERVATION"),
    "vast shape with no columns": (lambda: shaped(2**62, 0), "BAD_OBSERVATION"),
    "shape whose product overflows to 0": (lambda: shaped(2**32, 2**32), "BAD_OBSERVATION"),
    "negative shape": (lambda: shaped(-(2**40), 0), "BAD_OBSERVATION"),
    "vast shape with every feature missing": (
        lambda: decode("plane", {"values": {"shape": [2**40, 0]}, "missing_features": ["x", "y"]}),
        "BAD_OBSERVATION",
    ),
    "vast model shape": (lambda: registration(model={"initial": {"shape": [2**40]}}), "BAD_MODEL"),
    "vast model shape with an empty axis": (
        lambda: registration(
            model={
                "initial": {"values": [1]},
                "transitions": {"shape": [1, 1], "values": [1]},
                "gaussian_mixture": {
                    "weights": {"shape": [1, 1], "values": [1]},
                    "means": {"shape": [1, 0, 2**40]},
                },
            }
        ),
        "BAD_MODEL",
    ),
    "edge to a vast state": (
        lambda: registration(
            model=sized.registration("m", sized.with_edges(2, [0], [2**31 - 1])).model
        ),
        "BAD_MODEL",
    ),
    "states with no edges": (
        lambda: registration(
            model=sized.registration("m", sized.with_edges(4_000_001, [0], [0])).model
        ),
        "TOO_MANY_STATES",
    ),
    "deep lists": (lambda: registration(model_file='{"initial": ' + "[" * MIB), "BAD_MODEL"),
    "deep objects": (lambda: registration(model_file='{"gaussian": ' * 100_000), "BAD_MODEL"),
    "n best": (lambda: decode("sticky", zeros(100_000), n_best=1000), TOO_MUCH),
    "n best that fit once but not twice": (
        lambda: decode("sticky", zeros(20_000), n_best=1000),
        TOO_MUCH,
    ),
    "n best as names": (
        lambda: decode("sticky", zeros(10_000), n_best=1000, path_format="PATH_FORMAT_NAMES"),
        TOO_MUCH,
    ),
    "posteriors": (lambda: decode("wide", zeros(1000), posteriors=True), TOO_MUCH),
    "posteriors that fit once but not twice": (
        lambda: decode("wide", zeros(200), posteriors=True),
        TOO_MUCH,
    ),
    "posteriors past 2 GiB": (
        lambda: decode("wide", zeros(100_000), posteriors=True),
        "REPLY_TOO_LARGE",
    ),
    "filtered": (lambda: decode("wide", zeros(1000), filtered=True), TOO_MUCH),
    "long names": (
        lambda: decode("wordy", zeros(100_000), path_format="PATH_FORMAT_NAMES"),
        TOO_MUCH,
    ),
    "long names past 2 GiB": (
        lambda: decode("wordy", zeros(600_000), path_format="PATH_FORMAT_NAMES"),
        "REPLY_TOO_LARGE",
    ),
    "long runs": (
        lambda: decode("wordy", zeros(100_000), path_format="PATH_FORMAT_RUNS"),
        TOO_MUCH,
    ),
    "posteriors of many short sequences": (
        lambda: batch(
            "wide", sequences=[{"observations": zeros(1)}] * 1000, options={"posteriors": True}
        ),
        TOO_MUCH,
    ),
    "vast joined lengths": (
        lambda: batch("sticky", joined={"lengths": [2**62] * 4}),
        "BAD_OBSERVATION",
    ),
    "vast constraint": (
        lambda: constrained("sticky", {"end_step": 2**63 - 1, "states": [0]}),
        "BAD_CONSTRAINT",
    ),
    "a label in many constraints": (lambda: constrained("wide", *[ALL] * 2000), TOO_MUCH),
    "a label many times in one": (lambda: constrained("wide", {"names": ["all"] * 2000}), TOO_MUCH),
    "a label in a stream's constraints": (
        lambda: stream(model="wide", constraints=[ALL] * 2000),
        TOO_MUCH,
    ),
    "long checkpoint": (
        lambda: stream(model="sticky", resume_from={"checkpoint": bytes(4 * MIB + 1)}),
        "BAD_CHECKPOINT",
    ),
    "unknown fields": (lambda: with_unknown_fields(UNKNOWN_FIELD * 2 * MIB), "UNKNOWN_FIELD"),
    "nested unknown fields": (
        lambda: with_unknown_fields(raw.field(4, UNKNOWN_FIELD * 2 * MIB)),
        "UNKNOWN_FIELD",
    ),
    "unknown fields in a group": (
        lambda: with_unknown_fields(b"\x7b" + UNKNOWN_FIELD * 2 * MIB + b"\x7c"),
        "UNKNOWN_FIELD",
    ),
    "a known field in the wrong encoding": (
        lambda: with_unknown_fields(b"\x12\x00" * 2 * MIB),
        "UNKNOWN_FIELD",
    ),
    "echo of a long token": (
        lambda: decode("sticky", {"tokens": {"values": ["é" * MIB]}}),
        "BAD_OBSERVATION",
    ),
    "echo of a long model name": (lambda: decode("\n" * MIB, zeros(1)), "MODEL_NOT_FOUND"),
    "echo of a long feature": (
        lambda: decode("plane", {"values": {}, "missing_features": ["é" * MIB]}),
        "BAD_OBSERVATION",
    ),
    "echo of a long state": (
        lambda: constrained("sticky", {"names": ["é" * MIB]}),
        "BAD_CONSTRAINT",
    ),
    "echo of a long field": (lambda: registration(model_file=f'{{"{"é" * MIB}": 1}}'), "BAD_MODEL"),
}


@pytest.mark.parametrize("case", CALLS)
def test_a_small_request_for_something_huge_is_refused_before_it_allocates(limited, case):
    make, reason = CALLS[case]
    method, requests = make()
    messages = [each if isinstance(each, bytes) else each.SerializeToString() for each in requests]
    call = limited.channel().stream_stream(f"/viterbi.v1.{method}")
    with cost(limited) as used:
        error = failure(lambda: list(call(iter(messages), timeout=DEADLINE)))
    assert (error.reason, error.retryable) == (reason, False)
    assert len(error.message.encode()) < 500
    used.assert_within(4 * sum(map(len, messages)) + 8 * MIB)
    assert decodes_tiny(limited.stubs)
    wait_until_idle(limited)


def test_a_reply_past_2_gib_is_refused_at_once_though_the_budget_has_room(start_server):
    server = capped(start_server("--max-memory", 64 * GIB), BUDGET)
    server.stubs.RegisterModel(sized.registration("wide", MODELS["wide"]))
    steps = 2 * GIB // (8 * STATES) + 1
    _, [one] = decode("wide", zeros(steps), posteriors=True)
    _, [many] = batch(
        "wide", sequences=[{"observations": zeros(1)}] * steps, options={"filtered": True}
    )
    for rpc, request in (server.stubs.Decode, one), (server.stubs.BatchDecode, many):
        assert failure(rpc, request, timeout=DEADLINE).reason == "REPLY_TOO_LARGE"


def test_one_sequence_whose_result_is_too_large_fails_alone(limited):
    sequences = [{"observations": zeros(steps)} for steps in (1, 1000, 100_000, 1)]
    _, [request] = batch("wide", sequences=sequences, options={"posteriors": True})
    outcomes = limited.stubs.BatchDecode(request, timeout=DEADLINE).outcomes
    assert [each.error.reason for each in outcomes] == ["", TOO_MUCH, "REPLY_TOO_LARGE", ""]


def test_a_call_that_cannot_fit_beside_its_own_model_is_not_told_to_retry(start_server):
    server = capped(start_server("--max-memory", BUDGET, "--store", "models.db"), BUDGET)
    model = sized.dense(2, {"categorical": {"log_weights": np.zeros((2, 2 * MIB))}})
    server.stubs.RegisterModel(sized.registration("large", model))
    # The model holds 32 MiB, and the paths take twice 48 MiB.
    _, [request] = decode("large", zeros(12 * MIB // 1000), n_best=1000)
    wait_until(lambda: not failure(server.stubs.Decode, request, timeout=DEADLINE).retryable)


def test_a_long_name_costs_only_the_steps_that_have_it(limited):
    model = {**STICKY, "states": ["a", "b" * 4096]}
    limited.stubs.RegisterModel(sized.registration("lopsided", model))
    _, [request] = decode("lopsided", zeros(100_000), path_format="PATH_FORMAT_NAMES")
    assert limited.stubs.Decode(request).result.path.names == ["a"] * 100_000


@pytest.mark.parametrize(
    "element",
    [
        proto.BatchDecodeRequest(sequences=[{}]),
        proto.BatchDecodeRequest(joined={"lengths": [0, 0]}),
        proto.BatchDecodeRequest(joined={"observations": {"tokens": {"values": [""] * 4}}}),
    ],
    ids=["sequences", "lengths", "tokens"],
)
def test_countless_empty_parts_are_refused_within_the_budget(start_server, element):
    budget = 64 * MIB
    server = with_sticky(capped(start_server("--max-memory", budget, *METRICS), budget))
    message = proto.BatchDecodeRequest(model="sticky").SerializeToString()
    message += element.SerializeToString() * (12 * MIB // element.ByteSize())
    call = server.channel().unary_unary("/viterbi.v1.DecodeService/BatchDecode")
    with cost(server) as used:
        assert failure(call, message, timeout=DEADLINE).reason == TOO_MUCH
    used.assert_within(budget)
    wait_until_idle(server)


@pytest.mark.parametrize("form", ["dense", "crowded edges", "named states"])
def test_registering_keeps_to_the_budget(start_server, form):
    assert_registering_keeps_to_the_budget(start_server, form, 32 * MIB)
