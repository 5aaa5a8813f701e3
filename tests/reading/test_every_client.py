"""One table of cases for the rules that need the model, run through each client that can say them.

A case's input is a table (a dict of columns), tokens (a list), text (a string) or an array. Its
answer is the states, or words that the refusal must have.
"""

import grpc
import numpy as np
import pandas as pd
import pytest
from viterbi_client import Client, Error, proto

from .models import BAD_INPUT, MODELS, case_id, npy, path, paths, with_gaps

DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
LATE = ["offline"] * 200

CASES = [
    # Names
    ("xy", {"y": [0], "note": ["a"], "x_acc": [1.5]}, {}, [1]),
    ("xy", {"Y": [0], "X Acc": [1.5]}, {}, [1]),
    ("speed", {"ground.speed": [1], "air.speed": [0]}, {}, [1]),
    ("temp", {"Temp": [0], "temp": [1]}, {}, [1]),
    ("temp", {"Temp": [0], "TEMP": [1]}, {}, "both match"),
    ("temp", {"hum": [1]}, {}, "no column for the model's"),
    ("xy", {"2019": [0.5], "2020": [1.5], "id": ["a"]}, {}, "no column|--header"),
    ("xy", {"y": [1.5], "z": [7]}, {"missing_features": ["X.acc"]}, [2]),
    ("xy", {"y": [1.5]}, {"missing_features": ["z"]}, "not among the model's features"),
    # Without names
    ("level", {"day": DAYS, "note": ["a", "b", "c"], "v": [1, 0, 1.5]}, {}, [1, 0, 2]),
    ("level", {"Unnamed: 0": [0, 1], "v": [1.5, 1]}, {}, [2, 1]),
    ("pair", {"Unnamed: 0": [0, 1], "v": [1.5, 1]}, {}, "takes 2 columns"),
    ("pair", {"Unnamed: 0.1": [0], "Unnamed: 0": [0], "v": [1.5]}, {}, "takes 2 columns"),
    ("level", {"station": [1, 1], "temp": [0, 1]}, {}, "takes 1 column"),
    ("level", {"station": [1] * 201, "temp": [*LATE, 1.5]}, {}, "holds the number"),
    ("level", {"depth": [1, 0], "GT": ["0|1", "1|1"]}, {}, "takes 1 column"),
    ("words", {"day": [1, 2], "did": ["shop", "walk"]}, {}, [1, 0]),
    ("words", {"day": [1, 2], "did": ["Shop", "Walk"]}, {}, "takes 1 column"),
    ("tagger", {"word": ["the", "dog"], "tag": ["X", ","]}, {}, [1, 2]),
    ("tagger", {"word": ["The", "Dogs"], "lemma": ["the", "dog"]}, {}, "takes 1 column"),
    ("indices", {"day": [0, 1], "rain": ["yes", "no"]}, {}, "takes 1 column"),
    # Scores
    ("scores", {"b": [0], "word": ["a"], "A": [-1]}, {}, [1]),
    ("scores", {"s": [0, -1], "t": [-1, 0]}, {}, [0, 1]),
    ("scores", {"a": [0], "x": [-1]}, {}, "no column for the model's"),
    ("tags", {"p_O": [0, -1], "p_B": [-1, 0]}, {}, [0, 1]),
    *[
        ("tags", {form.format("B"): [0], form.format("O"): [-1]}, {}, "not in the order")
        for form in ("p_{}", "prob{}", "P({})", "{}.logit")
    ],
    ("tags", {"x_B": [0], "other": [-1]}, {}, "not in the order"),
    ("tags", {"word": ["total", "sum", "mean"], "O": [0] * 3, "B": [-1] * 3}, {}, [0, 0, 0]),
    ("tags", {"O": [0, None], "B": [-1, 0]}, {}, "step 1"),
    # Integers
    ("dice", np.array([2, 1, 2]), {}, "names.*indices"),
    ("dice", np.array([2.0, np.nan]), {}, "names.*indices"),
    ("dice", np.array([2, 1, 3]), {"symbols": "names"}, [1, 0, 2]),
    ("dice", np.array([2.0, np.nan]), {"symbols": "names"}, [1, None]),
    ("dice", np.array([2, 0]), {"symbols": "names"}, 'step 1.*"0" is not one of'),
    ("dice", np.array([2, 1, 0]), {"symbols": "indices"}, [2, 1, 0]),
    ("dice", {"roll": [2, 1, 3]}, {"symbols": "names"}, [1, 0, 2]),
    ("dice", ["2", "1.0", "3"], {}, [1, 0, 2]),
    ("dice", "213", {}, [1, 0, 2]),
    ("corpus", np.array([4, 1]), {}, [4, 1]),
    ("words", np.array([1, 0]), {"symbols": "names"}, [1, 0]),
    ("words", ["1", "0"], {}, [1, 0]),
    ("dice", ["0", "1"], {}, '"0" is not one of'),
    # Symbols
    ("ac", "aaAAxé", {}, [1, 1, 1, 1, 0, 3]),
    ("ac", ["a", "C", "x"], {}, [1, 2, 0]),
    ("dna", "acgtn", {}, [0, 1, 2, 3, None]),
    ("cased", "aAB", {}, [0, 1, 2]),
    ("words", ["Walk"], {}, '"Walk" is not one of'),
    ("tagger", ["The", "the"], {}, [0, 1]),
    ("tagger", ["the", "NA", "dog", "None"], {}, [1, 0, 2, 0]),
    ("tagger", ["the", None, "dog"], {}, [1, None, 2]),
    ("words", ["walk", "NA", None, "shop", "nan"], {}, [0, None, None, 1, None]),
    ("words", ["cafe\u0301", "stay in"], {}, [3, 2]),
    ("corpus", ["New York", "Los Angeles", "1999", "1999.0"], {}, [2, 0, 4, 0]),
    ("dna", "ACRT", {}, "step 2.*IUPAC"),
    # Names beside numbers
    (
        "mixed",
        {"Sky": ["rain", "sun", None], "roll": ["1", "2", None], "v": [1.5, 0, None], "n": [1] * 3},
        {},
        [3, 1, None],
    ),
    ("mixed", {"sky": [1, 0], "v": [0, 1.5]}, {"missing_features": ["roll"]}, [2, 1]),
    ("mixed", {"sky": ["rain", "sun"]}, {"missing_features": ["roll", "v"]}, [2, 0]),
    ("mixed", {"sky": ["sun", "sun"], "v": [0, 0], "roll": [1, 2]}, {"symbols": "names"}, [0, 1]),
    (
        "mixed",
        {"sky": ["sun", "hail"], "v": [0, 0], "roll": ["1", "1"]},
        {},
        'step 1.*"hail" is not one of',
    ),
    ("mixed", {"sky": ["sun"], "v": ["low"], "roll": ["1"]}, {}, "not a number|holds text"),
    ("mixed", np.array([[0, 0, 1], [0, 0, 1]]), {}, "names.*indices"),
    ("mixed", np.array([[0, 0, 1], [0, 1, 2]]), {"symbols": "names"}, [0, 2]),
    ("mixed", np.array([[0, 0, 1], [0, 0, 0]]), {"symbols": "indices"}, [1, 0]),
    # Order
    ("level", {"day": DAYS[::-1], "v": [1, 0, 1.5]}, {}, "dates fall"),
    ("level", {"day": DAYS[::-1], "v": [1, 0, 1.5]}, {"any_order": True}, [1, 0, 2]),
    ("temp", {"temp": [1, 0], "at": ["2024-10-27 02:59:00", "2024-10-27 02:00:00"]}, {}, [1, 0]),
    ("temp", {"temp": [1, 0], "at": ["2024-01-01T09:00+09:00", "2024-01-01T01:00Z"]}, {}, [1, 0]),
    (
        "temp",
        {"temp": [1] * 3, "at": [f"2024-01-01T0{t}" for t in ("2:00", "1:20", "0:40")]},
        {},
        "fall",
    ),
    ("temp", {"day": [DAYS[0], None, DAYS[2]], "temp": [1, 0, 1]}, {}, [1, 0, 1]),
    ("temp", {"day": DAYS, "born": DAYS[::-1], "temp": [1, 0, 1]}, {}, [1, 0, 1]),
    *[
        ("temp", {"at": times, "temp": [1, 0]}, {}, answer)
        for times, answer in [
            (["2024-01-03 10:00:00 EST", "2024-01-02 10:00:00 EST"], "fall"),
            (["2024-01-03 09:00:00+00:00", "2024-01-03 10:00:00+09:00"], "fall"),
            (["2024-01-03 1:00 PM", "2024-01-03 9:00 AM"], "fall"),
            (["2024-01-03 9:00 AM", "2024-01-03 1:00 PM"], [1, 0]),
            (["2024-01-03 10:00:00 UTC", "2024-01-04 9:00"], [1, 0]),
            (["2024-01-03T09:00:00.5-0500", "2024-01-03T13:30:00.5Z"], [1, 0]),
        ]
    ],
    ("temp", {"day": [*DAYS, "Total"], "temp": [1, 0, 0, 1]}, {}, "any.order"),
]


