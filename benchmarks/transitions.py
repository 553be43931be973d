"""Transitions that vary, on one core, in nanoseconds a step. Answers are compared before times."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import expm
from timing import best_time, figure, pin_to_one_core, table

import hmmc

type Row = tuple[str, int, Callable[[], Any], Callable[[], Any]]  # A name, steps, ours, theirs.

rng = np.random.default_rng(0)


def flat(n: int) -> Any:
    return np.full(n, 1 / n)


def matrices(n: int, length: int) -> Iterator[Row]:
    """Against dynamax, compiled beforehand and with its data in place, and against one read."""
    from peers import hmm_filter, hmm_posterior_mode, hmm_two_filter_smoother, jax  # Once pinned.

    moves = rng.dirichlet(np.ones(n), (length, n)) * 0.3 + 0.7 * np.eye(n)
    scores = 2 * rng.normal(size=(length, n))
    model = hmmc.HMM(flat(n), hmmc.StepTransitions(), hmmc.LogScores())
    theirs = jax.device_put((flat(n), np.roll(moves, -1, axis=0), scores))  # Its moves lead out.
    for name, method, peer in [
        ("likelihood", model.log_likelihood, lambda *a: hmm_filter(*a).marginal_loglik),
        ("posterior", model.posterior, lambda *a: hmm_two_filter_smoother(*a).smoothed_probs),
        ("Viterbi", model.viterbi, hmm_posterior_mode),
    ]:
        ours = partial(method, scores, inputs=moves, threads=1)
        programs = [
            partial(
                lambda run: run(*theirs).block_until_ready(),
                jax.jit(peer).lower(*theirs).compile(options),
            )
            for options in (None, {"xla_disable_hlo_passes": "small-while-loop-hoisting"})
        ]
        found = ours().states if name == "Viterbi" else ours()
        np.testing.assert_allclose(found, programs[0](), rtol=1e-7, atol=1e-7)
        best = min(programs, key=lambda program: best_time(program, 1, 0))
        yield f"Steps, N = {n}, {name}: dynamax", length, ours, best
        if name == "likelihood":
            yield f"Steps, N = {n}, {name}: one read", length, ours, moves.max


def logit(n: int, length: int) -> Iterator[Row]:
    intercepts, slopes = rng.normal(size=(n, n)) + 3 * np.eye(n), rng.normal(size=(n, n, 2)) / 2
    x, inputs = rng.uniform(0, n, length), rng.normal(size=(length, 2))
    family = hmmc.Gaussian(np.arange(n), np.ones(n))
    model = hmmc.HMM(flat(n), hmmc.LogitTransitions(intercepts, slopes), family)
    logits = intercepts + np.einsum("ijp,tp->tij", slopes, inputs, order="C")
    moves = np.exp(logits)
    moves /= moves.sum(axis=2, keepdims=True)
    ours = partial(model.posterior, x, inputs=inputs, threads=1)
    given = hmmc.HMM(flat(n), hmmc.StepTransitions(), family)
    np.testing.assert_allclose(ours(), given.posterior(x, inputs=moves), atol=1e-9)
    yield f"Logit, N = {n}, posterior: exp", length, ours, partial(np.exp, logits, out=moves)


def rates(n: int, length: int) -> Iterator[Row]:
    generator = rng.random((n, n)) / n
    generator -= np.diag(generator.sum(axis=1))
    x, times = rng.uniform(0, n, length), rng.exponential(2, length).cumsum()
    family = hmmc.Gaussian(np.arange(n), np.ones(n))
    model = hmmc.HMM(flat(n), hmmc.RateTransitions(generator), family)
    ours = partial(model.log_likelihood, x, inputs=times, threads=1)
    theirs = partial(expm, np.diff(times, prepend=0)[:, None, None] * generator)
    given = hmmc.HMM(flat(n), hmmc.StepTransitions(), family)
    np.testing.assert_allclose(ours(), given.log_likelihood(x, inputs=theirs()))
    yield f"Rates, N = {n}, likelihood: SciPy's expm", length, ours, theirs


def jump(n: int, length: int) -> Iterator[Row]:
    """Li and Stephens' model. Both sides start from the same log scores."""
    scores = np.log(np.where(rng.random((length, n)) < 0.7, 0.99, 0.01))
    stay, targets = rng.uniform(0.9, 1, length), flat(n)

    def loop() -> float:
        belief, total = targets, 0.0
        for kept, row in zip(stay, scores, strict=True):
            belief = (kept * belief + (1 - kept) * targets) * np.exp(row)
            mass = belief.sum()
            belief /= mass
            total += np.log(mass)
        return total

    model = hmmc.HMM(targets, hmmc.JumpTransitions(None, targets), hmmc.LogScores())
    ours = partial(model.log_likelihood, scores, inputs=stay, threads=1)
    np.testing.assert_allclose(ours(), loop())
    yield f"Jump, N = {n:,}, likelihood: NumPy loop", length, ours, loop


CASES = {
    "steps": (matrices, [(4, 50_000), (16, 10_000)]),
    "logit": (logit, [(2, 50_000), (4, 50_000), (16, 5000), (100, 300)]),
    "rates": (rates, [(4, 3000), (16, 1000)]),
    "jump": (jump, [(500, 3000), (5008, 300)]),
}


def measured(name: str, length: int, *calls: Callable[[], Any]) -> list[str]:
    """The two take turns, so that a busy spell slows both."""
    rounds = [[best_time(call, 1, 0.01) for call in calls] for _ in range(5)]
    ours, theirs = np.min(rounds, axis=0) * 1e9 / length
    return [name, f"{length:,}", figure(ours), figure(theirs), figure(theirs / ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=list(CASES))
    kinds = parser.parse_args().kinds or CASES
    pin_to_one_core()
    rows = [
        measured(*row) for kind in kinds for size in CASES[kind][1] for row in CASES[kind][0](*size)
    ]
    print(table(["Work: against what", "Steps", "hmmc", "The other", "Ratio"], rows))


if __name__ == "__main__":
    main()
