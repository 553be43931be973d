"""Puts an estimator's request to the EM loop: some parameters given, some held, and priors."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from hmmc.arrays import Floats
from hmmc.counts import Counts
from hmmc.data import Sequences
from hmmc.emissions import Emissions, GaussianMixture
from hmmc.emissions.base import Setting
from hmmc.fitting.candidate import PREFIX, Candidate, read_rules
from hmmc.fitting.climb import Climb, Pace
from hmmc.fitting.conjugate import Normals, Rates, Shares
from hmmc.fitting.fitting import TRIAL_ROWS
from hmmc.fitting.race import Field, race
from hmmc.fitting.source import InMemory
from hmmc.fitting.starts import MOST_SEARCHED, Starts
from hmmc.models.hmm import HMM

MOST_STARTS = 8


class Priors(NamedTuple):
    """None stands for a flat prior."""

    shares: Mapping[str, Shares]  # By part.
    rates: Rates | None = None
    normals: Normals | None = None
    run: int = 1  # How many neighbouring Gaussians share a covariance.


class ModeCandidate(Candidate):
    """Climbs to the mode of the posterior."""

    priors: Priors

    def log_prior(self) -> float:
        shares, rates, normals, _ = self.priors
        own: Any = self.emissions
        total = sum(prior.log_density(self.values()[name]) for name, prior in shares.items())
        if rates:
            total += rates.log_density(own.rates)
        if normals:
            total += normals.log_density(getattr(own, "_components", own))
        return total

    def updates(self, counts: Counts) -> Iterator[Self]:
        yield self.updated(counts)

    def updated(self, counts: Counts) -> Self:
        new = self.replaced(self._emissions_after(counts), self.chain_updated(counts))
        if not self.priors.shares:
            return new
        old, free = self.values(), self.constraints()
        return new.with_values(
            {
                name: prior.mode(self._counts_of(name, counts, old[name].shape), old[name])
                for name, prior in self.priors.shares.items()
                if name in free
            }
        )

    def _counts_of(self, name: str, counts: Counts, shape: tuple[int, ...]) -> Floats:
        own: Any = self.emissions
        if name == "emissions.probs":
            return own._counts(counts.statistics)
        if name == "emissions.weights":
            return counts.statistics[0][: own.weights.size].reshape(shape)
        return counts.start if name == "start" else counts.moves.reshape(shape)

    def _emissions_after(self, counts: Counts) -> Emissions:
        _, rates, normals, run = self.priors
        own: Any = self.emissions
        if not self.rules.learns_emissions:
            return own
        setting, (sums,) = self.rules.setting, counts.statistics
        if rates:
            sizes, totals = sums.reshape(*own.rates.shape, 2).transpose(2, 0, 1)
            return own._with(rates=rates.mode(sizes, totals, own.rates))
        if normals and not isinstance(own, GaussianMixture):
            return normals.mode(own, sums, setting)
        new = own._updated(counts.statistics, setting)
        if normals:
            components = normals.mode(own._components, sums[own.weights.size :], setting, run)
            return new._joined(new.weights, components)
        return new


class Training:
    """`model` has the `given` parts, and rough values for the others. Names are as in `fixed`."""

    def __init__(
        self, sequences: Sequences, model: HMM, given: set[str], fixed: list[str], priors: Priors
    ) -> None:
        self.given, emissions, n = given, model.emissions, model.n_states
        encoded = model._chain.encode(sequences)
        self.source = InMemory(sequences, encoded, None, None, None, n)
        self.sample = self.source.sample(max(TRIAL_ROWS, 200 * n))
        self.rows = self.sample.floats(slice(None))
        floors = emissions._floors(self.rows, any(name.endswith("variances") for name in given))
        rules = read_rules(("start", "transitions"), emissions, fixed, None, Setting(floors=floors))
        self.origin = ModeCandidate(model, rules)
        self.origin.priors = priors

    def from_given(self, pace: Pace) -> Climb:
        """A climb that is yet to take its textbook steps."""
        return Climb(self.origin, self.source, pace._replace(accelerate=False))

    def from_data(self, pace: Pace, rng: np.random.Generator) -> Climb:
        """The finished climb of the best of several starts, each with the given parts."""
        origin, n = self.origin, self.source.n_labels
        kept = {name: value for name, value in origin.values().items() if name in self.given}
        starts = Starts(
            origin, self.sample, self.rows, not origin.values()["transitions"].all(), rng
        )

        def tied(start: Candidate) -> dict[str, Floats]:
            """A mixture's own starts know nothing of ties within a state."""
            name, run = PREFIX + "covariances", origin.priors.run
            if run == 1:
                return {}
            return {name: start.values()[name].mean(axis=1, keepdims=True).repeat(run, axis=1)}

        def with_given(field: Field) -> Field:
            return field.mapped(lambda start: start.with_values(tied(start) | kept))

        def challengers(best: Candidate) -> Field:
            return with_given(starts.challengers(best))

        is_searched = 2 < n <= MOST_SEARCHED and all(name.startswith(PREFIX) for name in kept)
        field = with_given(starts.field(None, MOST_STARTS))
        return race(field, self.sample, self.source, pace, challengers if is_searched else None)
