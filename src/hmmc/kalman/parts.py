"""Reads a model's matrices, and works out the sizes that they imply."""

from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

import numpy as np

from hmmc._native.kalman import MAX_SIZE, first_non_covariance
from hmmc.arrays import Floats, float_array, one_of, read_only, require_shape

type Function = Callable[[Floats], Any]
type Part = float | Floats | Function
type Sizes = dict[str, tuple[int, str]]  # For "N", "D" and "P": the size, and what gave it.

MATRICES = ("transitions", "process_noise", "emissions", "observation_noise")
COVARIANCES = ("process_noise", "observation_noise", "start_covariance")
AXES = {
    "transitions": "NN",
    "process_noise": "NN",
    "emissions": "DN",
    "observation_noise": "DD",
    "start_mean": "N",
    "start_covariance": "NN",
    "state_inputs": "NP",
    "observation_inputs": "DP",
}
NOUNS = {"N": "state(s)", "D": "feature(s)", "P": "input(s)"}


def label(name: str) -> str:
    """A part as the user names it."""
    return name.replace("start_", "start.")


def read_part(name: str, value: Any) -> Part:
    """A number, an array or a function, in the form that it was given."""
    if callable(value) and name in MATRICES:
        function: Function = value
        return function
    if type(value) is float and isfinite(value):
        return value
    is_square = AXES[name] in ("NN", "DD")
    ndims = (0, 1) if name == "start_mean" else (0, 2) if is_square else (0, 1, 2)
    array = float_array(label(name), value, *ndims)
    return array if array.ndim else float(array)


def full_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A vector of emissions is one row, and a vector of the inputs' weights is one column."""
    if len(shape) == len(AXES[name]):
        return shape
    return (1, *shape) if name == "emissions" else (*shape, 1)


def note_size(sizes: Sizes, axis: str, size: int, source: str) -> None:
    """Records a size, unless an earlier part has given it."""
    if size > MAX_SIZE:
        raise ValueError(f"{source} has {size:,} {NOUNS[axis]}, but the limit is {MAX_SIZE}")
    sizes.setdefault(axis, (size, source))


def note_shape(sizes: Sizes, name: str, shape: tuple[int, ...]) -> None:
    """Records the sizes that an array implies, and refuses it if others imply otherwise."""
    full = full_shape(name, shape)
    for axis, size in zip(AXES[name], full, strict=True):
        note_size(sizes, axis, size, label(name))
    for axis, size in zip(AXES[name], full, strict=True):
        known, source = sizes[axis]
        if size != known:
            needed = tuple(sizes[own][0] for own in AXES[name])
            reason = "it must be square"
            if source != label(name):
                reason = f"it needs {needed}, since {source} has {known} {NOUNS[axis]}"
            raise ValueError(f"{label(name)} has shape {shape}, but {reason}")


def settle_sizes(parts: Mapping[str, Part], sizes: Sizes, is_final: bool) -> None:
    """Adds the sizes that follow from a number being square. If `is_final`, others are 1."""
    squares = [AXES[name] for name, part in parts.items() if isinstance(part, float)]
    for default in ("", "N", "D") if is_final else ("",):
        if default:
            note_size(sizes, default, 1, "the model")
        for axes in 2 * [own for own in squares if len(own) == 2]:
            for known, other in ((axes[0], axes[1]), (axes[1], axes[0])):
                if known in sizes:
                    sizes.setdefault(other, sizes[known])


def expanded(name: str, part: float | Floats, sizes: Mapping[str, int]) -> Floats:
    """A part as a checked array of its full shape."""
    shape = tuple(sizes[axis] for axis in AXES[name])
    if not isinstance(part, float):
        array = part.reshape(full_shape(name, part.shape))
        require_shape(label(name), array, shape, "to fit the other parts")
    elif len(set(shape)) > 1:
        raise ValueError(
            f"{label(name)} is a number, which stands for a square matrix, but it needs {shape}"
        )
    else:
        array = np.zeros(shape)
        array.flat[:: 1 if len(shape) == 1 else shape[0] + 1] = part
    if name in COVARIANCES:
        if not first_non_covariance(array, 1, len(array)):
            raise ValueError(f"{label(name)} {flaw_of(array)}")
        if len(array) > 1 and (array != array.T).any():
            array = np.tril(array) + np.tril(array, -1).T
    return read_only(array)


def flaw_of(matrix: Floats) -> str:
    """Why it is not a covariance."""
    if not np.isfinite(matrix).all():
        return "must be finite"
    if (matrix.diagonal() < 0).any():
        return f"has the negative variance {matrix.diagonal().min():g}, so it is not a covariance"
    deviations = np.sqrt(matrix.diagonal())
    excess = np.abs(matrix - matrix.T) - 1e-9 * np.outer(deviations, deviations)
    if excess.max() > 0:
        i, j = np.unravel_index(excess.argmax(), excess.shape)
        return f"is not symmetric: [{i}, {j}] is {matrix[i, j]}, but [{j}, {i}] is {matrix[j, i]}"
    least = np.linalg.eigvalsh(matrix)[0]
    return f"is not positive semidefinite, so not a covariance: it has the eigenvalue {least:.3g}"


def roots_of(covariances: Floats) -> Floats:
    """W with W' W equal to each matrix of the last two axes, which may be singular."""
    roots, n = np.empty(covariances.shape), covariances.shape[-1]
    count = roots.size // n**2
    if first_non_covariance(np.ascontiguousarray(covariances), count, n, roots) < count:
        raise ValueError("a covariance is not positive semidefinite")
    return roots


def read_start(start: Any) -> tuple[str, dict[str, Any]]:
    """Its kind, and the parts that it has."""
    if isinstance(start, str):
        one_of("start", start, ("diffuse", "stationary"))
        return start, {}
    if not isinstance(start, list | tuple) or len(start) != 2:
        raise ValueError(
            f'start must be "diffuse", "stationary" or (mean, covariance), not {start!r:.80}'
        )
    return "given", dict(zip(("start_mean", "start_covariance"), start, strict=True))


def read_structure(structure: Any) -> dict[str, str] | None:
    if structure is None:
        return None
    if not isinstance(structure, Mapping):
        raise TypeError(f"structure must be a dict from parts to their forms, not {structure!r}")
    for name, form in structure.items():
        one_of("a key of structure", name, tuple(map(label, AXES)))
        is_covariance = name.replace(".", "_") in COVARIANCES
        forms = ("free", "fixed", "diagonal", "scaled")
        one_of(f"structure[{name!r}]", form, forms if is_covariance else forms[:3])
    return dict(structure) or None
