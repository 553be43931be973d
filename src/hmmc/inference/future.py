"""The steps that follow a belief: their states, their lagged values, and draws of both."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmc.arrays import Array, Floats
from hmmc.data import Sequences, Table
from hmmc.emissions import Emissions
from hmmc.emissions.conditional import Conditional
from hmmc.inference.alternatives import draw_paths
from hmmc.inference.chain import Chain, unobserved
from hmmc.transitions.joint import Advance, Joint


class Future(NamedTuple):
    """Of one sequence."""

    joint: Joint
    belief: Floats  # Over the joint states: at the last step if `filtered`, else at the next.
    filtered: bool
    horizon: int
    move_inputs: Array | None  # A row for each step. The first is not read unless `filtered`.
    # For each part of the emissions that is conditional, by its place among them all:
    covariates: dict[int, Floats]  # (horizon, P).
    lags: dict[int, Floats]  # Its last values, all of the latest step first.

    @property
    def owners(self) -> Array:
        return np.arange(self.joint.n_states) if self.joint.owners is None else self.joint.owners

    def advances(self) -> Iterator[Advance]:
        """The move into each step, perhaps without end."""
        if not self.filtered:
            yield np.asarray
        rows = self.move_inputs
        yield from self.joint.advances(None if rows is None else rows[not self.filtered :])

    def contexts(self, place: int, has_lags: bool) -> Floats:
        """(horizon, K): what a part reads at each step, with the last values or 0 as its lags."""
        lags = np.tile(self.lags[place] * has_lags, (self.horizon, 1))
        return np.hstack([lags, self.covariates[place]])

    def state_probs(self) -> Floats:
        """(..., horizon, N). `belief` may have a row for each of many sequences."""
        belief, advances = self.belief, self.advances()
        probs = np.empty((*belief.shape[:-1], self.horizon, self.joint.n_own))
        for step in range(self.horizon):
            belief = next(advances)(belief.T).T
            if not (total := belief.sum(axis=-1, keepdims=True)).all():
                raise ValueError(
                    f"no path goes on for {step + 1} more step(s): every move has weight 0"
                )
            belief = belief / total
            probs[..., step, :] = self.joint.folded(belief)
        return probs

    def draw_states(self, n: int, rng: np.random.Generator) -> Array:
        """(n, horizon): paths of the model's own states."""
        joint, rows, table = self.joint, self.move_inputs, self.joint.table
        table = table and table._replace(kind=table.kind._unobserved())
        blind = Joint(self.belief, joint.moves, None, joint.owners, table)
        nothing = np.broadcast_to(0.0, self.horizon + self.filtered)
        sequences = Sequences(Table(nothing))
        if rows is not None:
            sequences.move_inputs = np.vstack([rows[:1], rows]) if self.filtered else rows
        chain = Chain(blind, unobserved(joint.n_own))
        return draw_paths(chain, sequences, (nothing, None), None, n, rng)[:, self.filtered :]

    def draw(self, parts: list[Emissions], n: int, rng: np.random.Generator) -> list[Array]:
        """For each part, (n, horizon, its features)."""
        states, found = self.draw_states(n, rng).astype(np.int64), []
        for place, part in enumerate(parts):
            if place in self.covariates:
                assert isinstance(part, Conditional)
                found.append(self._draw_in_context(part, place, states, rng))
            else:
                found.append(np.reshape(part.sample(states.ravel(), rng), (*states.shape, -1)))
        return found

    def _draw_in_context(
        self, part: Conditional, place: int, states: Array, rng: np.random.Generator
    ) -> Array:
        n, steps = len(states), []
        lags = np.tile(self.lags[place], (n, 1))
        for covariates, own in zip(self.covariates[place], states.T, strict=True):
            contexts = np.hstack([lags, np.tile(covariates, (n, 1))])
            steps.append(part._at(contexts, own).sample(np.arange(n), rng).reshape(n, -1))
            lags = np.hstack([steps[-1], lags])[:, : lags.shape[1]]
        return np.stack(steps, axis=1)
