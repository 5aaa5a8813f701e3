"""What `cmake --install` gives. tests/manual builds a program against it."""

import re
import subprocess

import pytest
from harness.programs import BIN, ROOT

BUILD = BIN.parent


def shell(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("TEST_BIN_DIR is not in a build folder")
    folder = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_installs_the_two_programs_and_the_protos(prefix):
    programs = sorted((prefix / "bin").iterdir())
    assert [program.name for program in programs] == ["viterbi", "viterbi-server"]
    for program in programs:
        assert "--help" in shell(program, "--help")
    protos = {file.name for file in (prefix / "include/viterbi/v1").glob("*.proto")}
    assert protos == {file.name for file in (ROOT / "proto/viterbi/v1").iterdir()}


def test_public_headers_need_no_grpc(prefix):
    headers = list((prefix / "include").rglob("*.h"))
    assert headers
    assert not [header for header in headers if re.search('include ["<]grpc', header.read_text())]
