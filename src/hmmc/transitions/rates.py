"""Transitions in continuous time: after a time t, the matrix is the exponential of t * rates."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.linalg import expm

from hmmc._native.engine import MAX_RATE_STATES
from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape
from hmmc.constraints import LEAST, Constraint, Positive
from hmmc.counts import NOTHING, Counts
from hmmc.data import BadRowError
from hmmc.data.inputs import Inputs, read_columns, require_inputs
from hmmc.emissions.estimation import ratios
from hmmc.transitions.base import (
    Learning,
    Source,
    Transitions,
    Values,
    along_every_axis,
    part_ways,
    visit_of,
)
from hmmc.transitions.by_name import ByName
from hmmc.transitions.joint import Joint, Shape
from hmmc.transitions.matrix import Matrix
from hmmc.transitions.moves import Moves
from hmmc.transitions.stationary import long_run_shares
from hmmc.transitions.stationary_start import require_irreducible, stationary_start
from hmmc.transitions.times import clock_of, read_unit, seconds_in
from hmmc.value import given

RATES = "transitions.rates"
MOST_RATE = 1e100


class Rates(Positive):
    """Positive numbers that acceleration must not take near 0, from where EM is slow to return."""

    reach = 2.5
    most_log = 200.0


def with_diagonal(rates: Floats, like: Floats) -> Floats:
    """Rates whose diagonal is 0, in the form of `like`."""
    return generator_of(rates) if like.diagonal().any() else rates


def generator_of(rates: Floats) -> Floats:
    """Rates whose diagonal is 0, with minus each row's sum there."""
    return rates - np.diag(rates.sum(axis=1))


