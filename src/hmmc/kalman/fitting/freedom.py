"""Which entries of each part a fit may change."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import COVARIANCE, Constraint
from hmmc.kalman.parts import AXES, COVARIANCES, label

ENTRY = re.compile(r"([\w.]+)\[([\d\s,:-]+)\]")


class Weights(Constraint):
    """Real entries, of which those in `free` vary.

    `n_redundant` of them are not counted, since a change of the state's basis undoes them.
    """

    def __init__(self, free: Array, n_redundant: int = 0) -> None:
        self.free, self.n_redundant = free, n_redundant

    def pack(self, value: Floats, like: Floats) -> Floats:
        return value[self.free]

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return slopes[self.free]

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value = like.copy()
        value[self.free] = vector
        return value

    def count(self, value: Floats) -> int:
        return int(self.free.sum()) - self.n_redundant


class Blocks(Constraint):
    """A covariance of which some blocks vary freely, each independent of all else."""

    reach = 3.0

    def __init__(self, free: Array) -> None:
        self.free = free

    def _blocks(self) -> list[Any]:
        firsts = np.unique(self.free.argmax(axis=1)[self.free.diagonal()])
        return [np.ix_(own, own) for own in self.free[firsts]]

    def pack(self, value: Floats, like: Floats) -> Floats:
        value = _definite(value)
        return np.concatenate([COVARIANCE.pack(value[own], like[own]) for own in self._blocks()])

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        value = _definite(value)
        parts = [COVARIANCE.pull(slopes[own], value[own], like[own]) for own in self._blocks()]
        return np.concatenate(parts)

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value, first = like.copy(), 0
        for own in self._blocks():
            size = len(own[0]) * (len(own[0]) + 1) // 2
            value[own] = COVARIANCE.unpack(vector[first : (first := first + size)], like[own])
        return value

    def count(self, value: Floats) -> int:
        return int(np.tril(self.free).sum())


class Scaled(Constraint):
    """A covariance that is any multiple of the one given."""

    reach = 3.0

    def __init__(self, value: Floats) -> None:
        self.free = value != 0

    def pack(self, value: Floats, like: Floats) -> Floats:
        return np.log([value.trace() / like.trace()])

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return np.array([np.vdot(slopes, value)])

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value: Floats = like * np.exp(vector[0].clip(-200, 200))
        return value


type Kind = Weights | Blocks | Scaled


def _definite(covariance: Floats) -> Floats:
    """A maximum may be singular, where it has no Cholesky factor."""
    return covariance + 1e-13 * np.diag(covariance.diagonal())


def read_freedom(
    arrays: Mapping[str, Floats], structure: Mapping[str, str], fixed: Any
) -> dict[str, Kind]:
    """The kind of each part that has any free entry."""
    masks = {name: np.ones(array.shape, bool) for name, array in arrays.items()}
    for name, index in _fixed_entries(fixed):
        if name in masks:
            try:
                masks[name][index] = False
            except IndexError:
                shape = masks[name].shape
                raise ValueError(
                    f"fixed names an entry outside {label(name)}, of shape {shape}"
                ) from None
    kinds = {
        name: _kind(name, arrays[name], free, structure.get(label(name), "free"))
        for name, free in masks.items()
        if structure.get(label(name)) != "fixed" and free.any()
    }
    return {name: kind for name, kind in kinds.items() if kind.free.any()}


def _kind(name: str, value: Floats, free: Array, form: str) -> Kind:
    if form == "scaled":
        if not free.all():
            raise ValueError(f"{label(name)} is scaled as a whole, so its entries cannot be fixed")
        return Scaled(value)
    if form == "diagonal":
        free &= np.eye(len(free), free.shape[1], dtype=np.bool_) if free.ndim == 2 else True
    if name not in COVARIANCES:
        return Weights(free)
    varies = free.diagonal() & (value.diagonal() > 0)
    free &= free.T & varies & varies[:, None]
    if len(free) > 1 and ((free @ free != free).any() or value[~free & varies].any()):
        raise ValueError(
            f"the free entries of {label(name)} must form whole blocks, and be 0 with the others. "
            "To learn only the variances, give a diagonal matrix"
        )
    return Blocks(free)


def _fixed_entries(fixed: Any) -> Iterable[tuple[str, Any]]:
    is_many = isinstance(fixed, Iterable) and not isinstance(fixed, str)
    names = {label(name): name for name in AXES}
    for given in () if fixed is None else fixed if is_many else [fixed]:
        if not isinstance(given, str):
            raise TypeError(f'fixed must be a list of names such as "transitions", not {fixed!r}')
        entry = ENTRY.fullmatch(given)
        if given == "start":
            yield from (("start_mean", ...), ("start_covariance", ...))
        elif (entry[1] if entry else given) in names:
            yield (names[entry[1]], _index(given, entry[2])) if entry else (names[given], ...)
        else:
            raise ValueError(f"fixed names {given!r}, but the parts are {['start', *names]}")


def _index(given: str, text: str) -> tuple[int | slice, ...]:
    try:
        return tuple(
            slice(*(int(end) if end.strip() else None for end in own.split(":")))
            if ":" in own
            else int(own)
            for own in text.split(",")
        )
    except ValueError, TypeError:
        raise ValueError(
            f'fixed has {given!r}, but an entry looks like "transitions[0, 1]"'
        ) from None
