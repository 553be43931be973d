"""Puts an estimator's request to the EM loop: some parameters given, some held, and priors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hmmc.data import Sequences
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.conjugate import GaussianPrior, Normals, Rates, Shares
from hmmc.fitting.em import EM, Options
from hmmc.fitting.finishing import counts_of, opened
from hmmc.fitting.rules import PREFIX, read_rules
from hmmc.fitting.search import Search, first_run, sample_size
from hmmc.fitting.source import InMemory
from hmmc.fitting.structure import Structure
from hmmc.models.hmm import HMM


class Priors(NamedTuple):
    """None stands for a flat prior."""

    shares: Mapping[str, Shares]  # By part.
    rates: Rates | None = None
    normals: Normals | None = None
    run: int = 1  # How many neighbouring Gaussians share a covariance.


class _SearchAroundGiven(Search):
    most_starts = 8
    kept: dict[str, Any]
    n_sharing: int

    def adjusted(self, start: Candidate) -> Candidate:
        """A mixture's own starts know nothing of ties within a state."""
        name, tied = PREFIX + "covariances", {}
        if self.n_sharing > 1:
            pooled = start.values()[name].mean(axis=1, keepdims=True)
            tied[name] = pooled.repeat(self.n_sharing, axis=1)
        return start.with_values(tied | self.kept)


class Training:
    """`model` has the `given` parts, and rough values for the others. Names are as in `fixed`."""

    def __init__(
        self, sequences: Sequences, model: HMM, given: set[str], fixed: list[str], priors: Priors
    ) -> None:
        self.given, self.priors, self.structure = given, priors, Structure(model)
        self.source = InMemory(sequences, model._chain.encode(sequences), None)
        rules = read_rules(self.structure.parts, model.emissions, fixed, None, self.source.is_flat)
        counts = {k.partition(".")[0]: own.concentration - 1 for k, own in priors.shares.items()}
        prior = priors.rates or (priors.normals and GaussianPrior(priors.normals, priors.run))
        self.origin = Candidate(model, rules.with_priors(counts, prior))

    def from_given(self, options: Options) -> EM[Candidate]:
        """A run that is yet to take its textbook steps."""
        return first_run(self.origin, self.source, options._replace(accelerate=False))

    def from_data(self, options: Options, rng: np.random.Generator) -> EM[Candidate]:
        """The finished run of the best of several starts, each with the given parts."""
        origin, values = self.origin, self.origin.values()
        kept = {name: values[name] for name in values if name in self.given}
        is_anonymous = all(name.startswith(PREFIX) for name in kept)
        self.structure.mask = None if values["transitions"].all() else values["transitions"] > 0
        search = _SearchAroundGiven(self.structure, options, None, rng, is_anonymous, True)
        search.kept, search.n_sharing = kept, self.priors.run
        return search.run(origin, self.source, self.source.sample(sample_size(origin.n_states)))


def opened_model(run: EM[Candidate]) -> HMM:
    """The end of a search, as `hmmc.fit` would give it."""
    return opened(run.candidate, counts_of(run), with_moves=True).model()
