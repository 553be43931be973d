"""Finds the members of families among many sequences."""

import contextlib
import math
import numbers
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from hmmc._native import profile as native
from hmmc._native.threads import check_threads
from hmmc.profile.alphabets import alphabet_named
from hmmc.profile.files import FilePath
from hmmc.profile.findings import DomainHit, Hit, Workings
from hmmc.profile.hits import Hits
from hmmc.profile.model import Profile
from hmmc.profile.pipeline import queries_for
from hmmc.profile.progress import Progress
from hmmc.profile.reader import read
from hmmc.profile.targets import InFile, InMemory, Targets

CUTOFF_TAGS = {"gathering": "GA", "trusted": "TC", "noise": "NC"}
# A library is searched this many nodes at a time, which take about 20 MB.
_NODES_PER_GROUP = 25_000
# HMMER's conditional E-values for a domain to be in its tables, and to be counted as sure.
_REPORTED, _INCLUDED = 10.0, 0.01


class _Candidate(NamedTuple):
    """A hit whose E-value waits for the number of sequences."""

    score: float
    number: int  # of the sequence
    p_value: float
    header: tuple[Any, str]
    letters: str
    fields: native.HitFields


def search(
    profiles: Profile | Iterable[Profile] | FilePath,
    sequences: Mapping[Any, Any] | Iterable[Any] | FilePath,
    *,
    e_value: float = 10,
    cutoffs: Literal["gathering", "trusted", "noise"] | None = None,
    threads: int | None = None,
) -> Hits:
    """Finds the sequences that belong to each profile's family, as HMMER's hmmsearch does.

    Args:
        profiles: One profile, many, or the path of a HMMER3 text file.
        sequences: A dict from names to sequences, or the path of a FASTA file, gzipped or not,
            which is read a few megabytes at a time. In a list, Biopython's records are named by
            their IDs, and other sequences by their positions.
        e_value: The largest E-value of a hit.
        cutoffs: Keeps hits and domains by each profile's own GA, TC or NC scores instead.
        threads: By default the usable cores. Hits do not depend on it.

    Returns:
        The hits of each profile in turn, best first.

    Raises:
        ValueError: For a bad record, with its name and line; for a sequence of over a million
            residues; or for a profile without the cutoffs asked for.
    """
    if isinstance(e_value, bool) or not isinstance(e_value, numbers.Real) or not e_value > 0:
        raise ValueError(f"e_value must be a positive number, not {e_value!r}")
    if cutoffs is not None and (not isinstance(cutoffs, str) or cutoffs not in CUTOFF_TAGS):
        raise ValueError(
            f"cutoffs must be 'gathering', 'trusted', 'noise' or None, not {cutoffs!r}"
        )
    if cutoffs is not None and e_value != 10:
        raise ValueError("give e_value or cutoffs, not both: cutoffs choose hits by their scores")
    if threads is not None:
        check_threads(threads)
    source: InFile | InMemory
    if isinstance(sequences, str | os.PathLike):
        source = InFile(sequences, threads)
    else:
        source = InMemory(sequences)
    hits: list[Hit] = []
    n_done = 0
    with contextlib.closing(Progress()) as progress:
        for group in _groups(profiles, _NODES_PER_GROUP if source.can_repeat else math.inf):
            turn = _Turn(group, float(e_value), cutoffs)
            for targets in source:
                turn.add(targets, threads)
                progress.show(
                    range(n_done, n_done + len(group)), turn.n_sequences, targets.share_done
                )
            hits += turn.hits()
            n_done += len(group)
    return Hits(hits)


