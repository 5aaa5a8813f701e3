"""The labels of pandas objects count: nothing that has a name is taken by position."""

import numpy as np
import pandas as pd
import pytest
from viterbi_client import Error

STATES, SYMBOLS = ["R", "S"], ["walk", "shop"]
INITIAL = pd.Series([0.6, 0.4], STATES)
MOVES = pd.DataFrame([[0.7, 0.3], [0.4, 0.6]], STATES, STATES)
EMITS = pd.DataFrame([[0.1, 0.9], [0.8, 0.2]], STATES, SYMBOLS)
CHAIN = {"initial": [0.5, 0.5], "transitions": [[0.5, 0.5]] * 2}
XY = {
    **CHAIN,
    "features": ["x_acc", "y"],
    "gaussian": {"means": [[0, 5], [5, 0]], "variances": np.ones((2, 2))},
}


def weather(initial, transitions, probabilities, **fields):
    emission = {"symbols": pd.Series(SYMBOLS, [1, 0]), "probabilities": probabilities}
    return {"initial": initial, "transitions": transitions, "categorical": emission, **fields}


@pytest.mark.parametrize("names", [{"states": STATES}, {}])
@pytest.mark.parametrize("initial", [INITIAL[::-1], INITIAL.reset_index(drop=True)[::-1]])
def test_a_models_tables_are_ordered_by_their_labels(client, name, initial, names):
    plain = weather(INITIAL.to_numpy(), MOVES.to_numpy(), EMITS.to_numpy(), **names)
    shuffled = weather(initial, MOVES.iloc[:, ::-1], EMITS.iloc[::-1, ::-1], **names)
    assert client.register(name, shuffled).digest == client.register(name, plain).digest


def test_tables_inside_lists_are_ordered_too(client, name):
    plain = weather(INITIAL, MOVES, EMITS, states=STATES)
    moves, emits = ([row[::-1] for _, row in table.iterrows()] for table in (MOVES, EMITS))
    by_rows = weather(INITIAL, moves, emits, states=STATES)
    assert client.register(name, by_rows).digest == client.register(name, plain).digest

    def spread(matrix):
        gaussian = {"means": XY["gaussian"]["means"], "covariances": [matrix, matrix]}
        return client.register(name, {**XY, "gaussian": gaussian}).digest

    covariance = pd.DataFrame([[1, 0.5], [0.5, 9]], XY["features"], XY["features"])
    assert spread(covariance.iloc[::-1, ::-1]) == spread(covariance.to_numpy())


def test_labels_that_match_in_part_are_refused(client, name):
    with pytest.raises(Error, match="initial is labelled"):
        client.register(name, weather(INITIAL.set_axis(["S", "X"]), MOVES, EMITS, states=STATES))


def test_score_columns_are_matched_to_states(client, name):
    client.register(name, {**CHAIN, "states": ["a", "b"], "scores": {"scale": "LOG"}})
    table = pd.DataFrame({"day": ["Monday"], "B": [0], "A": [-1]})
    assert client.decode(name, table).states.tolist() == [1]
    with pytest.raises(Error, match=r"no column for the model's .a."):
        client.decode(name, pd.DataFrame({"b": [0], "x": [-1]}))


def test_columns_are_matched_to_features(client, name):
    client.register(name, XY)
    table = pd.DataFrame({" Y": [0], "X Acc": [5]})
    assert client.decode(name, table).states.tolist() == [1]
    assert client.decode(name, table, missing_features=["y"]).states.tolist() == [1]
    assert client.decode(name, table[" Y"], missing_features=["x_acc"]).states.tolist() == [1]
    with pytest.raises(Error, match=r"no column for the model's .x_acc."):
        client.decode(name, table[" Y"], missing_features=["y"])


def test_pandas_na_is_missing_in_a_list_too(client, name):
    client.register(name, XY)
    assert list(client.decode(name, [[0, 5], [pd.NA, None]]).missing) == [range(1, 2)]
