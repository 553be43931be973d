"""Reads whole files of sequences or alignments, in FASTA or Stockholm format."""

import itertools
from collections.abc import Iterable, Iterator

from hmmc.profile.fasta import read_chunks
from hmmc.profile.files import DAMAGED_GZIP, FilePath, open_text
from hmmc.profile.stockholm import is_header, read_stockholm

type Records = Iterable[tuple[str, str]]


def _read_groups(path: FilePath) -> Iterator[tuple[str | None, Records]]:
    """Each alignment's ID, names and letters. A FASTA file is one group."""
    with open_text(path) as file:
        try:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            number, first = next(lines, (1, ""))
            if is_header(first):
                for name, rows in read_stockholm(itertools.chain([first], file), number):
                    yield name, rows.items()
            elif first.lstrip().startswith(">"):
                chunks = read_chunks(file, number, head=first)
                yield None, [(c.header(i)[0], c.letters(i)) for c in chunks for i in range(len(c))]
            else:
                raise ValueError(
                    f"line {number}: expected FASTA, which starts with '>', or '# STOCKHOLM 1.0'"
                )
        except ValueError as error:
            raise ValueError(f"{path}, {error}") from None
        except DAMAGED_GZIP as error:
            raise ValueError(f"{path}: {error}") from None


def _by_name(path: FilePath, records: Records, advice: str = "") -> dict[str, str]:
    sequences: dict[str, str] = {}
    for name, letters in records:
        if name in sequences:
            raise ValueError(f"{path}: two sequences are named {name!r}{advice}")
        sequences[name] = letters
    return sequences


def read_sequences(path: FilePath) -> dict[str, str]:
    """Reads every sequence of a FASTA or Stockholm file, gzipped or not, as a dict by name.

    Gaps are kept; those of a Stockholm file are all `-`.

    Raises:
        ValueError: If the file is malformed, with the line, or if two sequences share a name.
    """
    groups = [records for _, records in _read_groups(path)]
    advice = "; read_alignments keeps the file's alignments apart" if len(groups) > 1 else ""
    return _by_name(path, itertools.chain.from_iterable(groups), advice)


def read_alignments(path: FilePath) -> Iterator[tuple[str | None, dict[str, str]]]:
    """Yields the alignments of a Stockholm file one at a time, or that of an aligned FASTA file.

    Each is a pair: its `#=GF ID` or None, and a dict from names to rows.

    Raises:
        ValueError: On reaching a malformed line, with its number.
    """
    for name, records in _read_groups(path):
        yield name, _by_name(path, records)


def read_rows(path: FilePath, wanted: str | None) -> list[str]:
    """The rows of a file's only alignment, or of the one among several whose ID is `wanted`."""
    names, rows = [], []
    for name, records in _read_groups(path):
        rows = [letters for _, letters in records]
        if wanted is not None and name == wanted:
            return rows
        names.append(name)
    if len(names) > 1:
        raise ValueError(
            f"{path} holds {len(names):,} alignments, with the IDs {str(names)[1:-1]:.200}: "
            "choose one with name=, or take each from read_alignments"
        )
    return rows
