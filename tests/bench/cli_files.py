"""Times the CLI from a gzipped CSV to TSV against pandas and hmmlearn, and on a 1 GB FASTA file.

    PYTHONPATH=tests .venv/bin/python tests/bench/cli_files.py [MODEL.json DATA.csv.gz]

The model is Gaussian, with `features` and `variances`. By default both files are generated.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from harness import programs

PEER = """
import json, sys, time
import numpy as np, pandas as pd
from hmmlearn.hmm import GaussianHMM
start = time.perf_counter()
model = json.load(open(sys.argv[1]))
hmm = GaussianHMM(len(model["initial"]))
hmm.startprob_, hmm.transmat_ = np.array(model["initial"]), np.array(model["transitions"])
hmm.means_, hmm.covars_ = (np.array(model["gaussian"][key]) for key in ("means", "variances"))
states = hmm.predict(pd.read_csv(sys.argv[2])[model["features"]].to_numpy(float))
pd.DataFrame({"state": states}).to_csv(sys.stdout, sep="\\t", index_label="step")
print(time.perf_counter() - start, file=sys.stderr)
"""

# A child's peak memory starts at its parent's size, so a bare interpreter does the measuring.
PEAK = """
import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""

GC_CONTENT = {
    "initial": [0.5, 0.5],
    "transitions": [[0.9998, 0.0002], [0.0003, 0.9997]],
    "categorical": {
        "symbols": list("ACGT"),
        "probabilities": [[0.31, 0.19, 0.2, 0.3], [0.24, 0.26, 0.27, 0.23]],
    },
}


def write_signal(folder: Path) -> tuple[Path, Path]:
    rng = np.random.default_rng(1)
    means = rng.uniform(900, 1100, (5, 2))
    model = {
        "features": ["a", "b"],
        "initial": [0.2] * 5,
        "transitions": (np.eye(5) * 0.95 + 0.01).tolist(),
        "gaussian": {"means": means.tolist(), "variances": [[400, 400]] * 5},
    }
    values = rng.normal(means[np.repeat(rng.integers(5, size=26_000), 25)], 20).astype(int)
    (folder / "model.json").write_text(json.dumps(model))
    pd.DataFrame(values, columns=["a", "b"]).to_csv(folder / "signal.csv.gz", index=False)
    return folder / "model.json", folder / "signal.csv.gz"


def write_genome(path: Path) -> None:
    """One record, whose base content changes every 6,000 letters."""
    rng = np.random.default_rng(2)
    letters = np.frombuffer(b"ACGT", np.uint8)
    contents = [[0.31, 0.19, 0.2, 0.3], [0.24, 0.26, 0.27, 0.23]] * 82
    lines = np.concatenate([rng.choice(letters, (100, 60), p=content) for content in contents])
    megabyte = np.pad(lines, ((0, 0), (0, 1)), constant_values=ord("\n")).tobytes()
    with path.open("wb") as file:
        file.write(b">chr1\n")
        for _ in range(1000):
            file.write(megabyte)


def timed(command: list[object], output: Path) -> tuple[float, str]:
    start = time.perf_counter()
    with output.open("w") as file:
        done = subprocess.run(
            list(map(str, command)),
            env=programs.environment(),
            stdout=file,
            stderr=subprocess.PIPE,
            text=True,
            check=True,
        )
    return time.perf_counter() - start, done.stderr


def time_table(decode: list[object], model: Path, data: Path, folder: Path) -> None:
    ours = min(timed([*decode, "signal", data], folder / "ours.tsv")[0] for _ in range(5))
    peer = [timed([sys.executable, "-c", PEER, model, data], folder / "peer.tsv") for _ in range(3)]
    if (folder / "ours.tsv").read_bytes() != (folder / "peer.tsv").read_bytes():
        sys.exit("the two outputs differ")
    whole, work = min(run[0] for run in peer), min(float(run[1]) for run in peer)
    print(f"CSV to TSV: viterbi {ours:.3f} s; pandas and hmmlearn {whole:.2f} s", end="")
    print(f" ({whole / ours:.0f}x), or {work:.2f} s without imports ({work / ours:.1f}x)")


def time_genome(decode: list[object], folder: Path) -> None:
    write_genome(folder / "genome.fa")
    command = [*decode, "gc", folder / "genome.fa", "--format", "bed"]
    seconds, peak = timed([sys.executable, "-S", "-c", PEAK, *command], folder / "genome.bed")
    bases = (folder / "genome.bed").read_text().splitlines()[-1].split("\t")[2]
    print(f"FASTA to BED: {bases} bases in {seconds:.1f} s, peak memory {int(peak) / 1024:.0f} MiB")


def main(folder: Path) -> None:
    model, data = map(Path, sys.argv[1:]) if len(sys.argv) > 1 else write_signal(folder)
    with closing(programs.Server(folder)) as server:
        server.cli("register", "signal", model)
        server.cli("register", "gc", "-", input=json.dumps(GC_CONTENT))
        decode = [programs.BIN / "viterbi", "--server", server.address, "decode"]
        time_table(decode, model, data, folder)
        time_genome(decode, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
