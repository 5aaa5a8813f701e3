"""The caller's data as steps that can be measured, cut, joined and sent."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from . import proto
from ._arrays import Array, narrowest, pack, serialize_with
from ._errors import invalid
from ._labels import respelled

# An array, a list of numbers or tokens, a string, or a pandas object.
Observations = Any
# Numbers, tokens or text.
Content = Array | list[str] | str

_CHEAP_TO_COPY_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class Steps:
    content: Content
    features: tuple[str, ...] = ()
    missing_features: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.content)

    def __getitem__(self, steps: slice) -> "Steps":
        return Steps(self.content[steps], self.features, self.missing_features)

    def size(self) -> int:
        """A tight upper bound on the bytes sent for these steps."""
        content = self.content
        names = sum(map(_text_size, self.features + self.missing_features))
        if isinstance(content, np.ndarray):
            return names + content.nbytes
        if isinstance(content, str):
            return names + _text_size(content)
        return names + _text_size("".join(content)) + 2 * len(content)

    def pieces(self, max_size: int) -> Iterator["Steps"]:
        """Consecutive parts, each of at most `max_size` bytes or a single step."""
        count = min(-(-self.size() // max_size), len(self))
        if count <= 1:
            yield self
            return
        for i in range(count):
            yield from self[len(self) * i // count : len(self) * (i + 1) // count].pieces(max_size)

    def copy(self) -> "Steps":
        content = self.content if isinstance(self.content, str) else self.content.copy()
        return Steps(content, self.features, self.missing_features)

    def write(self, into: proto.Observations) -> None:
        into.SetInParent()
        if len(self) == 0:
            return
        self._write_names(into)
        if isinstance(self.content, np.ndarray):
            pack(self.content, into.values)
        elif isinstance(self.content, str):
            into.text = self.content
        else:
            into.tokens.values.extend(self.content)

    def serialize(self, request: Any, *path: str) -> bytes:
        """`request` with these steps in the Observations that the fields `path` lead to."""
        into = reduce(getattr, path, request)
        if isinstance(self.content, np.ndarray) and self.content.nbytes > _CHEAP_TO_COPY_BYTES:
            self._write_names(into)
            return serialize_with(self.content, request, (*path, "values"))
        self.write(into)
        return bytes(request.SerializeToString())

    def _write_names(self, into: proto.Observations) -> None:
        into.features.extend(self.features)
        into.missing_features.extend(self.missing_features)


def _text_size(text: str) -> int:
    size = len(text.encode())
    return size + size // 64 + 2


def names_of(option: str, names: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(names, str):
        raise invalid(f"{option} must be a list of names, such as [{names!r}]")
    return () if names is None else tuple(map(str, names))


class Reader:
    """Turns the inputs of one call into Steps.

    `describe` is called only for a table with named columns, since it costs a round trip.
    """

    def __init__(
        self,
        describe: Callable[[], proto.GetModelResponse],
        features: Sequence[str] | None,
        missing_features: Sequence[str] | None,
    ) -> None:
        self._describe = describe
        self._features = names_of("features", features)
        self._missing_features = names_of("missing_features", missing_features)

    def read(self, data: Observations) -> Steps:
        features = self._features
        if hasattr(data, "columns"):
            content, features = self._table(data, list(data.columns))
        elif isinstance(data, np.ndarray) and data.dtype.names:
            content, features = self._table(data, list(data.dtype.names))
        elif isinstance(data, list | tuple) and _any_labelled([data]):
            content, features = self._table(_by_column(data), _labels(data[0]))
        else:
            content = _content(data)
            # With some features missing, a Series could be taken for the wrong one.
            if self._missing_features and not features and hasattr(data, "to_frame"):
                known = self._describe().names.features
                features = tuple(set(respelled([str(data.name)], known)).intersection(known))
        if isinstance(content, np.ndarray):
            content = narrowest(content)
        return Steps(content, features, self._missing_features)

    def read_joined(self, sequences: list[Observations]) -> Steps:
        """`sequences` end to end. Raises ValueError, TypeError or Error unless they are alike."""
        kinds = set(map(type, sequences))
        if kinds == {str}:
            return self.read("".join(sequences))
        if kinds <= {list, tuple} and not _any_labelled(sequences):
            return self.read(list(chain.from_iterable(sequences)))
        if kinds == {np.ndarray}:
            joined = np.concatenate(sequences)
            # Numbers joined to strings have silently become strings.
            if joined.dtype.kind != "U" or all(each.dtype.kind == "U" for each in sequences):
                return self.read(joined)
        raise TypeError("the sequences differ in kind")

    def _table(self, table: Any, columns: list[Any]) -> tuple[Content, tuple[str, ...]]:
        """Takes the model's features by name if it has any, and else every column in order."""
        names = list(self._features) or [str(column) for column in columns]
        if len(names) != len(columns):
            raise invalid(f"features has {len(names)} names for a table of {len(columns)} columns")
        model = self._describe().names
        # pandas numbers the columns of a table that was made from an array.
        unnamed = not self._features and columns == list(range(len(columns)))
        by_name = not unnamed and len(model.features) > 0
        wanted = names
        if by_name:
            names = respelled(names, model.features)
            present = set(names).difference(self._missing_features)
            wanted = [feature for feature in model.features if feature in present]
        elif self._describe().info.emission == "scores":
            names = wanted = respelled(names, model.states)
            absent = sorted(set(model.states).difference(names))
            if model.states and not absent:
                wanted = list(model.states)
            elif len(absent) < len(model.states) and not unnamed:
                raise invalid(f"the table has a column for some states, but none for {absent[0]!r}")
        if not wanted:
            raise invalid(f"none of the columns {names} is among the features {model.features}")

        parts = []
        for name in wanted:
            if names.count(name) > 1 or columns.count(columns[names.index(name)]) > 1:
                raise invalid(f"the table has more than one column named {name!r}")
            part = _content(table[columns[names.index(name)]], f"column {name!r}")
            if not isinstance(part, np.ndarray):
                if len(wanted) == 1:
                    return part, ()
                raise invalid(f"column {name!r} holds text, such as {part[0]!r}, and not numbers")
            parts.append(part)
        return np.column_stack(parts), tuple(wanted) if by_name else ()


