"""Tables as callers hold them: their columns, and the order of their dates."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import Array
from ._errors import Error, invalid

# As many as the CLI looks at.
FIRST_CELLS = 200
_ISO_DATE = re.compile(r"(\d{4}-\d\d)(?:$|-(\d\d)(?:$|[T ](\d\d?)(?::(\d\d))?))")
_PLAIN_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+)?")
# Clocks go back by an hour in autumn.
_TOLERATED_FALL_SECONDS = 3600


class Table:
    """A DataFrame, a Series, a dict of columns, a structured array or a list of labelled rows."""

    def __init__(self, data: Any, labels: list[Any]) -> None:
        self._data = data
        self._labels = labels
        self.headings = [str(label) for label in labels]
        dtypes = (
            data.dtypes
            if hasattr(data, "iloc")
            else [np.asarray(data[k][:1]).dtype for k in labels]
        )
        self.numeric = tuple(dtype.kind in "biuf" for dtype in dtypes)
        self._plain = hasattr(data, "iloc") and [isinstance(dtype, np.dtype) for dtype in dtypes]

    @staticmethod
    def of(data: Any) -> "Table | None":
        if hasattr(data, "iloc") and not hasattr(data, "columns"):
            data = data.to_frame()
        if isinstance(data, Mapping):
            return Table(_as_columns(data), list(data))
        if hasattr(data, "columns"):
            return Table(data, list(getattr(data, "column_names", data.columns)))
        if isinstance(data, np.ndarray) and data.dtype.names:
            return Table(data, list(data.dtype.names))
        if isinstance(data, list | tuple) and any_labelled([data]):
            table = Table(_by_column(data), _labels(data[0]))
            if table.headings[:1] == ["Index"]:  # As itertuples calls it.
                table.headings[0] = "Unnamed: 0"
            return table
        return None

    def __getitem__(self, column: int) -> Any:
        data = self._data
        return data.iloc[:, column] if hasattr(data, "iloc") else data[self._labels[column]]

    def numbers(self, columns: Sequence[int]) -> Array | None:
        """The columns at once, where that is quicker than one by one."""
        if not self._plain or not all(self.numeric[i] and self._plain[i] for i in columns):
            return None
        whole = list(columns) == list(range(len(self.headings)))
        numbers = np.asarray(self._data if whole else self._data.iloc[:, list(columns)])
        return None if numbers.dtype.kind == "O" else numbers

    def seconds(self) -> Array | None:
        """The datetime index, or else the first column of dates, as seconds. NaN if missing."""
        for column in self._could_be_dates():
            if str(getattr(column, "dtype", "")).startswith("period"):
                column = column.array.to_timestamp()
            first = np.asarray(column[:FIRST_CELLS])
            if first.dtype.kind == "M" or any(
                map(_ISO_DATE.match, list(filter(None, as_text(first)))[:3])
            ):
                return _seconds(column)
        return None

    def check_last_row(self) -> None:
        """Refuses a frame whose index is of numbers but for the last, as margins=True makes it."""
        index = self._data.index if hasattr(self._data, "iloc") else []
        if (
            len(index) > 2
            and isinstance(index[-1], str)
            and index[-1].isalpha()
            and all(re.search(r"\d", text) for text in as_text(index[:-1]))
        ):
            raise _no_step(index[-1], "numbers")

    def _could_be_dates(self) -> Iterator[Any]:
        if hasattr(self._data, "iloc"):
            levels = map(self._data.index.get_level_values, range(self._data.index.nlevels))
            yield from (level for level in levels if level.dtype.kind not in "biuf")
        yield from (self[i] for i, numeric in enumerate(self.numeric) if not numeric)


def as_text(column: Any) -> list[str]:
    """With "" for what is missing."""
    return ["" if item is None else str(item) for item in with_none(column).flat]


def with_none(data: Any) -> Array:
    """The items as objects, with None for NaN and for pandas' NA and NaT."""
    items = np.array(data, dtype=object)
    pandas = sys.modules.get("pandas")
    items[pandas.isna(items) if pandas else items != items] = None
    return items


