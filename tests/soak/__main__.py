"""Runs a server under mixed load, and fails on a wrong answer or on anything that grows."""

import argparse
import itertools
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
from harness.programs import Server
from harness.serving import METRICS, metrics, wait_until, wait_until_empty
from viterbi_client import Client, proto

from . import decoding, flatness, upsets
from .subjects import register_subjects
from .user import User

# For each user: its activities, and the seconds that it rests after a round of them.
ROLES = [
    *[([decoding.decode, decoding.decode, decoding.decode_batch], 0)] * 2,
    *[([decoding.stream], 0)] * 8,
    *[([decoding.stream_through_cuts], 0.05)] * 2,
    ([decoding.stream_to_the_end], 0),
    ([upsets.change_a_model], 0.02),
    ([upsets.read_a_model, upsets.probe], 0.1),
    ([upsets.be_refused], 2),
    ([upsets.break_off_calls], 0.2),
]
FLAGS = ["--store", "models.db", "--max-memory", "512MiB", *upsets.SERVER_LIMITS, *METRICS]
# Until then, the allocator's pools and the store's log are still filling.
LEAST_MINUTES_TO_JUDGE_GROWTH = 3
TICK_SECONDS = 0.05
TICKS_PER_SAMPLE = 20


def watch(
    server: Server, users: Sequence[Future], may_go: threading.Event, options: argparse.Namespace
) -> list[flatness.Sample]:
    """Samples the server and paces the users, until the time is up or one of them fails."""
    processes = psutil.Process(), psutil.Process(server.process.pid)

    def cpu_seconds() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    start, cpu_at_start, samples = time.monotonic(), cpu_seconds(), []
    for tick in itertools.count():
        elapsed = time.monotonic() - start
        if tick % TICKS_PER_SAMPLE == 0:
            samples.append(flatness.take_sample(server))
        if elapsed > 60 * options.minutes or wait(users, TICK_SECONDS, "FIRST_COMPLETED").done:
            break
        if cpu_seconds() - cpu_at_start < options.cores * elapsed:
            may_go.set()
        else:
            may_go.clear()
    return samples


def run_load(server: Server, options: argparse.Namespace) -> tuple[Counter, list[flatness.Sample]]:
    rng = np.random.default_rng(options.seed)
    stopping, may_go = threading.Event(), threading.Event()
    with (
        Client(server.address, timeout=User.TIMEOUT) as client,
        ThreadPoolExecutor(len(ROLES)) as pool,
    ):
        subjects = register_subjects(client, rng)
        users = [User(server, client, subjects, r, stopping, may_go) for r in rng.spawn(len(ROLES))]
        running = [pool.submit(user.repeat, *role) for user, role in zip(users, ROLES, strict=True)]
        try:
            samples = watch(server, running, may_go, options)
        finally:
            stopping.set()
            may_go.set()
        for future in running:
            future.result()
    return sum((user.tally for user in users), Counter()), samples


def print_trends(trends: Sequence[flatness.Trend]) -> None:
    columns = "first third", "middle third", "last third", "peak", "allowance"
    print(f"\n{'floor of':<18}" + "".join(f"{column:>14}" for column in columns))
    for trend in trends:
        figures = *trend.floors, trend.peak, flatness.ALLOWANCES[trend.name]
        row = "".join(f"{figure:>14.1f}" for figure in figures)
        print(f"{trend.name:<18}{row}  {'flat' if trend.flat else 'GROWS'}")


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("soak", description=__doc__, epilog="Others go to the server.")
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--cores", type=float, default=0.6, help="for the load and server together")
    parser.add_argument("--seed", type=int, default=0)
    options, server_flags = parser.parse_known_args(arguments)

    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Server(Path(folder), [*FLAGS, *server_flags])) as server,
    ):
        # Connects the channel that stays open to the end.
        server.stubs.GetLimits(proto.GetLimitsRequest())
        sockets = flatness.open_sockets(server)
        tally, samples = run_load(server, options)
        served = (
            n for name, n in metrics(server).items() if name.startswith("viterbi_calls_total")
        )
        tally["calls served"] = int(sum(served))
        wait_until_empty(server)
        wait_until(lambda: flatness.open_sockets(server) <= sockets)

    for what, count in sorted(tally.items()):
        print(f"{count:>10,}  {what}")
    print("No answer was wrong, the budget returned to zero, and no socket was left open.")
    if options.minutes < LEAST_MINUTES_TO_JUDGE_GROWTH:
        print(f"Growth is judged only in {LEAST_MINUTES_TO_JUDGE_GROWTH} minutes or more.")
        return 0
    trends = flatness.trends(samples)
    print_trends(trends)
    return 0 if all(trend.flat for trend in trends) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