class Refused(Exception):
    pass


@pytest.fixture
def through_cli(decode):
    def run(model, data, options):
        flags = []
        for option, value in options.items():
            flags += [f"--{option.replace('_', '-')}"]
            flags += [] if value is True else [value if isinstance(value, str) else ",".join(value)]
        if isinstance(data, dict):
            content, file = pd.DataFrame(data).to_csv(index=False), "data.csv"
        elif isinstance(data, list):
            content, file = "\t".join(token or "" for token in data), "data.txt"
            flags += ["--input-format", "tokens", "--separator", "tab", "--header", "no"]
        else:
            content, file = (data, "data.txt") if isinstance(data, str) else (npy(data), "data.npy")
        done = decode(model, content, *flags, file=file, check=False)
        if done.returncode == BAD_INPUT:
            raise Refused(done.stderr)
        [states] = paths(done)
        return states

    return run


@pytest.fixture(params=["decode", "batch", "joined", "stream"])
def through_python(request, client):
    def run(model, data, options):
        name, x = f"input-{model}", pd.DataFrame(data) if isinstance(data, dict) else data
        try:
            if request.param == "decode":
                return path(client.decode(name, x, **options))
            if request.param == "batch":
                return path(client.decode_batch(name, [x, x], **options)[1])
            if request.param == "joined":
                return path(client.decode_joined(name, x, [len(x)], **options))
            updates = list(client.decode_stream(name, [x[:1], x[1:]], **options))
        except Error as error:
            if error.code == grpc.StatusCode.INVALID_ARGUMENT:
                raise Refused(error.message) from None
            raise
        gaps = [(gap.start, gap.stop) for update in updates for gap in update.missing]
        return with_gaps(np.concatenate([update.states for update in updates]).tolist(), gaps)

    return run


