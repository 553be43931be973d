from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

AVAILABLE_ISAS: tuple[str, ...]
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
MAX_ALIGNED: int
MAX_WEIGHT: float
REFUSED_AS_IMPOSSIBLE: int

_Floats = NDArray[np.float64]

def use_isa(name: str) -> None: ...
def current_isa() -> str: ...
def solve_balance(
    band: _Floats, stride: int, reach: int, exits: _Floats, entering: _Floats
) -> tuple[_Floats, NDArray[np.int64]]: ...
def align(
    log_probs: NDArray[Any],
    targets: NDArray[np.int32],
    blank: int | None,
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    scores: _Floats,
) -> float: ...
def array_of_numbers(items: Sequence[Any]) -> NDArray[Any] | None: ...
def floats_of_objects(objects: NDArray[Any]) -> tuple[_Floats, list[int]]: ...
def join_arrays(arrays: Sequence[Any]) -> tuple[NDArray[Any], NDArray[np.int64]] | None: ...
def number_by_bits(column: NDArray[Any]) -> tuple[NDArray[np.int32], list[int]]: ...
def number_objects(parts: list[Any], n_rows: int) -> tuple[NDArray[np.int32], list[Any]]: ...
def number_text(capsule: Any, n_rows: int) -> tuple[NDArray[np.int32], list[int]] | None: ...
def sort_by_number(
    numbers: NDArray[np.int32], count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def move_rows(
    source: NDArray[Any], order: NDArray[np.int64], target: NDArray[Any], undoes: bool
) -> None: ...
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
def adds_up(lengths: NDArray[np.int64], n_rows: int) -> bool: ...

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

class RowSampler:
    def __init__(
        self, row_starts: NDArray[Any], outcomes: NDArray[np.int32], weights: _Floats
    ) -> None: ...
    def draw(self, rows: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.int64]: ...
    def walk(self, row: int, rng: np.random.Generator, out: NDArray[np.int32]) -> None: ...

class Stream:
    _lock: Any
    def _attach(
        self,
        chain: NativeChain,
        owners: NDArray[np.int32] | None,
        n_own: int,
        lookups: tuple[dict[Any, float] | None, ...] | None,
        names: tuple[Any, ...] | None,
    ) -> None: ...
    def _own_probs(self, probs: _Floats) -> _Floats: ...

class SingleStream(Stream):
    @property
    def n_steps(self) -> int: ...
    def _save(self) -> tuple[_Floats, bool, int, float, float]: ...
    def _restore(
        self,
        belief: _Floats,
        is_prediction: bool,
        n_steps: int,
        log_likelihood: float,
        rounding: float,
    ) -> None: ...

class FilterStream(SingleStream):
    def update(self, x: Any, inputs: Any = None) -> float: ...
    @property
    def probs(self) -> _Floats: ...
    @property
    def log_likelihood(self) -> float: ...
    def _reset(self, probs: _Floats | None) -> None: ...
    def _prediction(self) -> _Floats: ...
    def _leap(self, prediction: _Floats, n_steps: int, log_prob: float, row: _Floats) -> int: ...

class LagStream(SingleStream):
    def update(self, x: Any, inputs: Any = None) -> _Floats | None: ...
    @property
    def _link_size(self) -> int: ...
    def _use_links(self, links: _Floats) -> None: ...
    def _finish(self) -> _Floats | None: ...

class PathStream(SingleStream):
    def update(self, x: Any, inputs: Any = None) -> NDArray[Any]: ...
    @property
    def n_undecided(self) -> int: ...
    def _open(self, max_lag: int, state_size: int) -> None: ...
    def _take(self, rows: _Floats, are_scores: bool) -> tuple[int, int, NDArray[Any]]: ...
    def _finish(self) -> NDArray[Any] | None: ...
    def _prediction(self) -> _Floats: ...
    def _undecided(self) -> tuple[int, _Floats]: ...
    def _restart(self, last: int, n_steps: int, prediction: _Floats | None = None) -> None: ...

class BankStream(Stream):
    @property
    def probs(self) -> _Floats: ...
    @property
    def _records(self) -> _Floats: ...
    def _use_records(self, records: _Floats) -> None: ...
    def _step(
        self, rows: _Floats, streams: NDArray[np.int64] | None
    ) -> tuple[int, int, _Floats]: ...

class ProfileKernel:
    def __init__(
        self, method: str, weights: NDArray[np.float64], emissions: NDArray[np.float64], flanks: int
    ) -> None: ...
    def score(
        self,
        symbols: bytes,
        starts: NDArray[np.int64],
        scores: NDArray[np.float64],
        threads: int | None,
    ) -> None: ...
    def align(self, symbols: bytes, nodes: NDArray[np.int32]) -> list[tuple[int, int, float]]: ...

def shares_of(
    counts: NDArray[np.float64],
    old: NDArray[np.float64],
    row_starts: NDArray[np.int64] | None,
    pseudocount: float,
    least: float,
    out: NDArray[np.float64],
) -> None: ...
def run_densities(
    chain: NativeChain,
    rows: NDArray[np.float64],
    scores: NDArray[np.float64] | None = None,
    weights: NDArray[np.float64] | None = None,
    statistics: NDArray[np.float64] | None = None,
) -> bool: ...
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
def regress(
    sums: _Floats,
    rows: _Floats,
    moves_intercepts: bool,
    moves_coefficients: bool,
    moves_variances: bool,
    is_tied: bool,
    floor: float,
    no_weight: float,
) -> None: ...
def add_lags(
    y: NDArray[np.float64], states: NDArray[np.int64], coefficients: NDArray[np.float64]
) -> None: ...

class Equilibrium:
    def __init__(self, n: int, least: float) -> None: ...
    def write_shares(self, moves: _Floats, out: _Floats) -> None: ...
    def improve(self, old: _Floats, taken: _Floats, begun: _Floats, new: _Floats) -> None: ...
