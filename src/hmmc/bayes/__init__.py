"""Bayesian inference: conjugate priors and a Gibbs sampler."""

from hmmc.bayes.priors import Dirichlet, GammaPrior, NormalInverseWishart, NormalPrior
from hmmc.bayes.sampler import Draws, gibbs

__all__ = ["Dirichlet", "Draws", "GammaPrior", "NormalInverseWishart", "NormalPrior", "gibbs"]
