"""Only the right callers get in."""

import shutil
import socket
import time

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from harness import raw
from harness.certificates import Certificates
from harness.models import STICKY
from harness.programs import run
from harness.serving import TINY, decodes_tiny, failure, wait_until
from viterbi_client import proto

TOKENS = {"VITERBI_TOKEN": "decode-secret", "VITERBI_ADMIN_TOKEN": "admin-secret"}


def bearer(token):
    return {"metadata": [("authorization", f"Bearer {token}")]}


def refusal_to_start(*flags, listen="127.0.0.1:0", env=None):
    done = run(
        "viterbi-server", "--store", "memory", "--listen", listen, *flags, check=False, env=env
    )
    assert done.returncode == 1
    return done.stderr


def refusal_to_expose(*flags, listen="0.0.0.0:0", env=None):
    """A missing folder ends any start that passes the check, before a port is opened."""
    return refusal_to_start("--models", "/no/such/folder", *flags, listen=listen, env=env)


def connects(server, credentials):
    try:
        proto.Stubs(server.channel(credentials)).ListModels(proto.ListModelsRequest(), timeout=20)
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.UNAVAILABLE
        return False
    return True


def tls_flags(certificates):
    return ["--tls-cert", certificates.server_cert, "--tls-key", certificates.server_key]


def test_one_token_decodes_and_the_other_also_changes_models(start_server):
    server = start_server("--log-level", "debug", env=TOKENS)
    stubs = server.stubs
    user, admin = bearer("decode-secret"), bearer("admin-secret")
    raw.register(stubs, "sticky", STICKY, **admin)
    assert decodes_tiny(stubs, **user)
    assert decodes_tiny(stubs, **admin)
    assert stubs.GetModel(proto.GetModelRequest(name="sticky"), **user).info.version == 1

    delete = proto.DeleteModelRequest(name="sticky")
    for error in (
        failure(raw.register, stubs, "sticky", STICKY, **user),
        failure(stubs.DeleteModel, delete, **user),
    ):
        assert error.code == grpc.StatusCode.PERMISSION_DENIED.value[0]
    for wrong in ("decode-secre", "decode-secret2", "DECODE-SECRET"):
        assert failure(stubs.Decode, TINY, **bearer(wrong)).reason == "BAD_TOKEN"
    assert stubs.DeleteModel(delete, **admin).deleted_count == 1
    assert server.stop() == 0
    assert "BAD_TOKEN" in server.log
    assert "secre" not in server.log.lower()


def test_only_health_answers_without_a_token(start_server):
    server = start_server(env={"VITERBI_ADMIN_TOKEN": "admin-secret"})
    channel = server.channel()
    assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    files = {proto.DecodeRequest.DESCRIPTOR.file, proto.ListModelsRequest.DESCRIPTOR.file}
    services = [service for file in files for service in file.services_by_name.values()]
    paths = [f"/{each.full_name}/{method.name}" for each in services for method in each.methods]
    for version in ("v1", "v1alpha"):
        paths.append(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")
    assert len(paths) >= 10
    for path in paths:
        # With no message sent: a call is turned away before anything is read.
        error = failure(next, channel.stream_stream(path)(iter([])))
        assert (error.code, error.reason) == (grpc.StatusCode.UNAUTHENTICATED.value[0], "NO_TOKEN")


def test_a_token_file_may_hold_several_and_come_from_windows(start_server, tmp_path):
    (tmp_path / "admin").write_bytes(b"\xef\xbb\xbfold \r\n\r\nnew\r\n")
    stubs = start_server("--admin-token-file", tmp_path / "admin").stubs
    raw.register(stubs, "sticky", STICKY, **bearer("old"))
    assert decodes_tiny(stubs, metadata=[("authorization", "bearer new")])
    assert failure(stubs.Decode, TINY, **bearer("")).code == 16


def test_a_token_file_takes_effect_as_it_changes(start_server, tmp_path):
    file = tmp_path / "admin"
    file.write_text("old\n")
    server = start_server("--admin-token-file", file)
    stubs = server.stubs
    raw.register(stubs, "sticky", STICKY, **bearer("old"))

    file.write_text("new\nspare\n")
    server.wait_for_log('loaded the tokens.*count="2"')
    assert decodes_tiny(stubs, **bearer("new"))
    assert failure(stubs.Decode, TINY, **bearer("old")).reason == "BAD_TOKEN"

    file.write_text("Bearer secret\n")
    server.wait_for_log("keeping the earlier tokens.*line 1")
    assert decodes_tiny(stubs, **bearer("new"))
    assert "secret" not in server.log

    file.write_text("new\nh")
    server.wait_for_log("keeping the earlier tokens.*half written")
    assert failure(stubs.Decode, TINY, **bearer("h")).reason == "BAD_TOKEN"

    file.write_text("leaver\nnew\n")
    wait_until(lambda: stubs.Decode.future(TINY, **bearer("leaver")).exception() is None)
    file.write_text("new")
    wait_until(lambda: stubs.Decode.future(TINY, **bearer("leaver")).exception() is not None)

    file.write_text("#alice\n# new\nsixteen-letters!")
    wait_until(lambda: stubs.Decode.future(TINY, **bearer("sixteen-letters!")).exception() is None)
    for comment in "#alice", "new":
        assert failure(stubs.Decode, TINY, **bearer(comment)).reason == "BAD_TOKEN"

    file.write_text("")
    server.wait_for_log('loaded the tokens.*count="0"')
    assert failure(stubs.Decode, TINY, **bearer("new")).reason == "BAD_TOKEN"
    assert failure(stubs.Decode, TINY).reason == "NO_TOKEN"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b" \n", "holds no token"),
        (b"fine\nBearer secret\n", "line 2"),
        ("secret".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unusable_token_file_stops_the_start(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "token").write_bytes(content)
    log = refusal_to_start("--token-file", tmp_path / "token")
    assert "--token-file" in log
    assert cause in log
    assert "secret" not in log


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("--token secret", "--token"),
        ("--admin-token=secret", "--admin-token"),
        ("postgresql://user:secret@/models", "follows no flag"),
    ],
)
def test_a_misplaced_secret_is_not_echoed(arguments, named):
    fixed = ["--store", "memory", "--listen", "127.0.0.1:0"]
    done = run("viterbi-server", *fixed, *arguments.split(), check=False)
    assert done.returncode == 2
    assert named in done.stderr
    assert "secret" not in done.stdout + done.stderr


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0"])
def test_it_will_not_listen_beyond_loopback_unauthenticated(certificates, listen):
    for flags, env in [
        ([], None),
        ([], {"VITERBI_TOKEN": "", "VITERBI_ALLOW_UNAUTHENTICATED": "false"}),
        (tls_flags(certificates), None),
    ]:
        assert "--allow-unauthenticated" in refusal_to_expose(*flags, listen=listen, env=env)


