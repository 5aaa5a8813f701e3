"""Data goes in as people hold it, in the narrowest type that loses nothing."""

import numpy as np
import pandas as pd
import pyarrow
import pytest
from harness.checks import assert_own_score
from harness.models import GAUSSIAN, GAUSSIAN_2D, WEATHER
from harness.problems import Problem
from viterbi_client import Error
from viterbi_client._arrays import narrowest

TOKENS = ["walk", "shop", "clean"]
POINTS = np.array([[0.1, -0.2], [2.9, 0.4], [3.3, 2.8], [3.1, 3.2]])
# Enough to hide what follows from a look at the first values.
ZEROS = [0.0] * 40_000


def answer(result):
    return result.states.tolist(), result.log_probability, result.missing


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 255], "u1"),
        ([-1, 127], "i1"),
        ([-1, 128], "i2"),
        ([0, 256], "u2"),
        ([0, 2**32 - 1], "u4"),
        ([-1, 2**31], "i8"),
        ([True, False], "u1"),
        ([*ZEROS, 300.0], "u2"),
        ([*ZEROS, -1.0], "i1"),
        ([*ZEROS, 0.5], "f4"),
        (np.array([*ZEROS, 2.0**32], np.float32), "f4"),
        ([*ZEROS, np.nan], "f4"),
        ([*ZEROS, -np.inf], "f4"),
        ([*ZEROS, 0.1], "f8"),
        ([*ZEROS, np.nan, 0.1], "f8"),
        ([*ZEROS, 1e300], "f8"),
        ([*ZEROS, 1e-300], "f8"),
        ([*ZEROS, 2.0**32 + 1], "f8"),
        (np.array([0.1], np.float16), "f4"),
        (np.array([0.1], ">f8"), "f8"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_narrowest_type(values, dtype):
    narrow = narrowest(np.asarray(values))
    assert narrow.dtype == f"<{dtype}"
    np.testing.assert_array_equal(narrow, values)


@pytest.mark.parametrize(
    "x",
    [
        TOKENS,
        tuple(TOKENS),
        range(3),
        np.array(TOKENS),
        np.array(TOKENS, object),
        np.arange(3.0),
        np.arange(3, dtype=">i4")[:, np.newaxis],
        np.array([2, 9, 1, 9, 0])[::-2],
        pd.Series(TOKENS, index=[7, 5, 3]),
        pd.Series(TOKENS, dtype="category"),
        pd.Series([0, 1, 2], dtype="Int64"),
        pd.DataFrame({"activity": TOKENS}),
    ],
    ids=lambda x: type(x).__name__,
)
def test_symbols(client, name, x):
    client.register(name, WEATHER)
    assert client.decode(name, x).states.tolist() == [1, 0, 0]


def test_a_string_is_a_symbol_per_character(client, name):
    symbols = {"symbols": ["é", "中", "🙂"], "missing_symbols": ["N"]}
    client.register(name, {**WEATHER, "categorical": WEATHER["categorical"] | symbols})
    assert answer(client.decode(name, "é中NN🙂")) == answer(
        client.decode(name, [0, 1, None, None, 2])
    )
    assert client.decode(name, "é中NN🙂").missing == (range(2, 4),)


@pytest.mark.parametrize(
    "x",
    [
        POINTS.tolist(),
        np.asfortranarray(POINTS),
        POINTS.astype(">f8"),
        POINTS.astype(object),
        np.repeat(POINTS, 2, axis=1)[:, ::2],
        np.rec.fromarrays(POINTS.T[::-1], names="y,x"),
        pd.DataFrame(POINTS),
        pyarrow.table({"y": POINTS[:, 1], "x": POINTS[:, 0]}),
        pd.DataFrame(
            {
                "day": pd.date_range("2020", periods=4),
                "y": POINTS[:, 1],
                "id": "a",
                "x": POINTS[:, 0],
            }
        ),
    ],
    ids=lambda x: type(x).__name__,
)
def test_numbers(client, name, x):
    client.register(name, GAUSSIAN_2D)
    assert answer(client.decode(name, x)) == answer(client.decode(name, POINTS))


def test_a_large_table_keeps_its_names_and_values(client, name):
    client.register(name, GAUSSIAN_2D)
    x = np.random.default_rng(0).normal(1.5, 2, (20_000, 2)) * [np.nan, 1]
    result = client.decode(name, pd.DataFrame({"y": x[:, 1]}), missing_features=["x"])
    assert_own_score(Problem(GAUSSIAN_2D, x), result)


def test_every_way_to_say_missing(client, name):
    client.register(name, GAUSSIAN)
    expected = answer(client.decode(name, [0, np.nan, 3]))
    assert expected[2] == (range(1, 2),)
    for x in (
        [0, None, 3],
        np.ma.masked_equal([0, -999, 3], -999),
        np.ma.masked_equal([0, -999, 3], -999).astype(object),
        list(np.ma.masked_equal([[0], [-999], [3]], -999)),
        pd.Series([0, pd.NA, 3]),
        pd.Series([0, None, 3], dtype="Int64"),
        pd.DataFrame({"level": pd.array([0, None, 3], dtype="Float64")}),
    ):
        assert answer(client.decode(name, x)) == expected


def test_every_way_to_say_that_a_token_is_missing(client, name):
    client.register(name, WEATHER)
    for x in (
        ["walk", None, "clean"],
        ["walk", np.nan, "clean"],
        ["walk", "", "clean"],
        pd.Series(["walk", None, "clean"]),
        pd.Series(["walk", None, "clean"], dtype="category"),
        np.ma.masked_equal(TOKENS, "shop"),
    ):
        assert answer(client.decode(name, x)) == answer(client.decode(name, [0, np.nan, 2]))
    assert client.decode(name, [None, "walk"]).missing == (range(1),)


def test_columns_are_matched_by_name(client, name):
    lopsided = {"means": [[0, 5], [3, -1]], "variances": np.ones((2, 2))}
    client.register(name, {**GAUSSIAN_2D, "gaussian": lopsided})
    expected = answer(client.decode(name, POINTS))
    swapped = pd.DataFrame(POINTS[:, ::-1], columns=["y", "x"])
    assert answer(client.decode(name, swapped.to_numpy())) != expected
    assert answer(client.decode(name, swapped)) == expected
    assert answer(client.decode(name, swapped.to_numpy(), features=["y", "x"])) == expected
    for rows in [row for _, row in swapped.iterrows()], list(swapped.itertuples()):
        assert answer(client.decode(name, rows)) == expected
        assert answer(client.decode_batch(name, [rows, rows])[1]) == expected
        assert answer(client.decode_batch(name, [POINTS.tolist(), rows])[1]) == expected
    assert answer(client.decode_batch(name, [swapped, swapped[["x", "y"]]])[1]) == expected
    assert list(client.decode_stream(name, [swapped]))[-1].log_probability == expected[1]

    with pytest.raises(Error, match="missing_features"):
        client.decode(name, swapped[["y"]])
    without_x = client.decode(name, swapped[["y"]], missing_features=["x"])
    assert answer(without_x) == answer(client.decode(name, POINTS * [np.nan, 1]))


def test_columns_keep_their_order_if_the_model_names_none(client, name):
    client.register(name, {**GAUSSIAN_2D, "features": None})
    table = pd.DataFrame(POINTS, columns=["b", "a"])
    assert answer(client.decode(name, table)) == answer(client.decode(name, POINTS))


def test_scores_are_matched_to_states_by_name(client, name):
    client.register(name, {**WEATHER, "categorical": None, "scores": {"scale": "PROBABILITY"}})
    assert client.decode(name, pd.DataFrame({"Sunny": [1], "Rainy": [0]})).states.tolist() == [1]


@pytest.mark.parametrize(
    ("x", "complaint"),
    [
        (3, "not int"),
        (b"ACGT", "not bytes"),
        (iter([0, 1]), "not list_iterator"),
        ([[0, 1], [2]], "differ in length"),
        ([0, "walk"], "step 0 .* is 0"),
        ([pd.Series({"x": 0, "y": 1}), pd.Series({"x": 0, "z": 1})], "step 1 is labelled"),
        ({"x": [0, 1], "y": [0]}, "differ in length"),
        ({"x": 0, "y": 0}, "column 'x' must be a list"),
        ({"x": pd.Series([0], [1]), "y": pd.Series([0], [2])}, "differ in their index"),
        (np.array([1j]), "not complex128"),
        (pd.date_range("2020", periods=2), "not datetime64"),
        ("\ud800", "not valid Unicode"),
        (pd.DataFrame({"x": ["1,5"], "y": [1]}), 'column "x" holds text'),
        (pd.DataFrame({"u": [0], "v": [1]}), "no column for the model's"),
        (pd.DataFrame([[0, 1, 2]], columns=["x", "y", "x"]), 'columns 1 and 3 both match "x"'),
    ],
    ids=lambda each: each if isinstance(each, str) and each.isascii() else "",
)
def test_what_cannot_be_read_is_refused(client, name, x, complaint):
    client.register(name, GAUSSIAN_2D)
    with pytest.raises(Error, match=complaint):
        client.decode(name, x)
