"""Bell curves with heavy tails."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import betaln

from hmmc.arrays import Array, Floats, one_of
from hmmc.emissions.base import Setting, n_axes
from hmmc.emissions.estimation import state_moments
from hmmc.emissions.marginals import Tails
from hmmc.emissions.scalar import LARGEST, ScalarFamily, Values
from hmmc.emissions.shapes import gamma_rest, log_gap, shape_with_gap
from hmmc.emissions.spreads import variance_floors
from hmmc.emissions.tails import beta_tails

FITTED_DOFS = (0.05, 1e6)
NEARLY_NORMAL = 25.0
LEAPS = np.array([1.05, 1.3, 2, 8])[:, None, None]


class StudentT(ScalarFamily):
    """Student's t. `locations`, `scales` and `dofs` are (N,), or (N, D) for independent features.

    With `covariance="full"`, or `scales` (N, D, D), it is a `MultivariateT`.
    """

    kernel = "student_t"
    spread_names = ("scales",)
    parameter_names = ("locations", "scales", "dofs")
    constraints: ClassVar = {"locations": "real", "scales": "positive", "dofs": "positive"}
    locations: Floats
    scales: Floats
    dofs: Floats
    _multivariate: ClassVar[type[StudentT]]  # The subclass for several features sets it.

    def __new__(cls, locations: Any = None, scales: Any = None, *_: Any, **options: Any) -> Self:
        if cls is StudentT and (options.get("covariance") == "full" or n_axes(scales) == 3):
            return object.__new__(cls._multivariate)  # type: ignore[return-value]
        return object.__new__(cls)

    def __init__(
        self,
        locations: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        dofs: ArrayLike | None = None,
        *,
        covariance: str | None = None,
    ) -> None:
        one_of("covariance", covariance, (None, "diag", "full"))
        self._take(locations=locations, scales=scales, dofs=dofs)

    def _draw(self, rng: np.random.Generator, *parameters: Floats) -> Array:
        locations, scales, dofs = parameters
        return locations + scales * rng.standard_t(dofs).clip(-LARGEST, LARGEST)

    def mean(self) -> Floats:
        return np.where(self.dofs > 1, self.locations, np.nan)

    def variance(self) -> Floats:
        _, scales, dofs = self._columns
        with np.errstate(over="ignore"):
            return (scales**2 * excess_variance(dofs)).reshape(self.locations.shape)

    def _moments(self) -> tuple[Floats, Floats]:
        locations, scales, _ = self._columns
        return locations[:, 0], scales[:, 0] ** 2

    def _log_tails(self, x: Floats) -> Tails:
        locations, scales, dofs = self._columns
        distance, width, half = x - locations, scales * np.sqrt(dofs), np.full_like(dofs, 0.5)
        square = (distance / width) ** 2
        both = beta_tails(dofs / 2, half, 1 / (1 + square), 1 / (1 + 1 / square))[0]
        power_law = dofs * (np.log(width) - np.log(np.abs(distance))) - np.log(dofs / 2)
        outer = np.where(square < 1e200, both, power_law - betaln(dofs / 2, half)) - np.log(2)
        inner = np.log1p(-np.exp(outer))
        return np.where(distance < 0, outer, inner), np.where(distance < 0, inner, outer)

    def _least_spreads(self, x: Floats) -> Floats:
        return variance_floors(x)

    def _own_spreads(self) -> Floats:
        return self._columns[1] ** 2

    def _limits(self, name: str, floors: Any) -> tuple[Any, Any] | None:
        if name == "dofs":
            return dof_limits(self.dofs)
        return (np.sqrt(floors), LARGEST) if name == "scales" else None

    def _points(self, x: Floats) -> Floats:
        centres, widths = _bulk(x)
        return np.arcsinh((x - centres) / widths)

    def _guess(self, x: Floats, states: Array, n_states: int) -> Values:
        centres, widths = _bulk(x)
        means, variances = state_moments(self._points(x), states, n_states)
        return {
            "locations": centres + widths * np.sinh(means),
            "scales": widths * np.cosh(means) * np.sqrt(variances),
            "dofs": np.full_like(means, 8),
        }

    def _estimate(self, weights: Floats, averages: Floats, setting: Setting) -> Values:
        """EM, with a hidden gamma precision for each value. Where the scale is free to follow,
        the precisions' mean is estimated too, which is quicker (parameter expansion)."""
        locations, scales, dofs = self._columns
        discount, first, second, _, log_spread = averages
        shift = first / discount * ("locations" not in setting.fixed)
        precision, width = discount * (1 + 1 / dofs), scales * np.sqrt(dofs)
        expanded = width * np.sqrt(np.maximum(second / discount - shift**2, 0))
        follows = self._held("scales", expanded, setting) == expanded
        gap = log_spread + np.log(discount) + log_gap((dofs + 1) / 2)
        gap += ~follows * (precision - 1 - np.log(precision))
        new_scales = np.where(follows, expanded, expanded * np.sqrt(precision))
        step = {
            "locations": locations + width * shift,
            "scales": self._held("scales", new_scales, setting),
            "dofs": self._held("dofs", 2 * shape_with_gap(gap), setting),
        }
        if "dofs" in setting.fixed or dofs.max() <= 8:
            return step
        ratio = (scales / step["scales"]) ** 2 * dofs / step["dofs"]
        most = log_spread + np.log1p(ratio * (second - shift**2 * discount) - second)
        assured = np.fmax(_fit(step["scales"], step["dofs"], most), _fit(scales, dofs, log_spread))
        leap, fit = self._leap(averages, setting)
        return {
            name: np.where((dofs > 8) & (fit > assured), leap[name], step[name]) for name in step
        }

    def _derivatives(self, sums: Floats) -> list[Floats]:
        (_, scales, dofs), (size, _, first, second, _, logs) = self._columns, sums
        widening = (dofs + 1) * second - size
        rests = np.log1p(1 / dofs) + log_gap(dofs / 2) - log_gap((dofs + 1) / 2)
        pull = (dofs + 1) * first / (scales * np.sqrt(dofs))
        return [pull, widening / scales, (size * rests - logs + widening / dofs) / 2]

    def _escapes(self, statistics: list[Floats], setting: Setting) -> Iterator[Self]:
        """Near the normal limit EM barely moves the dofs, but the kurtosis says where they belong.

        The kernel's q = z^2 / (dofs + z^2) has mean(q^2) / mean(q)^2 = 3 (dofs + 1) / (dofs + 3).
        """
        _, scales, dofs = self._columns
        if "dofs" in setting.fixed or dofs.max() <= NEARLY_NORMAL:
            return
        sizes, *_, mean, square, _ = statistics[0].reshape(*dofs.shape, -1).transpose(2, 0, 1)
        with np.errstate(all="ignore"):
            excess = np.nan_to_num(square * sizes / mean**2 - 3 * (dofs + 1) / (dofs + 3), posinf=0)
        change = np.where(dofs > NEARLY_NORMAL, excess.clip(0) / (6 + 4 * excess.clip(0)), 0)
        for length in (1, 1 / 4, 1 / 32) if change.any() else ():
            new = 1 / (1 / dofs + length * change)
            shrink = np.where(change > 0, (1 - 2 / new) / (1 - 2 / dofs.clip(3)), 1) ** 0.5
            yield self._shaped(dofs=new, scales=self._held("scales", scales * shrink, setting))

    def _leap(self, averages: Floats, setting: Setting) -> tuple[Values, Floats]:
        """Larger dofs at the same variance, and a lower bound on their fit.

        EM adds at most 1 to the dofs, so it would crawl towards a normal distribution. Here each
        log(1 + z^2) changes by log(1 + change q), whose mean two moments of q bound from above.
        """
        locations, scales, dofs = self._columns
        mean, square, log_spread = averages[2:]
        new_dofs = self._held("dofs", dofs * LEAPS, setting)
        same_variance = scales * np.sqrt((1 - 2 / new_dofs) / (1 - 2 / dofs))
        new_scales = self._held("scales", same_variance, setting) * np.ones_like(LEAPS)
        change = (scales / new_scales) ** 2 * dofs / new_dofs - 1
        most = log_spread + mean**2 / square * np.log1p(change * square / mean)
        fits = np.fmax(_fit(new_scales, new_dofs, most), -np.inf)
        best = np.take_along_axis(
            np.array([new_scales, new_dofs, fits]), fits.argmax(0)[None, None], 1
        )
        return {"locations": locations, "scales": best[0, 0], "dofs": best[1, 0]}, best[2, 0]


def dof_limits(dofs: Floats) -> tuple[float, float]:
    """What a fit may reach, from these."""
    return min(FITTED_DOFS[0], dofs.min()), max(FITTED_DOFS[1], dofs.max())


def excess_variance(dofs: Floats) -> Floats:
    """The variance at a scale of 1."""
    return np.where(dofs > 2, dofs / (dofs - 2).clip(1e-300), np.where(dofs > 1, np.inf, np.nan))


def _fit(scales: Floats, dofs: Floats, log_spread: Floats) -> Floats:
    """The mean log density but for a constant, given the mean of log(1 + z^2)."""
    power = (dofs + 1) / 2
    rests = gamma_rest(power) - gamma_rest(dofs / 2)
    return power * (np.log1p(1 / dofs) - log_spread) + rests - np.log(scales)


def _bulk(x: Floats) -> tuple[Floats, Floats]:
    """Each feature's median, and a distance from it that holds most of the values."""
    x = np.where(np.isnan(x).all(axis=0), 0, x)
    centres = np.nanmedian(x, axis=0)
    widths = np.nanquantile(np.abs(x - centres), 0.9, axis=0)
    return centres, np.maximum(widths, np.sqrt(variance_floors(x)))
