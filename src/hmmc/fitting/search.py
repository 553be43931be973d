"""Finds the best fit: from a template by a search, or from a model by one run.

The search runs on a sample of long data. Its winner then looks over all the rows, and if some are
unlike anything in the sample, they join it for a second search.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from hmmc.arrays import Array
from hmmc.constraints import SIMPLEX
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.em import EM, Options
from hmmc.fitting.floors import floored_by, floored_for_one_state, lowered, with_floors
from hmmc.fitting.multistart import FIRST_ROUND, Rank, Starts, best_run, objective_of
from hmmc.fitting.review import Review, is_held_up
from hmmc.fitting.source import InMemory, Observations
from hmmc.fitting.starts import MOST_SEARCHED, Guesses
from hmmc.fitting.structure import Structure
from hmmc.fitting.symbols import UsedSymbols
from hmmc.fitting.unusual import Surprise, window_starts
from hmmc.fitting.variation import shortened, unbounded
from hmmc.transitions.matrix import Matrix

SAMPLE_ROWS = 32_768  # Starts are compared on about this many rows, or on 200 a state ...
MOST_SAMPLE_ROWS = 2**20  # ... up to this.
FLOOR_ROWS = 1024  # That a given model's floors are first read from.
MOST_LIFTED = 7  # Fresh starts of a variant, beside the best plain HMM.
FLICKER = 8.0  # Nats against a state that is always left at once.

type Run = EM[Candidate]
type Change = Callable[[Candidate], Candidate]


def sample_size(n_states: int) -> int:
    return min(max(SAMPLE_ROWS, 200 * n_states), MOST_SAMPLE_ROWS)


def first_run(origin: Candidate, source: Observations, options: Options) -> Run:
    """A run from a given model, yet to advance. Textbook steps go without a review."""
    origin = floored_by(origin, source.spaced_rows(FLOOR_ROWS), is_given=True)
    if not options.accelerate:
        return EM(origin, source, options)
    review = Review(source, partial(source.sample, sample_size(origin.n_states)))
    run = EM(origin, source, options._replace(review=review))
    review.admit(run)
    return run


def improve(origin: Candidate, source: Observations, options: Options) -> Run:
    run = first_run(origin, source, options).advance()
    return _on_true_floors(run, source, FLOOR_ROWS) if options.accelerate else run


class Search:
    """`is_anonymous` says that nothing but the data tells the states apart.

    With `prefers_stays`, anonymous maxima that are nearly as likely are ranked by how long their
    states last. States that flicker mostly fit noise, and predict new data worse.
    """

    most_starts = 32

    def __init__(
        self,
        structure: Structure,
        options: Options,
        restarts: int | None,
        rng: np.random.Generator,
        is_anonymous: bool,
        prefers_stays: bool = False,
    ) -> None:
        self.structure, self.options, self.restarts, self.rng = structure, options, restarts, rng
        self.is_anonymous = is_anonymous
        self.rank: Rank[Candidate] = (
            _less_flicker if prefers_stays and is_anonymous else objective_of
        )

    def adjusted(self, start: Candidate) -> Candidate:
        """A subclass may change each start."""
        return start

    def run(self, origin: Candidate, source: Observations, sample: InMemory) -> Run:
        """The finished run of the best start. `sample` is the source's own."""
        if source.has_labels:  # A sample could miss the few rows that have one.
            return _on_true_floors(self._best(origin, sample, source), source, sample.n_rows)
        if sample.n_rows == source.n_rows:
            return self._best(origin, sample, sample)
        winners, size = [], sample_size(origin.n_states)
        if not np.isnan(sample.floats()).all():
            winners.append(self._best(origin, sample, sample).candidate)
        extra = _unlike(sample, source, winners[0] if winners else origin)
        if len(extra) or not winners:
            sample = source.sample(size, extra)
            winners.append(self._best(origin, sample, sample).candidate)
            winners[0] = with_floors(winners[0], winners[-1].rules.setting.floors)
        options = self._reviewed(source, sample)
        runs = (EM(winner, source, options).advance(FIRST_ROUND) for winner in winners)
        return _on_true_floors(max(runs, key=objective_of).advance(), source, sample.n_rows)

    def _reviewed(self, source: Observations, sample: InMemory) -> Options:
        return self.options._replace(review=Review(source, lambda: sample))

    def _best(self, origin: Candidate, sample: InMemory, source: Observations) -> Run:
        """From starts that are guessed from `sample`, and run on `source`."""
        rows = sample.floats()
        if np.isnan(rows).all():
            lagged = " or only a lag" if origin.emissions.lags else ""
            raise ValueError(f"every observation is missing{lagged}, so there is nothing to fit")
        if origin.n_states == 1:
            origin = floored_for_one_state(origin, rows, self.rng)
        else:
            origin = floored_by(origin, rows, is_given=False)
        options = self._reviewed(source, sample)
        if source is sample and (symbols := UsedSymbols(origin, sample)):
            origin, narrow = symbols.narrowed()
            found = self._best(origin, narrow, narrow).candidate
            return EM(symbols.widened(found), source, options).advance()
        guesses = Guesses(origin, sample, self.structure.is_ordered, self.rng)
        best = self._among_variants(guesses, source, options)
        tame = self.structure.tamed(sample.sequences.move_inputs)
        if tame is not None and self.restarts != 1:  # Each outlying input makes a local optimum.
            other = self._among_variants(guesses, sample.with_move_inputs(tame), options)
            best = max(best, EM(other.candidate, source, options).advance(), key=objective_of)
        if self.restarts is None:
            best = max([best, *_other_openings(best)], key=self.rank).advance()
        floors = origin.rules.setting.floors
        if best.candidate.rules.setting.floors is not floors:  # It may not need them raised now.
            freed = EM(with_floors(best.candidate, floors), source, options).advance()
            best = max(best, freed, key=self.rank)
        return best

    def _among_variants(self, guesses: Guesses, source: Observations, options: Options) -> Run:
        """A plain HMM's iterations are far cheaper than a variant's, so it searches first."""
        structure, starts = self.structure, guesses.starts(self.restarts, self.most_starts)
        if not structure.lifts:
            return self._challenged(guesses, starts, self.adjusted, source, options)
        if structure.order == 0:
            return self._challenged(guesses, starts, structure.lifted, source, options)
        if starts.size > 1:
            winner = self._challenged(guesses, starts, self.adjusted, source, options).candidate
            others = guesses.starts(min(starts.size, MOST_LIFTED), MOST_LIFTED)
            starts = Starts(chain([winner], others.candidates), others.size + 1)
        starts = starts.mapped(structure.lifted)
        if not structure.has_unbounded_stays:
            return best_run(starts, source, options)
        rough = best_run(starts.mapped(shortened), source, options)
        return EM(unbounded(rough.candidate), source, options).advance()

    def _challenged(
        self,
        guesses: Guesses,
        starts: Starts[Candidate],
        change: Change,
        source: Observations,
        options: Options,
    ) -> Run:
        def rivals(best: Candidate, is_agreed: bool) -> Starts[Candidate]:
            return guesses.rivals(best, is_agreed).mapped(change)

        has_rivals = self.is_anonymous and self.restarts != 1
        has_rivals &= 1 < guesses.n_states <= MOST_SEARCHED
        return best_run(
            starts.mapped(change), source, options, rivals if has_rivals else None, self.rank
        )


