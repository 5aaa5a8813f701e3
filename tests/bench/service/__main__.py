"""Measures the service against its targets, on servers that it starts on loopback."""

import argparse
import sys

from bench.service.limits import memory, overload, streams
from bench.service.overhead import round_trip, unary
from bench.service.workers import cancel, fairness, scaling

PARTS = {
    part.__name__: part
    for part in (unary, round_trip, fairness, cancel, streams, overload, memory, scaling)
}


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench-service", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {' '.join(PARTS)}")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {' '.join(sorted(unknown))}")
    missed = 0
    for name in names:
        print(f"{name}: {PARTS[name].__doc__}", flush=True)
        for figure in PARTS[name]():
            print(figure, flush=True)
            missed += figure.missed
    return 1 if missed else 0


sys.exit(main())
