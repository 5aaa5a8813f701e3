"""The keyword options of the decoding calls. `Client`'s methods explain them."""

from collections.abc import Sequence
from typing import Any, TypedDict

from ._errors import invalid
from ._observations import Symbols
from ._results import PathFormat


class CallOptions(TypedDict, total=False):
    version: int | None
    digest: str | None
    features: Sequence[str] | None
    missing_features: Sequence[str] | None
    symbols: Symbols | None
    any_order: bool
    timeout: float | None


class _CommonOptions(CallOptions, total=False):
    path_format: PathFormat
    filtered: bool


class DecodeOptions(_CommonOptions, total=False):
    n_best: int
    confidence: bool
    posteriors: bool
    log_likelihood: bool


class StreamOptions(_CommonOptions, total=False):
    provisional: bool
    max_lag: int | None
    resumable: bool


def check_names(options: CallOptions, known: type) -> None:
    if "lengths" in options:
        raise TypeError("for sequences that lie end to end, call decode_joined(name, x, lengths)")
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(
            f"unknown option {min(unknown)!r}; there are {', '.join(known.__annotations__)}"
        )


def as_message(kind: Any, fields: dict[str, Any]) -> Any:
    message = kind()
    for name, value in fields.items():
        try:
            if value is not None:
                setattr(message, name, value)
        except (TypeError, ValueError) as cause:
            raise invalid(f"{name} cannot be {value!r}: {cause}") from None
    return message
