"""What every kind of transitions supplies. Models, algorithms and fitting know only this.

To be run, a kind lowers itself by `_joint`. Unless its weights are stored, `_move_inputs` reads a
row for each step, and `_source` names the kernel that turns a row into a table of weights. A kind
with no kernel of its own computes its tables in `matrices`, a block at a time.

To be fitted, a template takes its shape in `_bound`, and any kind sees a sample of its rows in
`_for_sample`. `_values`, `_constraints` and `_with_values` give its parameters, named as in
`fixed`, and `_updates` is its M-step.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmc._native.engine import MAX_TABLE
from hmmc.arrays import SUM_TOLERANCE, Array, Floats, read_only
from hmmc.constraints import KINDS, Constraint
from hmmc.counts import NOTHING, Counts
from hmmc.data import BadRowError, Sequences
from hmmc.data.inputs import Columns, Inputs, read_columns, read_inputs, require_inputs
from hmmc.transitions.joint import Advance, Joint, Shape, Table, advance_by
from hmmc.transitions.moves import Moves
from hmmc.transitions.scoring import Scoring
from hmmc.value import Value

PREFIX = "transitions."
BLOCK_WEIGHTS = 2**16  # About how many a kind is asked for at a time, outside the kernels.

type Values = dict[str, Floats]
type Source = tuple[str, int, tuple[int, int], Floats]


class Learning(NamedTuple):
    """What the transitions are told about the fit that they are part of."""

    free: Mapping[str, Constraint]  # Their parameters that may change.
    pseudocounts: Mapping[str, Any]  # By part.
    is_stationary: bool  # Whether the start is their stationary distribution.


class Transitions:
    """The base of all kinds of transitions. Subclass it to write your own in NumPy.

    Give it `matrices`, and it works in every algorithm. `columns` picks the inputs that it reads,
    by name or position; by default all. `n_states` is optional.

    To be fitted it also needs `constraints`, which maps each parameter, an attribute and a keyword
    of the constructor, to "real", "positive", "probability", "simplex" or "angle". To be saved, or
    fitted with other keywords too, it needs a method `saved_arguments()` that returns them all.
    """

    constraints: ClassVar[Mapping[str, str]] = {}
    n_states: int | None = None
    columns: Columns = None
    _reads_inputs = True
    _reads_earlier = False  # Whether a row also depends on the `_clock` of the step before.
    _is_evaluated = True  # Whether NumPy computes its tables, so that C cannot.
    _gives_tables = True  # Whether the kernels read whole tables, and not what those follow from.
    _has_plain_sums = False
    _is_blank = False  # Whether its parameters only stand in for a template's.
    _has_table = True  # Whether each step has a weight for every move.
    _has_start = True  # Whether the model has a start apart from it.

    def matrices(self, rows: Floats) -> Floats:
        """(k, N, N): the probabilities of the moves into k steps, whose inputs are (k, P) `rows`.

        In a model of higher order each has more axes, as its `transitions` would.
        """
        raise NotImplementedError(f"{type(self).__name__} must define matrices")

    def at(self, inputs: Any) -> Floats:
        """(T, N, N): the transition matrix for each row of `inputs`, as a model takes them.

        Raises:
            ValueError: A row is missing, or is not one that this kind accepts.
        """
        self._require_parameters()
        try:
            return self.matrices(self._rows_at(read_inputs(inputs, len(inputs))))
        except BadRowError as error:
            raise ValueError(f"row {error.row}: {error.problem}") from None

    @property
    def parameters(self) -> Values:
        """The parameters by name."""
        names = () if self.is_template else self.constraints
        return {name: np.asarray(getattr(self, name), np.float64) for name in names}

    @property
    def is_template(self) -> bool:
        """Whether it has no parameters yet, and waits for `hmmc.fit`."""
        return False

    def permuted(self, order: Array) -> Transitions | None:
        """The same transitions, with state `order[i]` as state i.

        By default None: `reorder` then wraps them in `ReorderedTransitions`.
        """
        return None

    # In a model.

    def _require_parameters(self) -> None:
        if self.is_template:
            name = type(self).__name__
            raise ValueError(f"{name}() has no parameters: give it some, or pass it to hmmc.fit")

    def _in_model(self, shape: Shape, states: tuple[Hashable, ...] | None) -> Transitions:
        """Itself, checked against a model whose table of moves has this shape."""
        self._require_parameters()
        if self.n_states not in (None, shape[0]):
            raise ValueError(f"transitions has {self.n_states} states, but start has {shape[0]}")
        if self._has_table:
            require_table(type(self).__name__, shape)
        return self

    def _given(self) -> Any:
        """What the model's `transitions` is."""
        return self

    @property
    def _table_kind(self) -> Transitions:
        """The kind that reads the inputs: itself, unless it holds another."""
        return self

    def _with_table_kind(self, kind: Transitions) -> Transitions:
        return kind

    def _as_changes(self, n_states: int) -> Moves:
        """Beside durations: where a stay may lead, with weights that multiply the table's."""
        return Moves(n_states, 1 - np.eye(n_states).ravel())

    def _joint(self, start: Floats, end: Floats | None, normalized: bool) -> Joint:
        return Joint(start, None, end, None, Table(self, (len(start),) * 2, normalized))

    def _counted(self, counts: Counts) -> Any:
        """The counts of moves, as `expected_counts` gives them."""
        return counts.moves.reshape(len(counts.start), -1)

    def _for_counts_of_pairs(self) -> Transitions:
        """The same transitions, as a kind whose counts tell every pair of states apart."""
        return self

    def _unobserved(self) -> Transitions:
        """How the state moves when nothing is seen, for samples and forecasts."""
        return self

    def _staying(self) -> Floats | float:
        """Each state's typical chance of staying, which settles ties in `aligned_to`."""
        return 0.0

    def _leaving_rates(self) -> Floats:
        """One over each state's mean stay."""
        raise ValueError("the transitions vary, so a stay has no one mean length")

    def _long_run(self, start: Floats) -> Floats:
        """The long-run share of each state."""
        raise ValueError("the transitions vary: take the matrix from transitions.at(inputs)")

    # Each step's table.

    def _source(self, shape: Shape, normalized: bool) -> Source:
        tolerance = np.array([SUM_TOLERANCE if normalized else np.inf])
        return "steps", prod(shape), (prod(shape[:-1]), shape[-1]), tolerance

    def _move_inputs(
        self, inputs: Inputs | None, is_move: Array, earlier: Floats | None = None
    ) -> Array:
        """(T, P): what drives the move into each row. One that begins a sequence is not read.

        `earlier` has the `_clock` of the step before each row, which by default is the row above.
        """
        found = require_inputs(inputs, type(self).__name__)
        return found.read(read_columns(self.columns, None), None, is_move)

    def _clock(self, inputs: Inputs | None) -> Floats:
        """(T, 2): what the next row needs to know of each, if `_reads_earlier`."""
        raise NotImplementedError

    def _read(self, sequences: Sequences) -> Array | None:
        """The `move_inputs` of whole sequences."""
        if not self._reads_inputs:
            return None
        is_move = np.ones(len(sequences.table), bool)
        is_move[sequences.bounds[:-1]] = False
        try:
            return self._move_inputs(sequences.inputs, is_move)
        except BadRowError as error:
            raise sequences.refusal(error) from None

    def _rows_at(self, inputs: Inputs) -> Array:
        return self._move_inputs(inputs, np.ones(len(inputs.table), bool))

    def _tables(self, rows: Floats, shape: Shape) -> Floats:
        """`matrices`, checked for its shape. The kernels check the values."""
        tables = np.asarray(self.matrices(rows), np.float64)
        if tables.shape != (len(rows), *shape):
            raise ValueError(
                f"{type(self).__name__} gave shape {tables.shape} for {len(rows)} row(s) of "
                f"inputs, not {(len(rows), *shape)}"
            )
        return tables

    def _for_kernel(self, rows: Array, shape: Shape) -> Array:
        if not self._is_evaluated:
            return rows
        is_unread = np.isnan(rows[:, 0])
        if is_unread.all():
            return np.broadcast_to(np.nan, (len(rows), prod(shape)))
        # A stand-in for each unread row spares a copy of the tables, which are larger.
        known = np.where(is_unread[:, None], rows[is_unread.argmin()], rows)
        return self._tables(known, shape).reshape(len(rows), -1)

    def _each_table(self, rows: Array, shape: Shape) -> Iterator[Floats]:
        """One at a time, for rows that are all moves."""
        size = 1 + BLOCK_WEIGHTS // prod(shape)
        for first in range(0, len(rows), size):
            yield from self._tables(np.array(rows[first : first + size], np.float64), shape)

    def _advances(self, rows: Array | None, shape: Shape) -> Iterable[Advance]:
        assert rows is not None
        return (advance_by(Moves(shape[0], own.ravel())) for own in self._each_table(rows, shape))

    def _problem_with(self, row: Array, shape: Shape, normalized: bool) -> str:
        """Why the kernels refused this row."""
        table = next(self._each_table(row, shape))
        if (is_bad := ~((table >= 0) & (table <= 1e250))).any():
            place = np.unravel_index(is_bad.argmax(), shape)
            return f"its transitions{list(map(int, place))} is {table[place]}, not a probability"
        sums = table.sum(axis=-1)
        place = np.unravel_index(np.abs(sums - 1).argmax(), sums.shape)
        return f"its transitions row {', '.join(map(str, place))} sums to {sums[place]:.10g}, not 1"

    # In a fit.

    def _bound(self, n_states: int, inputs: Inputs | None) -> Transitions:
        """For a template, valid parameters of the right shape. Otherwise itself."""
        return self

    def _for_sample(self, rows: Array | None, fixed: frozenset[str]) -> Transitions:
        """Itself, with whatever it wants to know of typical `move_inputs`."""
        return self

    def _tamed(self, rows: Array) -> Array | None:
        """`move_inputs` without the outliers that would make local optima, if there are any."""
        return None

    @property
    def _tells_states_apart(self) -> bool:
        """Whether its states have a meaning before any fit."""
        return True

    def _names(self) -> tuple[str, ...]:
        """What `fixed` may name."""
        return "transitions", *(PREFIX + name for name in self.constraints)

    def _values(self) -> Values:
        return {PREFIX + name: value for name, value in self.parameters.items()}

    def _constraints(self) -> dict[str, Constraint]:
        return {PREFIX + name: KINDS[kind] for name, kind in self.constraints.items()}

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        """A copy with those of `values` that are its own, which are valid."""
        own = {k.removeprefix(PREFIX): v for k, v in values.items() if k.startswith(PREFIX)}
        return self._with(**own) if own else self

    def _with(self, **values: Any) -> Self:
        others = self.saved_arguments() if hasattr(self, "saved_arguments") else self.parameters
        return type(self)(**(others | values))

    def _shaped(self, name: str, values: Floats) -> Any:
        """One number for each entry of a parameter, in the form that the model gives it."""
        return values

    def _following(self, states: Array, bounds: Array, rng: np.random.Generator) -> Values:
        """Parameters that roughly suit the path `states`; or none, if its own are better."""
        return {}

    def _statistics(self, rows: Array, pairs: Floats, free: Mapping[str, Constraint]) -> Floats:
        """If `_is_evaluated`: a chunk's `move_statistics`, from each step's pair posteriors."""
        return self._scoring(free, pairs.shape[1:]).sums(rows, pairs)

    def _scoring(self, free: Mapping[str, Constraint], shape: Shape) -> Scoring:
        def tables(values: Values, rows: Floats) -> Floats:
            return self._with_values(values)._tables(rows.copy(), shape)

        own = {name: kind for name, kind in free.items() if name.startswith(PREFIX)}
        return Scoring(self._values(), own, tables)

    def _updates(self, counts: Counts, learning: Learning) -> Iterable[Values]:
        """The M-step; or steps to try in turn, until one raises the objective."""
        extra = learning.pseudocounts.get("transitions", 0.0)
        return self._scoring(learning.free, ()).steps(counts.move_statistics, extra)

    def _slopes(self, counts: Counts, is_stationary: bool) -> Values | None:
        """The log likelihood's derivative in each of `_values`, if it has a formula."""
        return None

    def _start_counts(self, start: Floats, counts: Counts) -> Floats:
        """In the shape of `start`."""
        return counts.start

    def _require_stationary_start(self) -> None:
        raise ValueError(f"{type(self).__name__} vary, so they have no stationary start")

    def _stationary_start(self) -> Floats:
        raise NotImplementedError

    def _require_plain_sums(self) -> None:
        """Refuses unless its statistics mean the same under any parameters."""
        if not self._has_plain_sums:
            raise TypeError(
                f"the sums of {type(self).__name__} hold only for the parameters that they were "
                "gathered under, so it cannot learn stepwise. Name it in fixed=, or use fit"
            )

    def _one_visit(self, joint: Joint) -> Counts:
        """Counts that these parameters would give, with about one visit to each state."""
        return visit_of(joint, NOTHING if joint.moves is None else joint.moves.weights)


