"""The covariance that a stable state settles to."""

import numpy as np

from hmmc.arrays import Floats
from hmmc.kalman.parts import roots_of

MOST_DOUBLINGS = 44  # An eigenvalue within about 1e-11 of the unit circle counts as on it.


def powers_of(transitions: Floats) -> list[Floats]:
    """F, F^2, F^4 and so on, until they vanish."""
    powers = [transitions]
    with np.errstate(all="ignore"):
        while not np.abs(powers[-1]).max() < 1e-40:
            if len(powers) > MOST_DOUBLINGS:
                radius = np.abs(np.linalg.eigvals(transitions)).max()
                raise ValueError(
                    'start="stationary" needs transitions whose eigenvalues lie inside the unit '
                    f'circle, but one has modulus {radius:.6g}. Use start="diffuse"'
                )
            powers.append(powers[-1] @ powers[-1])
    return powers


def stationary_covariance(transitions: Floats, noise: Floats) -> Floats:
    """The sum of F^k Q F'^k, by doubling a square root, so it is positive semidefinite."""
    root = roots_of(noise)
    for power in powers_of(transitions)[:-1]:
        root = np.concatenate([root, root @ power.T])
        if len(root) > 16 * len(noise):
            root = np.linalg.qr(root, "r")
    return root.T @ root


def pulled_back(transitions: Floats, gradient: Floats) -> Floats:
    """From the gradient with respect to the stationary covariance, that with respect to Q."""
    for power in powers_of(transitions)[:-1]:
        gradient = gradient + power.T @ gradient @ power
    return gradient
