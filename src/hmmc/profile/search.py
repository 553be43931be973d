"""Runs the kernels of one profile."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc._native import host
from hmmc._native.profile import ProfileKernel
from hmmc.profile.alphabets import Floats
from hmmc.profile.modes import Method, Mode, marked, null_scores, prepare
from hmmc.profile.sequences import Batch


class Hit(NamedTuple):
    start: int
    nodes: NDArray[np.int32]  # of each residue, from 1; ~k if it is inserted after node k
    score: float  # if it were the only hit


class Searcher:
    """Prepares each kernel when it is first needed, and keeps it."""

    def __init__(self, transitions: Floats, match_scores: Floats) -> None:
        self.transitions = transitions
        self.match_scores = match_scores
        self._kernels: dict[tuple[Mode, Method, str], ProfileKernel] = {}

    def _kernel(self, mode: Mode, method: Method) -> ProfileKernel:
        key = mode, method, host.current_isa()
        if key not in self._kernels:
            self._kernels[key] = prepare(self.transitions, self.match_scores, mode, method)
        return self._kernels[key]

    def _for_kernel(self, batch: Batch, mode: Mode) -> Batch:
        return marked(batch, len(self.match_scores)) if mode.name == "global" else batch

    def _total(self, batch: Batch, mode: Mode, method: Method, threads: int | None) -> Floats:
        totals = np.empty(len(batch.starts) - 1)
        self._kernel(mode, method).score(*self._for_kernel(batch, mode), totals, threads)
        return totals

    def forward(self, batch: Batch, mode: Mode, threads: int | None) -> Floats:
        """Each sequence's log odds in bits, over all paths."""
        totals = self._total(batch, mode, "scaled" if mode.flanks else "wide", threads)
        [doubtful] = np.isnan(totals).nonzero()
        if len(doubtful):
            again = Batch.of([batch.sequence(index) for index in doubtful.tolist()])
            totals[doubtful] = self._total(again, mode, "wide", threads)
        return totals - null_scores((batch.starts[1:] - batch.starts[:-1]).astype(np.float64))

    def viterbi(self, symbols: bytes, mode: Mode) -> tuple[list[Hit], float]:
        """The best path's hits, none if there is no path, and its log odds in bits."""
        length, null = len(symbols), float(null_scores(len(symbols)))
        symbols = self._for_kernel(Batch.of([symbols]), mode).symbols
        nodes = np.empty(len(symbols), np.int32)
        spans = self._kernel(mode, "viterbi").align(symbols, nodes)
        if not spans:
            return [], -np.inf
        if mode.name == "global":
            score = spans[0][2] - null
            return [Hit(0, nodes[1:-1], score)], score
        hits = []
        for start, stop, bits in spans:
            from_one = nodes[start:stop] + np.where(nodes[start:stop] < 0, -1, 1).astype(np.int32)
            hits.append(
                Hit(start, from_one, bits + mode.flank_score(length, 1, stop - start) - null)
            )
        flanks = mode.flank_score(length, len(hits), sum(len(hit.nodes) for hit in hits))
        return hits, sum(bits for _, _, bits in spans) + flanks - null