@pytest.fixture
def through_grpc(stubs):
    """As the C++ client and any other sends them."""

    def run(model, data, _):
        tokens = {"values": [token or "" for token in data]}
        observations = {"text": data} if isinstance(data, str) else {"tokens": tokens}
        request = proto.DecodeRequest(model=f"input-{model}", observations=observations)
        try:
            result = stubs.Decode(request).result
        except grpc.RpcError as error:
            raise Refused(error.details()) from None
        return with_gaps(result.path.states, [(g.first_step, g.end_step) for g in result.missing])

    return run


def check(run, model, data, options, answer):
    if isinstance(answer, str):
        with pytest.raises(Refused, match=answer):
            run(model, data, options)
    else:
        assert run(model, data, options) == answer


@pytest.mark.parametrize("case", CASES, ids=lambda case: case_id(f"{case[0]} {case[1]}"))
def test_cli(through_cli, case):
    check(through_cli, *case)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case_id(f"{case[0]} {case[1]}"))
def test_python(through_python, case):
    check(through_python, *case)


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if isinstance(case[1], str | list)],
    ids=lambda case: case_id(f"{case[0]} {case[1]}"),
)
def test_grpc(through_grpc, case):
    check(through_grpc, *case)


def test_raw_values_are_indices_and_raw_features_match_loosely(stubs):
    def states(model, **observations):
        request = proto.DecodeRequest(model=f"input-{model}", observations=observations)
        return stubs.Decode(request).result.path.states

    assert states("dice", values={"values": [2, 0]}) == [2, 0]
    assert states("xy", values={"shape": [1, 2], "values": [0, 1.5]}, features=["Y", "x.acc"]) == [
        1
    ]


@pytest.mark.parametrize(
    ("model", "kind", "count", "per_state"),
    [
        ("xy", "NUMBER", 2, False),
        ("marks", "BIT", 2, False),
        ("tags", "SCORE", 2, True),
        ("dna", "SYMBOL", 1, False),
    ],
)
def test_the_schema_tells_what_the_columns_hold(stubs, model, kind, count, per_state):
    request = proto.GetModelRequest(name=f"input-{model}", view="MODEL_VIEW_SCHEMA")
    schema = stubs.GetModel(request).schema
    [group] = schema.columns
    assert (proto.ColumnGroup.Kind.Name(group.kind), group.count) == (f"KIND_{kind}", count)
    assert schema.column_per_state == per_state
    assert group.symbols == (list("ACGT") if model == "dna" else [])


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if isinstance(case[1], dict)],
    ids=lambda case: case_id(f"{case[0]} {case[1]}"),
)
def test_a_dict_of_columns(client, case):
    def run(model, data, options):
        try:
            return path(client.decode(f"input-{model}", data, **options))
        except Error as error:
            raise Refused(error.message) from None

    check(run, *case)


def test_a_long_mixed_table_goes_in_pieces(start_server):
    server = start_server("--max-message-size", "64KiB")
    states = np.random.default_rng(0).integers(4, size=20_000)
    table = {
        "v": 1.5 * (states % 2),
        "sky": np.array(["sun", "rain"])[states // 2],
        "roll": ["1"] * len(states),
    }
    with Client(server.address) as client:
        client.register("m", MODELS["mixed"])
        assert client.decode("m", table).states.tolist() == states.tolist()
    text = pd.DataFrame(table).to_csv(index=False, header=False)
    assert paths(server.cli("decode", "m", "-", "--format", "jsonl", input=text)) == [
        states.tolist()
    ]


@pytest.mark.parametrize("columns", [[(1, 1)], [(3, 2)], [(-1, 2)], [(1, 2), (1, 2)]])
def test_token_columns_must_fit_the_values(stubs, columns):
    given = [{"column": column, "tokens": ["sun"] * count} for column, count in columns]
    observations = {"values": {"shape": [2, 3], "values": [0] * 6}, "token_columns": given}
    with pytest.raises(grpc.RpcError, match="a token for each of the 2 steps"):
        stubs.Decode(proto.DecodeRequest(model="input-mixed", observations=observations))
