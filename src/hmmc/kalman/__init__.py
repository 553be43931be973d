"""The linear Gaussian model: a hidden Markov model with a continuous state."""

from hmmc.kalman.constructors import constant_velocity, local_level, local_trend
from hmmc.kalman.model import LinearGaussian
from hmmc.kalman.results import GaussianForecast, StateEstimates

__all__ = [
    "GaussianForecast",
    "LinearGaussian",
    "StateEstimates",
    "constant_velocity",
    "local_level",
    "local_trend",
]
