"""Pictures of models and data. Needs matplotlib, which the `plot` extra installs.

Each function draws on `ax`, or on a new figure if there is none, and returns the `Axes`.
"""

from hmmc.plot.checks import convergence, residuals
from hmmc.plot.covariates import covariate
from hmmc.plot.densities import emissions
from hmmc.plot.graph import transitions
from hmmc.plot.heat_map import means
from hmmc.plot.style import colors
from hmmc.plot.timelines import posteriors, states

__all__ = [
    "colors",
    "convergence",
    "covariate",
    "emissions",
    "means",
    "posteriors",
    "residuals",
    "states",
    "transitions",
]
