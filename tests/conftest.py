"""Fixtures for tests that go through the real programs in build/bin (or $TEST_BIN_DIR)."""

import itertools
import os
from contextlib import ExitStack, closing

# Tests start programs while gRPC's threads run; its fork handlers would stall and log on each.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
# On the tiny arrays of these tests, a thread pool only spins.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from harness.certificates import Certificates
from harness.programs import Server
from viterbi_client import Client

_names = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--random-cases",
        type=int,
        default=1500,
        help="how many seeded problems the differential test compares with its oracle",
    )
    parser.addoption("--first-seed", type=int, default=0, help="where the differential test starts")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for every test that needs no flags. Keep models apart with `name`."""
    with closing(Server(tmp_path_factory.mktemp("server"), ["--workers", 2])) as shared:
        yield shared


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server(*flags, env=None) gives a Server that lasts until the test ends."""
    with ExitStack() as servers:

        def start(*flags, env=None):
            folder = tmp_path_factory.mktemp("server")
            return servers.enter_context(closing(Server(folder, flags, env)))

        yield start


@pytest.fixture(scope="session")
def stubs(server):
    """The shared server's raw RPCs: stubs.Decode(proto.DecodeRequest(...))."""
    return server.stubs


@pytest.fixture(scope="session")
def client(server):
    with Client(server.address, timeout=60) as connected:
        yield connected


@pytest.fixture(scope="session")
def cli(server):
    """cli(*arguments, input=None, check=True, env=None) runs `viterbi` on the shared server."""
    return server.cli


@pytest.fixture
def name():
    """A model name that no other test uses."""
    return f"model-{next(_names)}"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"))
