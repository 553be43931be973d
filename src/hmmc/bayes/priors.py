"""Priors as users state them. Each argument broadcasts to the shape of its parameter."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Dirichlet:
    """For the start, each row of the transitions, or each state's symbols. 1 is flat."""

    concentration: Any = 1.0


@dataclass(frozen=True)
class GammaPrior:
    """For Poisson rates, with mean `shape / rate`. By default that is the largest fitted rate."""

    shape: Any = 1.0
    rate: Any = None


@dataclass(frozen=True)
class NormalInverseWishart:
    """covariance ~ InverseWishart(dofs, scale), and mean ~ Normal(mean, covariance / weight).

    A lone or diagonal variance is inverse gamma (dofs / 2, scale / 2). For full covariances,
    `scale` is a matrix, one for each state, or a number that multiplies the identity. A tied or
    spherical covariance has one `dofs` and `scale`. What is left out is weak, and is scaled by a
    maximum likelihood fit.
    """

    mean: Any = None
    weight: Any = None
    dofs: Any = None
    scale: Any = None
