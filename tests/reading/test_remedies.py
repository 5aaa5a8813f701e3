"""Each remedy that a refusal suggests gives the right answer when it is followed."""

import io
import re
import shlex
import unicodedata

import numpy as np
import pandas as pd
import pytest
from harness.programs import ROOT
from viterbi_client import Error

from .models import BAD_INPUT, case_id, npy, path, paths

YAHOO = "Price,Temp\nTicker,ABC\nDate,\n2024-01-02,1\n2024-01-03,0\n"
FALLING = "id,day,v\na,2024-01-02,1\nb,2024-01-01,0\n"
LATE = "station,temp\n" + "0,offline\n" * 200 + "0,1\n"

# The model, the file and its flags; the cause; and for each remedy, what it gives. A remedy's words
# up to "..." are in the message. What follows them is the user's own choice.
CASES = [
    ("level", "station,temp\n0,1\n", "takes 1 column", {"--columns ... temp": [[1]]}),
    (
        "level",
        LATE,
        "holds the number",
        {"--columns ... temp --missing-values offline": [[*[None] * 200, 1]]},
    ),
    (
        "level",
        (LATE, "--missing-values offline"),
        "takes 1",
        {"--columns ... temp": [[*[None] * 200, 1]]},
    ),
    (
        "level",
        ("year,flow\n1871,1\n1872,0\n", "--carry flow"),
        "carried",
        {"--columns ... flow": [[1, 0]]},
    ),
    (
        "tagger",
        ("the\tDT\n,\t,\ndog\tNN\n", "--carry 1"),
        "carried",
        {"--columns ... 1": [[1, 3, 2]]},
    ),
    ("level", "depth,GT\n1,0|1\n0,1|1\n", "takes 1", {"--columns ... depth": [[1, 0]]}),
    ("pair", "depth,GT\n1,0|1\n0,1|1\n", "not a number", {}),
    ("tags", "p_B,p_O\n0,-1\n", "not in the order", {"--columns ... p_O,p_B": [[1]]}),
    (
        "xy",
        "z,y\n1.5,0\n",
        '"x_acc"',
        {"--columns ... z,y": [[1]], "--missing-features ... x_acc": [[0]]},
    ),
    ("xy", "x_acc,y,y\n1.5,0,9\n", "both match", {"--columns ... 1,2": [[1]]}),
    (
        "level",
        "1,5\n1,234\n",
        "takes 1",
        {"--decimal comma": [[2, 6]], "--columns ... 1": [[1, 1]]},
    ),
    ("level", "1 0 1\n0 0 1\n", "takes 1", {"--split lines": [[1, 0, 1], [0, 0, 1]]}),
    ("level", "t;v\na;1.234\n", "thousands", {"--decimal point": [[6]], "--decimal comma": [[4]]}),
    ("level", "v\n150%\n0%\n", "percentage", {"--percent fraction": [[2, 0]]}),
    ("level", "t;v\na;1,5 %\nb;1%\n", "percentage", {"--percent points": [[2, 1]]}),
    (
        "level",
        "DATE,DGS10\n2024-01-01,.\n2024-01-02,1\n",
        "FRED",
        {"--missing-values .": [[None, 1]]},
    ),
    ("level", "v\n1\nlost\n", "not a number", {"--missing-values lost": [[1, None]]}),
    ("level", "v\n1\n#REF!\n", "not a number", {"--missing-values='#REF!'": [[1, None]]}),
    ("level", "v\n1\n--\n", "not a number", {"--missing-values='--'": [[1, None]]}),
    ("words", "walk\nswim\n", "not one of", {"--missing-values swim": [[0, None]]}),
    ("dna", ">r\nARyC\n", "IUPAC", {"--missing-values R,Y,S,W,K,M,B,D,H,V": [[0, None, None, 1]]}),
    ("dice", "1\n0\n2\n", "not one of", {"--symbols indices": [[1, 0, 2]]}),
    (
        "dice",
        npy([1, 2]),
        "named by numbers",
        {"--symbols indices": [[1, 2]], "--symbols names": [[0, 1]]},
    ),
    (
        "tagger",
        "1\n2\n",
        "numbers alone",
        {"--symbols indices": [[1, 2]], "--symbols names ... --header no": [[0, 0]]},
    ),
    (
        "tagger",
        ("the\nthe dog\n", "--input-format table"),
        "several symbols",
        {"--symbols names": [[1, 0]]},
    ),
    ("ac", "A\nC\nA\nAC\n", "several symbols", {"--input-format text": [[1], [2], [1], [1, 2]]}),
    (
        "tagger",
        "the\ndog\nthe\ndog\nthe dog\n",
        "several",
        {"--input-format tokens": [[1], [2], [1], [2], [1, 2]]},
    ),
    (
        "tagger",
        "the DT\ndog NN\n" * 2,
        "sentences or columns",
        {"--input-format tokens": [[1, 0], [2, 0]] * 2, "--columns ... 1": [[1, 2] * 2]},
    ),
    ("pair", npy(np.array([[1.5, 0, 0], [0, 1.5, 0]])), "shape", {"--transpose": [[1, 2, 0]]}),
    ("level", npy(np.array([[9, 1], [9, 0]])), "shape", {"--columns ... 2": [[1, 0]]}),
    ("dna", ("AC\nGT\n", "--input-format fasta"), "starts with", {}),
    # Headers
    ("temp", YAHOO, "unlike the steps", {"--skip-lines 3 --columns 2": [[1, 0]]}),
    (
        "xy",
        "y,x_acc\nm,m\n0,1.5\n",
        "not a number",
        {"--skip-lines 2 --columns 2,1": [[1]], "--missing-values m": [[None, 1]]},
    ),
    (
        "level",
        "flow\nlost\n1\n",
        "header too",
        {"--skip-lines 1": [[1]], "--missing-values ... lost": [[None, 1]]},
    ),
    (
        "pair",
        "0,1\n1.5,0.0\n",
        "header or data",
        {"--header yes": [[1]], "--header no": [[2, 1]]},
    ),
    (
        "pair",
        "Report\n0,1\n1.5,0.0\n",
        "header or data",
        {"--header yes": [[1]], "--skip-lines 1 --header no": [[2, 1]]},
    ),
    ("words", "Tun\nshop\n", "not one of", {"--header yes": [[1]]}),
    ("words", "P9,did\nP10,shop\nP11,walk\n", "not one of", {"--header yes": [[1, 0]]}),
    ("tagger", "Wort\nthe\n", "header or data", {"--header yes": [[1]], "--header no": [[0, 1]]}),
    ("pair", "12\n1.5,0\n0,0\n", "1 cell", {"--skip-lines 1": [[1, 0]]}),
    # Blank lines
    (
        "level",
        "v\n1\n\n0\n",
        "empty cell",
        {
            "--blank-lines missing": [[1, None, 0]],
            "--blank-lines skip": [[1, 0]],
            "--split blank-lines": [[1], [0]],
        },
    ),
    (
        "tagger",
        "the\tDT\ndog\tNN\n\ndog\tNN\n",
        "end a sentence",
        {"--split blank-lines": [[1, 2], [2]], "--blank-lines skip": [[1, 2, 2]]},
    ),
    (
        "xy",
        "x_acc y\n \n1.5 0\n",
        "line of spaces",
        {"--blank-lines missing": [[None, 1]], "--blank-lines skip": [[1]]},
    ),
    (
        "xy",
        ("x_acc,y\n0,0\n,\n1.5,0\n", "--split blank-lines"),
        "empty cells",
        {"--blank-lines missing": [[0, None, 1]], "--blank-lines skip": [[0], [1]]},
    ),
    # Order
    (
        "level",
        FALLING,
        "dates fall",
        {"--any-order": [[1, 0]], "--sequence-column ... id": [[1], [0]]},
    ),
    ("temp", "chrom,temp\n21,1\n22,0\nX,1\n", "totals", {"--any-order": [[1, 0, 1]]}),
    # A row for each sequence
    (
        "level",
        (",0,1\n0,1,1.5\n", "--split lines"),
        "or a sequence",
        {"--header yes": [[1, 2]], "--header no": [[None, 0, 1], [0, 1, 2]]},
    ),
    (
        "level",
        ("age,t1,t2\n1234,1,0\n", "--split lines"),
        "may not be a step",
        {"--columns ... 2-3": [[1, 0]], "--sequence-column ... age": [[1, 0]]},
    ),
]


