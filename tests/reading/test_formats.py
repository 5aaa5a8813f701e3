"""The formats with a specification, the output formats, several files, and --output."""

import csv
import io
import json
import stat
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from harness import raw
from viterbi_client import Client

from .models import BAD_INPUT, case_id, memoryless, npy, path, paths

USAGE = 2
BEDGRAPH = "chr2\t5000\t5100\t0\nchr2\t5100\t5300\t1\nchr2\t5300\t5500\t1\n"
BED = "chr2\t5000\t5100\t0\nchr2\t5100\t5500\t1\n"
WIG = (
    "fixedStep chrom=chr1 start=101 step=10 span=10\n0\n1\n1\nfixedStep chrom=chr1 start=1001\n1\n"
)


def conllu(*words):
    return "".join(f"{index}\t{form}\t_\tX\t_\t_\t0\t_\t_\t_\n" for index, form in words) + "\n"


CONLLU = (
    "# sent_id = first\n# text = the dog\n"
    + conllu((1, "the"), ("2-3", "dog's"), (2, "dog"), (3, '"'), ("3.1", "the"), (4, "#"))
    + conllu(("1-2", "dog"), (1, "New York"), (2, "_"))
)

INTERVALS = [
    ("level", BEDGRAPH, "a.bedGraph", [], BED),
    ("level", BEDGRAPH, "a.txt", [], BED),
    ("level", BEDGRAPH.replace("chr", ""), "a.bed", ["--columns", 4], BED.replace("chr", "")),
    ("level", "1871 0 5 1\n1872 1 9 1\n", "years.txt", ["--columns", 4], "years\t0\t2\t1\n"),
    ("level", "#chrom start end v\n" + BEDGRAPH, "a.txt", [], BED),
    (
        "level",
        ("chrom\tstart\tend\tv\n" + BEDGRAPH).replace("\t", ","),
        "a.csv",
        ["--columns", "v"],
        BED,
    ),
    ("level", "fixedStep\tstart=5\tchrom=c\n1\n", "a.txt", [], "c\t4\t5\t1\n"),
    ("level", "GM\t1\nH3K4me3\n1\n", "a.txt", [], "1\t0\t1\t1\n"),
    ("level", BEDGRAPH, "a.tsv", ["--columns", 4, "--sequence-column", 1], BED),
    (
        "temp",
        "browser hide all\ntrack type=bedGraph\n#c\n" + BEDGRAPH.replace("\t", " "),
        "a",
        [],
        BED,
    ),
    (
        "level",
        "X 0 5 1\nX 9 12 1\nX 12 13 NA\n2 0 1 0\n",
        "a.bg",
        [],
        "X\t0\t5\t1\nX\t9\t12\t1\n2\t0\t1\t0\n",
    ),
    ("level", "1 0 5 1\n", "a", ["--input-format", "bedgraph", "--offset", 10], "1\t10\t15\t1\n"),
    ("xy", "chrom start end y x_acc\nchr1 0 5 0 1.5\n", "a.bg", [], "chr1\t0\t5\t1\n"),
    ("level", WIG, "a.txt", [], "chr1\t100\t110\t0\nchr1\t110\t130\t1\nchr1\t1000\t1001\t1\n"),
    (
        "level",
        "track type=wiggle_0\nfixedStep chrom=X start=1 step=5 span=2\n1\n1\n",
        "a",
        [],
        "X\t0\t2\t1\nX\t5\t7\t1\n",
    ),
    (
        "marks",
        "GM\t1\nK27\tK4\n0\t1\n2\t2\n1\t2\n",
        "a.txt",
        ["--bin-size", 200],
        "1\t0\t200\t1\n1\t400\t600\t2\n",
    ),
    ("mark", "GM\tX\nK4\n1\n2\n0\n", "a.txt", [], "X\t0\t1\t1\nX\t2\t3\t0\n"),
    ("marks", "K27\tK4\n0\t1\n", "plain.txt", [], "plain\t0\t1\t1\n"),
    ("pair", "GM\tchr3\na\tb\n0\t2\n", "a.txt", [], "chr3\t0\t1\t2\n"),
]


@pytest.mark.parametrize(("model", "content", "file", "flags", "bed"), INTERVALS, ids=case_id)
def test_coordinates_reach_bed(decode, model, content, file, flags, bed):
    assert decode(model, content, "--format", "bed", *flags, file=file).stdout == bed


