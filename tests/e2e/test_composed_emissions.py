"""`emits` and `parts`, from a model's file or dict to its answers, schema and samples."""

import numpy as np
import pandas as pd
import pytest
from harness import raw
from harness.serving import failure
from scipy import stats
from viterbi_client import Error, proto

CHAIN = {"initial": [0.5, 0.3, 0.2], "transitions": np.full((3, 3), 1 / 3)}
POISSON = {"poisson": {"rates": [1, 20]}}
DIVES = {
    **CHAIN,
    "states": ["rest", "travel", "doze"],
    "emits": [0, 1, 0],
    "features": ["x", "water", "y", "calls"],
    "parts": [
        {
            "features": ["y", "x"],
            "gaussian": {"means": [[0, 5], [9, -5]], "variances": [[1, 1]] * 2},
        },
        {"features": ["calls"], **POISSON},
        {
            "features": ["water"],
            "categorical": {
                "symbols": ["calm", "rough"],
                "probabilities": [[0.9, 0.1], [0.2, 0.8]],
            },
        },
    ],
}


def test_the_score_is_the_sum_of_the_parts_in_the_states_row(client, name):
    client.register(name, DIVES)
    steps = np.array([[5.5, 0, -1, 2], [-5, 1, np.nan, 18], [np.nan] * 4])
    result = client.decode(name, steps)
    first = stats.norm.logpdf([0.5, -1]).sum() + np.log(0.9) + stats.poisson.logpmf(2, 1)
    second = stats.norm.logpdf(0) + np.log(0.8) + stats.poisson.logpmf(18, 20)
    assert result.states.tolist() == [0, 1, 0]
    assert result.log_probability == pytest.approx(np.log(0.5 / 9) + first + second, abs=1e-8)
    assert list(result.missing) == [range(2, 3)]


def test_a_file_a_dict_and_an_export_are_one_model(client, stubs, name):
    info = client.register(name, DIVES)
    assert (info.emission, info.column_count) == ("parts", 4)
    assert raw.register(stubs, name, DIVES) == info
    exported = client.export(name)
    assert (exported["emits"], exported["parts"]) == (DIVES["emits"], DIVES["parts"])
    assert client.register(name, exported) == info
    assert client.register(name, DIVES | {"emits": [0, 1, 1]}).digest != info.digest


def test_labelled_tables_are_put_in_the_order_of_their_parts_and_states(client, name):
    means = pd.DataFrame({"x": [-5, 5], "y": [9, 0]}, index=[1, 0])
    part = {"features": ["y", "x"], "gaussian": {"means": means, "variances": np.ones((2, 2))}}
    emits = pd.Series({"travel": 1, "doze": 0, "rest": 0})
    labelled = DIVES | {"emits": emits, "parts": [part, *DIVES["parts"][1:]]}
    assert client.register(name, labelled).digest == client.register(name, DIVES).digest


def test_the_schema_has_each_columns_name_and_kind(client, stubs, name):
    def schema(model):
        client.register(name, model)
        return stubs.GetModel(proto.GetModelRequest(name=name, view="MODEL_VIEW_SCHEMA")).schema

    number, symbol = proto.ColumnGroup.KIND_NUMBER, proto.ColumnGroup.KIND_SYMBOL
    assert [(g.kind, g.count, g.features, g.symbols) for g in schema(DIVES).columns] == [
        (number, 1, ["x"], []),
        (symbol, 1, ["water"], ["calm", "rough"]),
        (number, 1, ["y"], []),
        (number, 1, ["calls"], []),
    ]
    scores = CHAIN | {"scores": {"scale": "LOG"}}
    assert schema(scores).column_per_state
    tied = schema(scores | {"emits": [4, 0, 4]})
    assert (tied.column_per_state, tied.columns[0].count) == (False, 5)


def test_tied_scores_are_not_matched_to_the_states_names(client, name):
    model = CHAIN | {"states": ["a", "b", "c"], "emits": [2, 0, 1], "scores": {"scale": "LOG"}}
    client.register(name, model | {"features": ["p", "q", "r"]})
    frame = pd.DataFrame({"r": [0, -9, -9], "p": [-9, 0, -9], "q": [-9, -9, 0]})
    assert client.decode(name, frame).states.tolist() == [0, 1, 2]


def test_a_model_of_one_part_takes_what_its_family_takes(client, name):
    client.register(name, DIVES | {"features": ["water"], "parts": DIVES["parts"][2:]})
    assert client.decode(name, ["calm", "rough"]).states.tolist() == [0, 1]


