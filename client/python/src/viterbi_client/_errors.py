"""The package's one exception."""

from typing import Any

import grpc

from . import proto

_CODES = {code.value[0]: code for code in grpc.StatusCode}
# How a lost connection shows, directly or through a proxy, when the server could say nothing.
_BROKEN = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
)


class Error(Exception):
    """A failed call, or one failed sequence of a batch.

    Attributes:
        code: The gRPC status.
        message: The place, the value and the remedy.
        reason: A stable word such as "NO_PATH". Empty unless the server itself refused.
        step: The step at fault, counted from 0, if there is one.
        retryable: Whether the same call may succeed later.
        sequence: In a batch, the index of the sequence at fault.
    """

    def __init__(
        self,
        code: grpc.StatusCode,
        message: str,
        *,
        reason: str = "",
        step: int | None = None,
        retryable: bool = False,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.reason = reason
        self.step = step
        self.retryable = retryable
        self.sequence: int | None = None

    def __str__(self) -> str:
        place = "" if self.sequence is None else f"sequence {self.sequence}: "
        return f"{self.code.name}: {place}{self.message}"


def invalid(message: str, step: int | None = None) -> Error:
    return Error(grpc.StatusCode.INVALID_ARGUMENT, message, step=step)


def too_large(what: str, size: int, limit: int, remedy: str = "") -> Error:
    return Error(
        grpc.StatusCode.RESOURCE_EXHAUSTED,
        f"{what} takes {size:,} bytes, and the server reads messages of up to {limit:,} "
        f"(--max-message-size){remedy}",
    )


def from_message(error: proto.Error) -> Error:
    return Error(
        _CODES.get(error.code, grpc.StatusCode.UNKNOWN),
        error.message,
        reason=error.reason,
        step=error.step if error.HasField("step") else None,
        retryable=error.retryable,
    )


def from_rpc(failure: grpc.RpcError, address: str) -> Error:
    trailers: Any = failure.trailing_metadata() or ()
    for key, value in trailers:
        if key == "grpc-status-details-bin":
            for detail in proto.StatusDetails.FromString(value).details:
                if detail.type_url.endswith("/viterbi.v1.Error"):
                    return from_message(proto.Error.FromString(detail.value))
    code, message = failure.code(), failure.details() or ""
    if code in _BROKEN:
        hint = f"no server answers at {address}; check that it runs, and the TLS settings"
        return Error(code, f"{hint} ({message})", retryable=True)
    # Cutting off a client that does not read leaves the server no way to send details.
    idle = message.endswith("(--idle-timeout)")
    return Error(code, message, reason="IDLE_TIMEOUT" if idle else "")
