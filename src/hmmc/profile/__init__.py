"""Profile HMMs of protein, DNA and RNA families, with HMMER's file format and scores."""

from hmmc.profile.domains import Alignment, Domain
from hmmc.profile.model import Profile
from hmmc.profile.reader import read
from hmmc.profile.sequence_files import read_alignments, read_sequences
from hmmc.profile.writer import write

__all__ = ["Alignment", "Domain", "Profile", "read", "read_alignments", "read_sequences", "write"]
