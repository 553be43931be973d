from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

MAX_ALIGNED: int

def align(
    log_probs: NDArray[Any],
    targets: NDArray[np.int32],
    blank: int | None,
    starts: NDArray[np.int64],
    stops: NDArray[np.int64],
    scores: _Floats,
) -> float: ...
