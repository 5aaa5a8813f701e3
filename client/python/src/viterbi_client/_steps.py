"""Steps that can be measured, cut and sent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from . import proto
from ._arrays import Array, describe, narrowest, narrowest_with_gaps, packed_prefix

# Numbers, tokens or text.
Content = Array | list[str] | str

_CHEAP_TO_COPY_BYTES = 1 << 16
# An Array without its elements.
_ARRAY_BYTES = 32


@dataclass(frozen=True, slots=True)
class Steps:
    content: Content
    features: tuple[str, ...] = ()
    missing_features: tuple[str, ...] = ()
    integers: Any = proto.INTEGERS_UNSPECIFIED
    largest_is_nan: bool = False
    # Symbol names in place of some columns of `content`, by their number.
    token_columns: Mapping[int, list[str]] = field(default_factory=dict)
    # T×K×K.
    transitions: Array | None = None

    @staticmethod
    def of(
        content: Content,
        features: tuple[str, ...],
        missing_features: tuple[str, ...],
        integers: Any,
    ) -> "Steps":
        """With numbers in the narrowest type that loses nothing."""
        if not isinstance(content, np.ndarray):
            return Steps(content, features, missing_features)
        content = narrowest(content)
        if content.dtype.kind != "f":
            return Steps(content, features, missing_features, integers)
        if np.isnan(content.flat[0]) and np.isnan(content).all():
            integers = proto.INTEGERS_UNSPECIFIED  # Nothing here is ambiguous.
        narrow = narrowest_with_gaps(content) if content.nbytes > _CHEAP_TO_COPY_BYTES else None
        return Steps(
            content if narrow is None else narrow,
            features,
            missing_features,
            integers,
            narrow is not None,
        )

    def __len__(self) -> int:
        return len(self.content)

    def __getitem__(self, steps: slice) -> "Steps":
        tables = None if self.transitions is None else self.transitions[steps]
        tokens = {column: whole[steps] for column, whole in self.token_columns.items()}
        return replace(self, content=self.content[steps], token_columns=tokens, transitions=tables)

    def size(self) -> int:
        """A tight upper bound on the bytes sent for these steps."""
        content = self.content
        rest = sum(map(_text_size, self.features + self.missing_features))
        rest += 0 if self.transitions is None else self.transitions.nbytes + _ARRAY_BYTES
        rest += sum(_tokens_size(tokens) + _ARRAY_BYTES for tokens in self.token_columns.values())
        if isinstance(content, np.ndarray):
            return rest + content.nbytes
        if isinstance(content, str):
            return rest + _text_size(content)
        return rest + _tokens_size(content)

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
        tables = None if self.transitions is None else self.transitions.copy()
        return replace(self, content=content, transitions=tables)

    def write(self, into: proto.Observations) -> None:
        for name, numbers in self._describe(into):
            getattr(into, name).packed = numbers.tobytes()

    def serialize(self, request: Any, *path: str) -> bytes:
        """`request` with these steps in the Observations that the fields `path` lead to."""
        into = reduce(getattr, path, request)
        large: list[Any] = []
        for name, numbers in self._describe(into):
            if numbers.nbytes > _CHEAP_TO_COPY_BYTES:
                large += [packed_prefix(numbers, request, (*path, name)), numbers.data]
            else:
                getattr(into, name).packed = numbers.tobytes()
        return b"".join([request.SerializeToString(), *large])

    def _describe(self, into: proto.Observations) -> list[tuple[str, Array]]:
        """Writes all but the elements of the arrays, and returns those with their fields' names."""
        into.SetInParent()
        arrays: list[tuple[str, Array]] = []
        if len(self) == 0:
            return arrays
        into.integers = self.integers
        into.features.extend(self.features)
        into.missing_features.extend(self.missing_features)
        if isinstance(self.content, np.ndarray):
            describe(self.content, into.values, self.largest_is_nan)
            arrays.append(("values", self.content))
        elif isinstance(self.content, str):
            into.text = self.content
        else:
            into.tokens.values.extend(self.content)
        for column, tokens in self.token_columns.items():
            into.token_columns.add(column=column, tokens=tokens)
        if self.transitions is not None:
            describe(self.transitions, into.transitions)
            arrays.append(("transitions", self.transitions))
        return arrays


def _tokens_size(tokens: list[str]) -> int:
    return _text_size("".join(tokens)) + 2 * len(tokens)


def _text_size(text: str) -> int:
    size = len(text.encode())
    return size + size // 64 + 2
