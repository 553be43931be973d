"""Oracles for lattices of log weights: every path listed, and random cases to try them on."""

import itertools

import numpy as np
from scipy.special import logsumexp


def all_paths(start, moves, scores, end):
    """Each path of one sequence, lowest first when read from its end, and its log weight."""
    n_steps, n = scores.shape
    paths = np.array(list(itertools.product(range(n), repeat=n_steps)))[:, ::-1]
    moves, steps = np.broadcast_to(moves, (n_steps, n, n)), np.arange(n_steps)
    weights = start[paths[:, 0]] + scores[steps, paths].sum(1) + end[paths[:, -1]]
    return paths, weights + moves[steps[1:], paths[:, :-1], paths[:, 1:]].sum(1)


def summed_to(array, shape):
    array = array.sum(tuple(range(array.ndim - len(shape))))
    return array.sum(tuple(axis for axis, size in enumerate(shape) if size == 1), keepdims=True)


def enumerated(start, moves, scores, end, lengths, cotangent=None):
    """For a padded batch: log Z, the four gradients of its weighted sum, and the best paths."""
    size, n_steps, n = scores.shape
    given = start, moves, scores, end
    shapes = (size, n), (size, n_steps, n, n), scores.shape, (size, n)
    full = [np.broadcast_to(part, shape) for part, shape in zip(given, shapes, strict=True)]
    values, best = np.zeros(size), np.full((size, n_steps), -1)
    slopes = [np.zeros(shape) for shape in shapes]
    for b, length in enumerate(lengths):
        if not length:
            continue
        paths, weights = all_paths(full[0][b], full[1][b, :length], full[2][b, :length], full[3][b])
        values[b] = logsumexp(weights)
        if values[b] == -np.inf:
            continue
        best[b, :length], steps = paths[weights.argmax()], np.arange(length)
        shares = np.exp(weights - weights.max())
        shares *= (1 if cotangent is None else cotangent[b]) / shares.sum()
        np.add.at(slopes[0][b], paths[:, 0], shares)
        np.add.at(slopes[1][b], (steps[1:], paths[:, :-1], paths[:, 1:]), shares[:, None])
        np.add.at(slopes[2][b], (steps, paths), shares[:, None])
        np.add.at(slopes[3][b], paths[:, -1], shares)
    return values, [summed_to(s, np.shape(p)) for s, p in zip(slopes, given, strict=True)], best


def random_batch(seed, size=5, n_steps=4, n=3):
    """Any broadcasting, any spread of weights, forbidden entries, and NaN in the padding."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, n_steps + 1, size)
    spread, forbidden = rng.choice([1, 1, 100, 1e4]), rng.choice([-np.inf, -np.inf, -1e4])
    edges = [(n,), (size, n), (size, 1), ()]
    moves = [(n, n), (n, n), (n_steps, n, n), (size, 1, n, n), (size, n_steps, n, n), (n,), (n, 1)]
    shapes = [options[rng.integers(len(options))] for options in (edges, moves, edges)]
    shapes.insert(2, (size, n_steps, n))
    share = rng.choice([0, 0.3])
    parts = [
        np.where(rng.random(shape) < share, forbidden, spread * rng.normal(size=shape))
        for shape in shapes
    ]
    parts[2][np.arange(n_steps) >= lengths[:, None]] = np.nan
    if parts[1].ndim > 2 and parts[1].shape[-3] > 1:
        parts[1][..., 0, :, :] = np.nan
    return (*parts, lengths)
