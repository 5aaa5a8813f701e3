"""`viterbi load`, on the real server and on one that misbehaves on cue."""

import itertools
import json
import os
import pty
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import grpc
import pytest
from harness import raw
from harness.models import GAUSSIAN_2D, NEVER_MERGING, WEATHER
from harness.programs import BIN, environment, run
from viterbi_client import proto

RPCS = ["decode", "batch", "stream"]
BOUND_MISSED = 8
CHAIN = {"initial": [0.5, 0.5], "transitions": [[0.9, 0.1], [0.2, 0.8]]}
TABLE = [[0.2, 0.8], [0.7, 0.3]]


def load(address, *arguments, status=0):
    flags = [] if "--duration" in arguments else ["--duration", "150ms"]
    flags += ["--format", "json"]
    done = run("viterbi", "--server", address, "load", *arguments, *flags, check=False)
    assert done.returncode == status, done.stderr
    return {**json.loads(done.stdout), "stderr": done.stderr}


@pytest.fixture
def weather(stubs, name):
    return raw.register(stubs, name, WEATHER).name


@pytest.fixture
def relay(stubs):
    """relay(meddle) gives the address of a proxy that calls meddle(reply, context) on each decode
    reply once the load test has its reference answers, of which there must be `references`."""
    proxies = []

    def start(meddle, references=64):
        count = itertools.count()

        def passed(reply, context):
            if next(count) >= references:
                meddle(reply, context)
            return reply.SerializeToString()

        def unary(rpc):
            request = getattr(proto, f"{rpc}Request").FromString
            return grpc.unary_unary_rpc_method_handler(
                lambda message, context: passed(getattr(stubs, rpc)(message), context), request
            )

        def untouched(rpc):
            return grpc.unary_unary_rpc_method_handler(
                lambda message, _: getattr(stubs, rpc)(message).SerializeToString()
            )

        def stream(messages, context):
            return (passed(reply, context) for reply in stubs.StreamingDecode(messages))

        decoding = {
            "Decode": unary("Decode"),
            "BatchDecode": unary("BatchDecode"),
            "Sample": untouched("Sample"),
            "StreamingDecode": grpc.stream_stream_rpc_method_handler(
                stream, proto.StreamingDecodeRequest.FromString
            ),
        }
        handlers = [
            grpc.method_handlers_generic_handler("viterbi.v1.DecodeService", decoding),
            grpc.method_handlers_generic_handler(
                "viterbi.v1.ModelService", {"GetModel": untouched("GetModel")}
            ),
        ]
        proxies.append(grpc.server(ThreadPoolExecutor(8), handlers))
        port = proxies[-1].add_insecure_port("127.0.0.1:0")
        proxies[-1].start()
        return f"127.0.0.1:{port}"

    yield start
    for proxy in proxies:
        proxy.stop(0).wait()


@pytest.mark.parametrize(("rpc", "steps"), [("decode", 20), ("batch", 100), ("stream", 4)])
def test_a_name_is_enough_for_every_rpc(server, weather, rpc, steps):
    flags = f"--rpc {rpc} --steps 20 --batch-size 5 --chunk-steps 4 --threads 2 --connections 2"
    report = load(server.address, weather, *flags.split(), "--max-error-rate", 0)
    assert report["requests"] == sum(bar["count"] for bar in report["histogram"]) > 0
    assert report["errors"] == 0
    assert report["steps_per_second"] / report["requests_per_second"] == pytest.approx(steps, 0.01)
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"]
    assert report["latency_ms"]["p99"] <= report["latency_ms"]["max"]


@pytest.mark.parametrize(
    "model",
    [
        GAUSSIAN_2D,
        NEVER_MERGING,
        {**WEATHER, "final": [0, 1]},
        {**WEATHER, "initial": [1, 0], "transitions": [[0.99, 0.01], [0, 1]], "final": [0, 1]},
        {**CHAIN, "scores": {"scale": "LOG"}},
        {**CHAIN, "scores": {"scale": "PROBABILITY"}},
        {**CHAIN, "poisson": {"rates": [1, 240]}},
        {**CHAIN, "gamma": {"shapes": [0.001, 3], "rates": [1, 2]}},
        {**CHAIN, "multinomial": {"probabilities": TABLE}},
    ],
)
def test_the_server_takes_the_samples_of_any_model(server, name, model):
    raw.register(server.stubs, name, model)
    for rpc in ["batch", "stream"]:
        flags = f"--rpc {rpc} --steps 12 --chunk-steps 1 --duration 30ms --warmup 0"
        assert load(server.address, name, *flags.split())["errors"] == 0


def test_sends_a_file(server, weather, tmp_path):
    (tmp_path / "days.txt").write_text("walk\nshop\nclean\n")
    report = load(server.address, weather, tmp_path / "days.txt")
    assert report["steps_per_second"] / report["requests_per_second"] == pytest.approx(3, 0.01)


