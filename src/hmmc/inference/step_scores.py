"""Each step's log probability given its past, by the exact step of the online filter."""

import numpy as np

from hmmc._native.online import REFUSED_FOR_INPUTS, FilterStream
from hmmc.arrays import Floats
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.data.table import as_rows, side_by_side
from hmmc.errors import BadInputError, BadObservationError
from hmmc.inference.chain import Chain
from hmmc.inference.numpy_families import BLOCK_SCORES


def step_scores(
    chain: Chain, sequences: Sequences, encoded: Encoded, threads: int | None
) -> Floats:
    if not chain.joint.is_exact:
        chain = chain.for_forecast(sequences, encoded, threads, 1)
    (values, byte_values), native, stream = encoded, chain.native, FilterStream()
    stream._attach(native, None, chain.n_states, None, None)
    scores, begins = np.empty(len(values)), np.zeros(len(values), np.uint8)
    begins[sequences.bounds[:-1]] = True
    size = 8 + BLOCK_SCORES // (native.n_inputs + native.n_features)
    try:
        for first in range(0, len(values), size):
            rows = slice(first, first + size)
            if chain.has_kernel:
                block = as_rows((values[rows], byte_values))
            else:
                block = chain.score_in_numpy(values[rows], first)
            if native.n_inputs:
                block = side_by_side(chain.for_kernel(sequences.move_inputs[rows]), block)
            status, taken = stream._score_rows(block, begins[rows], scores[rows])
            if status:
                kind = BadInputError if status == REFUSED_FOR_INPUTS else BadObservationError
                raise kind(0, first + taken)
    except (BadObservationError, BadRowError) as error:
        raise chain._refusal(error, sequences) from None
    return scores