def test_coordinates_reach_the_other_formats(decode):
    def output(*flags):
        return decode("level", BEDGRAPH, "--format", *flags).stdout

    assert output("bedgraph") == BED
    assert output("gff3").splitlines() == [
        "##gff-version 3",
        "chr2\tviterbi\tregion\t5001\t5100\t.\t.\t.\tName=0",
        "chr2\tviterbi\tregion\t5101\t5500\t.\t.\t.\tName=1",
    ]
    assert float(output("bedgraph", "--confidence").split()[3]) == pytest.approx(1)
    assert float(output("gff3", "--confidence").splitlines()[1].split()[5]) == pytest.approx(1)
    assert output("csv").splitlines()[:2] == ["sequence,step,start,end,state", "chr2,0,5000,5100,0"]
    assert output("tsv", "--runs").splitlines()[2] == "chr2\t1\t3\t5100\t5500\t1"
    run = json.loads(output("jsonl", "--runs"))["runs"][1]
    assert (run["start"], run["end"]) == (5100, 5500)


def test_a_long_track_keeps_its_coordinates_across_chunks(decode):
    values = "0\n" * 50_000 + "1\n" * 50_000
    done = decode("level", "fixedStep chrom=c start=11 step=2 span=2\n" + values, "--format", "bed")
    assert done.stdout == "c\t10\t100010\t0\nc\t100010\t200010\t1\n"


@pytest.mark.parametrize(
    ("content", "file", "cause"),
    [
        ("c 5 9 1\nc 0 5 1\n", "a.bg", "line 2: 0 is before the end"),
        ("c 5 5 1\n", "a.bg", "line 1: the start and the end"),
        ("c 0 5 1 1\n", "a.bg", "--columns"),
        ("c 0 5\n", "a.bg", "line 1"),
        ("c 0 5 1\nd 0 5 1\nc 5 9 1\n", "a.bg", "comes back"),
        ("1\n", "a.wig", "line 1: a line that starts with fixedStep"),
        ("fixedStep chrom=c start=0\n1\n", "a.wig", "line 1: fixedStep needs"),
        ("variableStep chrom=c\n5 1\n", "a.txt", "bedGraph"),
    ],
)
def test_a_track_that_breaks_its_specification_is_refused(decode, content, file, cause):
    done = decode("level", content, file=file, check=False)
    assert (done.returncode, cause in done.stderr) == (BAD_INPUT, True)


@pytest.mark.parametrize(
    ("file", "flags"),
    [("a.conllu", []), ("a.txt", []), ("a.tsv", ["--columns", 2, "--split", "blank-lines"])],
)
def test_conllu_gives_its_words_alone(decode, file, flags):
    done = decode("tagger", CONLLU, "--carry", "id,upos", *flags, file=file)
    assert paths(done) == [[1, 2, 4, 5], [0, 0]]
    first = json.loads(done.stdout.splitlines()[0])
    assert (first["sequence"], first["columns"]["id"]) == ("first", ["1", "2", "3", "4"])


def bgzip(*blocks):
    def member(data):
        packer = zlib.compressobj(wbits=-15)
        body = packer.compress(data) + packer.flush()
        head = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25)
        return head + body + struct.pack("<II", zlib.crc32(data), len(data))

    return b"".join(map(member, blocks))


def test_a_bgzip_file_needs_its_last_block(decode):
    assert paths(decode("dna", bgzip(b">r\nAC\n", b"GT\n", b""))) == [[0, 1, 2, 3]]
    done = decode("dna", bgzip(b">r\nAC\n"), check=False)
    assert (done.returncode, "cut short" in done.stderr) == (BAD_INPUT, True)


@pytest.mark.parametrize("form", ["tsv", "csv"])
def test_cells_stay_text_in_pandas_and_in_spreadsheets(decode, form):
    kept = ['"', '""', '"a"', 'a"b', "a,b", "a;b", "-1.5", "+3", "-", "'s", "the"]
    formulas = ["=1+1", "+A1", "-LRB-", "@SUM(A1)", '=A1&"x"']
    csv.writer(text := io.StringIO()).writerows(
        [["word", "v"], *([word, 1] for word in kept + formulas)]
    )
    done = decode("level", text.getvalue(), "--carry", "word", "--format", form, file="a.csv")
    table = pd.read_csv(io.StringIO(done.stdout), sep="\t" if form == "tsv" else ",", dtype=str)
    assert table["word"].tolist() == kept + [f"'{formula}" for formula in formulas]
    assert "10\tthe\t1\n".replace("\t", "\t" if form == "tsv" else ",") in done.stdout


