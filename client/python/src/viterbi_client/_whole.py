"""Decodes whole sequences, singly or in batches, in as many calls as the server's limits need."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import grpc
import numpy as np
from numpy.typing import ArrayLike

from . import proto
from ._connection import ModelReference
from ._constraints import Constraints, constraints_size
from ._errors import Error, from_message, invalid, too_large
from ._joined import Joined, as_joined, concatenated, read_joined, split
from ._observations import Observations, Reader
from ._results import JoinedResult, Result, read_result
from ._steps import Steps
from ._stream import Stream

Outcome = Result | Error

_WHOLE_SEQUENCE_OPTIONS = ("n_best", "confidence", "posteriors", "log_likelihood")
# The most that a sequence adds to a batch beyond its own bytes.
_LENGTH_BYTES = 5
_SEQUENCE_BYTES = 48
# A server with no room for a request of this size is simply overloaded.
_MODEST_BYTES = 64 << 10


class _Sequence(NamedTuple):
    steps: Steps
    constraints: list[proto.Constraint]
    size: int


def _measured(steps: Steps, constraints: list[proto.Constraint]) -> _Sequence:
    return _Sequence(steps, constraints, steps.size() + constraints_size(constraints))


def _one_each(
    given: Sequence[Any] | None, sequences: list[Any], option: str, each: str
) -> Sequence[Any]:
    if given is None:
        return [None] * len(sequences)
    if hasattr(given, "items") or len(given) != len(sequences):
        raise invalid(f"{option} must be a list with {each} for each sequence")
    return given


class WholeDecoder:
    """Serves one `decode`, `decode_batch` or `decode_joined`."""

    def __init__(self, model: ModelReference, reader: Reader, options: proto.DecodeOptions) -> None:
        self._model = model
        self._reader = reader
        self._options = options
        self._stubs = model.connection.stubs
        self._room = model.connection.max_payload_bytes(model.deadline)

    def decode(
        self,
        observations: Observations,
        constraints: Constraints | None,
        transitions: ArrayLike | None,
    ) -> Result:
        return self._decode(self._read(observations, constraints, transitions))

    def decode_batch(
        self,
        sequences: list[Observations],
        constraints: Sequence[Constraints | None] | None,
        transitions: Sequence[ArrayLike] | None,
    ) -> list[Outcome]:
        if constraints is None and transitions is None and (joined := self._join(sequences)):
            lengths = list(map(len, sequences))
            return split(self._decode_joined(joined, lengths), lengths)
        allowed = _one_each(constraints, sequences, "constraints", "a dict or None")
        tables = _one_each(transitions, sequences, "transitions", "a T×K×K array")
        parts = list(map(self._read_alone, sequences, allowed, tables))
        decoded = iter(self._decode_apart([part for part in parts if not isinstance(part, Error)]))
        return [part if isinstance(part, Error) else next(decoded) for part in parts]

    def decode_joined(
        self, observations: Observations, lengths: ArrayLike, transitions: ArrayLike | None
    ) -> JoinedResult:
        counts = np.asarray(lengths)
        if counts.ndim != 1 or (
            counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0)
        ):
            raise invalid("lengths must be a list of whole numbers, none negative")
        steps = self._reader.read(observations, transitions, lengths=counts.astype(np.int64))
        result, errors = self._decode_joined(steps, counts.tolist())
        if errors:
            index = min(errors)
            errors[index].sequence = index
            raise errors[index]
        return result

    def _call_if_it_fits(self, rpc: Any, size: int, request: Callable[[], Any]) -> Any:
        """The reply, or None if the input should be sent in smaller parts."""
        if size > self._room:
            return None
        try:
            return self._call(rpc, request())
        except Error as error:
            crowded_out = error.reason == "MEMORY_FULL" and size > _MODEST_BYTES
            if crowded_out or error.reason in ("TOO_LARGE_FOR_MEMORY", "REPLY_TOO_LARGE"):
                return None
            raise

    def _call(self, rpc: Any, request: Any) -> Any:
        reply = self._model.call(rpc, request)
        self._model.digest = reply.digest
        return reply

    def _decode(self, part: _Sequence) -> Result:
        options = self._options

        def request() -> bytes:
            fields = {"constraints": part.constraints, "options": options, **self._model.fields()}
            return part.steps.serialize(proto.DecodeRequest(**fields), "observations")

        if asked := [option for option in _WHOLE_SEQUENCE_OPTIONS if getattr(options, option)]:
            if part.size > self._room:
                limit = self._model.connection.max_message_bytes(self._model.deadline)
                remedy = f"; {' and '.join(asked)} cannot be computed in pieces, so raise the limit"
                raise too_large("the sequence", part.size + limit - self._room, limit, remedy)
            reply = self._call(self._stubs.Decode, request())
        elif (reply := self._call_if_it_fits(self._stubs.Decode, part.size, request)) is None:
            return self._decode_as_stream(part)
        return read_result(reply.result, options, reply.version, reply.digest)

    def _decode_as_stream(self, part: _Sequence) -> Result:
        config = proto.StreamConfig(
            path_format=self._options.path_format, filtered=self._options.filtered, resumable=True
        )
        stream = Stream(self._model, self._reader, config, part.constraints)
        whole = stream._finish(part.steps)
        assert whole.log_probability is not None
        model = (stream.version, stream.digest)
        return Result(
            whole.states, whole.log_probability, *model, whole.missing, filtered=whole.filtered
        )

    def _decode_alone(self, part: _Sequence) -> Outcome:
        try:
            return self._decode(part)
        except Error as error:
            return error

    def _new_batch(self) -> proto.BatchDecodeRequest:
        return proto.BatchDecodeRequest(**self._model.fields(), options=self._options)

    def _join(self, sequences: list[Observations]) -> Steps | None:
        """The batch in the form that costs least per sequence, if it can take that form."""
        if self._options != proto.DecodeOptions(path_format=proto.PATH_FORMAT_PACKED):
            return None
        try:
            return self._reader.read_joined(sequences)
        except (ValueError, TypeError, Error):
            return None  # Read one by one, each sequence succeeds or fails alone.

    def _decode_joined(self, steps: Steps, lengths: list[int]) -> Joined:
        def request() -> bytes:
            batch = self._new_batch()
            batch.joined.lengths.extend(lengths)
            return steps.serialize(batch, "joined", "observations")

        size = steps.size() + _LENGTH_BYTES * len(lengths)
        if (reply := self._call_if_it_fits(self._stubs.BatchDecode, size, request)) is not None:
            return read_joined(reply)
        if len(lengths) <= 1:
            return as_joined(self._decode_alone(_measured(steps, [])), len(steps))
        half = len(lengths) // 2
        cut = sum(lengths[:half])
        head = self._decode_joined(steps[:cut], lengths[:half])
        return concatenated(head, self._decode_joined(steps[cut:], lengths[half:]))

    def _read(
        self, sequence: Observations, allowed: Constraints | None, tables: ArrayLike | None
    ) -> _Sequence:
        return _measured(
            self._reader.read(sequence, tables), self._reader.read_constraints(allowed)
        )

    def _read_alone(self, *sequence: Any) -> _Sequence | Error:
        try:
            return self._read(*sequence)
        except Error as error:
            if error.code != grpc.StatusCode.INVALID_ARGUMENT:
                raise  # It is the call's failure, not this sequence's.
            return error

    def _decode_apart(self, parts: list[_Sequence]) -> list[Outcome]:
        def request() -> proto.BatchDecodeRequest:
            batch = self._new_batch()
            for part in parts:
                part.steps.write(batch.sequences.add(constraints=part.constraints).observations)
            return batch

        size = sum(part.size + _SEQUENCE_BYTES for part in parts)
        if (reply := self._call_if_it_fits(self._stubs.BatchDecode, size, request)) is not None:
            return [
                from_message(outcome.error)
                if outcome.HasField("error")
                else read_result(outcome.result, self._options, reply.version, reply.digest)
                for outcome in reply.outcomes
            ]
        if len(parts) <= 1:
            return [self._decode_alone(part) for part in parts]
        half = len(parts) // 2
        return self._decode_apart(parts[:half]) + self._decode_apart(parts[half:])
