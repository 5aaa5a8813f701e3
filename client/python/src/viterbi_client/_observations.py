"""Turns the caller's data into steps. The server applies the rules that need the model."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import proto
from ._arrays import Array, narrowest
from ._connection import ModelReference
from ._constraints import Constraints, read_constraints
from ._errors import invalid
from ._steps import Content, Steps
from ._tables import FIRST_CELLS, Table, any_labelled, as_text, check_order, with_none

# An array, a list of numbers or tokens, a string, or a table.
Observations = Any
Symbols = Literal["names", "indices"]

_INTEGERS = {
    None: proto.INTEGERS_UNSAID,
    "names": proto.INTEGERS_NAMES,
    "indices": proto.INTEGERS_UNSPECIFIED,
}


def _names_of(option: str, names: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(names, str):
        raise invalid(f"{option} must be a list of names, such as [{names!r}]")
    return () if names is None else tuple(map(str, names))


class Reader:
    """Reads the inputs of one call. A table with headings costs a round trip, once."""

    OPTIONS = ("features", "missing_features", "symbols", "any_order")

    def __init__(
        self,
        model: ModelReference,
        features: Sequence[str] | None,
        missing_features: Sequence[str] | None,
        symbols: Symbols | None,
        any_order: bool | None,
    ) -> None:
        if symbols not in tuple(_INTEGERS):
            raise invalid(f'symbols is {symbols!r}, not "names" or "indices"')
        self._model = model
        self._features = _names_of("features", features)
        self._missing_features = _names_of("missing_features", missing_features)
        self._integers = _INTEGERS[symbols]
        self._any_order = any_order
        self._matches: dict[Any, proto.MatchColumnsResponse] = {}
        self._latest_date = np.nan

    def read_constraints(self, constraints: Constraints | None) -> list[proto.Constraint]:
        return read_constraints(constraints, self._integers)

    def read(
        self,
        data: Observations,
        transitions: ArrayLike | None = None,
        *,
        lengths: Array | None = None,
        goes_on: bool = False,
    ) -> Steps:
        """`lengths` cut the data into sequences, or else it `goes_on`, as a stream's chunk does."""
        if (table := Table.of(data)) is None:
            parts, features = [_content(data)], self._features
        else:
            parts, features = self._observed(table), ()
        alone = len(parts) == 1 and not (table and self._missing_features)
        content, token_columns = (parts[0], {}) if alone else _side_by_side(parts)
        if lengths is not None and lengths.sum() != len(content):
            raise invalid(f"the lengths sum to {lengths.sum()}, but there are {len(content)} steps")
        if table and not self._any_order:
            table.check_last_row()
        if table and not self._any_order and (seconds := table.seconds()) is not None:
            self._latest_date = check_order(
                seconds, self._latest_date if goes_on else np.nan, lengths
            )
        steps = Steps.of(content, features, self._missing_features, self._integers)
        if transitions is None and not token_columns:
            return steps
        tables = None if transitions is None else _tables(transitions, len(steps))
        return replace(steps, token_columns=token_columns, transitions=tables)

    def read_joined(self, sequences: list[Observations]) -> Steps:
        """`sequences` end to end. Raises ValueError, TypeError or Error unless they are alike."""
        kinds = set(map(type, sequences))
        if kinds == {str}:
            return self.read("".join(sequences))
        if kinds <= {list, tuple} and not any_labelled(sequences):
            return self.read(list(chain.from_iterable(sequences)))
        if kinds == {np.ndarray} and not sequences[0].dtype.names:
            joined = np.concatenate(sequences)
            # Numbers joined to strings have silently become strings.
            if joined.dtype.kind != "U" or all(each.dtype.kind == "U" for each in sequences):
                return self.read(joined)
        raise TypeError("the sequences differ in kind")

    def _observed(self, table: Table) -> list[Content]:
        """The model's columns, one by one or all in one."""
        headings = self._features or tuple(table.headings)
        if len(headings) != len(table.headings):
            raise invalid(
                f"features has {len(headings)} names for a table of {len(table.headings)} columns"
            )
        if headings == ("0",):  # A Series without a name.
            return [_content(table[0])]
        if headings and len(table[0]) == 0:
            return [[]]
        match = self._match(table, headings)
        for column in match.text:
            _check_has_no_number(table[column], headings[column])
        if (numbers := table.numbers(match.observed)) is not None:
            return [numbers]
        return [_content(table[i], f"column {headings[i]!r}") for i in match.observed]

    def _match(self, table: Table, headings: tuple[str, ...]) -> proto.MatchColumnsResponse:
        key = headings, table.numeric
        if key not in self._matches:
            request = proto.MatchColumnsRequest(
                **self._model.fields(), missing_features=self._missing_features
            )
            for i, heading in enumerate(headings):
                cells = [] if table.numeric[i] else as_text(table[i][:FIRST_CELLS])
                # A long note says no more than its start does.
                request.columns.add(
                    heading=heading, cells=[cell[:100].encode(errors="replace") for cell in cells]
                )
            self._matches[key] = self._model.call(
                self._model.connection.stubs.MatchColumns, request
            )
            self._model.digest = self._matches[key].digest
        return self._matches[key]


