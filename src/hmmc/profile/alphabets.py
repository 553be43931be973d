"""Residues, their ambiguity codes and their background frequencies."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

UNKNOWN = 255


class Alphabet:
    """Numbers the symbols: the residues, then the ambiguity codes, then `*`."""

    def __init__(
        self,
        name: str,
        residues: str,
        background: list[float],
        ambiguous: Mapping[str, str],
        synonyms: Mapping[str, str],
    ) -> None:
        self.name = name
        self.residues = residues
        self.background = np.array(background)
        self.symbols = residues + "".join(ambiguous) + "*"
        meanings = [*residues, *ambiguous.values()]
        shares = np.array([[r in meaning for r in residues] for meaning in meanings]) * background
        # Row s is the chance of each residue, given symbol s. `*` has no row.
        self.shares: Floats = shares / shares.sum(axis=1, keepdims=True)
        # For each symbol, a bit for each residue that it stands for.
        self.members = [sum(1 << residues.index(r) for r in meaning) for meaning in [*meanings, ""]]
        table = bytearray([UNKNOWN]) * 256
        for letter in [*self.symbols, *synonyms]:
            code = self.symbols.index(synonyms.get(letter, letter))
            table[ord(letter)] = table[ord(letter.lower())] = code
        self.codes = bytes(table)

    def match_scores(self, match: Floats) -> Floats:
        """Log odds in bits, symbol by node. An ambiguity code scores its residues' mean."""
        is_zero = match.T == 0
        scores = np.empty((len(self.symbols), len(match)))
        np.matmul(self.shares, np.log2(match.T / self.background[:, None] + is_zero), scores[:-1])
        if is_zero.any():
            scores[:-1][self.shares @ is_zero > 0] = -np.inf
        scores[-1] = -np.inf
        return scores

    def information(self, match: Floats) -> Floats:
        """Each node's relative entropy to the background, in bits."""
        return (match * np.log2(np.where(match > 0, match, 1) / self.background)).sum(axis=1)


def _nucleotides(name: str, fourth: str, other_fourth: str) -> Alphabet:
    codes = dict(R="AG", Y="CT", M="AC", K="GT", S="CG", W="AT")
    codes |= dict(H="ACT", B="CGT", V="ACG", D="AGT", N="ACGT")
    ambiguous = {code: bases.replace("T", fourth) for code, bases in codes.items()}
    synonyms = {other_fourth: fourth, "X": "N", "I": "A"}
    return Alphabet(name, "ACG" + fourth, [0.25] * 4, ambiguous, synonyms)


_AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
# The frequencies in HMMER's null model, which its scores are relative to.
_AMINO_BACKGROUND = [
    0.0787945, 0.0151600, 0.0535222, 0.0668298, 0.0397062, 0.0695071, 0.0229198,
    0.0590092, 0.0594422, 0.0963728, 0.0237718, 0.0414386, 0.0482904, 0.0395639,
    0.0540978, 0.0683364, 0.0540687, 0.0673417, 0.0114135, 0.0304133,
]  # fmt: skip

AMINO = Alphabet(
    "amino",
    _AMINO_ACIDS,
    _AMINO_BACKGROUND,
    dict(B="DN", J="IL", Z="EQ", O="K", U="C", X=_AMINO_ACIDS),
    {},
)
DNA = _nucleotides("dna", "T", "U")
RNA = _nucleotides("rna", "U", "T")


def alphabet_named(name: str) -> Alphabet:
    known = {"amino": AMINO, "protein": AMINO, "dna": DNA, "rna": RNA}
    if not isinstance(name, str) or name.lower() not in known:
        raise ValueError(f"the alphabet must be 'amino', 'dna' or 'rna', not {name!r}")
    return known[name.lower()]
