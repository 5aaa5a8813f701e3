"""A table of moves with each step. The differential test covers the answers; these, the edges."""

import json

import numpy as np
import pytest
from harness import raw
from harness.models import STICKY
from harness.serving import failure
from viterbi_client import Client, Error, proto

LATTICE = {
    "initial": [1, 0],
    "given_transitions": {"scale": "PROBABILITY"},
    "scores": {"scale": "LOG"},
}
STAY, SWAP = np.eye(2), np.eye(2)[::-1]


def steps(tables, count=None):
    message = raw.values(np.zeros((len(tables) if count is None else count, 2)))
    if tables is not None:
        message.transitions.CopyFrom(raw.values(np.asarray(tables)).values)
    return message


def test_each_table_steers_the_move_into_its_step(stubs, name):
    raw.register(stubs, name, LATTICE)
    tables = [SWAP * np.nan, SWAP / 2, STAY, SWAP * 8]
    result = stubs.Decode(proto.DecodeRequest(model=name, observations=steps(tables))).result
    assert list(result.path.states) == [0, 1, 1, 0]
    assert result.log_probability == pytest.approx(np.log(4), abs=1e-9)


def test_the_model_comes_back_as_a_file_and_its_scale_is_in_the_digest(stubs, name):
    plain = raw.register(stubs, name, LATTICE)
    text = stubs.GetModel(proto.GetModelRequest(name=name, view="MODEL_VIEW_FILE")).model_file
    assert json.loads(text) == LATTICE
    logs = raw.register(stubs, name, LATTICE | {"given_transitions": {"scale": "LOG"}})
    assert logs.digest != plain.digest


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"given_transitions": {}}, "given_transitions.scale is required"),
        ({"transitions": STAY}, "transitions and given_transitions are given"),
        ({"initial": [1] + [0] * 46_000}, "at most 46000 states"),
    ],
)
def test_a_bad_model_is_refused(stubs, name, change, complaint):
    error = failure(raw.register, stubs, name, LATTICE | change)
    assert error.reason == "BAD_MODEL" and complaint in error.message


@pytest.mark.parametrize(
    ("observations", "complaint", "step"),
    [
        (steps(None, 3), "must have shape 3×2×2", None),
        (steps([STAY, STAY], 3), "with a table for the first step too; it has shape 2×2×2", None),
        (steps([STAY], 0), "must have shape 0×2×2", None),
        (steps(np.ones((3, 4))), "it has shape 3×4", None),
        (steps([STAY, STAY, [[1, 1], [np.nan, 1]]]), "into step 2, from state 1 to 0, is NaN", 2),
        (steps([STAY] * 999 + [[[1, -1], [1, 1]]]), "from state 0 to 1, is -1", 999),
    ],
)
def test_bad_tables_are_refused(stubs, name, observations, complaint, step):
    raw.register(stubs, name, LATTICE)
    error = failure(stubs.Decode, proto.DecodeRequest(model=name, observations=observations))
    assert error.reason == "BAD_OBSERVATION" and complaint in error.message
    assert (error.step if error.HasField("step") else None) == step


def test_a_table_whose_type_marks_nan_is_not_read_as_a_number(stubs, name):
    raw.register(stubs, name, LATTICE)
    observations = steps(np.full((2, 2, 2), 255, np.uint8))
    observations.transitions.type = proto.ElementType.ELEMENT_TYPE_UINT8_OR_NAN
    error = failure(stubs.Decode, proto.DecodeRequest(model=name, observations=observations))
    assert "is NaN" in error.message


def test_tables_are_refused_by_a_model_that_would_ignore_them(stubs, name):
    raw.register(stubs, name, STICKY)
    observations = raw.values([0, 1])
    observations.transitions.CopyFrom(raw.values([STAY, STAY]).values)
    error = failure(stubs.Decode, proto.DecodeRequest(model=name, observations=observations))
    assert "has transitions of its own" in error.message


