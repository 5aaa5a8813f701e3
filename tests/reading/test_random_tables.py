"""Random tables in every dress give the clean answer or a refusal, and never another answer.

Headings, symbols and carried words are drawn from the model's own names, to tempt a reader that
judges a row by its words. Python gets the frame that the file was written from.
"""

import csv
import gzip
import io
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from harness import raw
from viterbi_client import Error

from .models import BAD_INPUT, memoryless, path, paths, spelling

WORDS = ["word", "total", "mean", "O", "B", "temp", "the", "New York", "date", "é", "x y", "value"]
LEVELS = [-2.25, 0, 1, 1.5, 1234.5]


@dataclass
class Case:
    model: dict
    # The observed columns, in the model's order, and the states that they spell.
    columns: dict
    answer: list
    # Whether headings say which column is which.
    named: bool
    flags: list = field(default_factory=list)


def respelt(rng, name):
    return rng.choice([name, name, name.upper(), name.title().replace(" ", rng.choice("_.-"))])


def draw_case(rng, names, steps):
    kind = rng.choice(["numbers", "scores", "symbols", "open"])
    named = rng.random() < 0.6
    if kind == "scores":
        states = names[: rng.randint(2, 3)]
        answer = [rng.randrange(len(states)) for _ in range(steps)]
        form = "{}" if named else rng.choice(["p_{}", "log {}"])
        columns = {
            form.format(respelt(rng, state)): [0 if s == i else -1.5 for s in answer]
            for i, state in enumerate(states)
        }
        return Case(
            memoryless(len(states), states=states, scores={"scale": "LOG"}), columns, answer, True
        )
    features = names[: rng.randint(1, 3) if kind == "numbers" else 1]
    answer = [
        rng.randrange(5) if i in (0, steps - 1) or rng.random() < 0.9 else None
        for i in range(steps)
    ]
    if kind == "numbers":
        means = [np.roll(LEVELS, shift).tolist() for shift in range(len(features))]
        model = memoryless(
            5,
            gaussian={"means": np.transpose(means), "variances": np.full((5, len(features)), 1e-3)},
        )
    else:
        symbols = rng.sample(WORDS, 5)
        model = spelling(symbols, **({"unknown_symbol": symbols[0]} if kind == "open" else {}))
        means = [["rare", *symbols[1:]] if kind == "open" else symbols]
    columns = {
        respelt(rng, feature): [None if s is None else values[s] for s in answer]
        for feature, values in zip(features, means, strict=True)
    }
    case = Case({**model, "features": features} if named else model, columns, answer, named)
    # Nothing but a flag can tell a heading that is also a symbol from a step.
    if kind != "numbers" and not named:
        case.flags = rng.choice([["--header", "yes"], ["--columns", *columns]])
    return case


def draw_frame(rng, case, spare_names, steps):
    """The observed columns among others, and the flags that name those."""
    headings, flags = list(case.columns), list(case.flags)
    columns = dict(case.columns)
    if case.named:
        rng.shuffle(headings)
    extras = {
        "dates": [f"2024-01-{day + 1:02}" + " 10:30:00" * (steps % 2) for day in range(steps)],
        "words": [rng.choice(WORDS) for _ in range(steps)],
        "numbers": [rng.choice(LEVELS) for _ in range(steps)],
        "ids": [f"P{7 + step}" for step in range(steps)],
    }
    for kind, heading in zip(
        rng.sample(list(extras), rng.randint(0, 2)), spare_names, strict=False
    ):
        columns[heading] = extras[kind]
        headings.insert(rng.randint(0, len(headings)), heading)
        # A column of symbols that no flag names is as good as the observed one.
        if rng.random() < 0.5 or (kind == "words" and "categorical" in case.model):
            flags += ["--carry", heading]
    return pd.DataFrame({heading: columns[heading] for heading in headings}), flags


