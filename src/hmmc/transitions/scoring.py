"""The M-step for a kind that gives only its matrices: one step of Fisher scoring.

With d the slope of a move's log probability in the free parameters, found by differences, three
sums over the steps add across chunks and batches: the gradient, sum(pairs d); the information,
sum(n p d d'), where n counts the moves out of that row; and the spread, sum(n d d'), which says how
far a step would move the log probabilities.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import Constraint

MOST_PARAMETERS = 2000
BLOCK = 2**20  # Slopes held at a time.
PROBE_ROWS = 64
NUDGE = 1e-4  # What a difference should change the log probabilities by.
LONGEST = 2.0  # The most that a step may change them by, as a root mean square.
RIDGE = 1e-11

type Values = dict[str, Floats]


class Scoring:
    """`tables(values, rows)` gives the matrices, with some parameters changed."""

    def __init__(
        self,
        values: Values,
        free: Mapping[str, Constraint],
        tables: Callable[[Values, Floats], Floats],
    ) -> None:
        self.values, self.free, self.tables = values, free, tables
        parts = [kind.pack(values[name], values[name]) for name, kind in free.items()]
        self.vector, self.cuts = np.concatenate(parts), np.cumsum(list(map(len, parts)))[:-1]
        self.size = len(self.vector)
        if self.size > MOST_PARAMETERS:
            raise ValueError(
                f"a kind of your own is fitted with at most {MOST_PARAMETERS:,} parameters, "
                f"not {self.size:,}"
            )

    def _moved(self, shift: Floats) -> Values:
        parts = zip(self.free.items(), np.split(self.vector + shift, self.cuts), strict=True)
        return {name: kind.unpack(part, self.values[name]) for (name, kind), part in parts}

    def _change(self, shift: Floats, rows: Floats) -> Floats:
        """In the log probabilities, from a shift back to a shift forward. 0 for a move of 0."""
        after, before = (self.tables(self._moved(own), rows) for own in (shift, -shift))
        is_possible = (after > 0) & (before > 0)
        return np.log(np.divide(after, before, out=np.ones(after.shape), where=is_possible))

    def _nudge(self, axis: Floats, rows: Floats) -> float:
        """A length of difference that suits the units of one parameter."""
        size = NUDGE
        for _ in range(5):
            change = np.abs(self._change(size * axis, rows)).max()
            if not change or NUDGE / 100 < change < NUDGE * 10 or (change < NUDGE and size == 1):
                break
            size = min(size * NUDGE / change, 1.0)
        return size

    def sums(self, rows: Array, pairs: Floats) -> Floats:
        """The number of moves, the gradient, the information and the spread, flat."""
        totals = pairs.sum(axis=-1, keepdims=True)
        moved = np.flatnonzero(totals.reshape(len(rows), -1).any(axis=1))
        gradient, squares = np.zeros(self.size), np.zeros((2, self.size, self.size))
        if len(moved) and self.size:
            probe = rows[moved[:: 1 + len(moved) // PROBE_ROWS]]
            shifts = np.diag([self._nudge(axis, probe) for axis in np.eye(self.size)])
            stride = 1 + BLOCK // (self.size * pairs[0].size)
            for first in range(0, len(moved), stride):
                own = moved[first : first + stride]
                slopes = np.array([self._change(shift, rows[own]).ravel() for shift in shifts])
                slopes /= 2 * shifts.diagonal()[:, None]
                gradient += slopes @ pairs[own].ravel()
                probs = self.tables({}, rows[own])
                for square, shares in zip(squares, (probs, np.sign(probs)), strict=True):
                    square += (slopes * (totals[own] * shares).ravel()) @ slopes.T
        return np.concatenate([[pairs.shape[-1] * totals.sum()], gradient, squares.ravel()])

    def _prior(self, shift: Floats, pseudocount: Any) -> float:
        moved = self._moved(shift)
        return sum(kind.log_prior(moved[name], pseudocount) for name, kind in self.free.items())

    def steps(self, sums: Floats, pseudocount: Any) -> Iterator[Values]:
        """Ever shorter, from the sums of all the data."""
        size = self.size
        gradient = sums[1 : 1 + size].copy()
        information, spread = sums[1 + size :].reshape(2, size, size).copy()
        for k, axis in enumerate(1e-3 * np.eye(size) if np.any(pseudocount) else ()):
            below, here, above = (self._prior(sign * axis, pseudocount) for sign in (-1, 0, 1))
            gradient[k] += (above - below) / 2e-3
            information[k, k] += (2 * here - above - below) / 1e-6
        units = np.sqrt(spread.diagonal() + information.diagonal())
        units[units == 0] = 1
        scaled = information / np.outer(units, units) + RIDGE * np.eye(size)
        step = np.linalg.solve(scaled, gradient / units) / units
        change = np.sqrt(max(float(step @ spread @ step), 0) / max(float(sums[0]), 1e-300))
        step *= LONGEST / max(change, LONGEST)
        return (self._moved(step / 4**k) for k in range(7))
