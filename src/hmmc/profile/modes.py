"""What each alignment mode makes of a profile: where hits start and end, and at what price."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from hmmc._native.profile import ProfileKernel, fill_exits
from hmmc.profile.alphabets import Floats
from hmmc.profile.parameters import DD, DM, MD, MI, MM
from hmmc.profile.sequences import Batch
from hmmc.profile.summaries import match_occupancy

type ModeName = Literal["local", "glocal", "global"]
type Method = Literal["scaled", "segmented", "wide", "viterbi", "ungapped", "gapped", "single"]


class Mode(NamedTuple):
    name: ModeName
    flanks: int  # how many stretches outside hits a sequence is expected to have

    @classmethod
    def chosen(cls, name: ModeName, multi_hit: bool) -> Mode:
        if name not in ("local", "glocal", "global"):
            raise ValueError(f"mode must be 'local', 'glocal' or 'global', not {name!r}")
        if not isinstance(multi_hit, bool | np.bool_):
            raise TypeError(f"multi_hit must be True or False, not {multi_hit!r}")
        return cls(name, 0 if name == "global" else 3 if multi_hit else 2)

    def flank_score(self, length: int, n_hits: int, n_in_hits: int) -> float:
        """The bits that a path pays outside its hits."""
        if not self.flanks:
            return 0.0
        stay = -math.log1p(self.flanks / length) / math.log(2)
        leave = math.log2(self.flanks / (length + self.flanks))
        return (length - n_in_hits) * stay + (n_hits + 1) * leave


LOCAL = Mode("local", 3)


def null_scores(lengths: Floats | int) -> Floats:
    """The bits of each length under the null model, a geometric length with that mean."""
    return -(lengths * np.log1p(1 / np.maximum(lengths, 1)) + np.log1p(lengths)) / math.log(2)


def _local_entries(transitions: Floats) -> Floats:
    """Each fragment's chance is in proportion to how often its first match state is used."""
    occupancy = match_occupancy(transitions)[1:]
    return np.log2(occupancy / (occupancy @ np.arange(len(occupancy), 0, -1) or 1))


def _local_exits(transitions: Floats) -> Floats:
    """A local hit leaves for free from its last match state, or from a delete state after it."""
    exits = np.empty(len(transitions) - 1)
    fill_exits(transitions[1:], exits)
    return np.log2(exits)


def _glocal_entries(logs: Floats) -> Floats:
    """A glocal hit deletes every node before its first match."""
    to_delete = np.cumsum([logs[0, MD], *logs[1:-1, DD]])[:-1]
    return np.append(np.logaddexp2(logs[0, MM], logs[0, MI]), to_delete + logs[1:-1, DM])


def _glocal_exits(logs: Floats) -> Floats:
    """It also deletes every node after its last."""
    from_delete = np.cumsum([0, *logs[1:-1, DD][::-1]])[:-1][::-1]
    return np.append(logs[1:-1, MD] + from_delete, 0)


def _global_tables(logs: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Makes begin and end two more nodes, which emit the marks that `marked` adds."""
    weights = np.pad(logs, [(0, 1), (0, 2)], constant_values=-np.inf)
    weights[0, -2] = weights[-1, -1] = 0
    emissions = np.pad(scores, [(0, 1), (1, 1)], constant_values=-np.inf)
    emissions[-1, [0, -1]] = 0
    return weights, emissions


def marked(batch: Batch, mark: int) -> Batch:
    """Puts `mark`, the number after the alphabet's last symbol, at both ends of each sequence."""
    places = np.repeat(batch.starts, 2)[1:-1]
    symbols = np.insert(np.frombuffer(batch.symbols, np.uint8), places, mark)
    return Batch(symbols.tobytes(), batch.starts + 2 * np.arange(len(batch.starts)))


@np.errstate(divide="ignore", under="ignore")
def prepare(
    transitions: Floats, scores: Floats, mode: Mode, methods: Sequence[Method]
) -> list[ProfileKernel]:
    """Kernels for a profile's transitions and its match scores, symbol by node.

    Viterbi has exits of its own, so it cannot be among other methods."""
    logs = np.log2(transitions)
    if mode.name == "global":
        weights, scores = _global_tables(logs, scores)
    else:
        if mode.name == "glocal":
            entries, exits = _glocal_entries(logs), _glocal_exits(logs)
        else:
            entries = _local_entries(transitions)
            exits = np.zeros(len(entries)) if "viterbi" in methods else _local_exits(transitions)
        # With many hits, another one follows half the time.
        weights = np.column_stack([logs[1:], entries, exits - (mode.flanks == LOCAL.flanks)])
    weights, scores = np.ascontiguousarray(weights), np.ascontiguousarray(scores)
    return [ProfileKernel(method, weights, scores, mode.flanks) for method in methods]
