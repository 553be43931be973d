from typing import Any

import numpy as np
from numpy.typing import NDArray

def sort_by_number(
    numbers: NDArray[np.int32], count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def move_rows(
    source: NDArray[Any], order: NDArray[np.int64], target: NDArray[Any], undoes: bool
) -> None: ...
