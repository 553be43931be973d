"""Builds a model from a file. The file only picks from known classes, whose constructors check it.

No size is ever declared in it, so memory follows what it really holds.
"""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
lazy from scipy import sparse

from hmmc._native.engine import MAX_MOVES, MAX_STATES
from hmmc.arrays import float_array, index_array, read_only
from hmmc.saving.files import FilePath
from hmmc.saving.format import MAX_BYTES, NAME, SPARSE_KINDS, VERSION, built_in_class
from hmmc.transitions import Moves


def load(path: FilePath, *, classes: Iterable[type] = ()) -> Any:
    """Reads what `model.save` wrote, to the bit. Nothing in the file is executed.

    Args:
        path: The file.
        classes: Your own kinds of emissions or transitions, if the file has any.

    Raises:
        ValueError: The file is cut short, not a model, inconsistent, or from a newer hmmc.
    """
    with open(os.fspath(path), "rb") as file:
        _require_size(os.fstat(file.fileno()).st_size, path)
        return _model_of(file.read(), classes, path)


def loads(text: str | bytes, *, classes: Iterable[type] = ()) -> Any:
    """Like `load`, for what `model.dumps()` returned or the content of a saved file."""
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(
            f"loads takes text or bytes, not {type(text).__name__}. For a path, use load"
        )
    _require_size(len(text), "the text")
    return _model_of(
        text.removeprefix("\ufeff") if isinstance(text, str) else text, classes, "the text"
    )


def _require_size(size: int, source: Any) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"cannot load {source}: it is larger than the limit of {MAX_BYTES:,} bytes"
        )


def _model_of(data: str | bytes, classes: Iterable[type], source: Any) -> Any:
    known = {kind.__name__: kind for kind in classes}
    try:
        model = _decode(_model_in(_parse(data)), "model", known)
        if not hasattr(model, "save"):
            raise ValueError(f"it holds a {type(model).__name__}, not a model")
    except RecursionError:
        raise ValueError(f"cannot load {source}: it is nested too deeply to be a model") from None
    except ValueError as error:
        raise ValueError(f"cannot load {source}: {error}") from None
    return model


def _parse(data: str | bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not JSON text ({error})") from None
    except json.JSONDecodeError as error:
        text = error.doc.strip()
        is_cut = not text or (text.startswith("{") and text.count("{") > text.count("}"))
        raise ValueError(f"it is {'cut short' if is_cut else 'not JSON'} ({error})") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice in one object")
        found[key] = value
    return found


def _model_in(document: Any) -> Any:
    if not isinstance(document, dict) or document.get("format") != NAME:
        raise ValueError(f'it is not an hmmc model: it has no "format": "{NAME}"')
    version: Any = document.get("version")
    if type(version) not in (int, float) or version < 1 or version % 1:
        raise ValueError(f'its "version" is {version!r}, not a whole number from 1')
    if version > VERSION:
        raise ValueError(f"it has version {version}, but this hmmc reads {VERSION}: upgrade hmmc")
    if "model" not in document:
        raise ValueError('it has no "model"')
    return document["model"]


def _decode(node: Any, place: str, known: dict[str, type]) -> Any:
    if isinstance(node, list) and not {list, dict}.isdisjoint(map(type, node)):
        return [_decode(item, f"{place}[{k}]", known) for k, item in enumerate(node)]
    if not isinstance(node, dict):
        return node
    parts = {key: _decode(part, f"{place}.{key}", known) for key, part in node.items()}
    try:
        return _build(parts, known)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"in {place}, {error}") from None


def _build(parts: dict[str, Any], known: dict[str, type]) -> Any:
    match parts:
        case {"class": str(name), **arguments}:
            if not (part := built_in_class(name) or known.get(name)):
                raise ValueError(
                    f"the class {name!r} is unknown. If it is your own, pass it in classes=; "
                    "otherwise upgrade hmmc"
                )
            return part(**arguments)
        case {"sparse": str(kind), "row_starts": list(), "targets": list(), "weights": list()}:
            if len(parts) == 4:
                return _sparse_moves(kind, parts["row_starts"], parts["targets"], parts["weights"])
        case {"tuple": list(items), **rest} if not rest:
            return tuple(items)
        case {"pairs": list(pairs), **rest} if not rest:
            if not all(isinstance(pair, list) for pair in pairs) or len(dict(pairs)) < len(pairs):
                raise ValueError("pairs must be lists of a key and a value, with no key twice")
            return dict(pairs)
        case {"float": "inf" | "-inf" | "nan" as text, **rest} if not rest:
            return float(text)
        case {"bytes": str(digits), **rest} if not rest:
            return bytes.fromhex(digits)
    raise ValueError(f"an object with the keys {list(parts)[:9]} means nothing in this format")


def _sparse_moves(kind: str, row_starts: Any, targets: Any, weights: Any) -> Moves:
    """Checked here, since SciPy is imported only if the matrix is asked for."""
    if kind not in SPARSE_KINDS:
        raise ValueError(f"{kind!r} is not a kind of sparse matrix")
    starts = index_array("row_starts", row_starts, MAX_MOVES + 1).astype(np.int64)
    n_states, sizes = len(starts) - 1, np.diff(starts)
    if not 0 < n_states <= MAX_STATES:
        raise ValueError(f"row_starts must describe from 1 to {MAX_STATES:,} states")
    if starts[0] or (sizes < 0).any() or not starts[-1] == len(targets) == len(weights):
        raise ValueError("row_starts must rise from 0 to the length of targets and of weights")
    columns = index_array("targets", targets, n_states) if targets else np.empty(0, np.int32)
    if (np.diff(np.repeat(np.arange(n_states), sizes) * n_states + columns) <= 0).any():
        raise ValueError("targets must ascend within each row")

    def as_kind(matrix: Any) -> Any:
        return getattr(sparse, kind)(matrix)

    values = float_array("weights", weights, 1) if weights else np.empty(0)
    return Moves(n_states, values, read_only(starts), columns, as_kind)
