"""The CLI's own cost, for each kind of file that it reads and writes."""

import gzip
import io
import resource
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from bench.scaling.case import Case
from harness import sized
from harness.caps import KIB, Cost
from harness.models import GAUSSIAN_2D, STICKY, WEATHER
from harness.programs import BIN, Server, environment

LETTERS = {**STICKY, "categorical": {**STICKY["categorical"], "symbols": ["A", "C"]}}
# A model, and a file's content.
Job = tuple[sized.Model, bytes]


def decode(make: Callable[[int], Job], flags: str, server: Server, size: int) -> Cost:
    model, content = make(size)
    server.stubs.RegisterModel(sized.registration("m", model))
    (server.folder / "input").write_bytes(content)
    # A child's peak starts at its parent's size, so a small program does the measuring.
    command = ["/usr/bin/time", "-f", "%M", "-o", "peak", BIN / "viterbi", "--server"]
    command += [server.address, "decode", "m", "input", *flags.split()]

    def children_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = children_seconds()
    subprocess.run(
        command, cwd=server.folder, env=environment(), stdout=subprocess.DEVNULL, check=True
    )
    return Cost(children_seconds() - start, int((server.folder / "peak").read_text()) * KIB)


def table(rows: int) -> Job:
    return GAUSSIAN_2D, b"note,x,y\n" + b'"a, b",0.25,0.5\nc,3.5,2.75\n' * (rows // 2)


def gzipped_table(rows: int) -> Job:
    return GAUSSIAN_2D, gzip.compress(table(rows)[1], 1)


def wide_table(columns: int) -> Job:
    names = [f"c{index}" for index in range(columns)]
    model = {**sized.dense(2, sized.emission("gaussian", 2, columns)), "features": names}
    return model, (",".join(reversed(names)) + ("\n" + ",".join(["0.5"] * columns)) * 20).encode()


def table_of_sequences(count: int) -> Job:
    return GAUSSIAN_2D, b"id,x,y\n" + b"".join(b"%d,0,1\n" % index * 3 for index in range(count))


def npy(shape: tuple[int, ...], order: str = "C") -> Job:
    file = io.BytesIO()
    np.save(file, np.random.default_rng(0).random(shape).copy(order))
    return GAUSSIAN_2D, file.getvalue()


def fasta(records: int, lines: int) -> Job:
    sequence = (b"A" * 30 + b"C" * 30 + b"\n") * lines
    return LETTERS, b"".join(b">r%d\n" % index + sequence for index in range(records))


def repeated(model: sized.Model, text: bytes, count: int) -> Job:
    return model, text * count


def cases() -> Iterator[Case]:
    def case(
        name: str, size: int, make: Callable[[int], Job], flags: str = "", held: bool = False
    ) -> Case:
        """Only what is `held` in memory may make that grow."""
        return Case(f"cli {name}", size, partial(decode, make, flags), memory_power=int(held))

    yield case("table, rows", 300_000, table)
    yield case("gzipped table, rows", 300_000, gzipped_table)
    yield case("table with --carry, rows", 300_000, table, "--carry note")
    yield case("table, columns", 5_000, wide_table, held=True)
    yield case("table, sequences", 30_000, table_of_sequences, "--sequence-column id", held=True)
    yield case("npy, steps", 500_000, lambda steps: npy((steps, 2)))
    yield case(
        "npy in Fortran order, steps", 300_000, lambda steps: npy((steps, 2), "F"), held=True
    )
    yield case("npy, sequences", 30_000, lambda count: npy((count, 3, 2)))
    yield case("fasta to BED, lines", 100_000, partial(fasta, 1), "--format bed")
    yield case("fasta to BED, records", 20_000, partial(fasta, lines=1), "--format bed")
    text, tokens = "--input-format text", "--input-format tokens"
    yield case("text, one line", 200_000, partial(repeated, LETTERS, b"AAAAACCCCC"), text)
    yield case("text, lines", 50_000, partial(repeated, LETTERS, b"AACC\n"), text)
    yield case("tokens, one line", 300_000, partial(repeated, WEATHER, b"walk shop "), tokens)
    yield case("tokens, lines", 50_000, partial(repeated, WEATHER, b"walk shop\n"), tokens)
    yield case("to JSON lines, rows", 300_000, table, "--format jsonl", held=True)
    yield case("to runs, rows", 300_000, table, "--runs")
    yield case("to a plot, rows", 300_000, table, "--plot plot.svg")
    yield case("with --filtered, rows", 200_000, table, "--filtered")
    yield case("with --posteriors, rows", 100_000, table, "--posteriors", held=True)
