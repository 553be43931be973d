"""The base of the families whose features are independent numbers, each of the same kind."""

from typing import Any, ClassVar, Self

import numpy as np

from hmmc.arrays import Array, Floats, float_array, require, require_shape
from hmmc.data import Table
from hmmc.emissions.base import Factor, Family, Setting, by_feature, shown
from hmmc.emissions.estimation import NO_WEIGHT
from hmmc.emissions.spreads import Spreads, variance_floors

# The range of a rate, scale or shape that the kernels take.
SMALLEST, LARGEST = 1e-150, 1e150
POSITIVE_DOUBLES = (5e-324, 1.7e308)  # Holds a draw that would round to 0 or infinity.
RANGES = {"positive": (SMALLEST, LARGEST), "probability": (0.0, 1.0)}

type Values = dict[str, Floats]


def log_floors(x: Floats) -> Floats:
    """(D,): the least variance of logs or angles `x`. Below 1e-18, their rounding shows."""
    return np.maximum(variance_floors(x), 1e-18)


def require_scalable(x: Floats) -> None:
    """Refuses amounts whose scale no parameter can reach, where a fit would stop at the limit."""
    for size in x.max(axis=0, where=x > 0, initial=0):
        if size and not SMALLEST <= size <= LARGEST:
            raise ValueError(
                f"the largest observation is {size:g}, but scales run from {SMALLEST:g} to "
                f"{LARGEST:g}: change the units"
            )


class ScalarFamily(Family):
    """Every parameter is (N,), or (N, D) for D independent features.

    A subclass names its kernel and gives formulas, on parameters that are always (N, D).
    """

    kernel: ClassVar[str]
    support: ClassVar[str] = "finite"  # Completes "the value is not ...".
    may_be_zero: ClassVar[tuple[str, ...]] = ()  # Though "positive". A fit keeps such a zero.
    spread_names: ClassVar[tuple[str, ...]] = ()  # The parameters that can narrow a state.
    size_place: ClassVar = 0  # Which of the kernel's sums counts the rows that have a spread.

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        """One value for each entry of the parameters."""
        raise NotImplementedError

    def _least_spreads(self, x: Floats) -> Floats | None:
        """(D,): what keeps the likelihood of data like `x` bounded."""
        return None

    def _own_spreads(self) -> Floats | None:
        """(N, D): the variances that `_least_spreads` bounds."""
        return None

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        """The least and the most that a fit may give a parameter."""
        return RANGES.get(self.constraints[name])

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        """Rough parameters for a partition. They are held to the limits afterwards."""
        raise NotImplementedError

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """The M-step, from the weighted average of each of the kernel's summands.

        Results are dropped where there was no weight or the parameter is fixed.
        """
        raise NotImplementedError

    def _derivatives(self, sums: Floats) -> list[Floats]:
        """`_slopes` for each parameter in order, from the weight and the kernel's other sums."""
        raise NotImplementedError

    def _take(self, **values: Any) -> None:
        """Checks and keeps the constructor's parameters: all of them, or none."""
        absent = [name for name, value in values.items() if value is None]
        if len(absent) == len(values):
            self._set(**values)
            return
        if absent:
            raise TypeError(f"{type(self).__name__} needs {' and '.join(absent)} too")
        first = next(iter(values))
        for name, value in values.items():
            array = float_array(name, value, 1, 2)
            self._set(**{name: array})
            require_shape(name, array, getattr(self, first).shape, f"to match {first}")
            least, most = RANGES.get(self.constraints[name], (-np.inf, np.inf))
            least = 0.0 if name in self.may_be_zero else least
            rule = f"must be from {least:g} to {most:g}"
            require(name, array, (array >= least) & (array <= most), rule)

    @property
    def _columns(self) -> list[Floats]:
        """The parameters in order, each (N, D)."""
        return [by_feature(value) for value in self.parameters.values()]

    def _factors(self, n_columns: int) -> list[Factor]:
        columns = self._columns
        return [Factor(self.kernel, columns[0].shape[1], np.concatenate(columns, axis=1))]

    def _problem_with(self, row: Table) -> str:
        return f"{shown(row)} is not {self.support}"

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self._draw(rng, *(value.take(states, axis=0) for value in self.parameters.values()))

    def _floors(self, x: Floats, is_given: bool) -> Any:
        floors, own = self._least_spreads(x), self._own_spreads() if is_given else None
        return floors if floors is None or own is None else np.minimum(floors, own.min(axis=0))

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        variances = self._own_spreads()
        if variances is None or not setting.fixed.isdisjoint(self.spread_names):
            return None
        sizes = statistics[0].reshape(*variances.shape, -1)[..., self.size_place]
        return Spreads(variances, sizes, setting.floors / variances)

    def _held(self, name: str, value: Floats, setting: Setting) -> Floats:
        """`value` within its limits; or the present one, if the parameter is fixed."""
        if name in setting.fixed:
            return by_feature(getattr(self, name))
        limits = self._limits(name, setting.floors)
        return value if limits is None else np.minimum(np.maximum(value, limits[0]), limits[1])

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        with np.errstate(all="ignore"):
            guess = self._guess(x, states, n_states)
        if any(np.isnan(value).any() for value in guess.values()):
            raise ValueError(f"the observations are too large to fit {type(self).__name__} to")
        free = setting._replace(fixed=frozenset())
        return self._shaped(**{name: self._held(name, guess[name], free) for name in guess})

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        olds = dict(zip(self.parameters, self._columns, strict=True))
        sums = _by_summand(statistics, next(iter(olds.values())))
        with np.errstate(all="ignore"):
            estimates = self._estimate(sums[0], sums[1:] / sums[0], setting)
        usable, new = sums[0] > NO_WEIGHT, {}
        for name in estimates.keys() - setting.fixed:
            moves = usable & np.isfinite(estimates[name])
            if name in self.may_be_zero:
                moves &= olds[name] > 0
            new[name] = np.where(moves, self._held(name, estimates[name], setting), olds[name])
        return self._shaped(**new)

    def _slopes(self, statistics: list[Floats]) -> Values:
        found = self._derivatives(_by_summand(statistics, self._columns[0]))
        pairs = zip(self.parameters.items(), found, strict=True)
        return {name: slope.reshape(value.shape) for (name, value), slope in pairs}

    def _moments(self) -> tuple[Floats, Floats]:
        with np.errstate(all="ignore"):
            return by_feature(self.mean())[:, 0], by_feature(self.variance())[:, 0]


def _by_summand(statistics: list[Floats], like: Floats) -> Floats:
    """(sums, N, D)."""
    return statistics[0].reshape(*like.shape, -1).transpose(2, 0, 1)
