"""`viterbi decode`: its options, its output formats, and live pipes."""

import json
import os
import pty
import select
import signal
import subprocess
from contextlib import contextmanager
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import models, programs, raw

USAGE, BAD_INPUT, NO_PATH, LIMIT = 2, 3, 5, 7
WEEK = "walk\nshop\nclean\n"
HOSTILE = ["<b>&\"'", "a\tb\nc\x1b[31m\\"]
MODELS = {
    "weather": models.WEATHER,
    "sticky": models.STICKY,
    "never": models.NEVER_MERGING,
    "gaussian": models.GAUSSIAN,
    "hostile": {**models.GAUSSIAN, "states": HOSTILE},
    "stuck": {
        "initial": [1, 0],
        "transitions": np.eye(2),
        "categorical": {"probabilities": np.eye(2)},
    },
    "islands": {
        "states": list("acgt"),
        "labels": ["weak", "strong one", "strong one", "weak"],
        "initial": [0.25] * 4,
        "transitions": [[0.25] * 4] * 4,
        "categorical": {
            "symbols": list("ACGT"),
            "missing_symbols": ["N"],
            "probabilities": np.eye(4),
        },
    },
}


@pytest.fixture(scope="module", autouse=True)
def _models(stubs):
    for name, model in MODELS.items():
        raw.register(stubs, f"decode-{name}", model)


@pytest.fixture
def decode(cli):
    return lambda model, text, *flags, **options: cli(
        "decode", f"decode-{model}", "-", *flags, input=text, **options
    )


