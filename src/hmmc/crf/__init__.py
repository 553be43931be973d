"""Conditional random fields: label sequences of tokens from any features of them."""

from hmmc.crf.model import CRF, Feature
from hmmc.crf.training import Result, fit

__all__ = ["CRF", "Feature", "Result", "fit"]
