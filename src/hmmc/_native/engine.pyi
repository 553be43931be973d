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
MAX_RATE_STATES: int
MAX_TABLE: int
MAX_MOVES: int
MAX_WEIGHT: float

# A kind, its number of inputs, the shape of its table, and its flat parameters: see hmmc.h.
type Source = tuple[str, int, tuple[int, int], _Floats]

class NativeChain:
    n_states: int
    n_columns: int
    n_owners: int
    n_moves: int  # The size of the counts of moves.
    n_features: int
    n_inputs: int
    n_weights: int  # In the source's table; 0 without one.
    n_transition_statistics: int
    statistics_sizes: tuple[int, ...]
    def __init__(
        self,
        start: _Floats,
        weights: _Floats | None,
        row_starts: NDArray[np.int64] | None,
        targets: NDArray[np.int32] | None,
        end: _Floats | None,
        columns: NDArray[np.int32] | None,
        n_columns: int,
        factors: Sequence[tuple[str, int, _Floats]],
        *,
        source: Source | None = None,
        drivers: NDArray[np.int32] | None = None,
        owners: NDArray[np.int32] | None = None,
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
        by_owner: bool = False,
        inputs: NDArray[Any] | None = None,
        labels: NDArray[np.int32] | None = None,
        label_sets: NDArray[np.uint8] | None = None,
        pair_probs: _Floats | None = None,
        transition_statistics: _Floats | None = None,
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
