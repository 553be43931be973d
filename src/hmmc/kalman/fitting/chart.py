"""Coordinates around a candidate, in which the log likelihood curves about equally every way.

A covariance is L L', and each entry of L is the sinh of a coordinate. That is like a log for a
variance that must grow a millionfold, and yet reaches 0, where many maxima lie.
"""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from hmmc.arrays import Floats
from hmmc.kalman.fitting.candidate import NOISE_OF, Candidate, Statistics, inverse_root, reciprocal
from hmmc.kalman.fitting.freedom import Blocks, Kind, Scaled

KNEE = 0.25  # The share of a deviation below which its coordinate turns from a log to linear.
AT_ONE = float(np.arcsinh(1 / KNEE))


class Axes(Protocol):
    """The coordinates of one part."""

    origin: Floats

    def value(self, at: Floats) -> Floats: ...

    def gradient(self, of_value: Floats) -> Floats:
        """At the latest `value`."""


class _Variances:
    """Covariances that are a sum of fixed matrices, each times a square: (K, size^2) of them."""

    def __init__(self, value: Floats, kind: Kind) -> None:
        self.shape, self.origin = value.shape, np.array([AT_ONE])
        self.terms, self.rest = value.reshape(1, -1) * KNEE**2, None
        if isinstance(kind, Blocks) and len(value) > 1:
            places = np.flatnonzero(kind.free)
            self.terms = np.zeros((len(places), value.size))
            self.terms[np.arange(len(places)), places] = value.flat[places] * KNEE**2
            self.rest, self.origin = (value * ~kind.free).ravel(), self.origin.repeat(len(places))

    def value(self, at: Floats) -> Floats:
        self.at = at
        value: Floats = np.square(np.sinh(at)).dot(self.terms)
        return (value if self.rest is None else value + self.rest).reshape(self.shape)

    def gradient(self, of_value: Floats) -> Floats:
        found: Floats = self.terms.dot(of_value.ravel()) * np.sinh(self.at + self.at)
        return found


class _Covariance:
    def __init__(self, value: Floats, kind: Kind) -> None:
        self.free, self.rest = np.tril(kind.free), value * ~kind.free
        deviations = np.sqrt(value.diagonal())
        inverse = reciprocal(deviations)
        correlations = value * kind.free * inverse * inverse[:, None]
        np.fill_diagonal(correlations, 1 + 1e-12)
        self.scales = KNEE * deviations[self.free.nonzero()[0]]
        self.origin = np.arcsinh(np.linalg.cholesky(correlations)[self.free] / KNEE)

    def value(self, at: Floats) -> Floats:
        self.at, self.root = at, np.zeros(self.free.shape)
        self.root[self.free] = self.scales * np.sinh(at)
        return self.root @ self.root.T + self.rest

    def gradient(self, of_value: Floats) -> Floats:
        found: Floats = (
            ((of_value + of_value.T) @ self.root)[self.free] * self.scales * np.cosh(self.at)
        )
        return found


class _Weights:
    """A unit changes the predictions by about the deviation of their noise."""

    def __init__(self, value: Floats, kind: Kind, deviations: Floats, moments: Floats) -> None:
        self.first, self.free = value, kind.free.reshape(len(value), -1)
        self.left, self.origin = deviations[:, None], np.zeros(int(kind.free.sum()))
        is_whole = self.free.all()
        self.right = (
            inverse_root(moments) if is_whole else np.diag(np.sqrt(reciprocal(moments.diagonal())))
        )

    def value(self, at: Floats) -> Floats:
        change = np.zeros(self.free.shape)
        change[self.free] = at
        return self.first + (self.left * change @ self.right).reshape(self.first.shape)

    def gradient(self, of_value: Floats) -> Floats:
        found: Floats = (self.left * of_value.reshape(self.free.shape) @ self.right.T)[self.free]
        return found


def _axes(name: str, candidate: Candidate, statistics: Statistics) -> Axes:
    kind, value = candidate.kinds[name], candidate.arrays[name]
    if isinstance(kind, Scaled | Blocks):
        is_diagonal = np.count_nonzero(kind.free) == np.count_nonzero(kind.free.diagonal())
        return (_Variances if is_diagonal or isinstance(kind, Scaled) else _Covariance)(value, kind)
    moments = statistics.regressors(name, candidate.system.n) / statistics.n_steps
    return _Weights(value, kind, np.sqrt(_error_variances(name, candidate, statistics)), moments)


def _error_variances(name: str, candidate: Candidate, statistics: Statistics) -> Floats:
    """Of what the weights predict, roughly. A noise may be 0, so Q is let spread a step further."""
    arrays, n = candidate.arrays, candidate.system.n
    is_of_rows = NOISE_OF[name] == "observation_noise"
    variances = np.zeros(len(arrays[name]))
    if NOISE_OF[name] in arrays:
        variances += arrays[NOISE_OF[name]].diagonal()
    through = arrays.get("emissions" if is_of_rows else "transitions")
    if through is not None and "process_noise" in arrays:
        variances += np.vecdot(through @ arrays["process_noise"], through)
    states = statistics.sums["moments"].diagonal()[:n] / statistics.n_steps
    fallback = states.max() if is_of_rows else np.where(states > 0, states, states.max())
    return np.where(variances > 0, variances, 1e-2 * fallback)


class Chart:
    """`given` has the axes of any parts that are not to be drawn from the statistics."""

    def __init__(
        self, candidate: Candidate, statistics: Statistics, given: Mapping[str, Axes] = {}
    ) -> None:
        self.candidate, self.parts, first = candidate, list[tuple[str, Axes, slice]](), 0
        for name in candidate.kinds:
            axes = given.get(name) or _axes(name, candidate, statistics)
            self.parts.append((name, axes, slice(first, first := first + len(axes.origin))))
        self.origin = np.concatenate([axes.origin for _, axes, _ in self.parts])
        for _, axes, _ in self.parts:
            axes.value(axes.origin)

    def at(self, vector: Floats) -> Candidate:
        return self.candidate.with_arrays(
            {name: axes.value(vector[own]) for name, axes, own in self.parts}
        )

    def gradient(self, statistics: Statistics) -> Floats:
        """At the latest candidate, whose statistics these are."""
        return np.concatenate(
            [axes.gradient(statistics.sums[name]) for name, axes, _ in self.parts]
        )