class RateTransitions(ByName):
    """A chain in continuous time, seen at any times. Without `rates` it is a template for `fit`.

    Args:
        rates: (N, N): the rate of each move, with row = from. The diagonal is 0, or minus the sum
            of its row. A fit keeps the zeros.
        column: The name or position of the input that holds each row's time. Times within a
            sequence must not fall, and may be equal.
        unit: For times that are datetimes or timedeltas: what the rates are per, such as "1D",
            "6h" or "365.25D".
        exact: Absorbing states, by number or name, whose entry is seen when it happens, such as a
            death. That row then has the density of the entry, in place of its probability.
        allowed: For a template: (N, N), which moves may happen. By default all but those out of an
            exact state.
    """

    constraints: ClassVar = {"rates": "positive"}
    rates: Floats
    column: int | str
    unit: str | None
    exact: tuple[Hashable, ...]
    allowed: Array | None
    _reads_earlier = _has_plain_sums = True
    _states: tuple[Hashable, ...] = ()  # The names that `exact` may use.
    _typical_gap = 1.0

    def __init__(
        self,
        rates: ArrayLike | None = None,
        *,
        column: int | str = 0,
        unit: Any = None,
        exact: Any = (),
        allowed: ArrayLike | None = None,
    ) -> None:
        if rates is not None and allowed is not None:
            raise TypeError("allowed= is for a template: a rate of 0 forbids a move")
        columns = read_columns([column], 1)
        assert columns is not None
        listed = [exact] if np.isscalar(exact) else exact
        self._set(exact=tuple(k.item() if isinstance(k, np.generic) else k for k in listed))
        self._set(column=columns[0], columns=columns, unit=read_unit(unit))
        rates, allowed = self._unlabelled(rates=rates, allowed=allowed)
        self._set(rates=None if rates is None else _read_rates(rates), allowed=None)
        if allowed is not None:
            self._set(allowed=read_only(_read_square("allowed", allowed) > 0))
        square = self.allowed if rates is None else self.rates
        self._set(n_states=None if square is None else len(square))
        if rates is not None and all(type(state) is int for state in self.exact):
            self._require_absorbing(is_final=False)

    def _arguments(self) -> dict[str, Any]:
        options = {"column": self.column or None, "unit": self.unit, "exact": self.exact or None}
        return given(rates=self.rates, **options, allowed=self.allowed)

    @property
    def is_template(self) -> bool:
        return self.rates is None

    @property
    def _leaving(self) -> Floats:
        """The rates, with a diagonal of 0."""
        return self.rates.clip(0)

    def _place_of(self, state: Hashable, n_states: int) -> int | None:
        """As in `reorder`, a number from 0 to N - 1 is a place, even if names are numbers too."""
        if type(state) is int and 0 <= state < n_states:
            return state
        return self._states.index(state) if state in self._states else None

    def _is_exact(self, n_states: int) -> Array:
        places = {self._place_of(state, n_states) for state in self.exact}
        return np.array([state in places for state in range(n_states)])

    def _require_absorbing(self, is_final: bool) -> None:
        for state in self.exact:
            place = self._place_of(state, len(self.rates))
            if place is None and is_final:
                raise ValueError(f"exact lists {state!r}, which is not one of the states")
            if place is not None and self._leaving[place].any():
                raise ValueError(f"exact lists state {state!r}, which is not absorbing")

    def matrices(self, rows: Floats) -> Floats:
        """(k, N, N): the probabilities of the moves over each of k lengths of time."""
        gaps, places = np.unique(np.ravel(rows), return_inverse=True)
        generator = generator_of(self._leaving)
        # Squaring by hand keeps each row a distribution, however long the gap.
        halvings = np.frexp(gaps * -generator.min())[1].clip(0)
        tables = expm(np.ldexp(gaps, -halvings)[:, None, None] * generator).clip(0)
        for done in range(halvings.max(initial=0)):
            squared = np.linalg.matrix_power(tables[halvings > done], 2)
            tables[halvings > done] = squared / squared.sum(axis=-1, keepdims=True)
        return np.asarray(tables[places])

    def at(self, inputs: Any) -> Floats:
        """(T, N, N): the matrix of the move into each row of times. The first is the identity.

        `matrices(lengths)` takes lengths of time in place of times.
        """
        return super().at(inputs)

    def _rows_at(self, inputs: Inputs) -> Array:
        return np.nan_to_num(self._move_inputs(inputs, np.arange(len(inputs.table)) > 0))

    def permuted(self, order: Array) -> Self:
        n, new_places = len(order), np.argsort(order).tolist()
        exact = [new_places[k] if type(k) is int and 0 <= k < n else k for k in self.exact]
        states = self._states and tuple(self._states[k] for k in order)
        rates = along_every_axis(self._leaving, order)
        return self._with(rates=rates, exact=tuple(exact), _states=states)

    def _in_model(self, shape: Shape, states: tuple[Hashable, ...] | None) -> Transitions:
        if len(shape) > 2:
            raise TypeError("RateTransitions depend on one state, so they have no higher order")
        placed = super()._in_model(shape, states)
        assert isinstance(placed, RateTransitions)
        placed = placed._with(_states=states or ())
        if placed._is_blank:
            placed = placed._with(rates=placed._leaving * ~placed._is_exact(shape[0])[:, None])
        placed._require_absorbing(is_final=True)
        return placed

    def _as_changes(self, n_states: int) -> Moves:
        raise TypeError("RateTransitions say how long a state stays, so they take no durations")

    def _unobserved(self) -> Self:
        return self._with(exact=())

    def _staying(self) -> Floats:
        return np.asarray(1 / (1 + self._leaving_rates()))

    def _leaving_rates(self) -> Floats:
        return np.asarray(self._leaving.sum(axis=1))

    def _uniformized(self) -> Moves:
        """A matrix with the same long run."""
        leaving = self._leaving / (2 * self._leaving.sum(axis=1).max() or 1)
        return Moves(len(leaving), (leaving + np.diag(1 - leaving.sum(axis=1))).ravel())

    def _long_run(self, start: Floats) -> Floats:
        return long_run_shares(start, self._uniformized())

    def _source(self, shape: Shape, normalized: bool) -> Source:
        parameters = np.append(self._leaving, self._is_exact(shape[0]))
        return "rates", 1, (shape[0], shape[1]), parameters

    def _clock(self, inputs: Inputs | None) -> Floats:
        return clock_of(require_inputs(inputs, "RateTransitions").column(self.column), self.unit)

    def _move_inputs(
        self, inputs: Inputs | None, is_move: Array, earlier: Floats | None = None
    ) -> Array:
        clock = self._clock(inputs)
        whole, rest = (clock - (np.roll(clock, 1, axis=0) if earlier is None else earlier)).T
        gaps = np.where(is_move, (whole + rest) / seconds_in(self.unit), np.nan)
        if (is_bad := gaps < 0).any():
            row = int(is_bad.argmax())
            raise BadRowError(
                row,
                f"its time is {-gaps[row]:g} before the last step's. Sort the rows by time; or if "
                "they hold the gaps between steps, pass their cumulative sum",
            )
        return gaps[:, None]

    def _problem_with(self, row: Array, shape: Shape, normalized: bool) -> str:
        return f"the time since the last step, {row[0, 0]:g}, is too long for these rates"

    def _bound(self, n_states: int, inputs: Inputs | None) -> Transitions:
        """Every allowed rate is the same. `_for_sample` gives them their size."""
        if not self.is_template:
            return self
        names = require_inputs(inputs, "RateTransitions").labels or ()
        column = dict[Any, Any](enumerate(names)).get(self.column, self.column)
        allowed = np.ones((n_states, n_states), bool) if self.allowed is None else self.allowed
        rates = _read_rates(generator_of(allowed * (1 - np.eye(len(allowed)))))
        own = {"column": column, "columns": (column,), "n_states": len(rates)}
        return self._with(rates=rates, allowed=None, _is_blank=True, **own)

    @property
    def _tells_states_apart(self) -> bool:
        if self.is_template:
            return bool(self.exact) or self.allowed is not None
        n = len(self.rates)
        return not self._is_blank or int(np.count_nonzero(self._leaving)) < n * (n - 1)

    def _for_sample(self, rows: Array | None, fixed: frozenset[str]) -> Self:
        assert rows is not None
        gaps = rows[rows > 0]
        own = self._with(_typical_gap=float(np.median(gaps)) if len(gaps) else 1.0)
        if not self._is_blank:
            return own
        return own._with(rates=own._rates_for(np.full(self.rates.shape, 0.3 / len(self.rates))))

    def _rates_for(self, probs: Floats) -> Floats:
        """Those that give about these probabilities over a typical gap."""
        return (self.rates > 0) * probs / self._typical_gap

    def _following(self, states: Array, bounds: Array, rng: np.random.Generator) -> Values:
        if not self._is_blank:
            return {}
        rough = Matrix.even(len(self.rates))._following(states, bounds, rng)
        return {RATES: self._rates_for(rough["transitions"])}

    def _values(self) -> Values:
        return {RATES: self._leaving}

    def _with(self, **values: Any) -> Self:
        """New rates have a diagonal of 0, and take the form of the old."""
        if "rates" in values and self.rates is not None:
            values["rates"] = with_diagonal(values["rates"], self.rates)
        return super()._with(**values)

    def _constraints(self) -> dict[str, Constraint]:
        return {RATES: Rates()}

    def _exposures(self, counts: Counts, is_stationary: bool) -> tuple[Floats, Floats]:
        """The expected jumps (N, N), and the time (N, 1) spent in each state."""
        old = self._leaving
        jumps = counts.move_statistics.reshape(old.shape)
        times = jumps.diagonal()[:, None]
        if is_stationary:  # The slope of the first states' term joins both.
            shares, generator = self._stationary_start(), with_diagonal(old, np.eye(1))
            values = np.linalg.solve(shares * old.max() - generator, counts.start / shares)
            values -= values.min()
            jumps = jumps + old * np.outer(shares, values)
            times = times + (shares * values)[:, None]
        return jumps, times

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values:
        jumps, times = self._exposures(counts, is_stationary)
        return {RATES: ratios(jumps - times * self._leaving, self._leaving)}

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        """Each rate is its expected number of jumps, over the time spent where they begin."""
        old, (jumps, times) = self._leaving, self._exposures(counts, learning.is_stationary)
        new = np.divide(jumps, times, out=old.copy(), where=times > 0)
        new = (old > 0) * new.clip(LEAST / self._typical_gap, MOST_RATE)
        found = {RATES: new}
        return part_ways(self._values(), found) if learning.is_stationary else (found,)

    def _require_stationary_start(self) -> None:
        require_irreducible(self._uniformized())

    def _stationary_start(self) -> Floats:
        return stationary_start(self._uniformized())

    def _one_visit(self, joint: Joint) -> Counts:
        totals = self._leaving.sum(axis=1)
        times = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        sums = self._leaving * times[:, None] + np.diag(times)
        return visit_of(joint, NOTHING, sums.ravel())


def _read_square(name: str, value: Any) -> Floats:
    if (n := len(value) if hasattr(value, "__len__") else 0) > MAX_RATE_STATES:
        raise ValueError(f"RateTransitions takes up to {MAX_RATE_STATES} states, not {n:,}")
    square = float_array(name, value, 2)
    require_shape(name, square, (n, n), "for N x N moves")
    return square


def _read_rates(value: ArrayLike) -> Floats:
    rates = _read_square("rates", value)
    is_diagonal = np.eye(len(rates), dtype=bool)
    is_rate = (rates >= 0) & (rates <= MOST_RATE)
    require("rates", rates, is_diagonal | is_rate, f"must be from 0 to {MOST_RATE:g}")
    totals = rates.sum(axis=1, where=~is_diagonal, keepdims=True)
    is_balanced = (rates == 0) | (np.abs(rates + totals) <= 1e-6 * totals)
    require(
        "rates",
        rates,
        ~is_diagonal | is_balanced,
        "must be 0 or minus the sum of its row: rates are not probabilities",
    )
    return rates
