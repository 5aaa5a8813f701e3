"""Random problems through every RPC, option and encoding, against the oracle.

A seed gives one model and its problems. See --random-cases and --first-seed.
"""

import faulthandler
import itertools
import math

import numpy as np
from harness import checks
from harness.draws import RARE, Draws, Tally
from harness.problems import random_problems, solve
from harness.random_calls import RandomCalls
from harness.sizes import blocks
from viterbi_client import proto

# How many problems it takes to draw every feature, and every rare one.
CASES_FOR_ALL, CASES_FOR_RARE = 1500, 50_000
SUMS = ("confidence", "posteriors", "filtered", "log_likelihood")
LAGS = (0, 1, 3, 7, 11, 20, 300)


def test_agrees_with_the_oracle(client, stubs, name, pytestconfig, capsys):
    # A long run is no hang, and every call has a deadline.
    faulthandler.cancel_dump_traceback_later()
    tally, cases, first_seed = Tally(), 0, pytestconfig.getoption("--first-seed")
    for seed in itertools.count(first_seed):
        try:
            draws = Draws(seed, tally)
            problems, calls = random_problems(draws), RandomCalls(stubs, name, draws)
            calls.register(client, problems[0])
            check_model(draws, calls, problems)
            client.delete(name)
        except Exception as failure:
            raise AssertionError(f"replay with --first-seed {seed} --random-cases 1") from failure
        cases += len(problems)
        if cases >= pytestconfig.getoption("--random-cases"):
            break
    with capsys.disabled():
        print(f"\n{cases} problems agree, on seeds {first_seed} to {seed}. Draws:\n{tally}")
    if cases >= CASES_FOR_ALL:
        unseen = tally.never_drawn()
        assert not [f for f in unseen if cases >= CASES_FOR_RARE or not f.startswith(RARE)]


def check_model(draws, calls, problems):
    solve(problems, probabilities=True)
    plain = [calls.decode(problem) for problem in problems]
    for problem, outcome in zip(problems, plain, strict=True):
        reason = checks.assert_outcome(problem, outcome)
        draws.tally.count("outcome", reason, ("path", "empty", "NO_PATH", "NO_FINAL_STATE"))
    check_options(draws, calls, problems, plain)
    check_joined(draws, calls, problems, plain)
    for problem, outcome in zip(problems, plain, strict=True):
        check_stream(draws, calls, problem, outcome)
    check_max_lag(draws, calls, problems, plain)


def random_options(draws, problem):
    options = {option: True for option in SUMS if draws.chance(option, 0.5)}
    counts = (0, 0, 1, 2, 10, 60)
    fitting = [n for n in counts if n <= 2 or n * (problem.steps + 200) < 15_000]
    if problem.steps < 100 and draws.chance(RARE + "1,000 best", 0.004):
        return options | {"n_best": 1000}
    return options | {"n_best": draws.pick("n_best", counts, fitting)}


def check_options(draws, calls, problems, plain):
    """Some problems go alone, and all go in one batch."""
    options = random_options(draws, problems[0])
    outcomes = calls.batch(problems, **options)
    for problem, outcome, expected in zip(problems, outcomes, plain, strict=True):
        checks.assert_same_outcome(outcome, expected)
        checks.assert_options(problem, outcome, options)
    for problem, expected in list(zip(problems, plain, strict=True))[::4]:
        options = random_options(draws, problem)
        outcome = calls.decode(problem, **options)
        checks.assert_same_outcome(outcome, expected)
        checks.assert_options(problem, outcome, options)


def check_joined(draws, calls, problems, plain):
    free = [(p, outcome) for p, outcome in zip(problems, plain, strict=True) if not p.constraints]
    if not free:
        return
    # Past the sizes from which workers get their largest shares, and lengths are summed in slices.
    cells = sum(problem.scores.size + problem.observations.size + 10 for problem, _ in free)
    cells += sum(np.size(problem.transitions) for problem, _ in free)
    sizes = (1, 1025, 65_537)
    fitting = [size for size in sizes if size == 1 or size / len(free) * cells < 1_500_000]
    copies = math.ceil(draws.pick(RARE + "fewest joined sequences", sizes, fitting) / len(free))
    # Sequences of one length may share the vector lanes.
    if copies == 1 and cells < 30_000:
        copies = draws.pick("copies of each joined sequence", (1, 1, 2, 9))
    reply = calls.joined([problem for problem, _ in free], copies)

    states, scores, missing, errors = [], [], [], {}
    for index, (problem, outcome) in enumerate(free):
        if isinstance(outcome, proto.Error):
            errors[index] = outcome
            states += [0] * problem.steps
            scores.append(np.nan)
        else:
            missing += [(len(states) + r.start, len(states) + r.stop) for r in outcome.missing]
            states += outcome.states.tolist()
            scores.append(outcome.log_probability)
    checks.assert_same_path(reply.states, np.tile(states, copies))
    assert np.array_equal(reply.log_probabilities, np.tile(scores, copies), equal_nan=True)
    starts = [copy * len(states) for copy in range(copies)]
    assert reply.missing == [range(s + first, s + end) for s in starts for first, end in missing]
    assert len(reply.errors) == len(errors) * copies
    assert all(error == errors[index % len(free)] for index, error in reply.errors.items())


