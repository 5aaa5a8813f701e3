"""The C++ client on real connections, through the CLI that is built on it."""

import json
import socket
import subprocess
import time

import numpy as np
import pytest
from harness import raw, sized
from harness.models import GAUSSIAN
from harness.programs import BIN, environment


@pytest.mark.parametrize("lag", [[], ["--max-lag", "1"]])
@pytest.mark.parametrize("upset", ["kill", "stop", "idle"])
def test_a_resumed_stream_gives_what_an_unbroken_one_does(start_server, tmp_path, upset, lag):
    (tmp_path / "feed.json").write_text(json.dumps(GAUSSIAN))
    flags = ["--models", tmp_path, *(["--idle-timeout", "500ms"] if upset == "idle" else [])]
    server = start_server(*flags)
    # Between the two means, so that steps stay unsettled across the breaks.
    lines = [f"{x}\n" for x in np.random.default_rng(1).normal(1.5, 0.5, 90)]
    decode = ["decode", "feed", "-", "--filtered", "--constraint", "28:33=1", *lag]
    unbroken = server.cli(*decode, input="".join(lines)).stdout

    command = [BIN / "viterbi", "--server", server.address, *decode]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(), **pipes) as live:
        seen = ""
        for first in (0, 30):
            live.stdin.writelines(lines[first : first + 30])
            live.stdin.flush()
            while seen.count("\n") < first + 5:
                seen += live.stdout.readline() or pytest.fail("the stream ended")
            if upset == "idle":
                time.sleep(1)
            else:
                getattr(server, upset)()
                server = start_server(*flags, "--listen", server.address)
        live.stdin.writelines(lines[60:])
        live.stdin.close()
        seen += live.stdout.read()
    assert live.returncode == 0
    assert seen == unbroken


def test_a_stream_goes_on_after_its_reader_stalls_past_the_idle_timeout(start_server, tmp_path):
    server = start_server("--idle-timeout", "500ms")
    states, steps = 256, 24_000
    raw.register(server.stubs, "wide", sized.dense(states))
    # All of the input fits in the server's window, while its 47 MiB of replies fit in nobody's.
    (tmp_path / "steps").write_text("0\n" * steps)
    command = [BIN / "viterbi", "--server", server.address, "decode", "wide", tmp_path / "steps"]
    with subprocess.Popen(
        [*command, "--filtered"], env=environment(), stdout=subprocess.PIPE
    ) as live:
        server.wait_for_log("left a reply unread")
        rows = [line.partition(b"\t")[0] for line in live.stdout]
    assert live.returncode == 0
    assert list(map(int, rows[1:])) == list(range(steps))


def test_loopback_ignores_a_proxy(cli):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": url, "grpc_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        cli("--timeout", "5s", "health", env=settings)
