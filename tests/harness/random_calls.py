"""Calls on one model, each in a spelling drawn from all that the protocol has.

Replies come back with the attributes of the Python client's results, and failures as proto.Error.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import grpc
import numpy as np
from viterbi_client import Client, proto

from . import raw
from .draws import Draws
from .problems import Constraints, Problem

_TYPES = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]
_ENCODINGS = ("values", *_TYPES, "float32", "float64", "tokens", "text")
_FORMATS = ("INDICES", "PACKED", "NAMES", "RUNS")
_MISSING_SYMBOL = "?"
_TIMEOUT = 120


def _numbers(array: proto.Array) -> np.ndarray:
    if not array.type:
        return np.array(array.values[:]).reshape(array.shape or -1)
    element = proto.ElementType.Name(array.type).removeprefix("ELEMENT_TYPE_").lower()
    return np.frombuffer(array.packed, element).reshape(array.shape or -1)


def _ranges(messages: Iterable[proto.StepRange]) -> list[range]:
    return [range(steps.first_step, steps.end_step) for steps in messages]


def _types_that_hold(x: np.ndarray) -> list[str]:
    with np.errstate(all="ignore"):
        floats = ["float64", "float32"] if np.array_equal(x.astype("f"), x, True) else ["float64"]
    if not (np.isfinite(x).all() and (x == np.floor(x)).all()):
        return floats
    low, high = x.min(initial=0), x.max(initial=0)
    return floats + [t for t in _TYPES if np.iinfo(t).min <= low and high <= np.iinfo(t).max]


def _with_tables(message: proto.Observations, tables: np.ndarray | None) -> proto.Observations:
    if tables is not None:
        narrow = tables.astype("f")
        exact = np.array_equal(narrow, tables, equal_nan=True)
        message.transitions.CopyFrom(raw.values(narrow if exact else tables).values)
    return message


class RandomCalls:
    def __init__(self, stubs: proto.Stubs, name: str, draws: Draws) -> None:
        self._stubs, self._name, self._draws = stubs, name, draws
        self._state_names: list[str] = []
        self._symbols: list[str] = []
        self._features: list[str] = []

    def register(self, client: Client, problem: Problem) -> None:
        """Registers the problem's model, perhaps with names for its parts."""
        draws, model = self._draws, dict(problem.model)
        self._state_names = [str(state) for state in range(problem.states)]
        self._named = draws.chance("state names", 0.5)
        if self._named:
            model["states"] = self._state_names = [f"s{name}" for name in self._state_names]
        self._indices = {name: state for state, name in enumerate(self._state_names)}
        if fields := model.get("categorical"):
            count = next(iter(fields.values())).shape[1]
            # Of one, two and three bytes.
            self._symbols = [chr(64 + symbol * (1 + symbol // 2)) for symbol in range(count)]
            names = {"symbols": self._symbols, "missing_symbols": [_MISSING_SYMBOL]}
            model["categorical"] = fields | names
        elif "scores" not in model:
            columns = problem.observations.shape[1]
            model["features"] = self._features = [f"x{column}" for column in range(columns)]
        if problem.states < 100 and draws.chance("model as a file", 0.3):
            raw.register(self._stubs, self._name, model)
        else:
            client.register(self._name, model)

    def _spelling(self, x: np.ndarray) -> Callable[[np.ndarray], proto.Observations]:
        """Makes the message for any steps of `x`, in one encoding that holds them all."""
        draws, names, columns = self._draws, {}, slice(None)
        if self._features and draws.chance("columns matched by name", 0.25):
            absent = np.isnan(x).all(0) & (np.arange(x.shape[1]) > 0)
            draws.tally.count("missing_features", absent.any().item(), (True, False))
            # The first column comes again, under a name that the model lacks.
            columns = [*draws.rng.permutation(np.flatnonzero(~absent)), 0]
            names["features"] = [*(self._features[c] for c in columns[:-1]), "other"]
            names["missing_features"] = list(itertools.compress(self._features, absent))
        fitting = _types_that_hold(x[..., columns]) + ["values"] * (x.size < 20_000)
        fitting += ["tokens", "text"] * 2 * bool(self._symbols)
        encoding = draws.pick("observations", _ENCODINGS, fitting)

        def spell(steps: np.ndarray) -> proto.Observations:
            if encoding in ("tokens", "text"):
                table = [*self._symbols, _MISSING_SYMBOL]
                tokens = [table[i] for i in np.nan_to_num(steps, nan=-1).astype(int).tolist()]
                if encoding == "text":
                    return proto.Observations(text="".join(tokens))
                return proto.Observations(tokens={"values": tokens})
            steps = steps[..., columns]
            if encoding == "values":
                array = {"shape": steps.shape, "values": steps.ravel().tolist()}
                return proto.Observations(values=array, **names)
            message = raw.values(steps.astype(encoding))
            message.MergeFrom(proto.Observations(**names))
            return message

        return spell

    def _constraints(self, constraints: Constraints, first: int = 0) -> list[dict[str, Any]]:
        """Without the steps before `first`."""
        messages = []
        for steps, states in constraints.items():
            message: dict[str, Any] = {"first_step": max(steps.start, first), "states": states}
            if len(steps) > 1:
                message["end_step"] = steps.stop
            if self._named and self._draws.chance("constraint by name", 0.5):
                message["names"] = [self._state_names[state] for state in message.pop("states")]
            if steps.stop > first:
                messages.append(message)
        return messages

    def _format(self, steps: int, formats: Sequence[str] = _FORMATS) -> str:
        # Python is slow to read many strings.
        fitting = formats if steps < 300 or self._draws.one.random() < 0.1 else formats[:2]
        return "PATH_FORMAT_" + self._draws.pick("path format", _FORMATS, fitting)

    def _path(self, path: proto.Path, first_step: int = 0) -> np.ndarray:
        if path.HasField("packed"):
            return _numbers(path.packed).astype(int)
        states = path.states[:] or [self._indices[name] for name in path.names]
        for run in path.runs:
            assert run.first_step == first_step + len(states), "the runs have a gap"
            states += [self._indices[run.label]] * (run.end_step - run.first_step)
        return np.array(states, int)

    def _result(self, result: proto.DecodeResult) -> SimpleNamespace:
        def scored(message: Any, **more: Any) -> SimpleNamespace:
            states = self._path(message.path)
            return SimpleNamespace(states=states, log_probability=message.log_probability, **more)

        tables = {
            name: _numbers(getattr(result, name)) if result.HasField(name) else None
            for name in ("confidence", "posteriors", "filtered")
        }
        return scored(
            result,
            missing=_ranges(result.missing),
            paths=[scored(path) for path in result.paths],
            log_likelihood=result.log_likelihood if result.HasField("log_likelihood") else None,
            **tables,
        )

    def _sequence(self, problem: Problem) -> dict[str, Any]:
        x = problem.observations
        return {
            "observations": _with_tables(self._spelling(x)(x), problem.transitions),
            "constraints": self._constraints(problem.constraints),
        }

    def _options(self, problem: Problem, options: dict[str, Any]) -> dict[str, Any]:
        return options | {"path_format": self._format(problem.steps * options.get("n_best", 1))}

    def decode(self, problem: Problem, **options: Any) -> Any:
        request = proto.DecodeRequest(
            model=self._name, options=self._options(problem, options), **self._sequence(problem)
        )
        try:
            return self._result(self._stubs.Decode(request, timeout=_TIMEOUT).result)
        except grpc.RpcError as failure:
            return raw.details(failure)

    def batch(self, problems: Sequence[Problem], **options: Any) -> list[Any]:
        request = proto.BatchDecodeRequest(
            model=self._name,
            sequences=map(self._sequence, problems),
            options=self._options(problems[0], options),
        )
        outcomes = self._stubs.BatchDecode(request, timeout=_TIMEOUT).outcomes
        return [o.error if o.HasField("error") else self._result(o.result) for o in outcomes]

    def joined(self, problems: Sequence[Problem], copies: int) -> SimpleNamespace:
        """All the problems, without their constraints, `copies` times over."""
        x = np.concatenate([problem.observations for problem in problems])
        message = self._spelling(x)(np.concatenate([x] * copies))
        if problems[0].transitions is not None:
            _with_tables(message, np.concatenate([p.transitions for p in problems] * copies))
        request = proto.BatchDecodeRequest(
            model=self._name,
            joined={"observations": message, "lengths": [p.steps for p in problems] * copies},
            options={"path_format": self._format(0, _FORMATS[:2])},
        )
        reply = self._stubs.BatchDecode(request, timeout=_TIMEOUT).joined
        return SimpleNamespace(
            states=self._path(reply.path),
            log_probabilities=_numbers(reply.log_probabilities),
            missing=_ranges(reply.missing),
            errors=reply.errors,
        )

    def stream(
        self, problem: Problem, cuts: Sequence[int], **config: Any
    ) -> tuple[list[SimpleNamespace], proto.Error | None]:
        """Sends the steps between each two `cuts` as a chunk. Gives an update for each."""
        x, constraints = problem.observations, self._constraints(problem.constraints, cuts[0])
        spell, chunks = self._spelling(x), []
        late = bool(constraints) and self._draws.chance("constraints sent with chunks", 0.5)
        for first, end in itertools.pairwise(cuts):
            own = [c for c in constraints if late and first <= c["first_step"] < end]
            tables = None if problem.transitions is None else problem.transitions[first:end]
            chunk = {"observations": _with_tables(spell(x[first:end]), tables), "constraints": own}
            chunks.append(proto.StreamingDecodeRequest(chunk=chunk))
        config |= {"model": self._name, "path_format": self._format(problem.steps)}
        opening = proto.StreamingDecodeRequest(
            config=config | {"constraints": constraints * (not late)}
        )

        updates, replies, error = [], [], None
        try:
            for reply in self._stubs.StreamingDecode(iter([opening, *chunks]), timeout=_TIMEOUT):
                replies.append(reply)
                if reply.end_of_chunk:
                    updates.append(self._update(replies, problem.states))
                    replies = []
        except grpc.RpcError as failure:
            error = raw.details(failure)
        assert error or not replies, "the last reply is not marked"
        if replies:
            updates.append(self._update(replies, problem.states))
        return updates, error

    def _update(self, replies: Sequence[Any], states: int) -> SimpleNamespace:
        first, last = replies[0], replies[-1]
        settled, guess = np.zeros(0, int), np.zeros(0, int)
        for reply in replies:
            assert reply.first_step == first.first_step + len(settled), "the replies have a gap"
            settled = np.append(settled, self._path(reply.path, reply.first_step))
            after = first.first_step + len(settled) + len(guess)
            guess = np.append(guess, self._path(reply.provisional, after))
        filtered = np.concatenate([_numbers(reply.filtered) for reply in replies], None)
        return SimpleNamespace(
            first_step=first.first_step,
            steps_received=last.steps_received,
            states=settled,
            provisional=guess,
            filtered=filtered.reshape(-1, states),
            forced=[step for reply in replies for step in reply.forced],
            missing=[steps for reply in replies for steps in _ranges(reply.missing)],
            log_probability=last.log_probability if last.HasField("log_probability") else None,
            resume_point=last.resume_point if last.HasField("resume_point") else None,
        )
