"""Opens text files, gzipped or not, and reads sequences through Biopython."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from typing import TextIO

type FilePath = str | os.PathLike[str]

DAMAGED_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)


@contextlib.contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    with open(os.fspath(path), "rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        with io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace") as text:
            yield text


def read_records(path: FilePath) -> list[tuple[str, str]]:
    """The name and letters of each sequence in a FASTA or Stockholm file."""
    try:
        from Bio import AlignIO, SeqIO
    except ImportError as error:
        raise ImportError(
            "reading FASTA and Stockholm files needs Biopython (hmmc's 'bio' extra): "
            "pip install biopython"
        ) from error
    with open_text(path) as file:
        try:
            text = file.read().lstrip()
            if text.startswith(">"):
                records = SeqIO.parse(io.StringIO(text), "fasta")  # type: ignore[no-untyped-call]
            elif text.startswith("#"):
                records = AlignIO.read(io.StringIO(text), "stockholm")  # type: ignore[no-untyped-call]
            else:
                raise ValueError("expected FASTA, which starts with '>', or '# STOCKHOLM 1.0'")
            return [(record.id, str(record.seq)) for record in records]
        except (ValueError, *DAMAGED_GZIP) as error:
            raise ValueError(f"{path}: {error}") from None


def read_sequences(path: FilePath) -> dict[str, str]:
    """Reads a FASTA or Stockholm file, gzipped or not, as a dict from names to sequences.

    Gaps are kept. Needs Biopython, which the `bio` extra installs.
    """
    sequences: dict[str, str] = {}
    for name, letters in read_records(path):
        if name in sequences:
            raise ValueError(f"{path}: two sequences are named {name!r}")
        sequences[name] = letters
    return sequences
