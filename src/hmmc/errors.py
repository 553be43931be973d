"""Errors that know where in the data they happened."""

from typing import Any


class BadRowError(Exception):
    """Raised where only the row is known. `Sequences.refusal` turns it into the user's error."""

    def __init__(self, row: int, problem: str) -> None:
        self.row = row
        self.problem = problem


class _PlacedError(ValueError):
    problem = ""

    def __init__(
        self, sequence: Any, step: int, message: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(message or f"sequence {sequence}, step {step}: {self.problem}")
        self.sequence = sequence
        self.step = step
        self.row = row  # In a bank's batch, whose `sequence` is the stream.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sequence, self.step, str(self), self.row)


class ImpossibleSequenceError(_PlacedError):
    """The model cannot produce a sequence, so it has no path and no posterior.

    `sequence` says which one, and `step` is the first that no path reaches: the last, if only
    the end weights forbid it.
    """

    problem = (
        "the sequence is impossible under this model: no path with a probability above 0 "
        "explains it up to here"
    )


class BadObservationError(_PlacedError):
    """An observation is infinite, or outside the support of the emissions."""

    problem = "the observation is not one that these emissions accept"


class BadInputError(BadObservationError):
    """A step's row of `inputs=` gives no transition probabilities."""

    problem = "its inputs give no valid transition probabilities"


class ImpreciseError(ValueError):
    """Every possible path is so unlikely that a double cannot tell them apart."""
