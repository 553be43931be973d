"""Reads HMMER3 text files, as the HMMER user guide defines them."""

from collections.abc import Iterator

import numpy as np

from hmmc._native.profile_text import Lines
from hmmc.profile.alphabets import alphabet_named
from hmmc.profile.annotation import DISTRIBUTIONS, NODE_FIELDS, Annotation, checked_text
from hmmc.profile.files import DAMAGED_GZIP, FilePath, open_text
from hmmc.profile.model import Profile
from hmmc.profile.parameters import MOVES, BadRowError, check_length

MAX_HEADER_LINES = 10_000

# What follows the emissions on a match line, in each version of the format.
_NODE_FIELDS = {
    **{f"HMMER3/{version}": ("MAP", "RF", "CS") for version in "ABCD"},
    "HMMER3/E": ("MAP", "CONS", "RF", "CS"),
    "HMMER3/F": NODE_FIELDS,
}
_TABLES = ("match", "insert", "transitions")
_STRUCTURAL_TAGS = ("NAME", "ACC", "DESC", "LENG", "ALPH", *NODE_FIELDS)


def read(path: FilePath) -> Iterator[Profile]:
    """Yields each profile of a HMMER3 text file, which may be gzipped.

    Profiles are read one at a time, so a library of any size fits in memory.

    Raises:
        ValueError: On reaching a malformed line, with its number.
    """
    with open_text(path) as file:
        lines = Lines(file)
        try:
            first: str | None = lines.take("a line such as 'HMMER3/f'")
            while first is not None:
                yield _read_profile(first, lines)
                first = lines.take_if_any()
        except (ValueError, *DAMAGED_GZIP) as error:
            raise ValueError(f"{path}, line {lines.number}: {error}") from None


def _read_header(lines: Lines, version: str) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """Reads through the HMM line. Returns the structural tags, and the others in order."""
    tags: dict[str, str] = {}
    others: list[tuple[str, str]] = []
    for _ in range(MAX_HEADER_LINES):
        tag, *rest = lines.take("the HMM line").split(maxsplit=1)
        if not (tag.isascii() and tag.isidentifier() and tag[0] != "_"):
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


def _read_profile(first: str, lines: Lines) -> Profile:
    version = first.split()[0].upper()
    if version not in _NODE_FIELDS:
        raise ValueError(
            f"expected a line such as 'HMMER3/f', found {first!r:.40} "
            "(hmmconvert turns binary and HMMER2 files into HMMER3 text)"
        )
    tags, others = _read_header(lines, version)
    width, n_nodes = len(alphabet_named(tags["ALPH"]).residues), int(tags["LENG"])
    fields: list[tuple[str, list[str] | None]]
    fields = [(name, [] if tags.get(name) == "YES" else None) for name in _NODE_FIELDS[version]]
    match, insert, transitions = (np.zeros((n_nodes + 1, n)) for n in (width, width, len(MOVES)))
    line_numbers = np.empty((n_nodes + 1, len(_TABLES)), np.int64)
    lines.take("the names of the transitions")
    has_composition = lines.take_nodes(match, insert, transitions, line_numbers, fields)
    last = lines.take("'//'")
    if last != "//":
        raise ValueError(f"expected '//' after node {n_nodes}, the last, found {last!r:.40}")

    with np.errstate(over="ignore", under="ignore"):
        for table in match, insert, transitions:
            np.exp(np.negative(table, out=table), out=table)
    nodes = tuple((name, tuple(texts)) for name, texts in fields if texts)
    composition = tuple(np.minimum(match[0], 1).tolist()) if has_composition else ()
    try:
        return Profile(
            match[1:],
            transitions,
            insert=insert,
            alphabet=tags["ALPH"],
            name=tags["NAME"],
            accession=tags.get("ACC"),
            description=tags.get("DESC"),
            _annotation=Annotation(tuple(others), nodes, composition),
        )
    except BadRowError as error:
        lines.number = int(line_numbers[error.row, _TABLES.index(error.part)])
        raise ValueError(error.fault) from None
