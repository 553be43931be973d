"""The score distributions of random sequences, which give E-values and the filters' thresholds.

The method is that of Eddy (2008), "A probabilistic model of local sequence alignment that
simplifies statistical significance estimation": the slope is nearly log 2, and the locations
come from a small simulation.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from hmmc.profile.alphabets import Alphabet, Floats
from hmmc.profile.annotation import DISTRIBUTIONS, Annotation
from hmmc.profile.kernels import Kernels
from hmmc.profile.modes import Method
from hmmc.profile.sequences import Batch

_FORWARD_TAIL = 0.04
_EXTREME = 100.0  # stands in for an infinite score


class Gumbel(NamedTuple):
    location: float
    slope: float

    def score_at(self, p_value: float) -> float:
        return self.location - math.log(-math.log1p(-p_value)) / self.slope


class Exponential(NamedTuple):
    location: float
    slope: float

    def score_at(self, p_value: float) -> float:
        return self.location - math.log(p_value) / self.slope

    def p_value(self, score: float) -> float:
        return math.exp(-self.slope * max(score - self.location, 0))


class Statistics(NamedTuple):
    """In the order of a file's STATS lines."""

    ungapped: Gumbel
    gapped: Gumbel
    forward: Exponential


@functools.cache
def _random_sequences(alphabet: Alphabet, count: int, length: int) -> Batch:
    rng = np.random.default_rng(0)
    rows = rng.choice(len(alphabet.residues), (count, length), p=alphabet.shares[-1])
    return Batch.of([row.tobytes() for row in rows.astype(np.uint8)])


def _gumbel_location(scores: Floats, slope: float) -> float:
    """By maximum likelihood, for a known slope."""
    lowest = float(scores.min())
    return lowest - math.log(np.exp(-slope * (scores - lowest)).mean()) / slope


def _fit_gumbel(scores: Floats) -> tuple[float, float]:
    """The location and scale by maximum likelihood, from a damped fixed-point iteration."""
    excess = scores - scores.min()
    scale = float(excess.std()) + 1e-6
    for _ in range(12):
        weights = np.exp(-excess / scale)
        scale = (scale + float(excess.mean() - weights @ excess / weights.sum())) / 2
    return _gumbel_location(scores, 1 / scale), scale


def _calibrate(kernels: Kernels) -> Statistics:
    alphabet = kernels.alphabet
    slope = math.log(2) + 1.44 / max(float(alphabet.information(kernels.match).sum()), 1)

    def simulated(method: Method, count: int, length: int) -> Floats:
        scores = kernels.filter_scores(_random_sequences(alphabet, count, length), method)
        return scores.clip(-_EXTREME, _EXTREME)

    def gumbel(method: Method) -> Gumbel:
        location = _gumbel_location(simulated(method, 400, 200), slope)
        return Gumbel(round(location, 4), round(slope, 5))

    # The Gumbel distribution that fits the scores best tells where their tail starts.
    middle, scale = _fit_gumbel(simulated("single", 1000, 100))
    tail_start = middle - scale * math.log(-math.log1p(-_FORWARD_TAIL))
    location = tail_start + math.log(_FORWARD_TAIL) / slope
    # Rounded as in a file, so that saving a profile does not change them.
    tail = Exponential(round(location, 4), round(slope, 5))
    return Statistics(gumbel("ungapped"), gumbel("gapped"), tail)


def statistics_of(annotation: Annotation, kernels: Kernels) -> Statistics:
    """Those of the profile's file, or else from a simulation."""
    lines = [text.split() for tag, text in annotation.header if tag == "STATS"]
    if not lines:
        return _calibrate(kernels)
    fits = {name: (float(location), float(slope)) for _, name, location, slope in lines}
    ungapped, gapped, forward = (fits[name] for name in DISTRIBUTIONS)
    return Statistics(Gumbel(*ungapped), Gumbel(*gapped), Exponential(*forward))