class BuiltIn(Value, Transitions):
    """A kind of hmmc's own."""

    _is_evaluated = _gives_tables = False

    @property
    def _tells_states_apart(self) -> bool:
        return not (self.is_template or self._is_blank)

    def _with_values(self, values: Mapping[str, Floats]) -> Self:
        new = super()._with_values(values)
        return new._with(_is_blank=False) if new._is_blank and new is not self else new

    def _with(self, **values: Any) -> Self:
        """Skips the constructor and its checks."""
        new = object.__new__(type(self))
        for value in values.values():
            if type(value) is np.ndarray:
                read_only(value)
        new.__dict__.update(self.__dict__, **values)
        return new


def require_table(who: str, shape: Shape) -> None:
    if prod(shape) > MAX_TABLE:
        raise ValueError(
            f"{who} would have {prod(shape):,} moves a step, among {shape[0]:,} states, but the "
            f"limit is {MAX_TABLE:,}"
        )


def visit_of(joint: Joint, moves: Floats, move_statistics: Floats = NOTHING) -> Counts:
    """For `_one_visit`."""
    return Counts(joint.start, moves, joint.start, [], NOTHING, move_statistics)


def part_ways(old: Values, new: Values) -> Iterator[Values]:
    """`new`, and then points ever nearer `old`: for a step that leads uphill, but may overshoot."""
    yield new
    for share in (1 / 3, 1 / 20, 1 / 400):
        yield {name: old[name] + share * (new[name] - old[name]) for name in new}


def along_every_axis(table: Array, order: Array, n_axes: int | None = None) -> Array:
    """With state `order[i]` as state i, on its first `n_axes` axes or on all."""
    return read_only(table[np.ix_(*[order] * (n_axes or table.ndim))])
