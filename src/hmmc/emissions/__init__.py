"""Emission families: what each state's observations look like. One family a file."""

from hmmc.emissions.base import Emissions
from hmmc.emissions.bernoulli import Bernoulli
from hmmc.emissions.beta import Beta
from hmmc.emissions.binomial import Binomial
from hmmc.emissions.categorical import Categorical
from hmmc.emissions.contextual import ContextCategorical
from hmmc.emissions.exponential import Exponential
from hmmc.emissions.gamma import Gamma
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.glm import GLM
from hmmc.emissions.independent import Independent
from hmmc.emissions.log_normal import LogNormal
from hmmc.emissions.log_scores import LogScores
from hmmc.emissions.mixture import GaussianMixture
from hmmc.emissions.multinomial import Multinomial
from hmmc.emissions.multivariate_t import MultivariateT
from hmmc.emissions.negative_binomial import NegativeBinomial
from hmmc.emissions.poisson import Poisson
from hmmc.emissions.regression import Regression
from hmmc.emissions.student_t import StudentT
from hmmc.emissions.tied import Tied
from hmmc.emissions.vector_regression import VectorRegression
from hmmc.emissions.von_mises import VonMises
from hmmc.emissions.weibull import Weibull
from hmmc.emissions.wrapped_cauchy import WrappedCauchy

__all__ = [
    "GLM",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "ContextCategorical",
    "Emissions",
    "Exponential",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "Independent",
    "LogNormal",
    "LogScores",
    "Multinomial",
    "MultivariateT",
    "NegativeBinomial",
    "Poisson",
    "Regression",
    "StudentT",
    "Tied",
    "VectorRegression",
    "VonMises",
    "Weibull",
    "WrappedCauchy",
]
