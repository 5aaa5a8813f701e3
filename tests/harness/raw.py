"""Helpers for tests that speak the protocol itself, without the client's conveniences."""

import json
from collections.abc import Mapping
from typing import Any

import grpc
import numpy as np
from viterbi_client import proto


def model_file(model: Mapping[str, Any]) -> str:
    return json.dumps(model, default=np.ndarray.tolist)


def register(stubs: proto.Stubs, name: str, model: Mapping[str, Any], **call: Any) -> Any:
    """Registers a dict as a model file's text and returns its ModelInfo."""
    request = proto.RegisterModelRequest(name=name, model_file=model_file(model))
    return stubs.RegisterModel(request, **call).info


def values(steps: Any) -> proto.Observations:
    """Observations holding `steps`, packed in their own type."""
    array = np.asarray(steps)
    kind = proto.ElementType.Value(f"ELEMENT_TYPE_{array.dtype.name.upper()}")
    return proto.Observations(
        values={"shape": array.shape, "packed": array.tobytes(), "type": kind}
    )


def details(failure: grpc.RpcError) -> proto.Error:
    """The viterbi.v1.Error that a failed call carries."""
    trailer = dict(failure.trailing_metadata())["grpc-status-details-bin"]
    return proto.Error.FromString(proto.StatusDetails.FromString(trailer).details[0].value)


def field(number: int, content: bytes) -> bytes:
    """A field of a message, with five bytes before `content`. `number` is below 16."""
    length = [len(content) >> shift & 127 | (shift < 21) << 7 for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *length]) + content


def padded(request: Any, size: int) -> bytes:
    """The request, brought to `size` bytes by an earlier value of its field 1, a string."""
    known = request.SerializeToString()
    # The last value of a field wins, and a request leaves an empty one out.
    overruled = field(1, b"")
    return field(1, bytes(size - len(known) - 10)) + overruled + known
