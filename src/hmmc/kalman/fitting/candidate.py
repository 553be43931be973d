"""One setting of the parameters, and EM's step from it.

The E-step gives the gradient of the log likelihood and the states' second moments. By Fisher's
identity the M-step follows from those: it is the gradient over the complete-data information.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats
from hmmc.constraints import Constraint
from hmmc.kalman.fitting.freedom import Blocks, Kind, Scaled
from hmmc.kalman.parts import label
from hmmc.kalman.system import System

# The covariance of what each part of weights leaves unexplained.
NOISE_OF = {
    "transitions": "process_noise",
    "state_inputs": "process_noise",
    "emissions": "observation_noise",
    "observation_inputs": "observation_noise",
    "start_mean": "start_covariance",
}


class Statistics(NamedTuple):
    """The gradient of each free part, "moments" if any weights are free, and weighted counts."""

    sums: dict[str, Floats]
    n_steps: float
    n_sequences: float
    n_values: float

    def plus(self, other: Statistics) -> Statistics:
        sums = {name: own + other.sums[name] for name, own in self.sums.items()}
        return Statistics(sums, *(a + b for a, b in zip(self[1:], other[1:], strict=True)))

    def n_draws(self, name: str) -> float:
        """How often the noise of that covariance was drawn, or a little more."""
        return self.n_sequences if name == "start_covariance" else self.n_steps

    def regressors(self, name: str, n: int) -> Floats:
        """The summed second moments of what those weights multiply."""
        if name == "start_mean":
            return np.array([[self.n_sequences]])
        own = slice(n, None) if name.endswith("inputs") else slice(n)
        return self.sums["moments"][own, own]


class Candidate:
    """`origin` is the model that the fit was given, with the names that it has learned.

    `has_slopes` is False where the gradient has been found to lose its digits.
    """

    is_declared = True

    def __init__(
        self, system: System, kinds: Mapping[str, Kind], origin: Any, has_slopes: bool = True
    ) -> None:
        self.system, self.kinds, self.origin, self.has_slopes = system, kinds, origin, has_slopes
        self.arrays = system.arrays

    def values(self) -> dict[str, Floats]:
        return {label(name): array for name, array in self.arrays.items()}

    def constraints(self) -> dict[str, Constraint]:
        return {label(name): kind for name, kind in self.kinds.items()}

    def with_values(self, values: Mapping[str, Floats]) -> Candidate:
        return self.with_arrays({name.replace(".", "_"): own for name, own in values.items()})

    def with_arrays(self, arrays: Mapping[str, Floats]) -> Candidate:
        """Raises ValueError if they make no model."""
        return Candidate(self.system.with_arrays(arrays), self.kinds, self.origin, self.has_slopes)

    def slopes(self, statistics: Statistics | None) -> dict[str, Floats] | None:
        """The gradient, laid out like `values`. A part that is held may have 0."""
        if statistics is None or not self.has_slopes:
            return None
        return {
            label(name): statistics.sums.get(name, 0 * own) for name, own in self.arrays.items()
        }

    def log_prior(self) -> float:
        return 0.0

    def shaped(self, name: str, values: Floats) -> Floats:
        """An entry that is held has an error of 0, which `standard_errors` leaves as NaN."""
        kind = self.kinds.get(name.replace(".", "_"))
        return values if kind is None else np.where(np.isnan(values) & ~kind.free, 0, values)

    def model(self) -> Any:
        """With each part in the form that it was given, where that can still hold it."""
        given, parts = self.origin._given, dict[str, Any]()
        for name, array in self.arrays.items():
            form = given.get(name)
            if form is not None and name not in self.kinds:
                parts[name] = form
            elif isinstance(form, float) and array.size == 1:
                parts[name] = array.item()
            else:
                parts[name] = array.reshape(getattr(form, "shape", array.shape))
        if "start_mean" in parts:
            parts["start"] = parts.pop("start_mean"), parts.pop("start_covariance")
        return self.origin.replace(**parts)

    def updates(self, statistics: Statistics | None, /) -> Iterator[Candidate]:
        """The M-step, then shorter ones: fixed entries or a stationary start make it inexact."""
        if statistics is not None:
            steps = {name: self._step(name, statistics) for name in self.kinds}
            for share in (1, 0.5, 0.1):
                with suppress(ValueError):
                    yield self.with_arrays(
                        {name: self.arrays[name] + share * step for name, step in steps.items()}
                    )
        yield self

    def _step(self, name: str, statistics: Statistics) -> Floats:
        kind, value, gradient = self.kinds[name], self.arrays[name], statistics.sums[name]
        if isinstance(kind, Scaled):
            n_terms = statistics.n_draws(name) * len(value)
            return value * float(2 * np.vdot(value, gradient) / n_terms)
        if isinstance(kind, Blocks):
            step = value @ (gradient * kind.free) @ value / statistics.n_draws(name)
            return step + step.T
        noise = self.arrays.get(NOISE_OF[name])
        if noise is None:  # It varies by step, so these weights are left to the quasi-Newton steps.
            return np.zeros_like(value)
        moments = statistics.regressors(name, self.system.n)
        gradient = (gradient * kind.free).reshape(len(value), -1)
        if kind.free.all():
            whitening = inverse_root(moments)
            step = noise @ gradient @ whitening.T @ whitening
        else:
            step = np.outer(noise.diagonal(), reciprocal(moments.diagonal())) * gradient
        return step.reshape(value.shape)


def reciprocal(values: Floats) -> Floats:
    """0 for what is not positive."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def inverse_root(moments: Floats) -> Floats:
    """W with W' W the inverse of `moments`, kept finite where they are singular."""
    scales = np.sqrt(reciprocal(moments.diagonal()))
    sizes, axes = np.linalg.eigh(moments * scales * scales[:, None])
    whitening: Floats = (axes / np.sqrt(np.maximum(sizes, 1e-14))).T * scales
    return whitening
