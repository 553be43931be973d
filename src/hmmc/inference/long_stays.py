"""Viterbi for stays without a bound, stay by stay: its time does not grow with their length.

The best path through a long gap is often one stay, for which a chain over ages would need as many
ages as the gap has steps.
"""

import numpy as np

from hmmc._native.stays import best_entries
from hmmc.arrays import Array, Floats
from hmmc.transitions.semi_markov import UnboundedAges


class LongStays:
    """For sequences of up to `longest` steps."""

    def __init__(self, joint: UnboundedAges, longest: int) -> None:
        self.changes, self.n_states = joint.changes, joint.n_own
        # Past the usual ages, several times over, what is left of a tail is below rounding.
        logs, self.is_concave = joint.family._log_lengths(longest + 3 * joint.n_ages + 64)
        lasting = np.logaddexp.accumulate(logs[:, ::-1], axis=1)[:, ::-1]
        self.lengths, self.lasting = logs, np.where(joint.is_left[:, None], lasting, 0)
        sources, targets = self.changes.moves.pairs()
        self.is_used = (self.changes.moves.weights > 0) & (sources != targets)
        self.sources, self.targets = (
            own[self.is_used].astype(np.int64) for own in (sources, targets)
        )

    def _log_changes(self, n_steps: int, move_inputs: Array | None) -> Floats:
        """(T - 1, changes)."""
        weights, table = self.changes.moves.weights[self.is_used], self.changes.table
        if table is None or move_inputs is None:
            return np.broadcast_to(np.log(weights), (n_steps - 1, len(weights)))
        tables = table.kind._each_table(move_inputs[1:], table.shape)
        return np.log([own[self.sources, self.targets] for own in tables])

    def decode(self, scores: Floats, move_inputs: Array | None, path: Array) -> float:
        """Fills `path` for one possible sequence with (T, N) log scores. Returns its log weight."""
        n_steps, tops = len(scores), scores.max(axis=1, keepdims=True)
        scores, changes = np.ascontiguousarray(scores - tops), self.changes
        with np.errstate(divide="ignore"):
            log_start, log_changes = np.log(changes.start), self._log_changes(n_steps, move_inputs)
            log_end = 0.0 if changes.end is None else np.log(changes.end)
        entries, states_before, steps_before = best_entries(
            scores,
            log_start,
            self.sources,
            self.targets,
            log_changes,
            self.lengths,
            self.is_concave,
        )
        # By the length of the last stay, which need only have been reached.
        totals = entries[::-1] + scores[::-1].cumsum(axis=0) + self.lasting[:, :n_steps].T + log_end
        extra, state = divmod(int(totals.argmax()), self.n_states)
        first, stop = n_steps - 1 - extra, n_steps
        while stop:
            path[first:stop] = state
            state, first, stop = states_before[first, state], steps_before[first, state], first
        return float(totals.max() + tops.sum())
