"""Profile HMMs of protein, DNA and RNA families, with HMMER's files, scores and search."""

from hmmc.profile.domains import Alignment, Domain
from hmmc.profile.findings import DomainHit, Hit
from hmmc.profile.hits import Hits
from hmmc.profile.model import Profile
from hmmc.profile.reader import read
from hmmc.profile.searching import search
from hmmc.profile.sequence_files import read_alignments, read_sequences
from hmmc.profile.writer import write

__all__ = [
    "Alignment",
    "Domain",
    "DomainHit",
    "Hit",
    "Hits",
    "Profile",
    "read",
    "read_alignments",
    "read_sequences",
    "search",
    "write",
]
