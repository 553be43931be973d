"""What follows from a profile's probabilities: how its states are used, and what it emits."""

import math

import numpy as np
lazy from scipy.signal import lfilter

from hmmc._native.profile import fill_occupancy
from hmmc.profile.alphabets import Floats
from hmmc.profile.parameters import IM, MI

_LENGTH_TAIL = 1e-7
_NEGLIGIBLE = 1e-16
_MAX_INSERTED = 100_000


def match_occupancy(transitions: Floats) -> Floats:
    """The chance that a path through the whole profile uses each match state, node 0's first."""
    used = np.empty(len(transitions))
    fill_occupancy(transitions, used)
    return used


def composition(match: Floats, insert: Floats, transitions: Floats, occupancy: Floats) -> Floats:
    """The frequency of each residue in what the profile emits, insertions included."""
    n_inserted = occupancy * transitions[:, MI] / np.maximum(transitions[:, IM], 1 / _MAX_INSERTED)
    counts = occupancy[1:] @ match + n_inserted @ insert
    total = counts.sum()
    return counts / total if total > 0 else match.mean(axis=0)


def max_length(transitions: Floats) -> int:
    """The length that all but one in ten million of the profile's domains stay within.

    The chance of each length so far is carried from node to node, without its negligible ends.
    """
    n_nodes = len(transitions) - 1
    limit = max(n_nodes, min(20 * n_nodes, _MAX_INSERTED))
    shortest, matched, deleted = 1, np.ones(1), np.zeros(1)
    for mm, mi, md, im, ii, dm, dd in transitions[1:-1].tolist():
        longest_insertion = math.log(_NEGLIGIBLE) / math.log(min(max(ii, 0.1), 1 - 1 / limit))
        room = np.zeros(int(min(longest_insertion, max(limit - shortest - len(matched), 0))) + 1)
        matched, deleted = np.append(matched, room), np.append(deleted, room)
        inserted = lfilter([0, mi], [1, -ii], matched)
        onward = mm * matched + im * inserted + dm * deleted
        matched, deleted = np.append(0, onward[:-1]), md * matched + dd * deleted
        [kept] = np.nonzero(matched + deleted > _NEGLIGIBLE)
        if not len(kept):
            return limit
        shortest += int(kept[0])
        matched, deleted = (x[kept[0] : kept[-1] + 1] for x in (matched, deleted))
    chances = matched + deleted
    n_within = np.count_nonzero(np.cumsum(chances[::-1]) > _LENGTH_TAIL * chances.sum())
    return min(max(shortest + int(n_within) - 1, n_nodes), limit)
