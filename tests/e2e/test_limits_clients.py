"""The CLI's and the Python client's own limits, at their values and one past them."""

import json

import numpy as np
import pytest
from harness import raw
from harness.caps import MIB
from harness.models import GAUSSIAN_2D, STICKY
from viterbi_client import Client, Error

WORDS = {
    **STICKY,
    "categorical": {**STICKY["categorical"], "symbols": ["ab", "cd"], "unknown_symbol": "cd"},
}


def token_of(size):
    return WORDS, f"ab {'x' * size} ab\n", ["--input-format", "tokens"]


def line_of(size):
    return GAUSSIAN_2D, f"x,y,note\n1,2,a\n{'1,2,'.ljust(size, 'a')}\n1,2,a\n", []


def quoted_cell_of(size):
    """`size` counts the lines before the one that closes the quote."""
    lines = '1,2,"'.ljust(1023, "a") + "\n" + ("a" * 1023 + "\n") * 1022
    return GAUSSIAN_2D, f'x,y,note\n1,2,a\n{lines.ljust(size - 1, "a")}\n"\n1,2,a\n', []


@pytest.mark.parametrize(
    ("make", "limit", "words"),
    [
        (token_of, 4096, "line 1: a token is longer than 4096 bytes"),
        (line_of, 64 * MIB, "line 3: longer than 64 MiB"),
        (quoted_cell_of, MIB, "line 3: a quote is not closed within 1 MiB"),
    ],
)
def test_a_file_may_reach_a_limit_and_not_pass_it(cli, stubs, name, tmp_path, make, limit, words):
    def decode(size):
        model, text, flags = make(size)
        raw.register(stubs, name, model)
        (tmp_path / "input").write_text(text)
        return cli("decode", name, tmp_path / "input", "--format", "jsonl", *flags, check=False)

    at_limit = decode(limit)
    assert at_limit.returncode == 0, at_limit.stderr
    assert len(json.loads(at_limit.stdout)["states"]) == 3
    past = decode(limit + 1)
    assert past.returncode != 0
    assert words in past.stderr


@pytest.mark.parametrize(
    ("command", "flag", "limit"),
    [
        ("decode", "--n-best", 1000),
        ("decode", "--max-lag", 2**60),
        ("decode --format bed", "--bin-size", 10**9),
        ("decode --format bed", "--offset", 2**60),
        ("load --duration 100ms", "--threads", 256),
    ],
)
def test_a_flag_may_reach_its_limit_and_not_pass_it(cli, stubs, name, command, flag, limit):
    raw.register(stubs, name, STICKY)
    verb, *flags = command.split()
    steps = "0\n1\n" * 5
    assert cli(verb, name, "-", *flags, flag, limit, input=steps).stdout
    past = cli(verb, name, "-", *flags, flag, limit + 1, input=steps, check=False)
    assert past.returncode == 2
    assert flag in past.stderr
    assert str(limit) in past.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--rpc batch --batch-size 1000 --steps 250001", "limit is 250000000"),
        ("--steps 250000001", "250000000"),
        ("--rpc stream --chunk-steps 1 --steps 10000001", "10000000 chunks"),
    ],
)
def test_a_load_test_too_large_to_prepare_is_refused(cli, stubs, name, flags, words):
    raw.register(stubs, name, STICKY)
    done = cli("load", name, *flags.split(), check=False)
    assert done.returncode != 0
    assert words in done.stderr


def test_clients_send_a_model_of_up_to_the_servers_limit(start_server, tmp_path):
    limit = 20_000
    server = start_server("--max-message-size", limit)
    file = tmp_path / "model.json"
    # The name, and the two fields' tags and lengths.
    envelope = 7
    with Client(server.address) as client:
        file.write_text(f"{json.dumps(STICKY)}\n".rjust(limit - envelope))
        assert client.register("m", file).version == 1
        assert "unchanged" in server.cli("register", "m", file).stdout

        file.write_text(f"{json.dumps(STICKY)}\n".rjust(limit - envelope + 1))
        with pytest.raises(Error, match=r"20,001 bytes.*--max-message-size"):
            client.register("m", file)
        assert "--max-message-size" in server.cli("register", "m", file, check=False).stderr


def test_clients_decode_every_length_around_the_servers_limit(start_server):
    server = start_server("--max-message-size", 2000)
    raw.register(server.stubs, "m", STICKY)
    with Client(server.address) as client:
        for steps in range(1500, 2050, 7):
            ones = np.ones(steps, np.uint8)
            assert np.array_equal(client.decode("m", ones).states, ones)
    for steps in range(1500, 2050, 107):
        done = server.cli("decode", "m", "-", "--format", "jsonl", input="1\n" * steps)
        assert json.loads(done.stdout)["states"] == [1] * steps
