"""A stream's whole state as bytes that know their model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hmmc.arrays import Array
from hmmc.saving.binary import Unpacker, packed
from hmmc.saving.identity import digest_of

NAMES = {"KeyedBank": "FilterBank", "model": "model for C"}  # Where users know another.


def write(
    content: str, model: Any, arrays: Iterable[Array | bytes | None], fingerprint: int = 0
) -> bytes:
    """`content` is the class's name. `fingerprint` is what C knows the model by."""
    return packed(content, [np.array([fingerprint, digest_of(model)], np.uint64), *arrays])


def read(
    contents: tuple[str, ...], model: Any, data: Any, fingerprint: int | None = None
) -> Unpacker:
    """The arrays that `write` was given, if the bytes are sound and of one of these classes."""
    arrays = Unpacker(data)
    if arrays.content not in contents:
        found, wanted = (NAMES.get(name, name) for name in (arrays.content, contents[0]))
        raise ValueError(f"these bytes hold a {found}, not a {wanted}")
    theirs, digest = arrays.take(np.uint64, 2).tolist()
    if digest != digest_of(model) if digest else theirs != fingerprint:  # C writes no digest.
        raise ValueError(
            "the snapshot is of a stream under a different model. Restore it with that one, and "
            "then call with_model"
        )
    return arrays
