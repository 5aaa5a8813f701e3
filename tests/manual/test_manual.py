"""Every command and snippet in the manual runs as written, and prints what its page shows."""

import re

import pytest
from harness.programs import ROOT, run

from manual.blocks import PAGES, Block
from manual.rules import Rule, steps_of
from manual.session import run_session


@pytest.mark.parametrize("page", PAGES)
def test_the_quick_blocks_run_as_written(page, tmp_path):
    run_session(steps_of(page, slow=False), tmp_path)


@pytest.mark.parametrize(
    "block",
    [
        Block("fails early", "sh", "false\ntrue\n"),
        Block("fails in a chain", "sh", "false && true\n"),
        Block("prints something else", "sh", "echo 1\n", "2\n"),
        Block("has another number", "sh", "echo '{\"a\": 1.1}'\n", '{"a": 1.2}', True),
        Block("raises", "python", "1 / 0\n"),
    ],
    ids=lambda block: block.place,
)
def test_a_wrong_block_is_caught(block, tmp_path):
    with pytest.raises(AssertionError, match=block.place):
        run_session([(block, Rule())], tmp_path)


def test_a_page_cannot_reach_a_server_that_it_did_not_start(server, tmp_path):
    block = Block("stranger", "sh", f"viterbi --server {server.address} health\n")
    with pytest.raises(AssertionError, match="no server answers"):
        run_session([(block, Rule())], tmp_path)


def test_the_cli_pages_name_every_flag_and_no_others():
    def flags(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]+", text))

    commands = [[], ["decode"], ["load"]]
    ours = flags("".join(run("viterbi", *command, "--help").stdout for command in commands))
    servers = flags(run("viterbi-server", "--help").stdout)
    pages = flags("".join((ROOT / f"docs/{n}.md").read_text() for n in ("cli", "load-testing")))
    assert pages - servers == ours - servers
