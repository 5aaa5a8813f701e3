"""Runs each operation at a size and at ten times that, and compares the growth with the job's."""

import argparse
import sys

from bench.scaling import decoding, files, registry
from bench.scaling.case import Case
from harness.caps import MIB

# A job that outgrows the caches costs more for each unit. A quadratic one would need 10.
TIME_SLACK = 2.5
# Lists that double may be caught at either end of a doubling.
MEMORY_SLACK = 2
# Below this, the allocator's habits show more than the job does.
LEAST_BYTES = 2 * MIB


def outgrows_its_job(case: Case) -> bool:
    small, large = case.measure(case.size), case.measure(10 * case.size)
    time = large.cpu_seconds / small.cpu_seconds
    memory = max(large.peak_bytes, LEAST_BYTES) / max(small.peak_bytes, LEAST_BYTES)
    time_allowed, memory_allowed = 10**case.time_power, 10**case.memory_power
    failed = time > TIME_SLACK * time_allowed or memory > MEMORY_SLACK * memory_allowed
    print(
        f"{case.name:<52}{case.size:>10,}{large.cpu_seconds * 1000:>8.0f}{time:>7.1f}"
        f"{time_allowed:>5.0f}{large.peak_bytes / MIB:>7.0f}{memory:>7.1f}{memory_allowed:>5.0f}"
        f"{'  MISSED' if failed else ''}",
        flush=True,
    )
    return failed


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench-scaling", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the cases whose names hold any of these")
    words = parser.parse_args().words or [""]
    cases = [*registry.cases(), *decoding.cases(), *files.cases()]
    cases = [case for case in cases if any(word in case.name for word in words)]
    if not cases:
        parser.error("no case has such a name")
    print("CPU time and added memory at ten times the size, how each grew, and how the job did.")
    print(f"{'':<52}{'size':>10}{'ms':>8}{'grew':>7}{'job':>5}{'MiB':>7}{'grew':>7}{'job':>5}")
    failed = sum(map(outgrows_its_job, cases))
    print(f"{failed} of {len(cases)} grew faster than the job")
    return 1 if failed else 0


sys.exit(main())
