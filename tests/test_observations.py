"""Every form of input gives the same answers, in its own form. Bad input names its place."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close

import hmmc

MOVES = [[0.8, 0.2], [0.3, 0.7]]
PAIRS = hmmc.HMM(
    [0.5, 0.5], MOVES, hmmc.Gaussian([[0, 1], [3, 2]], [[1, 2], [2, 1]]), states=["a", "b"]
)
SINGLE = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Gaussian([0, 3], [1, 2]))
CODES = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Categorical([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2]]))
LETTERS = CODES.replace(
    emissions=CODES.emissions.replace(symbols="ACé", aliases={"a": "A", "n": "N"}, missing="N")
)
WORDS = CODES.replace(emissions=CODES.emissions.replace(symbols=["up", "down", "flat"]))
X = np.random.default_rng(0).integers(0, 5, (700, 2)).astype(float)
INDICES = X[:, 0].astype(np.int64) % 3


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def packed_field(x):
    records = np.zeros(len(x), [("flag", "u1"), ("values", "f8", 2)])
    records["values"] = x
    return records["values"]


def polars_frame(x):
    import polars

    return polars.DataFrame({"u": x[:, 0].astype(int), "v": x[:, 1]})


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        packed_field,
        polars_frame,
        pd.DataFrame,
        np.ndarray.tolist,
        lambda x: np.repeat(x, 3, axis=0)[::3],
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
        lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "Float32"}),
        lambda x: tuple(map(tuple, x)),
        *(
            lambda x, kind=kind: x.astype(kind)
            for kind in ["f2", "f4", "g", ">f8", ">i4", "O", *"bBhHiIlLq"]
        ),
    ],
)
def test_layouts_and_types_give_the_same_bits(isa, form):
    model = PAIRS.replace()
    for lengths in (None, [70] * 10):
        expected = model.posterior(X, lengths=lengths)
        assert np.array_equal(model.posterior(form(X), lengths=lengths), expected)


def test_every_way_to_say_missing():
    expected = SINGLE.log_likelihood(np.array([1, np.nan, 2]))
    forms = [
        [1, None, 2],
        [1, pd.NA, 2],
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series([1, None, 2], dtype="category"),
        np.ma.array([1, 99, 2], mask=[0, 1, 0]),
        np.array([[1], [np.nan], [2]]),
    ]
    assert [SINGLE.log_likelihood(x) for x in forms] == [expected] * len(forms)
    assert_close(SINGLE.log_likelihood([None, None]), 0, 1e-15)


def test_symbols_in_every_form():
    codes = np.array([0, 2, np.nan, 1, 0])
    words = ["up", "flat", None, "down", "up"]
    forms = [
        (LETTERS, "AéNCa"),
        (LETTERS, "AénCa".encode("latin-1")),
        (LETTERS, np.frombuffer("AéNCA".encode("latin-1"), np.uint8)),
        (LETTERS, np.array(list("AéNCa"))),
        (LETTERS, list("AéNCa")),
        (WORDS, words),
        (WORDS, pd.Series(words)),
        (WORDS, pd.Series(words, dtype="category")),
        (WORDS, pd.DataFrame({"word": pd.array(words, dtype="string")})),
        (
            WORDS.replace(emissions=WORDS.emissions.replace(unknown="missing")),
            [*words[:2], "?", *words[3:]],
        ),
        (
            CODES.replace(emissions=CODES.emissions.replace(symbols=[7, -1, 300])),
            [7, 300, None, -1, 7],
        ),
    ]
    for model, x in forms:
        assert model.log_likelihood(x) == CODES.log_likelihood(codes), x


def test_many_sequences_in_every_form():
    parts = np.split(X, [3, 4, 300])
    lengths = [len(part) for part in parts]
    alone = [PAIRS.posterior(part) for part in parts]
    likelihoods = [PAIRS.log_likelihood(part) for part in parts]
    assert_close(PAIRS.posterior(X, lengths=lengths), np.concatenate(alone))
    swapped = [pd.DataFrame(parts[0]), *(pd.DataFrame(part)[[1, 0]] for part in parts[1:])]
    for listed in (
        parts,
        [part.tolist() for part in parts],
        [parts[0].astype(int), *parts[1:]],
        swapped,
    ):
        assert_close(PAIRS.log_likelihood(listed), likelihoods)
        for found, expected in zip(PAIRS.posterior(listed), alone, strict=True):
            assert_close(found, expected)

    ids = np.repeat(["z", "y", "x", "w"], lengths)
    shuffled = np.random.default_rng(0).permutation(ids)
    source = np.empty(len(X), int)
    source[np.argsort(shuffled, kind="stable")] = np.argsort(ids, kind="stable")
    frame = pd.DataFrame(X[source], index=source).assign(id=shuffled)
    posterior = PAIRS.posterior(frame, groups="id")
    assert list(posterior.columns) == ["a", "b"]
    assert_close(posterior.sort_index(), np.concatenate(alone))
    by_name = dict(zip("zyxw", likelihoods, strict=True))
    assert_close(
        PAIRS.log_likelihood(frame, groups="id"), [by_name[k] for k in dict.fromkeys(shuffled)]
    )
    labels = PAIRS.viterbi(frame, groups="id").labels.sort_index()
    assert labels.tolist() == PAIRS.viterbi(X, lengths=lengths).labels.tolist()


def test_lists_of_token_lists_and_bytes():
    expected = CODES.log_likelihood([np.array([0, 1]), np.array([1, 1])])
    assert_close(WORDS.log_likelihood([["up", "down"], ["down", "down"]]), expected)
    assert_close(LETTERS.log_likelihood([b"AC", b"CC"]), expected)


def test_segments_stop_at_sequence_ends():
    path = SINGLE.viterbi([-2, -2, 9, 9, 9, -2], lengths=[3, 3])
    assert np.array_equal(path.segments(), [[0, 2, 3, 5], [2, 3, 5, 6], [0, 1, 1, 0]])


def with_value(x, row, value):
    x = x.astype(np.result_type(x, np.asarray(value)))
    x[row] = value
    return x


@pytest.mark.parametrize(
    "model, x, options, message",
    [
        *(
            (CODES, with_value(INDICES, 650, bad), {}, f"step 650: {bad} is not a symbol")
            for bad in (-1, 3, 1.5, 2**32, np.inf)
        ),
        (
            CODES,
            with_value(INDICES, 81, -1),
            {"lengths": [70] * 10},
            r"step 11 of sequence 1 \(row 81\)",
        ),
        (CODES, [0, 1, 5, 0], {"groups": [1, 2, 1, 2]}, r"step 1 of sequence 0 \(row 2\)"),
        (PAIRS, with_value(X, 5, -np.inf), {}, "step 5: .*not finite"),
        (PAIRS, [X, with_value(X, 5, np.inf)], {}, "step 5 of sequence 1"),
        (SINGLE, [1, "2"], {}, "step 1: '2' is not a real number"),
        (SINGLE, [1, 10**400], {}, "step 1"),
        (LETTERS, "ACXA", {}, "step 2: 'X' is not one of the symbols"),
        (LETTERS, "AC漢A", {}, "step 2: '漢'"),
        (WORDS, ["up", "Down"], {}, "step 1: 'Down'"),
        (SINGLE, [], {}, "empty"),
        (SINGLE, [X[:, 0], X[:0, 0]], {}, "sequence 1 is empty"),
        (SINGLE, X, {}, "2 feature.* take 1"),
        (PAIRS, X[:, 0], {}, "1 feature.* take 2"),
        (PAIRS, [X, X[:, :1]], {}, "sequence 1 has 1 feature"),
        (PAIRS, X[None], {}, r"not \(1, 700, 2\)"),
        (CODES, [[0, 1], [2, 0]], {}, "list of arrays"),
        (CODES, [[0, 1], [2]], {}, "list of arrays"),
        (PAIRS, X, {"lengths": [300, 300]}, "add up to 600, but there are 700"),
        (PAIRS, X, {"lengths": [700, 0]}, r"lengths\[1\] is 0"),
        (PAIRS, X, {"lengths": [701, -1]}, r"lengths\[1\] is -1"),
        (PAIRS, X, {"lengths": [699.5, 0.5]}, r"lengths\[0\] is 699.5"),
        (PAIRS, X, {"lengths": [2**63 - 1, 2**63 - 1, 702]}, r"lengths\[0\]"),
        (PAIRS, X, {"lengths": [2**64, 700]}, r"lengths\[0\]"),
        (PAIRS, X, {"lengths": [700], "groups": INDICES}, "not both"),
        (PAIRS, X, {"groups": INDICES[1:]}, "700 rows"),
        (SINGLE, [1, 2, 3], {"groups": [1, None, 1]}, r"groups\[1\] is missing"),
        (SINGLE, [1, 2, 3], {"groups": [1, 1, np.nan]}, r"groups\[2\] is missing"),
        (PAIRS, pd.DataFrame(X), {"groups": "id"}, "named 'id'"),
        (PAIRS, X, {"threads": 0}, "threads"),
        (PAIRS, X, {"inputs": X}, "inputs"),
        (
            SINGLE.replace(emissions=hmmc.LogScores()),
            [[0, 0], [0, np.nan]],
            {},
            "step 1.*partly NaN",
        ),
    ],
)
def test_bad_values_name_their_place(model, x, options, message):
    for method in (model.log_likelihood, model.viterbi, model.posterior, model.expected_counts):
        with pytest.raises(ValueError, match=message):
            method(x, **options)


@pytest.mark.parametrize(
    "model, x",
    [
        (SINGLE, "123"),
        (SINGLE, [1j]),
        (SINGLE, None),
        (SINGLE, iter([1])),
        (WORDS, [0, 1]),
        (WORDS, "up"),
    ],
)
def test_wrong_kinds_of_input(model, x):
    with pytest.raises(TypeError):
        model.log_likelihood(x)


def polars_series(items):
    import polars

    return polars.Series(items)


@pytest.mark.parametrize(
    ("first", "form"),
    [
        (2**53, lambda ids: pd.Series(ids, dtype="Int64")),
        (2**63, lambda ids: pd.Series(ids, dtype="UInt64")),
        (2**63, list),
    ],
)
def test_large_ids_stay_apart(first, form):
    ids = form([(first, first + 1, 7)[code] for code in INDICES.tolist()])
    assert_close(PAIRS.log_likelihood(X, groups=ids), PAIRS.log_likelihood(X, groups=INDICES))


@pytest.mark.parametrize(
    "form",
    [
        polars_series,
        lambda items: pd.Series(items, dtype="Int64"),
        lambda items: pd.Series(items, dtype="Int64").to_frame(),
        lambda items: pd.Series(items, dtype="Int64").astype("category"),
        lambda items: [np.nan if item is None else item for item in items],
        lambda items: np.ma.masked_equal([item or 0 for item in items], 0),
    ],
)
def test_large_symbols_stay_apart_beside_a_gap(form):
    a, b, c = symbols = [2**53, 2**53 + 1, 7]
    model = CODES.replace(emissions=CODES.emissions.replace(symbols=symbols))
    expected = CODES.log_likelihood([None, 1, 0, 1, 2])
    assert_close(model.log_likelihood(form([None, b, a, b, c])), expected)
    pieces = [np.array([b, a]), np.array([np.nan, c])]
    assert_close(model.log_likelihood(pieces)[0], CODES.log_likelihood([1, 0]))


def test_a_gap_among_categories_of_dates_is_missing():
    days = pd.date_range("2020-01-01", periods=3)
    model = CODES.replace(emissions=CODES.emissions.replace(symbols=list(days)))
    x = pd.Series(pd.Categorical.from_codes([1, -1, 0], days))
    assert_close(model.log_likelihood(x), CODES.log_likelihood([1, None, 0]))


def test_errors_survive_pickling():
    model = CODES.replace(end=[0, 0])
    with pytest.raises(hmmc.ImpossibleSequenceError) as raised:
        model.viterbi([0, 1, 2])
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.sequence, copy.step, str(copy)) == (0, 2, str(raised.value))
