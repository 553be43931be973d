"""What a genome needs: bytes and memory maps in, `out=` and chunks out, gaps left out."""

import mmap
import tracemalloc

import numpy as np
import pytest
from cases import assert_close, check_against_reference

import hmmc

PROBS = np.array([[0.35, 0.15, 0.15, 0.35], [0.1, 0.4, 0.4, 0.1]])
BASES = hmmc.Categorical(PROBS, "ACGT", dict(zip("acgt", "ACGT", strict=True)), missing="Nn")
MODEL = hmmc.HMM([0.5, 0.5], [[0.99, 0.01], [0.02, 0.98]], BASES)
ONE_WAY = MODEL.replace(start=[1, 0], transitions=hmmc.left_to_right(2, 0.999))


def genome(length):
    return np.random.default_rng(0).choice(np.frombuffer(b"ACGTacgtNn", np.uint8), length)


def test_lower_case_and_gaps(isa):
    text = genome(60).tobytes()
    logs = np.log(np.vstack([PROBS.T, [1, 1]]))
    check_against_reference(
        MODEL.replace(), [text], [logs[list(map(b"ACGTN".index, text.upper()))]]
    )
    with pytest.raises(ValueError, match="step 70000: 'R' is not one of the symbols"):
        MODEL.viterbi(b"A" * 70_000 + b"R" + b"C" * 9000)


def test_bytes_are_read_in_place(tmp_path):
    letters = genome(2_000_000)
    letters.tofile(tmp_path / "bases")
    expected = MODEL.log_likelihood(letters.tobytes().decode()), MODEL.viterbi(letters).states
    with open(tmp_path / "bases", "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    forms = [letters.tobytes(), bytearray(letters), memoryview(letters), letters.view("S1"), mapped]
    forms += [np.memmap(tmp_path / "bases", mode="r"), np.repeat(letters, 2)[::2]]
    hmmc.fit(b"ACGT", MODEL, max_iter=1)  # Does its imports.
    for x in forms:
        tracemalloc.start()
        assert MODEL.log_likelihood(x) == expected[0]
        assert_close(MODEL.expected_counts(x).log_likelihood, expected[0])
        assert hmmc.fit(x, MODEL, max_iter=1).log_likelihood > expected[0]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < len(letters) / 2
        assert np.array_equal(MODEL.viterbi(x).states, expected[1])


@pytest.mark.parametrize("model", [MODEL, ONE_WAY])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "split", [{}, {"lengths": [1, 29_990, 9]}, {"groups": np.arange(30_000) % 11}]
)
def test_posterior_into_a_memory_map(isa, tmp_path, model, dtype, split):
    model, x = model.replace(), genome(30_000)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", dtype, (30_000, 2))
    assert model.posterior(x, out=out, **split) is out
    out.flush()
    expected = model.posterior(x, **split).astype(dtype)
    assert np.abs(np.load(tmp_path / "out.npy") - expected).max() <= np.finfo(dtype).tiny


def test_a_refusal_leaves_out_alone():
    model, out = MODEL.replace(emissions=hmmc.LogScores()), np.full((9000, 2), 7.0)
    for last, error in ((np.inf, ValueError), (-np.inf, hmmc.ImpossibleSequenceError)):
        with pytest.raises(error, match="step 8999"):
            model.posterior(np.vstack([np.zeros((8999, 2)), [last, last]]), out=out)
    frozen = np.broadcast_to(out, out.shape)
    for bad in (out[1:], out.astype(int), np.asfortranarray(out), frozen, out.tolist(), out):
        with pytest.raises((TypeError, ValueError), match=r"^out "):
            model.posterior(out, out=bad)
    assert (out == 7).all()


@pytest.mark.parametrize("model", [MODEL, ONE_WAY, ONE_WAY.replace(end=[1, 0])])
@pytest.mark.parametrize("size", [1, 64, 1499, 1500, 10**30])
@pytest.mark.parametrize("lengths", [None, [3, 1400, 1, 96]])
def test_chunks_are_the_posterior(isa, model, size, lengths):
    model, x = model.replace(), genome(1500)
    chunks = list(model.posterior_chunks(x, size, lengths=lengths))
    assert max(map(len, chunks)) <= size
    assert_close(np.concatenate(chunks), model.posterior(x, lengths=lengths))


def test_chunks_place_their_refusals():
    with pytest.raises(ValueError, match="step 700 of sequence 1"):
        list(MODEL.posterior_chunks([b"AC", b"A" * 700 + b"?"], 100))
    model = MODEL.replace(emissions=hmmc.Categorical([[1, 0], [1, 0]]))
    with pytest.raises(hmmc.ImpossibleSequenceError, match="step 250"):
        list(model.posterior_chunks(np.eye(1, 900, 250)[0], 100))


def runs(segments):
    return list(zip(*(part.tolist() for part in segments), strict=True))


@pytest.mark.parametrize("scan_rows", [1, 7, 20, 2**22])
def test_segments_leave_out_gaps(monkeypatch, scan_rows):
    monkeypatch.setattr(hmmc.results, "SCAN_ROWS", scan_rows)
    text = b"NN" + b"At" * 9 + b"nnn" + b"A" * 7 + b"gC" * 10 + b"N"
    assert runs(MODEL.viterbi(text).segments()) == [(0, 30, 0), (30, 51, 1)]
    kept = [(2, 20, 0), (23, 30, 0), (30, 50, 1)]
    assert runs(MODEL.viterbi(text).segments(skip_missing=True)) == kept
    assert runs(MODEL.viterbi(list(text.decode())).segments(skip_missing=True)) == kept
    listed = MODEL.viterbi([text, b"NNN", b"AA", b"TT"]).segments(skip_missing=True)
    assert list(map(runs, listed)) == [kept, [], [(0, 2, 0)], [(0, 2, 0)]]
