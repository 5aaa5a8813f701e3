"""The forms in which a caller may hold a model, as a request to register it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import proto
from ._arrays import narrowest, pack
from ._errors import invalid
from ._hmmlearn import from_hmmlearn
from ._labels import in_model_order


def register_request(name: str, model: Any) -> proto.RegisterModelRequest:
    request = proto.RegisterModelRequest(name=name)
    if isinstance(model, str | os.PathLike):
        try:
            request.model_file = Path(model).read_text(encoding="utf-8-sig")
        except OSError as cause:
            raise invalid(f"cannot read the model file {model!s:.200}: {cause.strerror}") from None
        except UnicodeError:
            raise invalid(f"the model file {model} is not UTF-8 text; save it as UTF-8") from None
    elif isinstance(model, proto.Model):
        request.model.CopyFrom(model)
    else:
        fields = in_model_order(model) if isinstance(model, Mapping) else from_hmmlearn(model)
        _fill(request.model, fields, "")
    return request


def _fill(message: Any, fields: Any, prefix: str) -> None:
    """Copies `fields` into `message`. The server checks what the values mean."""
    message.SetInParent()
    known = message.DESCRIPTOR.fields_by_name
    if not isinstance(fields, Mapping):
        raise invalid(f"{prefix[:-1]}: expected a dict of {', '.join(known)}")
    for key, value in fields.items():
        place = f"{prefix}{key}"
        field = known.get(key) or message.DESCRIPTOR.fields_by_camelcase_name.get(str(key))
        if field is None:
            raise invalid(f"unknown field {place}; the fields there are {', '.join(known)}")
        if value is None:
            continue
        # Setting a second member of a oneof would silently drop the first.
        if field.containing_oneof and (rival := message.WhichOneof(field.containing_oneof.name)):
            raise invalid(f"the model has both {prefix}{rival} and {place}; keep one")
        try:
            _set(message, field, value, place)
        except (TypeError, ValueError) as cause:
            raise invalid(f"{place}: {cause}") from None


def _set(message: Any, field: Any, value: Any, place: str) -> None:
    current = getattr(message, field.name)
    if isinstance(current, proto.Array):
        pack(narrowest(_numbers(value)), current)
    elif field.message_type and hasattr(current, "add"):
        if not isinstance(value, list | tuple):
            raise TypeError("expected a list of dicts")
        for index, entry in enumerate(value):
            _fill(current.add(), entry, f"{place}[{index}].")
    elif field.message_type:
        _fill(current, value, f"{place}.")
    elif field.enum_type:
        choices = field.enum_type.values_by_name
        if value not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(list(choices)[1:])}")
        setattr(message, field.name, choices[value].number)
    elif isinstance(current, str | bool):
        setattr(message, field.name, value)
    else:
        names = [] if isinstance(value, str | set) else list(value)
        if len(names) != len(value) or not all(isinstance(name, str) for name in names):
            raise TypeError("expected a list of strings")
        current.extend(names)


def _numbers(value: Any) -> Any:
    numbers = np.asarray(value)
    if numbers.ndim == 0 or numbers.dtype.kind == "c":
        raise TypeError(f"expected an array of real numbers, not {type(value).__name__}")
    # A dict loaded from a model file may spell -Infinity as a string.
    return numbers if numbers.dtype.kind in "biuf" else numbers.astype(np.float64)
