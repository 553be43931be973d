"""Emission families: what each state's observations look like. One family a file."""

from hmmc.emissions.base import Emissions
from hmmc.emissions.categorical import Categorical
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.log_scores import LogScores
from hmmc.emissions.poisson import Poisson

__all__ = ["Categorical", "Emissions", "Gaussian", "LogScores", "Poisson"]
