"""StreamingDecode as a send/close object that outlives broken connections."""

import queue
import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import grpc
from numpy.typing import ArrayLike

from . import proto
from ._connection import ModelReference, pauses
from ._constraints import Constraints, constraints_size
from ._errors import Error, from_rpc
from ._observations import Observations, Reader
from ._results import Update, read_update
from ._steps import Steps

Reply = proto.StreamingDecodeResponse
Request = proto.StreamingDecodeRequest

# Large enough to hide the cost of a message, and small enough that the server decodes one while
# the next is on its way.
_PIECE_BYTES = 1 << 20
_NO_STEPS = Steps("")


class _Piece(NamedTuple):
    """One Chunk message."""

    steps: Steps
    constraints: list[proto.Constraint]

    def request(self) -> bytes:
        request = Request(chunk=proto.Chunk(constraints=self.constraints))
        return self.steps.serialize(request, "chunk", "observations")


def _cut(steps: Steps, constraints: list[proto.Constraint], max_size: int) -> Iterator[_Piece]:
    """One or more pieces; the constraints go first, since they may name any of the steps."""
    if len(constraints) > 1 and constraints_size(constraints) > max_size:
        half = len(constraints) // 2
        yield from _cut(_NO_STEPS, constraints[:half], max_size)
        yield from _cut(steps, constraints[half:], max_size)
        return
    if constraints:
        yield _Piece(_NO_STEPS, constraints)
    if len(steps) > 0 or not constraints:
        yield from (_Piece(part, []) for part in steps.pieces(max_size))


class _Call:
    """One StreamingDecode call. gRPC's own thread writes its requests while we read."""

    def __init__(self, model: ModelReference, config: proto.StreamConfig) -> None:
        self._connection = model.connection
        self._outbox: queue.SimpleQueue[_Piece | None] = queue.SimpleQueue()
        self._replies = self._connection.start(
            self._connection.stubs.StreamingDecode,
            self._requests(Request(config=config), self._outbox),
            model.deadline,
        )

    @staticmethod
    def _requests(first: Request, outbox: "queue.SimpleQueue[_Piece | None]") -> Iterator[bytes]:
        yield first.SerializeToString()
        while (piece := outbox.get()) is not None:
            yield piece.request()

    def write(self, pieces: Iterable[_Piece | None]) -> None:
        """None ends the input."""
        for piece in pieces:
            self._outbox.put(piece)

    def read(self) -> list[Reply]:
        """All the replies to the oldest unanswered piece."""
        replies = []
        try:
            for reply in self._replies:
                replies.append(reply)
                if reply.end_of_chunk:
                    if reply.HasField("log_probability"):
                        next(self._replies, None)  # Lets the call end as OK, not as cancelled.
                    return replies
        except grpc.RpcError as failure:
            raise from_rpc(failure, self._connection.address) from None
        early = "the stream ended before its last reply"
        raise Error(grpc.StatusCode.INTERNAL, early, retryable=True)

    def cancel(self) -> None:
        self._replies.cancel()
        self._outbox.put(None)


