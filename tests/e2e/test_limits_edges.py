"""Each stated limit holds at its value, and is refused one past it with the limit named."""

from contextlib import closing

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from harness import raw, sized
from harness.caps import DEADLINE, KIB, MIB, capped
from harness.models import GAUSSIAN, STICKY
from harness.programs import Server, run
from harness.serving import TINY, failure, with_sticky
from viterbi_client import proto

BUDGET = 256 * MIB
MAX_STATES = 360_001
MAX_MESSAGE = 8 * MIB


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    flags = ["--max-memory", BUDGET, "--max-states", MAX_STATES, "--max-message-size", MAX_MESSAGE]
    flags += ["--max-stream-memory", BUDGET]
    with closing(Server(tmp_path_factory.mktemp("server"), flags)) as server:
        yield with_sticky(capped(server, BUDGET))


def register(server, model, name="edge", as_file=False):
    return server.stubs.RegisterModel(sized.registration(name, model, as_file), timeout=DEADLINE)


def decode(server, model, steps, **fields):
    register(server, model)
    request = proto.DecodeRequest(model="edge", observations=raw.values(steps), **fields)
    return server.stubs.Decode(request, timeout=DEADLINE).result


def send_bytes(server, size):
    call = server.channel().unary_unary("/viterbi.v1.DecodeService/Decode")
    reply = proto.DecodeResponse.FromString(call(raw.padded(TINY, size), timeout=DEADLINE))
    assert reply.result.path.states == [0, 0, 1, 1, 1]


def probe_with_bytes(server, size):
    call = server.channel().unary_unary("/grpc.health.v1.Health/Check")
    assert call(raw.padded(HealthCheckRequest(), size), timeout=DEADLINE)


def register_states(server, states, as_file=False):
    info = register(server, sized.with_edges(states, [0], [0]), as_file=as_file).info
    assert info.state_count == states