def dressed(rng, frame, flags, dresses):
    """The frame as a file's name and bytes. `dresses` collects what was done to it."""

    def wears(dress, chance=0.2):
        worn = rng.random() < chance
        dresses.update([dress] * worn)
        return worn

    separator = rng.choice(",,;\t| ")
    dresses.add(separator)
    commas = wears("decimal commas")
    absent = "NA" if (separator == " " and "the" not in frame.columns) or wears("NA") else ""

    def cell(value):
        if isinstance(value, str):
            return value
        return absent if pd.isna(value) else f"{value:g}".replace(".", "," if commas else ".")

    text_columns = [pd.api.types.is_string_dtype(frame[name].dropna()) for name in frame]
    rows = [list(frame.columns)]
    rows += [
        ["" if text and pd.isna(v) else cell(v) for v, text in zip(row, text_columns, strict=True)]
        for row in frame.itertuples(index=False)
    ]
    quoting = csv.QUOTE_ALL if wears("quotes") else csv.QUOTE_MINIMAL
    if wears("pandas' index"):
        rows = [[str(i - 1) if i else "", *row] for i, row in enumerate(rows)]
    elif wears("R's row names", 0.15):
        rows, quoting = (
            [rows[0], *([str(i + 1), *row] for i, row in enumerate(rows[1:]))],
            csv.QUOTE_ALL,
        )
    elif separator != " " and wears("a last separator", 0.1):
        rows = [[*row, ""] for row in rows]
    if separator == " " and any("" in row for row in rows):
        quoting = csv.QUOTE_ALL
    csv.writer(
        text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator="\n"
    ).writerows(rows)
    lines = text.getvalue().splitlines()
    if wears("blank rows"):
        lines.insert(rng.randint(0, len(lines)), "")
    if wears("comments"):
        lines.insert(rng.randint(0, len(lines)), f"# checked by hand, {rng.choice(WORDS)} is fine")
    # `--header yes` says that the first row is the header, and a title could be that.
    if "--header" not in flags and wears("title"):
        title = rng.choice(["Ward report for the week", "Export 2024 of the lab", "A table"])
        lines[:0] = [
            title + separator * (len(rows[0]) - 1) * (rng.random() < 0.5),
            *[""] * rng.randint(0, 1),
        ]
    end = "\r\n" if wears("CRLF") else "\n"
    content = (
        "\ufeff" * wears("byte-order mark")
        + end.join(lines)
        + end * (not wears("no last line end"))
    ).encode()
    name = "data" + rng.choice([".txt", ".tsv" if separator == "\t" else ".csv"])
    if '""' in lines:  # Only in CSV is that surely an empty cell, and not a word of a corpus.
        name = "data.csv"
    return (name + ".gz", gzip.compress(content)) if wears("gzip", 0.1) else (name, content)


def test_the_clean_answer_or_a_refusal(cli, client, stubs, name, tmp_path, request):
    first = request.config.getoption("--first-seed")
    seeds = range(first, first + request.config.getoption("--random-cases") // 3)
    answered, worn, read_in = Counter(), set(), set()
    for seed in seeds:
        rng = random.Random(seed)
        names, steps, dresses = rng.sample(WORDS, 5), rng.choice([1, 2, 3, 8, 25]), set()
        case = draw_case(rng, names, steps)
        raw.register(stubs, name, case.model)
        frame, flags = draw_frame(rng, case, names[3:], steps)
        file, content = dressed(rng, frame, flags, dresses)
        (tmp_path / file).write_bytes(content)
        about = f"--first-seed {seed}: {file} {flags} {content}"
        worn |= dresses

        done = cli("decode", name, tmp_path / file, "--format", "jsonl", *flags, check=False)
        assert done.returncode in (0, BAD_INPUT), about
        if done.returncode == 0:
            assert paths(done) == [case.answer], about
            answered["cli"] += 1
            read_in |= dresses
        if "categorical" in case.model and not case.named:
            frame = frame[list(case.columns)]  # What --carry and --columns say.
        try:
            result = client.decode(name, frame)
        except Error as error:
            assert error.code.name == "INVALID_ARGUMENT", about
        else:
            assert path(result) == case.answer, about
            answered["python"] += 1
        client.delete(name)
    # Refusing everything would be no wrong answer either.
    assert min(answered["cli"], answered["python"]) > 0.65 * len(seeds), answered
    assert read_in == worn
    assert len(worn) == 18
