"""The layout of a profile's probabilities, and the rules they obey."""

import numpy as np

from hmmc.profile.alphabets import Floats

MAX_NODES = 100_000
MOVES = ("m->m", "m->i", "m->d", "i->m", "i->i", "d->m", "d->d")
MM, MI, MD, IM, II, DM, DD = range(len(MOVES))
MOVES_FROM = {"match": slice(MM, IM), "insert": slice(IM, DM), "delete": slice(DM, None)}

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


def _check_distributions(part: str, rows: Floats, what: str) -> None:
    in_range = (rows >= 0) & (rows <= 1 + _TOLERANCE)
    if not in_range.all():
        row, column = np.argwhere(~in_range)[0]
        raise _refuse(part, int(row), f"{rows[row, column]:.6g} is not a probability")
    sums = rows.sum(axis=1)
    wrong = np.flatnonzero(abs(sums - 1) > _TOLERANCE)
    if len(wrong):
        raise _refuse(part, int(wrong[0]), f"{what} sum to {sums[wrong[0]]:.6g}, not 1")


def check_length(n_nodes: int) -> None:
    if not 1 <= n_nodes <= MAX_NODES:
        raise ValueError(f"a profile has 1 to {MAX_NODES:,} nodes, not {n_nodes:,}")


def check_probabilities(match: Floats, insert: Floats, transitions: Floats) -> None:
    """Checks arrays that already have the right shapes."""
    _check_distributions("match", match, "the match emissions")
    _check_distributions("insert", insert, "the insert emissions")
    for state, moves in MOVES_FROM.items():
        _check_distributions("transitions", transitions[:, moves], f"moves from the {state} state")
    if transitions[-1, [MD, DD]].any():
        fault = "no delete state follows the last node, so m->d and d->d must have probability 0"
        raise _refuse("transitions", len(match), fault)