@pytest.mark.parametrize(("model", "given", "cause", "remedies"), CASES, ids=case_id)
def test_cli(decode, model, given, cause, remedies):
    content, flags = (given[0], given[1].split()) if isinstance(given, tuple) else (given, [])
    refusal = decode(model, content, *flags, check=False)
    assert refusal.returncode == BAD_INPUT
    assert cause in refusal.stderr
    for remedy, answer in remedies.items():
        assert remedy.partition(" ...")[0] in refusal.stderr
        followed = shlex.split(remedy.replace("...", ""))
        assert paths(decode(model, content, *flags, *followed)) == answer


def test_every_flag_that_a_reader_suggests_is_followed_above():
    source = " ".join(file.read_text() for file in (ROOT / "client/cli/input").glob("*.cc"))
    source = re.sub(r'"\s+"', "", source)
    suggested = set(re.findall(r"(?:pass|with|or|in) (--[a-z-]+)", source))
    followed = set(re.findall(r"--[a-z-]+", " ".join(" ".join(case[3]) for case in CASES)))
    assert len(suggested) > 10
    assert suggested <= followed


def test_bare_letters_are_read_as_advised(decode):
    advice = decode("dna", "AC\nGT\n", file="a.fa", check=False).stderr.split(" with ")[-1]
    assert paths(decode("dna", "AC\nGT\n", *advice.split(), file="a.fa")) == [[0, 1, 2, 3]]


