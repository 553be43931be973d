"""Full covariances on rows that lack some features, against the textbook's block formulas."""

import numpy as np
import pytest
from cases import assert_close

import hmmc


def conditioned(row, mean, covariance):
    """The log density of what is seen, and the mean and covariance of the whole row given that."""
    seen = ~np.isnan(row)
    block, distance = covariance[np.ix_(seen, seen)], (row - mean)[seen]
    gain = np.linalg.solve(block, covariance[seen]).T
    twice = distance @ np.linalg.solve(block, distance) + np.linalg.slogdet(2 * np.pi * block)[1]
    return -twice / 2, mean + gain @ distance, covariance - gain @ covariance[seen]


@pytest.mark.parametrize("dim", [2, 3, 4, 5, 6, 7, 8, 9, 14])
def test_densities_and_an_em_step(isa, dim):
    rng, n = np.random.default_rng(dim), 5
    means, roots = rng.normal(0, 0.3, (n, dim)), rng.normal(0, 1, (n, dim, 3 * dim))
    units = np.geomspace(1e-3, 1e3, dim)
    means, roots = means * units, roots * units[:, None]
    family = hmmc.Gaussian(means, covariances=roots @ roots.swapaxes(1, 2))
    model = hmmc.HMM(np.full(n, 1 / n), 0.5 * np.eye(n) + 0.5 / n, family)
    x = model.sample(90, seed=0)[0]
    gaps = rng.random(x.shape) < rng.choice([0.1, 0.5], (len(x), 1))
    x[gaps & ~gaps.all(axis=1, keepdims=True)] = np.nan
    each = [
        [conditioned(row, *own) for own in zip(means, family.covariances, strict=True)] for row in x
    ]
    scores, rows, spreads = (np.array([[own[k] for own in row] for row in each]) for k in range(3))
    assert_close(family.log_density(x), scores)

    lengths = [len(x)] * 9  # Enough to fill the lanes.
    fitted = hmmc.fit(np.tile(x, (9, 1)), model, lengths=lengths, max_iter=1, tol=0).model.emissions
    shares = model.posterior(x) / model.posterior(x).sum(axis=0)
    centres = np.einsum("tn,tnd->nd", shares, rows)
    spreads += (rows - centres)[..., None] * (rows - centres)[..., None, :]
    expected, squares = np.einsum("tn,tnde->nde", shares, spreads), np.outer(units, units)
    assert_close(fitted.means / units, centres / units)
    assert_close(fitted.covariances / squares, expected / squares)
