"""Sparse transitions in every SciPy form, odd graphs, and a million states."""

import pickle
import tracemalloc

import numpy as np
import pytest
from cases import assert_close, check_against_reference, normalise, random_transitions
from scipy import linalg, sparse

import hmmc

FORMS = [
    getattr(sparse, f"{layout}_{kind}")
    for layout in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
]
MILLION = 1_000_000


def model_of(transitions, start=None, **options):
    n = transitions.shape[0]
    start = np.full(n, 1 / n) if start is None else start
    return hmmc.HMM(start, transitions, hmmc.LogScores(), **options)


def first_state(n):
    return np.eye(1, n)[0]


def check(model, seed=0):
    rng = np.random.default_rng(seed)
    scores = [rng.normal(size=(length, model.n_states)) for length in (6, 1, 3)]
    check_against_reference(model, scores, scores)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n, kind", [(4, "zeros"), (18, "ring"), (18, "scattered")])
def test_every_form_works_and_reads_back_in_kind(form, n, kind):
    rng = np.random.default_rng(n)
    weights = random_transitions(rng, n, kind)
    model = model_of(form(weights)).replace(emissions=hmmc.Poisson(np.arange(n) + 1))
    plain, x = model.replace(transitions=weights), rng.poisson(n / 2, 60)
    assert pickle.loads(pickle.dumps(model)) == model
    assert_close(model.posterior(x), plain.posterior(x))
    assert_close(model.stationary(), plain.stationary())
    assert np.array_equal(model.sample(30, seed=0), plain.sample(30, seed=0))
    fitted, plainly = (hmmc.fit(x, own, max_iter=2, tol=0).model for own in (model, plain))
    for found, expected in [
        (model.transitions, weights),
        (model.expected_counts(x).transitions, plain.expected_counts(x).transitions),
        (fitted.transitions, plainly.transitions),
    ]:
        assert type(found) is form
        assert_close(found.toarray(), expected)
        assert np.array_equal(found.toarray() > 0, weights > 0)


@pytest.mark.parametrize("n", [5, 21])
def test_duplicates_stored_zeros_and_disorder(isa, n):
    rng = np.random.default_rng(n)
    weights = random_transitions(rng, n, "scattered")
    rows, columns = np.nonzero(weights)
    values = np.concatenate([weights[rows, columns] / 2] * 2 + [np.zeros(n)])
    rows, columns = np.r_[rows, rows, range(n)], np.r_[columns, columns, rng.permutation(n)]
    order = np.lexsort((rng.random(len(rows)), rows))
    row_starts = np.searchsorted(rows[order], range(n + 1))
    for given in (
        sparse.coo_array((values, (rows, columns))),
        sparse.csr_array((values[order], columns[order], row_starts)),
    ):
        before = given.data.copy()
        model = model_of(given)
        assert np.array_equal(given.data, before)
        given.data[:] = model.transitions.data[:] = 7
        assert np.array_equal(model.transitions.toarray(), weights)
        check(model)
    model = model.replace(emissions=hmmc.Poisson(np.arange(n) + 1))
    fitted = hmmc.fit(rng.poisson(3, 50), model, max_iter=2, pseudocount=1).model
    assert np.array_equal(fitted.transitions.toarray() > 0, weights > 0)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
def test_duplicates_add_up_in_any_type(dtype):
    entries = np.full(3, 100).astype(dtype)
    given = sparse.coo_array((entries, ([0, 0, 1], [1, 1, 0])))
    found = model_of(given, normalized=False).transitions.toarray()
    assert found.tolist() == [[0, 2 * float(entries[0])], [float(entries[0]), 0]]


@pytest.mark.parametrize("kind", ["ring", "scattered"])
def test_states_with_no_way_in_or_out(isa, kind):
    rng = np.random.default_rng(0)
    weights = random_transitions(rng, 26, kind)
    weights[:, 8:17] = weights[:, 25] = 0  # A whole vector of states, and the last.
    check(model_of(sparse.csr_array(300 * weights), normalized=False))
    weights[[3, 20]] = np.eye(26)[[3, 20]]
    weights[~weights.any(axis=1), 0] = 1
    for start in (None, np.eye(26)[25], np.eye(26)[3]):
        check(model_of(sparse.csr_array(normalise(weights)), start))


@pytest.mark.parametrize("n", [3, 30])
def test_no_moves_at_all(isa, n):
    model = model_of(sparse.csr_array((n, n)), normalized=False)
    check(model)
    assert len(model.best_paths(np.zeros((1, n)), 99)) == n
    for method in (model.sample_paths, model.best_paths):
        with pytest.raises(hmmc.ImpossibleSequenceError):
            method(np.zeros((2, n)), 2)


