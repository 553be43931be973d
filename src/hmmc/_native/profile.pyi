import numpy as np
from numpy.typing import NDArray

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
