"""One way to time everything: warm, and the best of as many repeats as fit."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Timing(NamedTuple):
    ns_per_step: float
    # Whether every sequence reached its best score.
    exact: bool


def best_time(run: Callable[[], T], seconds: float) -> tuple[float, T]:
    """Nanoseconds for `run`, and what it returns. The first run only warms up."""
    result, times = run(), []
    stop = time.perf_counter() + seconds
    while not times or time.perf_counter() < stop:
        start = time.perf_counter_ns()
        result = run()
        times.append(time.perf_counter_ns() - start)
    return min(times), result


@contextmanager
def one_core() -> Iterator[None]:
    """Holds this thread, and the threads and programs that it starts, to one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
