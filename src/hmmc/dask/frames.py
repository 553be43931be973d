"""Results as Dask frames that can be assigned to the frame that they came from.

Dask pairs two collections row by row only if one derives from the other, or if their divisions are
known. Otherwise it goes by the index, which each partition may repeat, as after `read_csv`.
"""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from hmmc.arrays import Array
from hmmc.dask.partitions import Partitions
from hmmc.fitting.batches import take_step


def frame_of(parts: list[Any], meta: Any, divisions: Any = None) -> Any:
    with dask.config.set({"dataframe.convert-string": False}):  # Symbols may be any objects.
        return dd.from_delayed(parts, meta, divisions, verify_meta=False)


def unless_empty(compute: Callable[[Any], Any], meta: Any, number: int, part: Any) -> Any:
    return compute(part) if len(part) else meta


def derived(frame: Any, compute: Callable[[Any], Any], meta: Any) -> Any:
    """What `compute` gives for each partition, or for several that Dask has joined."""
    step = partial(_computed, cloudpickle.dumps(compute), meta)
    return frame.map_partitions(step, meta=meta, enforce_metadata=False)


def _computed(packed: bytes, meta: Any, part: Any, partition_info: Any = None) -> Any:
    step = partial(unless_empty, pickle.loads(packed), meta)
    return take_step(step, "partition", partition_info["number"], part)


def aligned(frame: Any, results: list[Any], meta: Any) -> Any:
    """`results` has the rows of each of `frame.to_delayed()`."""
    is_alike = len(results) == frame.npartitions
    if is_alike and frame.known_divisions:
        return frame_of(results, meta, frame.divisions)
    options = {"meta": meta, "enforce_metadata": False}
    optimised = frame.map_partitions(_second, None, **options).optimize()
    if is_alike and optimised.npartitions == len(results):
        # Dask takes the bare tasks under a collection as aligned with any frame.
        tasks = frame_of(results, meta).expr.delayed_container
        return frame.map_partitions(_second, tasks, **options)

    # Dask joins the partitions of a Parquet file that is read in part, as late as it likes.
    sizes, sums, spans = zip(
        *dask.compute(*Partitions(frame.to_delayed()).each(_marks)), strict=True
    )
    ends = pd.Index([end for span in sorted(filter(None, spans)) for end in span])
    if (ends[1:-1:2] < ends[2::2]).all():
        return frame_of(results, meta)
    find = partial(_found, np.array(sizes), np.array(sums, np.uint64), meta)
    return frame.map_partitions(find, dask.delayed(results), **options)


def _second(part: Any, result: Any) -> Any:
    return result


def _running_hash(part: Any) -> Array:
    """Of the values alone, since joining may renumber the rows."""
    hashes = pd.util.hash_pandas_object(part, index=False).to_numpy()
    return np.cumulative_sum(hashes, include_initial=True)


def _marks(number: int, part: Any) -> tuple[int, int, tuple[Any, ...]]:
    """What tells a partition from the others: its size, its hash and the span of its index."""
    span = (part.index.min(), part.index.max()) if len(part) else ()
    return len(part), int(_running_hash(part)[-1]), span


def _found(sizes: Array, sums: Array, meta: Any, joined: Any, results: list[Any]) -> Any:
    """The results of the partitions that were joined."""
    hashes, first, own = _running_hash(joined), 0, []
    while first < len(joined):
        stops = np.minimum(first + sizes, len(joined))
        matches = np.flatnonzero((sizes > 0) & (hashes[stops] - hashes[first] == sums))
        if len(matches) != 1:
            raise ValueError("the frame's partitions repeat or change: give it a unique index")
        own.append(results[matches[0]])
        first = stops[matches[0]]
    return pd.concat(own or [meta]).set_axis(joined.index)
