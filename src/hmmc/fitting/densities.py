"""Any family's log densities of encoded rows, outside a chain."""

import numpy as np

from hmmc.arrays import Floats
from hmmc.emissions import Emissions
from hmmc.emissions.kernels import Kernels


def log_densities(family: Emissions, n_states: int, rows: Floats, is_flat: bool) -> Floats:
    """(T, N), for rows (T, D) that the family has accepted. A missing row scores 0."""
    rows, factors = np.ascontiguousarray(rows), family._factors(n_states)
    scores = Kernels(factors, n_states).scores(rows) if factors else None
    if scores is None:
        scores, seen = np.zeros((len(rows), n_states)), ~np.isnan(rows).all(axis=1)
        if seen.any():
            scores[seen] = family.log_density(rows[seen, 0] if is_flat else rows[seen])
    return scores
