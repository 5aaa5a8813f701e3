"""The soak's model names, whose versions come and go, and what a call on one may be told."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from harness import sampling
from harness.problems import Problem
from harness.sampling import Rng
from viterbi_client import Client, Error

_STATE_COUNTS = (2, 5, 16, 40, 70)
_LENGTHS = (0, 1, 7, 60, 500, 4000)
_KEPT_VERSIONS = 3


def _variants(rng: Rng, kind: str, states: int) -> list[dict[str, Any]]:
    """Models that take the same input: dense, banded, and one whose paths are slow to merge."""
    forward = 0.9 * np.eye(states) + 0.1 * sampling.banded(rng, states, 0, 1)
    chains = [
        {"transitions": sampling.sticky(rng, states, 0.8)},
        {"edges": sampling.as_edges(sampling.banded(rng, states, 2, 2))},
        {"transitions": forward},
    ]
    return [
        {"initial": sampling.distributions(rng, (states,))}
        | chain
        | sampling.random_emission(rng, kind, states, width=3)
        for chain in chains
    ]


class Subject:
    """One name. Any thread may ask about it, and one may change it."""

    def __init__(self, client: Client, rng: Rng, name: str, kind: str, states: int) -> None:
        self.name, self.states = name, states
        self._variants = _variants(rng, kind, states)
        self.inputs = [sampling.sample(rng, self._variants[0], n) for n in _LENGTHS[1:]]
        self.inputs.insert(0, self.inputs[0][:0])
        self.models: dict[str, dict[str, Any]] = {}
        self.digests: dict[int, str] = {}
        self._problems: dict[tuple[str, int, bool], Problem] = {}
        # Versions go oldest first: their deletion is asked for, and then acknowledged.
        self.latest = self.doomed_through = self.deleted_through = 0
        for model in self._variants:
            self._register(client, model)

    def replace(self, client: Client, rng: Rng) -> None:
        current = self.models[self.digests[self.latest]]
        self._register(client, rng.choice([m for m in self._variants if m is not current]))
        while self.latest - self.deleted_through > _KEPT_VERSIONS:
            self.doomed_through += 1
            assert client.delete(self.name, version=self.doomed_through) == 1
            self.deleted_through = self.doomed_through

    def delete(self, client: Client) -> None:
        self.doomed_through = self.latest
        assert client.delete(self.name) == self.latest - self.deleted_through
        self.deleted_through = self.latest

    def note(self, version: int, digest: str) -> None:
        assert self.digests.setdefault(version, digest) == digest, f"version {version} has changed"

    def constraints(self, length_index: int, constrained: bool) -> dict[range, list[int]]:
        steps = len(self.inputs[length_index])
        return {range(steps // 2, steps // 2 + 1): [0, 1]} if constrained and steps else {}

    def problem(self, digest: str, length_index: int, constrained: bool = False) -> Problem:
        """Each is solved once, which is what lets the oracle keep up."""
        constraints = self.constraints(length_index, constrained)
        new = Problem(self.models[digest], self.inputs[length_index], constraints)
        return self._problems.setdefault((digest, length_index, constrained), new)

    @contextmanager
    def visit(self, rng: Rng) -> Iterator["Visit"]:
        """Ends quietly if the model is not found because it has been deleted."""
        visit = Visit(self, rng)
        try:
            yield visit
        except Error as error:
            if not (error.reason == "MODEL_NOT_FOUND" and visit.may_be_gone()):
                raise

    def _register(self, client: Client, model: dict[str, Any]) -> None:
        info = client.register(self.name, model)
        assert info.version == self.latest + 1
        assert self.models.setdefault(info.digest, model) is model
        self.note(info.version, info.digest)
        self.latest = info.version


class Visit:
    """One operation's choice of version, made before its first call."""

    def __init__(self, subject: Subject, rng: Rng) -> None:
        self._subject = subject
        self._deleted_before = subject.deleted_through
        self._wanted = subject.latest
        self.pin: dict[str, Any] = {}
        # Once a stream is open on a sound connection, nothing may take its model away.
        self.holds_model = False
        if (pinned_by := rng.choice(["", "", "version", "digest"])) != "":
            self._wanted = max(1, self._wanted - int(rng.integers(_KEPT_VERSIONS + 1)))
            pins = {"version": self._wanted, "digest": subject.digests[self._wanted]}
            self.pin = {pinned_by: pins[pinned_by]}

    def may_be_gone(self) -> bool:
        return not self.holds_model and self._wanted <= self._subject.doomed_through

    def check(self, answer: Any) -> str:
        """Checks the version and digest that `answer` names, and returns the digest."""
        self._subject.note(answer.version, answer.digest)
        assert answer.version > self._deleted_before, "a deleted version answered"
        assert self.pin or answer.version >= self._wanted, "a replaced version answered"
        assert all(getattr(answer, field) == value for field, value in self.pin.items())
        return answer.digest


def register_subjects(client: Client, rng: Rng) -> list[Subject]:
    return [
        Subject(client, rng, kind, kind, _STATE_COUNTS[index % len(_STATE_COUNTS)])
        for index, kind in enumerate(sampling.EMISSION_KINDS)
    ]
