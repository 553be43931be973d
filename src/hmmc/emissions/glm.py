"""Generalised linear models: a family whose mean follows the inputs."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, read_only, require, require_shape
from hmmc.constraints import POSITIVE, PROBABILITY, REAL, Constraint
from hmmc.data import Table
from hmmc.data.inputs import MOST_INPUTS, Columns, Inputs, read_columns, require_inputs
from hmmc.emissions.base import Emissions, Factor, Family, Setting, by_feature
from hmmc.emissions.binomial import Binomial, require_trials
from hmmc.emissions.conditional import InContext, Linear, partition_weights
from hmmc.emissions.estimation import (
    NO_WEIGHT,
    averages,
    chance,
    chance_slope,
    newton_steps,
    state_means,
)
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.kernels import Kernels
from hmmc.emissions.links import LINKS, Link
from hmmc.emissions.scalar import LARGEST, SMALLEST, Values
from hmmc.emissions.spreads import Spreads, variance_floors
from hmmc.value import given

N_SUMS = 4  # The kernel's, before its matrix.
LONGEST = 2.0  # That a step may move the predictor, as a root mean square, or the shape's log.


class GLM(Linear):
    """One feature, whose mean is a function of `intercepts + inputs @ coefficients + offset`.

    That linear predictor is the log of the mean for `Poisson`, `NegativeBinomial`, `Gamma` and
    `Exponential`; the log of the scale for `Weibull`; the log odds of the mean for `Bernoulli`,
    `Binomial` and `Beta`; the mean of the log for `LogNormal`; and the mean for `Gaussian`. A
    state's shape and zero mass do not vary.

    Args:
        family: Its value at inputs and an offset of 0, or a template.
        coefficients: (N, P); (N,) for one input. By default 0 for each of `columns`.
        columns: The names or positions of the inputs that have coefficients. By default all but
            the offset and the number of trials. A fit replaces a categorical input by
            (name, level, reference level) for each level but the first.
        offset: The name or position of an input whose coefficient is 1, such as a log exposure.
        intercepts: (N,): the predictor at inputs of 0, in place of the one that `family` implies.
            It keeps its digits where 0 is so far from the data that a rate or probability cannot.

    The parameters are `intercepts`, `coefficients`, the family's shape under its own name (for
    `Beta`, `precisions`: alpha + beta) and any `zero_mass`.
    """

    offset: str | int | None
    _link: Link
    _plain: Family  # As it was given: for its kind and its options.
    _names: tuple[str, ...]  # Of the parameters.

    def __init__(
        self,
        family: Family,
        coefficients: ArrayLike | None = None,
        *,
        columns: Any = None,
        offset: str | int | None = None,
        intercepts: ArrayLike | None = None,
    ) -> None:
        if type(family) not in LINKS:
            names = ", ".join(kind.__name__ for kind in LINKS)
            raise TypeError(f"GLM takes one of the families {names}; not {family!r}")
        if isinstance(offset, list | tuple):
            raise TypeError(f"offset is the name or position of one input, not {offset!r}")
        offset = None if offset is None else (read_columns(offset, 1) or (None,))[0]
        self._set(_link=LINKS[type(family)], _plain=family, offset=offset, _names=())
        self._set(columns=read_columns(columns, None), is_discrete=family.is_discrete)
        if family.is_template:
            if coefficients is not None or intercepts is not None:
                raise TypeError("a GLM with coefficients needs a family with parameters")
            self._set(family=family, intercepts=None, coefficients=None)
            return
        values = self._split(family) | {"coefficients": self._read(coefficients, family)}
        if intercepts is None:
            is_finite = np.isfinite(values["intercepts"])
            require("the linear predictor", values["intercepts"], is_finite, "must be finite")
        else:
            values["intercepts"] = float_array("intercepts", intercepts, 1)
            require_shape(
                "intercepts",
                values["intercepts"],
                (len(values["coefficients"]),),
                "to match family",
            )
        order = "intercepts", "coefficients", *list(values)[1:-1]
        self._set(**{name: read_only(value) for name, value in values.items()}, _names=order)
        self._set(_centres=np.zeros(by_feature(self.coefficients).shape))
        own, implied = family.parameters, self.family.parameters
        if intercepts is None or all(
            np.allclose(own[k], implied.get(k, -1), 1e-12, 0) for k in own
        ):
            self._set(family=family)

    def _split(self, family: Emissions) -> Values:
        """A family's intercepts, and then its shapes and zero masses if it has them."""
        own = family.parameters
        if any(value[0].size > 1 for value in own.values()):
            raise ValueError("GLM takes one feature: put one for each in Independent")
        if isinstance(family, Gaussian):
            own = {"means": family.means, "variances": family.variances}
        own = {name: value.ravel() for name, value in own.items()}
        with np.errstate(divide="ignore"):
            intercepts, shapes = self._link.split(own)
        shape = {self._link.shape_name or "": shapes}
        return given(intercepts=intercepts, **shape, zero_mass=own.get("zero_mass"))

    def _read(self, coefficients: Any, family: Family) -> Floats:
        n = family.n_states or 0
        if coefficients is None and self.columns is None and self.offset is None:
            raise TypeError("GLM needs coefficients, columns or an offset, or else a template")
        if coefficients is None or not np.size(coefficients):
            return np.zeros((n, len(self.columns or ())))
        slopes = float_array("coefficients", coefficients, 1, 2)
        if len(slopes) != n or slopes[0].size > MOST_INPUTS:
            raise ValueError(
                f"coefficients has shape {slopes.shape}, but needs {n} row(s) of at most "
                f"{MOST_INPUTS}"
            )
        read_columns(self.columns, slopes[0].size)
        return slopes

    @cached_property
    def family(self) -> Any:
        """The distribution at inputs and an offset of 0."""
        return self._plain_at(self.intercepts, slice(None))

    def _plain_at(self, predictors: Floats, states: Array | slice) -> Family:
        own = {name: getattr(self, name)[states] for name in self._names[2:]}
        values = self._link.join(predictors, own.pop(self._link.shape_name or "", predictors)) | own
        if isinstance(self._plain, Gaussian):
            return Gaussian(
                values["means"], values["variances"], min_variance=self._plain.min_variance
            )
        return self._plain._with(**values)

    @property
    def parameters(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in self._names}

    @property
    def is_template(self) -> bool:
        return not self._names

    def _arguments(self) -> dict[str, Any]:
        options = given(columns=self.columns, offset=self.offset)
        if self.is_template:
            return {"family": self.family} | options
        if not np.array_equal(self._split(self.family)["intercepts"], self.intercepts):
            options["intercepts"] = self.intercepts
        return {"family": self.family, "coefficients": self.coefficients} | options

    def replace(self, **parts: Any) -> Self:
        return super().replace(**({"intercepts": None} if "family" in parts else {}) | parts)

    # Scoring and sampling.

    @property
    def n_features(self) -> int:
        return 1

    @property
    def _extras(self) -> tuple[Any, ...]:
        """The inputs after those that have coefficients: the offset, and the number of trials."""
        trials = self._plain._input_columns if self._plain.is_conditional else ()  # type: ignore[attr-defined]
        return (*(() if self.offset is None else (self.offset,)), *trials)

    @property
    def n_inputs(self) -> int:  # type: ignore[override]
        """How many inputs it reads, with the offset and the number of trials."""
        return len(self._extras) + (0 if self.is_template else self._centres.shape[1])

    @property
    def _input_columns(self) -> Columns:
        return *(self.columns or range(self._centres.shape[1])), *self._extras

    def _columns_in(self, inputs: Inputs) -> Columns:
        if self.columns is not None or not self._extras:
            return self.columns
        if names := inputs.labels:
            return tuple(c for k, c in enumerate(names) if {k, c}.isdisjoint(self._extras))
        width = inputs.table.n_features - sum(isinstance(own, str) for own in self._extras)
        return tuple(k for k in range(width) if k not in self._extras)

    def _covariates(self, inputs: Inputs | None, needed: Array) -> Floats:
        if not self.n_inputs:
            return np.empty((len(needed), 0))
        inputs, width = require_inputs(inputs, "GLM"), self._centres.shape[1]
        columns = self._columns_in(inputs) if width else ()
        if columns is not None and len(columns) != width:
            raise ValueError(f"the coefficients are for {width} input(s), but there are {columns}")
        found = inputs.read(
            columns if columns is None else columns + self._extras, self.n_inputs, needed
        )
        if self._plain.is_conditional:
            require_trials(found[:, -1], self._extras[-1])
        return found

    def _factors(self, n_columns: int) -> list[Factor]:
        (n, width), link = self._centres.shape, self._link
        rows = np.empty((n, 3 + 2 * width))
        rows[:, 0], rows[:, 2] = self.intercepts, getattr(self, "zero_mass", -1)
        if link.shape_name:
            shapes = getattr(self, link.shape_name)
            rows[:, 1] = 1 / shapes if link.is_normal else shapes
        else:
            rows[:, 1] = 0 if self._plain.is_conditional else getattr(self._plain, "n_trials", 1)
        rows[:, 3 : 3 + width], rows[:, 3 + width :] = by_feature(self.coefficients), self._centres
        return [Factor(f"glm {link.law}", 1 + self.n_inputs, rows)]

    def _problem_with(self, row: Table) -> str:
        return self._plain._problem_with(row)

    def _offsets(self, contexts: Floats) -> Floats:
        width = self._centres.shape[1]
        return np.zeros(len(contexts)) if self.offset is None else contexts[:, width]

    def _at(self, contexts: Floats, states: Array) -> Emissions:
        slopes = by_feature(self.coefficients)[states]
        effects = np.einsum("tk,tk->t", contexts[:, : slopes.shape[1]], slopes)
        plain = self._plain_at(self.intercepts[states] + effects + self._offsets(contexts), states)
        return plain._at(contexts, np.arange(len(states))) if isinstance(plain, Binomial) else plain

    # Learning.

    def _constraints(self) -> dict[str, Constraint]:
        kinds = {"intercepts": REAL, "coefficients": REAL, "zero_mass": PROBABILITY}
        return {name: kinds.get(name, POSITIVE) for name in self._names}

    def _parameters_named(self, name: str) -> list[str]:
        if name == "family":
            return [own for own in self._names if own != "coefficients"]
        name = name.removeprefix("family.")
        return super()._parameters_named("intercepts" if name == self._link.mean_name else name)

    def _bound(self, table: Table) -> Self:
        if not self.is_template:
            return self.replace()  # Without centres, which held intercepts do not allow.
        table.require_features(1)
        family = self._plain._bound(Table(np.zeros(1)))
        return self.replace(family=family, coefficients=np.zeros((1, self._n_columns)))

    def _own_columns(self, x: Floats) -> Floats:
        """Of encoded rows, those that the plain family would have."""
        return x[:, [0, -1] if self._plain.is_conditional else [0]]

    def _floors(self, x: Floats, is_given: bool) -> Any:
        """By the finer scale: that of the linked values, or of their residuals about one line."""
        link, offsets = self._link, self._offsets(x[:, 1:])
        if self.is_discrete:
            return self.family._floors(self._own_columns(x), is_given)
        if not link.shape_name:
            floors = variance_floors(x[:, :1] * np.exp(-offsets[:, None].clip(-300, 300)))
        elif (least := getattr(self._plain, "min_variance", None)) is not None:
            return np.array([least])
        else:
            with np.errstate(divide="ignore"):
                linked = link.of(x[:, 0])
            seen = np.isfinite(linked)
            both = np.column_stack([linked, linked - offsets])[seen]
            if len(both):
                inputs = x[seen, 1 : 1 + self._centres.shape[1]]
                inputs, left = inputs - inputs.mean(axis=0), both[:, 1] - both[:, 1].mean()
                both[:, 1] = left - inputs @ np.linalg.lstsq(inputs, left)[0]
            rounding = 1e-28 * (both[:, 0] ** 2).max(initial=0) if link.law == "gaussian" else 1e-18
            floors = np.maximum(variance_floors(both).min(keepdims=True), rounding)
        return np.minimum(floors, self._variances().min()) if is_given else floors

    def _levels(self) -> Floats:
        """Each state's predictor at its centres, without the offset."""
        return self.intercepts + (by_feature(self.coefficients) * self._centres).sum(axis=1)

    def _variances(self) -> Floats:
        """(N,): the spreads that the floors bound."""
        link = self._link
        if not link.shape_name:
            return np.exp(2 * self._levels().clip(-345, 345))
        return link.spread * self.parameters[link.shape_name] ** link.power

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        if self.is_discrete or (self._link.shape_name or "intercepts") in setting.fixed:
            return None
        variances, sizes = self._variances()[:, None], self._sums(statistics)[0][1]
        width = 1 + self._centres.shape[1]
        return Spreads(variances, sizes[:, None], setting.floors / variances, width)

    def _shape_limits(self, floors: Any) -> tuple[Any, Any]:
        link = self._link
        if self.is_discrete:
            return floors[0], floors[1]
        limit = (np.ravel(floors) / link.spread) ** (1 / link.power)
        return (limit, 1e300) if link.is_normal else (SMALLEST, limit.clip(max=LARGEST))

    def _points(self, x: Floats) -> Floats:
        """How far each value is from its mean in one GLM; and without an offset, the value."""
        setting = Setting(floors=self._floors(x, False))
        line = self._fitted(x, np.zeros(len(x), np.int64), 1, setting, 8)
        expected, own = self._own_columns(x), self._plain._points(self._own_columns(x))
        expected[:, 0] = InContext(line, x[:, 1:]).mean()[:, 0]
        with np.errstate(all="ignore"):
            left = own - self._plain._points(expected)
            if self._link.of is np.log:
                left = np.cbrt((x[:, :1] + self.is_discrete) / (expected + self.is_discrete))
        left[np.isinf(left)] = np.nan
        return np.hstack([left, own]) if self.offset is None else left

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        return self._fitted(x, states, n_states, setting._replace(fixed=frozenset()), 2)

    def _fitted(self, x: Floats, states: Array, n: int, setting: Setting, n_steps: int) -> Self:
        """The plain family's guess, and then Newton's steps for as long as they help."""
        own, means = self._own_columns(x), state_means(x[:, 1:], states, n)
        offsets = self._offsets(means)
        if self._link.of is np.log and not self.is_discrete:  # Its shape would take in the offsets.
            own, offsets = (
                own * np.exp(-self._offsets(x[:, 1:]).clip(-300, 300))[:, None],
                0 * offsets,
            )
        plain_setting = Setting(floors=self._plain._floors(own, False))
        values = self._split(
            self._plain._started(own, states, n, plain_setting, np.random.default_rng(0))
        )
        values["intercepts"] = values["intercepts"] - offsets
        if name := self._link.shape_name:
            values[name] = np.clip(values[name], *self._shape_limits(setting.floors))
        centres = means[:, : self._centres.shape[1]].copy()
        new = best = self._with(**values, coefficients=np.zeros_like(centres), _centres=centres)
        rows, weights, most = np.ascontiguousarray(x), partition_weights(states, n), -np.inf
        for _ in range(n_steps + 1):
            scores, sums = Kernels(new._factors(n), n).scores_and_statistics(rows, weights)
            if not (fit := float(np.vdot(scores, weights))) > most:
                break
            best, most, new = new, fit, new._updated([sums], setting)
        return best

    def _sums(self, statistics: list[Floats]) -> tuple[Floats, Floats]:
        """The kernel's (N_SUMS, N) own sums, and its (N, K + 3, K + 1) matrices."""
        n, width = self._centres.shape
        sums = statistics[0].reshape(n, -1)
        return sums[:, :N_SUMS].T, sums[:, N_SUMS:].reshape(n, width + 3, width + 1)

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        """One of Newton's steps, in the predictor's parameters and the log of the shape."""
        (zeros, sizes, shape_slope, shape_curvature), sums = self._sums(statistics)
        (n, size), link, fixed = (len(sums), sums.shape[2]), self._link, setting.fixed
        information, slopes = np.zeros((n, size + 1, size + 1)), np.zeros((n, 1, size + 1))
        information[:, :, :size], information[:, size, size] = sums[:, :-1], np.abs(shape_curvature)
        slopes[:, 0, :size], slopes[:, 0, size] = sums[:, -1], shape_slope
        is_free = np.full((n, size + 1), "coefficients" not in fixed)
        is_free[:, 0], is_free[:, size] = "intercepts" not in fixed, False
        if name := link.shape_name if link.shape_name not in fixed else None:
            shapes, (least, most) = getattr(self, name), self._shape_limits(setting.floors)
            grows = (shape_slope > 0) != link.is_normal
            is_free[:, size] = np.where(grows, shapes < most, shapes > least)
        is_usable = (sizes > NO_WEIGHT) & np.isfinite(statistics[0].reshape(n, -1)).all(axis=1)
        steps = newton_steps(information, slopes, is_free & is_usable[:, None])[:, 0]

        new, curvatures = {}, sums[:, 0, :1]
        if (
            name
        ):  # For a gamma or a normal, the shape that is far too large falls by the exact ratio.
            ratios = np.exp(steps[:, size].clip(0, LONGEST)) / (1 - steps[:, size].clip(max=0))
            new[name] = (shapes / ratios if link.is_normal else shapes * ratios).clip(least, most)
        with np.errstate(all="ignore"):
            if not link.is_normal:
                squares = np.abs(
                    (steps[:, :size] * sums[:, -1]).sum(axis=1, keepdims=True) / curvatures
                )
                steps /= np.fmax(np.sqrt(squares) / LONGEST, 1)
            moves = np.nan_to_num(averages(sums[:, 1:size, 0], curvatures, 0.0), posinf=0, neginf=0)
        if not (self.is_discrete or link.shape_name or "intercepts" in fixed):
            lowest = np.log(np.ravel(setting.floors)) / 2 - self._levels()
            steps[:, 0] = np.maximum(steps[:, 0], np.where(is_usable, lowest, 0))
        effects = steps[:, 1:size]
        new["coefficients"] = self.coefficients + effects.reshape(self.coefficients.shape)
        if "intercepts" not in fixed:
            new["intercepts"] = self.intercepts + (steps[:, 0] - (effects * self._centres).sum(1))
            new["_centres"] = self._centres + moves
        if "zero_mass" in self._names and "zero_mass" not in fixed:
            old, is_seen = self.parameters["zero_mass"], zeros + sizes > NO_WEIGHT
            new["zero_mass"] = np.where(
                is_seen, chance(zeros, sizes + ~is_seen, old, setting.pseudocount), old
            )
        return self._with(**new)

    def _slopes(self, statistics: list[Floats]) -> Values:
        (zeros, sizes, shape_slope, _), sums = self._sums(statistics)
        own, link = sums[:, -1], self._link
        effects = (own[:, 1:] + own[:, :1] * self._centres).reshape(self.coefficients.shape)
        found = {"intercepts": own[:, 0], "coefficients": effects}
        if name := link.shape_name:
            found[name] = (-shape_slope if link.is_normal else shape_slope) / getattr(self, name)
        if "zero_mass" in self._names:
            found["zero_mass"] = chance_slope(zeros, sizes, self.parameters["zero_mass"])
        return found

    def _moments(self) -> tuple[Floats, Floats] | None:
        """At the states' mean centres, which in a fit are typical inputs."""
        levels = self.intercepts + by_feature(self.coefficients) @ self._centres.mean(axis=0)
        return self._plain_at(levels, slice(None))._moments()
