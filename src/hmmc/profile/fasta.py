"""Reads FASTA text in chunks of whole records, without making an object for each record."""

import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np

CHUNK_LENGTH = 1 << 20


class Chunk:
    """Record i has its letters, white space and all, in `text[starts[i]:stops[i]]`."""

    def __init__(self, text: bytes, first_line: int) -> None:
        """`text` begins with '>' and ends with a line break."""
        codes = np.frombuffer(text, np.uint8)
        line_starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)
        header_lines = np.flatnonzero(codes[line_starts[:-1]] == ord(">"))
        self.text = text
        self.next_line = first_line + len(line_starts) - 1
        self.lines = first_line + header_lines
        self._heads = line_starts[header_lines]
        self.starts = line_starts[header_lines + 1].astype(np.int64)
        self.stops = np.append(self._heads[1:], len(text)).astype(np.int64)
        for index in np.flatnonzero(codes[self._heads + 1] <= ord(" ")).tolist():
            if not self.header(index)[0]:
                raise ValueError(f"line {self.lines[index]}: the record has no name after '>'")

    def __len__(self) -> int:
        return len(self.starts)

    def header(self, index: int) -> tuple[str, str]:
        """A record's name and its description."""
        words = self.text[self._heads[index] + 1 : self.starts[index]].decode().split(maxsplit=1)
        name, description, *_ = *words, "", ""
        return name, description.rstrip()

    def body(self, index: int) -> str:
        return self.text[self.starts[index] : self.stops[index]].decode()

    def letters(self, index: int) -> str:
        return "".join(self.body(index).split())


def read_chunks(
    file: TextIO, first_line: int = 1, max_record: float = np.inf, head: str = "", scale: int = 1
) -> Iterator[Chunk]:
    """Reads `head` and then the file, in chunks `scale` times the usual length.

    No record may have over `max_record` characters.

    Raises:
        ValueError: With a message that starts with the line.
    """
    text = head
    while not text.strip() and (more := file.read(CHUNK_LENGTH)):
        first_line, text = first_line + text.count("\n"), more
    blank = text[: len(text) - len(text.lstrip())]
    first_line += blank.count("\n")
    text = text.removeprefix(blank)
    if not text.startswith(">"):
        found = repr(text.partition("\n")[0][:40]) if text else "the end of the file"
        raise ValueError(f"line {first_line}: expected FASTA, which starts with '>', found {found}")
    # Reads grow with an unfinished record, so that a long one is not copied many times.
    while more := file.read(max(scale * CHUNK_LENGTH, len(text) // 2)):
        if cut := text.rfind("\n>") + 1:
            chunk = Chunk(text[:cut].encode(), first_line)
            first_line = chunk.next_line
            yield chunk
        elif len(text) > max_record:
            name = re.split(r"\s", text[1:100].lstrip())[0]
            raise ValueError(
                f"line {first_line}: record {name!r} has over {max_record:,} characters"
            )
        text = text[cut:] + more
    yield Chunk((text if text.endswith("\n") else text + "\n").encode(), first_line)
