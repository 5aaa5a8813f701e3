"""What the soak's users do that gives an answer to check."""

import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from harness import checks
from harness.models import GAUSSIAN, STICKY
from harness.problems import Problem
from harness.relay import Point, Relay
from viterbi_client import Client, Result, ScoredPath, Update

from .user import User

_FLAGS = ("confidence", "posteriors", "filtered", "log_likelihood")
# With more steps than this, the oracle's sums and alternatives would take all the time.
_MOST_STEPS_WITH_OPTIONS = 500


def _random_options(user: User, steps: int) -> dict[str, Any]:
    options: dict[str, Any] = {"path_format": user.pick(["indices", "indices", "names", "runs"])}
    if steps <= _MOST_STEPS_WITH_OPTIONS:
        options |= {flag: True for flag in _FLAGS if user.chance(0.2)}
    if steps <= 60 and user.chance(0.2):
        options["n_best"] = user.pick([2, 10])
    return options


def _indices(states: np.ndarray) -> np.ndarray:
    """Of a path in any format; states with no names are named by their indices."""
    if states.dtype.names:
        return np.repeat(states["label"].astype(int), states["end_step"] - states["first_step"])
    return states.astype(int)


def _check_result(user: User, problem: Problem, result: Result, options: dict[str, Any]) -> None:
    paths = [ScoredPath(_indices(path.states), path.log_probability) for path in result.paths]
    result = replace(result, states=_indices(result.states), paths=paths)
    checks.assert_outcome(problem, result)
    checks.assert_options(problem, result, options)
    user.tally["answers checked"] += 1


def decode(user: User) -> None:
    subject, constrained = user.pick(user.subjects), user.chance(0.3)
    index = user.pick(range(len(subject.inputs)))
    steps, constraints = subject.inputs[index], subject.constraints(index, constrained)
    options = _random_options(user, len(steps))
    with subject.visit(user.rng) as visit:
        result = user.client.decode(
            subject.name, steps, constraints=constraints, **visit.pin, **options
        )
        problem = subject.problem(visit.check(result), index, constrained)
        _check_result(user, problem, result, options)


def decode_batch(user: User) -> None:
    subject = user.pick(user.subjects)
    indices = user.rng.integers(user.pick([4, len(subject.inputs)]), size=user.pick([1, 4, 12]))
    sequences = [subject.inputs[index] for index in indices]
    # A batch without options goes joined.
    options = _random_options(user, max(map(len, sequences))) if user.chance(0.5) else {}
    with subject.visit(user.rng) as visit:
        results = user.client.decode_batch(subject.name, sequences, **visit.pin, **options)
        for index, result in zip(indices, results, strict=True):
            _check_result(user, subject.problem(visit.check(result), index), result, options)


def _check_settled(problem: Problem, updates: list[Update]) -> None:
    """Some best path starts with these states."""
    states = checks.joined(updates)
    if states.tolist() != problem.best_path[: len(states)]:
        held = problem.held_to(range(len(states)), states)
        scores = (problem.chain.score(problem.scores, p.best_path) for p in (held, problem))
        checks.assert_same_score(*scores, problem.steps)


def _check_stream(problem: Problem, updates: list[Update], config: dict[str, Any]) -> None:
    if forced := [step for update in updates for step in update.forced]:
        checks.assert_optimal_where_not_forced(problem, checks.as_result(updates), forced)
    else:
        checks.assert_outcome(problem, checks.as_result(updates))
        if config["provisional"]:
            checks.assert_up_to_date(problem, updates, updates[len(updates) // 3])
    checks.assert_stream_options(problem, updates, config)


def _stream(user: User, client: Client, on_sound_connection: bool) -> None:
    subject = user.pick(user.subjects)
    index, max_lag = user.pick(range(2, len(subject.inputs))), user.pick([None, None, 0, 20])
    steps, constrained = subject.inputs[index], max_lag is None and user.chance(0.3)
    chunks = np.split(steps, np.sort(user.rng.integers(len(steps), size=user.pick([1, 5, 20]))))
    config = {
        "max_lag": max_lag,
        "provisional": user.chance(0.3),
        "filtered": len(steps) <= _MOST_STEPS_WITH_OPTIONS and user.chance(0.3),
        "resumable": not on_sound_connection or user.chance(0.5),
        "constraints": subject.constraints(index, constrained),
    }
    abandoned = max_lag is None and user.chance(0.2)
    with (
        subject.visit(user.rng) as visit,
        client.open_stream(subject.name, **visit.pin, **config) as stream,
    ):
        visit.holds_model = on_sound_connection
        problem = subject.problem(visit.check(stream), index, constrained)
        updates = []
        for chunk in chunks[:-1] if abandoned else chunks:
            time.sleep(user.rng.exponential(0.01))
            updates.append(_filled(stream.send(chunk), subject.states))
        if abandoned:
            _check_settled(problem, updates)
            user.tally["streams abandoned"] += 1
        else:
            updates.append(_filled(stream.close(), subject.states))
            checks.assert_in_order(updates, chunks)
            _check_stream(problem, updates, config)
        user.tally["answers checked"] += 1
        user.tally["streams that outlived their model"] += stream.version <= subject.deleted_through


def _filled(update: Update, states: int) -> Update:
    """With empty arrays for what was not asked for, as the checkers take it."""
    if update.provisional is None:
        update.provisional = np.empty(0, int)
    if update.filtered is None:
        update.filtered = np.empty((0, states))
    return update


def stream(user: User) -> None:
    _stream(user, user.client, on_sound_connection=True)


def stream_through_cuts(user: User) -> None:
    point = Point(user.pick(["requests", "replies"]), int(user.rng.integers(1, 1500)))
    with (
        closing(Relay(user.server.port, point, user.pick(["close", "reset"]), times=2)) as relay,
        Client(relay.address, timeout=user.TIMEOUT) as client,
    ):
        _stream(user, client, on_sound_connection=False)
    user.tally["connections cut under a client"] += relay.hits


def stream_to_the_end(user: User) -> None:
    """One stream for the whole soak, whose model is replaced and deleted at once."""
    user.client.register("marathon", GAUSSIAN)
    with user.client.open_stream("marathon", resumable=False) as stream:
        user.client.register("marathon", STICKY)
        user.client.delete("marathon")
        chunks, updates = [], []
        while not chunks or not user.stopping.wait(0.05):
            chunks.append(user.rng.normal(1.5, 1.5, 10))
            updates.append(stream.send(chunks[-1]))
        updates.append(stream.close())
    checks.assert_in_order(updates, chunks)
    checks.assert_optimal(Problem(GAUSSIAN, np.concatenate(chunks)), checks.as_result(updates))
    user.tally["answers checked"] += 1
    user.tally["streams that outlived their model"] += 1
