"""Entries of a part that a fit holds, and parts that all states share.

Both only narrow a part's kind, so the count of parameters and the standard errors follow. An M-step
knows nothing of them: its result is projected on to them. Where that is not the best that they
allow, `ascend` finishes the fit.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import Constraint, Covariance, Entries, Positive, Shared, Simplex, Triangle

PATH = re.compile(r"(?P<part>.+?)(?P<index>(\[[^\[\]]*\])+)")
SLICE = re.compile(r"(-?\d+)?:(-?\d+)?")


class Path(NamedTuple):
    """As in "emissions.means[0, 1]". The items are still text."""

    text: str
    part: str
    items: tuple[str, ...]

    @classmethod
    def read(cls, text: str) -> Path:
        if not (found := PATH.fullmatch(text.strip())):
            return cls(text, text, ())
        items = found["index"][1:-1].replace("][", ",").split(",")
        return cls(text, found["part"], tuple(item.strip() for item in items))

    def mask(self, shape: tuple[int, ...], names: Sequence[Sequence[Hashable]]) -> Array:
        """`names` has what the places along each of the first axes may also be called."""
        if len(self.items) > len(shape):
            raise ValueError(f"fixed names {self.text!r}, but {self.part} has shape {shape}")
        names = [*names, *[()] * len(shape)]
        index = tuple(map(self._place, self.items, shape, names, strict=False))
        mask = np.zeros(shape, bool)
        mask[index] = True
        if not mask.any():
            raise ValueError(f"fixed names {self.text!r}, which is empty: the shape is {shape}")
        return mask

    def _place(self, item: str, size: int, names: Sequence[Hashable]) -> int | slice:
        if ends := SLICE.fullmatch(item):
            return slice(*(end and int(end) for end in ends.groups()))
        if re.fullmatch(r"-?\d+", item) and -size <= int(item) < size:
            return int(item)
        known = list(map(str, names)) if len(names) == size else []
        if (name := item.strip("'\"")) in known:
            return known.index(name)
        others = f", or one of {known}" if known else ""
        raise ValueError(
            f"fixed names {self.text!r}, but {item!r} must be from 0 to {size - 1}{others}"
        )


class Restriction(NamedTuple):
    """Of one part."""

    held: Array | None = None  # In the shape of its values.
    is_tied: bool = False

    def narrowed(self, name: str, kind: Constraint, value: Floats) -> Restricted:
        held = np.zeros(value.shape, bool) if self.held is None else self.held
        if self.is_tied:
            held = np.broadcast_to(held.any(axis=0), held.shape)
        if isinstance(kind, Entries) and isinstance(kind.kind, Simplex):
            held, kind = (held.T | ~kind.free.T).T, kind.kind
        if isinstance(kind, Simplex):
            return HeldShares(kind, held, self.is_tied)
        if isinstance(kind.kind if isinstance(kind, Shared) else kind, Covariance):
            held = held | held.swapaxes(-1, -2)
            if (held.any(axis=(-1, -2)) != held.all(axis=(-1, -2))).any():
                kind = Shared(Triangle(), *kind.axes) if isinstance(kind, Shared) else Triangle()
        if isinstance(kind, Shared):
            axes = tuple(axis for axis in kind.axes if axis < held.ndim)
            held = np.broadcast_to(held.any(axis=axes, keepdims=True), held.shape)
        n_axes = 1
        if name.startswith("transitions.") and value.ndim > 1:  # Then all moves share one value.
            n_axes = kind.free.ndim if isinstance(kind, Entries) else 2
        return Restricted(kind, held, n_axes * self.is_tied)


class Restricted(Constraint):
    """Another kind, less the coordinates of `held` entries, with one value over the first axes."""

    def __init__(self, kind: Constraint, held: Array, n_tied_axes: int) -> None:
        self.kind, self.held, self.n_tied_axes = kind, held, n_tied_axes
        self.reach, self.takes_counts, self.period = kind.reach, kind.takes_counts, kind.period

    def _groups(self, like: Floats) -> tuple[Array, Array, Array]:
        """Which of the other kind's coordinates are free; ours for each; and each one's first."""
        places = self.kind.places(like)
        is_free = ~self.held.ravel()[places]
        shared = places[is_free] % int(np.prod(like.shape[self.n_tied_axes :]))
        _, firsts, groups = np.unique(shared, return_index=True, return_inverse=True)
        return is_free, groups, np.flatnonzero(is_free)[firsts]

    def places(self, like: Floats) -> Array:
        return self.kind.places(like)[self._groups(like)[2]]

    def pack(self, value: Floats, like: Floats) -> Floats:
        return self.kind.pack(value, like)[self._groups(like)[2]]

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        (is_free, groups, _), whole = self._groups(like), self.kind.pack(like, like).copy()
        whole[is_free] = vector[groups]
        return np.where(self.held, like, self.kind.unpack(whole, like))

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        is_free, groups, firsts = self._groups(like)
        return np.bincount(groups, self.kind.pull(slopes, value, like)[is_free], len(firsts))

    def movable(self, value: Floats) -> Array:
        return self.kind.movable(value)[self._groups(value)[2]]

    def log_prior(self, value: Floats, pseudocount: Any = 1.0) -> float:
        return self.kind.log_prior(value, pseudocount)

    def on_edge(self, value: Floats) -> Array:
        return self.kind.on_edge(value) & ~self.held

    def projected(self, new: Floats, old: Floats, weights: Floats | None) -> Floats:
        """A value that it allows, near `new`. `weights` say how much each state counts in a tie."""
        if self.n_tied_axes:
            new = self._pooled(new, weights)
        found = np.where(self.held, old, new) if self.held.any() else new
        if isinstance(self.kind, Positive) and (found < 0).any():  # A diagonal that must follow.
            return self.unpack(self.pack(found, found), found)
        if isinstance(getattr(self.kind, "kind", self.kind), Triangle):
            while np.linalg.eigvalsh(found).min() <= 0 and (found != old).any():
                found = old + (found - old) / 4
        return found

    def _pooled(self, value: Floats, weights: Floats | None) -> Floats:
        """Structural entries, such as a rate of 0, stay as they are."""
        varies = np.zeros(value.size, bool)
        varies[self.kind.places(value)] = True
        rows = value.reshape(-1, int(np.prod(value.shape[self.n_tied_axes :])))
        varies = varies.reshape(rows.shape) | isinstance(self.kind, Covariance | Triangle | Shared)
        shares = varies * 1.0
        if weights is not None and len(weights) == len(rows):
            shares *= weights[:, None] + 1e-100
        anchor = rows[
            shares.argmax(axis=0), np.arange(rows.shape[1])
        ]  # Equal rows keep their bits.
        with np.errstate(invalid="ignore"):
            gaps = np.where(varies, rows - anchor, 0)
        if self.kind.period:
            gaps = (gaps + self.kind.period / 2) % self.kind.period - self.kind.period / 2
        mean = anchor + (shares * gaps).sum(axis=0) / shares.sum(axis=0).clip(1e-300)
        return np.where(varies, mean, rows).reshape(value.shape)

    @property
    def held_rows(self) -> tuple[bool, ...] | None:
        """Which states it holds, if it holds each wholly or not at all, and shares nothing."""
        rows = self.held.reshape(len(self.held), -1)
        is_by_state = (rows == rows[:, :1]).all() and not isinstance(self.kind, Shared)
        return tuple(rows[:, 0].tolist()) if is_by_state and not self.n_tied_axes else None

    def is_exact(self) -> bool:
        """Whether the projection of a part's own M-step is the best that it allows."""
        return not self.n_tied_axes and self.takes_counts


