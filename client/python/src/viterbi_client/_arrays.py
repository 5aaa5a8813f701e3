"""numpy arrays to and from the Array message."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import proto

Array = NDArray[Any]

_INTEGERS = [np.iinfo(kind) for kind in ("u1", "i1", "u2", "i2", "u4", "i4")]
_DTYPES = {
    number: np.dtype(name.removeprefix("ELEMENT_TYPE_").lower()).newbyteorder("<")
    for name, number in proto.ElementType.items()
    if number != proto.ELEMENT_TYPE_UNSPECIFIED
}
_ELEMENT_TYPES: dict[np.dtype[Any], Any] = {dtype: number for number, dtype in _DTYPES.items()}
# Real measurements show in their first few values that they need all their bits.
_SAMPLE_SIZE = 64


def narrowest(numbers: Array) -> Array:
    """The same values, row-major and little-endian, in the smallest type that holds them all."""
    if numbers.dtype.kind == "b" or numbers.size == 0:
        return np.ascontiguousarray(numbers, np.uint8)
    if numbers.dtype.kind == "f":
        return _narrowest_floats(numbers)
    dtype = numbers.dtype if numbers.itemsize == 1 else _integer_type(numbers) or numbers.dtype
    return np.ascontiguousarray(numbers, dtype.newbyteorder("<"))


def _integer_type(numbers: Array) -> np.dtype[Any] | None:
    low, high = numbers.min().item(), numbers.max().item()
    return next((kind.dtype for kind in _INTEGERS if kind.min <= low and high <= kind.max), None)


def _narrowest_floats(numbers: Array) -> Array:
    sample = numbers.flat[:_SAMPLE_SIZE]
    candidates = []
    if (sample == np.trunc(sample)).all() and (integers := _integer_type(numbers)):
        candidates.append(integers.newbyteorder("<"))
    if numbers.itemsize > 4:
        candidates.append(np.dtype("<f4"))
    with np.errstate(over="ignore"):
        for dtype in candidates:
            if _same(sample.astype(dtype), sample):
                narrow = np.ascontiguousarray(numbers, dtype)
                if _same(narrow, numbers):
                    return narrow
    return np.ascontiguousarray(numbers, "<f8" if numbers.itemsize > 4 else "<f4")


def _same(narrow: Array, numbers: Array) -> bool:
    differs = narrow != numbers
    return not differs.any() or bool((differs == np.isnan(numbers)).all())


def pack(numbers: Array, into: proto.Array) -> None:
    """`numbers` comes from narrowest()."""
    into.shape.extend(numbers.shape)
    into.type = _ELEMENT_TYPES[numbers.dtype]
    into.packed = numbers.tobytes()


def unpack(array: proto.Array, dtype: type[np.generic] = np.float64) -> Array:
    """A new, writable array."""
    numbers = np.frombuffer(array.packed, _DTYPES[array.type]) if array.type else array.values[:]
    return np.array(numbers, dtype).reshape(array.shape[:] or -1)
