import numpy as np
from numpy.typing import NDArray

AVAILABLE_ISAS: tuple[str, ...]

def use_isa(name: str) -> None: ...
def current_isa() -> str: ...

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
