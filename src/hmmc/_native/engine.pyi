from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

SCORE: int
PREDICT: int
FILTER: int
SMOOTH: int
VITERBI: int
SCORE_PATH: int
SAMPLE: int
BEST_PATHS: int
MAX_BEST_PATHS: int
MAX_STATES: int
MAX_DENSE_STATES: int
MAX_MOVES: int
MAX_WEIGHT: float

class NativeChain:
    n_states: int
    n_columns: int
    n_moves: int
    n_features: int
    statistics_sizes: tuple[int, ...]
    def __init__(
        self,
        start: _Floats,
        weights: _Floats,
        row_starts: NDArray[np.int64] | None,
        targets: NDArray[np.int32] | None,
        end: _Floats | None,
        columns: NDArray[np.int32] | None,
        n_columns: int,
        factors: Sequence[tuple[str, int, _Floats]],
    ) -> None: ...
    def run(
        self,
        algorithm: int,
        values: NDArray[Any],
        byte_values: _Floats | None,
        lengths: NDArray[np.int64] | None,
        threads: int | None,
        log_probs: _Floats | None = None,
        probs: NDArray[Any] | None = None,
        states: NDArray[Any] | None = None,
        by_column: bool = False,
        *,
        counts: Sequence[_Floats | None] | None = None,
        weights: _Floats | None = None,
        entry: _Floats | None = None,
        following: _Floats | None = None,
        exit: _Floats | None = None,
        first: _Floats | None = None,
        n_paths: int = 1,
        seed: int = 0,
        path_log_probs: _Floats | None = None,
    ) -> float: ...

def run_densities(
    chain: NativeChain,
    rows: NDArray[np.float64],
    scores: NDArray[np.float64] | None = None,
    weights: NDArray[np.float64] | None = None,
    statistics: NDArray[np.float64] | None = None,
) -> bool: ...
