"""Fixtures for scripts/slow-checks, whose check_*.py files a plain pytest skips."""

import os
import random
import socket
import subprocess
from contextlib import closing, suppress

import pytest
from harness.postgres import Postgres


@pytest.fixture
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def free_port():
    # Below the ports that the system hands out, so none is taken before its server starts.
    candidates = iter(random.sample(range(20_000, 30_000), 100))

    def find():
        for port in candidates:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port
        raise AssertionError("no port is free")

    return find


@pytest.fixture
def spawn(tmp_path):
    """spawn(program, *arguments, env=None) runs until the test ends, logging to tmp_path."""
    processes = []

    def start(*command, env=None):
        with (tmp_path / f"{command[0]}.log").open("ab") as log:
            process = subprocess.Popen(
                [str(part) for part in command],
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        processes.append(process)
        return process

    yield start
    for process in reversed(processes):
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
