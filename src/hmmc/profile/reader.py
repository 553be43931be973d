"""Reads HMMER3 text files, as the HMMER user guide defines them."""

import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from hmmc.profile.alphabets import alphabet_named
from hmmc.profile.annotation import DISTRIBUTIONS, NODE_FIELDS, Annotation, checked_text
from hmmc.profile.files import DAMAGED_GZIP, FilePath, open_text
from hmmc.profile.model import Profile
from hmmc.profile.parameters import MOVES, BadRowError, check_length

MAX_LINE_LENGTH = 1_000_000
MAX_HEADER_LINES = 10_000

# What follows the emissions on a match line, in each version of the format.
_NODE_FIELDS = {
    **{f"HMMER3/{version}": ("MAP", "RF", "CS") for version in "ABCD"},
    "HMMER3/E": ("MAP", "CONS", "RF", "CS"),
    "HMMER3/F": NODE_FIELDS,
}
_STRUCTURAL_TAGS = ("NAME", "ACC", "DESC", "LENG", "ALPH", *NODE_FIELDS)


def read(path: FilePath) -> Iterator[Profile]:
    """Yields each profile of a HMMER3 text file, which may be gzipped.

    Profiles are read one at a time, so a library of any size fits in memory.

    Raises:
        ValueError: On reaching a malformed line, with its number.
    """
    with open_text(path) as file:
        lines = _Lines(file)
        try:
            first: str | None = lines.take("a line such as 'HMMER3/f'")
            while first is not None:
                yield _read_profile(first, lines)
                first = lines.take_if_any()
        except (ValueError, *DAMAGED_GZIP) as error:
            raise ValueError(f"{path}, line {lines.number}: {error}") from None


class _Lines:
    """The lines that are neither blank nor comments. `number` is the one an error concerns."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.number = 0

    def take_if_any(self) -> str | None:
        while True:
            self.number += 1
            line = self._file.readline(MAX_LINE_LENGTH + 1)
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError(f"the line is longer than {MAX_LINE_LENGTH:,} characters")
            if not line:
                return None
            line = line.strip()
            if line and line[0] != "#":
                return line

    def take(self, expected: str) -> str:
        line = self.take_if_any()
        if line is None:
            raise ValueError(f"expected {expected}, but the file ends")
        return line


class _Table:
    """Collects rows of negative logs, and remembers their lines."""

    def __init__(self, lines: _Lines, what: str, width: int) -> None:
        self._lines, self._what, self._width = lines, what, width
        self._values: list[float] = []
        self._last: tuple[list[str], list[float]] = [], []
        self.line_numbers: list[int] = []

    def add(self, fields: list[str]) -> None:
        if len(fields) != self._width:
            raise ValueError(f"expected {self._width} {self._what}, found {len(fields)} fields")
        if fields != self._last[0]:  # most rows of insert emissions are the same
            self._last = fields, _numbers(fields)
        self._values += self._last[1]
        self.line_numbers.append(self._lines.number)

    def add_next_line(self) -> None:
        self.add(self._lines.take(self._what).split())

    @np.errstate(over="ignore", under="ignore")
    def probabilities(self) -> np.typing.NDArray[np.float64]:
        return np.exp(-np.array(self._values)).reshape(-1, self._width)


def _numbers(fields: list[str]) -> list[float]:
    """float() alone would also take 'nan', '1_0' and the digits of other scripts."""
    text = " ".join(fields).encode()
    try:
        if not text.translate(None, b" 0123456789.*-+eE"):
            return list(map(float, text.replace(b"*", b"inf").split()))
    except ValueError:
        pass
    if len(fields) == 1:
        raise ValueError(f"expected a number or '*', found {fields[0]!r:.40}")
    return [number for field in fields for number in _numbers([field])]


def _read_header(lines: _Lines, version: str) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Reads through the HMM line. Returns the structural tags, and the others in order."""
    tags: dict[str, str] = {}
    others: list[tuple[str, str]] = []
    for _ in range(MAX_HEADER_LINES):
        tag, *rest = lines.take("the HMM line").split(maxsplit=1)
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", tag):
            raise ValueError(f"expected a header tag or the HMM line, found {tag!r:.40}")
        tag = tag.upper()
        if tag == "HMM":
            _check_header(tags, others)
            return tags, others
        if tag == "STATS" and version == "HMMER3/A":  # statistics of a kind no longer used
            continue
        text = checked_text(tag, "".join(rest))
        if tag in tags:
            raise ValueError(f"the header has a second {tag} line")
        if tag == "LENG":
            check_length(int(text))
        if tag == "ALPH":
            alphabet_named(text)
        if tag in _STRUCTURAL_TAGS:
            tags[tag] = text
        elif text:
            others.append((tag, text))
    raise ValueError(f"the header is longer than {MAX_HEADER_LINES:,} lines")


