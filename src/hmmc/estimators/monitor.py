"""The record of a fit."""

import sys
from collections import deque


class ConvergenceMonitor:
    """An estimator's `monitor_`. To stop by your own rule, set a subclass with its own `converged`.

    Attributes:
        history: The log likelihood, plus the log prior, before each iteration of the winning start.
        iter: The number of those iterations.
    """

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol, self.n_iter, self.verbose = tol, n_iter, verbose
        self._reset()

    def _reset(self) -> None:
        self.history: deque[float] = deque()
        self.iter = 0
        self._is_level = False

    def report(self, log_prob: float) -> None:
        """Records one iteration. If `verbose`, prints it and its gain to standard error."""
        self.iter += 1
        if self.verbose:
            gain = f"{log_prob - self.history[-1]:+17.8f}" if self.history else ""
            print(f"{self.iter:10d}{log_prob:17.8f}{gain}", file=sys.stderr)
        self.history.append(log_prob)

    @property
    def converged(self) -> bool:
        """Whether the objective levelled off. Running out of iterations does not count."""
        return self._is_level

    def __repr__(self) -> str:
        return f"{type(self).__name__}(iter={self.iter}, converged={self.converged})"
