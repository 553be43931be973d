from typing import TextIO

import numpy as np
from numpy.typing import NDArray

class Lines:
    number: int
    def __init__(self, file: TextIO) -> None: ...
    def take_if_any(self) -> str | None: ...
    def take(self, expected: str) -> str: ...
    def take_nodes(
        self,
        match: NDArray[np.float64],
        insert: NDArray[np.float64],
        transitions: NDArray[np.float64],
        line_numbers: NDArray[np.int64],
        fields: list[tuple[str, list[str] | None]],
    ) -> bool: ...
