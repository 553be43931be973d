"""Finds the rows that a model does not expect, which a sample or a clustering would overlook.

A row's surprise is how far its log density falls below what is typical of the states that suit
it. It averages 0. A burst or a wild value makes it large, and a stuck reading negative.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions import Emissions
from hmmc.fitting.densities import log_densities

WINDOW = 256  # Consecutive rows in a sample.
MOST_WINDOWS = 16  # Of each kind, that join a sample.
BLOCK = 2**15  # Scores at a time.
NOTABLE = 12.0  # Nats: a surprise that a state of its own might repay.
DRIFT = 0.25  # Nats a row that a stretch must keep up.
MOST_SURPRISE = 1e100


class Surprise:
    """Learns what is typical from `rows`, which are (T, D) and encoded."""

    def __init__(self, family: Emissions, n_states: int, rows: Floats, is_flat: bool) -> None:
        self.family, self.n_states, self.is_flat = family, n_states, is_flat
        sums, sizes = np.zeros(n_states), np.full(n_states, 1e-9)
        for scores, shares in self._blocks(rows):
            sums += np.einsum("kt,kt->k", scores, shares)
            sizes += shares.sum(axis=1)
        self.typical = (sums + 1e-9 * sums.sum() / sizes.sum()) / sizes
        self.of_sample = self.of(rows)

    def of(self, rows: Floats) -> Floats:
        each = self._blocks(rows)
        return np.concatenate([self.typical @ w - np.einsum("kt,kt->t", s, w) for s, w in each])

    def _blocks(self, rows: Floats) -> Iterator[tuple[Floats, Floats]]:
        """(N, T): the log densities, and each state's share of each row. A gap has no shares."""
        size = max(BLOCK // self.n_states, 1)
        for first in range(0, len(rows), size):
            found = log_densities(
                self.family, self.n_states, rows[first : first + size], self.is_flat
            )
            scores = np.maximum(found.T, -MOST_SURPRISE, order="C")
            shares = np.exp(np.maximum(scores - scores.max(axis=0), -700))
            shares *= (shares > 1e-300) * (scores.any(axis=0) / shares.sum(axis=0))
            yield scores, shares


def unusual_groups(surprises: Floats) -> list[Array]:
    """Rows that might be a state: the wildest, all that are wild, and the oddest stretches."""
    top = surprises.max()
    groups = [np.flatnonzero(surprises > least) for least in (top / 2, NOTABLE) if top > NOTABLE]
    for side in (surprises.clip(max=NOTABLE / 2) - DRIFT, -surprises - DRIFT):
        sums = np.concatenate([[0], side.cumsum()])
        rises = sums - np.minimum.accumulate(sums)
        stop = int(rises.argmax())
        if rises[stop] > NOTABLE:
            groups.append(np.arange(sums[:stop].argmin(), stop))
    return list({rows.tobytes(): rows for rows in groups}.values())


class Windows(NamedTuple):
    """Stretches of up to WINDOW rows of one sequence, each with its summed surprise."""

    firsts: Array
    sums: Floats

    def extremes(self) -> Windows:
        """Only the most and the least surprising, in that order."""
        order = np.lexsort((self.firsts, -self.sums))
        if len(order) > 2 * MOST_WINDOWS:
            order = np.concatenate([order[:MOST_WINDOWS], order[-MOST_WINDOWS:]])
        return Windows(self.firsts[order], self.sums[order])

    def joined(self, other: Windows) -> Windows:
        return Windows(*map(np.concatenate, zip(self, other, strict=True))).extremes()

    def beyond(self, usual: Floats) -> Array:
        """The first rows of those that lie well outside a sample's sums, `usual`."""
        low, high = min(usual.min(), 0), max(usual.max(), 0)
        margin = NOTABLE + 0.3 * min(high, -low)
        return self.firsts[(self.sums > high + margin) | (self.sums < low - margin)]


def window_starts(bounds: Array, first: int, stop: int) -> Array:
    """Where windows begin among these rows: every WINDOW rows of each sequence."""
    inner = bounds[bounds.searchsorted(first, "right") - 1 : bounds.searchsorted(stop)]
    begins = np.maximum(inner, first + (inner - first) % WINDOW)
    counts = (-((begins - np.append(inner[1:], stop)) // WINDOW)).clip(0)
    steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(begins, counts) + WINDOW * steps
