"""A candidate's free parameters as one unconstrained vector."""

import numpy as np

from hmmc.arrays import Floats
from hmmc.fitting.candidate import Candidate


class Coordinates:
    """Laid out for `origin`, and good for any candidate with the same structural zeros."""

    def __init__(self, origin: Candidate) -> None:
        self.origin, self.like, self.kinds = origin, origin.values(), origin.constraints()
        parts = self._parts(self.like)
        self.vector = np.concatenate([np.empty(0), *parts])
        self.sizes = list(map(len, parts))

    def _parts(self, values: dict[str, Floats]) -> list[Floats]:
        return [kind.pack(values[name], self.like[name]) for name, kind in self.kinds.items()]

    def of(self, candidate: Candidate) -> Floats:
        return np.concatenate([np.empty(0), *self._parts(candidate.values())])

    def at(self, vector: Floats) -> Candidate:
        values, first = {}, 0
        for (name, kind), size in zip(self.kinds.items(), self.sizes, strict=True):
            values[name] = kind.unpack(vector[first : first + size], self.like[name])
            first += size
        return self.origin.with_values(values)

    def reaches(self) -> Floats:
        """How far acceleration may move each coordinate at once."""
        return np.array([kind.reach for kind in self.kinds.values()]).repeat(self.sizes)
