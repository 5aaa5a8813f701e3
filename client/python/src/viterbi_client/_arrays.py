"""numpy arrays to and from the Array message."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import proto

Array = NDArray[Any]

_INTEGERS = [np.iinfo(kind) for kind in ("u1", "i1", "u2", "i2", "u4", "i4")]
_DTYPES = {
    number: np.dtype(name.removeprefix("ELEMENT_TYPE_").lower()).newbyteorder("<")
    for name, number in proto.ElementType.items()
    if number != proto.ELEMENT_TYPE_UNSPECIFIED and not name.endswith("_OR_NAN")
}
_ELEMENT_TYPES: dict[np.dtype[Any], Any] = {dtype: number for number, dtype in _DTYPES.items()}
_OR_NAN = {1: proto.ELEMENT_TYPE_UINT8_OR_NAN, 2: proto.ELEMENT_TYPE_UINT16_OR_NAN}
# Real measurements show in their first few values that they need all their bits.
_SAMPLE_SIZE = 64
_BLOCK_SIZE = 1 << 15
_LENGTH_DELIMITED = 2


def narrowest(numbers: Array) -> Array:
    """The same values, row-major and little-endian, in the smallest type that holds them all."""
    if numbers.dtype.kind == "b" or numbers.size == 0:
        return np.ascontiguousarray(numbers, np.uint8)
    if numbers.dtype.kind == "f":
        return _narrowest_floats(numbers)
    dtype = numbers.dtype if numbers.itemsize == 1 else _integer_type(numbers) or numbers.dtype
    return np.ascontiguousarray(numbers, dtype.newbyteorder("<"))


def narrowest_with_gaps(floats: Array) -> Array | None:
    """Symbols or counts with NaN among them, as integers whose largest value stands for NaN."""
    sample = floats.flat[:_SAMPLE_SIZE]
    if (sample > np.floor(sample)).any():
        return None
    highest = np.fmax.reduce(floats, axis=None)
    if not highest < np.iinfo("u2").max:
        return None
    kind = np.iinfo("u1" if highest < np.iinfo("u1").max else "u2")
    return _cast_exactly(np.fmin(floats, kind.max), kind.dtype)


def _integer_type(numbers: Array) -> np.dtype[Any] | None:
    low, high = numbers.min().item(), numbers.max().item()
    return next((kind.dtype for kind in _INTEGERS if kind.min <= low and high <= kind.max), None)


def _narrowest_floats(numbers: Array) -> Array:
    sample = numbers.flat[:_SAMPLE_SIZE]
    if (sample == np.trunc(sample)).all():
        # The sample's own range is usually right, which saves two passes over the rest.
        for evidence in (sample, numbers):
            dtype = _integer_type(evidence)
            if dtype is not None and (narrow := _cast_exactly(numbers, dtype)) is not None:
                return narrow
    if numbers.itemsize <= 4:
        return np.ascontiguousarray(numbers, "<f4")
    narrow = _cast_exactly(numbers, np.dtype("f4"))
    return np.ascontiguousarray(numbers, "<f8") if narrow is None else narrow


def _cast_exactly(numbers: Array, dtype: np.dtype[Any]) -> Array | None:
    """None if a value would change. Goes by blocks, to stay in cache and to give up early."""
    narrow = np.empty(numbers.shape, dtype.newbyteorder("<"))
    rows = max(1, _BLOCK_SIZE * len(numbers) // numbers.size)
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(numbers), rows):
            block, cast = numbers[start : start + rows], narrow[start : start + rows]
            cast[...] = block
            differs = cast != block
            if differs.any() and (differs != np.isnan(cast)).any():
                return None
    return narrow


def describe(numbers: Array, into: proto.Array, largest_is_nan: bool = False) -> None:
    """`numbers` comes from narrowest() or narrowest_with_gaps()."""
    into.shape.extend(numbers.shape)
    into.type = _OR_NAN[numbers.itemsize] if largest_is_nan else _ELEMENT_TYPES[numbers.dtype]


def pack(numbers: Array, into: proto.Array) -> None:
    describe(numbers, into)
    into.packed = numbers.tobytes()


def packed_prefix(numbers: Array, message: Any, path: Sequence[str]) -> bytes:
    """What to put before `numbers`, after the serialized `message`, to fill the Array at `path`.

    protobuf would copy the numbers four times, each into fresh memory. So they follow the rest as a
    second occurrence of the same fields, which a parser merges with the first.
    """
    tags, inner = [], message
    for name in path:
        tags.append(inner.DESCRIPTOR.fields_by_name[name].number)
        inner = getattr(inner, name)
    prefix = b""
    for tag in reversed([*tags, proto.Array.PACKED_FIELD_NUMBER]):
        length = _varint(len(prefix) + numbers.nbytes)
        prefix = _varint(tag << 3 | _LENGTH_DELIMITED) + length + prefix
    return prefix


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def unpack(array: proto.Array, dtype: type[np.generic] = np.float64) -> Array:
    """A new, writable array."""
    numbers = np.frombuffer(array.packed, _DTYPES[array.type]) if array.type else array.values[:]
    return np.array(numbers, dtype).reshape(array.shape[:] or -1)
