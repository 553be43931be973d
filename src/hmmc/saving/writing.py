"""A value as JSON: its class and its constructor's arguments, to the bit."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hmmc.saving.files import FilePath, write_atomically
from hmmc.saving.format import MAX_BYTES, NAME, SPARSE_KINDS, VERSION, built_in_class
from hmmc.transitions.moves import is_sparse
from hmmc.value import Value


def save(model: Value, path: FilePath) -> None:
    write_atomically(path, dumps(model))


def dumps(model: Value) -> str:
    document = {"format": NAME, "version": VERSION, "model": _encode(model, "model")}
    text = _lay_out(document, "") + "\n"
    if len(text) > MAX_BYTES:
        raise ValueError(f"the model takes {len(text):,} bytes, but the limit is {MAX_BYTES:,}")
    return text


def _encode(value: Any, place: str) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    kind = type(value)
    if value is None or kind in (bool, int):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if kind is str and (value.isascii() or json.loads(json.dumps(value)) == value):
        return value
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind is np.ndarray:
        is_plain = value.dtype.kind in "biuf" and np.isfinite(value).all()
        return value.tolist() if is_plain else _encode(value.tolist(), place)
    if kind is list:
        return [_encode(item, f"{place}[{k}]") for k, item in enumerate(value)]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), place)}
    if is_sparse(value) and kind.__name__ in SPARSE_KINDS:
        rows = value.tocsr().sorted_indices()
        parts = {"row_starts": rows.indptr, "targets": rows.indices, "weights": rows.data}
        return {"sparse": kind.__name__} | {name: part.tolist() for name, part in parts.items()}
    if isinstance(value, Mapping):
        return {"pairs": _encode([list(pair) for pair in value.items()], place)}
    if isinstance(value, Value) or hasattr(value, "saved_arguments") or hasattr(value, "n_states"):
        return _encode_object(value, place)
    if callable(value):
        raise TypeError(
            f"{place} is a Python function, which a file cannot hold. Pickle the model, or write "
            "the part as a class of your own with a method saved_arguments()"
        )
    raise TypeError(
        f"{place} is {value!r}, which cannot be saved: use text, numbers, bytes or tuples of them"
    )


def _encode_object(value: Any, place: str) -> dict[str, Any]:
    name = type(value).__name__
    ours = built_in_class(name)
    if isinstance(value, Value) and ours is type(value):
        arguments = value._arguments()
    elif hasattr(value, "saved_arguments") and not ours:
        arguments = value.saved_arguments()
    else:
        raise TypeError(
            f"{place} is a {name}, which is not hmmc's own. To save it, give it a name of its own "
            "and a method saved_arguments() that returns its constructor's keywords as a dict; "
            f"then load it with classes=[{name}]"
        )
    # Our constructors turn a list back into a tuple, and a list is easier to read.
    return {"class": name} | {
        key: _encode(list(part) if ours and type(part) is tuple else part, f"{place}.{key}")
        for key, part in arguments.items()
    }


def _lay_out(node: Any, indent: str) -> str:
    """JSON with a line for each argument, and for each row of an array."""
    inner = indent + "  "
    if isinstance(node, dict) and (len(node) > 1 or "pairs" in node):
        lines = [f"{json.dumps(key)}: {_lay_out(part, inner)}" for key, part in node.items()]
    elif isinstance(node, list) and node and isinstance(node[0], list | dict):
        lines = [_lay_out(part, inner) for part in node]
    else:
        return json.dumps(node, allow_nan=False)
    opening, closing = "{}" if isinstance(node, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{closing}"
