"""The profile itself."""

import functools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from hmmc._native.profile import Query
from hmmc.errors import ImpossibleSequenceError
from hmmc.profile.alphabets import AMINO, Floats, alphabet_named
from hmmc.profile.annotation import CUTOFFS, Annotation, checked_text
from hmmc.profile.calibration import Statistics, statistics_of
from hmmc.profile.domains import Alignment, describe
from hmmc.profile.estimation import estimate, guess_alphabet
from hmmc.profile.files import FilePath
from hmmc.profile.kernels import Kernels
from hmmc.profile.modes import Mode, ModeName
from hmmc.profile.parameters import MOVES, check_length, check_probabilities
from hmmc.profile.sequence_files import read_rows
from hmmc.profile.sequences import Batch, encode, text_of, texts_of
from hmmc.profile.writer import write


class Profile:
    """A profile HMM: a row of M nodes, each with a match, an insert and a silent delete state.

    Profiles usually come from `read` or `Profile.from_alignment`. They are immutable, safe to
    share between threads and picklable. Each argument is an attribute too.

    Args:
        match: (M, K) emission probabilities, with the residues in alphabetical order.
        transitions: (M + 1, 7) probabilities of m->m, m->i, m->d, i->m, i->i, d->m and d->d.
            The match state of row 0 is the beginning, and the one after row M is the end.
        insert: (M + 1, K), by default the background. They are kept for the file; as in HMMER,
            an inserted residue scores 0.
        alphabet: `"amino"`, `"dna"` or `"rna"`; by default amino if K is 20, and DNA if it is 4.
        name: One word.
        accession: One word.
        description: One line.
    """

    match: Floats
    transitions: Floats
    insert: Floats
    alphabet: str
    name: str
    accession: str | None
    description: str | None
    _annotation: Annotation

    def __init__(
        self,
        match: ArrayLike,
        transitions: ArrayLike,
        *,
        insert: ArrayLike | None = None,
        alphabet: str | None = None,
        name: str = "profile",
        accession: str | None = None,
        description: str | None = None,
        _annotation: Annotation | None = None,
    ) -> None:
        match = _matrix("match", match)
        check_length(len(match))
        if alphabet is None:
            alphabet = "dna" if match.shape[1] == 4 else "amino"
        letters = alphabet_named(alphabet)
        if insert is None:
            insert = np.tile(letters.background, (len(match) + 1, 1))
        arrays = {
            "match": _matrix("match", match, (len(match), len(letters.residues))),
            "insert": _matrix("insert", insert, (len(match) + 1, len(letters.residues))),
            "transitions": _matrix("transitions", transitions, (len(match) + 1, len(MOVES))),
        }
        check_probabilities(**arrays)
        for array in arrays.values():
            np.minimum(array, 1, out=array)
            array.flags.writeable = False
        vars(self).update(
            arrays,
            alphabet=letters.name,
            name=_text("name", "NAME", name),
            accession=None if accession is None else _text("accession", "ACC", accession),
            description=None if description is None else _text("description", "DESC", description),
            _annotation=_annotation or Annotation(),
        )

    @classmethod
    def from_alignment(
        cls,
        alignment: FilePath | Iterable[Any],
        *,
        name: str | None = None,
        alphabet: str | None = None,
        weights: ArrayLike | None = None,
        pseudocount: float | None = None,
        match_columns: ArrayLike | None = None,
    ) -> Profile:
        """Builds a profile from aligned sequences.

        Args:
            alignment: Sequences of equal length with `-` or `.` for gaps, as a list, a dict by
                name or a Biopython alignment; or the path of a Stockholm or aligned FASTA file.
            name: By default the file's name, or "profile". In a file of several alignments,
                it chooses the one with this ID.
            alphabet: `"amino"`, `"dna"` or `"rna"`; by default it is inferred from the letters.
            weights: How many observations each sequence counts as. By default close relatives
                share their weight, and the total is what suits finding distant members.
            pseudocount: By default the prior is a mixture of kinds of column. A number replaces
                it with so many observations at each node, spread over the likely substitutes of
                its residues. With 0, probabilities are the weighted frequencies.
            match_columns: The columns that become nodes, as booleans or as numbers from 0.
                By default, those in which at least half of the weight is residues.
        """
        default_name = "profile"
        if isinstance(alignment, str | os.PathLike):
            rows = read_rows(alignment, name)
            stem = Path(Path(alignment).name.removesuffix(".gz")).stem
            default_name = "".join(c if c.isprintable() and c != " " else "_" for c in stem)
        else:
            rows = texts_of(alignment)
        letters = guess_alphabet(rows) if alphabet is None else alphabet_named(alphabet)
        match, transitions, columns = estimate(rows, letters, weights, pseudocount, match_columns)
        return cls(
            match,
            transitions,
            alphabet=letters.name,
            name=(default_name or "profile") if name is None else name,
            _annotation=Annotation(
                header=(("NSEQ", str(len(rows))),), nodes=(("MAP", tuple(map(str, columns + 1))),)
            ),
        )

    @functools.cached_property
    def length(self) -> int:
        """M, the number of nodes."""
        return len(self.match)

    @functools.cached_property
    def consensus(self) -> str:
        """Each node's likeliest residue, in upper case from probability 0.5 (nucleotides: 0.9)."""
        letters = alphabet_named(self.alphabet)
        is_weak = self.match.max(axis=1) < (0.5 if letters is AMINO else 0.9)
        cases = np.array([list(letters.residues), list(letters.residues.lower())])
        return "".join(cases[is_weak.astype(int), self.match.argmax(axis=1)])

    @property
    def cutoffs(self) -> Mapping[str, tuple[float, float]]:
        """The file's `"GA"`, `"TC"` and `"NC"` thresholds in bits, for a sequence and a domain."""
        texts = {tag: text.split() for tag, text in self._annotation.header if tag in CUTOFFS}
        return {tag: (float(first), float(second)) for tag, (first, second) in texts.items()}

    @functools.cached_property
    def _kernels(self) -> Kernels:
        return Kernels(self.match, self.transitions, alphabet_named(self.alphabet))

    @functools.cached_property
    def _statistics(self) -> Statistics:
        return statistics_of(self._annotation, self._kernels)

    @functools.cached_property
    def _queries(self) -> dict[str, Query]:
        """What `search` has prepared, by instruction set."""
        return {}

    def _encode(self, texts: list[str], mode: Mode) -> Batch:
        if mode.name == "global":  # no flank is there to take a stop
            texts = [text.removesuffix("*") for text in texts]
        return encode(texts, alphabet_named(self.alphabet))

    @overload
    def score(
        self,
        sequences: str | bytes,
        *,
        mode: ModeName = ...,
        multi_hit: bool = ...,
        threads: int | None = ...,
    ) -> float: ...

    @overload
    def score(
        self,
        sequences: Iterable[Any],
        *,
        mode: ModeName = ...,
        multi_hit: bool = ...,
        threads: int | None = ...,
    ) -> Floats: ...

    def score(
        self,
        sequences: Any,
        *,
        mode: ModeName = "local",
        multi_hit: bool = True,
        threads: int | None = None,
    ) -> float | Floats:
        """The log odds in bits against HMMER's null model, summed over all alignments (Forward).

        With the defaults this is HMMER's sequence score before its bias correction. A sequence
        that no alignment can produce scores -inf.

        Args:
            sequences: One `str`, `bytes` or Biopython sequence, which gives a float; or a list
                or dict of them, which gives an array. Lower case, ambiguity codes and `*` are
                read as HMMER reads them; global mode drops a final `*`.
            mode: `"local"` aligns part of the profile to part of the sequence, `"glocal"` all of
                the profile to part of the sequence, and `"global"` all to all.
            multi_hit: Whether a sequence may hold several domains. Global mode has just one.
            threads: By default the usable cores. Scores do not depend on it.
        """
        chosen, one = Mode.chosen(mode, multi_hit), text_of(sequences)
        texts = [one] if one is not None else texts_of(sequences)
        scores = self._kernels.forward(self._encode(texts, chosen), chosen, threads)
        return scores if one is None else float(scores[0])

    def align(
        self, sequence: Any, *, mode: ModeName = "local", multi_hit: bool = True
    ) -> Alignment:
        """The best alignment of one sequence (Viterbi), as domains. Arguments are as in `score`.

        Every alignment has a domain, related sequence or not: judge it by its score.

        Raises:
            ImpossibleSequenceError: If no alignment can produce the sequence.
        """
        chosen, text = Mode.chosen(mode, multi_hit), text_of(sequence)
        if text is None:
            raise TypeError(f"align takes one str or bytes, not {type(sequence).__name__}")
        symbols = self._encode([text], chosen).symbols
        hits, score = self._kernels.viterbi(symbols, chosen)
        if not hits:
            message = "no alignment to this profile can produce the sequence"
            raise ImpossibleSequenceError(0, max(len(symbols) - 1, 0), message)
        scores = self._kernels.match_scores
        domains = (
            describe(h, text, symbols, self.consensus, scores, mode != "local") for h in hits
        )
        return Alignment(tuple(domains), score)

    def save(self, path: FilePath) -> None:
        """Writes a HMMER3 text file with this profile alone; see `write`."""
        write(path, [self])

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Profile is immutable; build a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = {name: getattr(self, name) for name in Profile.__annotations__}
        return functools.partial(type(self), **parts), ()

    def __repr__(self) -> str:
        return f"<Profile {self.name!r}: {self.length} nodes, {self.alphabet}>"


def _matrix(name: str, values: ArrayLike, shape: tuple[int, int] | None = None) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != 2 or shape not in (None, array.shape):
        raise ValueError(
            f"{name} must have shape {shape or '(nodes, residues)'}, not {array.shape}"
        )
    return np.array(array, dtype=np.float64, order="C")


def _text(name: str, tag: str, text: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    return checked_text(tag, text)