@pytest.mark.parametrize("rpc", RPCS)
@pytest.mark.parametrize("spoiled", ["path", "score"])
def test_a_wrong_answer_fails_the_test(relay, weather, rpc, spoiled):
    def spoil(reply, _):
        result = {"decode": "result", "batch": "joined", "stream": ""}[rpc]
        result = getattr(reply, result, reply)
        if spoiled == "path":
            result.path.packed.packed = bytes(1 - state for state in result.path.packed.packed)
        elif rpc == "batch":
            result.log_probabilities.packed = bytes(len(result.log_probabilities.packed))
        elif result.log_probability:
            result.log_probability += 1e-4

    flags = ["--rpc", rpc, "--steps", 10, "--concurrency", 1, "--duration", "20ms"]
    report = load(relay(spoil), weather, *flags, status=BOUND_MISSED)
    assert report["wrong_answers"] > 0
    assert "answers were wrong" in report["stderr"]


@pytest.mark.parametrize("rpc", ["decode", "stream"])
def test_errors_are_counted_by_code_and_held_to_their_bound(relay, weather, rpc):
    turn = itertools.cycle([True, False, False])

    def refuse(_, context):
        if next(turn):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy")

    flags = [weather, "--rpc", rpc, "--no-check", "--concurrency", 1, "--warmup", 0]
    address = relay(refuse, references=0)
    report = load(address, *flags, "--max-error-rate", 0.1, status=BOUND_MISSED)
    assert report["errors_by_code"] == {"RESOURCE_EXHAUSTED": report["errors"]}
    assert report["errors"] == pytest.approx(report["requests"] / 3, abs=2)
    assert "--max-error-rate" in report["stderr"]


def test_an_open_loop_charges_a_slow_server_for_the_wait(relay, weather):
    address = relay(lambda *_: time.sleep(0.02), references=0)
    flags = "--no-check --concurrency 1 --rate 1000 --warmup 0 --duration 1s --max-p99 200ms"
    report = load(address, weather, *flags.split(), status=BOUND_MISSED)
    assert report["unsent"] > 300
    assert "--max-p99" in report["stderr"]


@pytest.mark.parametrize("rpc", ["decode", "stream"])
def test_ends_though_the_server_never_answers(relay, weather, rpc):
    def hang(_, context):
        while context.is_active():
            time.sleep(0.01)

    flags = ["--rpc", rpc, "--no-check", "--concurrency", 2, "--timeout", "2s"]
    report = load(relay(hang, references=0), weather, *flags, status=BOUND_MISSED)
    assert report["errors_by_code"] == {"DEADLINE_EXCEEDED": report["requests"]}
    assert report["latency_ms"]["p99"] is None


def test_every_address_gets_a_share(server, relay, weather):
    seen = []
    second = relay(lambda *_: seen.append(1), references=0)
    report = load(f"{server.address},{second}", weather, "--concurrency", 2, "--warmup", 0)
    assert 0 < len(seen) < report["requests"]


def test_a_sweep_draws_each_of_its_runs(server, weather, tmp_path):
    flags = ["--sweep", "--concurrency", 4, "--duration", "50ms", "--plot", tmp_path / "out.svg"]
    report = load(server.address, weather, *flags)
    assert [level["concurrency"] for level in report["sweep"]] == [1, 2, 4]
    assert len(ElementTree.parse(tmp_path / "out.svg").findall("{*}circle")) == 6


def test_a_plot_cannot_overwrite_a_data_file(cli, weather, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("walk\n")
    assert ".svg" in cli("load", weather, "--sweep", "--plot", data, check=False).stderr
    assert data.read_text() == "walk\n"


def test_shows_progress_on_a_terminal_and_reports_when_interrupted(server, weather):
    screen, terminal = pty.openpty()
    command = [BIN / "viterbi", "--server", server.address, "load", weather, "--duration", "60s"]
    with subprocess.Popen(
        [*command, "--warmup", "0"], stdout=subprocess.PIPE, stderr=terminal, env=environment()
    ) as process:
        os.close(terminal)
        shown = b""
        while b"requests/s" not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        text = process.communicate(timeout=30)[0].decode()
    os.close(screen)
    assert f"Decode on {weather}@1, 8 in flight" in text
    assert "####" in text


@pytest.mark.parametrize(
    "flag", ["--duration=10", "--rate=nan", "--rate=0", "--concurrency=0", "--max-error-rate=5"]
)
def test_a_bad_value_names_its_flag(cli, weather, flag):
    done = cli("load", weather, flag, check=False)
    assert done.returncode != 0
    assert flag.partition("=")[0] in done.stderr


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--rpc batch --batch-size 10000000", "--batch-size"),
        ("--rpc stream --steps 10000001 --chunk-steps 1 --no-check", "--chunk-steps"),
    ],
)
def test_a_workload_too_large_to_prepare_is_refused(cli, weather, flags, remedy):
    done = cli("load", weather, *flags.split(), check=False)
    assert done.returncode != 0
    assert remedy in done.stderr
