"""Decodes whole sequences, singly or in batches, in as many calls as the message limit needs."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import proto
from ._connection import ModelReference
from ._constraints import Constraints, constraints_size, read_constraints
from ._errors import Error, from_message, invalid, too_large
from ._joined import Joined, as_joined, concatenated, read_joined, split
from ._observations import Observations, Reader, Steps
from ._results import JoinedResult, Result, read_result
from ._stream import Stream

Outcome = Result | Error

_WHOLE_SEQUENCE_OPTIONS = ("n_best", "confidence", "posteriors", "log_likelihood")
# The most that a sequence adds to a batch beyond its own bytes.
_LENGTH_BYTES = 5
_SEQUENCE_BYTES = 48


class WholeDecoder:
    """Serves one `decode` or `decode_batch`."""

    def __init__(self, model: ModelReference, reader: Reader, options: proto.DecodeOptions) -> None:
        self._model = model
        self._reader = reader
        self._options = options
        self._stubs = model.connection.stubs
        self._room = model.connection.max_payload_bytes(model.deadline)

    def decode(self, observations: Observations, constraints: Constraints | None) -> Result:
        return self._decode(self._reader.read(observations), read_constraints(constraints))

    def decode_batch(
        self, sequences: list[Observations], constraints: Sequence[Constraints | None] | None
    ) -> list[Outcome]:
        if constraints is None:
            if joined := self._join(sequences):
                lengths = list(map(len, sequences))
                return split(self._decode_joined(joined, lengths), lengths)
            constraints = [None] * len(sequences)
        if hasattr(constraints, "items") or len(constraints) != len(sequences):
            raise invalid("constraints must be a list with a dict or None for each sequence")
        return list(self._decode_apart(sequences, constraints))

    def decode_joined(self, observations: Observations, lengths: ArrayLike) -> JoinedResult:
        steps, counts = self._reader.read(observations), np.asarray(lengths)
        if counts.ndim != 1 or (
            counts.size and (counts.dtype.kind not in "iu" or counts.min() < 0)
        ):
            raise invalid("lengths must be a list of whole numbers, none negative")
        if counts.sum() != len(steps):
            raise invalid(f"the lengths sum to {counts.sum()}, but there are {len(steps)} steps")
        result, errors = self._decode_joined(steps, counts.tolist())
        if errors:
            index = min(errors)
            errors[index].sequence = index
            raise errors[index]
        return result

    def _decode(self, steps: Steps, constraints: list[proto.Constraint]) -> Result:
        size = steps.size() + constraints_size(constraints)
        if size > self._room:
            return self._decode_as_stream(steps, constraints, size)
        request = proto.DecodeRequest(
            **self._model.fields(), constraints=constraints, options=self._options
        )
        reply = self._model.call(self._stubs.Decode, steps.serialize(request, "observations"))
        self._model.digest = reply.digest
        return read_result(reply.result, self._options, reply.version, reply.digest)

    def _decode_as_stream(
        self, steps: Steps, constraints: list[proto.Constraint], size: int
    ) -> Result:
        options = self._options
        if asked := [option for option in _WHOLE_SEQUENCE_OPTIONS if getattr(options, option)]:
            limit = self._model.connection.max_message_bytes(self._model.deadline)
            remedy = f"; {' and '.join(asked)} cannot be computed in pieces, so raise the limit"
            raise too_large("the sequence", size + limit - self._room, limit, remedy)
        config = proto.StreamConfig(
            path_format=options.path_format, filtered=options.filtered, resumable=True
        )
        stream = Stream(self._model, self._reader, config, constraints)
        whole = stream._finish(steps)
        assert whole.log_probability is not None
        model = (stream.version, stream.digest)
        return Result(
            whole.states, whole.log_probability, *model, whole.missing, filtered=whole.filtered
        )

    def _decode_alone(self, steps: Steps, constraints: list[proto.Constraint]) -> Outcome:
        try:
            return self._decode(steps, constraints)
        except Error as error:
            return error

    def _new_batch(self) -> proto.BatchDecodeRequest:
        return proto.BatchDecodeRequest(**self._model.fields(), options=self._options)

    def _call_batch(self, request: proto.BatchDecodeRequest | bytes) -> proto.BatchDecodeResponse:
        reply: proto.BatchDecodeResponse = self._model.call(self._stubs.BatchDecode, request)
        self._model.digest = reply.digest
        return reply

    def _join(self, sequences: list[Observations]) -> Steps | None:
        """The batch in the form that costs least per sequence, if it can take that form."""
        if self._options != proto.DecodeOptions(path_format=proto.PATH_FORMAT_PACKED):
            return None
        try:
            return self._reader.read_joined(sequences)
        except (ValueError, TypeError, Error):
            return None  # Read one by one, each sequence succeeds or fails alone.

    def _decode_joined(self, steps: Steps, lengths: list[int]) -> Joined:
        if steps.size() + _LENGTH_BYTES * len(lengths) <= self._room:
            request = self._new_batch()
            request.joined.lengths.extend(lengths)
            return read_joined(self._call_batch(steps.serialize(request, "joined", "observations")))
        if len(lengths) == 1:
            return as_joined(self._decode_alone(steps, []), len(steps))
        half = len(lengths) // 2
        cut = sum(lengths[:half])
        head = self._decode_joined(steps[:cut], lengths[:half])
        return concatenated(head, self._decode_joined(steps[cut:], lengths[half:]))

    def _decode_apart(
        self, sequences: list[Observations], constraints: Sequence[Constraints | None]
    ) -> Iterator[Outcome]:
        """Fills a request at a time. `waiting` has None for each sequence that is in it."""
        request, size = proto.BatchDecodeRequest(), 0
        waiting: list[Outcome | None] = []
        for sequence, allowed in zip(sequences, constraints, strict=True):
            if hasattr(sequence, "columns"):
                self._model.describe()  # A failure here is the call's, not this sequence's.
            try:
                steps, held = self._reader.read(sequence), read_constraints(allowed)
            except Error as error:
                waiting.append(error)
                continue
            added = steps.size() + constraints_size(held) + _SEQUENCE_BYTES
            if added > self._room:
                waiting.append(self._decode_alone(steps, held))
                continue
            if size + added > self._room:
                yield from self._send_apart(request, waiting)
                request, size, waiting = proto.BatchDecodeRequest(), 0, []
            steps.write(request.sequences.add(constraints=held).observations)
            waiting.append(None)
            size += added
        yield from self._send_apart(request, waiting)

    def _send_apart(
        self, request: proto.BatchDecodeRequest, waiting: list[Outcome | None]
    ) -> Iterator[Outcome]:
        request.MergeFrom(self._new_batch())
        reply = self._call_batch(request)
        outcomes = iter(reply.outcomes)
        for known in waiting:
            if known is not None:
                yield known
            elif (outcome := next(outcomes)).HasField("error"):
                yield from_message(outcome.error)
            else:
                yield read_result(outcome.result, self._options, reply.version, reply.digest)
