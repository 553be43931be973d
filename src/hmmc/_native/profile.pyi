from collections.abc import Sequence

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

def fill_occupancy(moves: NDArray[np.float64], used: NDArray[np.float64]) -> None: ...
def fill_exits(moves: NDArray[np.float64], exits: NDArray[np.float64]) -> None: ...

class Query:
    def __init__(
        self,
        ungapped: ProfileKernel,
        gapped: ProfileKernel,
        forward: ProfileKernel,
        thresholds: Sequence[float],
        composition_odds: Sequence[float],
    ) -> None: ...

class Texts:
    @staticmethod
    def of_strings(strings: tuple[str, ...]) -> Texts: ...
    @staticmethod
    def within(text: bytes, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> Texts: ...

class BadTextError(ValueError): ...

# The alignment's residues and nodes, the envelope, score, bias, accuracy, and each residue's node.
type DomainFields = tuple[int, int, int, int, int, int, float, float, float, bytes]
# The query, the text, its length, score, bias, how the domains were counted, and the domains.
type HitFields = tuple[
    int, int, int, float, float, tuple[float, int, int, int, int], list[DomainFields]
]

def search(
    queries: tuple[Query, ...],
    texts: Texts,
    codes: bytes,
    members: Sequence[int],
    threads: int | None,
) -> list[HitFields]: ...
