"""What decoding returns, and how replies become it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import proto
from ._arrays import Array, unpack
from ._errors import invalid

# What `states` holds: int32 indices, names, or records of (first_step, end_step, label).
PathFormat = Literal["indices", "names", "runs"]

_WIRE_FORMATS = {
    "indices": proto.PATH_FORMAT_PACKED,
    "names": proto.PATH_FORMAT_NAMES,
    "runs": proto.PATH_FORMAT_RUNS,
}
_RUN = np.dtype([("first_step", np.int64), ("end_step", np.int64), ("label", object)])


@dataclass(slots=True, eq=False)
class ScoredPath:
    states: Array
    log_probability: float


@dataclass(slots=True, eq=False)
class Result:
    """One decoded sequence. What was not asked for is None or empty.

    Attributes:
        states: The best path.
        log_probability: The log of the joint probability of that path and the observations.
        version, digest: The model that was used.
        missing: The steps at which nothing was observed; there the path is the model's guess.
        paths: With `n_best`, best first.
        confidence: T posterior probabilities of the decoded states.
        posteriors: T×K, given all observations.
        filtered: T×K, given the observations up to each step.
        log_likelihood: The log of the probability of the observations, over all paths.
    """

    states: Array
    log_probability: float
    version: int
    digest: str
    missing: Sequence[range] = ()
    paths: Sequence[ScoredPath] = ()
    confidence: Array | None = None
    posteriors: Array | None = None
    filtered: Array | None = None
    log_likelihood: float | None = None


@dataclass(slots=True, eq=False)
class JoinedResult:
    """Decoded sequences, laid end to end like their input.

    Attributes:
        states: The best paths, a state for each step of the input.
        log_probabilities: A score for each sequence.
        version, digest, missing: As in `Result`. No range spans two sequences.
    """

    states: Array
    log_probabilities: Array
    version: int
    digest: str
    missing: Sequence[range] = ()


@dataclass(slots=True, eq=False)
class Update:
    """A stream's answer to one chunk, or to the end of its input.

    Attributes:
        states: The newly settled steps, which no later input can alter.
        first_step: The step at which `states` starts.
        steps_received: The steps consumed so far.
        forced: The steps of `states` that `max_lag` decided.
        missing: The chunk's steps at which nothing was observed.
        provisional: If asked for, the best guess for all steps not yet settled.
        filtered: If asked for, a row of K for each step of the chunk.
        log_probability: In the last update only, the score of the whole path.
    """

    states: Array
    first_step: int
    steps_received: int
    forced: list[int]
    missing: Sequence[range]
    provisional: Array | None
    filtered: Array | None
    log_probability: float | None


@dataclass(slots=True, eq=False)
class Sample:
    """A sequence drawn from a model.

    Attributes:
        states: The true path.
        observations: T×D, or T where D is 1. A symbol is its index.
        version, digest: The model that was used.
    """

    states: Array
    observations: Array
    version: int
    digest: str


def read_sample(reply: proto.SampleResponse) -> Sample:
    values = unpack(reply.values)
    if reply.whole_numbers and not np.isnan(values).any():
        values = values.astype(np.int64)
    return Sample(unpack(reply.path.packed, np.int32), values, reply.version, reply.digest)


def wire_format(path_format: PathFormat) -> Any:
    if path_format not in _WIRE_FORMATS:
        raise invalid(f"path_format is {path_format!r}, not one of {', '.join(_WIRE_FORMATS)}")
    return _WIRE_FORMATS[path_format]


def read_path(parts: Sequence[proto.Path], path_format: Any) -> Array:
    """Joins the consecutive parts of a path."""
    if path_format == proto.PATH_FORMAT_NAMES:
        return np.array([name for part in parts for name in part.names], object)
    if path_format == proto.PATH_FORMAT_RUNS:
        runs: list[tuple[int, int, str]] = []
        for run in (run for part in parts for run in part.runs):
            first_step = runs.pop()[0] if runs and runs[-1][2] == run.label else run.first_step
            runs.append((first_step, run.end_step, run.label))
        return np.array(runs, _RUN)
    # Signed and wide, so that arithmetic on states does not wrap as it would in a uint8.
    return _joined([unpack(part.packed, np.int32) for part in parts])


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _read_ranges(parts: Iterable[proto.StepRange]) -> Sequence[range]:
    ranges: list[range] = []
    for part in parts:
        goes_on = ranges and ranges[-1].stop == part.first_step
        ranges.append(range(ranges.pop().start if goes_on else part.first_step, part.end_step))
    return tuple(ranges)


def read_result(
    result: proto.DecodeResult, options: proto.DecodeOptions, version: int, digest: str
) -> Result:
    path_format = options.path_format
    return Result(
        read_path([result.path], path_format),
        result.log_probability,
        version,
        digest,
        _read_ranges(result.missing),
        [ScoredPath(read_path([p.path], path_format), p.log_probability) for p in result.paths],
        unpack(result.confidence) if options.confidence else None,
        unpack(result.posteriors) if options.posteriors else None,
        unpack(result.filtered) if options.filtered else None,
        result.log_likelihood if result.HasField("log_likelihood") else None,
    )


def read_update(
    replies: Sequence[proto.StreamingDecodeResponse], config: proto.StreamConfig, state_count: int
) -> Update:
    """Joins the replies to one or more whole chunks. `state_count` is needed for `filtered`."""
    last, provisional, filtered = replies[-1], None, None
    if config.provisional:
        # Each chunk's guess replaces the one before.
        start = max((i + 1 for i, r in enumerate(replies[:-1]) if r.end_of_chunk), default=0)
        provisional = read_path([r.provisional for r in replies[start:]], config.path_format)
    if config.filtered:
        filtered = _joined([unpack(reply.filtered).reshape(-1, state_count) for reply in replies])
    return Update(
        read_path([reply.path for reply in replies], config.path_format),
        replies[0].first_step,
        last.steps_received,
        [step for reply in replies for step in reply.forced],
        _read_ranges(part for reply in replies for part in reply.missing),
        provisional,
        filtered,
        last.log_probability if last.HasField("log_probability") else None,
    )
