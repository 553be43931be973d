"""Turns what users pass as sequences into symbol numbers."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmc.profile.alphabets import UNKNOWN, Alphabet


class Batch(NamedTuple):
    """Sequence i is `symbols[starts[i]:starts[i + 1]]`."""

    symbols: bytes
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, sequences: list[bytes]) -> Batch:
        return cls(b"".join(sequences), np.cumsum([0, *map(len, sequences)], dtype=np.int64))

    def sequence(self, index: int) -> bytes:
        return self.symbols[self.starts[index] : self.starts[index + 1]]


def text_of(sequence: Any) -> str | None:
    """The letters of one sequence, or None for anything else."""
    if isinstance(sequence, str):
        return sequence
    if isinstance(sequence, bytes | bytearray):
        return sequence.decode("latin-1")
    # Biopython's SeqRecord and Seq, recognised without importing them.
    if hasattr(sequence, "letter_annotations"):
        return text_of(sequence.seq)
    return str(sequence) if hasattr(sequence, "reverse_complement") else None


def texts_of(sequences: Any) -> list[str]:
    """The letters of each sequence in a collection, or among a mapping's values."""
    if isinstance(sequences, Mapping):
        sequences = sequences.values()
    if not isinstance(sequences, Iterable) or len(getattr(sequences, "shape", [0])) != 1:
        raise TypeError(f"expected a sequence or a list of them, not {type(sequences).__name__}")
    texts = []
    for index, sequence in enumerate(sequences):
        text = text_of(sequence)
        if text is None:
            raise TypeError(f"sequence {index} must be str or bytes, not {type(sequence).__name__}")
        texts.append(text)
    return texts


def describe_letter(text: str, position: int, alphabet: Alphabet) -> str:
    letter = text[position]
    advice = "; remove gaps and white space" if letter in "-." or letter.isspace() else ""
    place = f"has {letter!r} at position {position}"
    return f"{place}, which is not in the {alphabet.name} alphabet{advice}"


def encode(texts: list[str], alphabet: Alphabet, codes: bytes | None = None) -> Batch:
    """Numbers the letters by the alphabet's table of `codes`, or by the one given."""
    starts = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    symbols = "".join(texts).encode("ascii", "replace").translate(codes or alphabet.codes)
    place = symbols.find(UNKNOWN)
    if place >= 0:
        index = int(np.searchsorted(starts, place, side="right")) - 1
        why = describe_letter(texts[index], place - starts[index], alphabet)
        raise ValueError(f"sequence {index} {why}")
    return Batch(symbols, starts)
