"""Estimates a profile's probabilities from a multiple alignment."""

import itertools
import math
import numbers
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc.profile.alphabets import AMINO, DNA, RNA, Alphabet, Floats
from hmmc.profile.parameters import DD, DM, II, IM, MD, MI, MM, MOVES, MOVES_FROM, check_length
from hmmc.profile.priors import (
    MOVE_COUNTS,
    MOVE_PRIOR,
    for_distant_members,
    posterior_mean,
    substitutes,
)
from hmmc.profile.sequences import encode

type Flags = NDArray[np.bool_]
type Columns = NDArray[np.uint8]  # symbols, column by sequence

_GAPS = "-._~*"


class Estimate(NamedTuple):
    match: Floats
    transitions: Floats
    match_columns: NDArray[np.intp]


def guess_alphabet(rows: list[str]) -> Alphabet:
    """Nucleotides if every letter could be one, and nine in ten are A, C, G, T, U or N."""
    counts = Counter("".join(rows).upper())
    for gap in _GAPS:
        del counts[gap]
    plain = sum(counts[letter] for letter in "ACGTUN")
    if plain < 0.9 * counts.total() or not set(counts) <= set(DNA.symbols + "UX"):
        return AMINO
    return RNA if counts["U"] > counts["T"] else DNA


def estimate(
    rows: list[str],
    alphabet: Alphabet,
    weights: ArrayLike | None,
    pseudocount: float | None,
    match_columns: ArrayLike | None,
) -> Estimate:
    is_number = isinstance(pseudocount, numbers.Real)
    if pseudocount is not None and not (is_number and 0 <= pseudocount < 1e100):
        raise ValueError(
            f"pseudocount must be None or a number from 0 to 1e100, not {pseudocount!r}"
        )
    columns = _columns_of(rows, alphabet)
    filled = columns < len(alphabet.shares)
    if not filled.any():
        raise ValueError("the alignment has no residues")
    covered = _covered(filled)
    if weights is None:
        counts_as = _position_weights(columns, filled, covered, alphabet)
    else:
        counts_as = _checked_weights(weights, len(rows))
    if match_columns is None:
        chosen = _mostly_filled(filled, covered, counts_as)
    else:
        chosen = _checked_columns(match_columns, len(columns))
    if not len(chosen):
        raise ValueError("no column is a match column; choose some with match_columns=")
    check_length(len(chosen))

    counts = _residue_counts(columns[chosen], counts_as, alphabet)
    if pseudocount is None:
        if weights is None:
            match, scale = for_distant_members(counts, len(set(rows)) / counts_as.sum(), alphabet)
        else:
            match, scale = posterior_mean(counts, alphabet), 1.0
        move_prior, strength = MOVE_COUNTS, 1 / scale
    else:
        related = substitutes(counts, alphabet)
        match = _normalized(counts + pseudocount * related, alphabet.background)
        move_prior, strength = MOVE_PRIOR, pseudocount

    _close_up(filled, covered, chosen)
    # Node 0 has no delete state, and none follows the last node.
    prior = np.tile(move_prior, (len(chosen) + 1, 1))
    prior[0, DD] = prior[-1, [MD, DD]] = 0
    moves = _move_counts(filled, covered, chosen, counts_as) + strength * prior
    transitions = np.hstack([_normalized(moves[:, s], prior[:, s]) for s in MOVES_FROM.values()])
    return Estimate(match, transitions, chosen)


def _columns_of(rows: list[str], alphabet: Alphabet) -> Columns:
    """Gaps get the number of `*`, the only symbol that is no residue."""
    if not rows:
        raise ValueError("the alignment has no sequences")
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"the sequences are not aligned: sequence {index} has {len(row)} columns, "
                f"and sequence 0 has {len(rows[0])}"
            )
    codes = bytearray(alphabet.codes)
    for gap in _GAPS:
        codes[ord(gap)] = codes[ord("*")]
    symbols = np.frombuffer(encode(rows, alphabet, bytes(codes)).symbols, np.uint8)
    return np.ascontiguousarray(symbols.reshape(len(rows), len(rows[0])).T)


def _checked_weights(weights: ArrayLike, n_sequences: int) -> Floats:
    values = np.asarray(weights)
    if values.dtype.kind not in "biuf" or values.shape != (n_sequences,):
        raise ValueError(f"weights must be {n_sequences} numbers, one for each sequence")
    values = values.astype(np.float64)
    if not ((values >= 0) & (values < 1e100)).all() or not values.any():
        raise ValueError("weights must be from 0 to 1e100, and not all 0")
    return values