@pytest.fixture
def jsonl(decode):
    def run(*arguments, **options):
        lines = decode(*arguments, "--format", "jsonl", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    return run


def rows(done):
    return [line.split("\t") for line in done.stdout.splitlines()]


def column(values):
    return "".join(f"{value}\n" for value in values)


def noisy_levels(steps):
    rng = np.random.default_rng(1)
    return np.round(
        np.repeat(rng.integers(2, size=steps // 50) * 3, 50) + rng.normal(size=steps), 2
    )


@contextmanager
def live(address, *arguments, **pipes):
    command = [programs.BIN / "viterbi", "--server", address, "decode", *map(str, arguments)]
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        **pipes,
    }
    with subprocess.Popen(command, env=programs.environment(), bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_line(process):
    assert select.select([process.stdout], [], [], 20)[0], "no output came"
    return process.stdout.readline().decode()


def test_tsv_names_the_states(decode):
    done = decode("weather", WEEK)
    assert (done.stdout, done.stderr) == ("step\tstate\n0\tSunny\n1\tRainy\n2\tRainy\n", "")


def test_jsonl_gives_a_line_per_sequence(jsonl):
    lines = jsonl("weather", "walk shop clean\nwalk\nclean clean\n", "--names")
    assert [line["states"] for line in lines] == [[1, 0, 0], [1], [0, 0]]
    assert lines[0]["names"] == ["Sunny", "Rainy", "Rainy"]
    assert [line["log_probability"] for line in lines] == pytest.approx(
        [-4.309520, -1.427116, -2.253795]
    )


def test_whole_sequence_options_combine(jsonl):
    [line] = jsonl("weather", WEEK, "--n-best", 3, "--confidence", "--posteriors", "--filtered")
    assert [path["states"] for path in line["paths"]] == [[1, 0, 0], [1, 1, 0], [0, 0, 0]]
    assert line["confidence"] == pytest.approx([0.768297, 0.624063, 0.863977], abs=1e-6)
    assert line["posteriors"][0] == pytest.approx([0.231703, 0.768297], abs=1e-6)
    assert line["filtered"][0] == pytest.approx([0.2, 0.8])
    assert line["log_likelihood"] == pytest.approx(-3.392872)


def test_tsv_lists_n_best_paths_one_after_another(decode):
    header, *body = rows(decode("weather", WEEK, "--n-best", 2, "--log-likelihood", "--confidence"))
    assert header == ["rank", "log_probability", "log_likelihood", "step", "state", "confidence"]
    assert [row[0] + row[4][0] for row in body] == ["1S", "1R", "1R", "2S", "2S", "2R"]
    assert list(map(float, body[3][1:3])) == pytest.approx([-4.751353, -3.392872])
    assert [row[5][:5] for row in body] == ["0.768", "0.624", "0.863", "", "", ""]


@pytest.mark.parametrize("stream", [[], ["--max-lag", 9]], ids=["whole", "stream"])
@pytest.mark.parametrize(
    "flags",
    [
        ["--constraint", "1=Sunny"],
        ["--constraint", "0:2=1", "--constraint", "2=0,Sunny"],
        ["--constraint-column", "known"],
    ],
)
def test_constraints_hold_steps_to_states(jsonl, flags, stream):
    [line] = jsonl(
        "weather", "did,known\nwalk,\nshop,Sunny\nclean,NA\n", "--columns", "did", *flags, *stream
    )
    assert (line["states"], line["log_probability"]) == ([1, 1, 0], pytest.approx(-4.751353))


@pytest.mark.parametrize("text", ["1=Snowy", "1", "2:1=0", "9=0"])
def test_a_bad_constraint_is_refused(decode, text):
    assert decode("weather", WEEK, "--constraint", text, check=False).returncode == BAD_INPUT


def test_max_lag_flags_what_it_forced(decode, jsonl):
    text = column([0, 1] * 10)
    done = decode("never", text, "--max-lag", 8)
    assert [row[2] for row in rows(done)[1:]] == ["forced"] * 12 + ["settled"] * 8
    assert "decided 12 step" in done.stderr
    assert jsonl("never", text, "--max-lag", 8)[0]["forced"] == list(range(12))


def test_a_streamed_file_equals_a_whole_one(decode, jsonl):
    values = noisy_levels(70_000)
    values[30_000:60_000] = np.nan
    text = "id,v\n" + "".join(f"r{step},{value}\n" for step, value in enumerate(values))
    flags = ["--carry", "id", "--filtered"]
    [whole] = jsonl("gaussian", text, *flags, "--log-likelihood")
    [streamed] = jsonl("gaussian", text, *flags)
    assert streamed["missing"] == [[30_000, 60_000]]
    assert streamed["columns"]["id"] == [f"r{step}" for step in range(len(values))]
    assert streamed["states"] == whole["states"]
    np.testing.assert_allclose(streamed["filtered"], whole["filtered"], atol=1e-9)

    table = rows(decode("gaussian", text, *flags, "--mark-missing"))[1:]
    assert [[row[1], int(row[2]), row[3], float(row[5])] for row in table] == [
        [f"r{step}", state, "01"[30_000 <= step < 60_000], streamed["filtered"][step][1]]
        for step, state in enumerate(whole["states"])
    ]
    plain = rows(decode("gaussian", text, "--columns", "v"))[1:]
    assert plain == [[str(step), str(state)] for step, state in enumerate(whole["states"])]


def test_runs_and_bed_go_by_label_and_bed_leaves_gaps_out(decode, jsonl):
    fasta = ">chr1 a\nATCGnnGA\n>chr2\nC\n"
    assert decode("islands", fasta, "--format", "bed", "--bin-size", 10, "--offset", 5).stdout == (
        "chr1\t5\t25\tweak\nchr1\t25\t45\tstrong_one\nchr1\t65\t75\tstrong_one\nchr1\t75\t85\tweak\n"
        "chr2\t5\t15\tstrong_one\n"
    )
    flags = ["--format", "bed", "--labels", "weak", "--chrom", "X", "--confidence"]
    assert decode("islands", ">r\nCAT\n", *flags).stdout == "X\t1\t3\tweak\t1000\n"
    assert decode("islands", fasta, *flags, check=False).returncode == BAD_INPUT
    assert rows(decode("islands", ">r\nATC\n", "--runs", "--carry", "symbol")) == [
        ["sequence", "first_step", "end_step", "symbol", "label"],
        ["r", "0", "2", "A", "weak"],
        ["r", "2", "3", "C", "strong one"],
    ]
    long_run = jsonl("islands", ">r\n" + "CG" * 200_000, "--runs")[0]["runs"]
    assert long_run == [{"first_step": 0, "end_step": 400_000, "label": "strong one"}]


@pytest.mark.parametrize("flags", [[], ["--confidence"], ["--max-lag", 9]])
def test_a_bad_sequence_fails_alone(decode, flags):
    done = decode("stuck", "0 0\n0 1 0\n0 x\n0\n", "--format", "jsonl", *flags, check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line.get("states") for line in lines] == [[0, 0], None, None, [0]]
    assert (lines[1]["code"], lines[1]["step"]) == ("FAILED_PRECONDITION", 1)
    assert "line 3" in lines[2]["error"]
    assert done.returncode == NO_PATH
    assert "2 of 4 sequences failed" in done.stderr


def test_a_late_failure_names_its_line_and_leaves_valid_json(decode):
    done = decode("stuck", "state\n" + "0\n" * 900_000 + "1\n", "--format", "jsonl", check=False)
    assert done.returncode == NO_PATH
    assert "line 900002" in done.stderr
    assert json.loads(done.stdout)["step"] == 900_000


def test_only_whole_sequence_options_are_bound_by_the_message_limit(start_server):
    server = start_server("--max-message-size", "64KiB")
    raw.register(server.stubs, "g", models.GAUSSIAN)
    text = column(noisy_levels(20_000))
    assert len(rows(server.cli("decode", "g", "-", input=text))) == 20_001
    done = server.cli("decode", "g", "-", "--confidence", input=text, check=False)
    assert done.returncode == LIMIT
    assert "--max-message-size" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--max-lag", 1, "--confidence"],
        ["--format", "bed", "--posteriors"],
        ["--bin-size", 2],
        ["--plot", "a.csv"],
        ["--n-best", 1001],
    ],
)
def test_flags_that_would_be_ignored_are_refused(decode, flags):
    assert decode("weather", WEEK, *flags, check=False).returncode == USAGE


def test_names_stay_text(decode, jsonl, tmp_path):
    text = 'n<a>me,v\n"x\ty",0\n\x07,9\n'
    done = decode("hostile", text, "--carry", 1, "--plot", tmp_path / "a.svg")
    assert rows(done)[1:] == [["0", r"x\ty", HOSTILE[0]], ["1", r"\x07", r"a\tb\nc\x1b[31m\\"]]
    labels = "\n".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert HOSTILE[0] in labels
    assert "n<a>me" in labels
    assert jsonl("hostile", text, "--names")[0]["names"] == HOSTILE


def test_the_plot_of_a_million_steps_is_small(cli, stubs, name, tmp_path):
    rng = np.random.default_rng(1)
    means = rng.normal(size=(20, 9))
    emission = {"means": means, "variances": np.ones_like(means)}
    raw.register(
        stubs,
        name,
        {"initial": [0.05] * 20, "transitions": [[0.05] * 20] * 20, "gaussian": emission},
    )
    np.save(tmp_path / "x.npy", rng.integers(-2, 3, size=(1_000_000, 9), dtype=np.int8))
    plot = tmp_path / "x.svg"
    cli("decode", name, tmp_path / "x.npy", "--plot", plot, stdout=subprocess.DEVNULL)
    assert plot.stat().st_size < 1_000_000
    assert "1000000 steps" in "".join(ElementTree.parse(plot).getroot().itertext())


def test_a_live_pipe_prints_states_as_they_settle(server):
    with live(server.address, "decode-gaussian", "-") as process:
        process.stdin.write(b"level\n")
        process.stdin.write(b"-9\n12\n")
        assert [read_line(process), read_line(process)] == ["step\tstate\n", "0\t0\n"]
        process.stdin.write(b"12\n")
        assert read_line(process) == "1\t1\n"
        process.stdin.write(b"oops\n")
        assert process.wait(20) == BAD_INPUT


def test_a_live_pipe_answers_each_line_of_tokens(server):
    with live(server.address, "decode-weather", "-", "--format", "jsonl") as process:
        for line, states in ((b"walk shop clean\n", [1, 0, 0]), (b"clean clean\n", [0, 0])):
            process.stdin.write(line)
            assert json.loads(read_line(process))["states"] == states


def test_a_provisional_state_may_change_and_filtered_rows_come_at_once(server):
    flags = ["--format", "jsonl", "--provisional", "--filtered"]
    with live(server.address, "decode-sticky", "-", *flags) as process:
        updates = []
        for symbol in b"00111":
            process.stdin.write(b"%c\n" % symbol)
            updates.append(json.loads(read_line(process)))
        process.stdin.close()
        last = json.loads(read_line(process))
    assert updates[2]["provisional"][-1] == 0
    assert [state for update in [*updates, last] for state in update["states"]] == [0, 0, 1, 1, 1]
    filtered = [row[1] for update in updates[:4] for row in update["filtered"]]
    assert filtered == pytest.approx([0.2, 0.080745, 0.440748, 0.767834], abs=1e-6)
    assert last["log_probability"] == pytest.approx(-4.427532)


def test_a_live_pipe_outlives_a_restart_of_the_server(start_server, tmp_path):
    (tmp_path / "g.json").write_text(json.dumps(models.GAUSSIAN))
    server = start_server("--models", tmp_path)
    before, after = column(noisy_levels(200)), column([1.4, 1.6, 3, 0])
    unbroken = server.cli("decode", "g", "-", input=before + after).stdout
    with live(server.address, "g", "-") as process:
        process.stdin.write(before.encode())
        first = read_line(process)
        server.kill()
        start_server("--models", tmp_path, "--listen", server.address)
        rest, _ = process.communicate(after.encode(), timeout=30)
    assert (process.returncode, first + rest.decode()) == (0, unbroken)


def test_a_live_pipe_may_be_quiet_for_longer_than_the_idle_timeout(start_server):
    server = start_server("--idle-timeout", "500ms")
    raw.register(server.stubs, "g", models.GAUSSIAN)
    with live(server.address, "g", "-", "--runs") as process:
        process.stdin.write(b"0\n0\n")
        server.wait_for_log("IDLE_TIMEOUT")
        output, _ = process.communicate(b"3\n3\n", timeout=30)
    assert (process.returncode, output.splitlines()[1:]) == (0, [b"0\t2\t0", b"2\t4\t1"])


def test_a_closed_pipe_is_quiet_and_a_full_disk_is_not(server, decode, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(500_000, np.uint8))
    with live(server.address, "decode-sticky", tmp_path / "x.npy") as process:
        read_line(process)
        process.stdout.close()
        assert (process.wait(20), process.stderr.read()) == (-signal.SIGPIPE, b"")
    with open("/dev/full", "w") as full:
        done = decode("weather", WEEK, stdout=full, check=False)
    assert (done.returncode, "cannot write" in done.stderr) == (1, True)


def test_a_terminal_shows_progress_and_the_score(server):
    screen, terminal = pty.openpty()

    def wait_for(text):
        shown = b""
        while text not in shown:
            assert select.select([screen], [], [], 20)[0], shown
            shown += os.read(screen, 4096)

    with live(server.address, "decode-weather", "-", stderr=terminal) as process:
        process.stdin.write(WEEK.encode())
        wait_for(b"/s")
        process.stdin.close()
        wait_for(b"3 steps, log probability -4.3095")
    os.close(screen)
    os.close(terminal)
