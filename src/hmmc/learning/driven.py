"""An HMM with `LogitTransitions` as a candidate."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.chains.chain import Chain, Counts
from hmmc.chains.pairs import PairChain
from hmmc.constraints import SIMPLEX, Constraint
from hmmc.emissions import Emissions
from hmmc.hmm import HMM
from hmmc.learning.candidate import Candidate, Rules
from hmmc.learning.markov import Frame, MarkovCandidate
from hmmc.logit import LogitTransitions, log_moves, require_size
from hmmc.observations.inputs import Inputs, require_inputs
from hmmc.transitions import Moves

LOGIT_PARTS = ("transitions.intercepts", "transitions.coefficients")
LONGEST_STEP = 5.0  # The most that a Newton step may change the logits, as a root mean square.


class Entries(Constraint):
    """Real numbers, of which only those of the moves marked `free` vary."""

    def __init__(self, free: Array) -> None:
        self.free = free

    def pack(self, value: Floats, like: Floats) -> Floats:
        return value[self.free].ravel()

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        value = like.copy()
        value[self.free] = vector.reshape(-1, *like.shape[2:])
        return value


class DrivenCandidate(Candidate):
    def __init__(
        self,
        start: Floats,
        logit: LogitTransitions,
        emissions: Emissions,
        frame: Frame,
        rules: Rules,
    ) -> None:
        self.start, self.logit, self.emissions = start, logit, emissions
        self.frame, self.rules = frame, rules
        self.free = np.isfinite(logit.intercepts)
        states = np.arange(len(start))
        self.free[states, np.where(self.free.diagonal(), states, self.free.argmax(axis=1))] = False

    def chain(self, emissions: Emissions) -> Chain:
        return PairChain(self.start, self.logit, emissions, self.frame.end)

    def model(self) -> HMM:
        frame = self.frame
        return HMM(self.start, self.logit, self.emissions, states=frame.states, end=frame.end)

    def reordered(self, order: Array) -> Self:
        new = self.model().reorder(order)
        frame = self.frame._replace(states=new.states, end=new.end)
        return type(self)(new.start, new.transitions, new.emissions, frame, self.rules)

    def chain_values(self) -> dict[str, Floats]:
        values = self.logit.intercepts, self.logit.coefficients
        return {"start": self.start, **dict(zip(LOGIT_PARTS, values, strict=True))}

    def chain_constraints(self) -> dict[str, Constraint]:
        kinds = {"start": SIMPLEX, **dict.fromkeys(LOGIT_PARTS, Entries(self.free))}
        fixed = self.rules.fixed
        return {k: kind for k, kind in kinds.items() if not {k, k.partition(".")[0]} & fixed}

    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        assert counts.inputs is not None
        names, rows = self.chain_constraints(), self.logit._rows
        moved = ~np.isnan(counts.inputs[:, 0])
        terms = np.array([name in names for name in LOGIT_PARTS]).repeat([1, rows.shape[2] - 1])
        if terms.any() and moved.any():
            inputs, moves = counts.inputs[moved], counts.moves[moved].transpose(1, 2, 0)
            for row, taken, free in zip(rows, moves, self.free, strict=True):
                _improve(row, np.ascontiguousarray(taken), inputs, free, terms)
        extra = self.rules.pseudocounts.get("start", 0.0)
        found = {
            "start": SIMPLEX.estimate(counts.start, self.start, extra),
            LOGIT_PARTS[0]: rows[..., 0],
            LOGIT_PARTS[1]: rows[..., 1:].reshape(self.logit.coefficients.shape),
        }
        return {name: found[name] for name in names}

    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        own = {name.partition(".")[2]: parts[name] for name in LOGIT_PARTS if name in parts}
        logit, start = self.logit.replace(**own), parts.get("start", self.start)
        return type(self)(start, logit, emissions, self.frame, self.rules)

    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: "np.random.Generator"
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


def _improve(row: Floats, taken: Floats, inputs: Floats, free: Array, terms: Array) -> None:
    """One Newton step for the logits (N, 1 + P) out of a state, halved until it gains.

    `taken` is (N, T). The step is found for standardised inputs, so their units do not matter.
    """
    total = taken.sum(axis=0)
    if not (free.any() and total.sum() > 1e-100):
        return
    shares, taken = total / total.sum(), taken / total.sum()
    centres = (inputs[0] + shares @ (inputs - inputs[0])) * terms[0]
    scales = np.sqrt(shares @ (inputs - centres) ** 2)
    scales[scales <= 1e-14 * np.abs(centres)] = np.inf
    design = np.vstack([np.ones(len(inputs)), ((inputs - centres) / scales).T])[terms]
    logs = log_moves(row[None], inputs)[0]
    probs = np.exp(logs[free])
    slope = (taken[free] - probs * shares) @ design.T
    spread = (probs[:, None] * design).reshape(slope.size, -1)
    curvature = -(spread * shares) @ spread.T
    for k, own in enumerate(probs):
        block = slice(k * len(design), (k + 1) * len(design))
        curvature[block, block] += (design * (own * shares)) @ design.T
    step = np.linalg.solve(curvature + 1e-12 * np.eye(slope.size), slope.ravel())
    change = np.zeros(row.shape)
    change[np.ix_(free, terms)] = step.reshape(slope.shape)
    change *= LONGEST_STEP / max(float(np.linalg.norm(change, axis=1).max()), LONGEST_STEP)
    change[:, 1:] /= scales
    change[:, 0] -= change[:, 1:] @ centres
    allowed = np.isfinite(row[:, 0])
    for _ in range(30):
        new = log_moves((row + change)[None], inputs)[0]
        if (taken[allowed] * (new[allowed] - logs[allowed])).sum() >= -1e-15:
            row += change
            return
        change /= 2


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