def _seconds(column: Any) -> Array:
    # Parsing costs far more than decoding. Plain dates that rise as text need only their ends.
    if len(column) > 2 and getattr(column, "is_monotonic_increasing", False):
        ends = as_text(column.array[[0, -1]])
        if all(map(_PLAIN_DATE.fullmatch, ends)):
            return np.repeat(_seconds(ends), [len(column) - 1, 1])
    with_zone = getattr(getattr(column, "dtype", None), "tz", None) is not None
    dates = np.asarray(column.array.tz_convert(None) if with_zone else column)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That time zones are converted to UTC.
            times = np.array(dates if dates.dtype.kind == "M" else as_text(dates), "datetime64[s]")
    except ValueError:
        return np.array([_unusual_seconds(text) for text in as_text(dates)])
    return np.where(np.isnat(times), np.nan, times.astype(np.int64))


def _unusual_seconds(text: str) -> float:
    """For what exports make of ISO dates, such as "2024-01-03 9:00 PM" and a zone's name."""
    if match := _ISO_DATE.match(text):
        month, day, hour, minute = (
            match[1],
            int(match[2] or 1),
            int(match[3] or 0),
            int(match[4] or 0),
        )
        if text.endswith(("AM", "PM")):
            hour = hour % 12 + 12 * text.endswith("PM")
        with contextlib.suppress(ValueError):
            return float(
                np.datetime64(month, "s").astype(int) + 60 * (((day - 1) * 24 + hour) * 60 + minute)
            )
    if text.replace(" ", "").isalpha():
        raise _no_step(text, "dates")
    return np.nan


def _no_step(word: str, among: str) -> Error:
    return invalid(
        f"{word!r} stands among {among}; remove the row if it is no step, as totals are not, "
        "or else pass any_order=True"
    )


def check_order(seconds: Array, latest: float, lengths: Array | None) -> float:
    """Refuses dates that fall within a sequence. Returns the latest, for a stream's next chunk."""
    shifted = seconds
    if lengths is not None and not np.isnan(seconds).all():
        # Each sequence is moved past all those before it.
        span = np.nanmax(seconds) - np.nanmin(seconds)
        shifted = seconds + span * np.repeat(np.arange(len(lengths)), lengths)
    latest_so_far = np.fmax(np.fmax.accumulate(shifted), latest)
    if (falls := np.flatnonzero(latest_so_far - shifted > _TOLERATED_FALL_SECONDS)).size:
        date = np.datetime64(int(seconds[falls[0]]), "s")
        raise invalid(
            f"the dates fall back to {date} in row {falls[0]}; sort the rows oldest first, or give "
            "each sequence apart, or pass any_order=True if the rows' order is meant"
        )
    return float(latest_so_far[-1]) if seconds.size else latest


def any_labelled(sequences: Sequence[Sequence[Any]]) -> bool:
    """Whether any starts with a row as DataFrame.iterrows and itertuples give them."""
    kinds = {type(sequence[0]) for sequence in sequences if sequence}
    return any(hasattr(kind, "_fields") or hasattr(kind, "to_frame") for kind in kinds)


def _as_columns(data: Mapping[Any, Any]) -> Any:
    for label, column in data.items():
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise invalid(f"column {label!r} must be a list or an array with a value for each step")
    if len(lengths := set(map(len, data.values()))) > 1:
        raise invalid(f"the columns differ in length, from {min(lengths)} to {max(lengths)}")
    series = [column for column in data.values() if hasattr(column, "iloc")]
    if not all(column.index.equals(series[0].index) for column in series):
        raise invalid("the columns differ in their index; align them, as pandas.DataFrame does")
    return sys.modules["pandas"].DataFrame(dict(data)) if series else data


def _labels(row: Any) -> list[Any]:
    return list(row.index if hasattr(row, "to_frame") else getattr(row, "_fields", ()))


def _by_column(rows: Sequence[Any]) -> dict[Any, list[Any]]:
    table: dict[Any, list[Any]] = {label: [] for label in _labels(rows[0])}
    for step, row in enumerate(rows):
        labels = _labels(row)
        if set(labels) != table.keys() or len(labels) != len(table):
            raise invalid(
                f"step {step} is labelled {labels!s:.200}, unlike step 0 or twice alike", step
            )
        for label, value in zip(labels, row, strict=True):
            table[label].append(value)
    return table
