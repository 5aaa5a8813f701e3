"""Random problems through every RPC and option, against the oracle; see --random-cases."""

import dataclasses

import numpy as np
import pytest
from harness import checks
from harness.problems import Problem, random_chunks, random_problem
from numpy.testing import assert_array_equal
from viterbi_client import Error, ScoredPath


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--random-cases")))


def test_agrees_with_the_oracle(client, name, seed):
    problem = random_problem(seed)
    client.register(name, problem.model)
    trial = Trial(client, name, problem, np.random.default_rng(seed))
    if problem.steps == 0:
        trial.check_empty()
    elif problem.chain.first_dead_step(problem.scores) is not None:
        trial.check_impossible()
    else:
        result = trial.decode()
        checks.assert_optimal(problem, result)
        checks.assert_missing(problem, result.missing)
        trial.check_options(result)
        trial.check_batch(result)
        trial.check_stream(result)
        trial.check_max_lag(result)
    client.delete(name)


@dataclasses.dataclass
class Trial:
    client: object
    name: str
    problem: Problem
    rng: np.random.Generator

    def decode(self, **options):
        x, constraints = self.problem.observations, self.problem.constraints
        return self.client.decode(self.name, x, constraints=constraints, **options)

    def stream(self, **options):
        chunks = random_chunks(self.rng, self.problem.observations)
        constraints = self.problem.constraints
        updates = list(
            self.client.decode_stream(self.name, chunks, constraints=constraints, **options)
        )
        checks.assert_in_order(updates, chunks)
        return updates

    def batch(self, **options):
        """The problem between parts of itself. Returns those parts and all outcomes."""
        x = self.problem.observations
        parts = [x, *(x[: self.rng.integers(min(len(x), 60) + 1)] for _ in range(10)), x]
        constraints = None
        if self.problem.constraints:
            constraints = [self.problem.constraints if part is x else None for part in parts]
        return parts, self.client.decode_batch(
            self.name, parts, constraints=constraints, raise_on_error=False, **options
        )

    def random_options(self):
        """As many as the oracle can afford."""
        cells = self.problem.steps * (self.problem.states**2 + 500)
        flags = ["confidence", "posteriors", "filtered", "log_likelihood"] if cells < 4e6 else []
        options = {flag: True for flag in flags if self.rng.random() < 0.5}
        if cells * (n_best := int(self.rng.choice([1, 2, 10, 60]))) < 2e7:
            options["n_best"] = n_best
        return options

    def check_empty(self):
        options = self.random_options()
        for result in (self.decode(**options), *self.batch(**options)[1], self.stream()[-1]):
            assert (len(result.states), result.log_probability) == (0, 0)

    def check_impossible(self):
        for attempt in (self.decode, self.stream, lambda: self.decode(**self.random_options())):
            with pytest.raises(Error) as failure:
                attempt()
            checks.assert_no_path(self.problem, failure.value)
        checks.assert_no_path(self.problem, self.batch()[1][-1])

    def check_options(self, plain):
        options = self.random_options()
        result = self.decode(**options) if self.rng.random() < 0.7 else self.batch(**options)[1][0]
        assert_array_equal(result.states, plain.states)
        if n_best := options.pop("n_best", 0):
            checks.assert_n_best(self.problem, result, n_best)
        if options:
            assert all(getattr(result, option) is not None for option in options)
            checks.assert_probabilities(self.problem, result)

    def check_batch(self, plain):
        parts, outcomes = self.batch()
        for outcome in (outcomes[0], outcomes[-1]):
            assert_array_equal(outcome.states, plain.states)
            checks.assert_same_score(outcome.log_probability, plain.log_probability, len(parts[0]))
            assert outcome.missing == plain.missing
        for part, outcome in zip(parts[1:4], outcomes[1:4], strict=True):
            problem = Problem(self.problem.model, part, exact=self.problem.exact)
            if problem.steps == 0:
                assert (len(outcome.states), outcome.log_probability) == (0, 0)
            elif problem.chain.first_dead_step(problem.scores) is None:
                checks.assert_optimal(problem, outcome)
            else:
                checks.assert_no_path(problem, outcome)

    def check_stream(self, plain):
        problem, filtered = self.problem, self.rng.random() < 0.3
        updates = self.stream(provisional=True, filtered=filtered)
        assert_array_equal(checks.joined(updates), plain.states)
        checks.assert_same_score(updates[-1].log_probability, plain.log_probability, problem.steps)
        checks.assert_missing(problem, (gap for update in updates for gap in update.missing))
        assert not any(update.forced for update in updates)
        if filtered:
            whole = self.decode(filtered=True).filtered
            np.testing.assert_allclose(checks.joined(updates, "filtered"), whole, 0, 1e-9)
        if problem.exact and problem.steps < 500:
            checks.assert_settled_at_once(problem, updates)

        # What has settled and the guess that follows it are the best path through the input so far.
        last = self.rng.integers(len(updates))
        guess = np.concatenate([checks.joined(updates[: last + 1]), updates[last].provisional])
        assert len(guess) == updates[last].steps_received
        if 0 < len(guess) < 4000 and last < len(updates) - 1:
            scores = problem.scores[: len(guess)]
            paths = guess, problem.chain.best_path(scores, ended=False)
            got, best = (problem.chain.score(scores, path, ended=False) for path in paths)
            checks.assert_same_score(got, best, len(guess))

    def check_max_lag(self, plain):
        max_lag = int(self.rng.choice([0, 1, 3, 20, 300]))
        try:
            updates = self.stream(max_lag=max_lag)
        except Error as error:
            assert "max_lag" in error.message, error
            with pytest.raises(Error) as again:
                self.stream(max_lag=max_lag)
            assert again.value.step == error.step
            return
        path = ScoredPath(checks.joined(updates), updates[-1].log_probability)
        checks.assert_own_score(self.problem, path)
        assert all(u.steps_received - u.first_step - len(u.states) <= max_lag for u in updates)
        forced = [step for update in updates for step in update.forced]
        if not forced:
            assert_array_equal(path.states, plain.states)

        rechunked = self.stream(max_lag=max_lag)
        assert_array_equal(checks.joined(rechunked), path.states)
        assert [step for update in rechunked for step in update.forced] == forced
