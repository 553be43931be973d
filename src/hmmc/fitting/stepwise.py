"""Stepwise EM: each batch is seen once, and its counts join a running sum that fades.

Most families gather statistics about their present parameters, so after each M-step the sum is
carried over to the new ones. A stream's next batch is led by one unobserved step in the belief that
the last one ended in, so the move between them is counted like any other.
"""

from collections.abc import Mapping
from math import exp
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Floats, real_number, whole_number
from hmmc.constraints import Angle, Shared, wrapped
from hmmc.counts import Counts
from hmmc.data import BadRowError, Encoded, Sequences, Table
from hmmc.data.inputs import Context
from hmmc.emissions import Emissions
from hmmc.emissions.base import Family, Setting
from hmmc.emissions.regression import lagged_values
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.floors import with_floors
from hmmc.fitting.rules import read_rules, require_use
from hmmc.fitting.source import InMemory
from hmmc.fitting.structure import Structure
from hmmc.inference.forecasting import last_beliefs
from hmmc.models.base import Model

GROWTH = 0.6  # By default the memory is this power of the number of batches.
INERTIA = 10.0  # The weight, in steps, with which a state's emissions hold to their last values.
FLOOR_ROWS, PROBE_ROWS = 1024, 16


class _Learned(NamedTuple):
    candidate: Candidate
    counts: Counts | None = None
    n_batches: int = 0
    n_steps: int = 0
    log_likelihood: float = 0.0
    belief: Floats | None = None  # At the stream's last step that was learned from.


