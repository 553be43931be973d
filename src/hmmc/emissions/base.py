"""What every emission family supplies, and the base of the families that have a C kernel."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.emissions.marginals import Marginals
from hmmc.observations import Encoded, Table
from hmmc.value import Value, given


class Factor(NamedTuple):
    """One `hmmc_factor` of the C interface: a kernel's name and a row of parameters a state."""

    family: str
    n_features: int
    parameters: Floats


class Emissions(Marginals):
    """The base of all emission families. Subclass it to write your own in NumPy.

    Give it `n_states` and `log_density`, and it works in every algorithm.
    """

    n_states: int | None  # None for a template, and for a family that suits any number.
    takes_tokens = False  # Whether a list of lists of strings is many sequences, and not rows.
    column_names: Sequence[Hashable] | None = None  # What to read of a DataFrame; None for all.

    def log_density(self, x: Floats) -> Floats:
        """(T, N): the log density of each row of `x` in each state. -inf is allowed.

        `x` is a chunk of the observations, (T,) or (T, D). Rows that are wholly missing are
        left out; in the others a missing feature is NaN.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_density")

    def sample(self, states: Array, rng: "np.random.Generator") -> Array:
        """One observation for each of `states`."""
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled")

    def statistics(self, x: Floats, weights: Floats) -> Floats:
        """What fitting needs of a chunk `x` with (T, N) `weights`. Chunks' results are added."""
        raise NotImplementedError(f"{type(self).__name__} must define statistics to be fitted")

    def _factors(self, n_columns: int) -> list[Factor] | None:
        """The kernels that score this family, or None if `log_density` does."""
        return None

    def _encode(self, table: Table) -> Encoded:
        """The observations as the kernels, or `log_density`, take them."""
        return table.numbers(), None

    def _problem_with(self, row: Table) -> str:
        """Why one row was refused."""
        return f"{shown(row)} is not finite"


class Family(Value, Emissions):
    """A built-in family. Without parameters it is a template for `hmmc.fit`."""

    # Attributes that hold the constructor's arguments. Parameters have the state as first axis.
    parameter_names: ClassVar[tuple[str, ...]] = ()
    option_names: ClassVar[tuple[str, ...]] = ()

    @property
    def parameters(self) -> dict[str, Floats]:
        """The parameters that were given or fitted, by name."""
        return given(**{name: getattr(self, name) for name in self.parameter_names})

    @property
    def n_states(self) -> int | None:  # type: ignore[override]
        return next(map(len, self.parameters.values()), None)

    @property
    def is_template(self) -> bool:
        return bool(self.parameter_names) and not self.parameters

    def _arguments(self) -> dict[str, Any]:
        return self.parameters | given(**{name: getattr(self, name) for name in self.option_names})


def shown(row: Table) -> str:
    """One row of numbers, for an error message."""
    values = row.numbers()[0]
    return np.array2string(values, separator=", ", threshold=40) if values.ndim else str(values)


def by_feature(parameter: Floats) -> Floats:
    """A parameter of shape (N,) or (N, D), as (N, D)."""
    return parameter.reshape(len(parameter), -1)
