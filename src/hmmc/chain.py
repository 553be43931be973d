"""Migrates a `StepwiseEM` that version 0.1.0 pickled, which names its counts by this module."""

from typing import Any

from hmmc.chains import chain


class Counts:
    def __new__(cls, *fields: Any) -> Any:
        return chain.Counts(*fields[:-1])  # The last was always None in a learner.