class StepwiseEM:
    """Improves a model in one pass, in memory that does not grow. It can be pickled.

    A refused call leaves it unchanged. Threads may share it.

    Args:
        model: Where to start, such as a fit to the first data. Its zeros and names are kept.
        memory: The number of steps after which data has lost all but 1/e of its weight, for
            following drift. By default it grows with the data, so that the model converges.
        batch_size: The steps that `extend` gathers for each update.
        fixed: As for `fit`; so too `pseudocount` and `threads`.
    """

    _past: Floats | None = None  # The stream's last rows of the features that have lags.
    _clock: Floats | None = None  # Of its last step, for transitions that read one.

    def __init__(
        self,
        model: Model,
        *,
        memory: float | None = None,
        batch_size: int = 256,
        fixed: Any = None,
        pseudocount: Any = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            kind = type(model).__name__
            raise TypeError(f"StepwiseEM starts from a model, such as a first fit, not {kind}")
        if memory is not None and real_number("memory", memory, 1e100) < 1:
            raise ValueError(f"memory must be at least 1 step, not {memory}")
        self._first, self._memory, self._threads = model, memory, threads
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._fixed = fixed if fixed is None or isinstance(fixed, str) else list(fixed)
        self._pseudocount = dict(pseudocount) if isinstance(pseudocount, Mapping) else pseudocount
        candidate = self._candidate(model, is_flat=False)
        require_use(pseudocount, candidate.rules, candidate.constraints(), model.emissions)
        _require_stepwise(candidate)
        self._learned = _Learned(candidate)
        self._waiting: list[Floats] = []
        self._n_waiting = 0
        self._lock = RLock()

    def _candidate(self, model: Model, is_flat: bool) -> Candidate:
        structure = Structure(model)
        rules = read_rules(
            structure.parts, model.emissions, self._fixed, self._pseudocount, is_flat
        )
        structure._check(rules.fixed)
        return Candidate(model, rules)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            now, counts, *progress = self._learned
            names = ("memory", "batch_size", "fixed", "pseudocount", "threads")
            return {
                "version": 2,
                "first": self._first,
                "options": {name: getattr(self, f"_{name}") for name in names},
                "model": now.own,
                "floors": now.rules.setting.floors,
                "is_flat": now.rules.setting.is_flat,
                "progress": (counts and tuple(counts), *progress),
                "waiting": list(self._waiting),
                "past": self._past,
                "clock": self._clock,
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = {name: state[name] for name in ("first", "waiting", "past", "clock")}
        vars(self).update({f"_{name}": value for name, value in (own | state["options"]).items()})
        now = with_floors(self._candidate(state["model"], state["is_flat"]), state["floors"])
        counts, *progress = state["progress"]
        self._learned = _Learned(now, counts and Counts(*counts), *progress)
        self._n_waiting, self._lock = sum(map(len, self._waiting)), RLock()

    @property
    def model(self) -> Any:
        """The model as of the last update."""
        return self._learned.candidate.model()

    @property
    def n_steps(self) -> int:
        """The steps that it has learned from."""
        return self._learned.n_steps

    @property
    def log_likelihood(self) -> float:
        """Of those steps, each batch under the model from before it was seen."""
        return self._learned.log_likelihood

    def learn(self, x: Any, *, lengths: Any = None, groups: Any = None, inputs: Any = None) -> None:
        """One update from a batch of whole sequences, which are independent of all others."""
        source = InMemory(*self._first._read(x, lengths, groups, inputs), self._threads)
        with self._lock:
            learned = self._prepared(self._learned, source, source.sequences.table)
            self._learned = self._updated(learned, source, *source.count(learned.candidate))

    def extend(self, chunk: Any, inputs: Any = None) -> None:
        """The next steps of one endless sequence. How it is cut into chunks changes nothing."""
        with self._lock:
            self._extend(chunk, inputs)

    def _extend(self, chunk: Any, inputs: Any) -> None:
        chain = self._first._chain.for_streams("StepwiseEM.extend")
        source = InMemory(*self._read_on(chunk, inputs), self._threads)
        if source.sequences.lengths is not None:
            raise ValueError("a chunk continues one sequence: pass many sequences to learn")
        chain.run(engine.SCORE, source.sequences, source.encoded, self._threads)
        self._take(source)
        if chain.table is not None and chain.table._reads_earlier:
            self._clock = chain.table._clock(source.sequences.inputs)[-1]
        if lags := chain.emissions.lags:
            values = lagged_values(chain.emissions, source.sequences.table)
            known = values if self._past is None else np.vstack([self._past, values])
            self._past = known[-lags:].copy()

    def _read_on(self, chunk: Any, inputs: Any) -> tuple[Sequences, Encoded]:
        """A chunk, whose first move and first lags follow the stream's last steps."""
        family, chain = self._first.emissions, self._first._chain
        sequences, lags = self._first._sequences(chunk, None, None, inputs), family.lags
        table, found, past, kind = sequences.table, sequences.inputs, self._past, chain.table
        try:
            if kind is not None and kind._reads_inputs:
                is_new = self._learned.belief is None and not self._n_waiting
                earlier = None
                if self._clock is not None:
                    earlier = np.vstack([self._clock, kind._clock(found)[:-1]])
                rows = kind._move_inputs(found, np.arange(len(table)) >= is_new, earlier)
                chain.require_moves(rows, is_new)
                sequences.move_inputs = rows
            if past is None:
                return sequences, chain.encode(sequences)
            unknown = np.full((lags - len(past), past.shape[1]), np.nan)
            values = np.vstack([unknown, past, lagged_values(family, table)[:-1]])
            windows = np.lib.stride_tricks.sliding_window_view(values, lags, axis=0)[..., ::-1]
            context = Context(found, len(past) + np.arange(len(table)), windows)
            return sequences, family._encode_in(table, context)
        except BadRowError as error:
            raise sequences.refusal(error) from None

    def _take(self, source: InMemory) -> None:
        rows, size, learned = source.floats(slice(None)), self._batch_size, self._learned
        if source.sequences.move_inputs is not None:  # They wait beside the observations.
            rows = np.hstack([rows, source.sequences.move_inputs])
        if self._n_waiting + len(rows) < size:
            self._waiting.append(rows.copy())
            self._n_waiting += len(rows)
            return
        rows = np.concatenate([*self._waiting, rows])
        stop = len(rows) - len(rows) % size
        for first in range(0, stop, size):
            learned = self._followed(learned, rows[first : first + size], source)
        self._learned, self._waiting = learned, [rows[stop:].copy()]
        self._n_waiting = len(rows) - stop

    def _followed(self, learned: _Learned, rows: Floats, chunk: InMemory) -> _Learned:
        is_led = learned.belief is not None
        if is_led:
            rows = np.concatenate([np.full_like(rows[:1], np.nan), rows])
        width = chunk.encoded[0][0].size
        values = rows[:, 0] if chunk.is_flat else rows[:, :width]
        source = InMemory(Sequences(Table(values)), (values, None), self._threads)
        source.sequences.move_inputs = rows[:, width:]
        learned = self._prepared(learned, source, chunk.sequences.table)
        now = learned.candidate
        chain, data = now.chain().continued_from(learned.belief), (source.sequences, source.encoded)
        counts = chain.count(
            *data,
            self._threads,
            None,
            now.rules.learns_emissions,
            None,
            now.learning.free if now.learns_table else None,
        )
        log_prob, start = float(counts.log_likelihoods[0]), chain.start
        if is_led:
            counts = counts._replace(start=0 * start, occupancy=counts.occupancy - counts.start)
        learned = learned._replace(belief=last_beliefs(chain, *data, self._threads))
        return self._updated(learned, source, log_prob, counts, is_led)

    def _prepared(self, learned: _Learned, source: InMemory, table: Table) -> _Learned:
        """The first batch sets the floors. `table` has observations as they were given."""
        if learned.n_batches:
            return learned
        now = learned.candidate
        emissions = now.emissions._bound(table)
        first = self._candidate(self._first._with(emissions=emissions), source.is_flat)
        return _Learned(with_floors(first, emissions._floors(source.spaced_rows(FLOOR_ROWS), True)))

    def _updated(
        self, old: _Learned, source: InMemory, log_prob: float, new: Counts, is_led: bool = False
    ) -> _Learned:
        size, now = source.n_rows - is_led, old.candidate
        n_batches, n_steps = old.n_batches + 1, old.n_steps + size
        memory = self._memory or n_steps / n_batches * n_batches**GROWTH
        counts = new if old.counts is None else old.counts.plus(new, exp(-size / memory))
        emissions = now.emissions
        if now.rules.learns_emissions:
            emissions = _damped(
                now.emissions,
                counts.statistics,
                self._first._chain.folded(counts.occupancy),
                now.rules.setting,
            )
            statistics = _carried(counts.statistics, now.emissions, emissions, source)
            counts = counts._replace(statistics=statistics)
        after = now.replaced(emissions, self._chain_updated(now, counts))
        total = old.log_likelihood + log_prob
        return _Learned(after, counts, n_batches, n_steps, total, old.belief)

    def _chain_updated(self, now: Candidate, counts: Counts) -> Mapping[str, Floats]:
        """The first model counts as one visit to each state, so no move is forgotten for good."""
        visit = now.holding(self._first).one_visit()
        return now.chain_updated(counts._replace(statistics=[]).plus(visit))


def _require_stepwise(first: Candidate) -> None:
    """Refuses a part whose statistics do not carry over, by trying to carry over none."""
    first.one_visit()
    family, chain, held = first.emissions, first.chain(), first.rules.setting.fixed
    if first.rules.learns_emissions and isinstance(family, Family):
        sizes = chain.native.statistics_sizes
        nothing = [np.zeros(size, float if chain.has_kernel else object) for size in sizes]
        free = {name: value for name, value in family.parameters.items() if name not in held}
        with np.errstate(all="ignore"):
            family._recentred(nothing, family._with(**free))


def _damped(old: Emissions, sums: list[Floats], occupancy: Floats, setting: Setting) -> Emissions:
    """The M-step, cut short for a state that has seen little. The fixed points are the same."""
    new, weights = old._updated(sums, setting), occupancy.clip(0)
    befores, afters, values = old.parameters, new.parameters, {}
    indices = (own.index for own in old._learners(sums, setting) for _ in own.family.parameters)
    rows = dict(zip(befores, indices, strict=True))
    for name, kind in old._constraints().items():
        before, change = befores[name], afters[name] - befores[name]
        is_tied = isinstance(kind, Shared) and len(kind.first(before)) == 1
        by_row = weights if (index := rows[name]) is None else np.bincount(index, weights)
        own = weights.sum(keepdims=True) if is_tied else by_row
        shares = (own / (own + INERTIA)).reshape(-1, *[1] * (before.ndim - 1))
        if name not in setting.fixed:
            is_angle = isinstance(kind, Angle)
            values[name] = (
                wrapped(before + shares * wrapped(change)) if is_angle else before + shares * change
            )
    return new._with(**values) if values else new


def _carried(sums: list[Floats], old: Emissions, new: Emissions, source: InMemory) -> list[Floats]:
    """A user's statistics carry over as they are, if a trial shows that parameters play no part."""
    if not isinstance(old, Family):
        rows = source.floats(slice(None))
        rows = rows[~np.isnan(rows).all(axis=1)][:PROBE_ROWS]
        trial = rows[:, 0] if source.is_flat else rows, np.ones((len(rows), old.n_states or 1))
        if not len(rows) or np.array_equal(old.statistics(*trial), new.statistics(*trial)):
            return sums
    return old._recentred(sums, new)
