"""Steps that can be measured, cut and sent."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from . import proto
from ._arrays import Array, narrowest, narrowest_with_gaps, pack, serialize_with

# Numbers, tokens or text.
Content = Array | list[str] | str

_CHEAP_TO_COPY_BYTES = 1 << 16


@dataclass(frozen=True, slots=True)
class Steps:
    content: Content
    features: tuple[str, ...] = ()
    missing_features: tuple[str, ...] = ()
    integers: Any = proto.INTEGERS_UNSPECIFIED
    largest_is_nan: bool = False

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
        return replace(self, content=self.content[steps])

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
        return replace(self, content=content)

    def write(self, into: proto.Observations) -> None:
        into.SetInParent()
        if len(self) == 0:
            return
        self._write_names(into)
        if isinstance(self.content, np.ndarray):
            pack(self.content, into.values, self.largest_is_nan)
        elif isinstance(self.content, str):
            into.text = self.content
        else:
            into.tokens.values.extend(self.content)

    def serialize(self, request: Any, *path: str) -> bytes:
        """`request` with these steps in the Observations that the fields `path` lead to."""
        into = reduce(getattr, path, request)
        if isinstance(self.content, np.ndarray) and self.content.nbytes > _CHEAP_TO_COPY_BYTES:
            self._write_names(into)
            return serialize_with(self.content, request, (*path, "values"), self.largest_is_nan)
        self.write(into)
        return bytes(request.SerializeToString())

    def _write_names(self, into: proto.Observations) -> None:
        into.integers = self.integers
        into.features.extend(self.features)
        into.missing_features.extend(self.missing_features)


def _text_size(text: str) -> int:
    size = len(text.encode())
    return size + size // 64 + 2
