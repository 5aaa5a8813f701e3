"""Promise 6 under kill -9, and how soon replicas agree."""

import itertools
import random
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import numpy as np
import pytest
from harness.postgres import eventually
from harness.programs import Server
from viterbi_client import Client, Error, proto

KILLS = 200


def request(name, mark, columns=1):
    """A model that only `mark` gives."""
    rates = np.full(columns, float(mark)).tobytes()
    table = {"shape": [1, columns], "packed": rates, "type": "ELEMENT_TYPE_FLOAT64"}
    model = {
        "initial": {"values": [1]},
        "transitions": {"shape": [1, 1], "values": [1]},
        "poisson": {"rates": table},
    }
    return proto.RegisterModelRequest(name=name, model=model)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_kill_9_during_registrations_loses_nothing_acknowledged(kind, postgres, tmp_path):
    store = postgres.url if kind == "postgres" else tmp_path / "viterbi.db"
    chance = random.Random(6)
    marks = itertools.count(1)
    acknowledged = []

    def register_until_killed(server):
        with suppress(grpc.RpcError):
            for mark in marks:
                # One in fifty spans several of the store's parts.
                sent = request(f"m{mark % 5}", mark, 1 if mark % 50 else 150_000)
                acknowledged.append((mark, server.stubs.RegisterModel(sent, timeout=60).info))

    with ThreadPoolExecutor(3) as pool:
        for _ in range(KILLS):
            with closing(Server(tmp_path, ["--store", store])) as server:
                before = len(acknowledged)
                writers = [pool.submit(register_until_killed, server) for _ in range(3)]
                eventually(lambda before=before: len(acknowledged) > before)
                time.sleep(chance.uniform(0, 0.05))
                assert not any(writer.done() for writer in writers)
                server.kill()
                for writer in writers:
                    writer.result()

    with closing(Server(tmp_path, ["--store", store])) as server:
        client = Client(server.address)
        stored = {}
        # A registration that was cut off may be there too, but only whole.
        for name in (latest.name for latest in client.list_models()):
            for version in (info.version for info in client.list_models(name)):
                got = server.stubs.GetModel(proto.GetModelRequest(name=name, version=version))
                stored[name, version] = (
                    np.frombuffer(got.model.poisson.rates.packed)[-1],
                    got.info,
                )
    for mark, info in acknowledged:
        assert stored[info.name, info.version] == (mark, info)
    if kind == "sqlite":
        with closing(sqlite3.connect(store)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(f"{KILLS} kills: {len(acknowledged)} acknowledged, {len(stored)} stored, none lost")


def test_replicas_agree_within_a_second(postgres, start_server):
    one, other = (start_server("--store", postgres.url) for _ in range(2))
    client = Client(other.address)

    def latest():
        try:
            return client.decode("m", [1]).version
        except Error as error:
            assert error.code == grpc.StatusCode.NOT_FOUND

    def seconds_until(version):
        start = time.monotonic()
        eventually(lambda: latest() == version)
        return time.monotonic() - start

    delays = []
    for version in range(1, 11):
        one.stubs.RegisterModel(request("m", version))
        delays.append(seconds_until(version))
    for version in range(10, 0, -1):
        one.stubs.DeleteModel(proto.DeleteModelRequest(name="m", version=version))
        delays.append(seconds_until(version - 1 or None))
    print(f"the slowest of {len(delays)} changes showed after {max(delays):.2f} s")
    assert max(delays) < 1

    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(
            lambda mark: (one, other)[mark % 2].stubs.RegisterModel(request("raced", mark)),
            range(200),
        )
        assert sorted(reply.info.version for reply in replies) == list(range(1, 201))
