from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

def count_moves(
    path: NDArray[Any],
    bounds: NDArray[np.int64],
    shares: _Floats,
    row_starts: NDArray[np.int64] | None,
    targets: NDArray[np.int32] | None,
    starts: _Floats,
    moves: _Floats,
    occupancy: _Floats,
) -> None: ...
def shares_of(
    counts: NDArray[np.float64],
    old: NDArray[np.float64],
    row_starts: NDArray[np.int64] | None,
    pseudocount: float,
    least: float,
    out: NDArray[np.float64],
) -> None: ...
def diagonal_moments(
    sums: NDArray[np.float64],
    means: NDArray[np.float64],
    variances: NDArray[np.float64],
    floors: NDArray[np.float64],
    moves_means: bool,
    no_weight: float,
) -> bool: ...
def full_moments(
    sums: NDArray[np.float64],
    means: NDArray[np.float64],
    covariances: NDArray[np.float64],
    moves_means: bool,
    no_weight: float,
) -> None: ...

MOST_ELIMINATED_FEATURES: int

def all_exceed(
    matrices: NDArray[np.float64], floors: NDArray[np.float64], share: float
) -> bool: ...
def solve_in_order(
    matrices: _Floats, rights: _Floats, is_free: NDArray[np.uint8], out: _Floats
) -> None: ...
def regress(
    sums: _Floats,
    rows: _Floats,
    moves_intercepts: bool,
    moves_coefficients: bool,
    moves_variances: bool,
    is_tied: bool,
    floors: _Floats,
    no_weight: float,
) -> None: ...
def add_lags(
    y: NDArray[np.float64], states: NDArray[np.int64], coefficients: NDArray[np.float64]
) -> None: ...
