"""The layout of a profile's probabilities, and the rules they obey."""

import numpy as np

from hmmc.profile.alphabets import Floats

MAX_NODES = 100_000
MOVES = ("m->m", "m->i", "m->d", "i->m", "i->i", "d->m", "d->d")
MM, MI, MD, IM, II, DM, DD = range(len(MOVES))
MOVES_FROM = {"match": slice(MM, IM), "insert": slice(IM, DM), "delete": slice(DM, None)}

_SOURCES = np.column_stack([np.eye(len(MOVES))[moves].sum(axis=0) for moves in MOVES_FROM.values()])
_SOURCE_NAMES = [f"moves from the {state} state" for state in MOVES_FROM]

# Files round to five decimals, and some older tools to fewer.
_TOLERANCE = 1e-3


class BadRowError(ValueError):
    """A fault in one row of `match`, `insert` or `transitions`."""

    part: str
    row: int
    fault: str


def _refuse(part: str, row: int, fault: str) -> BadRowError:
    error = BadRowError(f"{part} row {row}: {fault}")
    error.part, error.row, error.fault = part, row, fault
    return error


def _check_distributions(part: str, rows: Floats, members: Floats, names: list[str]) -> None:
    """Each column of `members` marks the probabilities of one distribution."""
    if not (rows.min() >= 0 and rows.max() <= 1 + _TOLERANCE):
        row, column = np.argwhere(~((rows >= 0) & (rows <= 1 + _TOLERANCE)))[0]
        raise _refuse(part, int(row), f"{rows[row, column]:.6g} is not a probability")
    sums = rows @ members
    if (errors := abs(sums - 1)).max() > _TOLERANCE:
        row, column = np.argwhere(errors > _TOLERANCE)[0]
        raise _refuse(part, int(row), f"{names[column]} sum to {sums[row, column]:.6g}, not 1")


def check_length(n_nodes: int) -> None:
    if not 1 <= n_nodes <= MAX_NODES:
        raise ValueError(f"a profile has 1 to {MAX_NODES:,} nodes, not {n_nodes:,}")


def check_probabilities(match: Floats, insert: Floats, transitions: Floats) -> None:
    """Checks arrays that already have the right shapes."""
    every = np.ones((match.shape[1], 1))
    _check_distributions("match", match, every, ["the match emissions"])
    _check_distributions("insert", insert, every, ["the insert emissions"])
    _check_distributions("transitions", transitions, _SOURCES, _SOURCE_NAMES)
    if transitions[-1, MD] or transitions[-1, DD]:
        fault = "no delete state follows the last node, so m->d and d->d must have probability 0"
        raise _refuse("transitions", len(match), fault)
