"""Builds the Dockerfile with buildah, which needs no Docker engine and no registry, and runs it."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import grpc
import pytest
from harness.models import WEATHER
from harness.postgres import eventually
from harness.programs import ROOT
from viterbi_client import Client, Error

# Kept between runs, for the base image.
STORAGE = ROOT / ".tools/containers"
BUILDAH = ["buildah", "--storage-driver=vfs", f"--root={STORAGE}", f"--runroot={STORAGE}/run"]


def buildah(*arguments, check=True):
    command = [*BUILDAH, *arguments]
    return subprocess.run(command, check=check, stdout=subprocess.PIPE, text=True).stdout.strip()


def make_base_image(name, tree):
    subprocess.run(["debootstrap", "--variant=minbase", "bookworm", tree], check=True)
    shutil.rmtree(tree / "var/cache/apt/archives")
    container = buildah("from", "scratch")
    buildah("add", container, tree, "/")
    buildah("commit", "--rm", container, name)
    shutil.rmtree(tree)


@pytest.fixture
def container(tmp_path):
    base = re.search(r"FROM (\S+)", (ROOT / "Dockerfile").read_text())[1]
    if not buildah("images", "--quiet", base, check=False):
        make_base_image(base, tmp_path / "base")
    # Docker's format, since OCI's has no health check.
    flags = ["--isolation=chroot", "--pull-never", "--format=docker", "--tag=viterbi"]
    subprocess.run([*BUILDAH, "build", *flags, ROOT], check=True)
    print(buildah("images", "--format", "{{.Name}}: {{.Size}}"))
    container = buildah("from", "--pull-never", "viterbi")
    yield container
    buildah("rm", container)
    buildah("rmi", "viterbi")


def test_the_image_decodes_and_keeps_models_but_never_starts_open(container, spawn, free_port):
    config = json.loads(buildah("inspect", container))["Docker"]["config"]
    variables = dict(variable.split("=", 1) for variable in config["Env"])
    port = free_port()
    root = Path(buildah("mount", container))

    def inside(*command, host="127.0.0.1", **settings):
        settings["VITERBI_LISTEN"] = f"{host}:{port}"
        flags = [f"--env={name}={value}" for name, value in settings.items()]
        return [*BUILDAH, "run", "--isolation=chroot", *flags, container, "--", *command]

    def output(command):
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def is_healthy():
        return output(inside(*config["Healthcheck"]["Test"][1:])).returncode == 0

    def serve():
        tokens = {"VITERBI_TOKEN": "may-decode", "VITERBI_ADMIN_TOKEN": "may-change"}
        # buildah does not pass SIGTERM on. The container shares this machine's process ids.
        note_id = ["sh", "-c", 'echo $$ >/data/pid; exec "$@"', "sh"]
        process = spawn(*inside(*note_id, *config["Entrypoint"], **tokens))
        eventually(is_healthy)
        return process

    def stop(process):
        server = int(output(inside("cat", "/data/pid")).stdout)
        assert Path(f"/proc/{server}").stat().st_uid == 10001
        os.kill(server, signal.SIGTERM)
        assert process.wait(30) == 0

    assert output(inside("id", "-u")).stdout.strip() == "10001"
    default_host = variables["VITERBI_LISTEN"].rpartition(":")[0]
    refused = output(inside(*config["Entrypoint"], host=default_host))
    assert refused.returncode != 0
    assert "--allow-unauthenticated" in refused.stderr
    assert not is_healthy()

    address = f"127.0.0.1:{port}"
    process = serve()
    Client(address, token="may-change").register("weather", WEATHER)
    with pytest.raises(Error) as failure:
        Client(address).decode("weather", ["walk"])
    assert failure.value.code == grpc.StatusCode.UNAUTHENTICATED
    stop(process)

    process = serve()
    result = Client(address, token="may-decode").decode("weather", ["walk", "shop", "clean"])
    assert result.states.tolist() == [1, 0, 0]
    stop(process)
    # It wrote nothing outside the volume, so the root can be read-only.
    assert output(["find", root, "-uid", "10001"]).stdout.split() == [str(root / "data")]