@pytest.mark.parametrize("text", [YAHOO, "temp\n1\ntemp\n0\n"])
def test_a_headers_rows_are_not_advised_to_be_missing_steps(decode, text):
    refusal = decode("temp", text, check=False)
    assert (refusal.returncode, "--missing-values" in refusal.stderr) == (BAD_INPUT, False)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("Parquet", lambda frame, file: frame.to_parquet(file)),
        ("Feather", lambda frame, file: frame.to_feather(file)),
        (".xlsx", lambda frame, file: frame.to_excel(file, index=False)),
        (".npz", lambda frame, file: np.savez(file, key=frame.to_numpy())),
    ],
)
def test_binary_formats_are_named_with_the_way_through_python(decode, client, name, save):
    save(pd.DataFrame({"x_acc": [1.5, 0], "y": [0, 1.5]}), file := io.BytesIO())
    refusal = decode("xy", file.getvalue(), check=False)
    assert (refusal.returncode, name in refusal.stderr) == (BAD_INPUT, True)
    file.seek(0)
    names = {"client": client, "name": "input-xy", "path": file, "key": "key"}
    advice = refusal.stderr.partition("in Python: ")[2]
    assert path(eval(advice, {"pandas": pd, "numpy": np, **names})) == [1, 2]


def refusal(call, *arguments, **options):
    with pytest.raises(Error) as caught:
        call(*arguments, **options)
    return caught.value.message


def test_a_sentence_is_not_spelt_out(client):
    assert "text.split()" in refusal(client.decode, "input-tagger", "the dog")
    assert "text.split()" in refusal(client.decode_batch, "input-tagger", ["the dog"])
    assert "for each chunk" in refusal(list, client.decode_stream("input-tagger", ["the", "dog"]))
    sentence = "the dog"
    assert path(client.decode("input-tagger", sentence.split())) == [1, 2]
    updates = client.decode_stream("input-tagger", [["the"], ["dog"]])
    assert [state for update in updates for state in update.states] == [1, 2]


def test_a_series_of_another_name_is_named_by_features(client):
    humidity = pd.DataFrame({"hum": [1, 0]})["hum"]
    assert "`features`" in refusal(client.decode, "input-temp", humidity)
    assert path(client.decode("input-temp", humidity, features=["temp"])) == [1, 0]
    assert path(client.decode("input-temp", humidity.rename("Temp"))) == [1, 0]
    assert path(client.decode("input-temp", humidity.rename(None))) == [1, 0]


def test_a_frame_is_cut_down_to_the_models_columns(client):
    frame = pd.DataFrame({"p_B": [0], "p_O": [-1], "y": [1.5]})
    assert "in its order" in refusal(client.decode, "input-tags", frame[["p_B", "p_O"]])
    assert path(client.decode("input-tags", frame[["p_O", "p_B"]])) == [1]
    assert "missing_features" in refusal(client.decode, "input-xy", frame)
    assert path(client.decode("input-xy", frame, missing_features=["x_acc"])) == [2]

    late = pd.read_csv(io.StringIO(LATE))
    assert "with NaN" in refusal(client.decode, "input-level", late)
    numbers = pd.to_numeric(late["temp"], errors="coerce")
    assert path(client.decode("input-level", numbers)) == [*[None] * 200, 1]


def test_integer_constraints_on_numbered_states(client):
    def held(state, **options):
        return path(client.decode("input-numbered", [0.5], constraints={0: state}, **options))

    message = refusal(held, 1)
    assert all(remedy in message for remedy in ('"1"', 'symbols="names"', 'symbols="indices"'))
    assert [held("1"), held("2"), held(2, symbols="names"), held(1, symbols="indices")] == [
        [0],
        [1],
        [1],
        [1],
    ]
    with client.open_stream("input-numbered") as stream:
        assert "names" in refusal(stream.send, [0.5], {0: 1})


def test_separate_accents_are_composed(client):
    text = "かか\u3099"
    assert '"NFC"' in refusal(client.decode, "input-kana", text)
    assert path(client.decode("input-kana", unicodedata.normalize("NFC", text))) == [1, 2]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024", periods=3),
        pd.date_range("2024", periods=3, tz="Asia/Tokyo"),
        pd.period_range("2024", periods=3, freq="Q"),
        pd.Index(["2024-01-01", "2024-01-02", "2024-01-03"]),
        pd.MultiIndex.from_product([["a"], pd.date_range("2024", periods=3)]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_a_falling_index_is_sorted_or_cut_or_allowed(client, index):
    newest_first = pd.Series([1, 0, 1.5], index)[::-1]
    for x in newest_first, newest_first.to_frame("v"):
        assert "any_order=True" in refusal(client.decode, "input-level", x)
        assert path(client.decode("input-level", x.sort_index())) == [1, 0, 2]
        assert path(client.decode("input-level", x, any_order=True)) == [2, 0, 1]
        assert path(client.decode_joined("input-level", x, [1, 1, 1])) == [2, 0, 1]
        assert "row 2" in refusal(client.decode_joined, "input-level", x, [1, 2])


def test_a_frames_margin_is_removed_or_allowed(client):
    x = pd.Series([1, 0, 1], [2019, 2020, "All"])
    assert "any_order=True" in refusal(client.decode, "input-level", x)
    assert path(client.decode("input-level", x.drop("All"))) == [1, 0]
    assert path(client.decode("input-level", x, any_order=True)) == [1, 0, 1]