def _checked_columns(match_columns: ArrayLike, n_columns: int) -> NDArray[np.intp]:
    given = np.asarray(match_columns)
    if given.dtype == bool and given.shape == (n_columns,):
        return np.flatnonzero(given)
    if given.ndim == 1 and given.dtype.kind in "iu" and ((given >= 0) & (given < n_columns)).all():
        return np.unique(given).astype(np.intp)
    raise ValueError(
        f"match_columns must be {n_columns} booleans, or column numbers from 0 to {n_columns - 1}"
    )


def _covered(filled: Flags) -> Flags:
    """Where each sequence says something. The gaps at a fragment's ends are no deletions.

    A fragment has under half the median number of residues, or spans under half of the columns.
    The second rule is hmmbuild's, and holds where most sequences are fragments."""
    within = np.logical_or.accumulate(filled) & np.logical_or.accumulate(filled[::-1])[::-1]
    lengths, used = filled.sum(axis=0), filled.any(axis=1)
    is_long = lengths >= np.median(lengths[lengths > 0]) / 2
    return within | (is_long & (within[used].sum(axis=0) >= used.sum() / 2))


def _close_up(filled: Flags, covered: Flags, chosen: NDArray[np.intp]) -> None:
    """No move joins an insert state to a delete state, so where an insertion lies beside a
    deletion, one of its residues is moved into the deleted node."""
    for left, right in itertools.pairwise([-1, *chosen.tolist(), len(filled)]):
        between = filled[left + 1 : right]
        for node in (left, right):
            if len(between) and 0 <= node < len(filled):
                [moved] = np.nonzero(between.any(axis=0) & ~filled[node] & covered[node])
                filled[node, moved] = True
                between[between[:, moved].argmax(axis=0), moved] = False


def _mostly_filled(filled: Flags, covered: Flags, weights: Floats) -> NDArray[np.intp]:
    residues, sequences = (np.einsum("cs,s->c", flags, weights) for flags in (filled, covered))
    # The margin keeps a column that is exactly half full, however the sums round.
    return np.flatnonzero((residues > 0) & (residues >= (0.5 - 1e-9) * sequences))


def _position_weights(columns: Columns, filled: Flags, covered: Flags, of: Alphabet) -> Floats:
    """Henikoff and Henikoff (1994): a column gives each of its residue types an equal share.

    The weights sum to the mean number of types in a column, a measure of how many different
    sequences there are, so copies of a sequence add nothing."""
    n_sequences = columns.shape[1]
    chosen = _mostly_filled(filled, covered, np.ones(n_sequences))
    if not len(chosen):
        chosen = np.flatnonzero(filled.any(axis=1))
    shares, n_types = np.zeros(n_sequences), []
    for column in columns[chosen]:
        counts = np.bincount(column, minlength=len(of.symbols))
        counts[-1] = 0
        n_types.append(np.count_nonzero(counts))
        shares += np.where(counts, 1 / (n_types[-1] * np.maximum(counts, 1)), 0)[column]
    shares /= np.maximum(filled[chosen].sum(axis=0), 1)
    return shares * (math.fsum(n_types) / len(n_types) / shares.sum())


def _residue_counts(columns: Columns, weights: Floats, alphabet: Alphabet) -> Floats:
    counts = np.array([np.bincount(c, weights, len(alphabet.symbols)) for c in columns])
    return counts[:, :-1] @ alphabet.shares


def _move_counts(
    filled: Flags, covered: Flags, chosen: NDArray[np.intp], weights: Floats
) -> Floats:
    """Counts each node's moves. Begin and end are match states that every sequence uses."""
    edges = [-1, *chosen.tolist(), len(filled)]
    matches = np.pad(filled[chosen], [(1, 1), (0, 0)], constant_values=True)
    known = np.pad(covered, [(1, 1), (0, 0)], mode="edge")
    counts = np.zeros((len(chosen) + 1, len(MOVES)))
    for node, row in enumerate(counts):
        left, right = edges[node : node + 2]
        here, there = matches[node : node + 2]
        weight = weights * (known[left + 1] & known[right + 1])
        n_inserted = filled[left + 1 : right].sum(axis=0)
        row[MM] = weight @ (here & there & (n_inserted == 0))
        row[MI] = row[IM] = weight @ (n_inserted > 0)
        row[II] = weight @ np.maximum(n_inserted - 1, 0)
        row[MD] = weight @ (here & ~there)
        row[DM] = weight @ (~here & there)
        row[DD] = weight @ (~here & ~there)
    return counts


def _normalized(rows: Floats, if_empty: Floats) -> Floats:
    rows = np.where(rows.any(axis=1, keepdims=True), rows, if_empty)
    return rows / rows.sum(axis=1, keepdims=True)
