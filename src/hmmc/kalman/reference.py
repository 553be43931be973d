"""The Kalman filter and smoother as the textbooks have them, to check the kernels against.

It works in 300-digit decimals, so it needs none of the kernels' care: a diffuse start is simply a
variance of 1e80. It takes about a millisecond a step for a small state.
"""

from decimal import Decimal, localcontext
from math import log, pi
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats

DIGITS = 300
DIFFUSE, INFINITE, NOTHING = Decimal("1e80"), Decimal("1e50"), Decimal("1e-150")


class Moments(NamedTuple):
    means: Floats
    covariances: Floats


class KalmanResult(NamedTuple):
    log_likelihood: float
    predicted: Moments
    filtered: Moments
    smoothed: Moments


def kalman(model: Any, x: Any, inputs: Any = None) -> KalmanResult:
    """Everything about one sequence `x`, (T,) or (T, D), with (T, P) `inputs` if it takes any."""
    rows = np.array(x, dtype=np.float64).reshape(len(x), -1)
    drivers = np.zeros((len(rows), 0)) if inputs is None else np.reshape(inputs, (len(rows), -1))
    with localcontext(prec=DIGITS):
        return _run(model, rows, drivers.astype(np.float64))


def _run(model: Any, rows: Floats, inputs: Floats) -> KalmanResult:
    mean, covariance = _start(model, inputs[0])
    n, total = len(mean), 0.0
    predicted, filtered, steps = [], [], []
    for t, (row, drivers) in enumerate(zip(rows, inputs, strict=True)):
        move = _matrix(model.transitions, drivers) if t else _exact(np.eye(n))
        if t:
            mean = move @ mean + _effect(model.state_inputs, drivers)
            covariance = move @ covariance @ move.T + _matrix(model.process_noise, drivers)
        predicted.append((mean, covariance))

        # The state and the row together are normal. Condition on one feature at a time.
        joint = np.concatenate([_exact(np.eye(n)), _matrix(model.emissions, drivers)])
        mean, covariance = joint @ mean, joint @ covariance @ joint.T
        mean[n:] += _effect(model.observation_inputs, drivers)
        covariance[n:, n:] += _matrix(model.observation_noise, drivers)
        seen = []
        for place, value in enumerate(row, n):
            variance = covariance[place, place]
            if np.isnan(value) or variance < NOTHING:
                continue
            gain, error = covariance[place] / variance, Decimal(value) - mean[place]
            mean, covariance = mean + gain * error, covariance - np.outer(gain, gain) * variance
            seen.append((place, gain, error, variance))
            if variance > INFINITE:
                total -= float((variance / DIFFUSE).ln()) / 2
            else:
                total -= (log(2 * pi) + float(variance.ln() + error**2 / variance)) / 2
        mean, covariance = mean[:n], covariance[:n, :n]
        filtered.append((mean, covariance))
        steps.append((move, joint, seen))
    return KalmanResult(total, *map(_rounded, (predicted, filtered, _smoothed(filtered, steps))))


def _smoothed(filtered: list[tuple[Array, Array]], steps: list[Any]) -> list[tuple[Array, Array]]:
    """De Jong's backward recursion."""
    n = len(filtered[0][0])
    pull, information, smoothed = _exact(np.zeros(n)), _exact(np.zeros((n, n))), []
    for (mean, covariance), (move, joint, seen) in zip(filtered[::-1], steps[::-1], strict=True):
        smoothed.append(
            (mean + covariance @ pull, covariance - covariance @ information @ covariance)
        )
        wider = _exact(np.eye(len(joint), n))
        pull, information = wider @ pull, wider @ information @ wider.T
        for place, gain, error, variance in reversed(seen):
            kept = _exact(np.eye(len(joint)))
            kept[:, place] -= gain
            pull, information = kept.T @ pull, kept.T @ information @ kept
            pull[place] += error / variance
            information[place, place] += 1 / variance
        pull, information = (joint @ move).T @ pull, (joint @ move).T @ information @ joint @ move
    return smoothed[::-1]


def _start(model: Any, inputs: Floats) -> tuple[Array, Array]:
    if not isinstance(model.start, str):
        return _exact(model.start[0]), _exact(model.start[1])
    n = model.n_states
    if n is None:
        raise ValueError("the reference needs a model that knows its sizes: give it n_states=")
    mean = _exact(np.zeros(n))
    if model.start == "diffuse":
        return mean, _exact(np.eye(n)) * DIFFUSE
    mean = mean + _effect(model.state_inputs, inputs)
    power, covariance = _exact(model.transitions), _exact(model.process_noise)
    while np.abs(power).max() > NOTHING:  # Each round doubles the steps that the state has taken.
        mean, covariance = mean + power @ mean, covariance + power @ covariance @ power.T
        power = power @ power
    return mean, covariance


def _exact(values: Any) -> Array:
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(np.asarray(values, dtype=np.float64)))


def _matrix(part: Any, inputs: Floats) -> Array:
    return _exact(np.atleast_2d(part(inputs[None])[0]) if callable(part) else part)


def _effect(weights: Floats | None, inputs: Floats) -> Any:
    return 0 if weights is None else _exact(weights) @ _exact(inputs)


def _rounded(steps: list[tuple[Array, Array]]) -> Moments:
    means, covariances = (np.array(own).astype(np.float64) for own in zip(*steps, strict=True))
    is_infinite = np.abs(covariances) > float(INFINITE)
    return Moments(means, np.where(is_infinite, np.copysign(np.inf, covariances), covariances))
