"""Forced alignment, against the definition of CTC and against Viterbi on the same chain."""

import itertools

import numpy as np
import pytest
from cases import assert_close
from scipy import sparse

import hmmc


def classes_by_frame(alignment, targets, n_frames, blank):
    classes = np.full(n_frames, -1 if blank is None else blank)
    for start, stop, target in zip(alignment.start, alignment.stop, targets, strict=True):
        classes[start:stop] = target
    return classes


def collapse(classes, blank):
    return tuple(label for label, _ in itertools.groupby(classes) if label != blank)


@pytest.mark.parametrize("n_frames", [1, 2, 5, 7])
@pytest.mark.parametrize("blank", [0, 2])
def test_the_best_labelling_that_collapses_to_the_targets(isa, n_frames, blank):
    log_probs = np.random.default_rng(n_frames).normal(size=(n_frames, 3))
    best = {}
    for classes in itertools.product(range(3), repeat=n_frames):
        offer = log_probs[range(n_frames), classes].sum(), classes
        best[collapse(classes, blank)] = max(best.get(collapse(classes, blank), offer), offer)
    for count in range(n_frames + 2):
        for targets in itertools.product({0, 1, 2} - {blank}, repeat=count):
            if targets not in best:
                with pytest.raises(hmmc.ImpossibleSequenceError, match="too few frames"):
                    hmmc.align(log_probs, targets, blank)
                continue
            found = hmmc.align(log_probs, targets, blank)
            assert_close(found.log_prob, best[targets][0])
            assert tuple(classes_by_frame(found, targets, n_frames, blank)) == best[targets][1]


@pytest.mark.parametrize("count", [1, 2, 4, 9, 12])
def test_the_best_division_of_the_frames(isa, count):
    rng = np.random.default_rng(count)
    log_probs, targets = rng.normal(size=(12, 3)), rng.integers(3, size=count)
    best = max(
        log_probs[range(12), np.repeat(targets, np.diff([0, *cuts, 12]))].sum()
        for cuts in itertools.combinations(range(1, 12), count - 1)
    )
    found = hmmc.align(log_probs, targets)
    assert_close(found.log_prob, best)
    assert [0, *found.stop] == [*found.start, 12]
    spans = zip(found.start, found.stop, targets, strict=True)
    assert_close(found.score, [log_probs[start:stop, own].mean() for start, stop, own in spans])


def chain_for(targets, blank):
    """The alignments as the paths of a model, and the states that are targets."""
    columns = targets if blank is None else np.insert(targets, range(len(targets) + 1), blank)
    n, margin = len(columns), 1 if blank is None else 2
    skips = (columns[2:] != columns[:-2]) * (blank is not None)
    moves = sparse.diags([np.ones(n), np.ones(n - 1), skips.astype(float)], [0, 1, 2])
    start = (np.arange(n) < margin).astype(float)
    model = hmmc.HMM(start, moves, hmmc.LogScores(columns), end=start[::-1], normalized=False)
    return model, np.arange(margin - 1, n, margin)


