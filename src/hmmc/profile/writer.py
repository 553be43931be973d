"""Writes HMMER3 text files."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hmmc.profile.alphabets import Floats, alphabet_named
from hmmc.profile.annotation import DISTRIBUTIONS, NODE_FIELDS
from hmmc.profile.files import FilePath, write_text
from hmmc.profile.parameters import MOVES
from hmmc.profile.summaries import composition, match_occupancy, max_length


def write(path: FilePath, profiles: Iterable[Any]) -> None:
    """Writes profiles to one HMMER3 text file, gzipped if the name ends in `.gz`.

    A profile without E-value statistics is calibrated, so that HMMER can search with it.
    """
    texts = []
    for profile in profiles:
        if not hasattr(profile, "_annotation"):
            raise TypeError(f"expected a list of profiles, but found {type(profile).__name__}")
        texts.append("".join(line + "\n" for line in _lines(profile)))
    if not texts:
        raise ValueError("there are no profiles to write")
    write_text(path, "".join(texts))


@np.errstate(divide="ignore")
def _rows(probabilities: Floats) -> list[str]:
    layout = " %8.5f" * probabilities.shape[1]
    logs = abs(np.log(probabilities)).tolist()
    return [(layout % tuple(row)).replace("inf", "  *") for row in logs]


def _lines(profile: Any) -> Iterator[str]:
    alphabet = alphabet_named(profile.alphabet)
    nodes = {"CONS": profile.consensus, **dict(profile._annotation.nodes)}
    others = dict(profile._annotation.header)
    if "MAXL" not in others and alphabet.name != "amino":
        others["MAXL"] = str(max_length(profile.transitions))
    header = [
        ("NAME", profile.name),
        ("ACC", profile.accession),
        ("DESC", profile.description),
        ("LENG", str(profile.length)),
        ("MAXL", others.get("MAXL")),
        ("ALPH", "amino" if alphabet.name == "amino" else alphabet.name.upper()),
        *((name, "yes" if name in nodes else "no") for name in NODE_FIELDS),
        *(line for line in profile._annotation.header if line[0] != "MAXL"),
    ]
    if "STATS" not in others:
        for name, (location, slope) in zip(DISTRIBUTIONS, profile._statistics, strict=True):
            header.append(("STATS", f"LOCAL {name} {location:.4f} {slope:.5f}"))

    yield "HMMER3/f [hmmc]"
    yield from (f"{tag:5} {text}" for tag, text in header if text)
    yield "HMM     " + "".join(f"{residue:^9}" for residue in alphabet.residues).rstrip()
    yield " " * 7 + "".join(f"{move:>9}" for move in MOVES)
    occupancy = match_occupancy(profile.transitions)
    emitted = composition(profile.match, profile.insert, profile.transitions, occupancy)
    yield "  COMPO " + _rows(emitted[None])[0]
    match = _rows(profile.match)
    rows = zip(_rows(profile.insert), _rows(profile.transitions), strict=True)
    for node, (insert, transitions) in enumerate(rows):
        if node:
            column, *marks = (nodes[n][node - 1] if n in nodes else "-" for n in NODE_FIELDS)
            yield f"{node:7} {match[node - 1]} {column:>6} {' '.join(marks)}"
        yield " " * 8 + insert
        yield " " * 8 + transitions
    yield "//"
