"""The examples are what their generator writes, and what their README says of them is true."""

import csv
import subprocess
import sys
from itertools import pairwise

import pytest
from harness.programs import ROOT

EXAMPLES = ROOT / "examples"
README = (EXAMPLES / "README.md").read_text()


@pytest.fixture
def examples(start_server):
    server = start_server("--models", EXAMPLES / "models")

    def decode(model, file, *flags):
        output = server.cli("decode", model, EXAMPLES / "data" / file, *flags).stdout
        return list(csv.DictReader(output.splitlines(), delimiter="\t"))

    return decode


def score(rows, truth):
    right = sum(row["state"] == row[truth] for row in rows)
    return right, f"{right:,} of {len(rows):,} ({right / len(rows):.1%})"


def test_the_generator_writes_the_committed_files(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "generate.py", tmp_path], check=True)
    written, committed = (
        {path.relative_to(folder): path.read_text() for path in folder.glob("[dm]*/*")}
        for folder in (tmp_path, EXAMPLES)
    )
    assert written == committed


def test_whole_histories_find_the_stage_more_often_and_never_go_backwards(examples):
    order = ["early", "middle", "late"]
    right, backward = [], []
    for model in ("disease-stepwise", "disease"):
        rows = examples(
            model, "patients.csv", "--sequence-column", "patient", "--carry", "true_stage"
        )
        count, text = score(rows, "true_stage")
        moves = [
            (a["state"], b["state"]) for a, b in pairwise(rows) if a["sequence"] == b["sequence"]
        ]
        right.append(count)
        backward.append(sum(order.index(after) < order.index(before) for before, after in moves))
        assert f"`{model}` | {text} | {backward[-1]} |" in README
    assert right[0] < right[1]
    assert backward[0] > backward[1] == 0


def test_letter_pairs_repair_more_of_the_message(examples):
    right = []
    for model in ("message-stepwise", "message"):
        rows = examples(model, "message.csv", "--carry", "sent")
        count, text = score(rows, "sent")
        right.append(count)
        start = "".join(row["state"] for row in rows[:56]).replace("_", " ")
        assert f"`{model}` | {text} | `{start}` |" in README
    assert right[0] < right[1]


def test_the_committed_plot_is_the_one_that_the_cli_draws(examples, tmp_path):
    examples(
        "disease", "patient.csv", "--carry", "date", "--confidence", "--plot", tmp_path / "a.svg"
    )
    assert (tmp_path / "a.svg").read_text() == (ROOT / "docs/images/decoded.svg").read_text()