def _check_header(tags: dict[str, str], others: list[tuple[str, str]]) -> None:
    for tag in ("NAME", "LENG", "ALPH"):
        if tag not in tags:
            raise ValueError(f"the header above has no {tag} line")
    distributions = {text.split()[1] for tag, text in others if tag == "STATS"}
    if 0 < len(distributions) < len(DISTRIBUTIONS):
        raise ValueError("the header above must have all three STATS lines, or none")


def _node_field(name: str, text: str) -> str:
    if name == "MAP" and not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ValueError(f"the MAP field must be a column number, not {text!r:.40}")
    if name != "MAP" and not (len(text) == 1 and "!" <= text <= "~"):
        raise ValueError(f"the {name} field must be one character, not {text!r:.40}")
    return text


def _read_profile(first: str, lines: _Lines) -> Profile:
    version = first.split()[0].upper()
    if version not in _NODE_FIELDS:
        raise ValueError(
            f"expected a line such as 'HMMER3/f', found {first!r:.40} "
            "(hmmconvert turns binary and HMMER2 files into HMMER3 text)"
        )
    tags, others = _read_header(lines, version)
    width, n_nodes = len(alphabet_named(tags["ALPH"]).residues), int(tags["LENG"])
    field_names = _NODE_FIELDS[version]
    node_fields: dict[str, list[str]] = {n: [] for n in field_names if tags.get(n) == "YES"}
    tables = {
        "match": _Table(lines, "match emissions", width),
        "insert": _Table(lines, "insert emissions", width),
        "transitions": _Table(lines, "transitions", len(MOVES)),
    }

    lines.take("the names of the transitions")
    fields = lines.take("insert emissions").split()
    if fields[0].upper() == "COMPO":
        _Table(lines, "numbers after COMPO", width).add(fields[1:])
        fields = lines.take("insert emissions").split()
    tables["insert"].add(fields)
    tables["transitions"].add_next_line()
    for node in range(1, n_nodes + 1):
        fields = lines.take(f"node {node}").split()
        if fields[0] != str(node):
            raise ValueError(f"expected node {node} of {n_nodes}, found {fields[0]!r:.40}")
        if len(fields) != 1 + width + len(field_names):
            raise ValueError(
                f"expected {width} match emissions and {len(field_names)} annotations after the "
                f"node's number, found {len(fields) - 1} fields"
            )
        tables["match"].add(fields[1 : 1 + width])
        for name, text in zip(field_names, fields[1 + width :], strict=True):
            if name in node_fields:
                node_fields[name].append(_node_field(name, text))
        tables["insert"].add_next_line()
        tables["transitions"].add_next_line()
    last = lines.take("'//'")
    if last != "//":
        raise ValueError(f"expected '//' after node {n_nodes}, the last, found {last!r:.40}")

    nodes = tuple((name, tuple(texts)) for name, texts in node_fields.items())
    try:
        return Profile(
            tables["match"].probabilities(),
            tables["transitions"].probabilities(),
            insert=tables["insert"].probabilities(),
            alphabet=tags["ALPH"],
            name=tags["NAME"],
            accession=tags.get("ACC"),
            description=tags.get("DESC"),
            _annotation=Annotation(tuple(others), nodes),
        )
    except BadRowError as error:
        lines.number = tables[error.part].line_numbers[error.row]
        raise ValueError(error.fault) from None
