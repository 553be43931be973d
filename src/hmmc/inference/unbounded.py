"""Stays without a bound, exactly: each call runs on a chain with as many ages as its data needs.

At its oldest age such a chain gives every longer stay at least its true weight. So if a result
puts no weight there, the true model has none there either, and the two agree.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, whole_number
from hmmc.counts import Counts
from hmmc.data import Encoded, Sequences
from hmmc.emissions import Emissions
from hmmc.errors import ImpossibleSequenceError
from hmmc.inference.chain import JOINT, Chain, Free, some_rows
from hmmc.inference.labels import Labels, labelled
from hmmc.inference.long_stays import LongStays
from hmmc.transitions.durations import RAREST
from hmmc.transitions.semi_markov import Ages, UnboundedAges, split_moves

NEGLIGIBLE = 1e-14  # A probability, or an expected count.
APPROXIMATE = "Give the durations exact_to=, which approximates such stays"


class Stays(NamedTuple):
    """The runs of equal states in a path."""

    states: Array
    lengths: Array
    sequences: Array
    has_ended: Array

    @classmethod
    def of(cls, path: Array, bounds: Array) -> Stays:
        is_first = np.append(True, path[1:] != path[:-1])
        is_first[bounds[:-1]] = True
        firsts = np.flatnonzero(is_first)
        stops, sequences = np.append(firsts[1:], len(path)), bounds.searchsorted(firsts, "right")
        return cls(path[firsts], stops - firsts, sequences - 1, stops < bounds[sequences])


class AgeChain(Chain):
    joint: Ages


class UnboundedChain(AgeChain):
    """Itself the first chain to try. Its counts have as many ages as were needed."""

    joint: UnboundedAges

    def __init__(self, joint: UnboundedAges, emissions: Emissions) -> None:
        super().__init__(joint, emissions)
        self.family, self.most, self.usual = joint.family, joint.most, joint.n_ages
        self.is_left = joint.is_left
        self.built: dict[int, AgeChain] = {}

    def refuse_long_stays(self) -> NoReturn:
        raise ValueError(
            f"stays of {self.most:,} steps or more matter here, which is beyond the limit for "
            f"exact durations. {APPROXIMATE}"
        )

    def with_ages(self, n_ages: int) -> AgeChain:
        if n_ages > self.most:
            self.refuse_long_stays()
        if (chain := self.built.get(n_ages)) is None:
            joint: Ages = self.joint
            if n_ages != self.usual:
                joint = Ages(joint.changes, self.family._bounding(n_ages))
            chain = AgeChain(joint, self.emissions)
            self.built = dict([*self.built.items(), (n_ages, chain)][-4:])
        return chain

    def _ladder(self, sequences: Sequences) -> Iterator[AgeChain]:
        """Ever more ages, until no stay in the data can reach the oldest."""
        enough = 2 ** int(np.diff(sequences.bounds).max()).bit_length()
        n_ages = min(self.usual, enough)
        while True:
            yield self.with_ages(n_ages)
            n_ages = min(2 * n_ages, enough, self.most) if n_ages < self.most else n_ages + 1

    def _holds(self, chain: AgeChain, counts: Counts) -> bool:
        ends, goes_on = split_moves(self.joint.changes.moves, counts)[1]
        if (ends + goes_on)[self.is_left, -1].sum() > NEGLIGIBLE:
            older, arrivals = goes_on[self.is_left][:, [-1, -2]].sum(axis=0)
            if older > self.most * arrivals:
                self.refuse_long_stays()
            return False
        floored = (ends * (chain.joint.hazards.ends == RAREST)).sum(axis=1)
        if floored.sum() > NEGLIGIBLE:
            raise _too_short(int(floored.argmax()))
        return True

    def _longest(self, stays: Stays) -> int:
        longest = int(stays.lengths[self.is_left[stays.states]].max(initial=0))
        return longest if longest < self.most else self.refuse_long_stays()

    def _holds_path(self, chain: AgeChain, stays: Stays) -> bool:
        if self._longest(stays) >= chain.joint.n_ages:
            return False
        if (is_floored := _floored(chain, stays)).any():
            raise _too_short(int(stays.states[is_floored.argmax()]))
        return True

    def _is_beyond_doubt(self, chain: AgeChain, sequences: Sequences) -> bool:
        is_reached = np.diff(sequences.bounds).max() >= chain.joint.n_ages
        return not (is_reached or (chain.joint.hazards.ends == RAREST).any())

    def _covering(
        self, algorithm: int, sequences: Sequences, encoded: Encoded, threads: int | None
    ) -> AgeChain:
        """The first chain on which sums over paths are exact, for whole sequences or as they go."""
        job, is_causal = (sequences, encoded, threads), algorithm in (engine.FILTER, engine.PREDICT)
        for chain in self._ladder(sequences):
            if self._is_beyond_doubt(chain, sequences):
                break
            tried = chain.continued_from(None) if is_causal and self.end is not None else chain
            try:
                counts = tried.count(*job)
            except ImpossibleSequenceError:
                if algorithm != engine.SCORE:
                    raise
                is_possible = np.isfinite(np.atleast_1d(chain.run(engine.SCORE, *job)))
                if is_possible.any():
                    return self._covering(
                        algorithm, *_only(is_possible, sequences, encoded), threads
                    )
                break
            if self._holds(chain, counts) and not (is_causal and self._is_ever_oldest(chain, job)):
                break
        return chain

    def _is_ever_oldest(self, chain: AgeChain, job: tuple[Sequences, Encoded, int | None]) -> bool:
        found = chain.in_chunks(engine.FILTER, *job, JOINT)
        return any((own[:, -self.n_own :] @ self.is_left).max() > NEGLIGIBLE for _, own in found)

    def for_forecast(
        self, sequences: Sequences, encoded: Encoded, threads: int | None, horizon: int
    ) -> Chain:
        chain = self._covering(engine.FILTER, sequences, encoded, threads)
        ahead = min(whole_number("horizon", horizon, 1), self.usual)
        return self.with_ages(min(chain.joint.n_ages, int(sequences.bounds[-1]) + 1) + ahead)

    def for_streams(self, who: str) -> Chain:
        raise ValueError(
            f"{who} holds a fixed number of ages, but these stays have no bound. Give it "
            "model.bounded(), which is the same model up to stays that are too rare to matter"
        )

    def count(
        self,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        weights: Floats | None = None,
        statistics: bool = False,
        labels: Labels | None = None,
        free: Free | None = None,
    ) -> Counts:
        job = sequences, encoded, threads, weights, statistics, labels, free
        tries = ((chain, chain.count(*job)) for chain in self._ladder(sequences))
        return next(own for chain, own in tries if self._holds(chain, own))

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
        known = sequences.known
        if algorithm == engine.SCORE and known is not None and known.path is not None:
            algorithm, sequences, states = engine.SCORE_PATH, labelled(sequences, None), known.path
        job = algorithm, sequences, encoded, threads
        if states is None or algorithm == engine.SMOOTH:
            return self._covering(*job).run(*job, probs, states, by_column)
        if algorithm == engine.SCORE_PATH:
            return self._scored(job, states)
        for chain in self._ladder(sequences):
            log_prob = chain.run(*job, None, states)
            stays = Stays.of(states, sequences.bounds)
            is_open = self.is_left[stays.states] & (stays.lengths >= chain.joint.n_ages)
            is_open |= _floored(chain, stays)
            if is_open.any() and self.joint.is_exact:
                log_probs, which = np.atleast_1d(log_prob), np.unique(stays.sequences[is_open])
                log_probs[which] = self._decoded_by_stays(sequences, encoded, which, states)
                return float(log_probs[0]) if sequences.lengths is None else log_probs
            if self._holds_path(chain, stays):
                return log_prob

    def _decoded_by_stays(
        self, sequences: Sequences, encoded: Encoded, which: Array, path: Array
    ) -> list[float]:
        """Decodes those sequences again, and returns their log probabilities."""
        bounds, inputs = sequences.bounds, sequences.move_inputs
        decoder, found = LongStays(self.joint, int(np.diff(bounds)[which].max())), []
        for rows in map(slice, bounds[which], bounds[which + 1], strict=True):
            scores = self.own_scores(encoded, rows)
            if sequences.known is not None:
                scores[~sequences.known.rows(rows).allowed()] = -np.inf
            found.append(
                decoder.decode(scores, None if inputs is None else inputs[rows], path[rows])
            )
        return found

    def _scored(self, job: tuple[int, Sequences, Encoded, int | None], path: Array) -> Any:
        sequences = job[1]
        stays = Stays.of(path, sequences.bounds)
        longest = self._longest(stays)
        chain = next(own for own in self._ladder(sequences) if own.joint.n_ages > longest)
        log_probs = chain.run(*job, None, path)
        if (rare := _floored(chain, stays)).any():
            logs = self.family._log_hazards(self.family._values, chain.joint.n_ages).ends
            short = logs[stays.states[rare], stays.lengths[rare] - 1] - np.log(RAREST)
            sums = np.bincount(stays.sequences[rare], short, np.size(log_probs))
            log_probs += float(sums[0]) if sequences.lengths is None else sums
        return log_probs

    def run_whole(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        states: Array,
        **job: Any,
    ) -> None:
        data, bounds = (algorithm, sequences, encoded, threads), sequences.bounds
        if algorithm != engine.BEST_PATHS:
            return self._covering(*data).run_whole(*data, states, **job)
        for chain in self._ladder(sequences):
            chain.run_whole(*data, states, **job)
            ranks = zip(states, job["path_log_probs"] > -np.inf, strict=True)
            found = ((Stays.of(path, bounds), is_real) for path, is_real in ranks)
            real = (Stays(*(own[is_real[s.sequences]] for own in s)) for s, is_real in found)
            if all(self._holds_path(chain, stays) for stays in real):
                return None

    def in_chunks(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        of: str,
        size: int | None = None,
    ) -> Iterator[tuple[slice, Floats]]:
        """Not of the joint states, whose number depends on the data."""
        job = algorithm, sequences, encoded, threads
        return self._covering(*job).in_chunks(*job, of, size)


def _only(is_kept: Array, sequences: Sequences, encoded: Encoded) -> tuple[Sequences, Encoded]:
    lengths = np.diff(sequences.bounds)
    return some_rows(sequences, encoded, is_kept.repeat(lengths), lengths[is_kept])


def _floored(chain: AgeChain, stays: Stays) -> Array:
    """Which stays end at an age whose true hazard is less than the chain's."""
    ages = np.minimum(stays.lengths, chain.joint.n_ages) - 1
    return np.asarray(stays.has_ended & (chain.joint.hazards.ends[stays.states, ages] == RAREST))


def _too_short(state: int) -> ValueError:
    return ValueError(
        f"the data needs a stay in state {state} so short that its probability is below "
        f"{RAREST:g}, which is beyond the limit for exact durations. {APPROXIMATE}"
    )
