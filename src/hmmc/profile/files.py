"""Reads and writes text files, gzipped or not."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

type FilePath = str | os.PathLike[str]

DAMAGED_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)


@contextlib.contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    with open(os.fspath(path), "rb") as raw, as_text(raw) as text:
        yield text


def as_text(raw: io.BufferedReader) -> TextIO:
    stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


def write_text(path: FilePath, text: str) -> None:
    """Gzips it if the name ends in `.gz`."""
    data, is_gzip = text.encode(), os.fspath(path).lower().endswith(".gz")
    Path(path).write_bytes(gzip.compress(data, mtime=0) if is_gzip else data)
