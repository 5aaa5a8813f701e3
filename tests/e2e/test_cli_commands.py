"""The CLI's model commands, connection flags and variables."""

import gzip
import json
import re
import socket

import pytest
from harness import models, programs

USAGE, BAD_INPUT, NOT_FOUND, UNAVAILABLE, DENIED = 2, 3, 4, 6, 9
WEATHER = json.dumps(models.WEATHER)


def test_a_model_is_registered_listed_shown_exported_and_deleted(cli, name, tmp_path):
    path = tmp_path / "weather.json.gz"
    path.write_bytes(gzip.compress(("\ufeff" + WEATHER).encode()))
    word, reference, digest = cli("register", name, path).stdout.split()
    assert (word, reference) == ("registered", f"{name}@1")
    assert cli("register", name, "-", input=WEATHER).stdout.startswith("unchanged")
    cli("register", name, "-", input=json.dumps(models.GAUSSIAN))

    assert re.search(rf"^{name} +2 +2 +gaussian", cli("list").stdout, re.MULTILINE)
    assert [line.split()[1] for line in cli("list", name).stdout.splitlines()] == [
        "VERSION",
        "1",
        "2",
    ]
    assert "3: walk, shop, clean" in cli("show", f"{name}@{digest}").stdout
    assert json.loads(cli("export", f"{name}@1").stdout) == models.WEATHER
    assert cli("decode", f"{name}@1", "-", input="walk").stdout.endswith("Sunny\n")

    assert cli("delete", f"{name}@{digest}").stdout == f"deleted 1 version of {name}\n"
    assert cli("show", f"{name}@1", check=False).returncode == NOT_FOUND
    cli("delete", name)
    assert cli("show", name, check=False).returncode == NOT_FOUND


@pytest.mark.parametrize("pin", ["@", "@latest", "@-1", "@1x"])
def test_a_mistyped_version_deletes_nothing(cli, name, pin):
    cli("register", name, "-", input=WEATHER)
    assert cli("delete", name + pin, check=False).returncode == BAD_INPUT
    cli("show", name)


def test_a_bad_model_file_is_named_with_its_fault(cli, name, tmp_path):
    path = tmp_path / "bad.json"
    assert "bad.json: No such file" in cli("register", name, path, check=False).stderr
    path.write_text(json.dumps({**models.WEATHER, "initial": [0.9, 0.9]}))
    done = cli("register", name, path, check=False)
    assert done.returncode == BAD_INPUT
    assert re.search("bad.json: .*initial", done.stderr)


def test_health_says_what_to_do_when_no_server_answers(cli):
    assert cli("health").stdout == "SERVING\n"
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        done = programs.run("viterbi", "health", "--server", address, check=False)
    assert done.returncode == UNAVAILABLE
    assert address in done.stderr
    assert "viterbi-server" in done.stderr


@pytest.mark.parametrize("command", [[], ["decode"], ["load"]])
def test_every_flag_has_a_variable(command):
    usage = programs.run("viterbi", *command, "--help").stdout
    flags = set(re.findall(r"^ {2,10}(?:-\w, *)?--([\w-]+)", usage, re.MULTILINE)) - {
        "help",
        "version",
    }
    assert flags
    assert {f"VITERBI_{flag.upper().replace('-', '_')}" for flag in flags} <= set(
        re.findall(r"VITERBI_\w+", usage)
    )


def test_variables_set_flags_and_flags_win(server, name):
    server.cli("register", name, "-", input=WEATHER)
    env = {"VITERBI_SERVER": server.address, "VITERBI_FORMAT": "jsonl", "VITERBI_CONFIDENCE": "1"}
    done = programs.run("viterbi", "decode", name, "-", input="walk", env=env)
    assert json.loads(done.stdout)["confidence"] == pytest.approx([0.8])
    done = programs.run("viterbi", "decode", name, "-", "--format", "tsv", input="walk", env=env)
    assert done.stdout.startswith("step\tstate\tconfidence\n")
    done = server.cli("decode", name, "-", env={"VITERBI_FORMAT": "jsonlines"}, check=False)
    assert done.returncode == USAGE


def test_mutual_tls_and_tokens(start_server, certificates, tmp_path):
    token = "a-token-for-this-test-only"
    (tmp_path / "token").write_text(token + "\n")
    server = start_server(
        *("--tls-cert", certificates.server_cert, "--tls-key", certificates.server_key),
        *("--tls-client-ca", certificates.ca, "--admin-token-file", tmp_path / "token"),
    )
    roots = ["--tls-ca", certificates.ca]
    mutual = [*roots, "--tls-cert", certificates.client_cert, "--tls-key", certificates.client_key]
    server.cli(*mutual, "--token-file", tmp_path / "token", "register", "w", "-", input=WEATHER)
    assert "Rainy" in server.cli("show", "w", *mutual, env={"VITERBI_TOKEN": token}).stdout
    assert server.cli(*mutual, "list", check=False).returncode == DENIED
    assert server.cli(*roots, "health", check=False).returncode == UNAVAILABLE


def test_a_mistyped_command_is_named(cli):
    done = cli("decod", "weather", check=False)
    assert done.returncode == USAGE
    assert '"decod" is not a command' in done.stderr


@pytest.mark.parametrize("words", [["--token", "s3cret", "health"], ["health", "--token=s3cret"]])
def test_a_token_given_as_a_flag_is_not_repeated(cli, words):
    done = cli(*words, check=False)
    assert done.returncode == USAGE
    assert "VITERBI_TOKEN" in done.stderr
    assert "s3cret" not in done.stderr
