"""The stored form of a snapshot, or of a model for C. docs/serving.md describes it."""

import struct
import zlib
from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from hmmc.arrays import Array

MAGIC, VERSION = b"\x89HMMC\r\n\x1a", 1
HEADER, SIZE, CHECKSUM = struct.Struct("<8sII"), struct.Struct("<Q"), struct.Struct("<I")

# What the bytes hold, by the number in their header.
CONTENTS = ("model", "OnlineFilter", "FilterBank", "KeyedBank", "FixedLagSmoother", "OnlineViterbi")


def packed(content: str, arrays: Iterable[Array | bytes | None]) -> bytes:
    """None is an empty array."""
    parts: list[Any] = [HEADER.pack(MAGIC, VERSION, CONTENTS.index(content))]
    for array in arrays:
        data: Any = b"" if array is None else array
        if isinstance(data, np.ndarray):
            data = np.ascontiguousarray(data, data.dtype.newbyteorder("<")).ravel().view(np.uint8)
        parts += SIZE.pack(len(data)), data, bytes(-len(data) % 8)
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, CHECKSUM.pack(checksum)])


class Unpacker:
    """The arrays in turn. Every fault is a `ValueError`."""

    def __init__(self, data: Any) -> None:
        try:
            view = memoryview(data).cast("B")
        except TypeError:
            raise TypeError(f"a snapshot is bytes, not {type(data).__name__}") from None
        if view[: len(MAGIC)] != MAGIC[: len(view)]:
            raise ValueError("these bytes are not an hmmc snapshot")
        body, checksum = view[: -CHECKSUM.size], view[-CHECKSUM.size :]
        if len(body) < HEADER.size or CHECKSUM.unpack(checksum)[0] != zlib.crc32(body):
            raise ValueError("the snapshot is cut short or altered: its checksum does not match")
        _, version, content = HEADER.unpack(body[: HEADER.size])
        if version > VERSION:
            raise ValueError(f"the snapshot has version {version}, not {VERSION}: upgrade hmmc")
        require_sound(version > 0 and content < len(CONTENTS))
        self.content, self._rest = CONTENTS[content], body[HEADER.size :]

    def take_bytes(self) -> memoryview:
        require_sound(len(self._rest) >= SIZE.size)
        (size,), rest = SIZE.unpack(self._rest[: SIZE.size]), self._rest[SIZE.size :]
        require_sound(size + -size % 8 <= len(rest))
        self._rest = rest[size + -size % 8 :]
        return rest[:size]

    def take(self, dtype: Any, *shape: int) -> Array:
        """A copy of the next array, of items of 8 bytes. Its first axis may be given as -1."""
        data, row = self.take_bytes(), 8 * prod(shape[1:])
        count = len(data) // row if shape[0] < 0 else shape[0]
        require_sound(len(data) == count * row)
        items = np.frombuffer(data, np.dtype(dtype).newbyteorder("<"))
        return items.astype(dtype).reshape(count, *shape[1:])

    def finish(self) -> None:
        require_sound(not len(self._rest))


def require_sound(is_sound: Any) -> None:
    if not is_sound:
        raise ValueError("the snapshot is inconsistent, so hmmc did not write it")
