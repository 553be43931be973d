"""What every emission family supplies, and the base of the families that have a C kernel.

How a family learns. `hmmc.fit` knows no family by name; it calls these, in this order.

1. `_bound(table)`, once: a template becomes a one-state family of the data's shape, with any valid
   parameters. The data is then encoded and checked with it, so later steps see only valid values.
2. `_floors(x, is_given)`, once: the least spreads, which keep the likelihood bounded.
3. For each start from a template, `fit` partitions the rows of `_points(x)` among the states, and
   `_started(x, states, n_states, setting, rng)` gives rough parameters for that partition.
4. `_updated(statistics, setting)`, the M-step, at each iteration. It must be cheap.
5. `_spreads(statistics, setting)`, now and then: a collapsed state has its floors raised.
6. `_slopes(statistics)`, for standard errors and for fits under constraints.

`x` is always a bounded sample of the encoded observations: (T, D) floats with NaN for missing.
The rest follows from `constraints`, `parameters` and `_with`: acceleration, the pseudocounts' share
of the objective, the number of parameters, standard errors and reordering. `_moments` sorts the
states. A product over columns hands each part its own columns, statistics and `Setting.part`, skips
a part that is wholly fixed, and prefixes the part's names, as in "step.shapes". `poisson.py` is the
shortest example; `estimation.py` and `constraints.py` hold the shared pieces.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import KINDS, Constraint
from hmmc.data import Encoded, Sequences, Table
from hmmc.data.columns import floats_in
from hmmc.data.inputs import Context, Inputs
from hmmc.emissions.kernels import Kernels
from hmmc.emissions.marginals import Marginals
from hmmc.emissions.spreads import Spreads
from hmmc.value import Value, given


class Factor(NamedTuple):
    """One `hmmc_factor` of the C interface: a kernel's name and a row of parameters a state."""

    family: str
    n_features: int
    parameters: Floats


class Setting(NamedTuple):
    """What a family is told about the fit that it is part of."""

    fixed: frozenset[str] = frozenset()  # Keys of `parameters` that must keep their bits.
    pseudocount: Any = 0.0  # For each free "simplex" entry, and both sides of a "probability".
    floors: Any = None  # What `_floors` returned; or, once raised, a row for each state.
    is_flat: bool = False  # Whether the encoded observations are (T,), though `x` is (T, 1).
    prior: Any = None  # A conjugate prior, whose `mode` then takes the M-step.

    def part(self, prefix: str, floors: Any) -> Setting:
        """For the part of a product whose parameters' names begin with `prefix`."""
        own = (name.removeprefix(prefix) for name in self.fixed if name.startswith(prefix))
        return Setting(frozenset(own), self.pseudocount, floors, True)


class Learner(NamedTuple):
    """A family that is not a product, in the midst of a fit."""

    family: Emissions
    columns: slice  # Of the encoded observations.
    statistics: list[Floats]
    setting: Setting
    index: Array | None = None  # type: ignore[assignment]  # If states are tied: each one's row.

    def spreads(self) -> Spreads | None:
        return self.family._spreads(self.statistics, self.setting)


