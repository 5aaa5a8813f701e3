"""Registering and managing models."""

import json
import pickle

import grpc
import numpy as np
import pandas as pd
import pytest
from harness.models import GAUSSIAN, WEATHER
from viterbi_client import Client, Error


def test_every_form_of_a_model_is_the_same_model(client, name, tmp_path):
    file = tmp_path / "weather.json"
    file.write_text(json.dumps(WEATHER), encoding="utf-8-sig")
    with_arrays = {
        **WEATHER,
        "states": np.array(WEATHER["states"]),
        "initial": pd.Series(WEATHER["initial"]),
        "transitions": np.asfortranarray(WEATHER["transitions"]),
        "final": None,
    }
    infos = [client.register(name, model) for model in (WEATHER, with_arrays, file, str(file))]
    assert {(info.version, info.digest) for info in infos} == {(1, infos[0].digest)}
    assert client.export(name) == WEATHER


def test_an_exported_model_with_hard_zeros_registers_again(client, name):
    model = {
        "log_initial": [0, "-Infinity"],
        "log_transitions": np.zeros((2, 2)),
        "scores": {"scale": "LOG"},
    }
    digest = client.register(name, model).digest
    assert client.register(name, client.export(name)).digest == digest
    assert client.decode(name, [[0, 99]]).states.tolist() == [0]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"transmat": [[1]]}, "unknown field transmat"),
        ({"categorical": {"probs": [[1]]}}, "unknown field categorical.probs"),
        ({"categorical": [[1]]}, "categorical: expected a dict"),
        ({"gaussian": GAUSSIAN["gaussian"]}, "both categorical and gaussian"),
        ({"transitions": [[0.7, 0.3], [1]]}, "transitions: "),
        ({"initial": 0.5}, "initial: expected an array"),
        ({"initial": [0.5, None]}, r"initial\[1\]"),
        ({"states": "RS"}, "states: expected a list of strings"),
        ({"states": {"Rainy", "Sunny"}}, "states: expected a list of strings"),
        ({"states": [0, 1]}, "states: expected a list of strings"),
        ({"categorical": None, "scores": {"scale": "log"}}, "LOG, PROBABILITY"),
        ({"categorical": None, "scores": {}}, "scale"),
    ],
)
def test_a_bad_model_is_refused_with_the_field_named(client, name, change, complaint):
    with pytest.raises(Error, match=complaint) as failure:
        client.register(name, WEATHER | change)
    assert failure.value.code == grpc.StatusCode.INVALID_ARGUMENT


def test_an_unreadable_model_file_is_named(client, name, tmp_path):
    with pytest.raises(Error, match=r"absent\.json: No such file"):
        client.register(name, tmp_path / "absent.json")
    (tmp_path / "wide.json").write_text(json.dumps(WEATHER), encoding="utf-16")
    with pytest.raises(Error, match=r"wide\.json is not UTF-8"):
        client.register(name, tmp_path / "wide.json")


def test_versions_can_be_pinned_listed_and_deleted(client, name):
    first = client.register(name, WEATHER)
    client.register(name, GAUSSIAN)
    assert client.decode(name, [0]).version == 2
    assert client.decode(name, [0], version=1).digest == first.digest
    assert client.decode_batch(name, [[0]], digest=first.digest)[0].version == 1
    assert client.describe(name, version=1).names.states == WEATHER["states"]
    assert [info.emission for info in client.list_models(name)] == ["categorical", "gaussian"]
    assert client.delete(name, version=1) == 1
    with pytest.raises(Error) as failure:
        client.decode(name, [0], version=1)
    assert failure.value.code == grpc.StatusCode.NOT_FOUND


def test_a_list_runs_over_all_pages(start_server):
    names = [f"m{i:04}" for i in range(1001)]
    with Client(start_server().address) as client:
        for name in names:
            client.register(name, GAUSSIAN)
        assert [info.name for info in client.list_models()] == names


def test_an_error_can_cross_between_processes(client, name):
    client.register(name, WEATHER)
    with pytest.raises(Error) as failure:
        client.decode_batch(name, [[0], [0, 0, 7]])
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (copy.sequence, copy.step, str(copy)) == (1, 2, str(failure.value))
