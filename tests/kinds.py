"""Every kind of transitions in a model of 3 states, with each path's weight from its definition."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import expm
from scipy.special import softmax
from scipy.stats import norm, poisson

import hmmc

RNG = np.random.default_rng(0)
N = 3
START, MATRIX = np.array([0.5, 0.3, 0.2]), RNG.dirichlet(np.full(N, 2.0), N)
PAIRS = np.outer(START, [0.4, 0.3, 0.3])
TENSOR = RNG.dirichlet(np.full(N, 2.0), (N, N))
LEVELS, SLOPES = RNG.normal(size=(N, N)) / 2 + np.eye(N), RNG.normal(size=(N, N, 2)) / 2
LEVELS_2, SLOPES_2 = RNG.normal(size=(N, N, N)) / 2, RNG.normal(size=(N, N, N, 2)) / 2
NO_STAYS = np.where(np.eye(N), -np.inf, LEVELS)
RATES = np.array([[0, 0.3, 0.1], [0.4, 0, 0.2], [0.1, 0.5, 0]])
DEFECTIVE = np.array([[-1.0, 1, 0], [0, -1, 1], [0, 0, 0]])  # It cannot be diagonalised.
MORTAL = np.array([[0, 0.3, 0.01], [0.4, 0, 0.02], [0, 0, 0]])
STAY, TARGETS = np.array([0.7, 0.5, 0.8]), np.array([0.2, 0.3, 0.5])
DURATIONS = RNG.dirichlet(np.full(4, 3.0), N)
MEAN_STAYS = np.array([2.0, 3.0, 2.5])
MEANS = np.array([0.0, 3, 6])
GAUSSIAN = hmmc.Gaussian(MEANS, np.ones(N))


class Seasonal(hmmc.Transitions):
    """A kind of one's own."""

    constraints = {"levels": "real", "swing": "positive"}  # noqa: RUF012

    def __init__(self, levels, swing):
        self.levels, self.swing = np.array(levels, float), np.array(swing, float)

    def matrices(self, rows):
        stays = self.levels + self.swing * np.sin(rows[:, :1])
        return softmax(stays[:, :, None] * np.eye(len(self.levels)), axis=-1)

    def saved_arguments(self):
        return {"levels": self.levels, "swing": self.swing}


class InNumPy(hmmc.Emissions):
    """Unit Gaussians, with no kernel."""

    constraints = {"means": "real"}  # noqa: RUF012

    def __init__(self, means):
        self.means, self.n_states = np.array(means), len(means)

    def log_density(self, x):
        return norm.logpdf(x[:, None], self.means)

    def statistics(self, x, weights):
        return np.array([weights.sum(axis=0), x @ weights])

    def updated(self, statistics):
        return InNumPy(statistics[1] / statistics[0])


def logits(rows, levels=LEVELS, slopes=SLOPES):
    return softmax(levels + np.moveaxis(slopes @ rows.T, -1, 0), axis=-1)


def changes(rows):
    return logits(rows, NO_STAYS)


def of_order_two(rows):
    return logits(rows, LEVELS_2, SLOPES_2)


def exponentials(rates, is_exact=False):
    def tables(times):
        generator = rates - np.diag(rates.sum(axis=1))
        found = expm(np.diff(times, prepend=times[0])[:, None, None] * generator)
        if is_exact:
            found[:, :2, 2] = found[:, :2, :2] @ rates[:2, 2]
        return found

    return tables


def jumps(stay):
    return np.eye(N) * stay[..., None] + (1 - stay[..., None]) * TARGETS


def covariates(rng, length):
    return rng.normal(size=(length, 2))


def times(rng, length):
    return (rng.exponential(size=length) * (np.arange(length) % 5 != 2)).cumsum()


def first_order(tables, path):
    return START[path[0]] * np.prod([tables[t][i, j] for t, (i, j) in moves_of(path)])


def second_order(tables, path):
    later = [tables[t][path[t - 2 : t + 1]] for t in range(2, len(path))]
    return PAIRS[path[:2]].sum() * np.prod(later)


