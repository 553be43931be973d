"""What a forecast gives: the distribution of each coming step."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Floats, float_array, read_only, require
from hmmc.emissions import Emissions, Gaussian, Regression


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


class RegressionForecast(Forecast):
    """`means` (horizon, N) are those of the observation, given the state at its step."""

    def __init__(self, probs: Floats, family: Regression, means: Floats) -> None:
        super().__init__(probs, family)
        self._family, self._means = family, means
        self.mean = (probs * means).sum(axis=-1)

    def quantile(self, q: ArrayLike) -> Floats:
        if self._family.lags and self.probs.shape[-2] > 1:
            raise ValueError("with lags, quantiles are exact only for a horizon of 1")
        steps = zip(self._rows, self._means.reshape(self._rows.shape), strict=True)
        each = (Forecast(p[None], Gaussian(m, self._family.variances)) for p, m in steps)
        found = np.concatenate([step.quantile(q) for step in each], axis=-1)
        return found.reshape(*found.shape[:-1], *self.probs.shape[:-1])


class ProductForecast(Forecast):
    """Of `Independent`, from the forecast of each part."""

    def __init__(self, probs: Floats, family: Emissions, parts: list[Forecast]) -> None:
        super().__init__(probs, family)
        self._parts = parts

    @cached_property
    def mean(self) -> Floats:
        return self._side_by_side([part.mean for part in self._parts], ())

    def quantile(self, q: ArrayLike) -> Floats:
        return self._side_by_side([part.quantile(q) for part in self._parts], np.shape(q))

    def _side_by_side(self, each: list[Floats], leading: tuple[int, ...]) -> Floats:
        shape = *leading, *self.probs.shape[:-1], -1
        return np.concatenate([values.reshape(shape) for values in each], axis=-1)
