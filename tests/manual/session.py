"""Runs blocks one after another, as a reader would in one terminal.

The pages use fixed ports, so each session has a network of its own, where it can reach no server
but those that it starts. Its processes end with it.
"""

import doctest
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness.programs import BIN, ROOT, environment

PRELUDE = """
set -euo pipefail
ip link set lo up
await_server() {
  until (: <"/dev/tcp/127.0.0.1/${1:-50051}") 2>/dev/null; do kill -0 $!; sleep 0.02; done
}
serve() { viterbi-server "$@" & await_server; }
stop_servers() { kill -KILL $(jobs -p); wait; }
"""
SOURCE_FILES = {"cmake": "CMakeLists.txt", "cpp": "main.cc"}
# Each Python block sees the names of those before it, and has an output file of its own.
PYTHON_DRIVER = """
import sys
names = {}
for path in sys.argv[1:]:
    with open(path + ".out", "w") as sys.stdout:
        exec(compile(open(path).read(), path, "exec"), names)
sys.stdout = sys.__stdout__
"""


def isolation():
    """The command that makes the namespaces. Without privileges, it needs one for users too."""
    for extra in ([], ["--map-root-user"]):
        command = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", *extra]
        probe = subprocess.run([*command, "true"], capture_output=True, text=True)
        if probe.returncode == 0:
            return command
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    give_up(f"the pages' ports need a network namespace: {probe.stderr}")


def patiently(code):
    """A reader waits for a server to start, and stops one that holds the terminal."""
    lines = re.split(r"(?<!\\)\n", code)
    for i, line in enumerate(lines):
        if line.startswith("viterbi-server") and "&" in line:
            lines[i] = f"{line}\nawait_server"
        elif line.startswith("viterbi-server"):
            lines[i] = f"(exec {line}\n) & await_server; stop_servers"
    return "\n".join(lines)


def script_for(steps, files):
    script, python_files = [PRELUDE], []
    for i, ((block, rule), file) in enumerate(zip(steps, files, strict=True)):
        file.write_text(block.code)
        script += [f"echo '# {block.place}' >&2", rule.before]
        if block.language == "sh":
            # `set -e` overlooks a failure to the left of `&&`.
            script.append(f"{{ {patiently(block.code)}\n}} >{file}.out\n(($? == 0))")
        elif block.language == "json":
            script.append(f"viterbi register documented {file}")
        elif block.language == "python":
            python_files.append(str(file))
            if i + 1 == len(steps) or steps[i + 1][0].language != "python":
                script.append(f"python -c '{PYTHON_DRIVER}' {' '.join(python_files)}")
        else:
            script.append(f"cp {file} {SOURCE_FILES[block.language]}")
        script.append(rule.after)
    return "\n".join(script)


def matches(shown, actual):
    """In what a page shows, "..." stands for any text, and JSON's numbers may be rounded."""
    if isinstance(shown, dict):
        return shown.keys() == actual.keys() and all(matches(shown[k], actual[k]) for k in shown)
    if isinstance(shown, str):
        return doctest.OutputChecker().check_output(shown, actual, doctest.ELLIPSIS)
    return shown == pytest.approx(actual, rel=1e-5)


def run_session(steps, scratch, env=None):
    """Runs (block, rule) pairs in a folder that has the checkout's `examples` and `build`."""
    folder = scratch / "checkout"
    folder.mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    (folder / "build").symlink_to(BIN.parent)
    files = [scratch / f"block-{i}" for i in range(len(steps))]
    path = f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
    done = subprocess.run(
        [*isolation(), "bash", "-c", script_for(steps, files)],
        cwd=folder,
        env=environment({"PATH": path, "HOME": str(scratch), "ROOT": str(ROOT), **(env or {})}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stdout
    for (block, _), file in zip(steps, files, strict=True):
        if block.shown:
            read = json.loads if block.shown_as_json else str
            actual = Path(f"{file}.out").read_text()
            assert matches(read(block.shown), read(actual)), f"{block.place} prints:\n{actual}"
