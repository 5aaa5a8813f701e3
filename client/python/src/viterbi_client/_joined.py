"""The results of sequences laid end to end: reading, combining and splitting them."""

from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate, groupby, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from . import proto
from ._arrays import unpack
from ._errors import Error, from_message
from ._results import JoinedResult, Result, read_path


class Joined(NamedTuple):
    # A failed sequence's steps hold 0, and its score NaN.
    result: JoinedResult
    # By the sequence's index.
    errors: dict[int, Error]


def read_joined(reply: proto.BatchDecodeResponse) -> Joined:
    joined = reply.joined
    result = JoinedResult(
        read_path([joined.path], proto.PATH_FORMAT_PACKED),
        unpack(joined.log_probabilities),
        reply.version,
        reply.digest,
        tuple(range(gap.first_step, gap.end_step) for gap in joined.missing),
    )
    return Joined(result, {index: from_message(error) for index, error in joined.errors.items()})


def as_joined(one: Result | Error, steps: int) -> Joined:
    if isinstance(one, Error):
        return Joined(JoinedResult(np.zeros(steps, np.int32), np.array([np.nan]), 0, ""), {0: one})
    scores = np.array([one.log_probability])
    return Joined(JoinedResult(one.states, scores, one.version, one.digest, one.missing), {})


def concatenated(head: Joined, tail: Joined) -> Joined:
    first, second = head.result, tail.result
    result = JoinedResult(
        np.concatenate([first.states, second.states]),
        np.concatenate([first.log_probabilities, second.log_probabilities]),
        first.version or second.version,
        first.digest or second.digest,
        (*first.missing, *_shifted(second.missing, len(first.states))),
    )
    before = len(first.log_probabilities)
    return Joined(result, head.errors | {before + i: error for i, error in tail.errors.items()})


def split(joined: Joined, lengths: list[int]) -> list[Result | Error]:
    whole, offsets = joined.result, [0, *accumulate(lengths)]
    states, scores = whole.states, whole.log_probabilities.tolist()
    paths = [states[first:end] for first, end in pairwise(offsets)]
    outcomes: list[Any] = list(
        map(Result, paths, scores, repeat(whole.version), repeat(whole.digest))
    )
    for index, gaps in groupby(whole.missing, lambda gap: bisect(offsets, gap.start) - 1):
        outcomes[index].missing = _shifted(gaps, -offsets[index])
    for index, error in joined.errors.items():
        outcomes[index] = error
    return outcomes


def _shifted(gaps: Iterable[range], steps: int) -> tuple[range, ...]:
    return tuple(range(gap.start + steps, gap.stop + steps) for gap in gaps)
