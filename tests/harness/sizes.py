"""Sizes on both sides of those at which the server changes its ways.

Blocks that are cut by estimated time have no one size. Lengths of "any" size fall around those.
"""

import math
from dataclasses import dataclass

from .draws import RARE, Draws

# Every count that has a kernel of its own; then whole vectors and tiles, the switch of pruning
# method at 128, and the path's second byte at 256.
STATES = (*range(1, 34), 2, 2, 3, 3, 4, 4, 5, 8, 40, 41, 63, 64, 65, 96, 97, 128, 129, 256, 257)
# Full covariances are unrolled up to 8 columns.
COLUMNS = (1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9, 14)
# Alphabets of one, two and four vectors; and the largest whose indices fit a byte.
SYMBOLS = (1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 255, 256)

# One seed in this many gets a problem that takes seconds: name -> (state counts, steps).
RARE_EVERY = 150
_RARE = {
    "1,024 states": ((1023, 1024, 1025), 12),
    "segment of 32-byte records": ((25, 32), 1 << 15),
    "segment of 16-byte records, slice of a path": ((9, 16), 1 << 16),
    "slice of a traceback": ((2, 7, 12), 100_000),
    "slice of text": ((3, 5), 1 << 17),
    "longest segment, full reply": ((2, 4, 8), 1 << 18),
    "evicted rows": ((57, 64), (24 << 20) // (8 * 64)),
    "evicted sums": ((33, 40), (24 << 20) // (16 * 40)),
}

# Rough oracle time, in seconds, for all of a model's sequences.
_BUDGET = 0.08
_MOST_SEQUENCES = 24


@dataclass
class Sizes:
    states: int
    lengths: list[int]
    # The name of a rare size.
    rare: str = ""


def blocks(states: int, columns: int) -> dict[str, int]:
    """In steps."""
    stride = math.ceil(states / 8) * 8
    return {
        "one step": 1,
        "run of a stretch": 8,
        "glance at records": 16,
        "levelling of scalars": 32,
        "runs of all stretches": 64,
        "fewest for stretches": 256,
        "longer blocks of stretches": 1024,
        "crowded trellis": 2048,
        "slice of tokens": 4096,
        "block of scores": max(4, 1024 // (stride + columns)),
        "piece of the filter": max(1, (64 << 10) // (16 * stride)),
        "segment of sums": (1 << 20) // (16 * stride),
        "segment of rows": (1 << 20) // (8 * (states if states <= 32 else stride)),
    }


def random_sizes(draws: Draws, columns: int | None, cells_per_state: int) -> Sizes:
    """With no `columns`, there is one per state. Scoring a state takes `cells_per_state`."""
    one = draws.one
    if draws.seed % RARE_EVERY == RARE_EVERY - 1:
        name = draws.deal(RARE + "size", list(_RARE), RARE_EVERY)
        counts, steps = _RARE[name]
        # Past the edge, several segments are evicted.
        steps += one.choice([0, steps // 4]) if name.startswith("evicted") else 0
        return Sizes(one.choice(counts), [steps + one.randint(-2, 2)], name)

    states = draws.deal("states", STATES)
    step_seconds = 5e-9 * states * (states + 4 * cells_per_state + 40)
    edges = blocks(states, columns or states)
    affordable = [name for name, steps in edges.items() if steps * step_seconds < 2 * _BUDGET]
    # A step has a fixed cost too, so the longest blocks come less often.
    fitting = [name for name in affordable if one.random() < max(0.3, 700 / edges[name])]
    name = draws.pick("length", [*edges, "any"], [*fitting, "any", "any"])
    if name == "any":
        longest = round(min(6000 ** one.random(), _BUDGET / step_seconds + 2))
        lengths = [one.randint(0, longest) for _ in range(_MOST_SEQUENCES)]
    else:
        steps = edges[name] * one.choice([1, 1, 1, 2])
        lengths = [max(0, steps + one.randint(-2, 2)) for _ in range(_MOST_SEQUENCES)]
    if draws.chance("sequences of one length", 0.3):
        count = one.randint(2, 17)
        lengths[:count] = lengths[:1] * count
    return Sizes(states, lengths[: max(2, int(_BUDGET / step_seconds / (max(lengths) + 1)))])
