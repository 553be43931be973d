"""What is known of a family before its alignment is seen."""

import math

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import gammaln, softmax

from hmmc.profile.alphabets import AMINO, Alphabet, Floats

# What one pseudocount adds to each of a node's moves, in the order of MOVES.
MOVE_PRIOR = np.array([0.48, 0.01, 0.01, 0.06, 0.06, 0.07, 0.05])
# The same for the default estimate, whose counts are scaled to suit it.
MOVE_COUNTS = np.array([0.8, 0.02, 0.02, 0.15, 0.15, 0.9, 0.55])

_NUCLEOTIDE_IDENTITY = 0.8

# The information that suits distant members, and what a short profile needs beyond its own search.
_BITS_PER_NODE, _BITS_TO_SPARE = 0.63, 45
# The share of a long protein profile's probabilities that comes from BLOSUM62.
_SUBSTITUTE_SHARE = 0.3

# Henikoff and Henikoff (1992), in half bits, with the amino acids in alphabetical order.
_BLOSUM62 = """
  4  0 -2 -1 -2  0 -2 -1 -1 -1 -1 -2 -1 -1 -1  1  0  0 -3 -2
  0  9 -3 -4 -2 -3 -3 -1 -3 -1 -1 -3 -3 -3 -3 -1 -1 -1 -2 -2
 -2 -3  6  2 -3 -1 -1 -3 -1 -4 -3  1 -1  0 -2  0 -1 -3 -4 -3
 -1 -4  2  5 -3 -2  0 -3  1 -3 -2  0 -1  2  0  0 -1 -2 -3 -2
 -2 -2 -3 -3  6 -3 -1  0 -3  0  0 -3 -4 -3 -3 -2 -2 -1  1  3
  0 -3 -1 -2 -3  6 -2 -4 -2 -4 -3  0 -2 -2 -2  0 -2 -3 -2 -3
 -2 -3 -1  0 -1 -2  8 -3 -1 -3 -2  1 -2  0  0 -1 -2 -3 -2  2
 -1 -1 -3 -3  0 -4 -3  4 -3  2  1 -3 -3 -3 -3 -2 -1  3 -3 -1
 -1 -3 -1  1 -3 -2 -1 -3  5 -2 -1  0 -1  1  2  0 -1 -2 -3 -2
 -1 -1 -4 -3  0 -4 -3  2 -2  4  2 -3 -3 -2 -2 -2 -1  1 -2 -1
 -1 -1 -3 -2  0 -3 -2  1 -1  2  5 -2 -2  0 -1 -1 -1  1 -1 -1
 -2 -3  1  0 -3  0  1 -3  0 -3 -2  6 -2  0  0  1  0 -3 -4 -2
 -1 -3 -1 -1 -4 -2 -2 -3 -1 -3 -2 -2  7 -1 -2 -1 -1 -2 -4 -3
 -1 -3  0  2 -3 -2  0 -3  1 -2  0  0 -1  5  1  0 -1 -2 -2 -1
 -1 -3 -2  0 -3 -2  0 -3  2 -2 -1  0 -2  1  5 -1 -1 -3 -3 -2
  1 -1  0  0 -2  0 -1 -2  0 -2 -1  1 -1  0 -1  4  1 -2 -3 -2
  0 -1 -1 -1 -2 -2 -2 -1 -1 -1 -1  0 -1 -1 -1  1  5  0 -2 -2
  0 -1 -3 -2 -1 -3 -3  3 -2  1  1 -3 -2 -2 -3 -2  0  4 -3 -1
 -3 -2 -4 -3  1 -2 -2 -3 -3 -2 -1 -4 -4 -2 -3 -3 -2 -3 11  2
 -2 -2 -3 -2  3 -3  2 -1 -2 -1 -1 -2 -3 -1 -2 -2 -2 -1  2  7
"""

