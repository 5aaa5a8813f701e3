"""Models through restarts, upgrades and replicas, with the real server."""

import json
import shutil
from contextlib import closing

import grpc
import numpy as np
import pytest
from harness.models import GAUSSIAN, STICKY, WEATHER
from harness.postgres import PASSWORD, Postgres, eventually
from harness.programs import ROOT, run
from viterbi_client import Client, Error

FIXTURES = ROOT / "tests/registry/fixtures"


def code_of(call, *arguments):
    try:
        call(*arguments)
    except Error as error:
        return error.code
    return grpc.StatusCode.OK


def test_registered_is_kept_through_a_crash(start_server):
    # An empty variable counts as unset, so this is the default store.
    server = start_server(env={"VITERBI_STORE": ""})
    client = Client(server.address)
    acknowledged = [client.register("m", model) for model in (GAUSSIAN, WEATHER)]
    server.kill()

    client = Client(start_server("--store", server.folder / "viterbi.db").address)
    assert client.list_models("m") == acknowledged
    assert client.decode("m", ["walk", "shop", "clean"]).states.tolist() == [1, 0, 0]
    assert client.decode("m", [0, 1000, 0], version=1).states.tolist() == [0, 1, 0]


@pytest.mark.parametrize("fixture", ["schema-1", "release-0.1.0"])
def test_registered_is_kept_through_an_upgrade(start_server, tmp_path, fixture):
    store = shutil.copy(FIXTURES / f"{fixture}.db", tmp_path)
    client = Client(start_server("--store", store).address)
    expected = json.loads((FIXTURES / f"{fixture}.json").read_text())
    names = [info.name for info in client.list_models()]
    stored = [(info.name, info.version) for name in names for info in client.list_models(name)]
    assert stored == [(each["name"], each["version"]) for each in expected]
    for each in expected:
        result = client.decode(each["name"], each["observations"], digest=each["digest"])
        assert result.states.tolist() == each["states"]
        assert result.log_probability == pytest.approx(each["log_probability"], abs=1e-6)
        assert client.register("again", each["model"]).digest == each["digest"]
        exported = client.export(each["name"], version=each["version"])
        assert client.register("again", exported).digest == each["digest"]
    # Its version 3 was deleted.
    assert client.register("changing", STICKY).version == 4


def test_replicas_share_models_and_decode_while_the_database_is_down(start_server):
    with closing(Postgres()) as postgres:
        servers = [start_server("--store", postgres.url, "--log-level", "debug") for _ in range(2)]
        one, other = (Client(server.address, max_attempts=1) for server in servers)
        one.register("m", STICKY)
        assert other.decode("m", [0, 0]).states.tolist() == [0, 0]

        postgres.crash()
        assert other.decode("m", [1, 1]).states.tolist() == [1, 1]
        assert code_of(other.decode, "absent", [0]) == grpc.StatusCode.UNAVAILABLE
        assert code_of(other.register, "m", WEATHER) == grpc.StatusCode.UNAVAILABLE

        postgres.start()
        one.delete("m")
        eventually(lambda: code_of(other.decode, "m", [0]) == grpc.StatusCode.NOT_FOUND)

        wrong = postgres.url.replace("@", "x@")
        refused = run("viterbi-server", "--listen", "127.0.0.1:0", "--store", wrong, check=False)
    assert refused.returncode == 1
    assert "password authentication failed" in refused.stderr
    assert PASSWORD not in servers[0].log + servers[1].log + refused.stdout + refused.stderr


def test_models_past_the_memory_budget_are_evicted_and_come_back(start_server, tmp_path):
    server = start_server("--store", tmp_path / "viterbi.db", "--max-memory", "32MiB")
    client = Client(server.address)
    states = 256
    scores = np.zeros((2, states))
    weights = np.random.default_rng(0).random((states, states)) / 100
    # Together they hold more than the budget.
    for favourite in range(70):
        model = {
            "log_initial": np.eye(states)[favourite],
            "log_transitions": weights,
            "scores": {"scale": "LOG"},
        }
        client.register("m", model)
    for favourite in (0, 1, 69):
        assert client.decode("m", scores, version=favourite + 1).states[0] == favourite


def test_a_million_sparse_states_fit_in_a_small_budget(start_server):
    states = 1_000_000
    everyone = np.arange(states)
    model = {
        "initial": (everyone == states - 2).astype(float),
        "edges": {
            "sources": everyone,
            "targets": (everyone + 1) % states,
            "probabilities": np.ones(states),
        },
        "poisson": {"rates": np.ones(states)},
    }
    client = Client(start_server("--max-memory", "1GiB").address)
    client.register("ring", model)
    assert client.decode("ring", [1, 1, 1]).states.tolist() == [states - 2, states - 1, 0]
