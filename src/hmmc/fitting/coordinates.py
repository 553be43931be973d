"""What fitting asks of a candidate, and its free parameters as one unconstrained vector."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import Constraint


class Parameters(Protocol):
    """One setting of the parameters of any kind of model: valid, and never changed.

    It may also have `slopes(statistics)`, the log likelihood's derivative in each of its values, or
    None; and `has_exact_steps = False`, if its `updates` do not lead to a maximum.
    """

    @property
    def is_declared(self) -> bool:
        """Whether `constraints` has everything that is learned. A user's family may not say."""

    def values(self) -> dict[str, Floats]:
        """Every part, free or not, named as in `fixed`."""

    def constraints(self) -> dict[str, Constraint]:
        """The kind of each free part."""

    def with_values(self, values: Mapping[str, Floats]) -> Self: ...

    def updates(self, statistics: Any, /) -> Iterable[Self]:
        """Bolder steps to try first, if there are any, and then the M-step."""

    def log_prior(self) -> float: ...

    def model(self) -> Any:
        """The public model."""

    def shaped(self, name: str, values: Floats) -> Any:
        """One number for each entry of a part, in the form that the model gives that part."""


class Coordinates[P: Parameters]:
    """Laid out for `origin`, and good for any candidate with the same structural zeros."""

    def __init__(self, origin: P) -> None:
        self.origin, self.like, self.kinds = origin, origin.values(), origin.constraints()
        parts = self._parts(self.like)
        self.vector = np.concatenate([np.empty(0), *parts])
        self.sizes = list(map(len, parts))

    def _parts(self, values: dict[str, Floats]) -> list[Floats]:
        return [kind.pack(values[name], self.like[name]) for name, kind in self.kinds.items()]

    def of(self, candidate: P) -> Floats:
        return np.concatenate([np.empty(0), *self._parts(candidate.values())])

    def at(self, vector: Floats) -> P:
        values, first = {}, 0
        for (name, kind), size in zip(self.kinds.items(), self.sizes, strict=True):
            values[name] = kind.unpack(vector[first : first + size], self.like[name])
            first += size
        return self.origin.with_values(values)

    def reaches(self) -> Floats:
        """How far acceleration may move each coordinate at once."""
        return np.array([kind.reach for kind in self.kinds.values()]).repeat(self.sizes)

    def movable(self) -> Array:
        """The coordinates that are off the boundary, and independent of each other."""
        each = [kind.movable(self.like[name]) for name, kind in self.kinds.items()]
        return np.flatnonzero(np.concatenate([np.empty(0), *each]))

    def pulled(self, slopes: Mapping[str, Floats], candidate: P) -> Floats:
        """The gradient at a candidate, from the slopes in its values."""
        values = candidate.values()
        each = [kind.pull(slopes[k], values[k], self.like[k]) for k, kind in self.kinds.items()]
        return np.concatenate([np.empty(0), *each])