def test_authentication_or_consent_passes_that_check(certificates):
    for flags, env in [
        (["--allow-unauthenticated"], None),
        ([], TOKENS),
        ([*tls_flags(certificates), "--tls-client-ca", certificates.ca], None),
    ]:
        log = refusal_to_expose(*flags, env=env)
        assert "/no/such/folder" in log
        assert "refusing" not in log


def test_mutual_tls_lets_in_only_clients_of_its_authority(start_server, certificates, tmp_path):
    server = start_server(*tls_flags(certificates), "--tls-client-ca", certificates.ca)
    other = Certificates(tmp_path)
    stranger = grpc.ssl_channel_credentials(
        *(file.read_bytes() for file in (certificates.ca, other.client_key, other.client_cert))
    )
    assert connects(server, certificates.credentials(mutual=True))
    assert not connects(server, certificates.credentials())
    assert not connects(server, stranger)
    assert not connects(server, None)


def test_certificates_are_reloaded_and_a_half_written_renewal_is_harmless(
    start_server, certificates, tmp_path
):
    renewed = Certificates(tmp_path)
    certificate = shutil.copy(certificates.server_cert, tmp_path / "live.crt")
    key = shutil.copy(certificates.server_key, tmp_path / "live.key")
    server = start_server("--tls-cert", certificate, "--tls-key", key)
    earlier = proto.Stubs(server.channel(certificates.credentials()))
    raw.register(earlier, "sticky", STICKY)

    shutil.copy(renewed.server_cert, certificate)
    server.wait_for_log("keeping the earlier TLS certificates.*is not the key of")
    # For longer than a change takes to have an effect.
    until = time.monotonic() + 1.5
    while time.monotonic() < until:
        assert connects(server, certificates.credentials())

    shutil.copy(renewed.server_key, key)
    wait_until(lambda: connects(server, renewed.credentials()))
    assert not connects(server, certificates.credentials())
    assert decodes_tiny(earlier)


def test_a_changed_client_authority_replaces_the_old_one(start_server, certificates, tmp_path):
    authority = shutil.copy(certificates.ca, tmp_path / "live-ca.crt")
    server = start_server(*tls_flags(certificates), "--tls-client-ca", authority)
    other = Certificates(tmp_path)
    newcomer = grpc.ssl_channel_credentials(
        *(file.read_bytes() for file in (certificates.ca, other.client_key, other.client_cert))
    )
    assert not connects(server, newcomer)
    shutil.copy(other.ca, authority)
    wait_until(lambda: connects(server, newcomer))
    assert not connects(server, certificates.credentials(mutual=True))


def test_unusable_certificates_stop_the_start(certificates):
    for certificate, key, cause in [
        (certificates.server_key, certificates.server_key, "no PEM certificate"),
        (certificates.server_cert, certificates.server_cert, "no unencrypted PEM private key"),
        (certificates.server_cert, certificates.client_key, "is not the key of"),
        (certificates.ca.parent, certificates.server_key, "Is a directory"),
    ]:
        assert cause in refusal_to_start("--tls-cert", certificate, "--tls-key", key)


def test_a_rival_on_any_address_of_the_host_stops_the_start():
    for family, *_, address in socket.getaddrinfo("localhost", 0, type=socket.SOCK_STREAM):
        with socket.create_server(address[:2], family=family) as rival:
            log = refusal_to_start(listen=f"localhost:{rival.getsockname()[1]}")
        assert "Address already in use" in log
