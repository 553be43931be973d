"""What the E-step gives the M-step."""

from typing import NamedTuple

import numpy as np

from hmmc.arrays import Floats, read_only

NOTHING = read_only(np.empty(0))


class Counts(NamedTuple):
    """Expected counts over the joint states and their moves. All of them add across data."""

    start: Floats
    moves: Floats
    occupancy: Floats
    statistics: list[Floats]  # One array for each of the emissions' factors.
    log_likelihoods: Floats  # One for each sequence.
    move_statistics: Floats = NOTHING  # What else the transitions need, in their own layout.

    def plus(self, other: Counts, keep: float = 1.0) -> Counts:
        """`keep` times these counts, and all of `other`'s, whose `log_likelihoods` it takes."""
        return Counts(
            _sum(keep * self.start, other.start),
            _sum(keep * self.moves, other.moves),
            _sum(keep * self.occupancy, other.occupancy),
            [keep * a + b for a, b in zip(self.statistics, other.statistics, strict=True)],
            other.log_likelihoods,
            _sum(keep * self.move_statistics, other.move_statistics),
        )

    def times(self, weight: float) -> Counts:
        """The counts of the same data, with this weight."""
        return Counts(
            weight * self.start,
            weight * self.moves,
            weight * self.occupancy,
            [weight * sums for sums in self.statistics],
            self.log_likelihoods,
            weight * self.move_statistics,
        )


def _sum(a: Floats, b: Floats) -> Floats:
    """Stays without a bound take as many ages as the data needs, and older ages come last."""
    if len(a) == len(b):
        return a + b
    size = max(len(a), len(b))
    return np.pad(a, (0, size - len(a))) + np.pad(b, (0, size - len(b)))
