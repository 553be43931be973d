"""What a snapshot knows its model by. Snapshots are stored, so a model's digest must never change.

A model that was saved and loaded has the same digest. So, as far as can be told, has one with a
Python function, which is known by its name.
"""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any
lazy from hashlib import blake2b

import numpy as np

from hmmc.value import Value


def digest_of(model: Value) -> int:
    """From 1 to 2**64 - 1."""
    if "_digest" not in vars(model):
        state = blake2b(digest_size=8)
        for part in _parts(model):
            state.update(len(part).to_bytes(8, "little"))
            state.update(part)
        model._set(_digest=int.from_bytes(state.digest(), "little") or 1)
    return int(vars(model)["_digest"])


def _parts(value: Any, depth: int = 0) -> Iterator[bytes]:
    if hasattr(value, "nnz"):
        rows = value.tocsr().sorted_indices()
        value = {"row_starts": rows.indptr, "targets": rows.indices, "weights": rows.data}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield str(list(value.shape)).encode()
        yield value.astype("<f8").tobytes()
    elif isinstance(value, Mapping):
        yield from _parts([item for pair in value.items() for item in pair], depth)
    elif isinstance(value, list | tuple | np.ndarray):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _parts(item, depth)
    elif value is None or isinstance(value, str | bytes | Real | np.generic):
        yield ascii(value.item() if isinstance(value, np.generic) else value).encode()
    else:
        yield ascii(getattr(value, "__qualname__", type(value).__name__)).encode()
        if depth < 8:  # An attribute of the user's may lead back to its owner.
            yield from _parts(dict(sorted(_arguments_of(value).items())), depth + 1)


def _arguments_of(value: Any) -> dict[str, Any]:
    if isinstance(value, Value):
        return value._arguments()
    if hasattr(value, "saved_arguments"):
        return {name: _as_array(own) for name, own in value.saved_arguments().items()}
    attributes = {} if callable(value) else getattr(value, "__dict__", {})
    return {name: own for name, own in attributes.items() if not name.startswith("_")}


def _as_array(value: Any) -> Any:
    """An array comes back from a file as a list."""
    try:
        return np.asarray(value) if isinstance(value, list | tuple) else value
    except ValueError:
        return value
