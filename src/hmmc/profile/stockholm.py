"""Reads the alignments of a Stockholm file."""

from collections.abc import Iterable, Iterator


def is_header(line: str) -> bool:
    return line.lstrip("# \t").upper().startswith("STOCKHOLM") and line.lstrip().startswith("#")


def read_stockholm(
    lines: Iterable[str], first_line: int = 1
) -> Iterator[tuple[str | None, dict[str, str]]]:
    """Yields each alignment's ID, if it has one, and its rows by name.

    Raises:
        ValueError: With a message that starts with the line.
    """
    alignment, number = _Alignment(), first_line
    for number, line in enumerate(lines, first_line):
        try:
            if line.strip() == "//":
                yield alignment.name, alignment.rows()
                alignment = _Alignment()
            else:
                alignment.add(line)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if alignment.is_begun:
        raise ValueError(f"line {number}: the file ends before the '//' that closes an alignment")


class _Alignment:
    """Rows come in blocks. Each block names every sequence once, and is as wide in every row."""

    def __init__(self) -> None:
        self.name: str | None = None
        self.is_begun = False
        self._pieces: dict[str, list[str]] = {}
        self._block: dict[str, str] = {}

    def add(self, line: str) -> None:
        fields = line.split()
        if not fields:
            self._end_block()
        elif is_header(line):
            if self._pieces or self._block:
                raise ValueError("an alignment begins before '//' has closed the one above")
            self.is_begun = True
        elif not fields[0].startswith("#"):
            self._add_row(fields)
        elif len(fields) > 2 and (fields[0].upper(), fields[1].upper()) == ("#=GF", "ID"):
            self.name = fields[2]

    def _add_row(self, fields: list[str]) -> None:
        if len(fields) != 2:
            raise ValueError(f"expected a name and its letters, found {len(fields)} fields")
        name, letters = fields
        # Blocks need no blank line between them, but one of a single row would hide a repeat.
        if len(self._block) > 1 and name == next(iter(self._block)):
            self._end_block()
        if name in self._block:
            raise ValueError(f"two sequences are named {name!r}")
        if self._block and len(letters) != (width := len(next(iter(self._block.values())))):
            raise ValueError(f"{name!r} has {len(letters)} columns, and the rows above {width}")
        self._block[name] = letters
        self.is_begun = True

    def _end_block(self) -> None:
        for name, letters in self._block.items():
            self._pieces.setdefault(name, []).append(letters)
        self._block = {}

    def rows(self) -> dict[str, str]:
        self._end_block()
        rows = {name: "".join(pieces).replace(".", "-") for name, pieces in self._pieces.items()}
        if not rows:
            raise ValueError("the alignment above has no sequences")
        first = next(iter(rows))
        for name, row in rows.items():
            if len(row) != len(rows[first]):
                raise ValueError(
                    f"in the alignment above, {name!r} has {len(row)} columns and {first!r} "
                    f"has {len(rows[first])}: a row is missing, or a name is used twice"
                )
        return rows
