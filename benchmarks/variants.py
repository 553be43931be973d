"""The variants against hmmlearn on the plain HMM that each expands to, answers first."""

import numpy as np
from hmmlearn.hmm import GaussianHMM
from timing import best_time, figure, pin_to_one_core, table, timed

import hmmc

PEER_STEPS = 300  # hmmlearn's time a step does not depend on the length.


def semi_markov(rng, n, longest):
    """The model, and the start, moves and owners of its expansion to (state, time left)."""
    changes = rng.random((n, n)) * (1 - np.eye(n))
    changes /= changes.sum(axis=1, keepdims=True)
    stays, start = rng.dirichlet(np.ones(longest), n), np.full(n, 1 / n)
    moves = np.kron(np.eye(n), np.eye(longest, k=-1))
    moves[::longest] = (changes[:, :, None] * stays).reshape(n, -1)
    model = hmmc.HSMM(start, changes, hmmc.Gaussian(np.arange(n), np.ones(n)), stays)
    return model, stays.ravel() / n, moves, np.arange(n).repeat(longest)


def second_order(rng, n):
    """As above, for pairs of states. The first step has an unseen state before it."""
    runs, pairs = rng.dirichlet(np.ones(n), (n, n)), np.arange(n * n)
    moves = np.zeros((n * n, n, n))
    moves[pairs, pairs % n] = runs.reshape(-1, n)
    family = hmmc.Gaussian(np.arange(n), np.ones(n))
    model = hmmc.HigherOrderHMM(runs.mean(axis=0) / n, runs, family)
    return model, np.full(n * n, 1 / n**2), moves.reshape(n * n, -1), pairs % n


def rows_for(name, model, start, moves, owners):
    peer = GaussianHMM(len(start), implementation="scaling")
    peer.startprob_, peer.transmat_, peer.n_features = start, moves, 1
    peer.means_, peer.covars_ = owners[:, None].astype(float), np.ones((len(start), 1))
    long = model.sample(20_000, seed=0)[0]
    short = long[:PEER_STEPS]
    np.testing.assert_allclose(model.log_likelihood(short), peer.score(short[:, None]))
    folded = peer.predict_proba(short[:, None]) @ np.eye(model.n_states)[owners]
    np.testing.assert_allclose(model.posterior(short), folded, atol=1e-9)
    calls = {"log_likelihood": peer.score, "posterior": peer.predict_proba, "viterbi": peer.decode}
    for method, call in calls.items():
        theirs = min(timed(lambda f=call: f(short[:, None]))[1] for _ in range(2)) / len(short)
        own = getattr(model, method)
        ours = [best_time(lambda x=x, f=own: f(x, threads=1)) / len(x) for x in (short, long)]
        times = (figure(1e9 * seconds) for seconds in (theirs, *ours))
        yield [name, method, *times, figure(theirs / ours[0])]


def main():
    pin_to_one_core()
    rng = np.random.default_rng(0)
    cases = {
        "HSMM, 8 states, stays to 100": semi_markov(rng, 8, 100),
        "HSMM, 3 states, stays to 30": semi_markov(rng, 3, 30),
        "Order 2, 16 states": second_order(rng, 16),
    }
    header = ["ns a step", "", "hmmlearn, 300", "hmmc, 300", "hmmc, 20,000", "ratio at 300"]
    print(table(header, [row for item in cases.items() for row in rows_for(item[0], *item[1])], 2))


if __name__ == "__main__":
    main()
