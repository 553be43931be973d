"""A Gaussian whose mean is linear in its own past and in covariates."""

from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.updates import add_lags, regress
from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape, whole_number
from hmmc.constraints import POSITIVE, REAL, Constraint, Shared
from hmmc.data import BadRowError, Table
from hmmc.data.inputs import (
    MOST_INPUTS,
    Inputs,
    read_columns,
)
from hmmc.emissions.base import Emissions, Factor, Setting, by_feature, n_axes
from hmmc.emissions.conditional import Linear, partition_weights
from hmmc.emissions.covariances import MAX_FULL_FEATURES, normal_slopes, triangle_places
from hmmc.emissions.estimation import NO_WEIGHT, state_means
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.kernels import Kernels
from hmmc.emissions.spreads import Spreads, variance_floors


class Regression(Linear):
    """Normal, with a mean that is linear in its last `lags` values, and then in `inputs=`.

    With `intercepts` (N, D), or as a template that meets D features, it is a `VectorRegression`.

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
    variances: Floats
    tied_variance: bool
    _spread_name = "variances"
    _multivariate: ClassVar[type[Regression]]  # The subclass for several features sets it.

    def __new__(cls, intercepts: Any = None, *_: Any, **options: Any) -> Self:
        if cls is Regression and n_axes(intercepts) == 2:
            return object.__new__(cls._multivariate)  # type: ignore[return-value]
        return object.__new__(cls)

    def __init__(
        self,
        intercepts: ArrayLike | None = None,
        coefficients: ArrayLike | None = None,
        variances: ArrayLike | None = None,
        lags: int = 0,
        *,
        covariances: ArrayLike | None = None,
        tied_variance: bool = False,
        columns: Any = None,
    ) -> None:
        if covariances is not None:
            raise ValueError("covariances are for D features, whose intercepts are (N, D)")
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

    @property
    def n_features(self) -> int | None:
        return None if self.is_template else int(self.intercepts[0].size)

    @property
    def n_inputs(self) -> int:  # type: ignore[override]
        """How many covariates it reads."""
        size = self.n_features
        return 0 if size is None else int(self._centres.shape[1]) - self.lags * size

    @property
    def _lines(self) -> Floats:
        """(N, D, K): the coefficients."""
        return self.coefficients.reshape(*by_feature(self.intercepts).shape, self._centres.shape[1])

    @property
    def _matrices(self) -> Floats:
        """(N, D, D): the covariances."""
        return self.variances[:, None, None]

    def _lag_coefficients(self) -> Floats:
        return self._lines[:, :, : self._centres.shape[1] - self.n_inputs]

    @cached_property
    def _rows(self) -> Floats:
        """The kernel's parameters."""
        parts = self.intercepts[:, None], by_feature(self.coefficients), self.variances[:, None]
        return np.concatenate([*parts, self._centres], axis=1)

    def _factors(self, n_columns: int) -> list[Factor]:
        return [Factor("regression", self._rows.shape[1] // 2, self._rows)]

    def _at(self, contexts: Floats, states: Array) -> Gaussian:
        effects = np.einsum("tdk,tk->td", self._lines[states], contexts)
        means = self.intercepts[states] + effects.reshape(-1, *self.intercepts.shape[1:])
        spread = getattr(self, self._spread_name)[states]
        return self._noise._with(means=means, **{self._spread_name: spread})

    @property
    def _noise(self) -> Gaussian:
        spread = {self._spread_name: getattr(self, self._spread_name)}
        return Gaussian(0 * self.intercepts, **spread)

    def _sample_in(self, states: Array, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        """The values before the first count as 0."""
        lags, covariates = (
            self._lag_coefficients(),
            self._covariates(inputs, np.ones(len(states), bool)),
        )
        y = self._noise.sample(states, rng) + self.intercepts[states]
        rows = y.reshape(len(states), lags.shape[1])
        rows += np.einsum("tdp,tp->td", self._lines[states, :, lags.shape[2] :], covariates)
        add_lags(rows, states.astype(np.int64), lags)
        if (lost := ~np.isfinite(rows).all(axis=1)).any():
            raise BadRowError(int(lost.argmax()), "the sample overflows, as explosive lags make it")
        return y

    def _constraints(self) -> dict[str, Constraint]:
        spread = Shared(POSITIVE, 0) if self.tied_variance else POSITIVE
        return {"intercepts": REAL, "coefficients": REAL, "variances": spread}

    def _bound(self, table: Table) -> Regression:
        if not self.is_template:
            return self.replace()  # Without centres, which held intercepts do not allow.
        size = table.n_features
        if (
            width := self.lags * size + self._n_columns
        ) > MOST_INPUTS or size > MAX_FULL_FEATURES - width:
            raise ValueError(
                f"{size:,} features with {width:,} regressors are too many: the limits are "
                f"{MOST_INPUTS} regressors, and {MAX_FULL_FEATURES:,} of both together"
            )
        if size == 1:
            return self.replace(intercepts=[0], coefficients=np.zeros((1, width)), variances=[1])
        return Regression(
            **self._arguments(),
            intercepts=np.zeros((1, size)),
            coefficients=np.zeros((1, size, width)),
            covariances=np.eye(size)[None],
        )

    def _floors(self, x: Floats, is_given: bool) -> Floats:
        """By the finer scale: that of y, or of the residuals of one regression."""
        floors = variance_floors(self._points(x)).reshape(2, -1).min(axis=0)
        floors = np.maximum(floors, 1e-28 * np.nan_to_num(x[:, : len(floors)] ** 2).mean(axis=0))
        return self._admitting(floors) if is_given else floors

    def _admitting(self, floors: Floats) -> Floats:
        return np.minimum(floors, self.variances.min())

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        if self.tied_variance or "variances" in setting.fixed:
            return None
        variances, width = self.variances[:, None], 1 + self.coefficients[0].size
        sizes = statistics[0].reshape(len(variances), -1)[:, :1]
        return Spreads(variances, sizes, setting.floors / variances, width)

    def _points(self, x: Floats) -> Floats:
        """The residuals of one regression, and y."""
        size = self.n_features
        line = self._fitted(x, np.zeros(len(x), np.int64), 1, Setting(floors=np.ones(size)))
        left = x[:, :size] - line.intercepts[0] - x[:, size:] @ line._lines[0].T
        return np.hstack([left, x[:, :size]])

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        return self._fitted(x, states, n_states, setting)

    def _fitted(self, x: Floats, states: Array, n: int, setting: Setting) -> Self:
        """Least squares in each state, which sees a little of the others' rows."""
        flat, rows = self._flat(state_means(x, states, n)), np.ascontiguousarray(x)
        sums = Kernels(flat._factors(n), n).statistics(rows, partition_weights(states, n))
        return flat._updated([sums], setting._replace(fixed=frozenset()))

    def _flat(self, means: Floats) -> Self:
        """With each state's means of the encoded rows, no slopes, and unit variances."""
        return self._with(
            intercepts=means[:, 0].copy(),
            coefficients=np.zeros((len(means), means.shape[1] - 1)),
            variances=np.ones(len(means)),
            _centres=means[:, 1:].copy(),
        )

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

    def _moment_matrices(self, statistics: list[Floats]) -> Floats:
        """Each state's sums of the products of (1, regressors - centres, residuals)."""
        n, size, width = self._lines.shape
        places = triangle_places(1 + width + size)
        return statistics[0].reshape(n, places[-1, -1] + 1, -1)[:, places, 0]

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        moments, stop = self._moment_matrices(statistics), 1 + self._centres.shape[1]
        lines, spread = normal_slopes(
            self._matrices, moments[:, 0, 0], moments[:, stop:, :stop], moments[:, stop:, stop:]
        )
        effects = lines[:, :, 1:] + lines[:, :, :1] * self._centres[:, None]
        found = (
            lines[:, :, 0],
            effects,
            spread.diagonal(0, 1, 2) if self._spread_name == "variances" else spread,
        )
        pairs = zip(self.parameters.items(), found, strict=True)
        return {name: slope.reshape(value.shape) for (name, value), slope in pairs}

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        """The new terms (1, regressors, residuals) are linear in the old."""
        sums, stop = self._moment_matrices(statistics), 1 + self._centres.shape[1]
        change, slopes = np.tile(np.eye(sums.shape[1]), (len(sums), 1, 1)), self._lines - new._lines
        change[:, 1:stop, 0], change[:, stop:, 1:stop] = self._centres - new._centres, slopes
        change[:, stop:, 0] = by_feature(self.intercepts - new.intercepts)
        change[:, stop:, 0] += np.einsum("ndk,nk->nd", slopes, self._centres)
        rows, columns = np.tril_indices(sums.shape[1])
        packed = np.zeros_like(statistics[0]).reshape(len(sums), len(rows), -1)
        packed[:, :, 0] = (change @ sums @ change.swapaxes(1, 2))[:, rows, columns]
        return [packed.ravel()]

    def _moments(self) -> tuple[Floats, Floats]:
        return by_feature(self.intercepts)[:, 0], self._matrices[:, 0, 0]


def lagged_values(family: Emissions, table: Table) -> Floats:
    """(T, L): the features of `table` whose earlier values `family` reads."""
    table.require_features(family._parts(1)[-1][1].stop)
    own = [Table(table.column(place)).numbers() for place in _lagged_places(family)]
    return np.column_stack([np.empty((len(table), 0)), *own])


def count_lagged(family: Emissions) -> int:
    return len(_lagged_places(family))


def _lagged_places(family: Emissions) -> list[int]:
    spans = [span for part, span in family._parts(1) if part.lags]
    return [place for span in spans for place in range(span.start, span.stop)]
