"""A chain as the `hmmc_spec` of the C library, and as the bytes that `hmmc_model_read` takes."""

from typing import Any

import numpy as np

from hmmc.arrays import Array
from hmmc.emissions import ContextCategorical
from hmmc.emissions.base import Factor
from hmmc.inference.chain import Chain
from hmmc.saving.binary import packed

FIELDS = ("start", "end", "columns", "owners", "transitions", "row_starts", "targets", "drivers")


def spec_of(chain: Chain) -> tuple[dict[str, Array], list[Factor]]:
    """The arrays that it has, by field, and its factors. Refuses what only Python can run."""
    if isinstance(chain.emissions, ContextCategorical):
        raise TypeError("ContextCategorical encodes its contexts in NumPy, which C cannot run")
    factors = chain.emissions._factors(chain.n_columns)
    if factors is None:
        raise TypeError(
            f"{type(chain.emissions).__name__} is scored in NumPy, which C cannot run. Export the "
            "model with hmmc.LogScores() as its emissions, and compute the scores in C"
        )
    if chain.table is not None and chain.table._gives_tables and not chain.reads_plainly:
        raise TypeError(
            f"{type(chain.table).__name__} computes its matrices in Python, which C cannot "
            "run. Export an HMM with hmmc.StepTransitions(), and compute the matrices in C"
        )
    fields: dict[str, Any] = {"start": chain.start, "end": chain.end, "columns": chain.columns}
    if (moves := chain.moves) is not None:
        fields |= {"transitions": moves.weights, "row_starts": moves.row_starts}
        fields |= {"targets": moves.targets, "drivers": chain.drivers, "owners": chain.owners}
    arrays = {field: array for field, array in fields.items() if array is not None}
    return arrays, factors


def binary_of(chain: Chain) -> bytes:
    fields, factors = spec_of(chain)
    sizes = [chain.n_columns, chain.n_own, len(factors), chain.source is not None]
    arrays: list[Array | bytes | None] = [np.array(sizes, np.uint64), *map(fields.get, FIELDS)]
    if chain.source is not None:
        kind, n_inputs, shape, parameters = chain.source
        arrays += kind.encode(), np.array([n_inputs, *shape], np.uint64), parameters
    for family, n_features, parameters in factors:
        arrays += family.encode(), np.array([n_features], np.uint64), parameters
    return packed("model", arrays)
