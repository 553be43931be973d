import subprocess
import sys

import numpy as np
import pytest
from lattices import enumerated, random_batch
from numpy.testing import assert_allclose, assert_array_equal

import hmmc
from hmmc import lattice
from hmmc.errors import ImpreciseError


def check(start, moves, scores, end, lengths, tolerance=1e-9):
    options = {"log_end": end, "lengths": lengths}
    doubles = [np.asarray(part, float) for part in (start, moves, scores, end)]
    values, slopes, best = enumerated(*doubles, lengths)
    found = lattice.gradients(start, moves, scores, **options)
    for own in (found.log_partition, lattice.log_partition(start, moves, scores, **options)):
        assert_allclose(own, values, rtol=tolerance, atol=tolerance)
    for own, expected in zip(found[1:], slopes, strict=True):
        assert own.shape == expected.shape
        assert_allclose(own, expected, atol=tolerance * 10)
    return lattice.viterbi(start, moves, scores, **options), best


def test_random_batches_match_enumeration(isa, round_seed):
    for seed in range(150):
        start, moves, *rest = case = random_batch([round_seed, seed])
        found, best = check(*case)
        if moves.shape[-2:] == (3, 3) and min(np.min(start), np.min(rest[1])) > -1e4:
            assert_array_equal(found, best)  # Others have paths that tie but for rounding.


def test_floats_and_any_layout_in_memory():
    for seed in range(30):
        *parts, lengths = random_batch(seed)
        singles = [np.array(part, np.float32, order="F") for part in parts]
        check(*singles, lengths.astype(np.uint8), tolerance=1e-6)
        assert lattice.gradients(*singles[:3], lengths=lengths).scores.dtype == np.float32
    start, moves, scores = np.zeros(2), np.eye(2, dtype=int), np.arange(12.0).reshape(2, 3, 2)
    check(start.astype(">f8"), moves, scores[::-1, ::-1], [0, 1], [3, 2])


@pytest.mark.parametrize("size", [700, 1e4, 1e12, 1e30, 1e300])
@pytest.mark.parametrize("by_step", [False, True])
def test_weights_of_any_size(size, by_step):
    rng = np.random.default_rng(0)
    zeros, moves, scores = np.zeros(3), rng.normal(size=(3, 3)), rng.normal(size=(2, 4, 3))
    moves = np.tile(moves, (4, 1, 1)) if by_step else moves
    moves[..., 0, 1] = -size
    assert_array_equal(*check(zeros, moves, scores, zeros, [4, 3]))
    scores[0, 1] = [size, 0, 0]
    scores[0, 2] = [0, 3 * size, 0]  # Which makes the faint move worth taking.
    moves[..., 1, 2] = size / 2
    values = lattice.log_partition(zeros, moves, scores, lengths=[4, 3])
    assert_allclose(values, enumerated(zeros, moves, scores, zeros, [4, 3])[0], rtol=1e-12)
    if size < 1e5:
        assert_array_equal(*check(zeros, moves, scores, zeros, [4, 3]))


@pytest.mark.parametrize("n", [1, 5, 17, 70])
def test_large_batches_match_the_reference(n):
    rng = np.random.default_rng(n)
    start, moves, scores = rng.normal(size=n), rng.normal(size=(n, n)), rng.normal(size=(700, 9, n))
    lengths = rng.integers(1, 10, 700)
    scores[[3, 650], 0] = -np.inf
    found = lattice.gradients(start, moves, scores, lengths=lengths, threads=1)
    assert_array_equal(np.flatnonzero(np.isinf(found.log_partition)), [3, 650])
    assert not found.scores[[3, 650]].any()
    assert_allclose(found.transitions.sum(), (np.delete(lengths, [3, 650]) - 1).sum())
    for b in (0, 699):
        arguments = np.exp(start), np.exp(moves), scores[b, : lengths[b]]
        assert_allclose(found.log_partition[b], hmmc.reference.log_likelihood(*arguments))
        assert_allclose(found.scores[b, : lengths[b]], hmmc.reference.posterior(*arguments))
    again = lattice.gradients(start, moves, scores, lengths=lengths, threads=3)
    assert all(np.array_equal(a, b) for a, b in zip(found, again, strict=True))


def test_one_sequence_and_none():
    found = lattice.gradients(0, 0, np.zeros((3, 2)))
    assert found.log_partition == pytest.approx(3 * np.log(2)) and found.end is None
    assert found.transitions.shape == () and found.transitions == pytest.approx(2)
    assert lattice.viterbi(0, 0, np.zeros((3, 2)), lengths=2).tolist() == [0, 0, -1]
    assert lattice.log_partition(0, 0, np.zeros((0, 3, 2))).shape == (0,)
    assert lattice.gradients(0, 0, np.zeros((2, 0, 2))).log_partition.tolist() == [0, 0]


def test_paths_that_a_double_cannot_compare_are_refused():
    moves, scores = np.where(np.eye(3), 0, -np.inf), np.array([[0, -1e30, -1e30], [-np.inf, 0, 1]])
    assert lattice.log_partition(0, moves, scores) == pytest.approx(-1e30)
    with pytest.raises(ImpreciseError):
        lattice.gradients(0, moves, scores)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_scores": np.zeros(2)}, "log_scores has shape"),
        ({"log_start": np.zeros(3)}, r"log_start has shape \(3,\)"),
        ({"log_transitions": np.zeros((2, 2, 2))}, r"broadcast to \(2, 3, 2, 2\)"),
        ({"lengths": [1]}, "lengths has shape"),
        ({"lengths": [1, 4]}, r"lengths\[1\] is 4"),
        ({"lengths": [-1, 2]}, r"lengths\[0\] is -1"),
        ({"lengths": [1.0, 2.0]}, "whole numbers"),
        ({"log_end": [0, np.inf]}, r"log_end\[1\] is inf"),
        ({"log_end": [0, 1j]}, "real numbers"),
        ({"log_transitions": [[0, 0], [np.nan, 0]]}, r"log_transitions\[1, 0\] is nan"),
        ({"log_scores": np.full((2, 3, 2), np.nan), "lengths": [0, 1]}, r"log_scores\[1, 0, 0\]"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"log_start": 0, "log_transitions": 0, "log_scores": np.zeros((2, 3, 2))}
    for function in (lattice.log_partition, lattice.gradients, lattice.viterbi):
        with pytest.raises((TypeError, ValueError), match=message):
            function(**good | change)


def test_neither_framework_is_imported():
    source = (
        "import sys, hmmc; hmmc.CRF, hmmc.lattice; assert not {'torch', 'jax'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", source], check=True)