def test_integers_that_could_be_a_parts_names_are_not_guessed_at(client, stubs, name):
    die = {"symbols": ["1", "2"], "probabilities": [[1, 0], [0, 1]]}
    parts = [{"features": ["roll"], "categorical": die}, {"features": ["calls"], **POISSON}]
    client.register(name, DIVES | {"features": ["roll", "calls"], "parts": parts})
    request = proto.DecodeRequest(model=name, observations=raw.values([[1, 5]]))
    assert stubs.Decode(request).result.path.states == [1]
    request.observations.integers = proto.INTEGERS_UNSAID
    assert '"roll"' in failure(stubs.Decode, request).message
    request.observations.integers = proto.INTEGERS_NAMES
    assert stubs.Decode(request).result.path.states == [0]


@pytest.mark.parametrize("steps", [3, 5000])
@pytest.mark.parametrize(
    ("column", "value", "rule"),
    [(1, 2, "a symbol index from 0 to 1"), (3, 0.5, "a whole number"), (0, np.inf, "a finite")],
)
def test_each_column_keeps_its_own_domain(client, name, steps, column, value, rule):
    client.register(name, DIVES)
    x = np.tile([-0.5, 1, 2.5, 7], (steps, 1))
    x[steps - 2, column] = value
    with pytest.raises(Error, match=f"step {steps - 2}, column {column} is .*it must be {rule}"):
        client.decode(name, x)


def test_a_sample_draws_each_part_from_the_states_row(client, name):
    client.register(name, DIVES)
    sample = client.sample(name, 30_000)
    for state, row in enumerate(DIVES["emits"]):
        x, water, y, calls = sample.observations[sample.states == state].T
        assert stats.kstest(x, stats.norm([5, -5][row]).cdf).pvalue > 1e-5
        assert stats.kstest(y, stats.norm([0, 9][row]).cdf).pvalue > 1e-5
        assert stats.binomtest(int(water.sum()), len(water), [0.1, 0.8][row]).pvalue > 1e-5
        assert stats.ttest_1samp(calls, [1, 20][row]).pvalue > 1e-5


def with_parts(*parts, features=("a", "b")):
    return CHAIN | {"emits": [0, 1, 0], "features": features, "parts": parts}


A, B = ({"features": [feature], **POISSON} for feature in "ab")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CHAIN | POISSON | {"emits": [0, 1]}, "emits has shape 2, but must have shape K"),
        (CHAIN | POISSON | {"emits": [0, -1, 1]}, "emits[1] is -1; it must be"),
        (CHAIN | POISSON | {"emits": [0, 0.5, 1]}, "emits[1] is 0.5; it must be"),
        (CHAIN | {"emits": [0, 0, 1e12], "scores": {"scale": "LOG"}}, "(--max-states)"),
        (CHAIN | POISSON | {"emits": [0, 2, 1]}, "must have shape P×D, and emits makes P = 3"),
        (with_parts(A, B) | POISSON, "poisson and parts are given"),
        (with_parts(A, B, features=[]), "features is required with parts"),
        (with_parts(A), 'features[1] is "b", which is in none of the parts'),
        (with_parts(A, A), 'parts[1].features[0] is "a", which is in parts[0] too'),
        (with_parts(A, B | {"features": ["c"]}), '"c", which is not one of the model'),
        (with_parts(A, POISSON), "parts[1].features is required"),
        (with_parts(A, {"features": ["b"]}), "parts[1] needs an emission field"),
        (with_parts(A | {"features": ["a", "b"]}), "parts[0].features makes D = 2"),
        (with_parts(A, B | {"poisson": {"rates": [1, -1]}}), "parts[1].poisson.rates[1] is -1"),
        (
            with_parts({"features": ["a", "b"], "categorical": {"probabilities": [[1], [1]]}}),
            "parts[0].features has 2 names, but must have 1",
        ),
        (with_parts(A, B | {"gamma": {}}), "gamma"),
        (with_parts(A, B | {"rate": 1}), "parts[1].rate"),
        (with_parts(A, 3), "parts[1]"),
        (with_parts() | {"parts": A}, "a list of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_model_is_refused_with_its_place(client, stubs, name, model, message):
    assert message in failure(raw.register, stubs, name, model).message
    with pytest.raises(Error) as raised:
        client.register(name, model)
    assert message in str(raised.value)
