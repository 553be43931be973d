"""Viterbi for stays far longer than usual, against the plain recursion over every length."""

import numpy as np
import pytest
from cases import assert_close
from kinds import GAUSSIAN, NO_STAYS, SLOPES, START, changes
from scipy.stats import nbinom

import hmmc


def best_by_every_length(tables, scores, means, sizes, end):
    n_steps, counts = len(scores), np.arange(len(scores))[:, None]
    lengths = nbinom(sizes, sizes / (sizes + means - 1))
    ends, lasts = lengths.logpmf(counts), lengths.logsf(counts - 1)
    open_stays = np.log(START)[None]  # The latest beginning first.
    with np.errstate(divide="ignore"):
        for t in range(n_steps - 1):
            open_stays = open_stays + scores[t]
            ended = (open_stays + ends[: t + 1]).max(axis=0)
            open_stays = np.vstack(
                [(ended[:, None] + np.log(tables[t + 1])).max(axis=0), open_stays]
            )
    return (open_stays + scores[-1] + lasts + np.log(end)).max()


@pytest.mark.parametrize("sizes", [[1, 2, 30], [0.6, 0.8, 0.9], [0.7, 1, 4], [1.3, 1.2, 1.4]])
@pytest.mark.parametrize("is_driven", [False, True])
def test_long_gaps_and_long_runs(sizes, is_driven, round_seed):
    rng, means, end = np.random.default_rng(round_seed), np.array([4.0, 5, 4.5]), [1, 0.1, 0.5]
    u = rng.normal(size=(700, 2)) * is_driven
    x = rng.normal(3, 3, 700)
    x[30:330], x[400:680], x[360] = np.nan, rng.normal(3, 0.6, 280), 1e4
    labels = [None] * 340 + [{0, 2}] + [None] * 359
    scores = GAUSSIAN.log_density(x)
    scores[340, 1] = -np.inf
    moves = hmmc.LogitTransitions(NO_STAYS, SLOPES) if is_driven else changes(u)[0]
    model = hmmc.HSMM(START, moves, GAUSSIAN, hmmc.NegativeBinomialDurations(means, sizes), end=end)
    given = {"inputs": [u[:9], u] if is_driven else None, "labels": [labels[:9], labels]}
    found = model.viterbi([x[:9], x], **given)
    expected = best_by_every_length(changes(u), scores, means, np.array(sizes), end)
    assert np.diff(found.segments()[1][:2], axis=0).max() > model._chain.usual
    assert_close(found.log_prob[1], expected, 1e-13)
    assert_close(
        model.log_likelihood([x[:9], x], **given | {"labels": found.states}), found.log_prob, 1e-13
    )


def test_a_gap_longer_than_any_chain_of_ages():
    durations = hmmc.NegativeBinomialDurations([5, 5], [1, 2])
    model = hmmc.HSMM([0.5, 0.5], [[0, 1], [1, 0]], hmmc.Gaussian([0, 3], [1, 1]), durations)
    best = model.viterbi(np.full(120_000, np.nan))
    assert not best.states.any()
    assert_close(best.log_prob, np.log(0.5) + 119_999 * np.log(0.8))