class Emissions(Marginals):
    """The base of all emission families. Subclass it to write your own in NumPy.

    Give it `n_states` and `log_density`, and it works in every algorithm. To be fitted it
    also needs `statistics` and `updated`; an instance whose `n_states` is None is then a template.

    `constraints` is optional. It maps each parameter, an attribute with the state as its first axis
    and a keyword of the constructor, to "real", "positive", "probability", "simplex", "angle" or
    "covariance". That gives a fit acceleration, `fixed`, AIC, standard errors and `reorder`.
    """

    constraints: ClassVar[Mapping[str, str]] = {}
    n_states: int | None  # None for a template, and for a family that suits any number.
    takes_tokens = False  # Whether a list of lists of strings is many sequences, and not rows.
    _has_plain_sums = False  # Whether its statistics are the same for any parameters.
    column_names: Sequence[Hashable] | None = None  # What to read of a DataFrame; None for all.
    is_conditional = False  # Whether it reads a step's context, through `_encode_in`.
    _tells_states_apart = False  # Whether a template's states have a meaning before any fit.
    lags = 0
    n_inputs = 0

    def log_density(self, x: Floats) -> Floats:
        """(T, N): the log density of each row of `x` in each state. -inf is allowed.

        `x` is a chunk of the observations, (T,) or (T, D). Rows that are wholly missing are
        left out; in the others a missing feature is NaN.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_density")

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """One observation for each of `states`."""
        raise NotImplementedError(f"{type(self).__name__} cannot be sampled")

    def statistics(self, x: Floats, weights: Floats) -> Floats:
        """What fitting needs of a chunk `x` with (T, N) `weights`. Chunks' results are added."""
        raise NotImplementedError(f"{type(self).__name__} must define statistics to be fitted")

    def updated(self, statistics: Floats) -> Emissions:
        """The M-step: a new instance that best explains the summed `statistics`."""
        raise NotImplementedError(f"{type(self).__name__} must define updated to be fitted")

    @property
    def parameters(self) -> dict[str, Floats]:
        """The parameters by name."""
        names = () if self.is_template else self.constraints
        return {name: np.asarray(getattr(self, name), np.float64) for name in names}

    @property
    def is_template(self) -> bool:
        """Whether it has no parameters yet, and waits for `hmmc.fit`."""
        return self._is_opaque and getattr(self, "n_states", None) is None

    @property
    def _is_opaque(self) -> bool:
        """Whether it learns by `updated`, so may have parameters that it does not declare."""
        return type(self).updated is not Emissions.updated

    def _constraints(self) -> dict[str, Constraint]:
        """The kind of each of `parameters`. Override it where that depends on options."""
        return {name: KINDS[self.constraints[name]] for name in self.parameters}

    def _with(self, **values: Floats) -> Self:
        """A copy with some of `parameters` changed to valid values, maybe for other states."""
        return type(self)(**(self.parameters | values))

    def _parameters_named(self, name: str) -> list[str]:
        """The keys of `parameters` that `fixed=["emissions.<name>"]` means."""
        return [key for key in self.parameters if name == key or key.startswith(f"{name}.")]

    def _bound(self, table: Table) -> Emissions:
        """This family, fit to meet `table`, which may be huge and is not yet checked.

        A template gives one state, with a feature axis only if the table has one. A family with
        parameters usually gives itself.
        """
        return self

    def _telling_rows(self, table: Table) -> Array:
        """A few rows, in order, from which `_bound` and `_completed` learn as from all `table`.

        Of data in batches, they are shown only these rows of each.
        """
        return np.zeros(1, np.int64)

    def _floors(self, x: Floats, is_given: bool) -> Any:
        """(D,): the least spreads, such as `variance_floors(x)`. They become `setting.floors`.

        If `is_given`, the parameters are the user's own, and the floors should admit them.
        """
        return None

    def _spreads(self, statistics: list[Floats], setting: Setting) -> Spreads | None:
        """The spreads that `setting.floors` bound, if it has any and is learning them."""
        return None

    def _mixed(self) -> tuple[Floats, Emissions] | None:
        """For a mixture: its weights (N, C), and its components as the N * C states of a family."""
        return None

    def _learners(self, statistics: list[Floats], setting: Setting) -> list[Learner]:
        """Each of the families that this is the product of, with its share of the arguments."""
        return [Learner(self, slice(None), statistics, setting)]

    def _with_learners(self, parts: list[Emissions], floors: list[Any]) -> tuple[Emissions, Any]:
        """The family and its floors, from one of each for each of `_learners`."""
        return parts[0], floors[0]

    def _escapes(self, statistics: list[Floats], setting: Setting) -> Iterable[Emissions]:
        """Far steps worth trying where EM has stalled, as it does on a flat limit."""
        return ()

    def _points(self, x: Floats) -> Floats:
        """(T, K): the rows of `x` in a space where near means alike. NaN is allowed."""
        return x

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Emissions:
        """Rough parameters, if row t of `x` came from `states[t]`. See `state_moments`.

        A state may have no rows. No valid observation may be impossible in any state.
        """
        weights = np.full((len(x), n_states), 0.01 / n_states)
        weights[np.arange(len(x)), states] += 0.99
        seen = ~np.isnan(x).all(axis=1)
        rows = x[seen, 0] if setting.is_flat else x[seen]
        return self.updated(np.asarray(self.statistics(rows, weights[seen])))

    def _updated(self, statistics: list[Floats], setting: Setting) -> Emissions:
        """The M-step, from one flat array for each factor, or else the sum of `statistics`.

        The statistics were gathered under `self`. The step need not maximise (Newton or ECM steps
        will do), but must lead uphill in the expected log likelihood plus pseudocounts; if it
        overshoots, the fit shortens it. It keeps
        `setting.fixed` (it is not called if all are fixed), the floors and structural zeros, and
        makes no new zeros (see `LEAST`). A state with no weight keeps its parameters (see
        `averages`). Build the result by `_with`.
        """
        new = self.updated(statistics[0])
        kept = {name: self.parameters[name] for name in setting.fixed}
        return new._with(**kept) if kept else new

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats] | None:
        """The log likelihood's derivative in each entry of `parameters`, if it has a formula.

        By Fisher's identity, that is the derivative of the expected log density.
        """
        return None

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        """What statistics gathered under `self` would be, with the same weights, under `new`."""
        if not self._has_plain_sums:
            raise TypeError(
                f"the statistics of {type(self).__name__} hold only for the parameters that they "
                "were gathered under, so it cannot learn stepwise. Name it in fixed=, or use fit"
            )
        return statistics

    def _completed(
        self, table: Table, statistics: Callable[[], list[Floats]], setting: Setting
    ) -> Emissions:
        """A last touch after EM, for what the likelihood cannot teach. Usually itself."""
        return self

    def _moments(self) -> tuple[Floats, Floats] | None:
        """Each state's mean and variance of the first feature, or stand-ins that sort alike."""
        return None

    def _reordered(self, order: Array) -> Self:
        """State i of the result is state `order[i]` of this."""
        if not self.parameters:
            raise TypeError(f"{type(self).__name__} must declare constraints to be reordered")
        return self._with(**{name: value[order] for name, value in self.parameters.items()})

    def _repeated(self, n_states: int) -> Self:
        """A template that has been bound, with its one state as each of the states."""
        return self._reordered(np.zeros(n_states, np.int64)) if self.parameters else self

    def _factors(self, n_columns: int) -> list[Factor] | None:
        """The kernels that score this family, or None if `log_density` does."""
        return None

    def _parts(self, n_features: int) -> list[tuple[Emissions, slice]]:
        """The families that this is the product of, each with the features that it reads."""
        return [(self, slice(0, n_features))]

    def _encode(self, table: Table) -> Encoded:
        """The observations as the kernels, or `log_density`, take them."""
        return table.numbers(), None

    def _encode_sequences(self, sequences: Sequences) -> Encoded:
        """Override it in place of `_encode` if a row depends on those before it."""
        return self._encode(sequences.table)

    def _encode_in(self, table: Table, context: Context) -> Encoded:
        """Like `_encode`, with the inputs and earlier values that a conditional family needs."""
        return self._encode(table)

    def _sample_in(self, states: Array, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        """Like `sample`, for one sequence with these inputs."""
        return self.sample(states, rng)

    def _encoded_names(self, names: list[Any]) -> list[Any]:
        """Of its encoded features, given those of the features that it reads."""
        return names

    def _for_inputs(self, inputs: Inputs | None) -> Emissions:
        """This family, or a template that knows which of these inputs it will read."""
        return self

    def _observed(self, values: Array) -> Array:
        """The encoded features that are all NaN at a missing step."""
        return values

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

    def log_density(self, x: Floats) -> Floats:
        """(T, N): the log density of each row of `x` in each state, by the kernels.

        `x` is (T,) or (T, D), with NaN for a missing value and indices in place of symbols.
        """
        if self.is_template:
            raise ValueError(f"{type(self).__name__}() has no parameters, so it has no density")
        table = Table(floats_in(x))
        rows, n_states = table.numbers(), self.n_states or table.n_features
        factors = self._factors(n_states) or []
        table.require_features(sum(factor.n_features for factor in factors))
        kernels = Kernels(factors, n_states)
        scores = kernels.scores(rows)
        if scores is None:
            row = kernels.first_refused(rows)
            raise ValueError(f"x[{row}] is {rows[row]}, which is outside the support")
        return scores

    def _with(self, **values: Floats) -> Self:
        """Skips the constructor and its checks. Derived values must be cached properties."""
        new = object.__new__(type(self))
        attributes = new.__dict__
        attributes.update(self.__dict__)
        for name in _cached_names(type(self)):  # type: ignore[arg-type]
            attributes.pop(name, None)
        for value in values.values():
            value.setflags(write=False)
        attributes.update(values)
        return new

    def _bound(self, table: Table) -> Emissions:
        """By default every parameter is a half, in the shape (1,) or (1, D)."""
        if not self.is_template:
            return self
        shape = (1, table.n_features) if table.has_feature_axis else (1,)
        return self.replace(**{name: np.full(shape, 0.5) for name in self.constraints})

    def _shaped(self, **values: Floats) -> Self:
        """Like `_with`, for values (N, D) whose parameters may have no feature axis."""
        shaped = {
            name: value.reshape(-1, *getattr(self, name).shape[1:])
            for name, value in values.items()
        }
        return self._with(**shaped)


@cache
def _cached_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property)]


def shown(row: Table) -> str:
    """One row of numbers, for an error message."""
    values = row.numbers()[0]
    return np.array2string(values, separator=", ", threshold=40) if values.ndim else str(values)


def by_feature(parameter: Floats) -> Floats:
    """A parameter of shape (N,) or (N, D), as (N, D)."""
    return parameter.reshape(len(parameter), -1)


def n_axes(value: Any) -> int:
    """Of an argument that is not yet checked; 0 if it is ragged."""
    try:
        return int(np.ndim(value))
    except ValueError:
        return 0
