import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

def best_entries(
    scores: _Floats,
    log_start: _Floats,
    sources: NDArray[np.int64],
    targets: NDArray[np.int64],
    log_changes: _Floats,
    log_lengths: _Floats,
    is_concave: NDArray[np.bool_],
) -> tuple[_Floats, NDArray[np.int32], NDArray[np.int64]]: ...
