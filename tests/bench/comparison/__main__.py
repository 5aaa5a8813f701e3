"""Times other decoders and this one in the same run, from observations to path, and checks every
score. Exits with 1 if one of ours is wrong."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from threadpoolctl import threadpool_info

from . import peers, routes, tables, workloads
from .workloads import Workload

SUITES = {"shapes": workloads.SHAPES, "families": workloads.FAMILIES, "options": workloads.OPTIONS}
ROUTES = {
    "engine": "Engine",
    "python": "Python client",
    "python_lists": "Python, lists",
    "cpp": "C++ client",
    "cli": "CLI",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument(
        "suite",
        nargs="?",
        default="shapes",
        help="shapes (the default), families, options, or a folder of workloads: each a folder "
        "with model.json, observations.npy, lengths.npy and optionally best_scores.npy",
    )
    parser.add_argument("--only", nargs="+", metavar="WORKLOAD", help="default: all")
    parser.add_argument(
        "--routes", nargs="+", choices=ROUTES, default=list(ROUTES), help="default: all"
    )
    parser.add_argument("--seconds", type=float, default=0.4, help="spent on each figure (0.4)")
    parser.add_argument("--torbi", action="store_true", help="adds that peer; installs 5 GB")
    arguments = parser.parse_args()
    found = sorted(file.parent.name for file in Path(arguments.suite).glob("*/model.json"))
    names = list(SUITES.get(arguments.suite, found))
    if not names:
        parser.error(f"{arguments.suite} is neither a suite nor a folder with NAME/model.json")
    if unknown := set(arguments.only or ()) - set(names):
        parser.error(f"no workload {min(unknown)}; there are {', '.join(names)}")
    arguments.only = arguments.only or names
    return arguments


def load(suite: str, names: list[str], scratch: Path) -> list[Workload]:
    if suite in SUITES:
        return [Workload(workloads.write(scratch / name, SUITES[suite][name]())) for name in names]
    return sorted((Workload(Path(suite, name).resolve()) for name in names), key=lambda w: w.states)


def registered(service: routes.Service, chosen: list[Workload]) -> Iterator[Workload]:
    for workload in chosen:
        service.register(workload)
        yield workload


def main(arguments: argparse.Namespace, scratch: Path) -> bool:
    chosen = load(arguments.suite, arguments.only, scratch)
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(f"The peers and the engine have one core. BLAS kernels: {', '.join(sorted(kernels))}.")
    if arguments.suite == "options":
        return tables.options(chosen, arguments.seconds)

    # The other peers lack most families, and would only repeat hmmlearn's scoring.
    theirs = {"hmmlearn": peers.hmmlearn} if arguments.suite == "families" else dict(peers.PEERS)
    if arguments.torbi:
        from .torbi_peer import torbi

        theirs["torbi"] = torbi
    if arguments.routes == ["engine"]:
        return tables.against_peers(chosen, arguments.seconds, theirs, {"Engine": routes.engine})
    with closing(routes.Service(scratch)) as service:
        ours = {
            ROUTES[name]: routes.engine if name == "engine" else getattr(service, name)
            for name in arguments.routes
        }
        return tables.against_peers(registered(service, chosen), arguments.seconds, theirs, ours)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if main(parse_arguments(), Path(folder)) else 1)
