"""Runs the kernels of one profile."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc._native import host
from hmmc._native.profile import ProfileKernel
from hmmc.profile.alphabets import Alphabet, Floats
from hmmc.profile.modes import LOCAL, Method, Mode, marked, null_scores, prepare
from hmmc.profile.sequences import Batch

# Deleting more nodes than this comes near the range of a double.
_MAX_UNSEGMENTED = 400


class Stretch(NamedTuple):
    """One hit of a path."""

    start: int
    nodes: NDArray[np.int32]  # of each residue, from 1; ~k if it is inserted after node k
    score: float  # if it were the only hit


def from_one(nodes: NDArray[np.int32]) -> NDArray[np.int32]:
    """Renumbers the nodes of a path that the kernels have numbered from 0."""
    return nodes + np.where(nodes < 0, -1, 1).astype(np.int32)


def _null_scores(batch: Batch) -> Floats:
    return null_scores((batch.starts[1:] - batch.starts[:-1]).astype(np.float64))


def _forward_methods(mode: Mode, n_nodes: int) -> list[Method]:
    """The quickest first. Each takes the sequences whose scores the one before cannot certify."""
    if mode.name == "glocal":
        return (
            ["segmented", "wide"] if n_nodes > _MAX_UNSEGMENTED else ["scaled", "segmented", "wide"]
        )
    return ["scaled", "wide"] if mode.name == "local" else ["wide"]


class Kernels:
    """Prepares each kernel when it is first needed, and keeps it."""

    def __init__(self, match: Floats, transitions: Floats, alphabet: Alphabet) -> None:
        self.match, self.transitions, self.alphabet = match, transitions, alphabet
        self._kernels: dict[tuple[Mode, Method, str], ProfileKernel] = {}

    @functools.cached_property
    def match_scores(self) -> Floats:
        """Kept for printing alignments. Kernels make their own, so a library takes less memory."""
        return self.alphabet.match_scores(self.match)

    def prepared(self, mode: Mode, *methods: Method) -> list[ProfileKernel]:
        isa = host.current_isa()
        if missing := [method for method in methods if (mode, method, isa) not in self._kernels]:
            scores = self.alphabet.match_scores(self.match)
            kernels = prepare(self.transitions, scores, mode, missing)
            for method, kernel in zip(missing, kernels, strict=True):
                self._kernels[mode, method, isa] = kernel
        return [self._kernels[mode, method, isa] for method in methods]

    def _kernel(self, mode: Mode, method: Method) -> ProfileKernel:
        kept = self._kernels.get((mode, method, host.current_isa()))
        return kept or self.prepared(mode, method)[0]

    def _for_kernel(self, batch: Batch, mode: Mode) -> Batch:
        return marked(batch, len(self.alphabet.symbols)) if mode.name == "global" else batch

    def _total(self, batch: Batch, mode: Mode, method: Method, threads: int | None) -> Floats:
        totals = np.empty(len(batch.starts) - 1)
        self._kernel(mode, method).score(*self._for_kernel(batch, mode), totals, threads)
        return totals

    def forward(self, batch: Batch, mode: Mode, threads: int | None) -> Floats:
        """Each sequence's log odds in bits, over all paths."""
        first, *slower = _forward_methods(mode, len(self.match))
        totals = self._total(batch, mode, first, threads)
        for method in slower:
            [doubtful] = np.isnan(totals).nonzero()
            if not len(doubtful):
                break
            again = Batch.of([batch.sequence(index) for index in doubtful.tolist()])
            totals[doubtful] = self._total(again, mode, method, threads)
        return totals - _null_scores(batch)

    def filter_scores(self, batch: Batch, method: Method) -> Floats:
        """Each sequence's log odds in bits, as one of a search's filters reckons them."""
        return self._total(batch, LOCAL, method, 1) - _null_scores(batch)

    def viterbi(self, symbols: bytes, mode: Mode) -> tuple[list[Stretch], float]:
        """The best path's hits, none if there is no path, and its log odds in bits."""
        length, null = len(symbols), float(null_scores(len(symbols)))
        symbols = self._for_kernel(Batch.of([symbols]), mode).symbols
        nodes = np.empty(len(symbols), np.int32)
        spans = self._kernel(mode, "viterbi").align(symbols, nodes)
        if not spans:
            return [], -np.inf
        if mode.name == "global":
            score = spans[0][2] - null
            return [Stretch(0, nodes[1:-1], score)], score
        hits = []
        for start, stop, bits in spans:
            alone = bits + mode.flank_score(length, 1, stop - start) - null
            hits.append(Stretch(start, from_one(nodes[start:stop]), alone))
        flanks = mode.flank_score(length, len(hits), sum(len(hit.nodes) for hit in hits))
        return hits, sum(bits for _, _, bits in spans) + flanks - null
