"""Linear Gaussian models and data for the tests, and their answers in 120-digit arithmetic."""

import mpmath
import numpy as np

import hmmc


def covariance(rng, n, rank=None):
    """With a `rank`, exactly singular."""
    if rank is None:
        root = rng.normal(size=(n, n))
        return root @ root.T / n + 0.1 * np.eye(n)
    root = np.round(4 * rng.normal(size=(n, rank))) / 4
    return root @ root.T


def random_model(n, d, seed=0, *, start="given", is_correlated=False, radius=0.9, **parts):
    rng = np.random.default_rng([seed, n, d])
    moves = rng.normal(size=(n, n))
    made = {
        "transitions": moves * radius / np.abs(np.linalg.eigvals(moves)).max(),
        "process_noise": covariance(rng, n),
        "emissions": rng.normal(size=(d, n)),
        "observation_noise": covariance(rng, d)
        if is_correlated
        else np.diag(rng.uniform(0.3, 2, d)),
        "start": (rng.normal(size=n), covariance(rng, n))
        if isinstance(start, str) and start == "given"
        else start,
    }
    return hmmc.LinearGaussian(**made | parts)


def observed(model, length, missing=0.0, seed=0, inputs=None):
    x = model.sample(length, seed=seed, inputs=inputs)[0]
    x[np.random.default_rng(seed + 1).random(x.shape) < missing] = np.nan
    return x


def assert_same_states(found, means, covariances, tolerance=1e-9):
    """Each entry is judged against its own deviations, however small they are."""
    np.testing.assert_array_equal(np.isinf(found.covariances), np.isinf(covariances))
    np.testing.assert_array_equal(found.covariances, found.covariances.mT)
    deviations = np.sqrt(np.maximum(np.einsum("tii->ti", covariances), 1e-60))
    slack = tolerance * deviations + 1e-13 * np.abs(means).max()
    assert (np.abs(found.means - means) <= slack).all()
    finite = np.isfinite(covariances)
    scales = (deviations[:, :, None] * deviations[:, None, :])[finite]
    assert (np.abs(found.covariances[finite] - covariances[finite]) <= tolerance * scales).all()


def assert_semidefinite(covariances):
    deviations = np.sqrt(np.einsum("tii->ti", covariances))
    deviations[deviations == 0] = 1
    correlations = covariances / deviations[:, :, None] / deviations[:, None, :]
    assert np.linalg.eigvalsh(correlations).min() > -1e-14


def by_conditioning(model, x):
    """The log likelihood and the posterior, from the joint normal of every state and value.

    It shares no recursion with the filter. A diffuse start is a variance of 1e40.
    """
    n, x = model.n_states, np.reshape(x, (len(x), -1))
    size, is_diffuse = len(x) * n, isinstance(model.start, str)
    with mpmath.workdps(120):

        def exact(array):
            return np.frompyfunc(mpmath.mpf, 1, 1)(np.asarray(array, float))

        mean, first = (np.zeros(n), 1e40 * np.eye(n)) if is_diffuse else model.start
        moves = exact(model.transitions)
        means, joint = exact(np.tile(mean, len(x))), exact(np.zeros((size, size)))
        joint[:n, :n] = exact(first)
        for t in range(n, size, n):
            now, before = slice(t, t + n), slice(t - n, t)
            means[now] = moves @ means[before]
            joint[now, :t] = moves @ joint[before, :t]
            joint[:t, now] = joint[now, :t].T
            joint[now, now] = joint[now, before] @ moves.T + exact(model.process_noise)
        seen = ~np.isnan(x).ravel()
        sensors = exact(np.kron(np.eye(len(x)), model.emissions)[seen])
        noise = exact(np.kron(np.eye(len(x)), model.observation_noise)[np.ix_(seen, seen)])
        crossed = sensors @ joint
        spread = mpmath.matrix((crossed @ sensors.T + noise).tolist())
        inverse, error = np.array((spread**-1).tolist()), exact(x.ravel()[seen]) - sensors @ means
        total = mpmath.log(mpmath.det(spread)) + error @ inverse @ error
        total += int(seen.sum()) * mpmath.log(2 * mpmath.pi)
        if is_diffuse:
            total -= n * mpmath.log(2 * mpmath.pi * mpmath.mpf(1e40))
        gains = crossed.T @ inverse
        blocks = [slice(t, t + n) for t in range(0, size, n)]
        covariances = [joint[own, own] - gains[own] @ crossed[:, own] for own in blocks]
        means = (means + gains @ error).astype(float).reshape(-1, n)
        return float(-total / 2), means, np.array(covariances).astype(float)