def _any_labelled(sequences: Sequence[Sequence[Any]]) -> bool:
    """Whether any starts with a row as DataFrame.iterrows and itertuples give them."""
    kinds = {type(sequence[0]) for sequence in sequences if sequence}
    return any(hasattr(kind, "_fields") or hasattr(kind, "to_frame") for kind in kinds)


def _labels(row: Any) -> list[Any]:
    return list(row.index if hasattr(row, "to_frame") else getattr(row, "_fields", ()))


def _by_column(rows: Sequence[Any]) -> dict[Any, list[Any]]:
    table: dict[Any, list[Any]] = {label: [] for label in _labels(rows[0])}
    for step, row in enumerate(rows):
        labels = _labels(row)
        if set(labels) != table.keys():
            raise invalid(f"step {step} is labelled {labels!s:.200}, unlike step 0", step)
        for label, value in zip(labels, row, strict=True):
            table[label].append(value)
    return table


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
    items = np.array(data, dtype=object)
    if pandas := sys.modules.get("pandas"):
        items[pandas.isna(items)] = None
    if any(isinstance(item, str) for item in items.flat):
        if items.size != len(items):
            raise invalid(f"{place} hold text in several columns; tokens come one to a step")
        return _tokens(items.ravel().tolist(), place)
    try:
        return items.astype(np.float64)
    except (TypeError, ValueError) as cause:
        raise invalid(f"{place} must hold numbers or strings: {cause}") from None


def _tokens(tokens: list[Any], place: str) -> list[str]:
    try:
        _checked_text("".join(tokens), place)
    except TypeError:
        step = next(i for i, token in enumerate(tokens) if not isinstance(token, str))
        raise invalid(
            f"step {step} of {place} is {tokens[step]!r}, but other steps are strings; for a "
            "missing token, use one of the model's missing_symbols",
            step,
        ) from None
    return tokens


def _checked_text(text: str, place: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as cause:
        raise invalid(f"{place} are not valid Unicode: {cause}") from None
    return text
