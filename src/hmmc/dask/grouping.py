"""Brings each group of a Dask DataFrame into one partition, and sends results back to their rows.

Groups keep the order in which they first appear, and rows their order within a group, so the
sequences are those of the same table in memory. Dask's own shuffle moves the rows.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas as pd

from hmmc.arrays import Array
from hmmc.dask.frames import aligned, derived, frame_of, unless_empty
from hmmc.dask.partitions import Partitions
from hmmc.data.table import column_of


class Grouped:
    """`parts` hold whole groups. If none spans partitions, they are the frame's own."""

    def __init__(self, frame: Any, groups: Hashable) -> None:
        self.frame, self.meta = frame, frame._meta
        column_of(self.meta, groups)
        self.parts: list[Any] = frame.to_delayed()
        self.packed: list[Any] | None = None
        sizes = dask.compute(*Partitions(self.parts).each(partial(_sizes, groups)))
        self.bounds = np.cumsum([0, *(own.sum() for own in sizes)])
        found = pd.concat([own for own in sizes if len(own)] or sizes)
        if found.index.is_unique:
            return
        totals = found.groupby(level=0, sort=False, observed=True).sum()
        homes = (totals.cumsum() - totals) * len(self.parts) // self.bounds[-1]
        sent = Partitions(self.parts).each(partial(_sent_home, groups, homes, self.bounds))
        self.packed = _shuffled(sent, self.meta)
        self.parts = Partitions(self.packed).each(partial(_unpacked, self.meta))

    def per_row(self, compute: Callable[[Any], Any], meta: Any) -> Any:
        """What `compute` gives for the rows of each part, laid out like the frame."""
        if self.packed is None:
            return derived(self.frame, compute, meta)
        step = partial(_sent_back, compute, self.meta, meta, self.bounds)
        returned = _shuffled(Partitions(self.packed).each(step), meta)
        return aligned(self.frame, Partitions(returned).each(partial(_unpacked, meta)), meta)


def _sizes(groups: Hashable, number: int, part: Any) -> Any:
    codes, ids = pd.factorize(part[groups])
    if (codes < 0).any():
        raise ValueError(f"groups[{np.argmin(codes)}] is missing: every row needs a group")
    return pd.Series(np.bincount(codes, minlength=len(ids)), ids)


def _packed(part: Any, rows: Array, targets: Array) -> Any:
    """Columns go by number, so that ours cannot clash with the user's."""
    table = pd.DataFrame(part)
    table = table.set_axis([str(k) for k in range(table.shape[1])], axis=1)
    return table.assign(index=part.index, row=rows, target=targets).reset_index(drop=True)


def _unpacked(meta: Any, number: int, packed: Any) -> Any:
    table = packed.set_index("index").drop(columns="row").rename_axis(meta.index.name)
    return table["0"].rename(meta.name) if meta.ndim == 1 else table.set_axis(meta.columns, axis=1)


def _shuffled(packed: list[Any], meta: Any) -> list[Any]:
    """Partition k has the rows whose target is k, in their first order."""
    nothing = np.empty(0, np.int64)
    frame = frame_of(packed, _packed(meta, nothing, nothing))
    divisions = list(range(len(packed) + 1))
    moved = frame.set_index("target", divisions=divisions, shuffle_method="tasks")
    return [part.sort_values("row") for part in moved.to_delayed()]


def _sent_home(groups: Hashable, homes: Any, bounds: Array, number: int, part: Any) -> Any:
    rows, places = np.arange(*bounds[number : number + 2]), homes.index.get_indexer(part[groups])
    if len(rows) != len(part) or (places < 0).any():
        raise ValueError("its rows changed from one reading to the next: persist the DataFrame")
    return _packed(part, rows, homes.to_numpy()[places])


def _sent_back(
    compute: Callable[[Any], Any], like: Any, meta: Any, bounds: Array, number: int, packed: Any
) -> Any:
    result = unless_empty(compute, meta, number, _unpacked(like, number, packed))
    rows = packed["row"].to_numpy()
    return _packed(result, rows, np.searchsorted(bounds, rows, side="right") - 1)
