"""Data in pieces, of which only small results are ever brought together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import count
from typing import Any, NamedTuple

type Step = Callable[[int, Any], Any]  # Takes a piece's number and the piece.


class Batch(NamedTuple):
    """A batch with its own `lengths`, `groups`, `labels`, `weights` or `inputs`, as for `fit`."""

    x: Any
    lengths: Any = None
    groups: Any = None
    labels: Any = None
    weights: Any = None
    inputs: Any = None


class Pieces(ABC):
    """Numbered pieces, somewhere. A step that gives None drops its piece."""

    @abstractmethod
    def mapped(self, step: Step) -> Pieces:
        """What `step` makes of each piece, to be used many times."""

    @abstractmethod
    def folded[T](self, step: Callable[[int, Any], T], join: Callable[[T, T], T]) -> T | None:
        """What `step` makes of each piece, joined in order. None if there are no pieces."""


def take_step(step: Step, noun: str, number: int, piece: Any) -> Any:
    """An error about the data says which piece it is in."""
    try:
        return None if piece is None else step(number, piece)
    except (ValueError, TypeError) as error:
        error.args = (f"{noun} {number}: {error}",)
        raise


def join_present[T](join: Callable[[T, T], T], first: T | None, second: T | None) -> T | None:
    return second if first is None else first if second is None else join(first, second)


class Batches(Pieces):
    """Data for `fit` that is read afresh on each pass, one batch at a time.

    Args:
        source: A function that returns an iterator of batches, or something that can be looped
            over many times. A batch is whole sequences, in any form that `fit` takes, or a
            `Batch`. Every pass must give the same batches.
    """

    def __init__(self, source: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        if isinstance(source, Iterator):
            raise TypeError(
                f"a {type(source).__name__} can be read only once, but a fit makes many passes. "
                "Pass a function that returns a fresh one, or learn in one pass with "
                "hmmc.StepwiseEM"
            )
        if not (isinstance(source, Iterable) or callable(source)):
            raise TypeError(f"batches come from an iterable or a function, not {source!r}")
        self._source = source

    def _each(self, step: Step) -> Iterator[Any]:
        """Unlike a loop's variable, `map` lets go of a batch before it asks for the next."""
        batches = self._source if isinstance(self._source, Iterable) else self._source()
        return map(partial(take_step, step, "batch"), count(), batches)

    def mapped(self, step: Step) -> Batches:
        return Batches(partial(self._each, step))

    def folded[T](self, step: Callable[[int, Any], T], join: Callable[[T, T], T]) -> T | None:
        return reduce(partial(join_present, join), self._each(step), None)


def pieces_in(x: Any) -> Pieces | None:
    """None for what can be indexed, such as a list or a table: that is data in memory."""
    if isinstance(x, Pieces):
        return x
    if hasattr(x, "__dask_keys__") and not hasattr(x, "chunks"):  # An array is read whole.
        raise TypeError("for a Dask bag or DataFrame, use hmmc.dask.fit")
    if isinstance(x, Batch):
        return Batches([x])
    if isinstance(x, list | tuple) and x and isinstance(x[0], Batch):
        return Batches(x)
    if hasattr(x, "__getitem__") or hasattr(x, "__array__") or isinstance(x, set | frozenset):
        return None
    return Batches(x) if callable(x) or isinstance(x, Iterable) else None