def _side_by_side(columns: list[Content]) -> tuple[Array, dict[int, list[str]]]:
    """The numbers, with a gap for each column of tokens; and those columns."""
    tokens = {i: list(part) for i, part in enumerate(columns) if not isinstance(part, np.ndarray)}
    gap = np.zeros(len(columns[0]), np.uint8)
    return np.column_stack([gap if i in tokens else part for i, part in enumerate(columns)]), tokens


def _tables(transitions: ArrayLike, steps: int) -> Array:
    tables = _content(transitions, "the transitions")
    if not isinstance(tables, np.ndarray) or len(tables) != steps or (steps and tables.ndim != 3):
        raise invalid(
            f"transitions has shape {np.shape(tables)}, but must hold a K×K table for each "
            f"of the {steps} steps; a sequence's first table is not used, and may hold anything"
        )
    return narrowest(tables)


def _check_has_no_number(column: Any, heading: str) -> None:
    if getattr(getattr(column, "dtype", None), "kind", "") == "M":
        return
    for cell in dict.fromkeys(as_text(column)):
        with contextlib.suppress(ValueError):
            if np.isfinite(float(cell.replace(",", "."))):
                raise invalid(
                    f"column {heading!r} starts with text but also holds the number {cell}; give "
                    "just the model's columns, with NaN for what was not observed"
                )


def _unmasked(data: Observations) -> Observations:
    """np.asarray would drop the masks, of the whole or of its rows."""
    if isinstance(data, np.ma.MaskedArray):
        if data.dtype.kind in "biuf":
            return np.ma.filled(data.astype(np.float64), np.nan)
        if data.dtype.kind in "OUT":
            return np.where(np.ma.getmaskarray(data), np.array(None), data.data.astype(object))
    has_rows = isinstance(data, list | tuple) and data and np.iterable(data[0])
    if has_rows and np.ma.MaskedArray in set(map(type, data)):
        return [_unmasked(row) for row in data]
    return data


def _content(data: Observations, place: str = "the observations") -> Content:
    if isinstance(data, str):
        return _checked_text(data, place)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str):
        return _tokens(list(data), place)
    data = _unmasked(data)
    try:
        array = np.asarray(data)
    except ValueError:
        raise invalid(f"the steps of {place} differ in length") from None
    if array.ndim == 0:
        raise invalid(
            f"{place} must be an array, a list or a string of steps, not {type(data).__name__}"
        )
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUT":
        raise invalid(f"{place} must hold numbers or strings, not {array.dtype}")

    # numpy has made strings of all the items of a mixed list; look at them as they were given.
    items = with_none(data)
    if any(isinstance(item, str) for item in items.flat):
        if items.size != len(items):
            raise invalid(f"{place} hold text in several columns; tokens come one to a step")
        return _tokens(items.ravel().tolist(), place)
    try:
        return items.astype(np.float64)
    except (TypeError, ValueError) as cause:
        raise invalid(f"{place} must hold numbers or strings: {cause}") from None


def _tokens(tokens: list[Any], place: str) -> list[str]:
    """An empty token is a missing one."""
    try:
        _checked_text("".join(tokens), place)
    except TypeError:
        tokens = [
            "" if token is None else token for token in with_none(np.fromiter(tokens, object))
        ]
        for step, token in enumerate(tokens):
            if not isinstance(token, str):
                raise invalid(
                    f"step {step} of {place} is {token!r}, but other steps are strings", step
                ) from None
        _checked_text("".join(tokens), place)
    return tokens


def _checked_text(text: str, place: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as cause:
        raise invalid(f"{place} are not valid Unicode: {cause}") from None
    return text
