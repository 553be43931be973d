"""The kinds of free parameter, each with a map to and from an unconstrained vector.

Acceleration, the count of parameters and standard errors all work on that vector. An entry that is
exactly on the edge of its range, such as a probability of 0, is structural: it is left out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmmc._native.updates import shares_of
from hmmc.arrays import Array, Floats

# A fit takes no allowed probability or rate below this. It vanishes in a sum with 1.
LEAST = 1e-30
# A probability or rate this close to the edge of its range has no standard error.
EDGE = 1e-7


class Constraint:
    """Any real numbers, and the base of the other kinds."""

    takes_counts = False  # Whether a pseudocount means anything to it.
    reach = np.inf  # How far acceleration may move an entry of the vector at once.
    period = 0.0  # After which values repeat, if they do.

    def places(self, like: Floats) -> Array:
        """For each entry of the vector, the flat place of the value that it chiefly sets."""
        return np.arange(like.size)

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        """A function's gradient in the vector, from its `slopes` in the entries of `value`."""
        return slopes.ravel()

    def pack(self, value: Floats, like: Floats) -> Floats:
        """A flat vector. `like` is a value with the same structural entries."""
        return value.ravel()

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        """The inverse of `pack`. Any vector gives a valid value."""
        return vector.reshape(like.shape)

    def count(self, value: Floats) -> int:
        """The degrees of freedom."""
        return len(self.pack(value, value))

    def movable(self, value: Floats) -> NDArray[np.bool_]:
        """Entries of the vector that are off the boundary, and independent of each other."""
        return np.ones(len(self.pack(value, value)), dtype=bool)

    def log_prior(self, value: Floats, pseudocount: Any = 1.0) -> float:
        """What pseudocounts add to the objective: one number, or one for each entry."""
        return 0.0

    def on_edge(self, value: Floats) -> NDArray[np.bool_]:
        """Which entries are on the boundary of their range."""
        return np.zeros(value.shape, dtype=bool)


class Angle(Constraint):
    """Radians. They are packed in the turn nearest to `like`."""

    period = 2 * np.pi

    def pack(self, value: Floats, like: Floats) -> Floats:
        return (like + wrapped(value - like)).ravel()

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        return wrapped(vector).reshape(like.shape)


class Positive(Constraint):
    """Positive numbers, by their logs."""

    most_log = 700.0

    def places(self, like: Floats) -> Array:
        return np.flatnonzero(like > 0)

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return (slopes * value)[like > 0]

    def pack(self, value: Floats, like: Floats) -> Floats:
        return np.log(value[like > 0])

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value = np.zeros(like.shape)
        value[like > 0] = np.exp(np.minimum(np.maximum(vector, -self.most_log), self.most_log))
        return value


class Probability(Constraint):
    """Each entry is a probability of its own, by its log odds."""

    takes_counts = True
    reach = 2.5

    def places(self, like: Floats) -> Array:
        return np.flatnonzero((like > 0) & (like < 1))

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return (slopes * value * (1 - value))[(like > 0) & (like < 1)]

    def movable(self, value: Floats) -> NDArray[np.bool_]:
        return ~self.on_edge(value)[(value > 0) & (value < 1)]

    def pack(self, value: Floats, like: Floats) -> Floats:
        free = value[(like > 0) & (like < 1)]
        return np.log(free) - np.log1p(-free)

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value = like.copy()
        value[(like > 0) & (like < 1)] = 1 / (1 + np.exp(-vector.clip(np.log(LEAST), 36)))
        return value

    def log_prior(self, value: Floats, pseudocount: Any = 1.0) -> float:
        return sum(SIMPLEX.log_prior(side, pseudocount) for side in (value, 1 - value))

    def on_edge(self, value: Floats) -> NDArray[np.bool_]:
        return (value < EDGE) | (value > 1 - EDGE)


class Fraction(Probability):
    """Between 0 and 1, but the chance of nothing."""

    takes_counts = False

    def log_prior(self, value: Floats, pseudocount: Any = 1.0) -> float:
        return 0.0


