"""What the grid leaves out: tiny calls, sampling, hard chains and threads."""

import argparse

import numpy as np
from hmmlearn import hmm
from timing import best_time, figure, pin_to_one_core, table

import hmmc

RNG = np.random.default_rng(0)


def sticky(n, stay=0.9):
    return stay * np.eye(n) + (1 - stay) * RNG.dirichlet(np.full(n, 2.0), n)


def gaussian_model(transitions, spacing=1.5, start=None):
    n = len(transitions)
    means = spacing * np.arange(n)[:, None]
    start = np.full(n, 1 / n) if start is None else start
    return hmmc.HMM(start, transitions, hmmc.Gaussian(means, np.ones_like(means)))


def symbol_model(transitions, probs=None):
    n = len(transitions)
    probs = RNG.dirichlet(np.ones(4), n) if probs is None else probs
    return hmmc.HMM(np.full(n, 1 / n), transitions, hmmc.Categorical(probs))


def twin(model, implementation):
    """The same model in hmmlearn."""
    family = model.emissions
    if isinstance(family, hmmc.Gaussian):
        peer = hmm.GaussianHMM(model.n_states, implementation=implementation)
        peer.means_, peer.covars_, peer.n_features = (
            family.means,
            family.variances,
            family.means.shape[1],
        )
    else:
        peer = hmm.CategoricalHMM(model.n_states, implementation=implementation)
        peer.emissionprob_, peer.n_features = family.probs, family.probs.shape[1]
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    return peer


def paired_calls(model, x, implementation):
    peer, column = twin(model, implementation), x.reshape(len(x), -1)
    return {
        "likelihood": (lambda: model.log_likelihood(x, threads=1), lambda: peer.score(column)),
        "viterbi": (lambda: model.viterbi(x, threads=1).log_prob, lambda: peer.decode(column)[0]),
        "posterior": (lambda: model.posterior(x, threads=1), lambda: peer.predict_proba(column)),
    }


def compare(ours, theirs, unit):
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-9, atol=1e-7)
    own, peer = best_time(ours), best_time(theirs)
    return [figure(own / unit), figure(peer / unit), f"{peer / own:.1f}"]


def small_calls():
    rows = []
    for name, model in {
        "4 symbols": symbol_model(sticky(4)),
        "Gaussian": gaussian_model(sticky(4)),
    }.items():
        x = model.sample(20, seed=0)[0]
        for operation, calls in paired_calls(model, x, "scaling").items():
            rows.append([name, f"{operation}, 20 steps (µs)", *compare(*calls, 1e-6)])
        peer = twin(model, "scaling")
        own = best_time(lambda model=model: model.sample(100_000, seed=0)) / 100_000
        theirs = best_time(lambda peer=peer: peer.sample(2000, random_state=0)) / 2000
        rows.append(
            [
                name,
                "sample (ns a step)",
                figure(own * 1e9),
                figure(theirs * 1e9),
                f"{theirs / own:.0f}",
            ]
        )
    return table(["N=4", "call", "hmmc", "hmmlearn", "ratio"], rows, 2)


def hard_chains():
    rows = []
    for n in (2, 5, 16):
        ahead = np.eye(n) * (1 - n / 20_000) + np.eye(n, k=1) * n / 20_000
        ahead[-1, -1] = 1
        models = {
            "stay 0.99999": symbol_model(sticky(n, 0.99999), RNG.dirichlet(np.full(4, 50.0), n)),
            "identity": gaussian_model(np.eye(n)),
            "cycle": gaussian_model(np.roll(np.eye(n), 1, axis=1)),
            "left-to-right": gaussian_model(ahead, start=np.eye(n)[0]),
            "40 deviations apart": gaussian_model(sticky(n), spacing=40),
            "tied paths": symbol_model(np.full((n, n), 1 / n), np.full((n, 4), 0.25)),
        }
        for name, model in models.items():
            x = model.sample(20_000, seed=0)[0]
            cells = [
                compare(*calls, 1e-9 * len(x)) for calls in paired_calls(model, x, "log").values()
            ]
            rows.append([f"{name}, N={n}", *(f"{own} ({ratio}x)" for own, _, ratio in cells)])
    return table(
        ["ns a step (against hmmlearn's log mode)", "likelihood", "viterbi", "posterior"], rows
    )


def two_threads():
    rows = []
    for n, n_steps in ((4, 4_000_000), (32, 400_000)):
        model = gaussian_model(sticky(n))
        x = model.sample(n_steps, seed=0)[0]
        for name, lengths in (
            ("one sequence", None),
            ("sequences of 100", np.full(n_steps // 100, 100)),
        ):
            row = [f"N={n}, {n_steps:,} steps, {name}"]
            for call in (
                model.log_likelihood,
                model.viterbi,
                model.posterior,
                model.expected_counts,
            ):
                one, two = (
                    best_time(lambda c=call, x=x, s=lengths, k=k: c(x, lengths=s, threads=k), 5)
                    for k in (1, 2)
                )
                row.append(f"{one / two:.2f}")
            rows.append(row)
    return table(["speed-up on two threads", "likelihood", "viterbi", "posterior", "counts"], rows)


def main():
    sections = {"threads": two_threads, "small": small_calls, "hard": hard_chains}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    chosen = parser.parse_args().only
    for name, section in sections.items():
        if name != "threads":
            pin_to_one_core()
        if name in chosen:
            print(section(), end="\n\n")


if __name__ == "__main__":
    main()
