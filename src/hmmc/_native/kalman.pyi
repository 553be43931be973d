from collections.abc import Callable
from typing import Any

from hmmc.arrays import Array, Floats

MAX_SIZE: int
HAS_BEGUN: int
FORM: int
MEAN: int
COVARIANCE_FORM: int
SCORE: int
PREDICT: int
FILTER: int
SMOOTH: int
SAMPLE: int

class RefusedRowError(Exception): ...

def first_non_covariance(
    matrices: Floats, count: int, n: int, roots: Floats | None = None
) -> int: ...

class NativeModel:
    n_states: int
    n_features: int
    n_inputs: int
    belief_size: int
    varies: bool
    def __init__(self, n: int, d: int, p: int, parts: dict[str, Floats]) -> None: ...
    def takes(self, x: Any) -> bool: ...
    def run(
        self,
        algorithm: int,
        values: Floats,
        lengths: Array | None,
        inputs: Floats | None,
        windows: Callable[[int, int], tuple[int, int, dict[str, Floats]]] | None,
        threads: int | None,
        means: Floats | None = None,
        covariances: Floats | None = None,
        *,
        step_log_probs: Floats | None = None,
        entry: Floats | None = None,
        exit: Floats | None = None,
        of_rows: bool = False,
        only_variances: bool = False,
        conditional: bool = False,
        gradient: dict[str, Floats] | None = None,
        weights: Floats | None = None,
        n_paths: int = 0,
        fill_normals: Callable[[memoryview], Any] | None = None,
    ) -> Any: ...

class Stream:
    def update(self, x: Any, inputs: Any = None) -> float: ...
    @property
    def n_steps(self) -> int: ...
    @property
    def log_likelihood(self) -> float: ...
    @property
    def mean(self) -> Floats: ...
    @property
    def covariance(self) -> Floats: ...
    @property
    def _has_begun(self) -> bool: ...
    def _attach(self, native: NativeModel) -> None: ...
    def _covariances_of(self, beliefs: Floats) -> Floats: ...
    def _reset(self, mean: Floats | None, covariance: Floats | None) -> None: ...
    def _belief(self) -> Floats: ...
    def _set_belief(self, belief: Floats, expected: Floats | None) -> bool: ...
