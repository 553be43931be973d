from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

class RowSampler:
    def __init__(
        self, row_starts: NDArray[Any], outcomes: NDArray[np.int32], weights: _Floats
    ) -> None: ...
    def draw(self, rows: NDArray[np.int32], rng: np.random.Generator) -> NDArray[np.int64]: ...
    def walk(self, row: int, rng: np.random.Generator, out: NDArray[np.int32]) -> None: ...