def name_a_state(server, size, field, path_format):
    model = {**STICKY, field: ["é" * (size // 2) + "x" * (size % 2), "b"]}
    path = decode(server, model, [0], options={"path_format": path_format}).path
    assert [*path.names, *(run.label for run in path.runs)] == model[field][:1]


def ask_for_best(server, count):
    assert len(decode(server, STICKY, [0] * 10, options={"n_best": count}).paths) == count


def resume_filtered(server, states):
    """The checkpoint holds a number per state, and must fit in a client's default 4 MiB."""
    register(server, sized.ring(states, 1, sized.emission("categorical", states, 1)))
    config = {"model": "edge", "resumable": True, "filtered": True}
    messages = [{"config": config}, {"chunk": {"observations": raw.values([0])}}]
    requests = (proto.StreamingDecodeRequest(**message) for message in messages)
    replies = list(server.stubs.StreamingDecode(requests, timeout=DEADLINE))
    assert sum(len(reply.filtered.values) for reply in replies) == states
    assert max(reply.ByteSize() for reply in replies) < 4 * MIB


def nest_axes(server, axes, as_file):
    fields = {"weights": [[1]], "means": [[[0]]], "covariances": np.ones([1] * axes)}
    register(server, sized.dense(1, {"gaussian_mixture": fields}), as_file=as_file)


def constrain(server, **constraint):
    path = decode(server, STICKY, [0] * 5, constraints=[{"states": [1], **constraint}]).path
    assert path.states[0] == 1


def just_over(number):
    return np.nextafter(number, np.inf)


# The limit, one past it, a use of that size, and the refusal's reason and words.
EDGES = {
    "message": (
        MAX_MESSAGE,
        MAX_MESSAGE + 1,
        send_bytes,
        "MESSAGE_TOO_LARGE",
        "8 MiB (--max-message-size)",
    ),
    "probe": (16 * KIB, 16 * KIB + 1, probe_with_bytes, "MESSAGE_TOO_LARGE", "16 KiB"),
    "states": (
        MAX_STATES,
        MAX_STATES + 1,
        register_states,
        "TOO_MANY_STATES",
        "360001 (--max-states)",
    ),
    "states in a file": (
        MAX_STATES,
        MAX_STATES + 1,
        lambda server, states: register_states(server, states, as_file=True),
        "TOO_MANY_STATES",
        "360001 (--max-states)",
    ),
    "model's name": (
        128,
        129,
        lambda server, size: register(server, STICKY, "n" * size),
        "BAD_NAME",
        "1 to 128",
    ),
    "state's name": (
        4096,
        4097,
        lambda server, size: name_a_state(server, size, "states", "PATH_FORMAT_NAMES"),
        "BAD_MODEL",
        "states[0] has 4097 bytes, and the limit is 4096",
    ),
    "label": (
        4096,
        4097,
        lambda server, size: name_a_state(server, size, "labels", "PATH_FORMAT_RUNS"),
        "BAD_MODEL",
        "labels[0] has 4097 bytes, and the limit is 4096",
    ),
    "n_best": (1000, 1001, ask_for_best, "BAD_OPTION", "0 to 1000"),
    "states in a checkpoint": (
        360_000,
        360_001,
        resume_filtered,
        "BAD_OPTION",
        "at most 360000 states",
    ),
    "axes": (4, 5, lambda server, axes: nest_axes(server, axes, False), "BAD_MODEL", "5 axes"),
    "axes in a file": (
        4,
        5,
        lambda server, axes: nest_axes(server, axes, True),
        "BAD_MODEL",
        "nested too deeply",
    ),
    "log weight": (
        1e9,
        just_over(1e9),
        lambda server, weight: decode(server, {**STICKY, "log_final": [weight, 0]}, [0]),
        "BAD_MODEL",
        "at most 1e9",
    ),
    "log score": (
        1e9,
        just_over(1e9),
        lambda server, score: decode(server, sized.ring(2), [[score, 0]]),
        "BAD_OBSERVATION",
        "1e9",
    ),
    "observation": (
        1e100,
        just_over(1e100),
        lambda server, value: decode(server, GAUSSIAN, [value]),
        "BAD_OBSERVATION",
        "1e100",
    ),
    "sum's excess": (
        0.005,
        0.005001,
        lambda server, excess: register(server, {**STICKY, "initial": [0.5, 0.5 + excess]}),
        "BAD_MODEL",
        "sums to 1.005001",
    ),
    "constraint's end": (
        5,
        6,
        lambda server, end: constrain(server, end_step=end),
        "BAD_CONSTRAINT",
        "5 steps",
    ),
}


@pytest.mark.parametrize("limit", EDGES)
def test_a_limit_holds_at_its_value_and_refuses_one_past_it(limited, limit):
    value, past, use, reason, words = EDGES[limit]
    use(limited, value)
    error = failure(use, limited, past)
    assert (error.reason, error.retryable) == (reason, False)
    assert words in error.message


def test_a_page_holds_at_most_a_thousand_models_and_the_store_its_limit(start_server):
    server = capped(start_server("--max-models", 1001), BUDGET)
    for index in range(1001):
        register(server, STICKY, f"m{index}", as_file=True)
    error = failure(register, server, STICKY)
    assert "1001 model versions (--max-models)" in error.message
    for asked, given in [(0, 100), (1000, 1000), (1001, 1000), (2**31 - 1, 1000)]:
        page = server.stubs.ListModels(proto.ListModelsRequest(page_size=asked), timeout=DEADLINE)
        assert len(page.models) == given
        assert page.next_page_token


def test_headers_may_take_8_kib(limited):
    def check(size):
        headers = [("note", "x" * size)]
        health = HealthStub(limited.channel())
        return health.Check.future(HealthCheckRequest(), metadata=headers, timeout=DEADLINE).code()

    # The client's own headers take some hundreds of bytes.
    assert check(7 * KIB) == grpc.StatusCode.OK
    assert check(8 * KIB) == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize(
    ("flag", "value", "past"),
    [
        ("--workers", 1024, 1025),
        ("--max-memory", 4 * MIB, 4 * MIB - 1),
        ("--max-message-size", 2**31 - 1, 2**31),
        ("--max-connections", 1, 0),
        ("--max-streams", 2**31 - 1, 2**31),
        ("--idle-timeout", "1ms", "999us"),
    ],
)
def test_a_flag_takes_the_end_of_its_range_and_no_more(start_server, flag, value, past):
    start_server(flag, value)
    done = run(
        "viterbi-server", "--store", "memory", "--listen", "127.0.0.1:0", flag, past, check=False
    )
    assert done.returncode == 2
    assert flag in done.stderr


def test_a_token_file_may_hold_4_mib(start_server, tmp_path):
    file = tmp_path / "token"
    file.write_text("t".ljust(4 * MIB))
    stubs = start_server("--token-file", file).stubs
    stubs.ListModels(proto.ListModelsRequest(), metadata=[("authorization", "Bearer t")])
    file.write_text("t".ljust(4 * MIB + 1))
    with pytest.raises(AssertionError, match=r"--token-file.*over 4 MiB"):
        start_server("--token-file", file)
