"""The oracle: every quantity from its definition, by listing all N^T paths in 60-digit decimals."""

import decimal
import itertools
from decimal import Decimal

DIGITS = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


class Enumeration:
    def __init__(self, start, transitions, log_scores, end=None):
        self.arguments = start, transitions, log_scores
        self.states, self.steps = range(len(start)), range(len(log_scores))
        with decimal.localcontext(DIGITS):
            scores = [[Decimal(score).exp() for score in row] for row in log_scores]
            self.weights = {}
            for path in itertools.product(self.states, repeat=len(scores)):
                weight = Decimal(start[path[0]]) * Decimal(1 if end is None else end[path[-1]])
                for i, j in itertools.pairwise(path):
                    weight *= Decimal(transitions[i][j])
                for t, state in enumerate(path):
                    weight *= scores[t][state]
                self.weights[path] = weight
            self.total = sum(self.weights.values())

    def log_likelihood(self):
        return float(self.total.ln(DIGITS))

    def path_log_prob(self, path):
        return float(self.weights[tuple(path)].ln(DIGITS))

    def viterbi(self):
        """Of the best paths, the one that is lowest when read from its end."""
        with decimal.localcontext(DIGITS):
            enough = max(self.weights.values()) * (1 - Decimal("1e-50"))
        tied = [path for path, weight in self.weights.items() if weight >= enough]
        path = min(tied, key=lambda path: path[::-1])
        return list(path), self.path_log_prob(path)

    def probability(self, step, *run):
        """P(the path goes through the states `run`, from `step` on)."""
        window = slice(step, step + len(run))
        with decimal.localcontext(DIGITS):
            weight = sum(weight for path, weight in self.weights.items() if path[window] == run)
            return float(weight / self.total)

    def posterior(self):
        return [[self.probability(t, i) for i in self.states] for t in self.steps]

    def expected_transitions(self):
        return [
            [sum(self.probability(t, i, j) for t in self.steps[:-1]) for j in self.states]
            for i in self.states
        ]

    def filter(self):
        start, transitions, scores = self.arguments
        return [Enumeration(start, transitions, scores[: t + 1]).posterior()[t] for t in self.steps]

    def predicted(self):
        start, transitions, scores = self.arguments
        unseen = [0.0] * len(start)
        return [
            Enumeration(start, transitions, [*scores[:t], unseen]).posterior()[t]
            for t in self.steps
        ]
