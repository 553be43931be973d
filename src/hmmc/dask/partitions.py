"""Dask's partitions as the pieces of a fit."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import partial, reduce
from typing import Any

import cloudpickle
import dask

from hmmc.fitting.batches import Pieces, Step, join_present, take_step

FAN_IN = 16  # Results that one task joins. The tree is fixed, so the sums are reproducible.


class Partitions(Pieces):
    """What is mapped stays on the workers. If one dies, Dask makes its share again."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    def each(self, step: Step) -> list[Any]:
        """Lazily. The step goes as bytes, so that a model is checked in a task, not in transit."""
        # Inside the task: as a second dependency it could draw the partition to another worker.
        run = dask.delayed(partial(_run, cloudpickle.dumps(step)))
        return [run(number, part) for number, part in enumerate(self.parts)]

    def mapped(self, step: Step) -> Partitions:
        return Partitions(list(dask.persist(*self.each(step))))

    def folded[T](self, step: Callable[[int, Any], T], join: Callable[[T, T], T]) -> T | None:
        results, joined = self.each(step), dask.delayed(partial(_join_all, join))
        while len(results) > 1:
            results = [joined(*results[k : k + FAN_IN]) for k in range(0, len(results), FAN_IN)]
        return deepcopy(results[0].compute())  # For aligned arrays.


def _run(packed: bytes, number: int, part: Any) -> Any:
    return take_step(pickle.loads(packed), "partition", number, part)


def _join_all[T](join: Callable[[T, T], T], *results: T | None) -> T | None:
    return reduce(partial(join_present, join), results)
