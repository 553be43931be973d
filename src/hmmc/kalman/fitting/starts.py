"""Guesses for the parts that a template leaves out, and variations on a model."""

from collections.abc import Mapping

import numpy as np

from hmmc.arrays import Floats
from hmmc.kalman.fitting.candidate import Candidate
from hmmc.kalman.fitting.freedom import Weights
from hmmc.kalman.parts import AXES

MOST_RADIUS = 0.98


def filled(values: Floats) -> Floats:
    """(T, D) with each gap bridged by a straight line."""
    found, steps = np.zeros(values.shape), np.arange(len(values))
    for column, own in zip(found.T, values.T, strict=True):
        if (seen := np.isfinite(own)).any():
            column[:] = np.interp(steps, steps[seen], own[seen])
    return found


def guess(
    sample: Floats,
    known: Mapping[str, Floats],
    absent: list[str],
    sizes: Mapping[str, int],
    attempt: int,
    rng: np.random.Generator | None,
) -> dict[str, Floats]:
    """The `absent` parts, from some consecutive rows. `rng` is None for the first attempt."""
    n, d = sizes["N"], sizes["D"]
    noise = np.square(np.diff(sample, axis=0, prepend=sample[:1])).mean(axis=0) / 3
    noise[noise == 0] = noise.max() or 1.0
    found = {"observation_noise": np.diag(noise)}
    n_lags = -(-n // d) + (1, 4, 0, 10)[attempt % 4]
    if {"transitions", "process_noise", "emissions"} <= set(absent) and len(sample) > 4 * (
        n + n_lags
    ):
        found |= _from_principal_components(sample, np.sqrt(noise), n, n_lags)
        if rng is not None and attempt > 3:
            found["transitions"] = _stable(
                found["transitions"] + rng.normal(0, 0.4 / n**0.5, (n, n))
            )
    elif {"transitions", "process_noise", "emissions"} & set(absent):
        rng = rng or np.random.default_rng(0)
        moves = (
            np.diag(np.linspace(0.9, 0.5, n))
            + rng.normal(0, 0.1 + 0.3 * bool(attempt), (n, n)) / n**0.5
        )
        emissions = known.get("emissions", np.sqrt(noise)[:, None] * rng.normal(size=(d, n)))
        reach = (np.square(emissions) / noise[:, None]).sum(axis=0)
        reach[reach == 0] = reach.max() or 1.0
        found |= {
            "transitions": _stable(moves),
            "emissions": emissions,
            "process_noise": np.diag(1 / reach),
        }
    return {
        name: found[name] if name in found else np.zeros([sizes[axis] for axis in AXES[name]])
        for name in absent
    }


def _from_principal_components(
    sample: Floats, scales: Floats, n: int, n_lags: int
) -> dict[str, Floats]:
    """Takes the leading components of each row and those before it for the state."""
    windows = np.lib.stride_tricks.sliding_window_view(sample / scales, n_lags, axis=0)
    stacked = windows.reshape(len(windows), -1)
    states = np.linalg.svd(stacked, full_matrices=False)[0][:, :n] * len(stacked) ** 0.5
    transitions = _stable(np.linalg.lstsq(states[:-1], states[1:])[0].T)
    errors = states[1:] - states[:-1] @ transitions.T
    noise = errors.T @ errors / len(errors)
    return {
        "transitions": transitions,
        "process_noise": noise + np.diag(0.1 * noise.diagonal() + 1e-20),
        "emissions": np.ascontiguousarray(np.linalg.lstsq(states, sample[n_lags - 1 :])[0].T),
    }


def _stable(transitions: Floats) -> Floats:
    radius = np.abs(np.linalg.eigvals(transitions)).max()
    return np.ascontiguousarray(transitions * min(1, MOST_RADIUS / max(radius, MOST_RADIUS)))


def varied(candidate: Candidate, rng: np.random.Generator) -> Candidate:
    """With each free variance up to a hundred times larger or smaller."""
    arrays = {}
    for name, kind in candidate.kinds.items():
        if not isinstance(kind, Weights):
            value = candidate.arrays[name]
            size = len(value) if kind.count(value) > 1 else 1
            factors = np.where(kind.free.diagonal(), 10 ** rng.uniform(-1, 1, size), 1)
            arrays[name] = value * factors * factors[:, None]
    return candidate.with_arrays(arrays)
