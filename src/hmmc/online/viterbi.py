"""The best path of a stream, as it becomes certain."""

import sys
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc._native.online import REFUSED_AS_IMPOSSIBLE, PathStream
from hmmc.arrays import Array, Floats, state_type, whole_number
from hmmc.data import Encoded, Table
from hmmc.data.table import as_rows
from hmmc.errors import BadObservationError, ImpossibleSequenceError
from hmmc.models.base import Model
from hmmc.online.base import Online
from hmmc.online.pickles import State

# Of a long chunk, this many last rows go step by step, for the best paths to meet in.
TAIL = 256


class OnlineViterbi(PathStream, Online):
    """Returns each state of `model.viterbi` as soon as no later observation can change it.

    Args:
        model: Its end weights apply at `finish`.
        max_lag: The most steps that may stay undecided. Beyond it, the oldest is fixed as the
            best path so far has it. The result is a legal path, but may not be the best.
    """

    def __init__(self, model: Model, max_lag: int | None = None) -> None:
        super().__init__(model)
        self._max_lag = None if max_lag is None else whole_number("max_lag", max_lag, 0)
        if self._max_lag == 0 and self._chain is not model._chain:
            raise ValueError("max_lag must be at least 1 here: a stay is seen to end a step later")
        most = sys.maxsize if self._max_lag is None else min(self._max_lag, sys.maxsize)
        self._open(most, np.dtype(state_type(model.n_states)).itemsize)

    @property
    def max_lag(self) -> int | None:
        """The most steps that may stay undecided, or None for no limit."""
        return self._max_lag

    def extend(self, chunk: Any, inputs: Any = None) -> Array:
        """Like `update` on each step in turn, but if any step is refused, none is taken."""
        read = self._read_chunk(chunk, inputs)
        if read is None:
            return np.empty(0, state_type(self._model.n_states))
        table, inputs = read
        with self._alone():
            with self._placing_errors(table):
                encoded = self._encode_table(table, inputs)
                states = None if self._max_lag is not None else self._decode_in_bulk(encoded)
            return self._decode_in_steps(encoded, table) if states is None else states

    def _decode_in_bulk(self, encoded: Encoded) -> Array | None:
        """Returns None, having only checked the rows, if they must go step by step."""
        values, byte_values = encoded
        head = len(values) - TAIL if len(values) > 4 * TAIL else len(values)
        entry = self._prediction()
        exit = np.zeros_like(entry)
        job = engine.VITERBI, values[:head], byte_values, None, None
        self._chain.native.run(*job, entry=entry, exit=exit)
        if head == len(values):
            return None

        # Where the paths through the tail meet, they fix the state that follows the head.
        tail, probe = as_rows((values[head:], byte_values)), self._on_own_chain()
        probe._restart(-1, 0, exit)
        status, taken, settled = probe._take(tail, False)
        if status:
            raise self._refused(status, head + taken)
        if not len(settled):
            return None
        exit[0] = settled[0]
        path = np.empty(head, state_type(self._chain.n_states))
        self._chain.native.run(*job, states=path, entry=entry, following=exit)

        n_steps, only_first = self.n_steps, np.full((1, self._chain.n_states), -np.inf)
        only_first[0, path[0]] = 0
        earlier = self._take(only_first, True)[2][:-1]
        self._replay(n_steps + len(values), *probe._undecided())
        owners = self._chain.owners
        later = [part if owners is None else owners[part] for part in (path, settled)]
        return np.concatenate([earlier, *later], dtype=earlier.dtype, casting="same_kind")

    def _on_own_chain(self) -> PathStream:
        """A second decoder, which reports the chain's states."""
        probe, chain = PathStream(), self._chain
        probe._attach(chain.native, None, chain.n_states, None, None)
        probe._open(sys.maxsize, 4)
        return probe

    def _decode_in_steps(self, encoded: Encoded, table: Table) -> Array:
        # Without max_lag the rows have been checked, and the undecided steps may be very many.
        is_checked = self._max_lag is None and self.n_undecided > len(table) + TAIL
        before = None if is_checked else (self.n_steps, *self._undecided())
        with self._placing_errors(table):
            try:
                status, taken, states = self._take(as_rows(encoded), False)
                if status:
                    raise self._refused(status, taken)
            except BaseException:
                if before is not None:
                    self._replay(*before)
                raise
        return states

    @staticmethod
    def _refused(status: int, row: int) -> ValueError:
        is_impossible = status == REFUSED_AS_IMPOSSIBLE
        return (ImpossibleSequenceError if is_impossible else BadObservationError)(0, row)

    def finish(self) -> Array:
        """The states that have not been returned. The next update begins a new stream."""
        with self._lock:
            states = self._finish()
        if states is None:
            raise self._impossible(-1)
        return states

    def _impossible(self, row: int) -> ImpossibleSequenceError:
        error = super()._impossible(row)
        if self._max_lag is None:
            return error
        message = f"{error}, at least among those that agree with what max_lag has decided"
        return ImpossibleSequenceError(error.sequence, error.step, message)

    def _replay(self, n_steps: int, last: int, scores: Floats) -> None:
        """Every best path passes through the last decided state, so replaying from there
        finds the same ones."""
        self._restart(last, n_steps - len(scores))
        self._take(scores, True)

    def _arguments(self) -> tuple[Any, ...]:
        return self._model, self._max_lag

    def _state(self) -> State:
        last, scores = self._undecided()
        return {"n_steps": self.n_steps, "last": last, "scores": scores}

    def _resume(self, state: State) -> None:
        self._replay(state["n_steps"], state["last"], state["scores"])
