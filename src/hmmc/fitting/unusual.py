"""Finds the rows that a model does not expect, which a sample or a clustering would overlook.

A row's surprise is how far its log density, in its likeliest state, falls below what is typical of
that state. It averages 0. A burst or a wild value makes it large, and a stuck reading negative.
"""

from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions import Emissions
from hmmc.emissions.estimation import state_means
from hmmc.fitting.densities import log_densities

WINDOW = 256  # Consecutive rows in a sample.
MOST_WINDOWS = 16  # Of each kind, that join a sample.
BLOCK = 2**17  # Scores at a time.
NOTABLE = 12.0  # Nats: a surprise that a state of its own might repay.
DRIFT = 0.25  # Nats a row that a stretch must keep up.
MOST_SURPRISE = 1e100


class Surprise:
    """Learns what is typical from `rows`, which are (T, D) and encoded."""

    def __init__(self, family: Emissions, n_states: int, rows: Floats, is_flat: bool) -> None:
        self.family, self.n_states, self.is_flat = family, n_states, is_flat
        states, scores = self._best(rows)
        seen = ~np.isnan(rows).all(axis=1)
        self.typical = state_means(np.where(seen, scores, np.nan)[:, None], states, n_states)[:, 0]
        self.of_sample = self._from(states, scores)

    def of(self, rows: Floats) -> Floats:
        return self._from(*self._best(rows))

    def _from(self, states: Array, scores: Floats) -> Floats:
        return np.where(scores == 0, 0, self.typical[states] - scores)

    def _best(self, rows: Floats) -> tuple[Array, Floats]:
        states, best = np.empty(len(rows), np.intp), np.empty(len(rows))
        size = max(BLOCK // self.n_states, 1)
        for first in range(0, len(rows), size):
            block = slice(first, first + size)
            scores = log_densities(self.family, self.n_states, rows[block], self.is_flat)
            own = scores.argmax(axis=1, out=states[block])
            best[block] = scores.ravel()[own + np.arange(0, scores.size, self.n_states)]
        return states, np.maximum(best, -MOST_SURPRISE)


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