def test_names_stay_text_in_csv_and_gff3(cli, stubs, name):
    states = ["a;b=c,d", "=x\n\x1b"]
    raw.register(
        stubs,
        name,
        memoryless(
            2, states=states, categorical={"symbols": list("AC"), "probabilities": np.eye(2)}
        ),
    )

    def output(*flags):
        return cli("decode", name, "-", "--format", *flags, input=">r%1\nAC\n").stdout

    lines = [line.split("\t") for line in output("gff3").splitlines()[1:]]
    assert [(line[0], line[8]) for line in lines] == [
        ("r%251", "Name=a%3Bb%3Dc%2Cd"),
        ("r%251", "Name=%3Dx%0A%1B"),
    ]
    header, *rows = csv.reader(io.StringIO(output("csv", "--posteriors")))
    assert header[2:] == ["state", "posterior_a;b=c,d", "posterior_=x\n\\x1b"]
    assert [row[2] for row in rows] == [states[0], "'=x\n\\x1b"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("y,x_acc\n0,1.5\n")
    (tmp_path / "b.npy").write_bytes(npy([[[0, 1.5]], [[0, 0]]]))
    (tmp_path / "bad.csv").write_text("x_acc,y\n0,0\n1\n")
    return tmp_path


def test_several_files_are_each_read_in_their_own_way(cli, files):
    assert cli("decode", "input-xy", "a.csv", "b.npy").stdout.splitlines() == [
        "file\tsequence\tstep\tstate",
        "a.csv\ta\t0\t1",
        "b.npy\t0\t0\t2",
        "b.npy\t1\t0\t0",
    ]


def test_a_bad_file_fails_alone(cli, files):
    names = ["absent.csv", "a.csv", "bad.csv", "a.csv"]
    done = cli("decode", "input-xy", *names, "--format", "jsonl", check=False)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["file"] for line in lines] == names
    assert [line.get("states") for line in lines] == [None, [1], None, [1]]
    assert done.returncode == BAD_INPUT
    assert "absent.csv" in done.stderr
    assert 'bad.csv: sequence "bad": line 3' in done.stderr


def test_output_takes_its_format_from_the_extension(cli, files):
    for file, first in ("o.csv", "step,state"), ("o.gff3", "##gff-version 3"), ("o", "step\tstate"):
        assert cli("decode", "input-xy", "a.csv", "-o", file).stdout == ""
        assert (files / file).read_text().splitlines()[0] == first
    cli("decode", "input-xy", "a.csv", "-o", "o.csv", "--format", "bed")
    assert (files / "o.csv").read_text() == "a\t0\t1\t1\n"
    assert cli("decode", "input-xy", "a.csv", "-o", "o.gz", check=False).returncode == USAGE


def test_output_costs_no_input_and_no_earlier_result(cli, files):
    (files / "link.csv").symlink_to("a.csv")
    assert cli("decode", "input-xy", "a.csv", "-o", "link.csv", check=False).returncode == USAGE
    (files / "old").write_text("kept")
    (files / "old").chmod(0o600)
    assert cli("decode", "input-xy", "bad.csv", "-o", "old", check=False).returncode == BAD_INPUT
    assert (files / "old").read_text() == "kept"
    cli("decode", "input-xy", "a.csv", "-o", "old")
    assert stat.S_IMODE((files / "old").stat().st_mode) == 0o600
    assert not list(files.glob("*.partial"))
    done = cli("decode", "input-xy", "a.csv", "-o", "/dev/full", check=False)
    assert (done.returncode, "cannot write" in done.stderr) == (1, True)


def test_a_gap_does_not_widen_a_whole_sequence(start_server):
    server = start_server("--max-message-size", "256KiB")
    raw.register(
        server.stubs,
        "m",
        memoryless(
            2,
            categorical={
                "symbols": list("AC"),
                "missing_symbols": ["N"],
                "probabilities": np.eye(2),
            },
        ),
    )
    steps = [0, 1] * 70_000 + [None] + [1] * 100_000
    letters = ["N" if step is None else "AC"[step] for step in steps]
    for text in ">r\n" + "".join(letters), "\n".join(letters), "".join(letters):
        done = server.cli("decode", "m", "-", "--confidence", "--format", "jsonl", input=text)
        assert paths(done) == [steps]
    with Client(server.address) as client:
        assert path(client.decode("m", np.array(steps, float), confidence=True)) == steps


@pytest.mark.parametrize("highest", [254, 255, 65534, 65535])
def test_the_largest_count_is_never_taken_for_a_gap(cli, client, stubs, name, highest):
    raw.register(stubs, name, memoryless(2, poisson={"rates": [1, highest]}))
    counts = np.array([1, np.nan, highest] * 10_000)
    expected = [0, None, 1] * 10_000
    assert path(client.decode(name, counts)) == expected
    text = "".join(f"{count}\n" for count in counts)
    assert paths(cli("decode", name, "-", "--format", "jsonl", input=text)) == [expected]
