"""The result of aligning a sequence to a profile."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from hmmc.profile.alphabets import Floats
from hmmc.profile.kernels import Stretch

_COLUMNS_PER_LINE = 80


@dataclass(frozen=True)
class Domain:
    """One stretch of a sequence, aligned to one stretch of a profile.

    Coordinates count from 0 and stops are exclusive, so the domain is `sequence[start:stop]`.
    `str(domain)` is the alignment, numbered from 1 as HMMER prints it.

    Attributes:
        start, stop: The residues.
        profile_start, profile_stop: The nodes.
        score: The bits that the sequence would score by this alignment alone.
        consensus: The profile's row of the alignment, with `.` over inserted residues.
        matches: The middle row: the letter where the rows agree, `+` for a positive score.
        aligned: The sequence's row, with inserted residues in lower case and `-` for deletions.
    """

    start: int
    stop: int
    profile_start: int
    profile_stop: int
    score: float
    consensus: str = field(repr=False)
    matches: str = field(repr=False)
    aligned: str = field(repr=False)

    def __str__(self) -> str:
        width = len(str(max(self.stop, self.profile_stop) + 1))
        node, residue = self.profile_start, self.start
        blocks = []
        for first in range(0, len(self.aligned), _COLUMNS_PER_LINE):
            columns = slice(first, first + _COLUMNS_PER_LINE)
            top, node = _numbered(self.consensus[columns], ".", node, width)
            bottom, residue = _numbered(self.aligned[columns], "-", residue, width)
            middle = " " * (width + 10) + self.matches[columns]
            blocks.append(f"profile  {top}\n{middle.rstrip()}\nsequence {bottom}")
        return "\n\n".join(blocks)


@dataclass(frozen=True)
class Alignment:
    """The best path of a sequence through a profile. It iterates and indexes as its domains.

    Attributes:
        domains: In the order of the sequence.
        score: The path's log odds in bits.
    """

    domains: tuple[Domain, ...]
    score: float

    def __len__(self) -> int:
        return len(self.domains)

    def __iter__(self) -> Iterator[Domain]:
        return iter(self.domains)

    def __getitem__(self, index: int) -> Domain:
        return self.domains[index]

    def __str__(self) -> str:
        return "\n\n".join(
            f"domain {number} of {len(self)}: {domain.score:.1f} bits\n{domain}"
            for number, domain in enumerate(self, 1)
        )


def _numbered(letters: str, gap: str, n_before: int, width: int) -> tuple[str, int]:
    """A row between the numbers of its first and last letters, and that last number."""
    last = n_before + len(letters) - letters.count(gap)
    ends = (n_before + 1, last) if last > n_before else ("-", "-")
    return f"{ends[0]:>{width}} {letters} {ends[1]}", last


def describe(
    hit: Stretch,
    text: str,
    symbols: bytes,
    consensus: str,
    match_scores: Floats,
    whole_profile: bool,
) -> Domain:
    """Lays out a hit. With `whole_profile`, nodes before and after it show as deletions."""
    first, last = (0, len(consensus)) if whole_profile else (hit.nodes[0] - 1, hit.nodes[-1])
    stop = hit.start + len(hit.nodes)
    inserted = hit.nodes < 0
    matched = ~inserted
    nodes = np.where(inserted, ~hit.nodes, hit.nodes)
    columns = nodes - first - 1 + np.cumsum(inserted)

    top, middle, bottom = np.repeat(_letters(". -")[:, None], last - first + inserted.sum(), axis=1)
    top[np.delete(np.arange(len(top)), columns[inserted])] = _letters(consensus[first:last])
    residues = text[hit.start : stop]
    bottom[columns] = np.where(inserted, _letters(residues.lower()), _letters(residues.upper()))
    codes = np.frombuffer(symbols, np.uint8)[hit.start : stop]
    middle[columns[matched][match_scores[codes[matched], nodes[matched] - 1] > 0]] = ord("+")
    same = _letters(top.tobytes().decode().upper()) == bottom
    middle[same] = top[same]
    rows = (row.tobytes().decode() for row in (top, middle, bottom))
    return Domain(hit.start, stop, int(first), int(last), hit.score, *rows)


def _letters(text: str) -> np.typing.NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)
