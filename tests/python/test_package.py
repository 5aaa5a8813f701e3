"""The package as it is shipped."""

import subprocess
import sys
import zipfile

from harness.programs import ROOT, environment

USE = """
import sys, viterbi_client
from google.protobuf import descriptor_pb2, descriptor_pool

# The user's own stubs, from another release of the protos, must not collide with ours.
theirs = descriptor_pb2.FileDescriptorProto(name="viterbi/v1/array.proto", package="viterbi.v1")
theirs.message_type.add(name="Array")
descriptor_pool.Default().Add(theirs)

client = viterbi_client.Client(sys.argv[1])
model = {"initial": [0, 1], "transitions": [[1, 0]] * 2, "scores": {"scale": "LOG"}}
client.register("shipped", model)
print(viterbi_client.__file__, client.decode("shipped", [[0, 0]] * 2).states)
print({"hmmlearn", "pandas", "scipy"} & sys.modules.keys())
"""


def python(*arguments, **options):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def test_a_wheel_built_from_the_sdist_works_outside_the_checkout(server, tmp_path):
    python("-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path, cwd=ROOT / "client/python")
    subprocess.run(["tar", "-xf", *tmp_path.glob("*.tar.gz"), "-C", tmp_path], check=True)
    (project,) = tmp_path.glob("*/pyproject.toml")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=project.parent)
    site = tmp_path / "site"
    with zipfile.ZipFile(*tmp_path.glob("*.whl")) as wheel:
        wheel.extractall(site)

    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == [
        "viterbi_client"
    ]
    output = python(
        "-c", USE, server.address, cwd=tmp_path, env=environment({"PYTHONPATH": str(site)})
    )
    assert output == f"{site}/viterbi_client/__init__.py [1 0]\nset()\n"