def test_a_bad_table_fails_its_own_joined_sequence_alone(stubs, name):
    raw.register(stubs, name, LATTICE)
    tables = [STAY, SWAP, STAY, -SWAP, STAY * 0, STAY, STAY, STAY * 0]
    joined = {"observations": steps(tables), "lengths": [2, 2, 2, 2]}
    reply = stubs.BatchDecode(proto.BatchDecodeRequest(model=name, joined=joined)).joined
    assert list(reply.path.states) == [0, 1, 0, 0, 0, 0, 0, 0]
    errors = {index: (error.reason, error.step) for index, error in reply.errors.items()}
    assert errors == {1: ("BAD_OBSERVATION", 1), 3: ("NO_PATH", 1)}


def lattice(count):
    """Tables that allow one path, and that path."""
    swaps = np.random.default_rng(count).integers(2, size=count)
    swaps[0] = 0
    return np.where(swaps[:, None, None], SWAP, STAY) * 0.9, (np.cumsum(swaps) % 2).tolist()


@pytest.mark.parametrize("count", [5, 30_000])
def test_python_sends_tables_with_every_call_and_in_pieces(start_server, count):
    server = start_server("--max-message-size", "256KiB")
    (tables, path), x = lattice(count), np.zeros((count, 2))
    with Client(server.address) as client:
        client.register("m", LATTICE)
        assert client.decode("m", x, transitions=tables).states.tolist() == path
        batch = client.decode_batch("m", [x[:2], x], transitions=[tables[:2].tolist(), tables])
        assert [result.states.tolist() for result in batch] == [path[:2], path]
        twice = client.decode_joined(
            "m", np.vstack([x, x]), [count] * 2, transitions=np.vstack([tables] * 2)
        )
        assert twice.states.tolist() == path * 2
        updates = client.decode_stream("m", np.split(x, 5), transitions=np.split(tables, 5))
        assert [state for update in updates for state in update.states] == path
        with pytest.raises(Error, match=f"each of the {count} steps"):
            client.decode("m", x, transitions=tables[1:])


def test_a_python_stream_resumes_with_its_tables(start_server, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(LATTICE | {"initial": [0.5, 0.5]}))
    server = start_server("--models", tmp_path)
    with Client(server.address) as client, client.open_stream("m") as stream:
        assert len(stream.send(np.zeros((2, 2)), transitions=[STAY, SWAP]).states) == 0
        server.kill()
        start_server("--models", tmp_path, "--listen", server.address)
        updates = stream.send([[0, -np.inf]], transitions=[STAY]), stream.close()
    assert [state for update in updates for state in update.states] == [1, 0, 0]


@pytest.mark.parametrize("flags", [[], ["--confidence"], ["--max-lag", 3]])
def test_the_cli_reads_tables_in_step_with_its_input(cli, stubs, name, tmp_path, flags):
    raw.register(stubs, name, LATTICE)
    parts = [lattice(count) for count in (3, 50_000, 4)]
    text = "id,a,b\n" + "".join(f"s{i},0,0\n" * len(path) for i, (_, path) in enumerate(parts))
    tables = np.vstack([tables for tables, _ in parts])

    def decode(tables, **options):
        np.save(tmp_path / "t.npy", tables)
        given = [
            "--transitions",
            tmp_path / "t.npy",
            "--sequence-column",
            "id",
            "--format",
            "jsonl",
        ]
        return cli("decode", name, "-", *given, *flags, input=text, **options)

    lines = decode(np.asfortranarray(tables)).stdout.splitlines()
    assert [json.loads(line)["states"] for line in lines] == [path for _, path in parts]
    for wrong, cause in (
        (tables[1:], "too few"),
        (np.vstack([tables, [STAY]]), "too many"),
        (tables[:, :1], "shape"),
        (tables[..., :1], "shape"),
    ):
        done = decode(wrong, check=False)
        assert (done.returncode, cause in done.stderr) == (3, True)
