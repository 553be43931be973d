"""Every method, on random models of every kind with every family, against the list of all paths.

SciPy gives the densities. `pytest tests/test_properties.py --rounds 50` tries more models.
"""

import pickle
from functools import cached_property
from itertools import groupby, pairwise, product

import numpy as np
import pytest
from cases import KINDS, assert_close, dense, normalise, random_model, random_transitions
from families import CASES, chain_of
from scipy import special, stats

import hmmc

STEPS = 6
SWAP = [[0, 1], [1, 0]]

# Each kind gives a model of two states, and the probability of a path from the definition.


def plain(rng, family, hard=False):
    model = random_model(rng, 2, rng.choice(KINDS), hard, as_sparse=rng.random() < 0.5)
    with np.errstate(divide="ignore"):
        start, moves = np.log(model.start), np.log(dense(model.transitions))
    return model.replace(
        emissions=family
    ), lambda path: start[path[0]] + sum(moves[move] for move in pairwise(path))


def hard(rng, family):
    return plain(rng, family, hard=True)


def semi_markov(rng, family):
    start, stays = normalise(rng.random(2)), normalise(rng.random((2, rng.integers(1, 5))))

    def log_prior(path):
        *whole, (last, age) = [(state, len(list(run))) for state, run in groupby(path)]
        terms = [stays[state, length - 1 : length].sum() for state, length in whole]
        with np.errstate(divide="ignore"):
            return np.log([start[path[0]], *terms, stays[last, age - 1 :].sum()]).sum()

    return hmmc.HSMM(start, SWAP, family, stays), log_prior


def second_order(rng, family):
    start, moves = normalise(rng.random(4)).reshape(2, 2), normalise(rng.random((2, 2, 2)))

    def log_prior(path):
        later = [moves[path[t - 2 : t + 1]] for t in range(2, len(path))]
        return np.log([start[path[:2]].sum(), *later]).sum()

    return hmmc.HigherOrderHMM(start, moves, family), log_prior


def memoryless(rng, family):
    weights = random_transitions(rng, 2, "mixing")[0]
    return hmmc.Mixture(weights, family), lambda path: np.log(weights[list(path)]).sum()


class Paths:
    """All paths through some log scores, and the joint log probability of each."""

    def __init__(self, log_prior, scores, end=None):
        listed = list(product(range(2), repeat=len(scores)))
        self.all = np.array(listed)
        self.logs = np.array([log_prior(path) for path in listed])
        self.logs += scores[range(len(scores)), self.all].sum(axis=1)
        if end is not None:
            with np.errstate(divide="ignore"):
                self.logs += np.log(end)[self.all[:, -1]]
        self.total = special.logsumexp(self.logs) if np.isfinite(self.logs).any() else -np.inf

    @cached_property
    def posterior(self):
        return np.einsum("p,pts->ts", np.exp(self.logs - self.total), np.eye(2)[self.all])

    def log_prob(self, states):
        return self.logs[(self.all == states).all(axis=1)][0]


class Trial:
    def __init__(self, kind, case, rng):
        self.case = case
        while True:
            self.model, self.log_prior = kind(rng, case.family)
            self.x = chain_of(case.family).sample(STEPS, seed=rng)[0].astype(float)
            self.x[rng.random(self.x.shape) < 0.15] = np.nan
            self.scores = case.log_density(self.x)
            self.paths = Paths(self.log_prior, self.scores, getattr(self.model, "end", None))
            if self.paths.total > -np.inf:
                break

    def causal(self, seen, unseen=0):
        return Paths(self.log_prior, np.vstack([self.scores[:seen], np.zeros((unseen, 2))]))

    @cached_property
    def prefixes(self):
        return [self.causal(t + 1) for t in range(STEPS)]

    @cached_property
    def filtered(self):
        return np.array([prefix.posterior[-1] for prefix in self.prefixes])

    @cached_property
    def predicted(self):
        return np.array([self.causal(t, 1).posterior[-1] for t in range(STEPS)])


def close(found, expected):
    assert_close(found, expected, 1e-8)


