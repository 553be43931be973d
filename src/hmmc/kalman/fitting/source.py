"""Observations in memory, as the EM loop sees them."""

import numpy as np

from hmmc._native import kalman as native
from hmmc.arrays import Array, Floats
from hmmc.data import BadRowError, Sequences
from hmmc.fitting.em import Source
from hmmc.kalman.fitting.candidate import Candidate, Statistics
from hmmc.kalman.stationary import pulled_back
from hmmc.kalman.system import Rows, System, refusal


def is_conditional(candidate: Candidate) -> bool:
    """Whether the objective leaves out the values that resolve a diffuse start.

    Their terms depend on the units of the state, so a free F or H could raise them without bound.
    """
    is_diffuse = "start_covariance" not in candidate.system.lowered
    return is_diffuse and ("transitions" in candidate.kinds or "emissions" in candidate.kinds)


class InMemory(Source[Candidate]):
    def __init__(
        self, sequences: Sequences, rows: Rows, weights: Floats | None, threads: int | None
    ) -> None:
        self.sequences, self.rows, self.weights, self.threads = sequences, rows, weights, threads
        self.n_rows = len(rows.values)
        counts = (rows.values == rows.values).reshape(self.n_rows, -1).sum(axis=1)
        if weights is None:
            self.n_steps, self._n_observed = self.n_rows, float(np.count_nonzero(counts))
            self.n_sequences = 1.0 if rows.lengths is None else float(len(rows.lengths))
            self.n_values = float(counts.sum())
        else:
            each = weights.repeat(np.diff(sequences.bounds))
            self.n_steps, self._n_observed = float(each.sum()), float(each @ (counts > 0))
            self.n_sequences, self.n_values = float(weights.sum()), float(each @ counts)
            self.unit = float(weights.max())

    @property
    def n_observed(self) -> float:
        return self._n_observed

    def arrays(self) -> list[Array]:
        own = (*self.rows, self.weights)
        return [np.ascontiguousarray(array) for array in own if array is not None]

    def _run(self, system: System, conditional: bool, gradient: dict[str, Floats] | None) -> float:
        try:
            found = system.run(
                native.SCORE,
                self.rows,
                self.threads,
                conditional=conditional,
                gradient=gradient,
                weights=self.weights,
            )
        except (native.RefusedRowError, BadRowError) as error:
            if isinstance(error, BadRowError) or error.args[1] == "infinite":
                raise refusal(error, self.sequences, self.rows) from None
            return -np.inf
        if self.weights is not None:
            return float(np.where(self.weights > 0, found, 0) @ self.weights)
        return float(found if self.rows.lengths is None else found.sum())

    def score(self, candidate: Candidate) -> float:
        return self._run(candidate.system, is_conditional(candidate), None)

    def log_likelihood(self, candidate: Candidate) -> float:
        return self._run(candidate.system, False, None)

    def count(self, candidate: Candidate) -> tuple[float, Statistics]:
        system, kinds = candidate.system, candidate.kinds
        wanted = system.lowered if system.is_stationary else kinds
        sums = {name: np.zeros(system.lowered[name].shape) for name in wanted}
        if not all(name.endswith("noise") for name in kinds):
            sums["moments"] = np.zeros((system.n + system.p,) * 2)
        value = self._run(system, is_conditional(candidate), sums)
        if system.is_stationary:
            _add_stationary_start(system.lowered, sums)
        return value, Statistics(sums, self.n_steps, self.n_sequences, self.n_values)


def _add_stationary_start(arrays: dict[str, Floats], gradient: dict[str, Floats]) -> None:
    """The start follows from F, Q and B, so its gradient goes to them."""
    transitions = arrays["transitions"]
    of_noise = pulled_back(transitions, gradient["start_covariance"])
    gradient["process_noise"] += of_noise
    gradient["transitions"] += 2 * of_noise @ transitions @ arrays["start_covariance"]
    if "start_inputs" in arrays:
        of_inputs = np.linalg.solve(
            np.eye(len(transitions)) - transitions.T, gradient["start_inputs"]
        )
        gradient["state_inputs"] += of_inputs
        gradient["transitions"] += of_inputs @ arrays["start_inputs"].T
