"""The C++ client on real connections, through the CLI that is built on it."""

import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.models import GAUSSIAN, STICKY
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
    (tmp_path / "feed.json").write_text(json.dumps(STICKY))
    server = start_server("--models", tmp_path, "--idle-timeout", "500ms")
    command = [BIN / "viterbi", "--server", server.address, "decode", "feed", "-", "--filtered"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

    def feed():
        steps = 0
        with live.stdin:
            while "IDLE_TIMEOUT" not in server.log:
                steps += live.stdin.write(b"0\n" * 50_000) // 2
        return steps

    with (
        ThreadPoolExecutor() as pool,
        subprocess.Popen(command, env=environment(), **pipes) as live,
    ):
        fed = pool.submit(feed)
        # The transport's windows decide whether the replies back up or the input dries up first.
        server.wait_for_log("IDLE_TIMEOUT")
        steps = [int(line.partition(b"\t")[0]) for line in live.stdout.readlines()[1:]]
    assert live.returncode == 0
    assert np.array_equal(steps, np.arange(fed.result()))


def test_loopback_ignores_a_proxy(cli):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        settings = {"http_proxy": url, "grpc_proxy": url, "no_proxy": "", "no_grpc_proxy": ""}
        cli("--timeout", "5s", "health", env=settings)
