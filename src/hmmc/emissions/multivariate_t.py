"""Student's t over features that are correlated, and that have their outliers together."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, require, require_shape
from hmmc.data import Table
from hmmc.emissions.base import Factor, Setting
from hmmc.emissions.covariances import (
    MAX_FULL_FEATURES,
    check_covariances,
    exceed,
    floored,
    floors_below,
    full_sums,
    normal_slopes,
    spreads_of,
)
from hmmc.emissions.estimation import NO_WEIGHT, averages
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.scalar import LARGEST, SMALLEST
from hmmc.emissions.spreads import Spreads, variance_floors
from hmmc.emissions.student_t import StudentT, dof_limits, excess_variance


class MultivariateT(StudentT):
    """What `StudentT(covariance="full")` gives.

    Args:
        locations: (N, D).
        scales: (N, D, D): positive definite. The covariances are `scales * dofs / (dofs - 2)`.
        dofs: (N,).
    """

    option_names = ("covariance",)
    constraints: ClassVar = {"locations": "real", "scales": "covariance", "dofs": "positive"}
    covariance = "full"

    def __init__(
        self,
        locations: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        dofs: ArrayLike | None = None,
        *,
        covariance: str | None = None,
    ) -> None:
        if covariance not in (None, "full"):
            raise ValueError(f'scales (N, D, D) have covariance="full", not {covariance!r}')
        if locations is None or scales is None or dofs is None:
            self._take(locations=locations, scales=scales, dofs=dofs)
            return
        centres, dofs = float_array("locations", locations, 1, 2), float_array("dofs", dofs, 1)
        require_shape("dofs", dofs, centres.shape[:1], "to match locations")
        is_allowed = (dofs >= SMALLEST) & (dofs <= LARGEST)
        require("dofs", dofs, is_allowed, f"must be from {SMALLEST:g} to {LARGEST:g}")
        scales = check_covariances(scales, centres.shape[:1], centres[0].size, "scales")
        self._set(locations=centres, scales=scales, dofs=dofs)

    @property
    def _columns(self) -> list[Floats]:
        """Those of each feature's own t."""
        n, size, _ = self.scales.shape
        deviations = np.sqrt(self.scales.diagonal(0, 1, 2))
        return [self.locations.reshape(n, size), deviations, self.dofs[:, None].repeat(size, 1)]

    def _factors(self, n_columns: int) -> list[Factor]:
        n, size, _ = self.scales.shape
        parts = [value.reshape(n, -1) for value in self.parameters.values()]
        return [Factor("student_t_full", size, np.concatenate(parts, axis=1))]

    def sample(self, states: Array, rng: np.random.Generator) -> Floats:
        noise = Gaussian(0 * self.locations, covariances=self.scales).sample(states, rng)
        half = self.dofs[states] / 2
        stretch = np.sqrt(half / rng.gamma(half).clip(SMALLEST)).clip(max=LARGEST)
        return self.locations[states] + (noise.T * stretch).T

    def mean(self) -> Floats:
        return np.where(self.dofs > 1, self.locations.T, np.nan).T

    def _covariances(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self.scales * excess_variance(self.dofs)[:, None, None]

    def _bound(self, table: Table) -> Self:
        if not self.is_template:
            return self
        if (size := table.n_features) > MAX_FULL_FEATURES:
            raise ValueError(f"full covariances take at most {MAX_FULL_FEATURES} features")
        locations = np.zeros((1, size) if table.has_feature_axis else 1)
        return self.replace(locations=locations, scales=np.eye(size)[None], dofs=[8])

    def _floors(self, x: Floats, is_given: bool) -> Floats:
        floors = variance_floors(x)
        return floors_below(self.scales, floors) if is_given else floors

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        if "scales" in setting.fixed:
            return None
        sizes = statistics[0][: 3 * len(self.dofs) : 3]
        return spreads_of(self.scales, sizes, setting.floors, self.scales.shape[1])

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        with np.errstate(all="ignore"):
            guess = self._guess(x, states, n_states)
            variances = np.maximum(guess["scales"] ** 2, setting.floors)
        if not np.isfinite(variances).all():
            raise ValueError("the observations are so large that their variance overflows")
        scales = variances[:, :, None] * np.eye(x.shape[1])
        return self._shaped(locations=guess["locations"], scales=scales, dofs=guess["dofs"][:, 0])

    def _sums(self, statistics: list[Floats]) -> tuple[Floats, Floats]:
        """The kernel's three own sums, and the moments under the expected precisions."""
        n, size, _ = self.scales.shape
        own, normal = statistics[0][: 3 * n], statistics[0][3 * n :].reshape(3, -1)
        moments = full_sums(normal[0], n, size)
        moments[:, 1:, 1:] += full_sums(normal[1] - normal[2], n, size)[:, 1:, 1:]
        return own.reshape(n, 3).T, moments

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        """EM as for one feature, and a Newton step in the log of the dofs."""
        (sizes, slope, bend), moments = self._sums(statistics)
        precisions, new = moments[:, :1, :1], {}
        shifts = averages(moments[:, 1:, :1], precisions, 0.0) * ("locations" not in setting.fixed)
        new["locations"] = self.locations + shifts.reshape(self.locations.shape)
        scatter = moments[:, 1:, 1:] - precisions * shifts * shifts.swapaxes(1, 2)
        scatter = (scatter + scatter.swapaxes(1, 2)) / 2
        floors = setting.floors.reshape(-1, shifts.shape[1])
        new["scales"] = averages(scatter, precisions, self.scales)
        if not exceed(new["scales"], floors):
            new["scales"] = floored(averages(scatter, sizes[:, None, None], self.scales), floors)
        step = slope / np.maximum(np.abs(bend - slope), np.abs(slope) + NO_WEIGHT)
        new["dofs"] = (self.dofs * np.exp(step * (sizes > NO_WEIGHT))).clip(*dof_limits(self.dofs))
        return self._with(**{name: new[name] for name in new.keys() - setting.fixed})

    def _escapes(self, statistics: list[Floats], setting: Setting) -> Iterator[Self]:
        """Newton's steps need none."""
        return iter(())

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats]:
        (sizes, slope, _), moments = self._sums(statistics)
        locations, scales = normal_slopes(
            self.scales, sizes, moments[:, 1:, :1], moments[:, 1:, 1:]
        )
        locations = locations.reshape(self.locations.shape)
        return {"locations": locations, "scales": scales, "dofs": slope / self.dofs}


StudentT._multivariate = MultivariateT
