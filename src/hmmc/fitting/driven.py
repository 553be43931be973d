"""An HMM with `LogitTransitions` as a candidate."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.constraints import REAL, SIMPLEX, Constraint, Entries
from hmmc.data.inputs import Inputs, require_inputs
from hmmc.emissions import Emissions
from hmmc.fitting.candidate import Candidate, Rules
from hmmc.fitting.markov import Frame, MarkovCandidate
from hmmc.fitting.source import InMemory
from hmmc.inference.chain import Chain, Counts
from hmmc.inference.logit_sums import Units, newton_steps
from hmmc.inference.pairs import PairChain
from hmmc.models.hmm import HMM
from hmmc.transitions import Moves
from hmmc.transitions.logit import LogitTransitions, require_size

LOGIT_PARTS = ("transitions.intercepts", "transitions.coefficients")
WILD, TAME = 30.0, 8.0  # Inputs that reach so many scales are also raced clipped to so many.


class DrivenCandidate(Candidate):
    def __init__(
        self,
        start: Floats,
        logit: LogitTransitions,
        emissions: Emissions,
        frame: Frame,
        rules: Rules,
        units: Units,
    ) -> None:
        self.start, self.logit, self.emissions = start, logit, emissions
        self.frame, self.rules, self.units = frame, rules, units
        self.free = np.isfinite(logit.intercepts)
        states = np.arange(len(start))
        self.free[states, np.where(self.free.diagonal(), states, self.free.argmax(axis=1))] = False

    def chain(self, emissions: Emissions) -> Chain:
        units = None if self.chain_constraints().keys() <= {"start"} else self.units
        return PairChain(self.start, self.logit, emissions, self.frame.end, units)

    def model(self) -> HMM:
        frame = self.frame
        return HMM(self.start, self.logit, self.emissions, states=frame.states, end=frame.end)

    def reordered(self, order: Array) -> Self:
        new = self.model().reorder(order)
        frame = self.frame._replace(states=new.states, end=new.end)
        return type(self)(new.start, new.transitions, new.emissions, frame, self.rules, self.units)

    def chain_values(self) -> dict[str, Floats]:
        values = self.logit.intercepts, self.logit.coefficients
        return {"start": self.start, **dict(zip(LOGIT_PARTS, values, strict=True))}

    def chain_constraints(self) -> dict[str, Constraint]:
        kinds = {"start": SIMPLEX, **dict.fromkeys(LOGIT_PARTS, Entries(REAL, self.free))}
        fixed = self.rules.fixed
        return {k: kind for k, kind in kinds.items() if not {k, k.partition(".")[0]} & fixed}

    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        *_, safest = self._chain_updates(counts)
        return safest

    def updates(self, counts: Counts) -> Iterator[Self]:
        emissions = self.updated_emissions(counts)
        return (self.replaced(emissions, parts) for parts in self._chain_updates(counts))

    def _chain_updates(self, counts: Counts) -> Iterator[dict[str, Floats]]:
        names, old, n = self.chain_constraints(), self.logit._rows, len(self.start)
        terms = np.array([name in names for name in LOGIT_PARTS]).repeat([1, old.shape[2] - 1])
        totals, sums = counts.moves[: n * n].reshape(n, n).sum(axis=1), counts.moves[n * n :]
        free = self.free[..., None] & terms
        extra = self.rules.pseudocounts.get("start", 0.0)
        for step in newton_steps(sums, totals, free, self.units) if free.any() else [0.0]:
            rows = old + step
            found = {
                "start": SIMPLEX.estimate(counts.start, self.start, extra),
                LOGIT_PARTS[0]: rows[..., 0],
                LOGIT_PARTS[1]: rows[..., 1:].reshape(self.logit.coefficients.shape),
            }
            yield {name: found[name] for name in names}

    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        own = {name.partition(".")[2]: parts[name] for name in LOGIT_PARTS if name in parts}
        logit, start = self.logit.replace(**own), parts.get("start", self.start)
        return type(self)(start, logit, emissions, self.frame, self.rules, self.units)

    def tamed(self, sample: InMemory) -> InMemory | None:
        """The sample with its inputs clipped, if they have outliers: each makes a local optimum."""
        centres, scales, reaches = self.units
        if reaches.max() <= WILD:
            return None
        rows = sample.floats(slice(None)).copy()
        inputs = rows[:, : len(scales)]
        inputs.clip(centres - TAME * scales, centres + TAME * scales, out=inputs)
        return sample.with_rows(rows)

    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: np.random.Generator
    ) -> Self:
        """The start of a plain HMM, with no slopes."""
        n = len(self.start)
        even = Moves(n, np.full(n * n, 1 / n))
        plain = MarkovCandidate(self.start, even, emissions, self.frame, self.rules)
        plain = plain.following(states, bounds, emissions, rng)
        logs = np.log(plain.moves.weights).reshape(n, n)
        parts = {"start": plain.start, LOGIT_PARTS[0]: logs - logs.diagonal()[:, None]}
        is_rough = self.logit.coefficients.any() or np.isinf(self.logit.intercepts).any()
        if is_rough or self.logit.intercepts.any() or LOGIT_PARTS[0] in self.rules.fixed:
            del parts[LOGIT_PARTS[0]]  # The user's own are a better start.
        return self.replaced(emissions, parts)


def bound_logit(logit: Any, n_states: int, inputs: Inputs | None) -> LogitTransitions:
    """A template becomes even moves with no slopes."""
    if not logit.is_template:
        if len(logit.intercepts) != n_states:
            raise ValueError(f"transitions has {len(logit.intercepts)} states, not {n_states}")
        return logit
    found = require_inputs(inputs, "LogitTransitions")
    columns = found.labels if logit.columns is None else logit.columns
    width = found.table.n_features if columns is None else len(columns)
    require_size(n_states, width)
    shape = (n_states, n_states, width) if found.table.has_feature_axis else (n_states, n_states)
    return LogitTransitions(np.zeros(shape[:2]), np.zeros(shape), columns)
