"""Fixtures for scripts/slow-checks, whose check_*.py files a plain pytest skips."""

import os
import socket
import subprocess
from contextlib import closing

import pytest
from harness.postgres import Postgres


@pytest.fixture
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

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