class Simplex(Positive):
    """Distributions along the last axis, or in the runs that `row_starts` cuts a vector into.

    They are packed as logs, so the vector has one more entry a row than it has freedom.
    """

    takes_counts = True
    reach = 2.5
    most_log = 600.0

    def __init__(self, row_starts: NDArray[np.int64] | None = None) -> None:
        self.row_starts = row_starts

    def estimate(self, counts: Floats, old: Floats, pseudocount: Any = 0.0) -> Floats:
        """The M-step. Zeros of `old` stay, no other entry reaches 0, and an empty row is kept."""
        if type(pseudocount) is not float:  # Perhaps one for each entry, and below 0.
            counts, pseudocount = np.maximum(counts + pseudocount, 0.0), 0.0
        shares, rows = np.empty(old.shape), (-1, old.shape[-1])
        if old.ndim == 2:
            shares_of(counts, np.ascontiguousarray(old), None, pseudocount, LEAST, shares)
        else:
            counts, old = counts.reshape(rows), np.ascontiguousarray(old).reshape(rows)
            shares_of(counts, old, self.row_starts, pseudocount, LEAST, shares.reshape(rows))
        return shares

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        return self.estimate(super().unpack(vector, like), like)

    def row_sums(self, values: Floats) -> Floats:
        """For each entry, the sum of its row."""
        if (starts := self.row_starts) is None:
            return np.broadcast_to(values.sum(axis=-1, keepdims=True), values.shape)
        return np.add.reduceat(values, starts[:-1]).repeat(np.diff(starts))

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        counts = slopes * value
        return (counts - value * self.row_sums(counts) / self.row_sums(value).clip(LEAST))[like > 0]

    def count(self, value: Floats) -> int:
        n_rows = value[..., 0].size if self.row_starts is None else len(self.row_starts) - 1
        return int(np.count_nonzero(value)) - n_rows

    def movable(self, value: Floats) -> NDArray[np.bool_]:
        """Each row's largest entry stays, as the reference for the others."""
        starts = self.row_starts
        if starts is None:
            starts = np.arange(0, value.size + 1, value.shape[-1])
        rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        free = value.ravel() >= EDGE
        free[np.lexsort((value.ravel(), rows))[starts[1:] - 1]] = False
        return free[value.ravel() > 0]

    def log_prior(self, value: Floats, pseudocount: Any = 1.0) -> float:
        return float((pseudocount * np.log(np.where(value > 0, value, 1))).sum())

    def on_edge(self, value: Floats) -> NDArray[np.bool_]:
        return PROBABILITY.on_edge(value)


class Covariance(Constraint):
    """Positive definite matrices in the last two axes, as L D L' with a unit triangle L."""

    def places(self, like: Floats) -> Array:
        return _lower_places(like)

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        roots, index = np.linalg.cholesky(value), np.arange(value.shape[-1])
        in_roots, units = (slopes + slopes.swapaxes(-1, -2)) @ roots, _deviations(like)
        found = in_roots * units[..., None] * (roots[..., index, index] / units)[..., None, :]
        found[..., index, index] = (in_roots * roots).sum(axis=-2)
        return found.ravel()[self.places(like)]

    def pack(self, value: Floats, like: Floats) -> Floats:
        roots = np.linalg.cholesky(value) / _deviations(like)[..., None]
        index = np.arange(value.shape[-1])
        diagonal = roots[..., index, index]
        roots /= diagonal[..., None, :]
        roots[..., index, index] = np.log(diagonal)
        return roots[..., index[:, None] >= index].ravel()

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        roots, index = np.zeros(like.shape), np.arange(like.shape[-1])
        roots[..., index[:, None] >= index] = vector.reshape(*like.shape[:-2], -1)
        diagonal = np.exp(roots[..., index, index].clip(-100, 100))
        roots[..., index, index] = 1
        roots *= diagonal[..., None, :] * _deviations(like)[..., None]
        return roots @ roots.swapaxes(-1, -2)


class Triangle(Constraint):
    """Symmetric matrices by their own entries. A vector may give one that is not definite."""

    def places(self, like: Floats) -> Array:
        return _lower_places(like)

    def pack(self, value: Floats, like: Floats) -> Floats:
        return value.ravel()[self.places(like)]

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        lower = np.zeros(like.shape)
        lower.flat[self.places(like)] = vector
        return lower + np.tril(lower, -1).swapaxes(-1, -2)

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return self.pack(slopes + np.tril(slopes.swapaxes(-1, -2), -1), like)


