"""The public calls, for a bag and for a DataFrame."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd

from hmmc import fitting
from hmmc.arrays import object_array, state_type
from hmmc.dask.frames import frame_of, unless_empty
from hmmc.dask.grouping import Grouped
from hmmc.dask.partitions import Partitions
from hmmc.data.columns import array_of
from hmmc.data.reading import names_columns
from hmmc.emissions import Emissions
from hmmc.models.base import Model


def fit(
    collection: Any,
    model: Model | Emissions,
    n_states: int | None = None,
    *,
    groups: Hashable = None,
    threads: int | None = 1,
    **options: Any,
) -> fitting.FitResult:
    """`hmmc.fit`, with the same result, on data that stays on the workers.

    `threads` is for each task. `options` are those of `hmmc.fit`, except `lengths` and `weights`;
    `labels` and `inputs` name columns.
    """
    for name in ("lengths", "weights"):
        if options.get(name) is not None:
            raise TypeError(f"hmmc.dask.fit takes no {name}=")
    if _is_bag(collection, groups):
        batches = Partitions(collection.to_delayed()).mapped(_sequences_in)
    else:
        batches = Partitions(Grouped(collection, groups).parts).mapped(partial(_batch, groups))
    return fitting.fit(batches, model, n_states, threads=threads, **options)


def log_likelihood(
    collection: Any,
    model: Model,
    *,
    groups: Hashable = None,
    inputs: Any = None,
    threads: int | None = 1,
) -> Any:
    """Each sequence's log likelihood, lazily: a bag of floats, or a Series indexed by group."""
    score = _method("log_likelihood", model, groups, inputs, threads)
    if _is_bag(collection, groups):
        return _mapped_bag(collection, score)
    grouped = Grouped(collection, groups)
    meta = _by_group(lambda _: np.empty(0), groups, grouped.meta)
    step = partial(unless_empty, partial(_by_group, score, groups), meta)
    return frame_of(Partitions(grouped.parts).each(step), meta)


def viterbi(
    collection: Any,
    model: Model,
    *,
    groups: Hashable = None,
    inputs: Any = None,
    threads: int | None = 1,
) -> Any:
    """The `labels` of the likeliest paths, lazily: a bag, or a Series with the frame's rows."""
    decode = partial(_labels, _method("viterbi", model, groups, inputs, threads))
    if _is_bag(collection, groups):
        return _mapped_bag(collection, decode)
    names = model.states
    example = np.zeros(1, state_type(model.n_states)) if names is None else object_array(names)
    meta = pd.Series(example).iloc[:0].set_axis(collection._meta.index)
    return Grouped(collection, groups).per_row(decode, meta)


def posterior(
    collection: Any,
    model: Model,
    *,
    groups: Hashable = None,
    inputs: Any = None,
    threads: int | None = 1,
) -> Any:
    """P(state) at each step, lazily: a bag of (T, N), or a DataFrame with the frame's rows."""
    smooth = _method("posterior", model, groups, inputs, threads)
    if _is_bag(collection, groups):
        return _mapped_bag(collection, smooth)
    meta = pd.DataFrame(np.empty((0, model.n_states)), collection._meta.index, model.states)
    return Grouped(collection, groups).per_row(smooth, meta)


def _method(
    name: str, model: Model, groups: Hashable, inputs: Any, threads: int | None
) -> Callable[[Any], Any]:
    if not isinstance(model, Model):
        raise TypeError(f"the second argument must be a model such as hmmc.HMM, not {model!r}")
    if inputs is not None and not names_columns(inputs):
        raise TypeError(
            "inputs= names the columns that hold the covariates, in a frame or a bag of them"
        )
    return partial(_called, name, model, groups, inputs, threads)


def _called(
    name: str, model: Model, groups: Hashable, inputs: Any, threads: int | None, x: Any
) -> Any:
    return getattr(model, name)(x, groups=groups, inputs=inputs, threads=threads)


def _is_bag(collection: Any, groups: Hashable) -> bool:
    if isinstance(collection, dask.bag.Bag):
        if groups is not None:
            raise ValueError("each item of a bag is one sequence, so it takes no groups=")
        return True
    if not isinstance(collection, dask.dataframe.DataFrame):
        raise TypeError(f"expected a Dask bag or DataFrame, not {type(collection).__name__}")
    if not isinstance(groups, str | int):
        raise TypeError("a Dask DataFrame needs groups=, the name of a column of sequence ids")
    return False


def _batch(groups: Hashable, number: int, part: Any) -> fitting.Batch:
    return fitting.Batch(part, groups=groups)


def _sequences_in(number: int, items: Any) -> list[Any]:
    """A list of these cannot be mistaken for the rows or the tokens of one sequence."""
    return [_sequence(item) for item in items]


def _sequence(item: Any) -> Any:
    if isinstance(item, str):
        return np.array(list(item), "U1")
    if isinstance(item, dict) or not hasattr(item, "__len__"):
        raise TypeError(f"each item of a bag must be a sequence, not a {type(item).__name__}")
    return array_of(item) if isinstance(item, list | tuple) else item


def _mapped_bag(bag: Any, compute: Callable[[Any], Any]) -> Any:
    return dask.bag.from_delayed(Partitions(bag.to_delayed()).each(partial(_listed, compute)))


def _listed(compute: Callable[[Any], Any], number: int, items: Any) -> list[Any]:
    sequences = _sequences_in(number, items)
    return list(compute(sequences)) if sequences else []


def _by_group(score: Callable[[Any], Any], groups: Hashable, part: Any) -> Any:
    ids = pd.Index(part[groups].drop_duplicates(), name=groups)
    return pd.Series(score(part), ids, name="log_likelihood")


def _labels(decode: Callable[[Any], Any], x: Any) -> Any:
    return decode(x).labels