# The nine kinds of protein column of Sjölander and others (1996), fitted to the Blocks database:
# each one's share of all columns, then its Dirichlet parameters.
_BLOCKS9 = """
0.1781 0.2707 0.0398 0.0176 0.0164 0.0143 0.1319 0.0124 0.0226 0.0204 0.0307
       0.0153 0.0483 0.0538 0.0207 0.0236 0.2161 0.1472 0.0654 0.0038 0.0096
0.0566 0.0215 0.0103 0.0117 0.0109 0.3857 0.0164 0.0762 0.0353 0.0139 0.0935
       0.0220 0.0286 0.0131 0.0230 0.0189 0.0292 0.0182 0.0361 0.0718 0.4196
0.0960 0.5615 0.0454 0.4384 0.7642 0.0874 0.2591 0.2149 0.1459 0.7622 0.2473
       0.1187 0.4416 0.1748 0.5308 0.4655 0.5834 0.4456 0.2271 0.0295 0.1211
0.0781 0.0701 0.0111 0.0195 0.0947 0.0132 0.0480 0.0770 0.0329 0.5766 0.0723
       0.0282 0.0804 0.0377 0.1850 0.5068 0.0737 0.0716 0.0425 0.0113 0.0287
0.0835 0.0411 0.0148 0.0056 0.0102 0.1536 0.0078 0.0072 0.2996 0.0108 0.9994
       0.2102 0.0061 0.0130 0.0198 0.0145 0.0120 0.0358 0.1801 0.0127 0.0265
0.0904 0.1156 0.0374 0.0124 0.0182 0.0518 0.0173 0.0049 0.7969 0.0171 0.2859
       0.0758 0.0145 0.0151 0.0114 0.0127 0.0275 0.0883 0.9443 0.0044 0.0167
0.1145 0.0935 0.0047 0.3873 0.3478 0.0108 0.1059 0.0498 0.0150 0.0943 0.0278
       0.0100 0.1879 0.0500 0.1100 0.0387 0.1195 0.0658 0.0254 0.0032 0.0187
0.0682 0.4522 0.1146 0.0625 0.1157 0.2842 0.1402 0.1004 0.5502 0.1440 0.7006
       0.2766 0.1186 0.0975 0.1267 0.1436 0.2790 0.3585 0.6617 0.0615 0.1994
0.2346 0.0052 0.0040 0.0067 0.0061 0.0035 0.0169 0.0036 0.0022 0.0050 0.0060
       0.0015 0.0042 0.0091 0.0036 0.0066 0.0032 0.0037 0.0030 0.0028 0.0027
"""
_PROTEIN_COLUMNS = np.array(_BLOCKS9.split(), dtype=float).reshape(9, 21)
# Nucleotide columns are conserved or variable.
_NUCLEOTIDE_COLUMNS = np.array([[0.5, *[0.1] * 4], [0.5, *[1.0] * 4]])


def posterior_mean(counts: Floats, alphabet: Alphabet) -> Floats:
    """Each column's probabilities, given its counts and a mixture of Dirichlet distributions."""
    kinds = _PROTEIN_COLUMNS if alphabet is AMINO else _NUCLEOTIDE_COLUMNS
    shares, priors = kinds[:, 0], kinds[:, 1:]
    totals = counts.sum(axis=1, keepdims=True) + priors.sum(axis=1)
    evidence = np.column_stack([(gammaln(counts + a) - gammaln(a)).sum(axis=1) for a in priors])
    evidence += np.log(shares) + gammaln(priors.sum(axis=1)) - gammaln(totals)
    weights = softmax(evidence, axis=1) / totals
    return weights.sum(axis=1, keepdims=True) * counts + weights @ priors


def substitutions(alphabet: Alphabet) -> Floats:
    """Row a is the chance of each residue in a relative of a sequence that has residue a."""
    size = len(alphabet.residues)
    if alphabet is not AMINO:
        changed = (1 - _NUCLEOTIDE_IDENTITY) / (size - 1)
        return np.where(np.eye(size), _NUCLEOTIDE_IDENTITY, changed)
    half_bits = np.array(_BLOSUM62.split(), dtype=float).reshape(size, size)
    chances = alphabet.background * 2 ** (half_bits / 2)
    return chances / chances.sum(axis=1, keepdims=True)


def substitutes(counts: Floats, alphabet: Alphabet) -> Floats:
    """For each column, the chance of each residue in a relative of one of its sequences."""
    chances = counts @ substitutions(alphabet)
    chances[~chances.any(axis=1)] = alphabet.background
    return chances / chances.sum(axis=1, keepdims=True)


def for_distant_members(counts: Floats, most: float, alphabet: Alphabet) -> tuple[Floats, float]:
    """The probabilities, and the factor up to `most` by which the counts were scaled for them.

    An alignment holds the family's close members. Scaling its counts down until the nodes have a
    set amount of information ("entropy weighting") leaves room for the others.
    """
    n_nodes = len(counts)
    needed = _BITS_TO_SPARE + math.log2(n_nodes * (n_nodes + 1) / 2)
    target = max(_BITS_PER_NODE, needed / n_nodes)
    share = _SUBSTITUTE_SHARE * _BITS_PER_NODE / target if alphabet is AMINO else 0

    def estimated(of: Floats, scale: float) -> Floats:
        return (1 - share) * posterior_mean(scale * of, alphabet) + share * substitutes(
            of, alphabet
        )

    def excess(log_scale: float) -> float:
        match = estimated(counts[:: n_nodes // 1000 + 1], math.exp(log_scale))
        return float(alphabet.information(match).mean()) - target

    scale, low, high = most, math.log(most / 1e8), math.log(most)
    if excess(high) > 0:
        scale = math.exp(low if excess(low) >= 0 else brentq(excess, low, high, xtol=1e-4))
    return estimated(counts, scale), scale
