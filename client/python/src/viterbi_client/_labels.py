"""Puts the pandas objects in a model that is yet to be registered in the order of its names."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import invalid

_BY_STATE = ("initial", "log_initial", "final", "log_final", "emits")
_BY_TWO_STATES = ("transitions", "log_transitions")


def _key(name: str) -> str:
    return "".join(name.casefold().replace("_", "").replace("-", "").replace(".", "").split())


def _respelled(labels: Sequence[str], names: Iterable[str]) -> list[str]:
    """`labels`, spelt as `names` where the two differ only in case, spaces, _, - and '.'."""
    wanted = set(names)
    spellings: dict[str, list[str]] = {}
    for name in wanted.difference(labels):
        spellings.setdefault(_key(name), []).append(name)
    found = ([] if label in wanted else spellings.get(_key(label), []) for label in labels)
    return [one[0] if len(one) == 1 else label for label, one in zip(labels, found, strict=True)]


def in_model_order(model: Mapping[str, Any]) -> dict[str, Any]:
    """`model`, with each Series and DataFrame as an array in the order of the model's names."""
    states = _names(model.get("states")) or _first_labels(model)
    # Emission rows that states share have numbers, not names.
    rows = states if model.get("emits") is None else []
    ordered = _with_ordered_families(model, rows, "")
    for field, value in model.items():
        if field in _BY_STATE or field in _BY_TWO_STATES:
            ordered[field] = _ordered(
                _with_ordered_parts(value, [states], field), [states] * 2, field
            )
        elif field == "parts" and isinstance(value, list | tuple):
            ordered[field] = [
                _with_ordered_families(part, rows, f"parts[{i}].")
                if isinstance(part, Mapping)
                else part
                for i, part in enumerate(value)
            ]
    return ordered


def _with_ordered_families(
    holder: Mapping[str, Any], rows: list[str], prefix: str
) -> dict[str, Any]:
    """`holder` is a model or one of its parts."""
    ordered = dict(holder)
    for field, value in holder.items():
        if isinstance(value, Mapping) and field not in ("edges", "parts"):
            columns = _names(value.get("symbols", holder.get("features")))
            ordered[field] = dict(value)
            for key, array in value.items():
                if not str(key).endswith("symbols"):
                    place, last = f"{prefix}{field}.{key}", None if key == "weights" else columns
                    inner = [columns if key == "covariances" else None, last]
                    parts = _with_ordered_parts(array, inner, place)
                    ordered[field][key] = _ordered(parts, [rows, last], place)
    return ordered


def _names(names: Any) -> list[str]:
    return [str(name) for name in names] if np.iterable(names) else []


def _first_labels(model: Mapping[str, Any]) -> list[str]:
    """With no `states`, the tables must still agree with one another."""
    for field in (*_BY_TWO_STATES, *_BY_STATE):
        for labels in getattr(model.get(field), "axes", [])[:1]:
            if all(isinstance(label, str) for label in labels):
                return list(labels)
    return []


def _with_ordered_parts(value: Any, last_axes: list[list[str] | None], place: str) -> Any:
    """Orders the Series and DataFrames inside nested lists, such as a `cov()` for each state."""
    if not isinstance(value, list | tuple) or not value or not np.iterable(value[0]):
        return value
    return [
        _ordered(part, last_axes[-part.ndim :], f"{place}[{i}]")
        if hasattr(part, "iloc")
        else _with_ordered_parts(part, last_axes, f"{place}[{i}]")
        for i, part in enumerate(value)
    ]


def _ordered(table: Any, names_by_axis: list[list[str] | None], place: str) -> Any:
    if not hasattr(table, "iloc"):
        return table
    array = np.asarray(table)
    for axis, (index, names) in enumerate(zip(table.axes, names_by_axis, strict=False)):
        numbers = [str(number) for number in range(len(index))]
        labels = _respelled(_names(index), names or [])
        if names is None or (labels == numbers and sorted(names) != sorted(numbers)):
            continue
        if set(labels).isdisjoint(names):
            if sorted(labels) != sorted(numbers):
                continue
            names = numbers
        if sorted(labels) != sorted(names):
            raise invalid(
                f"{place} is labelled {labels!s:.200}, but the model has {names!s:.200}; rename "
                "the labels, or pass .to_numpy() to go by position"
            )
        position = {label: i for i, label in enumerate(labels)}
        array = array.take([position[name] for name in names], axis)
    return array
