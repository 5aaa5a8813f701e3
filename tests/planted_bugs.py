"""Plants plausible bugs one at a time in a copy of the tree, and fails unless tests catch each.

Usage, after scripts/test: .venv/bin/python tests/planted_bugs.py [NAME...]
"""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COPY = ROOT / "build/planted"
# A bug may hang a test. Each program passes in a small share of its time.
TIMEOUT_SECONDS = {"engine_test": 300, "viterbi-server": 600, "scheduler_test": 90, "jobs_test": 90}


@dataclass
class Bug:
    name: str
    file: str
    old: str
    new: str


BUGS = [
    Bug(
        "tie-goes-to-the-highest-source",
        "engine/transitions/sparse.cc",
        "static_cast<StateId>(score > best)",
        "static_cast<StateId>(score >= best)",
    ),
    Bug(
        "segment-dropped-a-step-early",
        "engine/trellis/trellis.cc",
        "segments_[count]->end() <= step;",
        "segments_[count]->end() <= step + 1;",
    ),
    Bug(
        "bound-skips-the-heaviest-move",
        "engine/transitions/heavy_moves.cc",
        "heaviest_[target] = moves[0].first;",
        "heaviest_[target] = moves[1].first;",
    ),
    Bug(
        "old-constraints-never-freed",
        "engine/input/input.cc",
        "constraints_.DropBefore(keep_from);",
        "",
    ),
    Bug(
        "parts-joined-on-rows-that-differ",
        "engine/parallel/worker_split.cc",
        "std::equal(row, row + model_.states(),",
        "std::equal(row, row + model_.states() - 1,",
    ),
    Bug(
        "resumed-stream-forgets-it-forced",
        "engine/best_path/lag_limiter.cc",
        "if (!origin.row.empty()) forced_end_ = origin.settled_steps;",
        "if (origin.row.empty()) forced_end_ = origin.settled_steps;",
    ),
    Bug(
        "n-best-overlooks-a-tied-rival",
        "engine/transitions/small.cc",
        "+ state]) > max_loss)",
        "+ state]) >= max_loss)",
    ),
    Bug(
        "far-path-traced-in-silence",
        "engine/best_path/traceback.cc",
        "if (part.far_step) traced.far_step = first + *part.far_step;",
        "",
    ),
    Bug(
        "old-step-data-never-dropped",
        "engine/input/input.cc",
        "step_data.begin() + unneeded * step_columns_",
        "step_data.begin()",
    ),
    Bug(
        "old-work-starves-behind-young",
        "scheduler/worker_pool.cc",
        "young_next_ = !take_young;",
        "young_next_ = young;",
    ),
    Bug(
        "freed-seat-wakes-nobody",
        "scheduler/worker_pool.cc",
        "if (held.CanStartOne()) startable_.notify_one();",
        "",
    ),
    Bug(
        "helpers-outlive-a-cancellation",
        "scheduler/work.cc",
        "helper.root_ = root_;",
        "",
    ),
]

# By a bug's folder: the targets to build and run, quickest first. The server runs these files.
TARGETS = {
    "engine": ["engine_test", "viterbi-server"],
    "scheduler": ["scheduler_test", "jobs_test"],
}
END_TO_END = ["tests/e2e/test_promises.py", "tests/e2e/test_differential.py"]


def copy_tree() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, COPY / name)


def first_failure(targets: list[str]) -> str | None:
    for target in targets:
        build = subprocess.run([COPY / "scripts/build", target], capture_output=True, text=True)
        if build.returncode:
            sys.exit(f"{target} does not build:\n{build.stdout}{build.stderr}")
        command = [COPY / "build/tests" / target, "--gtest_brief=1", "--gtest_fail_fast"]
        if target == "viterbi-server":
            command = [sys.executable, "-m", "pytest", "-xq", *END_TO_END]
        env = {**os.environ, "TEST_BIN_DIR": str(COPY / "build/bin")}
        try:
            run = subprocess.run(
                command, cwd=COPY, env=env, capture_output=True, timeout=TIMEOUT_SECONDS[target]
            )
        except subprocess.TimeoutExpired:
            return f"{target}, which hung"
        if run.returncode:
            test = re.search(r"FAILED(?:  \])? ([^\s,]+)", run.stdout.decode(errors="replace"))
            return test[1] if test else f"{target}, which ended with status {run.returncode}"
    return None


def catcher(bug: Bug) -> str | None:
    path = COPY / "server" / bug.file
    source = path.read_text()
    if source.count(bug.old) != 1:
        sys.exit(f"{bug.name}: server/{bug.file} must hold {bug.old!r} exactly once")
    path.write_text(source.replace(bug.old, bug.new))
    failure = first_failure(TARGETS[bug.file.partition("/")[0]])
    path.write_text(source)
    return failure


def main(names: list[str]) -> int:
    if unknown := set(names) - {bug.name for bug in BUGS}:
        sys.exit(f"no such bug: {', '.join(sorted(unknown))}")
    bugs = [bug for bug in BUGS if bug.name in names or not names]
    copy_tree()
    for folder in {bug.file.partition("/")[0] for bug in bugs}:
        if failure := first_failure(TARGETS[folder]):
            sys.exit(f"with no bug planted, this fails already: {failure}")
    survivors = 0
    for bug in bugs:
        failure = catcher(bug)
        survivors += failure is None
        print(f"{bug.name}: {f'caught by {failure}' if failure else 'SURVIVED'}", flush=True)
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
