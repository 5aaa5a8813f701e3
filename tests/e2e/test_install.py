"""What `cmake --install` gives is enough to build and run the example in docs/cpp-client.md."""

import re
import subprocess

import pytest
from harness.programs import BIN, ROOT

BUILD = BIN.parent


def shell(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def first_block(language):
    page = (ROOT / "docs/cpp-client.md").read_text()
    return re.search(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (BUILD / "cmake_install.cmake").exists():
        pytest.skip("TEST_BIN_DIR is not in a build folder")
    folder = tmp_path_factory.mktemp("install")
    shell("cmake", "--install", BUILD, "--prefix", folder / "first")
    # A package is unpacked somewhere other than where it was made.
    return (folder / "first").rename(folder / "moved")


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


def test_the_documented_example_prints_what_the_page_says(prefix, start_server, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(first_block("cmake"))
    (tmp_path / "main.cc").write_text(first_block("cpp"))
    build = tmp_path / "build"
    shell("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", build)
    assert shell(build / "forecast", start_server().address) == first_block("text")
