"""How each family's parameters follow from a linear predictor and a shape, for `GLM`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmc.arrays import Floats
from hmmc.emissions.base import Family
from hmmc.emissions.bernoulli import Bernoulli
from hmmc.emissions.beta import Beta
from hmmc.emissions.binomial import Binomial
from hmmc.emissions.exponential import Exponential
from hmmc.emissions.gamma import Gamma
from hmmc.emissions.gaussian import Gaussian
from hmmc.emissions.log_normal import LogNormal
from hmmc.emissions.negative_binomial import NegativeBinomial
from hmmc.emissions.poisson import Poisson
from hmmc.emissions.scalar import LARGEST, SMALLEST, Values
from hmmc.emissions.weibull import LOG_VARIANCE, Weibull


def _same(values: Floats) -> Floats:
    return values


def _logit(probs: Floats) -> Floats:
    return np.log(probs) - np.log1p(-probs)


def _exp(logs: Floats) -> Floats:
    """Held to the range of a parameter."""
    return np.exp(logs.clip(-400, 400)).clip(SMALLEST, LARGEST)


def _expit(log_odds: Floats) -> Floats:
    return 1 / (1 + _exp(-log_odds))


class Link(NamedTuple):
    """`split` gives a family's predictors and shapes, and `join` its parameters from those.

    A continuous family's spread, the variance on the scale of the link, is about
    `spread * shape ** power`.
    """

    law: str
    of: Callable[[Floats], Floats]  # From an observation to the scale of the predictor.
    mean_name: str | None  # The parameter that is a function of the predictor alone.
    shape_name: str | None
    split: Callable[[Values], tuple[Floats, Floats | None]]
    join: Callable[[Floats, Floats], Values]
    spread: float = 0.0
    power: float = -1.0

    @property
    def is_normal(self) -> bool:
        """If so, its shape is a variance, whose inverse the kernel takes."""
        return self.power > 0


def _direct(
    law: str,
    mean_name: str,
    shape_name: str | None = None,
    *,
    pair: tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]] = (np.log, _exp),
) -> Link:
    """Where one parameter is a function of the predictor, and any other is the shape."""
    link, inverse = pair

    def split(own: Values) -> tuple[Floats, Floats | None]:
        return link(own[mean_name]), own[shape_name] if shape_name else None

    def join(predictors: Floats, shapes: Floats) -> Values:
        return {mean_name: inverse(predictors)} | ({shape_name: shapes} if shape_name else {})

    return Link(law, link, mean_name, shape_name, split, join)


_ODDS = _direct("binomial", "probs", pair=(_logit, _expit))
_NORMAL = _direct("gaussian", "means", "variances", pair=(_same, _same))
_LOG_NORMAL = _direct("log_normal", "log_means", "log_variances", pair=(_same, _same))
_WAITS = _direct("exponential", "rates", pair=(lambda r: -np.log(r), lambda logs: _exp(-logs)))

LINKS: dict[type[Family], Link] = {
    Poisson: _direct("poisson", "rates"),
    NegativeBinomial: _direct("negative_binomial", "means", "sizes"),
    Bernoulli: _ODDS,
    Binomial: _ODDS,
    Exponential: _WAITS._replace(of=np.log),
    Weibull: _direct("weibull", "scales", "shapes")._replace(spread=LOG_VARIANCE, power=-2),
    Gaussian: _NORMAL._replace(spread=1, power=1),
    LogNormal: _LOG_NORMAL._replace(of=np.log, spread=1, power=1),
    Gamma: Link(
        "gamma",
        np.log,
        None,
        "shapes",
        lambda own: (np.log(own["shapes"] * own["scales"]), own["shapes"]),
        lambda logs, shapes: {"shapes": shapes, "scales": _exp(logs - np.log(shapes))},
        spread=1,
    ),
    Beta: Link(
        "beta",
        _logit,
        None,
        "precisions",
        lambda own: (np.log(own["alphas"] / own["betas"]), own["alphas"] + own["betas"]),
        lambda odds, total: {
            "alphas": (total * _expit(odds)).clip(SMALLEST, LARGEST),
            "betas": (total * _expit(-odds)).clip(SMALLEST, LARGEST),
        },
        spread=4,
    ),
}