def _groups(profiles: Any, max_nodes: float) -> Iterator[list[Profile]]:
    if isinstance(profiles, str | os.PathLike):
        profiles = read(profiles)
    elif isinstance(profiles, Mapping):
        profiles = profiles.values()
    elif not isinstance(profiles, Iterable):
        profiles = [profiles]
    group: list[Profile] = []
    first, n_nodes = None, 0
    for profile in profiles:
        if not isinstance(profile, Profile):
            raise TypeError(f"profiles must be a path or profiles, not {type(profile).__name__}")
        first = profile if first is None else first
        if profile.alphabet != first.alphabet and "amino" in (profile.alphabet, first.alphabet):
            raise ValueError(
                f"profile {first.name!r} is {first.alphabet} and {profile.name!r} is "
                f"{profile.alphabet}: search with proteins and nucleotides separately"
            )
        if n_nodes >= max_nodes:
            yield group
            group, n_nodes = [], 0
        group.append(profile)
        n_nodes += profile.length
    if group:
        yield group


def _cutoffs_of(profile: Profile, kind: str) -> tuple[float, float]:
    tag = CUTOFF_TAGS[kind]
    if (found := profile.cutoffs.get(tag)) is None:
        raise ValueError(f"profile {profile.name!r} has no {kind} cutoffs (a {tag} line)")
    return found


class _Turn:
    """One pass over the sequences with a group of profiles."""

    def __init__(self, profiles: list[Profile], e_value: float, cutoffs: str | None) -> None:
        self._profiles, self._e_value = profiles, e_value
        self._cutoffs = [_cutoffs_of(profile, cutoffs) for profile in profiles] if cutoffs else None
        self._alphabet = alphabet_named(profiles[0].alphabet)
        self._queries = queries_for(profiles)
        self._candidates: dict[int, list[_Candidate]] = {}
        self.n_sequences = 0

    def _is_hit(self, query: int, score: float, p_value: float) -> bool:
        """Once false it stays so, since more sequences only raise an E-value."""
        if self._cutoffs:
            return score >= self._cutoffs[query][0]
        return p_value * self.n_sequences <= self._e_value

    def add(self, targets: Targets, threads: int | None) -> None:
        alphabet, first = self._alphabet, self.n_sequences
        codes = targets.codes(alphabet)
        try:
            found = native.search(self._queries, targets.texts, codes, alphabet.members, threads)
        except native.BadTextError as error:
            raise ValueError(targets.fault(error.args[0], alphabet)) from None
        self.n_sequences += len(targets)
        for fields in found:
            query, index, _, score = fields[:4]
            p_value = self._profiles[query]._statistics.forward.p_value(score)
            if self._is_hit(query, score, p_value):
                header, letters = targets.header(index), targets.letters(index)
                candidate = _Candidate(score, first + index, p_value, header, letters, fields)
                self._candidates.setdefault(query, []).append(candidate)

    def hits(self) -> Iterator[Hit]:
        for query, candidates in sorted(self._candidates.items()):
            kept = [c for c in candidates if self._is_hit(query, c.score, c.p_value)]
            kept.sort(key=lambda c: (-c.score, c.number))
            for candidate in kept:
                yield self._finished(query, candidate, len(kept))

    def _finished(self, query: int, candidate: _Candidate, n_hits: int) -> Hit:
        profile, e_value = self._profiles[query], candidate.p_value * self.n_sequences
        _, _, length, score, bias, counts, domain_fields = candidate.fields
        tail, domains = profile._statistics.forward, []
        for fields in domain_fields:
            p_value, letters = tail.p_value(fields[6]), candidate.letters[fields[0] : fields[1]]
            e_values = p_value * self.n_sequences, p_value * n_hits
            domains.append(DomainHit(*fields[:9], *e_values, profile, letters, fields[9]))
        found = shown = tuple(domains)
        if self._cutoffs:
            shown = reported = tuple(d for d in found if d.score >= self._cutoffs[query][1])
            n_included = len(reported)
        else:
            reported = tuple(d for d in found if d.conditional_e_value <= _REPORTED)
            n_included = sum(max(e_value, d.conditional_e_value) <= _INCLUDED for d in found)
        name, description = candidate.header
        workings = Workings(*counts, found, reported, n_included)
        return Hit(profile.name, name, score, bias, e_value, shown, length, description, workings)
