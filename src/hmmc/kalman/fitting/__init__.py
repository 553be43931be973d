"""Learns a linear Gaussian model: EM to get near, and quasi-Newton steps to arrive."""

from hmmc.kalman.fitting.fit import fit_linear_gaussian

__all__ = ["fit_linear_gaussian"]