class Stream:
    """Decodes one sequence as it arrives. Made by `Client.open_stream`; use from one thread.

    If the connection breaks, the stream reconnects and goes on, so each step is seen once and
    the results are those of an unbroken stream. For that it keeps a copy of the unsettled input.

    Attributes:
        version, digest: The model, which the stream keeps to its end.
    """

    _call: _Call | None = None

    def __init__(
        self,
        model: ModelReference,
        reader: Reader,
        config: proto.StreamConfig,
        constraints: list[proto.Constraint],
    ) -> None:
        self._model = model
        self._reader = reader
        self._config = config
        self._piece_bytes = min(_PIECE_BYTES, model.connection.max_payload_bytes(model.deadline))
        self._state_count = model.describe().info.state_count if config.filtered else 0
        self._open = True
        # What a new call must be told again: the input from step `_kept_from` on, and constraints.
        self._kept_from = 0
        self._kept_steps: deque[Steps] = deque()
        self._kept_constraints: list[proto.Constraint] = []
        self._constraints_after_pruning = 0
        self.version = 0
        self.digest = ""
        # An empty chunk draws a first reply, which pins the model or says what is wrong.
        self._exchange(list(_cut(_NO_STEPS, constraints, self._piece_bytes)))

    def send(
        self,
        chunk: Observations,
        constraints: Constraints | None = None,
        *,
        transitions: ArrayLike | None = None,
    ) -> Update:
        """Waits until the server has consumed `chunk`, and returns what has settled.

        `constraints` count steps from the start of the stream, and may name any not yet sent.
        `transitions` has a table for each step of the chunk.
        """
        steps = self._reader.read(chunk, transitions, goes_on=True)
        if self._config.resumable:
            steps = steps.copy()  # The caller may reuse its buffer.
        return self._update(
            list(_cut(steps, self._reader.read_constraints(constraints), self._piece_bytes))
        )

    def close(self) -> Update:
        """Ends the input, and returns the rest of the path and the score."""
        return self._finish(None)

    def cancel(self) -> None:
        """Abandons the stream. Does nothing if it has ended."""
        self._open = False
        self._hang_up()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        self._hang_up()

    def _finish(self, steps: Steps | None) -> Update:
        """Sends `steps`, if any, and closes; one update covers both."""
        with self:
            pieces = [] if steps is None else _cut(steps, [], self._piece_bytes)
            return self._update([*pieces, None])

    def _update(self, pieces: list[_Piece | None]) -> Update:
        return read_update(self._exchange(pieces), self._config, self._state_count)

    def _hang_up(self) -> None:
        if self._call is not None:
            self._call.cancel()
            self._call = None

    def _exchange(self, pieces: Iterable[_Piece | None]) -> list[Reply]:
        if not self._open:
            raise Error(grpc.StatusCode.FAILED_PRECONDITION, "the stream has ended")
        try:
            return self._exchange_through_breaks(deque(pieces))
        except BaseException:
            # After an interrupt too, since later replies would be paired with the wrong chunks.
            self.cancel()
            raise

    def _exchange_through_breaks(self, unanswered: deque[_Piece | None]) -> list[Reply]:
        replies: list[Reply] = []
        retries: Iterator[float] | None = None
        while True:
            try:
                call = self._call or self._connect()
                call.write(unanswered)
                while unanswered:
                    answer = call.read()
                    self._remember(unanswered.popleft(), answer)
                    replies += answer
                    retries = None
                return replies
            except Error as error:
                self._hang_up()
                retries = retries or self._retry_pauses()
                pause = next(retries, None) if self._may_resume_after(error) else None
                if pause is None:
                    raise
                time.sleep(pause)

    def _retry_pauses(self) -> Iterator[float]:
        # Opening fails soon, as any other call does; only a stream under way is worth a long wait.
        if not self.digest:
            return islice(pauses(), max(self._model.connection.max_attempts - 1, 0))
        give_up = time.monotonic() + self._model.connection.resume_timeout
        return takewhile(lambda pause: time.monotonic() + pause <= give_up, pauses())

    def _may_resume_after(self, error: Error) -> bool:
        # A quiet feed is no fault: the server only wanted its memory back.
        return self._config.resumable and (error.retryable or error.reason == "IDLE_TIMEOUT")

    def _connect(self) -> _Call:
        """Opens a call and brings it to where the last answered piece left off."""
        self._config.MergeFrom(proto.StreamConfig(**self._model.fields()))
        self._call = call = _Call(self._model, self._config)
        self._prune_constraints()
        replay = [_Piece(steps, []) for steps in self._kept_steps]
        if self._kept_constraints:
            replay[:0] = _cut(_NO_STEPS, self._kept_constraints, self._piece_bytes)
        call.write(replay)
        for _ in replay:
            call.read()  # Nothing in these replies is new.
        return call

    def _remember(self, piece: _Piece | None, answer: list[Reply]) -> None:
        if not self.digest:
            self.version, self.digest = answer[0].version, answer[0].digest
            self._model.digest = self.digest
        if piece is None or not self._config.resumable:
            return
        self._config.resume_from.CopyFrom(answer[-1].resume_point)
        kept, resume_step = self._kept_steps, self._config.resume_from.step
        if len(piece.steps) > 0:
            kept.append(piece.steps)
        while self._kept_from < resume_step:
            oldest, settled = kept.popleft(), resume_step - self._kept_from
            if settled < len(oldest):
                kept.appendleft(oldest[settled:])
            self._kept_from += min(settled, len(oldest))
        self._kept_constraints += piece.constraints
        # Pruning only when the list has doubled keeps the cost per constraint constant.
        if len(self._kept_constraints) > 2 * self._constraints_after_pruning:
            self._prune_constraints()

    def _prune_constraints(self) -> None:
        live = [each for each in self._kept_constraints if each.end_step > self._kept_from]
        for constraint in live:
            constraint.first_step = max(constraint.first_step, self._kept_from)
        self._kept_constraints, self._constraints_after_pruning = live, len(live)
