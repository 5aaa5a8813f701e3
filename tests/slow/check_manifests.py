"""deploy/'s Compose file and Kubernetes manifests, read by the real programs."""

import json
import os
import secrets
import shutil
import subprocess

import pytest
from harness.postgres import eventually
from harness.programs import ROOT, environment

TOKENS = "VITERBI_TOKEN=one\nVITERBI_ADMIN_TOKEN=two\n"


@pytest.fixture
def deploy(tmp_path):
    """A copy without the developer's own secrets."""
    return shutil.copytree(
        ROOT / "deploy", tmp_path / "deploy", ignore=shutil.ignore_patterns("*.env")
    )


def test_compose_needs_tokens_and_publishes_only_on_loopback(deploy):
    def config(*flags):
        command = ["docker-compose", *flags, "config", "--format", "json"]
        return subprocess.run(
            command, cwd=deploy, env=environment(), capture_output=True, text=True
        )

    assert "in deploy/.env" in config().stderr
    (deploy / ".env").write_text(TOKENS)
    assert list(json.loads(config().stdout)["services"]) == ["server"]
    services = json.loads(config("--profile", "cluster").stdout)["services"]
    assert set(services) == {"server", "replica", "postgres", "proxy", "prometheus"}
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.fixture
def kubectl(spawn, free_port, certificates, tmp_path):
    """Runs kubectl against an API server of its own."""
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    spawn(
        *("etcd", "--data-dir", tmp_path / "etcd", "--initial-cluster", f"default={peer}"),
        *("--listen-client-urls", etcd, "--advertise-client-urls", etcd),
        *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
    )
    token = secrets.token_hex()
    (tmp_path / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    account_key = tmp_path / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", account_key], check=True)
    port = free_port()
    spawn(
        "kube-apiserver",
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={certificates.server_cert}",
        f"--tls-private-key-file={certificates.server_key}",
        f"--token-auth-file={tmp_path / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--service-account-issuer=test",
        f"--service-account-key-file={account_key}",
        f"--service-account-signing-key-file={account_key}",
        "--service-cluster-ip-range=10.96.0.0/24",
    )

    def run(*arguments, **options):
        connection = [f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        connection += [f"--certificate-authority={certificates.ca}", f"--kubeconfig={os.devnull}"]
        command = ["kubectl", *connection, f"--cache-dir={tmp_path / 'cache'}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, **options)

    eventually(lambda: run("get", "--raw", "/readyz").returncode == 0, timeout=60)
    return run


def test_the_manifests_pass_a_server_side_dry_run(deploy, kubectl):
    folder = deploy / "kubernetes"
    (folder / "secrets.env").write_text(TOKENS + "VITERBI_STORE=postgresql://database/viterbi\n")
    # A dry run does not create it, and its labels switch on the pod security checks.
    assert kubectl("apply", "-f", folder / "namespace.yaml").returncode == 0
    manifests = kubectl("kustomize", folder).stdout

    def dry_run(text):
        flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
        return kubectl("apply", *flags, "-f", "-", input=text)

    passed = dry_run(manifests)
    assert passed.returncode == 0, passed.stderr
    print(passed.stdout)
    assert "unknown field" in dry_run(manifests.replace("readinessProbe", "readyProbe")).stderr
    assert "PodSecurity" in dry_run(manifests.replace("runAsNonRoot: true", "")).stderr
