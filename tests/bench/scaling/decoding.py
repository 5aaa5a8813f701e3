"""Decode, BatchDecode and StreamingDecode, along the axes of their input, models and options."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from bench.scaling.case import Case, cost_of
from harness import raw, sampling, sized
from harness.caps import Cost
from harness.models import NEVER_MERGING, STICKY, WEATHER
from harness.programs import Server
from viterbi_client import proto

PACKED = {"path_format": "PATH_FORMAT_PACKED"}
# A model, and the fields of a request or the messages of a stream.
Job = tuple[sized.Model, Any]


def symbols(steps: int) -> proto.Observations:
    return raw.values(np.random.default_rng(1).integers(2, size=steps, dtype=np.uint8))


def emitting(states: int) -> sized.Model:
    return sized.emission("categorical", states, 2)


def ring(states: int) -> sized.Model:
    return sized.ring(states, 2, emitting(states))


def unary(rpc: str, make: Callable[[int], Job], server: Server, size: int) -> Cost:
    model, fields = make(size)
    server.stubs.RegisterModel(sized.registration("m", model))
    request = getattr(proto, f"{rpc}Request")(model="m", **fields).SerializeToString()
    call = server.channel().unary_unary(f"/viterbi.v1.DecodeService/{rpc}")
    return cost_of(server, lambda: call(request))


def streamed(make: Callable[[int], Job], server: Server, size: int) -> Cost:
    model, (config, chunks) = make(size)
    server.stubs.RegisterModel(sized.registration("m", model))
    requests = [proto.StreamingDecodeRequest(config={"model": "m", **PACKED, **config})]
    requests += [proto.StreamingDecodeRequest(chunk=chunk) for chunk in chunks]
    return cost_of(server, lambda: sum(1 for _ in server.stubs.StreamingDecode(iter(requests))))


def decode(name: str, size: int, make: Callable[[int], Job], **powers: float) -> Case:
    return Case(f"decode {name}", size, partial(unary, "Decode", make), **powers)


def batch(name: str, size: int, make: Callable[[int], Job]) -> Case:
    return Case(f"batch {name}", size, partial(unary, "BatchDecode", make))


def stream(name: str, size: int, make: Callable[[int], Job], **powers: float) -> Case:
    return Case(f"stream {name}", size, partial(streamed, make), **powers)


def plain(model: sized.Model, steps: int, **options: Any) -> Job:
    return model, {"observations": symbols(steps), "options": PACKED | options}


def sampled(kind: str, steps: int, states: int = 8, width: int = 4, gaps: bool = False) -> Job:
    model = sized.dense(states, sized.emission(kind, states, width))
    rng = np.random.default_rng(1)
    steps_seen = sampling.sample_observations(rng, model, rng.integers(states, size=steps))
    if gaps:
        steps_seen = np.where(rng.random(steps_seen.shape) < 0.3, np.nan, steps_seen)
    return model, {"observations": raw.values(steps_seen), "options": PACKED}


def named_columns(columns: int) -> Job:
    model, fields = sampled("gaussian", 10, 2, columns)
    names = [f"column {index}" for index in range(columns)]
    fields["observations"].features.extend(reversed(names))
    return {**model, "features": names}, fields


def constrained(count: int, length: int) -> Job:
    model, fields = plain(STICKY, count + length)
    ranges = [{"first_step": at, "end_step": at + length, "states": [0, 1]} for at in range(count)]
    return model, {**fields, "constraints": ranges}


def by_label(states: int) -> Job:
    model, fields = plain({**ring(states), "labels": ["all"] * states}, 10)
    return model, {**fields, "constraints": [{"end_step": 10, "names": ["all"]}] * 3}


def chunked(model: sized.Model, chunks: int, steps: int, **config: Any) -> Job:
    return model, (config, [{"observations": symbols(steps)}] * chunks)


def constrained_chunks(count: int) -> Job:
    """Each chunk adds a constraint far ahead, so they pile up."""
    ahead = ([{"first_step": count + at, "states": [0]}] for at in range(count))
    chunks = [{"observations": symbols(1), "constraints": each} for each in ahead]
    return STICKY, ({}, [*chunks, {"observations": symbols(count)}])


def whole_sequences() -> Iterator[Case]:
    for kind in sampling.EMISSION_KINDS:
        yield decode(f"{kind}, steps", 50_000, partial(sampled, kind))
    for kind in sized.FAMILIES:
        if kind.endswith("_full"):
            yield decode(f"{kind}, columns", 15, partial(sampled, kind, 1000, 32), time_power=2)
        elif kind != "categorical":
            yield decode(f"{kind}, columns", 400, partial(sampled, kind, 500, 4))
    yield decode(
        "categorical, symbols and steps", 50_000, lambda size: sampled("categorical", size, 8, size)
    )
    yield decode("gaussian with gaps, steps", 50_000, partial(sampled, "gaussian", gaps=True))
    yield decode(
        "gaussian_full with gaps, steps", 20_000, partial(sampled, "gaussian_full", gaps=True)
    )
    yield decode("named columns", 10_000, named_columns)
    yield decode(
        "tokens, steps",
        100_000,
        lambda steps: (WEATHER, {"observations": {"tokens": {"values": ["walk"] * steps}}}),
    )
    letters = {**STICKY, "categorical": {**STICKY["categorical"], "symbols": ["a", "é"]}}
    yield decode(
        "text, steps",
        200_000,
        lambda steps: (letters, {"observations": {"text": "aé" * (steps // 2)}}),
    )
    yield decode("never merging, steps", 1_000_000, partial(plain, NEVER_MERGING))
    yield decode("dense, steps", 5_000, partial(plain, sized.dense(256, emitting(256))))
    # Both sizes are past the point from which rows are recomputed, not kept.
    yield decode("ring, steps", 10_000, partial(plain, ring(2000)), memory_power=0.5)
    yield decode(
        "dense, states",
        100,
        lambda states: plain(sized.dense(states, emitting(states)), 5000),
        time_power=2,
    )
    yield decode("ring, states", 10_000, lambda states: plain(ring(states), 500))
    yield decode(
        "scattered, states",
        2_000,
        lambda states: plain(sized.scattered(states, 8 * states, emitting(states)), 500),
    )


def options() -> Iterator[Case]:
    model = sized.dense(8, emitting(8))
    for path_format in "INDICES", "NAMES", "RUNS":
        make = partial(plain, model, path_format=f"PATH_FORMAT_{path_format}")
        yield decode(f"to {path_format.lower()}, steps", 200_000, make)
    for option in "confidence", "posteriors", "filtered", "log_likelihood":
        yield decode(f"{option}, steps", 50_000, partial(plain, model, **{option: True}))
        yield decode(
            f"{option}, states",
            2_000,
            lambda states, option=option: plain(ring(states), 200, **{option: True}),
        )
    yield decode("n_best, steps", 20_000, partial(plain, model, n_best=10))
    yield decode("n_best, paths", 100, lambda paths: plain(model, 2000, n_best=paths))
    yield decode("n_best, states", 2_000, lambda states: plain(ring(states), 500, n_best=10))
    yield decode("constraints, apart", 10_000, lambda count: constrained(count, 1))
    yield decode("constraints, overlapping", 10_000, lambda count: constrained(count, count))
    yield decode("constraints by label, states", 20_000, by_label)


def batches() -> Iterator[Case]:
    def separate(model: sized.Model, observations: proto.Observations, count: int) -> Job:
        return model, {"sequences": [proto.Sequence(observations=observations)] * count}

    def joined(count: int, steps: int) -> Job:
        return STICKY, {
            "joined": {"observations": symbols(count * steps), "lengths": [steps] * count}
        }

    yield batch("of separate sequences", 10_000, partial(separate, STICKY, symbols(10)))
    yield batch("of failing sequences", 5_000, partial(separate, STICKY, raw.values([7])))
    yield batch("of joined sequences", 30_000, partial(joined, steps=10))
    yield batch("of joined sequences, steps", 5_000, partial(joined, 100))
    # An empty sequence must cost the same whatever the model.
    yield batch(
        "of empty sequences, and states",
        10_000,
        lambda size: separate(ring(size), symbols(0), size),
    )


def streams() -> Iterator[Case]:
    model = sized.dense(8, emitting(8))
    yield stream("chunks", 10, lambda chunks: chunked(model, chunks, 100_000), memory_power=0)
    yield stream("one chunk, steps", 500_000, partial(chunked, model, 1))
    yield stream(
        "never merging, small chunks", 1000, lambda chunks: chunked(NEVER_MERGING, chunks, 1000)
    )
    yield stream(
        "never merging, single steps", 1000, lambda chunks: chunked(NEVER_MERGING, chunks, 1)
    )
    yield stream("ring, states", 2_000, lambda states: chunked(ring(states), 20, 100))
    for option in "provisional", "filtered", "resumable":
        yield stream(
            f"{option}, chunks",
            100,
            lambda chunks, option=option: chunked(model, chunks, 1000, **{option: True}),
            memory_power=0,
        )
    yield stream(
        "max_lag, chunks",
        100,
        lambda chunks: chunked(NEVER_MERGING, chunks, 1000, max_lag=100),
        memory_power=0,
    )
    yield stream(
        "max_lag, lag and steps", 10_000, lambda lag: chunked(NEVER_MERGING, 20, lag, max_lag=lag)
    )
    yield stream("constraints, chunks", 300, constrained_chunks)


def cases() -> Iterator[Case]:
    for group in whole_sequences, options, batches, streams:
        yield from group()