@pytest.mark.parametrize("n, n_columns", [(3, 7), (7, 2), (40, 5), (12, 30)])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_decoding_graphs(isa, n, n_columns, scale):
    rng = np.random.default_rng(n)
    columns = rng.integers(n_columns, size=n)
    weights = sparse.csr_array(scale * random_transitions(rng, n, "scattered"))
    graph = hmmc.HMM(scale * rng.random(n), weights, hmmc.LogScores(columns), normalized=False)
    xs = [rng.normal(size=(length, n_columns)) for length in rng.integers(1, 5, 9)]
    check_against_reference(graph, xs, [x[:, columns] for x in xs])


@pytest.mark.parametrize(
    "given, message",
    [
        (sparse.csr_array([[1, 0], [0, 0]]), "row 1 sums to 0"),
        (sparse.csc_array([[1, 0], [1.5, -0.5]]), r"\[1, 1\] is -0.5"),
        (sparse.coo_array([[1, 0], [np.nan, 1]]), r"\[1, 0\] is nan"),
        (sparse.csr_array((2, 3)), "must be square"),
        (sparse.coo_array((2**40, 2**40)), "the limit is"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(ValueError, match=message):
        hmmc.HMM([1, 0], given, hmmc.LogScores())


def test_a_million_states():
    """A few steps reach only a few states, so a small model knows the answers."""
    rng = np.random.default_rng(0)
    places = rng.permutation(MILLION)
    band, rates = hmmc.left_to_right(MILLION).tocoo(), rng.random(MILLION) + 1
    moves = sparse.coo_array((band.data, (places[band.row], places[band.col])))
    near, x = places[:10], rng.poisson(2, 4)
    small = hmmc.HMM(first_state(10), hmmc.left_to_right(10), hmmc.Poisson(rates[near]))
    tracemalloc.start()
    model = hmmc.HMM(np.eye(1, MILLION, places[0])[0], moves, hmmc.Poisson(rates))
    assert_close(model.log_likelihood(x), small.log_likelihood(x))
    assert_close(model.posterior(x)[:, near], small.posterior(x))
    assert np.array_equal(model.viterbi(x).states, near[small.viterbi(x).states])
    assert np.array_equal(model.best_paths(x, 3)[2].states, near[small.best_paths(x, 3)[2].states])
    assert np.isin(model.sample_paths(x, 20, seed=0), near).all()
    assert np.isin(model.sample(9, seed=0)[1], near).all()
    counts = model.expected_counts(x).transitions.tocsr()[near][:, near]
    assert_close(counts.toarray(), small.expected_counts(x).transitions.toarray())
    assert_close(*(hmmc.fit(x, own, max_iter=1).log_likelihood for own in (model, small)))
    assert model.stationary()[places[-1]] == 1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e9


def long_run(weights, start):
    """A lazy copy of the chain has the same shares, and its powers converge."""
    power = (weights + np.eye(len(weights))) / 2
    for _ in range(60):
        power = normalise(power @ power)
    return start @ power


@pytest.mark.parametrize("kind", ["zeros", "scattered", "left-right", "ring", "cycle", "identity"])
@pytest.mark.parametrize("n", [1, 2, 7, 60])
def test_stationary_of_reducible_and_periodic_chains(kind, n):
    rng = np.random.default_rng(n)
    weights = linalg.block_diag(*[random_transitions(rng, n, kind) for _ in range(3)])
    weights[0, [n, -1]] += 0.3, 0.1
    weights, start = normalise(weights), normalise(rng.random(3 * n))
    for given in (weights, sparse.csr_array(weights)):
        assert_close(model_of(given, start).stationary(), long_run(weights, start), 1e-12)


@pytest.mark.parametrize("n", [500, 5000, MILLION])
def test_stationary_of_large_chains(n):
    def shares(weights, start=None, wrap=False):
        return model_of(hmmc.banded(n, weights, wrap=wrap), start).stationary()

    assert_close(n * shares({1: 1}, first_state(n), wrap=True), 1, 1e-9)
    pairs = np.arange(n) % 2  # Many closed classes, each periodic.
    start = np.r_[0.75, np.zeros(n - 2), 0.25]
    assert_close(
        shares({1: 1 - pairs, -1: pairs}, start),
        (start + np.roll(start, 1) * pairs + np.roll(start, -1) * (1 - pairs)) / 2,
    )
    inner = np.r_[0, np.ones(n - 2), 0]  # The gambler's ruin.
    ruin = shares({-1: inner, 0: 1 - inner, 1: inner}, np.eye(1, n, n // 4)[0])
    assert_close(ruin[-1], n // 4 / (n - 1), 1e-6)
    assert_close(ruin[0] + ruin[-1], 1)
    queue = shares({-1: 1, 0: np.r_[1, np.zeros(n - 2), 2], 1: 2})  # Spans 2^n.
    assert_close(queue[::-1][:400] * 2.0 ** np.arange(1, 401), 1, 1e-9)


def test_stationary_of_a_large_random_graph():
    rng, n = np.random.default_rng(0), 30_000
    edges = sparse.coo_array(
        (rng.random(4 * n), (np.arange(4 * n) % n, rng.integers(n, size=4 * n)))
    )
    edges = edges + edges.T  # A reversible walk visits each state in proportion to its edges.
    degrees = edges.sum(axis=1)
    shares = model_of(sparse.diags(1 / degrees) @ edges).stationary()
    assert_close(shares / normalise(degrees), 1, 1e-8)


def test_stationary_of_two_wells():
    """Crossings are so rare that a solver which subtracts loses them."""
    n = 3000
    up = np.where(np.arange(n) < 1490, 1, 1.1)
    down = np.where(np.arange(n) < 1490, 1.1, 1)
    moves = hmmc.banded(n, {-1: down, 1: up})
    logs = np.cumsum(np.r_[0, np.log(moves.diagonal(1) / moves.diagonal(-1))])
    assert_close(model_of(moves).stationary(), normalise(np.exp(logs - logs.max())), 1e-9)


def test_left_to_right():
    assert hmmc.left_to_right(1).toarray().tolist() == [[1]]
    assert_close(
        hmmc.left_to_right(4, [0.8, 0, 0.6, 0.3], max_jump=2).toarray(),
        [[0.8, 0.1, 0.1, 0], [0, 0, 0.5, 0.5], [0, 0, 0.6, 0.4], [0, 0, 0, 1]],
    )
    assert hmmc.left_to_right(3, max_jump=10**12).nnz == 6
    assert hmmc.left_to_right(MILLION).nnz == 2 * MILLION - 1


def test_banded():
    walk = {1: 1, -1: [1, 1, 3], 0: 2}
    assert_close(
        hmmc.banded(3, walk).toarray(), normalise(np.array([[2, 1, 0], [1, 2, 1], [0, 3, 2]]))
    )
    ring = hmmc.banded(3, walk | {4: 1}, wrap=True)
    assert_close(ring.toarray(), normalise(np.array([[2, 2, 1], [1, 2, 2], [2, 3, 2]])))
    assert ring.has_canonical_format


@pytest.mark.parametrize(
    "build, arguments, message",
    [
        (hmmc.left_to_right, (0,), "n_states must be from 1"),
        (hmmc.left_to_right, (3, 1.5), "must be from 0 to 1"),
        (hmmc.left_to_right, (3, [0.5, 0.5]), "to match n_states"),
        (hmmc.left_to_right, (MILLION, 0.5, MILLION), "beyond the limit"),
        (hmmc.banded, (3, {1: 1}), "state 2 has no move"),
        (hmmc.banded, (3, {0: [1, -1, 1]}), r"weights\[0\]\[1\] is -1"),
    ],
)
def test_topology_refusals(build, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)


@pytest.mark.parametrize("n", [4000, 6000])
def test_stationary_of_wide_graphs_is_right_or_refused(n):
    rng = np.random.default_rng(0)
    ends = np.arange(3 * n) % n, rng.integers(n, size=3 * n) * (n < 5000)  # Random, or a star.
    graph = sparse.coo_array((np.ones(3 * n), ends), (n, n))

    def walk(bridge):
        edges = sparse.block_diag([graph, 2 * graph], "csr")
        edges += sparse.coo_matrix(([bridge], ([1], [n + 1])), edges.shape)
        degrees = (edges + edges.T) @ np.ones(2 * n)
        return model_of(sparse.diags(1 / degrees) @ (edges + edges.T)), degrees

    model, degrees = walk(1.0)
    assert_close(model.stationary() / normalise(degrees), 1, 1e-7)
    model, degrees = walk(0.0)
    assert_close(model.stationary() / normalise(degrees.reshape(2, n)).ravel(), 0.5, 1e-7)
    if n > 5000:
        with pytest.raises(ValueError, match="mixes too slowly"):
            walk(1e-14)[0].stationary()
