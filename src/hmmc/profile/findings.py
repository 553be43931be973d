"""One hit of a search, and its domains."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hmmc.profile.alphabets import alphabet_named
from hmmc.profile.domains import Domain, describe
from hmmc.profile.kernels import Stretch, from_one
from hmmc.profile.model import Profile
from hmmc.profile.sequences import encode


@dataclass(frozen=True, slots=True)
class DomainHit:
    """One domain of a hit. `str(domain)` is its alignment, numbered from 1 as HMMER prints it.

    Coordinates count from 0 and stops are exclusive, so the domain is `sequence[start:stop]`.

    Attributes:
        start, stop: The residues of its most accurate alignment.
        profile_start, profile_stop: The nodes of that alignment.
        envelope_start, envelope_stop: The residues within which the domain probably lies.
        score: The bits that the sequence would score with this domain alone, less the bias.
        bias: The bits that its composition explains.
        accuracy: The mean probability that a residue of the envelope is aligned rightly.
        e_value: How many domains this good all the sequences would have by chance.
        conditional_e_value: The same for only those that are hits of this profile.
    """

    start: int
    stop: int
    profile_start: int
    profile_stop: int
    envelope_start: int
    envelope_stop: int
    score: float
    bias: float
    accuracy: float
    e_value: float
    conditional_e_value: float
    _profile: Profile = field(repr=False, compare=False)
    _letters: str = field(repr=False)
    _nodes: bytes = field(repr=False)

    @property
    def alignment(self) -> Domain:
        """The same domain with the three rows of its alignment."""
        profile, nodes = self._profile, from_one(np.frombuffer(self._nodes, np.int32))
        symbols = encode([self._letters], alphabet_named(profile.alphabet)).symbols
        stretch, scores = Stretch(0, nodes, self.score), profile._kernels.match_scores
        found = describe(stretch, self._letters, symbols, profile.consensus, scores, False)
        return dataclasses.replace(found, start=self.start, stop=self.stop)

    def __str__(self) -> str:
        return str(self.alignment)


class Workings(NamedTuple):
    """What HMMER's tables say of how a hit's domains were found and judged."""

    n_expected: float
    n_regions: int
    n_clustered: int
    n_overlaps: int
    n_envelopes: int
    found: tuple[DomainHit, ...]
    reported: tuple[DomainHit, ...]
    n_included: int


@dataclass(frozen=True, slots=True)
class Hit:
    """A sequence that a profile has found.

    Attributes:
        profile: The profile's name.
        name: The sequence's name.
        score: Its log odds in bits, less the bias.
        bias: The bits that its composition explains.
        e_value: How many hits this good the sequences would give the profile by chance.
        domains: In the order of the sequence. With `cutoffs`, only those that reach theirs.
        length: The sequence's number of residues.
        description: What follows its name in a FASTA file.
    """

    profile: str
    name: Any
    score: float
    bias: float
    e_value: float
    domains: tuple[DomainHit, ...] = field(repr=False)
    length: int = field(repr=False)
    description: str = field(repr=False)
    _workings: Workings = field(repr=False)