def utterance(rng, n_frames, count, n_classes, kind):
    targets = rng.integers(1, n_classes, size=count)
    log_probs = rng.normal(size=(n_frames, n_classes))
    if kind == "ties":
        return log_probs.round(), targets
    if kind != "noise":
        spoken = targets.copy()
        if kind == "misread":  # The narrow sweep loses the path here.
            spoken[count // 4 : count // 2] = np.roll(spoken, -count // 4)[count // 4 : count // 2]
        frames = np.sort(rng.choice(n_frames, count, replace=False))
        log_probs[:, 0] += 5
        log_probs[frames, spoken] += 10
    if kind == "masked":
        log_probs[rng.random(log_probs.shape) < 0.02] = -np.inf
    return log_probs, targets


def check_against_viterbi(log_probs, targets, blank, isas):
    model, states = chain_for(targets, blank)
    try:
        path = model.viterbi(log_probs)
    except hmmc.ImpossibleSequenceError as error:
        for _ in isas():
            with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
                hmmc.align(log_probs, targets, blank)
            assert raised.value.step == error.step or "too few" in str(raised.value)
        return
    for _ in isas():
        found = hmmc.align(log_probs, targets, blank)
        assert np.array_equal(found.start, np.searchsorted(path.states, states, "left"))
        assert np.array_equal(found.stop, np.searchsorted(path.states, states, "right"))
        assert_close(found.log_prob, path.log_prob, 1e-12)


@pytest.mark.parametrize("blank", [0, None])
@pytest.mark.parametrize("kind", ["noise", "ties", "clear", "misread", "masked"])
def test_the_path_is_viterbis(each_isa, blank, kind):
    rng = np.random.default_rng(0)
    sizes = [(rng.integers(40, 200), count, 5) for count in range(3, 40)]
    for size in [*sizes, (400, 100, 700), (4100, 2304, 30), (3200, 3001, 40), (30_001, 300, 4)]:
        check_against_viterbi(*utterance(rng, *size, kind), blank, each_isa)


@pytest.mark.parametrize("frame", [0, 63, 64, 2500, 4199])
def test_the_first_impossible_frame_is_named(isa, frame):
    log_probs, targets = utterance(np.random.default_rng(0), 4200, 2100, 9, "clear")
    log_probs[frame] = -np.inf
    with pytest.raises(hmmc.ImpossibleSequenceError, match=f"by frame {frame}$"):
        hmmc.align(log_probs, targets, 0)


def test_an_hour_of_speech():
    """Every frame's best class is that of a planted alignment, so no other can beat it."""
    rng = np.random.default_rng(0)
    targets = rng.integers(1, 29, 50_000)
    starts = 3 * np.sort(rng.choice(60_000, 50_000, replace=False))
    log_probs = rng.random((180_000, 29), np.float32) - 3
    classes = np.zeros(180_000, int)
    classes[starts] = classes[starts + 1] = targets
    log_probs[range(180_000), classes] = -0.25
    found = hmmc.align(log_probs, targets, blank=0)
    assert np.array_equal(found.start, starts)
    assert np.array_equal(found.stop, starts + 2)
    assert found.log_prob == -45_000


def test_any_real_array_will_do(isa):
    log_probs, targets = utterance(np.random.default_rng(0), 50, 11, 13, "ties")
    expected = hmmc.align(log_probs, targets, 0)
    forms = [log_probs.astype(kind) for kind in ("f2", "f4", ">f8", "i1", "i8")]
    forms += [log_probs.tolist(), np.asfortranarray(log_probs), log_probs[::-1].copy()[::-1]]
    for form in forms:
        for found, wanted in zip(hmmc.align(form, list(targets), 0), expected, strict=True):
            assert np.array_equal(found, wanted)


@pytest.mark.parametrize(
    "log_probs, targets, blank, message",
    [
        (np.zeros((2, 3)), [1, 1], 0, "need at least 3, with a blank between repeats, but .* 2"),
        (np.zeros((2, 3)), [1, 2, 1], None, "3 targets need at least 3, but there are 2"),
        (np.zeros((2, 3)), [1, 3], 0, r"targets\[1\] is 3"),
        (np.zeros((2, 3)), [-1], 0, r"targets\[0\] is -1"),
        (np.zeros((2, 3)), [1, 0], 0, r"targets\[1\] is 0, but that is the blank"),
        (np.zeros((2, 3)), [], None, "not empty"),
        (np.zeros((2, 3)), [1], 3, "blank must be from 0 to 2"),
        (np.zeros((1, 2, 3)), [1], 0, r"shape \(frames, classes\)"),
        ([[0, 0, 0], [0, 0, np.nan]], [1], 0, r"log_probs\[1\] has NaN"),
        ([[0, np.inf, 0], [0, 0, 0]], [1], 0, r"log_probs\[0\] has NaN or \+inf"),
        (np.broadcast_to(0.0, (10**9, 3)), [1, 2] * 1000, 0, "beyond the limit"),
    ],
)
def test_refusals(log_probs, targets, blank, message):
    with pytest.raises(ValueError, match=message):
        hmmc.align(log_probs, targets, blank)
