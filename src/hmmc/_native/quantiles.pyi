import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]

def t_quantiles(
    probs: _Floats, q: float, locations: _Floats, scales: _Floats, dofs: _Floats
) -> _Floats | None: ...