def semi_markov(probs):
    def weight(tables, path):
        *ended, (last, length) = ((state, len(list(run))) for state, run in itertools.groupby(path))
        stays = [probs[state, own - 1 : own].sum() for state, own in ended]
        changed = [tables[t][i, j] for t, (i, j) in moves_of(path) if i != j]
        return START[path[0]] * np.prod(stays + changed) * probs[last, length - 1 :].sum()

    return weight


def moves_of(path):
    return enumerate(itertools.pairwise(path), 1)


class Kind(NamedTuple):
    model: hmmc.HMM
    tables: Callable | np.ndarray  # One for each row of inputs, or for every step.
    make_inputs: Callable = lambda rng, length: None
    weigh: Callable = first_order

    def weights(self, length, inputs):
        """Every path, and its weight."""
        tables = self.tables(inputs) if callable(self.tables) else [self.tables] * length
        paths = list(itertools.product(range(N), repeat=length))
        return np.array(paths), np.array([self.weigh(tables, path) for path in paths])


def hmm(transitions):
    return hmmc.HMM(START, transitions, GAUSSIAN)


def hsmm(transitions, durations=DURATIONS):
    return hmmc.HSMM(START, transitions, GAUSSIAN, durations)


def higher(transitions):
    return hmmc.HigherOrderHMM(PAIRS, transitions, GAUSSIAN)


OWN = Seasonal([1.0, 0.5, 1.5], [0.8, 0.5, 1.0])
CHANGES = softmax(NO_STAYS, axis=1)
KINDS = {
    "matrix": Kind(hmm(MATRIX), MATRIX),
    "sparse": Kind(hmm(sparse.csr_array(CHANGES)), CHANGES),
    "array": Kind(
        hmm(hmmc.StepTransitions()), np.asarray, lambda rng, length: logits(covariates(rng, length))
    ),
    "function": Kind(hmm(hmmc.StepTransitions(logits)), logits, covariates),
    "logit": Kind(hmm(hmmc.LogitTransitions(LEVELS, SLOPES)), logits, covariates),
    "rates": Kind(hmm(hmmc.RateTransitions(RATES)), exponentials(RATES), times),
    "defective": Kind(hmm(hmmc.RateTransitions(DEFECTIVE)), exponentials(DEFECTIVE), times),
    "exact": Kind(hmm(hmmc.RateTransitions(MORTAL, exact=[2])), exponentials(MORTAL, True), times),
    "jump": Kind(hmm(hmmc.JumpTransitions(STAY, TARGETS)), jumps(STAY)),
    "shared jump": Kind(hmm(hmmc.JumpTransitions(0.6, TARGETS)), jumps(np.full(N, 0.6))),
    "driven jump": Kind(
        hmm(hmmc.JumpTransitions(None, TARGETS)),
        lambda stay: jumps(stay[:, None].repeat(N, axis=1)),
        lambda rng, length: rng.random(length),
    ),
    "own": Kind(hmm(OWN), OWN.matrices, covariates),
    "durations": Kind(hsmm(CHANGES), CHANGES, weigh=semi_markov(DURATIONS)),
    "logit durations": Kind(
        hsmm(hmmc.LogitTransitions(NO_STAYS, SLOPES)), changes, covariates, semi_markov(DURATIONS)
    ),
    "function durations": Kind(
        hsmm(hmmc.StepTransitions(changes), hmmc.PoissonDurations(MEAN_STAYS)),
        changes,
        covariates,
        semi_markov(poisson.pmf(np.arange(60), MEAN_STAYS[:, None] - 1)),
    ),
    "order 2": Kind(higher(TENSOR), TENSOR, weigh=second_order),
    "logit order 2": Kind(
        higher(hmmc.LogitTransitions(LEVELS_2, SLOPES_2)), of_order_two, covariates, second_order
    ),
    "function order 2": Kind(
        higher(hmmc.StepTransitions(of_order_two)), of_order_two, covariates, second_order
    ),
    "mixture": Kind(hmmc.Mixture(START, GAUSSIAN), np.tile(START, (N, 1))),
}
FIRST_ORDER = [name for name, kind in KINDS.items() if type(kind.model) is hmmc.HMM]
IN_PYTHON = [name for name in KINDS if name.startswith(("function", "own"))]
