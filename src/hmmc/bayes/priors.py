"""Priors as users state them. `hmmc.fit` takes the same ones."""

from hmmc.fitting.priors import Dirichlet, GammaPrior, NormalInverseWishart, NormalPrior

__all__ = ["Dirichlet", "GammaPrior", "NormalInverseWishart", "NormalPrior"]