def check_probabilities(trial):
    model, x, paths = trial.model, trial.x, trial.paths
    close(model.log_likelihood(x), paths.total)
    close(model.log_likelihood([x, x]), [paths.total] * 2)
    close(model.predicted(x), trial.predicted)
    close(model.filter(x), trial.filtered)
    close(model.posterior(x), paths.posterior)
    close(np.vstack(list(model.posterior_chunks(x, 4))), paths.posterior)
    counts = model.expected_counts(x)
    close([counts.occupancy.sum(), counts.log_likelihood], [STEPS, paths.total])
    close(counts.occupancy, paths.posterior.sum(axis=0))


def check_paths(trial):
    model, x, paths = trial.model, trial.x, trial.paths
    ranked, marginal = model.best_paths(x, 5), model.posterior_decode(x)
    close([path.log_prob for path in ranked], -np.sort(-paths.logs[paths.logs > -np.inf])[:5])
    assert model.viterbi(x).states.tolist() == ranked[0].states.tolist()
    close(paths.posterior[range(STEPS), marginal.states], paths.posterior.max(axis=1))
    for path in (*ranked, marginal, model.viterbi(x)):
        close(path.log_prob, paths.log_prob(path.states))
        start, stop, state = path.segments()
        assert np.repeat(state, stop - start).tolist() == path.states.tolist()
    draws = model.sample_paths(x, 2000, seed=0)
    assert_close(draws.mean(axis=0), paths.posterior[:, 1], 0.05)
    assert all(paths.log_prob(states) > -np.inf for states in np.unique(draws, axis=0))


def check_predictions(trial):
    model, x, law = trial.model, trial.x, trial.case.laws[0]
    ahead, forecast = trial.causal(4, 2).posterior[4:], model.forecast(x[:4], 2)
    close(forecast.probs, ahead)
    if law.mean is not None:
        close(forecast.mean.reshape(2, -1)[:, 0], ahead @ law.mean)
    if not isinstance(model.emissions, hmmc.Multinomial):  # Its residuals depend on row totals.
        first = x.reshape(STEPS, -1)[:, :1]
        below = ((law.cdf(first) - law.mass(first) / 2) * trial.predicted).sum(axis=1)
        close(stats.norm.cdf(model.residuals(x).reshape(STEPS, -1)[:, 0]), below)


def check_streams(trial):
    model, x = trial.model, trial.x
    live, bank = hmmc.OnlineFilter(model), hmmc.FilterBank(model, 3)
    smoother, decoder = hmmc.FixedLagSmoother(model, 2), hmmc.OnlineViterbi(model)
    decided = []
    for t, prefix in enumerate(trial.prefixes):
        if t == 3:
            streams = pickle.dumps((live, bank, smoother, decoder))
            live, bank, smoother, decoder = pickle.loads(streams)
        live.update(x[t])
        bank.update(x[t : t + 1], streams=[1])
        close([live.log_likelihood, bank.log_likelihood[1]], prefix.total)
        close([live.probs, bank.probs[1]], [trial.filtered[t]] * 2)
        earlier = smoother.update(x[t])
        if t >= 2:
            close(earlier, prefix.posterior[t - 2])
        decided.extend(decoder.update(x[t]))
    close(smoother.finish(), trial.paths.posterior[-2:])
    close(trial.paths.log_prob([*decided, *decoder.finish()]), trial.paths.logs.max())
    close(hmmc.OnlineFilter(model).extend(x), trial.filtered)


def check_copies(trial):
    model, x = trial.model, trial.x
    swapped = model.reorder([1, 0])
    close(swapped.posterior(x), trial.paths.posterior[:, ::-1])
    for copy in (swapped.aligned_to(model), pickle.loads(pickle.dumps(model)), model.replace()):
        close(copy.posterior(x), trial.paths.posterior)


def check_learning(trial):
    result = hmmc.fit(trial.x, trial.model, max_iter=2, accelerate=False)
    close(result.log_likelihood, result.model.log_likelihood(trial.x))
    assert result.log_likelihood >= trial.paths.total - 1e-8


CHECKS = [
    check_probabilities,
    check_paths,
    check_predictions,
    check_streams,
    check_copies,
    check_learning,
]


@pytest.mark.parametrize("kind", [plain, hard, semi_markov, second_order, memoryless])
@pytest.mark.parametrize("name", CASES)
def test_every_method(name, kind, round_seed):
    trial = Trial(kind, CASES[name], np.random.default_rng([round_seed, *name.encode()]))
    for check in CHECKS:
        check(trial)
