"""Transition matrices: their one inner form, their common shapes and their long run."""

from hmmc.transitions.moves import Moves
from hmmc.transitions.topologies import banded, left_to_right

__all__ = ["Moves", "banded", "left_to_right"]
