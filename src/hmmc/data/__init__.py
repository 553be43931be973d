"""Reads observations in any of the forms that users hold them, and gives results back in kind."""

from hmmc.data.reading import read_sequences
from hmmc.data.sequences import Sequences
from hmmc.data.table import Encoded, Table
from hmmc.data.weights import read_weights
from hmmc.errors import BadRowError

__all__ = ["BadRowError", "Encoded", "Sequences", "Table", "read_sequences", "read_weights"]
