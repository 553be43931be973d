"""Stepwise EM: each batch is seen once, and its counts join a running sum that fades.

Most families gather statistics about their present parameters, so after each M-step the sum is
carried over to the new ones. A stream's next batch is led by one unobserved step in the belief that
the last one ended in, so the move between them is counted like any other.
"""

from collections.abc import Mapping
from math import exp
from typing import Any, NamedTuple

import numpy as np

from hmmc._native import core
from hmmc.arrays import Floats, real_number, whole_number
from hmmc.chains.chain import Chain, Counts
from hmmc.constraints import Angle, Shared, wrapped
from hmmc.emissions import Emissions
from hmmc.emissions.base import Family, Setting
from hmmc.hmm import HMM
from hmmc.learning.candidate import read_rules
from hmmc.learning.markov import PARTS, Frame, MarkovCandidate
from hmmc.learning.source import InMemory
from hmmc.observations import Sequences, Table

GROWTH = 0.6  # By default the memory is this power of the number of batches.
INERTIA = 10.0  # The weight, in steps, with which a state's emissions hold to their last values.
FLOOR_ROWS, PROBE_ROWS = 1024, 16


class _Learned(NamedTuple):
    candidate: MarkovCandidate
    counts: Counts | None = None
    n_batches: int = 0
    n_steps: int = 0
    log_likelihood: float = 0.0
    belief: Floats | None = None  # At the stream's last step that was learned from.


class StepwiseEM:
    """Improves a model in one pass, in memory that does not grow. It can be pickled.

    A refused call leaves it unchanged.

    Args:
        model: Where to start, such as a fit to the first data. Its zeros and names are kept.
        memory: The number of steps after which data has lost all but 1/e of its weight, for
            following drift. By default it grows with the data, so that the model converges.
        batch_size: The steps that `extend` gathers for each update.
        fixed: As for `fit`; so too `pseudocount` and `threads`.
    """

    def __init__(
        self,
        model: HMM,
        *,
        memory: float | None = None,
        batch_size: int = 256,
        fixed: Any = None,
        pseudocount: Any = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(model, HMM):
            kind = type(model).__name__
            raise TypeError(f"StepwiseEM starts from an HMM, such as a first fit, not {kind}")
        model._refuse_covariates("StepwiseEM")
        if not model.normalized:
            raise ValueError("StepwiseEM needs probabilities, not a model with normalized=False")
        if memory is not None and real_number("memory", memory, 1e100) < 1:
            raise ValueError(f"memory must be at least 1 step, not {memory}")
        self._first, self._memory, self._threads = model, memory, threads
        self._batch_size = whole_number("batch_size", batch_size, 1)
        rules = read_rules(PARTS, model.emissions, fixed, pseudocount, Setting())
        self._requests = list(rules.fixed), dict(rules.pseudocounts)
        frame = Frame(model.states, model.end)
        self._learned = _Learned(
            MarkovCandidate(model.start, model._moves, model.emissions, frame, rules)
        )
        self._waiting: list[Floats] = []
        self._n_waiting = 0

    @property
    def model(self) -> HMM:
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

    def learn(self, x: Any, *, lengths: Any = None, groups: Any = None) -> None:
        """One update from a batch of whole sequences, which are independent of all others."""
        source = InMemory(*self._first._read(x, lengths, groups, None), self._threads)
        learned = self._prepared(self._learned, source)
        self._learned = self._updated(learned, source, *source.count(learned.candidate))

    def extend(self, chunk: Any) -> None:
        """The next steps of one endless sequence. How it is cut into chunks changes nothing."""
        source = InMemory(*self._first._read(chunk, None, None, None), self._threads)
        if source.sequences.lengths is not None:
            raise ValueError("a chunk continues one sequence: pass many sequences to learn")
        self._first._chain.run(core.SCORE, source.sequences, source.encoded, self._threads)
        rows, size, learned = source.floats(slice(None)), self._batch_size, self._learned
        if self._n_waiting + len(rows) < size:
            self._waiting.append(rows.copy())
            self._n_waiting += len(rows)
            return
        rows = np.concatenate([*self._waiting, rows])
        stop = len(rows) - len(rows) % size
        for first in range(0, stop, size):
            learned = self._followed(learned, rows[first : first + size], source.is_flat)
        self._learned, self._waiting = learned, [rows[stop:].copy()]
        self._n_waiting = len(rows) - stop

    def _followed(self, learned: _Learned, rows: Floats, is_flat: bool) -> _Learned:
        is_led = learned.belief is not None
        if is_led:
            rows = np.concatenate([np.full_like(rows[:1], np.nan), rows])
        values = rows[:, 0] if is_flat else rows
        source = InMemory(Sequences(Table(values)), (values, None), self._threads)
        learned = self._prepared(learned, source)
        now = learned.candidate
        start = now.start if learned.belief is None else learned.belief
        chain, data = Chain(start, now.moves, now.emissions), (source.sequences, source.encoded)
        counts = chain.count(*data, self._threads, None, now.rules.learns_emissions)
        beliefs = np.empty((len(rows), len(start)))
        log_prob = chain.run(core.FILTER, *data, self._threads, beliefs)
        if is_led:
            counts = counts._replace(start=0 * start, occupancy=counts.occupancy - counts.start)
        learned = learned._replace(belief=beliefs[-1].copy())
        return self._updated(learned, source, log_prob, counts, is_led)

    def _prepared(self, learned: _Learned, source: InMemory) -> _Learned:
        """The first batch sets the floors."""
        if learned.n_batches:
            return learned
        now = learned.candidate
        emissions = now.emissions._bound(source.sequences.table)
        floors = emissions._floors(source.spaced_rows(FLOOR_ROWS), True)
        setting = Setting(floors=floors, is_flat=source.is_flat)
        rules = read_rules(PARTS, emissions, *self._requests, setting)
        return _Learned(MarkovCandidate(now.start, now.moves, emissions, now.frame, rules))

    def _updated(
        self, old: _Learned, source: InMemory, log_prob: float, new: Counts, is_led: bool = False
    ) -> _Learned:
        size, now = source.n_rows - is_led, old.candidate
        n_batches, n_steps = old.n_batches + 1, old.n_steps + size
        memory = self._memory or n_steps / n_batches * n_batches**GROWTH
        counts = new if old.counts is None else old.counts.plus(new, exp(-size / memory))
        emissions = now.emissions
        if now.rules.learns_emissions:
            emissions = _damped(now.emissions, counts, now.rules.setting)
            statistics = _carried(counts.statistics, now.emissions, emissions, source)
            counts = counts._replace(statistics=statistics)
        after = now.replaced(emissions, self._chain_updated(now, counts))
        total = old.log_likelihood + log_prob
        return _Learned(after, counts, n_batches, n_steps, total, old.belief)

    def _chain_updated(self, now: MarkovCandidate, counts: Counts) -> Mapping[str, Floats]:
        """The first model counts as one step from each state, so no move is forgotten for good."""
        start, moves = counts.start + self._first.start, counts.moves + self._first._moves.weights
        return now.chain_updated(counts._replace(start=start, moves=moves))


def _damped(old: Emissions, counts: Counts, setting: Setting) -> Emissions:
    """The M-step, cut short for a state that has seen little. The fixed points are the same."""
    new, weights = old._updated(counts.statistics, setting), counts.occupancy.clip(0)
    befores, afters, values = old.parameters, new.parameters, {}
    for name, kind in old._constraints().items():
        before, change = befores[name], afters[name] - befores[name]
        is_tied = isinstance(kind, Shared) and len(kind.first(before)) == 1
        own = weights.sum(keepdims=True) if is_tied else weights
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
