"""The sequences of a search, from memory or from a file, in batches of bounded size."""

import contextlib
import functools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, Protocol
lazy from concurrent.futures import ThreadPoolExecutor

from hmmc._native.profile import Texts
from hmmc._native.threads import usable_cores
from hmmc.profile import fasta
from hmmc.profile.alphabets import UNKNOWN, Alphabet
from hmmc.profile.files import DAMAGED_GZIP, FilePath, as_text
from hmmc.profile.sequences import describe_letter, text_of

MAX_LENGTH = 1_000_000  # as in csrc/search/search.h
_SKIPPED = 0x80  # as in csrc/kernels/profile/letters.h
_WHITE_SPACE = b" \t\n\r\v\f"
_SEQUENCES_PER_BATCH = 1 << 16


class Targets(Protocol):
    """A batch of sequences."""

    texts: Texts
    share_done: float  # of all the sequences, once these are searched

    def __len__(self) -> int: ...
    def codes(self, alphabet: Alphabet) -> bytes: ...
    def header(self, index: int) -> tuple[Any, str]: ...
    def letters(self, index: int) -> str: ...
    def fault(self, index: int, alphabet: Alphabet) -> str:
        """Says why the kernels refused a sequence."""


def _first_unknown(letters: str, codes: bytes) -> int:
    return letters.encode("ascii", "replace").translate(codes).find(UNKNOWN)


def _too_long(length: int) -> str:
    return f"has {length:,} residues, and a search takes at most {MAX_LENGTH:,}"


class _Strings:
    def __init__(self, source: InMemory, start: int) -> None:
        self._source, self._start = source, start
        self._strings = source.values[start : start + _SEQUENCES_PER_BATCH]
        try:
            self.texts = Texts.of_strings(self._strings)
        except TypeError, UnicodeError:
            self._strings = tuple(map(self._converted, range(len(self))))
            self.texts = Texts.of_strings(self._strings)
        self.share_done = (start + len(self)) / len(source.values)

    def _converted(self, index: int) -> str:
        value = self._strings[index]
        text = text_of(value)
        if text is None:
            name = self.header(index)[0]
            raise TypeError(f"sequence {name!r} must be str or bytes, not {type(value).__name__}")
        return text.encode(errors="replace").decode()

    def __len__(self) -> int:
        return len(self._strings)

    def codes(self, alphabet: Alphabet) -> bytes:
        return alphabet.codes

    def header(self, index: int) -> tuple[Any, str]:
        return self._source.header(self._start + index)

    def letters(self, index: int) -> str:
        return self._strings[index]

    def fault(self, index: int, alphabet: Alphabet) -> str:
        letters = self.letters(index)
        place = _first_unknown(letters, alphabet.codes)
        why = _too_long(len(letters)) if place < 0 else describe_letter(letters, place, alphabet)
        return f"sequence {self.header(index)[0]!r} {why}"


class InMemory:
    """A mapping by name, or a collection. There Biopython's records go by their IDs, and other
    sequences by their positions."""

    can_repeat = True

    def __init__(self, sequences: Any) -> None:
        self._keys: Iterable[Any] | None = None
        if hasattr(sequences, "keys") and hasattr(sequences, "to_numpy"):  # a pandas Series
            self._keys, sequences = sequences.keys(), sequences.to_numpy()
        elif isinstance(sequences, Mapping):
            self._keys, sequences = sequences.keys(), sequences.values()
        is_many = isinstance(sequences, Iterable) and text_of(sequences) is None
        if not is_many or len(getattr(sequences, "shape", [0])) != 1:
            raise TypeError(
                "sequences must be a dict from names to sequences, a list or the path of a FASTA "
                f"file, not {type(sequences).__name__}"
            )
        self.values: tuple[Any, ...] = tuple(sequences)

    @functools.cached_property
    def _names(self) -> tuple[Any, ...] | None:
        return None if self._keys is None else tuple(self._keys)

    def header(self, index: int) -> tuple[Any, str]:
        value = self.values[index]
        name, description = index, ""
        if hasattr(value, "letter_annotations"):
            name, description = value.id, value.description.removeprefix(value.id or "").strip()
        return name if self._names is None else self._names[index], description

    def __iter__(self) -> Iterator[Targets]:
        return (_Strings(self, at) for at in range(0, len(self.values), _SEQUENCES_PER_BATCH))


class _Records:
    def __init__(self, path: FilePath, chunk: fasta.Chunk, share_done: float) -> None:
        self._path, self._chunk = path, chunk
        self.texts = Texts.within(chunk.text, chunk.starts, chunk.stops)
        self.share_done = share_done

    def __len__(self) -> int:
        return len(self._chunk)

    def codes(self, alphabet: Alphabet) -> bytes:
        table = bytearray(alphabet.codes)
        for letter in _WHITE_SPACE:
            table[letter] = _SKIPPED
        return bytes(table)

    def header(self, index: int) -> tuple[Any, str]:
        return self._chunk.header(index)

    def letters(self, index: int) -> str:
        return self._chunk.letters(index)

    def fault(self, index: int, alphabet: Alphabet) -> str:
        body, line = self._chunk.body(index), self._chunk.lines[index]
        place = _first_unknown(body, self.codes(alphabet))
        if place < 0:
            why = _too_long(len(self.letters(index)))
        else:
            line += 1 + body.count("\n", 0, place)
            before = "".join(body[:place].split())
            why = describe_letter(before + body[place], len(before), alphabet)
        return f"{self._path}, line {line}: record {self.header(index)[0]!r} {why}"


class InFile:
    """A FASTA file, read anew each time it is iterated over. With threads to spare, each batch is
    read while the one before is searched."""

    def __init__(self, path: FilePath, threads: int | None) -> None:
        self._path, self._n_threads = path, threads or usable_cores()
        self._size = os.stat(path).st_size
        self.can_repeat = os.path.isfile(path)

    def __iter__(self) -> Iterator[Targets]:
        with contextlib.closing(self._read()) as batches:
            # A read from a pipe could hold up Ctrl-C for ever.
            if not (
                self._n_threads > 1 and self.can_repeat and self._size > fasta.CHUNK_LENGTH // 4
            ):
                yield from batches
                return
            with ThreadPoolExecutor(1) as reader:
                coming = reader.submit(next, batches, None)
                while (batch := coming.result()) is not None:
                    coming = reader.submit(next, batches, None)
                    yield batch

    def _read(self) -> Generator[Targets]:
        with open(self._path, "rb") as raw, as_text(raw) as file:
            try:
                # Threads need longer chunks, to share out evenly.
                scale = min(2 * self._n_threads, 32) if self._n_threads > 1 else 1
                # Even one residue a line, with its line break, is within this.
                for chunk in fasta.read_chunks(file, max_record=4 * MAX_LENGTH, scale=scale):
                    share = raw.tell() / self._size if self.can_repeat and self._size else 0
                    yield _Records(self._path, chunk, share)
            except ValueError as error:
                raise ValueError(f"{self._path}, {error}") from None
            except DAMAGED_GZIP as error:
                raise ValueError(f"{self._path}: {error}") from None