def random_cuts(draws, problem, first=0):
    """Where each chunk starts, and the last one ends."""
    one, end = draws.one, problem.steps
    edges = [s for s in blocks(problem.states, 1).values() if (end - first) / 12 < s < end - first]
    styles = ("whole", "uneven", "single steps", "around a block")
    fitting = ["whole", "uneven", "uneven"] + ["around a block"] * bool(edges)
    match draws.pick("chunks", styles, fitting + ["single steps"] * (end - first < 20)):
        case "whole":
            inner = []
        case "uneven":  # Some are empty.
            inner = sorted(one.choices(range(first, end + 1), k=one.choice([1, 2, 4, 10])))
        case "single steps":
            inner = range(first + 1, end)
        case _:
            inner = range(first, end, max(1, one.choice(edges) + one.randint(-1, 1)))[1:]
    return [first, *inner, end]


def run_stream(draws, calls, problem, again, **config):
    """With `again`, it is also run in other chunks, from the start or from where it might break."""
    config |= {
        option: draws.chance(f"stream {option}", 0.5) for option in ("provisional", "filtered")
    }
    cuts = random_cuts(draws, problem)
    updates, error = calls.stream(problem, cuts, resumable=again, **config)
    if not error:
        checks.assert_in_order(updates, [range(*ends) for ends in itertools.pairwise(cuts)])
        checks.assert_stream_options(problem, updates, config)
    if again:
        points = sum(update.resume_point is not None for update in updates)
        kept = (
            updates[: draws.one.randint(1, points)]
            if points and draws.chance("resumed", 0.6)
            else []
        )
        point = kept[-1].resume_point if kept else None
        cuts = random_cuts(draws, problem, point.step if point else 0)
        rest, second_error = calls.stream(problem, cuts, resume_from=point, **config)
        checks.assert_same_stream(kept + rest, second_error, updates, error)
    return updates, error


def check_stream(draws, calls, problem, plain):
    updates, error = run_stream(draws, calls, problem, again=draws.one.random() < 0.25)
    checks.assert_same_outcome(error or checks.as_result(updates), plain)
    assert not any(update.forced for update in updates)
    # A failed chunk's update is cut short, and the last update follows no chunk.
    for update in draws.one.sample(updates[:-1], min(3, max(0, len(updates) - 1))):
        checks.assert_up_to_date(problem, updates, update)


def check_max_lag(draws, calls, problems, plain):
    for problem, expected in zip(problems, plain, strict=True):
        fitting = [lag for lag in LAGS if lag <= problem.steps + 1]
        lag = draws.pick("max_lag", LAGS, fitting)
        updates, error = run_stream(draws, calls, problem, draws.one.random() < 0.5, max_lag=lag)
        forced = [step for update in updates for step in update.forced]
        effect = "nothing forced" if not forced else "death" if error else "a path"
        draws.tally.count("effect of max_lag", effect, ("nothing forced", "death", "a path"))
        if error or not forced:
            checks.assert_same_outcome(error or checks.as_result(updates), expected)
        else:
            assert all(u.steps_received - u.first_step - len(u.states) <= lag for u in updates)
            result, free = checks.as_result(updates), np.delete(range(problem.steps), forced)
            checks.assert_same_path(result.states[free], expected.states[free])
            checks.assert_same_score(
                result.log_probability, expected.log_probability, len(result.states)
            )
            assert [s for r in result.missing for s in r] == [
                s for r in expected.missing for s in r
            ]
        if forced and problem.exact:
            path = checks.joined(updates)
            checks.assert_forced_only_when_due(problem, path, forced, lag, draws.one)
