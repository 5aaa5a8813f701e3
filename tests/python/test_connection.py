"""TLS, tokens, proxies and absent servers."""

import socket

import grpc
import pytest
from harness.models import WEATHER
from viterbi_client import Client, Error
from viterbi_client._connection import is_loopback

TOKENS = {
    "VITERBI_TOKEN": "reader-0123456789abcdef",
    "VITERBI_ADMIN_TOKEN": "admin-0123456789abcdef",
}
READER, ADMIN = TOKENS.values()


@pytest.fixture
def dead_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def failure_of(address, **options):
    with Client(address, max_attempts=1, **options) as client, pytest.raises(Error) as failure:
        client.register("weather", WEATHER)
    return failure.value


def assert_works(address, **options):
    with Client(address, **options) as client:
        client.register("weather-anywhere", WEATHER)
        assert client.decode("weather-anywhere", [0, 1, 2]).states.tolist() == [1, 0, 0]
        assert list(client.decode_stream("weather-anywhere", [[0]]))[-1].log_probability < 0


def test_tls(start_server, certificates):
    server = start_server(
        "--tls-cert", certificates.server_cert, "--tls-key", certificates.server_key
    )
    assert_works(server.address, tls_ca_file=certificates.ca)
    assert failure_of(server.address).code == grpc.StatusCode.UNAVAILABLE
    assert failure_of(server.address, tls=True).code == grpc.StatusCode.UNAVAILABLE


def test_mutual_tls(start_server, certificates):
    c = certificates
    server = start_server(
        "--tls-cert", c.server_cert, "--tls-key", c.server_key, "--tls-client-ca", c.ca
    )
    assert_works(
        server.address, tls_ca_file=c.ca, tls_cert_file=c.client_cert, tls_key_file=c.client_key
    )
    assert failure_of(server.address, tls_ca_file=c.ca).code == grpc.StatusCode.UNAVAILABLE


def test_bad_tls_files_are_named(dead_address, certificates, tmp_path):
    (tmp_path / "empty.pem").touch()
    for options, complaint in (
        ({"tls_ca_file": tmp_path / "absent.pem"}, "absent.pem: No such file"),
        ({"tls_ca_file": tmp_path / "empty.pem"}, "empty.pem is not a PEM file"),
        ({"tls_cert_file": certificates.client_cert}, "tls_key_file"),
    ):
        with pytest.raises(Error, match=complaint):
            Client(dead_address, **options)


def test_tokens(start_server):
    address = start_server(env=TOKENS).address
    assert_works(address, token=f"{ADMIN}\n")
    with Client(address, token=READER) as reader:
        assert reader.decode("weather-anywhere", [0]).states.tolist() == [1]
    assert failure_of(address, token=READER).code == grpc.StatusCode.PERMISSION_DENIED
    assert failure_of(address, token="wrong").code == grpc.StatusCode.UNAUTHENTICATED
    assert failure_of(address).code == grpc.StatusCode.UNAUTHENTICATED


def test_a_token_leaves_the_host_in_clear_text_only_if_allowed(start_server):
    # Reaches our own server, by an address that is not a loopback one.
    address = f"0.0.0.0:{start_server(env=TOKENS).port}"
    with pytest.raises(Error, match="clear text") as failure:
        Client(address, token=ADMIN)
    assert ADMIN not in str(failure.value)
    assert_works(address, token=ADMIN, allow_cleartext_token=True)


def test_a_malformed_token_is_refused_without_being_shown(dead_address):
    with pytest.raises(Error) as failure:
        Client(dead_address, token="top\nsecret")
    assert "secret" not in str(failure.value)


def test_what_counts_as_loopback():
    local = ["localhost:1", "127.0.0.1:1", "127.8.9.1", "[::1]:1", "dns:///localhost:1", "unix:/s"]
    remote = [
        "localhost.example:1",
        "127.0.0.1.example:1",
        "[::]:1",
        "ipv4:127.0.0.1:1,192.0.2.1:1",
    ]
    remote += ["dns://192.0.2.1/localhost:1", "localhost:1@example", "dns:///example:1", ""]
    assert [address for address in local + remote if is_loopback(address)] == local


def test_loopback_bypasses_a_proxy(server, dead_address, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{dead_address}")
    for variable in ("no_proxy", "no_grpc_proxy", "grpc_proxy", "https_proxy"):
        monkeypatch.delenv(variable, raising=False)
    assert_works(server.address)


def test_an_absent_server_is_named(dead_address):
    error = failure_of(dead_address)
    assert error.retryable and f"no server answers at {dead_address}" in error.message


def test_a_timeout_ends_the_wait():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        error = failure_of(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
    assert error.code == grpc.StatusCode.DEADLINE_EXCEEDED
