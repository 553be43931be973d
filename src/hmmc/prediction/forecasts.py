"""What a model expects to see next: forecasts, and residuals against them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native import engine
from hmmc.arrays import Floats, float_array, read_only, require, whole_number
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.emissions import Emissions
from hmmc.errors import BadObservationError
from hmmc.inference.chain import Chain
from hmmc.transitions import Moves

MAX_HORIZON = 10**7
MAX_FORECAST_PROBS = 2**30


class Forecast:
    """The distribution of each coming step, the next one first.

    For many sequences, every result has one more axis in front, with an entry for each.

    Attributes:
        probs: (horizon, N): the probability of each state.
    """

    def __init__(self, probs: Floats, emissions: Emissions) -> None:
        self.probs = read_only(probs)
        self._emissions = emissions

    @cached_property
    def mean(self) -> Floats:
        """(horizon,) or (horizon, D): the expected observation; NaN where there is none."""
        return self._unflatten(self._emissions._blended_mean(self._rows))

    def quantile(self, q: ArrayLike) -> Floats:
        """The least value of each feature whose cumulative probability reaches `q`.

        In the shape of `mean`. A list of levels adds an axis in front.
        """
        levels = float_array("q", q, 0, 1)
        listed = levels.reshape(-1)
        require("q", listed, (listed > 0) & (listed < 1), "must be above 0 and below 1")
        found = [self._unflatten(self._emissions._blended_quantile(self._rows, p)) for p in listed]
        return np.stack(found) if levels.ndim else found[0]

    @property
    def _rows(self) -> Floats:
        return self.probs.reshape(-1, self.probs.shape[-1])

    def _unflatten(self, values: Floats) -> Floats:
        return values.reshape(*self.probs.shape[:-1], *values.shape[1:])

    def __repr__(self) -> str:
        return f"Forecast(horizon={self.probs.shape[-2]}, n_states={self.probs.shape[-1]})"


def forecast_from(
    chain: Chain, belief: Floats, horizon: int, *, filtered: bool = False
) -> Forecast:
    """From `belief`, (N,) or one row a sequence: the states' probabilities at the first step
    of the forecast or, if `filtered`, at the step before it."""
    horizon = whole_number("horizon", horizon, 1, MAX_HORIZON)
    if horizon * belief.size > MAX_FORECAST_PROBS:
        raise ValueError(f"a forecast holds at most {MAX_FORECAST_PROBS:,} probabilities")
    probs = np.empty((*belief.shape[:-1], horizon, chain.n_own))
    incoming = _incoming(chain.moves)
    for step in range(horizon):
        if step or filtered:
            belief = (incoming @ belief.T).T
        totals = belief.sum(axis=-1, keepdims=True)
        if not totals.all():
            raise ValueError(
                f"no path goes on for {step + 1} more step(s): every move has weight 0"
            )
        belief = belief / totals
        probs[..., step, :] = chain.folded(belief)
    return Forecast(probs, chain.emissions)


def _incoming(moves: Moves) -> Any:
    matrix: Any = moves.matrix(moves.weights)
    return matrix.T if moves.sparse_kind is None else matrix.tocsr().T


def last_beliefs(
    chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None
) -> Floats:
    """The filtered probabilities at the end: (N,), or a row for each of many sequences."""
    ends = sequences.bounds[1:] - 1
    beliefs = np.empty((len(ends), chain.n_states))
    for rows, probs in _in_chunks(chain, engine.FILTER, sequences, encoded, threads):
        which = slice(*np.searchsorted(ends, [rows.start, rows.stop]))
        beliefs[which] = probs[ends[which] - rows.start]
    return beliefs[0] if sequences.lengths is None else beliefs


def residuals(chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None) -> Floats:
    """(T, D): normal scores of each feature, given the rows before its own."""
    values, byte_values = encoded
    scores = np.empty(0)
    for rows, probs in _in_chunks(chain, engine.PREDICT, sequences, encoded, threads):
        x = values[rows].astype(np.float64) if byte_values is None else byte_values[values[rows]]
        found = chain.emissions._residuals(probs, x.reshape(len(x), -1))
        if not rows.start:
            scores = np.empty((len(values), found.shape[1]))
        scores[rows] = found
    return scores


def _in_chunks(
    chain: Chain, algorithm: int, sequences: Sequences, encoded: Encoded, threads: int | None
) -> Iterator[tuple[slice, Floats]]:
    """Filtered probabilities of the states, or predicted ones of the emissions' columns."""
    by_column = algorithm == engine.PREDICT
    width = chain.n_columns if by_column else chain.n_states
    chunks = chain.chunks(algorithm, sequences, encoded, threads)
    try:
        for chunk in chunks:
            probs = np.empty((chunk.rows.stop - chunk.rows.start, width))
            chunks.run(chunk, probs=probs, by_column=by_column)
            yield chunk.rows, probs
    except (BadObservationError, BadRowError) as error:
        raise chain._refusal(error, sequences) from None