class Bounded(Constraint):
    """Each entry lies between a low and a high of its own, which may be infinite."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self.low, self.high = low.ravel(), high.ravel()
        self.has_low, self.has_high = np.isfinite(self.low), np.isfinite(self.high)
        self.reach = 2.5 if (self.has_low | self.has_high).all() else np.inf

    def pack(self, value: Floats, like: Floats) -> Floats:
        flat = value.ravel()
        above = np.log(np.where(self.has_low, flat - self.low, 1).clip(1e-300))
        below = np.log(np.where(self.has_high, self.high - flat, 1).clip(1e-300))
        return np.where(self.has_low | self.has_high, above - below, flat)

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        found, growth = vector.copy(), np.exp(vector.clip(-700, 700))
        if (own := self.has_low & self.has_high).any():
            low, high = self.low[own], self.high[own]
            found[own] = np.minimum(low + (high - low) / (1 + 1 / growth[own]), high)
        np.add(self.low, growth, out=found, where=self.has_low > self.has_high)
        np.subtract(self.high, 1 / growth, out=found, where=self.has_high > self.has_low)
        return found.reshape(like.shape)

    def movable(self, value: Floats) -> NDArray[np.bool_]:
        return ~self.on_edge(value).ravel()

    def on_edge(self, value: Floats) -> NDArray[np.bool_]:
        is_far = np.abs(self.pack(value, value)) > -np.log(EDGE)
        return (self.has_low & self.has_high & is_far).reshape(value.shape)


class Shared(Constraint):
    """Another kind, whose value is the same all along `axes`: tied or spherical, say."""

    def __init__(self, kind: Constraint, *axes: int) -> None:
        self.kind, self.axes = kind, axes
        self.index = tuple(slice(1 if axis in axes else None) for axis in range(max(axes) + 1))

    def first(self, value: Floats) -> Floats:
        return value[self.index[: value.ndim]]

    def pack(self, value: Floats, like: Floats) -> Floats:
        return self.kind.pack(self.first(value), self.first(like))

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        return np.full(like.shape, self.kind.unpack(vector, self.first(like)))

    def places(self, like: Floats) -> Array:
        return self.first(_numbered(like)).ravel()[self.kind.places(self.first(like))]

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        sums = slopes.sum(tuple(axis for axis in self.axes if axis < like.ndim), keepdims=True)
        return self.kind.pull(sums, self.first(value), self.first(like))


class Entries(Constraint):
    """Another kind, of which only what `free` picks from the leading axes varies."""

    def __init__(self, kind: Constraint, free: NDArray[np.bool_]) -> None:
        self.kind, self.free, self.reach = kind, free, kind.reach
        self.takes_counts = kind.takes_counts

    def pack(self, value: Floats, like: Floats) -> Floats:
        return self.kind.pack(value[self.free], like[self.free])

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value = like.copy()
        value[self.free] = self.kind.unpack(vector, like[self.free])
        return value

    def places(self, like: Floats) -> Array:
        return _numbered(like)[self.free].ravel()[self.kind.places(like[self.free])]

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return self.kind.pull(slopes[self.free], value[self.free], like[self.free])

    def count(self, value: Floats) -> int:
        return self.kind.count(value[self.free])

    def movable(self, value: Floats) -> NDArray[np.bool_]:
        return self.kind.movable(value[self.free])

    def log_prior(self, value: Floats, pseudocount: Any = 1.0) -> float:
        own = np.broadcast_to(pseudocount, value.shape)
        return self.kind.log_prior(value[self.free], own[self.free])

    def on_edge(self, value: Floats) -> NDArray[np.bool_]:
        return self.kind.on_edge(value)


def wrapped(angles: Floats) -> Floats:
    return (angles + np.pi) % (2 * np.pi) - np.pi


def _numbered(like: Floats) -> Array:
    return np.arange(like.size).reshape(like.shape)


def _lower_places(like: Floats) -> Array:
    return _numbered(like)[..., np.tri(like.shape[-1], dtype=bool)].ravel()


def _deviations(covariances: Floats) -> Floats:
    return np.sqrt(np.einsum("...ii->...i", covariances))


REAL, ANGLE, POSITIVE, PROBABILITY = Constraint(), Angle(), Positive(), Probability()
FRACTION, SIMPLEX, COVARIANCE = Fraction(), Simplex(), Covariance()
KINDS = {
    "real": REAL,
    "angle": ANGLE,
    "positive": POSITIVE,
    "probability": PROBABILITY,
    "simplex": SIMPLEX,
    "covariance": COVARIANCE,
}
