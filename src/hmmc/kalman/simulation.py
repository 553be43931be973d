"""Draws states and observations."""

from typing import Any

import numpy as np

from hmmc._native import kalman as native
from hmmc.arrays import Floats
from hmmc.kalman.parts import roots_of
from hmmc.kalman.system import Rows, System

MAX_DRAWN = 2**31  # Numbers in one result.


def require_room(*shape: int) -> None:
    if np.prod(shape, dtype=float) > MAX_DRAWN:
        raise ValueError(f"a result of shape {shape} is beyond the limit of {MAX_DRAWN:,} numbers")


def _noise(system: System, name: str, rows: Rows, rng: np.random.Generator, out: Floats) -> Floats:
    """Fills `out`, which is (..., T, size), with a draw for each row."""
    normals = rng.standard_normal(out.shape)
    for block in system.blocks(len(rows.values)):
        roots = roots_of(system.matrices(name, rows, block))
        out[..., block, :] = _times(normals[..., block, :], roots)
    return out


def _times(vectors: Floats, matrices: Floats) -> Floats:
    """Each row vector times the one matrix, or times its step's own."""
    return vectors @ matrices if matrices.ndim == 2 else np.vecmat(vectors, matrices)


def draw_states(system: System, rows: Rows, rng: np.random.Generator) -> Floats:
    """(T, N). The noise is drawn first, and then drives a copy of the model that has none."""
    n, n_rows, start = system.n, len(rows.values), system.lowered
    shifts = _noise(system, "process_noise", rows, rng, np.empty((n_rows, n)))
    shifts[0] = start.get("start_mean", 0)
    if "start_covariance" in start:
        shifts[0] += rng.standard_normal(n) @ roots_of(start["start_covariance"])
    if rows.inputs is not None and "state_inputs" in start:
        shifts[1:] += rows.inputs[1:] @ start["state_inputs"].T
        if "start_inputs" in start:
            shifts[0] += start["start_inputs"] @ rows.inputs[0]

    still, identity = np.zeros((n, n)), np.eye(n)
    parts = {"process_noise": still, "start_covariance": still, "emissions": still[:1]}
    parts |= {
        "observation_noise": np.ones((1, 1)),
        "state_inputs": identity,
        "start_inputs": identity,
    }
    if "transitions" in start:
        parts["transitions"] = start["transitions"]

    def windows(first: int, count: int) -> tuple[int, int, dict[str, Floats]]:
        found = system.matrices("transitions", rows, slice(first, first + system.window_size()))
        return first, len(found), {"transitions": found}

    states, nothing = np.empty((n_rows, n)), np.full(n_rows, np.nan)
    native.NativeModel(n, 1, n, parts).run(native.FILTER, nothing, None, shifts, windows, 1, states)
    return states


def draw_observations(
    system: System, rows: Rows, states: Floats, rng: np.random.Generator
) -> Floats:
    """(..., T, D), for states of shape (..., T, N)."""
    drawn = _noise(system, "observation_noise", rows, rng, np.empty((*states.shape[:-1], system.d)))
    for block in system.blocks(len(rows.values)):
        drawn[..., block, :] += _times(
            states[..., block, :], system.matrices("emissions", rows, block).mT
        )
    if rows.inputs is not None and "observation_inputs" in system.arrays:
        drawn += rows.inputs @ system.arrays["observation_inputs"].T
    return drawn


def draw_paths(
    system: System, rows: Rows, count: int, rng: np.random.Generator, **options: Any
) -> Floats:
    """(count, T, N) from the posterior."""
    require_room(count, len(rows.values), system.n)
    paths = np.empty((count, len(rows.values), system.n))

    def fill_normals(memory: memoryview) -> None:
        rng.standard_normal(out=np.frombuffer(memory))

    system.run(native.SAMPLE, rows, 1, paths, n_paths=count, fill_normals=fill_normals, **options)
    return paths