class HeldShares(Restricted):
    """Distributions. The entries that are not held share what is left."""

    kind: Simplex

    def __init__(self, kind: Simplex, held: Array, is_tied: bool) -> None:
        super().__init__(kind, held, int(is_tied))

    def _open(self, value: Floats) -> Floats:
        return np.where(self.held, 0.0, value)

    def _filled(self, shares: Floats, like: Floats) -> Floats:
        left = self.kind.row_sums(self._open(like))
        return np.where(self.held, like, shares * (left / self.kind.row_sums(shares).clip(1e-300)))

    def _one(self, value: Floats) -> Floats:
        return value[:1] if self.n_tied_axes else value

    def pack(self, value: Floats, like: Floats) -> Floats:
        return self.kind.pack(self._one(value), self._one(self._open(like)))

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        shares = self.kind.unpack(vector, self._one(self._open(like)))
        return self._filled(np.broadcast_to(shares, like.shape), like)

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        slopes = slopes.sum(axis=0, keepdims=True) if self.n_tied_axes else slopes
        return self.kind.pull(slopes, self._one(self._open(value)), self._one(self._open(like)))

    def count(self, value: Floats) -> int:
        is_open = np.sign(self._one(self._open(value)))
        return round(float((is_open - is_open / self.kind.row_sums(is_open).clip(1)).sum()))

    def movable(self, value: Floats) -> Array:
        return self.kind.movable(self._one(self._open(value)))

    def projected(self, new: Floats, old: Floats, weights: Floats | None) -> Floats:
        if self.n_tied_axes:
            if ((new > 0) != (new[:1] > 0)).any():
                raise ValueError("tied names probabilities whose zeros differ from state to state")
            new = self._pooled(new, weights)
        return self._filled(self._open(new), old) if self.held.any() else new
