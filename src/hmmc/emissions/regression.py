"""A Gaussian whose mean is linear in its own past and in covariates."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.updates import add_lags, regress
from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape, whole_number
from hmmc.constraints import POSITIVE, REAL, Constraint, Shared
from hmmc.data import BadRowError, Encoded, Table
from hmmc.data.inputs import (
    MOST_INPUTS,
    Columns,
    Context,
    Inputs,
    read_columns,
    require_inputs,
)
from hmmc.emissions.base import Emissions, Factor, Family, Setting, by_feature
from hmmc.emissions.estimation import NO_WEIGHT, state_means
from hmmc.emissions.kernels import Kernels
from hmmc.emissions.marginals import Tails
from hmmc.emissions.spreads import Spreads, variance_floors
from hmmc.emissions.tails import normal_tails


class Regression(Family):
    """One feature: normal, with a mean that is linear in its last `lags` values, then in `inputs=`.

    The first `lags` values of a sequence are conditioned on, and so are the first `lags` after a
    missing value: they serve as lags, and are not scored themselves.

    Args:
        intercepts: (N,).
        coefficients: (N, lags + P), the latest lag first; (N,) for one.
        variances: (N,).
        tied_variance: Whether fitting gives all states one variance.
        columns: The names or positions of the inputs to read. By default all. A fit replaces a
            categorical input by (name, level, reference level) for each level but the first.
    """

    parameter_names = ("intercepts", "coefficients", "variances")
    option_names = ("lags", "tied_variance", "columns")
    is_conditional = True
    intercepts: Floats
    coefficients: Floats
    variances: Floats
    tied_variance: bool
    columns: Columns
    _width = 0  # Of the inputs that a template has met.
    _centres: Floats  # (N, K): what the moments of the regressors are taken about.

    def __init__(
        self,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        variances: ArrayLike | None = None,
        lags: int = 0,
        *,
        tied_variance: bool = False,
        columns: Any = None,
    ) -> None:
        lags = whole_number("lags", lags, 0, MOST_INPUTS)
        self._set(lags=lags, tied_variance=bool(tied_variance))
        if intercepts is None and coefficients is None and variances is None:
            self._set(**dict.fromkeys(self.parameter_names), columns=read_columns(columns, None))
            return
        if intercepts is None or coefficients is None or variances is None:
            raise TypeError("Regression takes intercepts, coefficients and variances, or none")
        levels = float_array("intercepts", intercepts, 1)
        spread = float_array("variances", variances, 1)
        require_shape("variances", spread, levels.shape, "to match intercepts")
        require("variances", spread, spread > 0, "must be positive")
        slopes = read_only(np.zeros((len(levels), 0)))
        if np.size(coefficients):
            slopes = float_array("coefficients", coefficients, 1, 2)
        width = slopes[0].size
        if len(slopes) != len(levels) or not lags <= width <= MOST_INPUTS:
            raise ValueError(
                f"coefficients has shape {slopes.shape}, but needs {len(levels)} row(s) of "
                f"{lags} (the lags) to {MOST_INPUTS}"
            )
        self._set(intercepts=levels, coefficients=slopes, variances=spread)
        self._set(columns=read_columns(columns, width - lags))
        self._set(_centres=np.zeros((len(levels), width)))

    def __reduce__(self) -> tuple[Any, ...]:
        """In the midst of a fit, statistics from another process must have the same centres."""
        if self.is_template or not self._centres.any():
            return super().__reduce__()
        return *super().__reduce__(), {"_centres": self._centres}

    @property
    def n_inputs(self) -> int:  # type: ignore[override]
        """How many covariates it reads."""
        return 0 if self.is_template else int(self.coefficients[0].size) - self.lags

    @cached_property
    def _rows(self) -> Floats:
        """The kernel's parameters."""
        parts = self.intercepts[:, None], by_feature(self.coefficients), self.variances[:, None]
        return np.concatenate([*parts, self._centres], axis=1)

    def _factors(self, n_columns: int) -> list[Factor]:
        return [Factor("regression", self._rows.shape[1] // 2, self._rows)]

    def _encode_in(self, table: Table, context: Context) -> Encoded:
        """Rows of y, its lags and the inputs; all NaN where y is missing or conditioned on."""
        table.require_features(1)
        y = table.numbers().astype(np.float64).ravel()
        if np.isinf(y).any():
            raise BadRowError(int(np.isinf(y).argmax()), "it is not finite")
        rows = np.full((len(y), 1 + self.lags + self.n_inputs), np.nan)
        for lag in range(min(self.lags + 1, len(y))):
            rows[lag:, lag] = y[: len(y) - lag]
        if context.past is not None:
            rows[:, 1 : 1 + self.lags] = context.past[:, 0, : self.lags]
        scored = ~np.isnan(rows[:, : 1 + self.lags]).any(axis=1) & (context.steps >= self.lags)
        rows[:, 1 + self.lags :] = self._covariates(context.inputs, scored)
        rows[~scored] = np.nan
        return rows, None

    def _covariates(self, inputs: Inputs | None, needed: Array) -> Floats:
        if not self.n_inputs:
            return np.empty((len(needed), 0))
        return require_inputs(inputs, "Regression").read(self.columns, self.n_inputs, needed)

    def _sample_in(self, states: Array, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        """The values before the first count as 0."""
        slopes = by_feature(self.coefficients)
        covariates = self._covariates(inputs, np.ones(len(states), bool))
        y = rng.normal(self.intercepts[states], np.sqrt(self.variances)[states])
        y += np.einsum("tp,tp->t", covariates, slopes[states, self.lags :])
        add_lags(y, states.astype(np.int64), slopes[:, : self.lags])
        if (lost := ~np.isfinite(y)).any():
            raise BadRowError(int(lost.argmax()), "the sample overflows, as explosive lags make it")
        return y

    def _log_tails(self, x: Floats) -> Tails:
        means = self.intercepts + x[:, 0, 1:] @ by_feature(self.coefficients).T
        return normal_tails(((x[:, :, 0] - means) / np.sqrt(self.variances))[:, :, None])

    def _residuals(self, probs: Floats, x: Floats) -> Floats:
        return super()._residuals(probs, x)[:, :1]

    def _constraints(self) -> dict[str, Constraint]:
        spread = Shared(POSITIVE, 0) if self.tied_variance else POSITIVE
        return {"intercepts": REAL, "coefficients": REAL, "variances": spread}

    def _for_inputs(self, inputs: Inputs | None) -> Self:
        """A template stays one, but knows the columns that it will read."""
        if not self.is_template or inputs is None:
            return self
        columns, width = inputs.bound(self.columns)
        new = self.replace(columns=columns)
        new._set(_width=width)
        return new

    def _bound(self, table: Table) -> Self:
        if not self.is_template:
            return self.replace()  # Without centres, which held intercepts do not allow.
        slopes = np.zeros(
            (1, self.lags + (self._width if self.columns is None else len(self.columns)))
        )
        return self.replace(intercepts=[0], coefficients=slopes, variances=[1])

    def _floors(self, x: Floats, is_given: bool) -> Floats:
        """By the finer scale: that of y, or of the residuals of one regression."""
        floor = float(variance_floors(self._points(x)).min())
        floor = max(floor, 1e-28 * float(np.nan_to_num(x[:, 0] ** 2).mean()))
        return np.array([min(floor, self.variances.min()) if is_given else floor])

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        if self.tied_variance or "variances" in setting.fixed:
            return None
        variances, width = self.variances[:, None], 1 + self.coefficients[0].size
        sizes = statistics[0].reshape(len(variances), -1)[:, :1]
        return Spreads(variances, sizes, setting.floors / variances, width)

    def _points(self, x: Floats) -> Floats:
        """The residuals of one regression, and y."""
        line = self._fitted(x, np.zeros(len(x), np.int64), 1, Setting(floors=np.ones(1)))
        left = x[:, 0] - line.intercepts[0] - x[:, 1:] @ line.coefficients[0]
        return np.column_stack([left, x[:, 0]])

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        return self._fitted(x, states, n_states, setting)

    def _fitted(self, x: Floats, states: Array, n: int, setting: Setting) -> Self:
        """Least squares in each state, which sees a little of the others' rows."""
        means = state_means(x, states, n)
        flat = self._with(
            intercepts=means[:, 0].copy(),
            coefficients=np.zeros((n, x.shape[1] - 1)),
            variances=np.ones(n),
            _centres=means[:, 1:].copy(),
        )
        weights = np.full((len(x), n), 0.1 / len(x))
        weights[np.arange(len(x)), states] = 1
        sums = Kernels(flat._factors(n), n).statistics(np.ascontiguousarray(x), weights)
        return flat._updated([sums], setting)

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        rows, fixed = self._rows.copy(), setting.fixed
        free = "intercepts" not in fixed, "coefficients" not in fixed, "variances" not in fixed
        regress(statistics[0], rows, *free, self.tied_variance, setting.floors.ravel(), NO_WEIGHT)
        size = rows.shape[1] // 2
        return self._with(
            intercepts=rows[:, 0],
            coefficients=rows[:, 1:size] if self.coefficients.ndim == 2 else rows[:, 1],
            variances=rows[:, size],
            _centres=rows[:, size + 1 :],
            _rows=rows,
        )

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        """The new terms (1, regressors, residual) are linear in the old."""
        n, size = len(self.intercepts), self._rows.shape[1] // 2 + 1
        rows, columns = np.tril_indices(size)
        sums, change = np.empty((n, size, size)), np.tile(np.eye(size), (n, 1, 1))
        sums[:, rows, columns] = sums[:, columns, rows] = statistics[0].reshape(n, -1)
        slopes = by_feature(self.coefficients - new.coefficients)
        change[:, 1:-1, 0], change[:, -1, 1:-1] = self._centres - new._centres, slopes
        change[:, -1, 0] = self.intercepts - new.intercepts + (slopes * self._centres).sum(axis=1)
        return [(change @ sums @ change.swapaxes(1, 2))[:, rows, columns].ravel()]

    def _reordered(self, order: Array) -> Self:
        return super()._reordered(order).replace()

    def _completed(self, table: Table, statistics: Any, setting: Setting) -> Self:
        return self.replace()

    def _moments(self) -> tuple[Floats, Floats]:
        return self.intercepts, self.variances


def lagged_values(family: Emissions, table: Table) -> Floats:
    """(T, L): the features of `table` whose earlier values `family` reads."""
    parts = family._parts(1)
    table.require_features(parts[-1][1].stop)
    own = [Table(table.column(span.start)).numbers() for part, span in parts if part.lags]
    return np.column_stack([np.empty((len(table), 0)), *own])


def count_lagged(family: Emissions) -> int:
    return sum(bool(part.lags) for part, _ in family._parts(1))
