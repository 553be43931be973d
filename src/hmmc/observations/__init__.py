"""Reads observations in any of the forms that users hold them, and gives results back in kind."""

from hmmc.errors import BadRowError
from hmmc.observations.reading import read_sequences
from hmmc.observations.sequences import Sequences
from hmmc.observations.table import Encoded, Table

__all__ = ["BadRowError", "Encoded", "Sequences", "Table", "read_sequences"]
