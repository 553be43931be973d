"""The models that are wanted most often. `hmmc.fit` learns their variances and keeps their form."""

from functools import partial
from typing import Any

import numpy as np

from hmmc._native.kalman import MAX_SIZE
from hmmc.arrays import Floats, real_number, whole_number
from hmmc.kalman.model import LinearGaussian

KNOWN_MOTION = {"transitions": "fixed", "emissions": "fixed"}
LARGEST = np.finfo(np.float64).max


def local_level(
    level_noise: float = 1.0, observation_noise: float = 1.0, **options: Any
) -> LinearGaussian:
    """A level that takes a random walk, seen through noise. Both arguments are variances.

    Other keywords go to `LinearGaussian`.
    """
    noise = real_number("level_noise", level_noise, LARGEST)
    options = {"states": ["level"], "structure": KNOWN_MOTION} | options
    return LinearGaussian(1.0, noise, 1.0, observation_noise, **options)


def local_trend(
    level_noise: float = 1.0,
    slope_noise: float = 1.0,
    observation_noise: float = 1.0,
    *,
    season: int | None = None,
    season_noise: float = 1.0,
    **options: Any,
) -> LinearGaussian:
    """A level that moves by a slope, where both take random walks; and perhaps a season.

    The state is the level, the slope and, with a season, its effect at this step and at each of the
    `season - 2` before. A variance of 0 stays 0 in a fit, so `slope_noise=0` is a steady drift.

    Args:
        season: The steps in a cycle, such as 12 for months. A cycle's effects add up to noise of
            variance `season_noise`.
        options: For `LinearGaussian`.
    """
    n = 2 if season is None else 1 + whole_number("season", season, 2, MAX_SIZE - 1)
    transitions, noises, emissions = np.eye(n, k=-1), np.zeros(n), np.zeros(n)
    transitions[:2, :2] = [[1, 1], [0, 1]]
    noises[0] = real_number("level_noise", level_noise, LARGEST)
    noises[1] = real_number("slope_noise", slope_noise, LARGEST)
    emissions[0], names = 1, ["level", "slope"]
    if season is not None:
        transitions[2] = [0, 0, *[-1] * (n - 2)]
        noises[2], emissions[2] = real_number("season_noise", season_noise, LARGEST), 1
        names += ["season", *(f"season at lag {lag}" for lag in range(1, n - 2))]
    options = {"states": names, "structure": KNOWN_MOTION | {"process_noise": "diagonal"}} | options
    return LinearGaussian(transitions, np.diag(noises), emissions, observation_noise, **options)


def constant_velocity(
    n_dimensions: int = 2,
    acceleration_noise: float = 1.0,
    observation_noise: Any = 1.0,
    *,
    dt: float | None = 1.0,
    **options: Any,
) -> LinearGaussian:
    """An object whose position is measured, and whose velocity takes a random walk in time.

    The state is the positions, and then the velocities.

    Args:
        n_dimensions: Of the space that it moves in.
        acceleration_noise: The variance that a velocity gains in one unit of time.
        observation_noise: The variance of each coordinate, or their covariance.
        dt: The time between steps. None reads the time since the step before from the first column
            of `inputs=`; such a model can be pickled, but not saved.
        options: For `LinearGaussian`.
    """
    d = whole_number("n_dimensions", n_dimensions, 1, MAX_SIZE // 2)
    rate = real_number("acceleration_noise", acceleration_noise, LARGEST)
    parts: list[Any] = [partial(_motion, d), partial(_jolts, d, rate)]
    structure = KNOWN_MOTION | {"process_noise": "scaled"}
    if dt is not None:
        parts = [part(np.array([[real_number("dt", dt, LARGEST)]]))[0] for part in parts]
    if np.ndim(observation_noise) == 0:
        structure["observation_noise"] = "scaled"
    names = [f"{kind} {axis}" for kind in ("position", "velocity") for axis in range(d)]
    options = {"states": names, "structure": structure} | options
    return LinearGaussian(parts[0], parts[1], np.eye(d, 2 * d), observation_noise, **options)


def _motion(d: int, inputs: Floats) -> Floats:
    return _each_axis(d, 1.0, inputs[:, 0], 0.0, 1.0)


def _jolts(d: int, rate: float, inputs: Floats) -> Floats:
    """White noise in the acceleration, integrated over each step."""
    time = inputs[:, 0]
    shared = rate * time**2 / 2
    return _each_axis(d, shared * time * (2 / 3), shared, shared, rate * time)


def _each_axis(d: int, *entries: Any) -> Floats:
    """(k, 2 d, 2 d): the same 2 x 2 matrix for each axis, from its entries row by row."""
    matrices = np.zeros((len(entries[1]), 2 * d, 2 * d))
    for place, entry in enumerate(entries):
        for axis in range(d):
            matrices[:, place // 2 * d + axis, place % 2 * d + axis] = entry
    return matrices
