"""The score distributions of random sequences, from which HMMER computes E-values.

HMMER's filters need them, so a profile without them could be read but not searched with.
The method is that of Eddy (2008), "A probabilistic model of local sequence alignment that
simplifies statistical significance estimation": the slope is nearly log 2, and the locations
come from a small simulation.
"""

import math

import numpy as np

from hmmc.profile.alphabets import Alphabet, Floats
from hmmc.profile.modes import LOCAL
from hmmc.profile.parameters import MM, MOVES
from hmmc.profile.search import Searcher
from hmmc.profile.sequences import Batch

_FORWARD_TAIL = 0.04
_LOWEST = -100.0  # stands in for the score of an impossible sequence


def _filter_score(searcher: Searcher, symbols: bytes) -> float:
    """The Viterbi score in HMMER's filters, which charge every residue as if it were in a flank."""
    hits, score = searcher.viterbi(symbols, LOCAL)
    n_in_hits = sum(len(hit.nodes) for hit in hits)
    return max(score - n_in_hits * math.log2(1 + LOCAL.flanks / len(symbols)), _LOWEST)


def calibrate(match: Floats, searcher: Searcher, alphabet: Alphabet) -> list[tuple[float, float]]:
    """The location and slope for ungapped Viterbi, Viterbi and Forward scores."""
    rng = np.random.default_rng(0)

    def random_sequences(count: int, length: int) -> list[bytes]:
        rows = rng.choice(len(alphabet.residues), (count, length), p=alphabet.shares[-1])
        return [row.tobytes() for row in rows.astype(np.uint8)]

    information = float(
        (match * np.log2(np.where(match > 0, match, 1) / alphabet.background)).sum()
    )
    slope = math.log(2) + 1.44 / max(information, 1)

    def gumbel_location(of: Searcher) -> float:
        scores = np.array([_filter_score(of, x) for x in random_sequences(200, 200)])
        return -math.log(np.exp(-slope * scores).mean()) / slope

    no_gaps = np.zeros((len(match) + 1, len(MOVES)))
    no_gaps[:, MM] = 1
    forward = searcher.forward(Batch.of(random_sequences(1000, 100)), LOCAL, None)
    # The Gumbel distribution with the scores' mean and variance tells where their tail starts.
    forward = np.maximum(forward, _LOWEST)
    scale = forward.std() * math.sqrt(6) / math.pi
    tail_start = forward.mean() - scale * (np.euler_gamma + math.log(-math.log1p(-_FORWARD_TAIL)))
    return [
        (gumbel_location(Searcher(no_gaps, searcher.match_scores)), slope),
        (gumbel_location(searcher), slope),
        (tail_start + math.log(_FORWARD_TAIL) / slope, slope),
    ]
