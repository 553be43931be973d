"""Symbols that training never saw behave like those that it saw once.

A word falls into ever narrower classes: any rare symbol, then its shape, then its shape with one,
two and more last letters. Each class is a symbol of its own, such as "<rare Aa ing>", and an
unknown word is read as the narrowest class that the alphabet has.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from hmmc.arrays import Floats

RARE = "<rare>"
LONGEST_SUFFIX = 4
LEAST_MEMBERS = 3  # Symbols seen once that it takes to make a class.
BACK_OFF = 5.0  # The weight, in symbols, of a class's parent.
LEANING = 0.3  # The weight, in occurrences, of a known word's class.


def is_class(symbol: Hashable) -> bool:
    return isinstance(symbol, str) and (symbol == RARE or symbol.startswith("<rare "))


def classes_of(symbol: Hashable) -> list[str]:
    """From the widest to the narrowest."""
    if not isinstance(symbol, str):
        return [RARE]
    shape, word = _shape(symbol), symbol.lower()
    sizes = range(1, min(LONGEST_SUFFIX + 1, len(word)))
    return [RARE, f"<rare {shape}>", *(f"<rare {shape} {word[-size:]}>" for size in sizes)]


def _shape(word: str) -> str:
    has_digit = not word.isalpha() and any(map(str.isdigit, word))
    if word.upper() == word.lower():  # No letters, or a script without case.
        return "0" if has_digit else "x" if word.isalpha() else "."
    case = "AA" if word.isupper() else "Aa" if word[0].isupper() else "a"
    marks = "0" if has_digit else "" if word.isalpha() else "-" if "-" in word else "."
    return case + marks


def with_classes(
    words: Sequence[Hashable], counts: Floats, once: Iterable[tuple[Hashable, Floats]]
) -> tuple[list[Hashable], Floats]:
    """The words and then their classes, with (N, M) counts.

    `counts` has a column for each word; `once` has each symbol seen once, with its own counts.
    """
    totals = {RARE: np.zeros(len(counts))}
    parents: dict[str, str] = {}
    members: Counter[str] = Counter()
    for symbol, own in once:
        path = classes_of(symbol)
        parents.update(zip(path[1:], path, strict=False))
        members.update(path)
        for name in path:
            totals[name] = totals.get(name, 0.0) + own

    # Each class's shares of the states lean on its parent's, and the widest on all the data's.
    occupancy = counts.sum(axis=1) + totals[RARE] + 1e-9
    unit = totals[RARE].sum() / members[RARE] if totals[RARE].any() else 1.0
    shares: dict[str, Floats] = {}
    for name, total in totals.items():
        if name == RARE or members[name] >= LEAST_MEMBERS:
            prior = occupancy / occupancy.sum() if name == RARE else shares[parents[name]]
            blend = total + BACK_OFF * unit * prior
            shares[name] = blend / blend.sum()

    # A class keeps the mass of those members that no narrower class takes.
    sizes = Counter({name: members[name] for name in shares})
    for name in shares.keys() - {RARE}:
        sizes[parents[name]] -= members[name]
    classes = [share * unit * max(sizes[name], 1) for name, share in shares.items()]
    narrowest = (next(c for c in classes_of(word)[::-1] if c in shares) for word in words)
    leanings = np.array([shares[name] for name in narrowest]).reshape(-1, len(counts)).T
    return [*words, *shares], np.column_stack([counts + LEANING * unit * leanings, *classes])
