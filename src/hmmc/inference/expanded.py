"""A chain with several states for each of the user's, whose results are folded back to those."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, state_type
from hmmc.data import BadRowError, Encoded, Sequences
from hmmc.errors import BadObservationError
from hmmc.inference.chain import Chain
from hmmc.transitions import Moves

MOST_STATES, MOST_MOVES = 2**22, 2**26


class ExpandedChain(Chain):
    """`probs` and `states` are in the owners' states; counts and beliefs are in the chain's."""

    owners: Array

    def lifted(self, states: Array, steps: Array) -> Array:
        """The decoder's one path for a path of owners. `steps` count from each sequence's start."""
        raise NotImplementedError

    def folded(self, probs: Floats) -> Floats:
        order = np.argsort(self.owners, kind="stable")
        firsts = np.searchsorted(self.owners[order], np.arange(self.n_own))
        return np.add.reduceat(probs[..., order], firsts, axis=-1)

    def run(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        probs: Array | None = None,
        states: Array | None = None,
        by_column: bool = False,
    ) -> Any:
        job = algorithm, sequences, encoded, threads
        if states is None:
            if probs is None or by_column or self.columns is self.owners:
                return super().run(*job, probs, None, probs is not None)
            for rows, part in self._folded_chunks(*job):
                probs[rows] = part
            return super().run(engine.SCORE, *job[1:])
        if algorithm == engine.SCORE_PATH:
            bounds = sequences.bounds
            steps = np.arange(len(states)) - np.repeat(bounds[:-1], np.diff(bounds))
            return Chain.run(self.decoder, *job, None, self.lifted(states, steps).astype(np.int32))
        if algorithm == engine.VITERBI:
            path = np.empty(len(states), state_type(self.n_states))
            log_prob = Chain.run(self.decoder, *job, None, path)
            states[:] = self.owners.astype(states.dtype)[path]
            return log_prob
        probs = np.empty((len(states), self.n_own)) if probs is None else probs
        log_prob = self.run(*job, probs)
        states[:] = probs.argmax(axis=1)
        return log_prob

    def run_whole(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        **job: Any,
    ) -> None:
        states = job["states"]
        paths = job["states"] = np.zeros(states.shape, state_type(self.n_states))
        chain = self.decoder if algorithm == engine.BEST_PATHS else self
        Chain.run_whole(chain, algorithm, sequences, encoded, threads, **job)
        states[...] = self.owners.astype(states.dtype)[paths]

    def posterior_chunks(
        self, sequences: Sequences, threads: int | None, size: int, by_column: bool
    ) -> Iterator[Floats]:
        if by_column or self.columns is self.owners:
            return super().posterior_chunks(sequences, threads, size, True)
        parts = self._folded_chunks(engine.SMOOTH, sequences, self.encode(sequences), threads, size)
        return (probs for _, probs in parts)

    def _folded_chunks(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        size: int = 1024,
    ) -> Iterator[tuple[slice, Floats]]:
        """For owners that share columns of scores, which the kernels cannot tell apart."""
        chunks = self.chunks(algorithm, sequences, encoded, threads, min(size, 1024))
        try:
            for chunk in chunks:
                probs = np.empty((chunk.rows.stop - chunk.rows.start, self.n_states))
                chunks.run(chunk, probs=probs)
                yield chunk.rows, self.folded(probs)
        except (BadObservationError, BadRowError) as error:
            raise self._refusal(error, sequences) from None


def require_room(what: str, n_states: int, n_moves: int) -> None:
    if n_states > MOST_STATES or n_moves > MOST_MOVES:
        raise ValueError(
            f"{what} would take {n_states:,} joint states and {n_moves:,} moves, but the limits "
            f"are {MOST_STATES:,} and {MOST_MOVES:,}"
        )


def listed_moves(n_states: int, sources: Array, targets: Array, weights: Floats) -> Moves:
    """From moves that are sorted by source, and then by target."""
    row_starts = np.searchsorted(sources, np.arange(n_states + 1)).astype(np.int64)
    return Moves(n_states, weights, row_starts, targets.astype(np.int32), _as_it_is)


def _as_it_is(matrix: Any) -> Any:
    return matrix