def _less_flicker(run: Run) -> float:
    moves = run.candidate.transitions
    leaving = float(moves._leaving_rates().sum()) if type(moves) is Matrix else 0.0
    return run.objective - FLICKER * run.source.unit * leaving


def _unlike(sample: InMemory, source: Observations, candidate: Candidate) -> Array:
    """The windows of the source that surprise a candidate as none of the sample's do."""
    surprise = _surprise(candidate, sample)
    starts = window_starts(sample.sequences.bounds, 0, sample.n_rows)
    return source.extreme_windows(surprise).beyond(np.add.reduceat(surprise.of_sample, starts))


def _surprise(candidate: Candidate, sample: InMemory) -> Surprise:
    family = candidate.emissions
    return Surprise(family, family.n_states or candidate.n_states, sample.floats(), sample.is_flat)


def _on_true_floors(run: Run, source: Observations, n_seen: int) -> Run:
    """Floors come from `n_seen` rows. A state that rests on one may be quieter than they show."""
    may_go_on = run.converged and len(run.history) < run.options.max_iter
    if may_go_on and n_seen < source.n_counted and is_held_up(run):
        best, size = run.candidate, sample_size(run.candidate.n_states)
        extremes = source.extreme_windows(_surprise(best, source.sample(size)))
        floors = best.emissions._floors(source.sample(size, extremes.firsts).floats(), False)
        run.offer(lowered(best, floors).updated(run.point.statistics))
    return run.advance()


def _other_openings(best: Run) -> list[Run]:
    """A start that is sure of one state, as a lone sequence's is, has an optimum for each."""
    found = best.candidate
    if "start" not in found.constraints() or found.n_states > MOST_SEARCHED:
        return []
    start = found.values()["start"]
    others = np.flatnonzero((start > 0) & (start < 0.01) & (start.max() > 0.99)).tolist()
    openings = (SIMPLEX.estimate(np.eye(1, len(start), k)[0], start, 1e-6) for k in others)
    runs = (EM(found.with_values({"start": own}), best.source, best.options) for own in openings)
    return [run.advance(FIRST_ROUND) for run in runs]
