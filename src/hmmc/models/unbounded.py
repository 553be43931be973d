"""Stays without a bound, exactly: each call runs on a chain with as many ages as its data needs.

At its oldest age such a chain gives every longer stay at least its true weight. So if a result
puts no weight there, the true model has none there either, and the two agree.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Array, Floats, whole_number
from hmmc.data import Encoded, Sequences, Table
from hmmc.emissions import Emissions
from hmmc.errors import ImpossibleSequenceError
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.chunks import Chunks
from hmmc.inference.expanded import MOST_STATES
from hmmc.models.ages import AgeChain, absorbing_states, split_moves
from hmmc.models.durations import MOST_AGES, RAREST, DurationFamily
from hmmc.transitions import Moves

NEGLIGIBLE = 1e-14  # A probability, or an expected count.
UNUSUAL = 1e-18  # The first chain to try holds all but this share of stays.
CHUNK_PROBS = 2**18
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


class GrowingCounts(Counts):
    """Older ages come later in every array, so counts with fewer of them are padded to add."""

    def plus(self, other: Counts, keep: float = 1.0) -> Counts:
        return GrowingCounts(*Counts.plus(_padded(self, other), _padded(other, self), keep))


def _padded(counts: Counts, like: Counts) -> Counts:
    pairs = zip(counts[:3], like[:3], strict=True)
    start, moves, occupancy = (np.pad(a, (0, max(len(b) - len(a), 0))) for a, b in pairs)
    return counts._replace(start=start, moves=moves, occupancy=occupancy)


class UnboundedChain(AgeChain):
    """Itself the first chain to try. Its counts have as many ages as were needed."""

    def __init__(
        self,
        start: Floats,
        changes: Moves,
        family: DurationFamily,
        emissions: Emissions,
        end: Floats | None,
    ) -> None:
        self.family, self.most = family, min(MOST_AGES, MOST_STATES // len(start) - 1)
        ample = family._ages_for(UNUSUAL, ~absorbing_states(changes))
        self.usual, self.is_ample = min(ample, self.most), ample <= self.most
        super().__init__(start, changes, family._bounding(self.usual), emissions, end)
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
            hazards = self.hazards if n_ages == self.usual else self.family._bounding(n_ages)
            chain = AgeChain(self.first, self.changes, hazards, self.emissions, self.last)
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
        ends, goes_on = split_moves(self.changes, counts)[1]
        if (ends + goes_on)[self.is_left, -1].sum() > NEGLIGIBLE:
            older, arrivals = goes_on[self.is_left][:, [-1, -2]].sum(axis=0)
            if older > self.most * arrivals:
                self.refuse_long_stays()
            return False
        floored = (ends * (chain.hazards.ends == RAREST)).sum(axis=1)
        if floored.sum() > NEGLIGIBLE:
            raise _too_short(int(floored.argmax()))
        return True

    def _longest(self, stays: Stays) -> int:
        longest = int(stays.lengths[self.is_left[stays.states]].max(initial=0))
        return longest if longest < self.most else self.refuse_long_stays()

    def _holds_path(self, chain: AgeChain, stays: Stays) -> bool:
        if self._longest(stays) >= len(chain.next_age):
            return False
        if (is_floored := _floored(chain, stays)).any():
            raise _too_short(int(stays.states[is_floored.argmax()]))
        return True

    def _is_beyond_doubt(self, chain: AgeChain, sequences: Sequences) -> bool:
        is_reached = np.diff(sequences.bounds).max() >= len(chain.next_age)
        return not (is_reached or (chain.hazards.ends == RAREST).any())

    def _covering(
        self, algorithm: int, sequences: Sequences, encoded: Encoded, threads: int | None
    ) -> AgeChain:
        """The first chain on which sums over paths are exact, for whole sequences or as they go."""
        job, is_causal = (sequences, encoded, threads), algorithm in (engine.FILTER, engine.PREDICT)
        for chain in self._ladder(sequences):
            if self._is_beyond_doubt(chain, sequences):
                break
            tried = chain
            if is_causal and self.last is not None:
                tried = AgeChain(self.first, self.changes, chain.hazards, self.emissions, None)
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
        chunks = chain.chunks(engine.FILTER, *job, 1 + CHUNK_PROBS // chain.n_states)
        for chunk in chunks:
            probs = np.empty((chunk.rows.stop - chunk.rows.start, chain.n_states))
            chunks.run(chunk, probs=probs)
            if (probs[:, -self.n_own :] @ self.is_left).max() > NEGLIGIBLE:
                return True
        return False

    def for_forecast(
        self, sequences: Sequences, encoded: Encoded, threads: int | None, horizon: int
    ) -> Chain:
        chain = self._covering(engine.FILTER, sequences, encoded, threads)
        ahead = min(whole_number("horizon", horizon, 1), self.usual)
        return self.with_ages(min(len(chain.next_age), int(sequences.bounds[-1]) + 1) + ahead)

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
    ) -> Counts:
        job = sequences, encoded, threads, weights, statistics
        tries = ((chain, chain.count(*job)) for chain in self._ladder(sequences))
        return GrowingCounts(*next(own for chain, own in tries if self._holds(chain, own)))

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
        if states is None or algorithm == engine.SMOOTH:
            return self._covering(*job).run(*job, probs, states, by_column)
        if algorithm == engine.SCORE_PATH:
            return self._scored(job, states)
        for chain in self._ladder(sequences):
            log_prob = chain.run(*job, None, states)
            if self._holds_path(chain, Stays.of(states, sequences.bounds)):
                return log_prob

    def _scored(self, job: tuple[int, Sequences, Encoded, int | None], path: Array) -> Any:
        sequences = job[1]
        stays = Stays.of(path, sequences.bounds)
        longest = self._longest(stays)
        chain = next(own for own in self._ladder(sequences) if len(own.next_age) > longest)
        log_probs = chain.run(*job, None, path)
        if (rare := _floored(chain, stays)).any():
            logs = self.family._log_hazards(self.family._values, len(chain.next_age)).ends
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
        **job: Any,
    ) -> None:
        data, bounds = (algorithm, sequences, encoded, threads), sequences.bounds
        if algorithm != engine.BEST_PATHS:
            return self._covering(*data).run_whole(*data, **job)
        for chain in self._ladder(sequences):
            chain.run_whole(*data, **job)
            ranks = zip(job["states"], job["path_log_probs"] > -np.inf, strict=True)
            found = ((Stays.of(path, bounds), is_real) for path, is_real in ranks)
            real = (Stays(*(own[is_real[s.sequences]] for own in s)) for s, is_real in found)
            if all(self._holds_path(chain, stays) for stays in real):
                return None

    def chunks(
        self,
        algorithm: int,
        sequences: Sequences,
        encoded: Encoded,
        threads: int | None,
        size: int | None = None,
    ) -> Chunks:
        """Only for results by column, whose width does not depend on the ages."""
        job = algorithm, sequences, encoded, threads
        return self._covering(*job).chunks(*job, size)

    def posterior_chunks(
        self, sequences: Sequences, threads: int | None, size: int, by_column: bool
    ) -> Iterator[Floats]:
        chain = self._covering(engine.SMOOTH, sequences, self.encode(sequences), threads)
        return chain.posterior_chunks(sequences, threads, size, by_column)


def _only(is_kept: Array, sequences: Sequences, encoded: Encoded) -> tuple[Sequences, Encoded]:
    lengths = np.diff(sequences.bounds)
    values = encoded[0][is_kept.repeat(lengths)]
    kept = Sequences(Table(values))
    kept.lengths = lengths[is_kept]
    return kept, (values, encoded[1])


def _floored(chain: AgeChain, stays: Stays) -> Array:
    """Which stays end at an age whose true hazard is less than the chain's."""
    ages = np.minimum(stays.lengths, len(chain.next_age)) - 1
    return np.asarray(stays.has_ended & (chain.hazards.ends[stays.states, ages] == RAREST))


def _too_short(state: int) -> ValueError:
    return ValueError(
        f"the data needs a stay in state {state} so short that its probability is below "
        f"{RAREST:g}, which is beyond the limit for exact durations. {APPROXIMATE}"
    )
