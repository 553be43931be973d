"""Turns arguments into checked, read-only arrays. Errors name the entry."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Array = NDArray[Any]

SUM_TOLERANCE = 1e-6


def read_only(array: Array) -> Array:
    array.setflags(write=False)
    return array


def float_array(name: str, value: Any, *ndims: int) -> Floats:
    """A read-only copy of `value`: finite, not empty, and with one of `ndims` axes."""
    try:
        given = np.asarray(value)
        if hasattr(value, "filled") and value.mask.any():
            raise ValueError("some of its entries are masked")
        if given.dtype.kind not in "biufO":
            raise TypeError(f"its type is {given.dtype}")
        array = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must be a rectangular array of real numbers: {error}") from None
    if array.ndim not in ndims or not array.size:
        axes = " or ".join(map(str, ndims))
        raise ValueError(f"{name} must be {axes}-dimensional and not empty, not {array.shape}")
    require(name, array, np.isfinite(array), "must be finite")
    return read_only(array)


def require(name: str, array: Array, good: NDArray[np.bool_], rule: str) -> None:
    """Refuses the first entry of `array` that is not `good`."""
    if not good.all():
        index = np.unravel_index(np.argmin(good), good.shape)
        raise ValueError(f"{name}[{', '.join(map(str, index))}] is {array[index]}, but {rule}")


def require_shape(name: str, array: Any, shape: tuple[int, ...], reason: str) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but needs {shape} {reason}")


def require_unit_sums(name: str, sums: Floats) -> None:
    """`sums` are those of the rows of `name`, or the one sum of a vector."""
    wrong = np.abs(sums - 1) > SUM_TOLERANCE
    if wrong.any():
        row = int(np.argmax(wrong))
        index = ", ".join(map(str, np.unravel_index(row, sums.shape))) if sums.ndim else ""
        place = f"{name} row {index}" if index else name
        raise ValueError(f"{place} sums to {sums.flat[row]:.10g}, not 1")


def probability_rows(name: str, value: Any, ndim: int) -> Floats:
    """Like `float_array`, for a distribution along the last axis."""
    return distributions(name, float_array(name, value, ndim))


def distributions(name: str, array: Floats, n_axes: int = 1) -> Floats:
    """Checks that `array` is a distribution over its last `n_axes` axes."""
    require(name, array, array >= 0, "cannot be negative")
    with np.errstate(over="ignore"):
        require_unit_sums(name, np.asarray(array.sum(axis=tuple(range(-n_axes, 0)))))
    return array


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < least or (most is not None and number > most):
        bounds = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def real_number(name: str, value: Any, most: float) -> float:
    """A number from 0 to `most`."""
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= value <= most:
        raise ValueError(f"{name} must be from 0 to {most:g}, not {value}")
    return float(value)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if isinstance(value, np.ndarray) or value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def index_array(name: str, value: Any, limit: int) -> NDArray[np.int32]:
    """A read-only vector of whole numbers in [0, limit)."""
    array = float_array(name, value, 1)
    good = (array >= 0) & (array < limit) & (array == np.floor(array))
    require(name, np.asarray(value), good, f"must be a whole number from 0 to {limit - 1}")
    return read_only(array.astype(np.int32))


def state_type(n_states: int) -> type[np.signedinteger[Any]]:
    """The smallest signed integer type that holds every state."""
    return np.int8 if n_states <= 2**7 else np.int16 if n_states <= 2**15 else np.int32


def object_array(items: Any) -> Array:
    """A vector of the items themselves, even if they are tuples."""
    return np.fromiter(items, dtype=object, count=len(items))


def spread_to(name: str, value: Any, shape: tuple[int, ...], least: float = -np.inf) -> Floats:
    """Finite numbers of at least `least`, broadcast to `shape`."""
    array = float_array(name, [value] if np.isscalar(value) else value, *range(len(shape) + 1))
    require(name, array, array >= least, f"must be at least {least:g}")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {array.shape}, which does not fit {shape}") from None
