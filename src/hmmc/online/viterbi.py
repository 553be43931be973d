"""The best path of a stream, as it becomes certain."""

import sys
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc._native.online import PathStream
from hmmc.arrays import Array, Floats, state_type, whole_number
from hmmc.errors import ImpossibleSequenceError
from hmmc.models.base import Model
from hmmc.online.base import Online
from hmmc.online.pickles import State
from hmmc.online.steps import Steps
from hmmc.saving.binary import Unpacker, require_sound

# Of a long chunk, this many last rows go step by step, for the best paths to meet in.
TAIL = 256


class OnlineViterbi(PathStream, Online):
    """Returns each state of `model.viterbi` as soon as no later observation can change it.

    Args:
        model: Its end weights apply at `finish`.
        max_lag: The most steps that may stay undecided. Beyond it, the oldest is fixed as the
            best path so far has it. The result is a legal path, but may not be the best.
    """

    _content = "OnlineViterbi"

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
        with self._alone():
            steps, kind = self._steps(read.table, read.inputs), self._chain.table
            if self._max_lag is not None or (kind is not None and kind._is_evaluated):
                return self._decode_in_steps(steps, False)
            states = self._decode_in_bulk(steps)
            return self._decode_in_steps(steps, True) if states is None else states

    def _decode_in_bulk(self, steps: Steps) -> Array | None:
        """Returns None, having only checked the rows, if they must go step by step."""
        n_rows, entry = len(steps.table), self._entry(steps)
        if n_rows <= 4 * TAIL:
            # With an exit no end weights apply. Its move, which is not used, repeats the last.
            if (moves := steps.move_inputs) is not None:
                if n_rows == 1:
                    return self._decode_in_steps(steps, True)
                steps = steps._replace(move_inputs=np.vstack([moves, moves[-1:]]))
            self._run(engine.VITERBI, steps, 0, n_rows, entry=entry, exit=np.zeros_like(entry))
            return None
        head, exit = n_rows - TAIL, np.zeros_like(entry)
        self._run(engine.VITERBI, steps, 0, head, entry=entry, exit=exit)

        # Where the paths through the tail meet, they fix the state that follows the head.
        probe = self._on_own_chain()
        probe._restart(-1, 0, exit)
        status, taken, settled = probe._take(steps.rows(head, n_rows), False)
        if status:
            raise self._refusal_in(status, steps, head + taken)
        if not len(settled):
            return None
        exit[0] = settled[0]
        path = np.empty(head, state_type(self._chain.n_states))
        self._run(engine.VITERBI, steps, 0, head, states=path, entry=entry, following=exit)

        only_first = np.where(np.arange(self._chain.n_states) == path[0], 0.0, -np.inf)
        n_steps = self.n_steps
        earlier = self._take(np.append(steps.move_into(0), only_first)[None], True)[2][:-1]
        self._replay(n_steps + n_rows, *probe._undecided())
        owners = self._chain.owners
        later = [part if owners is None else owners[part] for part in (path, settled)]
        return np.concatenate([earlier, *later], dtype=earlier.dtype, casting="same_kind")

    def _on_own_chain(self) -> PathStream:
        """A second decoder, which reports the chain's states."""
        probe, chain = PathStream(), self._chain
        probe._attach(chain.native, None, chain.n_states, None, None)
        probe._open(sys.maxsize, 4)
        return probe

    def _decode_in_steps(self, steps: Steps, are_checked: bool) -> Array:
        # The undecided steps may be very many, so they are copied only if they may be needed.
        is_safe = are_checked and self.n_undecided > len(steps.table) + TAIL
        before = None if is_safe else (self.n_steps, *self._undecided())
        found, status, row = [], 0, 0
        try:
            for start, stop in steps.blocks(len(steps.table)):
                status, taken, states = self._take(steps.rows(start, stop), False)
                found.append(states)
                row = start + taken
                if status:
                    break
        finally:
            if row < len(steps.table) and before is not None:
                self._replay(*before)
        if status:
            raise self._refusal_in(status, steps, row)
        return np.concatenate(found)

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
        require_sound(not self._take(scores, True)[0])

    def _arguments(self) -> tuple[Any, ...]:
        return self._model, self._max_lag

    def _state(self) -> State:
        last, scores = self._undecided()
        return {"n_steps": self.n_steps, "last": last, "scores": scores}

    def _resume(self, state: State) -> None:
        self._replay(state["n_steps"], state["last"], state["scores"])

    def _stored(self, state: State) -> list[Array | bytes]:
        most = -1 if self._max_lag is None else min(self._max_lag, 2**63 - 1)
        return [np.array([most, state["n_steps"], state["last"]], np.int64), state["scores"]]

    @classmethod
    def _from_stored(cls, model: Model, arrays: Unpacker) -> tuple[Online, State]:
        most, n_steps, last = arrays.take(np.int64, 3).tolist()
        stream = cls(model, None if most == -1 else most)
        n = stream._chain.n_states
        scores = arrays.take(np.float64, -1, stream._chain.native.n_inputs + n)
        require_sound(-1 <= last < n and len(scores) <= n_steps and (scores[:, -n:] < np.inf).all())
        require_sound((last < 0) == (len(scores) == n_steps))
        return stream, {"n_steps": n_steps, "last": last, "scores": scores}
