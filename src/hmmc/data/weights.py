"""How much each sequence counts in a fit."""

from collections.abc import Mapping
from typing import Any

from hmmc.arrays import Floats, float_array, require, require_shape
from hmmc.data.columns import library_of
from hmmc.data.names import are_positions
from hmmc.data.sequences import Sequences


def read_weights(weights: Any, sequences: Sequences) -> Floats | None:
    """One for each sequence. With `groups=`, a dict or a Series is matched by the groups' ids."""
    if weights is None:
        return None
    if sequences.group_ids is not None:
        weights = _by_group(weights, sequences)
    elif isinstance(weights, Mapping):
        raise TypeError("weights is a dict by group, which needs groups=")
    checked = float_array("weights", weights, 1)
    require_shape("weights", checked, (len(sequences.bounds) - 1,), "for one a sequence")
    require("weights", checked, (checked >= 0) & (checked <= 1e100), "must be from 0 to 1e100")
    if checked.max() < 1e-50:
        raise ValueError("weights are all 0 (or below 1e-50), so there is nothing to fit")
    return checked


def _by_group(weights: Any, sequences: Sequences) -> Any:
    ids: Any = sequences.group_ids
    if isinstance(weights, Mapping):
        ids = list(ids) if ids.dtype.kind in "mM" else ids.tolist()
        absent = [name for name in ids if name not in weights]
        if not absent:
            return [weights[name] for name in ids]
    elif library_of(weights) == "pandas":
        if not weights.index.is_unique:
            raise ValueError("weights has a group twice in its index: give one weight a group")
        places = weights.index.get_indexer(ids)
        absent = ids[places < 0].tolist()
        if not absent:
            return weights.iloc[places]
        if are_positions(weights.index.tolist()):
            return weights
    else:
        return weights
    raise ValueError(f"weights has none for the group {absent[0]!r}")
