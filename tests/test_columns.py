"""The fast readers of lists, text and groups, against plain Python."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from cases import assert_close

import hmmc
from hmmc.data.columns import array_of, is_missing, numbered, read_column

MOVES = [[0.8, 0.2], [0.3, 0.7]]
PAIRS = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Gaussian([[0, 1], [3, 2]], [[1, 2], [2, 1]]))
# Of every length, and differing in one byte at any place.
WORDS = ["", "é", "a\0b", *("x" * k + "y" + "x" * n for k in range(26) for n in range(0, 20, 2))]


def polars_series(items, kind="String"):
    polars = pytest.importorskip("polars")
    if kind == "Enum":
        return polars.Series(items, dtype=polars.Enum(["unused", *sorted(set(items) - {None})]))
    halves = [
        polars.Series(["cut", *half], dtype=getattr(polars, kind))[1:] for half in halved(items)
    ]
    return polars.concat(halves, rechunk=False)


def arrow_series(items, kind):
    arrow = pytest.importorskip("pyarrow")
    halves = [arrow.array(["cut", *half], getattr(arrow, kind)())[1:] for half in halved(items)]
    return pd.Series(pd.arrays.ArrowExtensionArray(arrow.chunked_array(halves)))


def halved(items):
    return items[: len(items) // 2], items[len(items) // 2 :]


@pytest.fixture(autouse=True)
def no_column_is_short(monkeypatch):
    monkeypatch.setattr("hmmc.data.columns.FEW_ROWS", 0)


TEXT_FORMS = [
    list,
    tuple,
    lambda items: [item and "".join(list(item)) for item in items],
    lambda items: np.array(items[::-1], object)[::-1],
    lambda items: pd.Series(items),
    lambda items: pd.Series(items, dtype="string"),
    lambda items: pd.Series(items, dtype="category").cat.add_categories("unused"),
    lambda items: arrow_series(items, "string"),
    lambda items: arrow_series(items, "large_string"),
    polars_series,
    lambda items: polars_series(items, "Categorical"),
    lambda items: polars_series(items, "Enum"),
]


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("n_words", [3, 254, 255, 256, len(WORDS)])
def test_text_is_read_as_its_indices(form, n_words):
    rng, words = np.random.default_rng(0), WORDS[:n_words]
    codes = np.concatenate([np.arange(n_words + 1), rng.integers(0, n_words + 1, 600)])
    items = [[*words, None][code] for code in codes]
    found = numbered(read_column(form(items)))
    assert found.codes.tolist() == codes.tolist()
    assert [None if is_missing(word) else word for word in found.values] == [*words, None]

    plain = PAIRS.replace(emissions=hmmc.Categorical(rng.dirichlet(np.ones(n_words), 2)))
    named = plain.replace(emissions=plain.emissions.replace(symbols=words))
    expected = plain.posterior(np.where(codes == n_words, np.nan, codes))
    assert np.array_equal(named.posterior(form(items)), expected)
    with pytest.raises(ValueError, match=f"step {len(items)}: 'new' is not one"):
        named.viterbi(form([*items, "new"]))


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_a_fit_learns_the_same_from_any_form_of_text(form):
    items = [WORDS[k] for k in np.random.default_rng(0).integers(3, 200, 300)]
    tags = ["long" if len(item) > 15 else "short" for item in items]
    template = hmmc.Categorical(unknown="rare")
    expected = hmmc.fit(np.array(items), template, labels=np.array(tags), seed=0).model
    assert hmmc.fit(form(items), template, labels=form(tags), seed=0).model == expected


@pytest.mark.parametrize(
    "items",
    [
        [1, -2, 0, 2**30 - 1, -(2**30), 2**63 - 1],
        [1, 2**70],
        [1, 2.5, 2**53 - 1],
        [0.5, 1],
        [1, None],
        [0.5, 1, None],
        [True, False],
        [1, True],
        [1.5, np.float32(2)],
        [[1, 2], (3, 4)],
        [(1, 2), [3, 4.5]],
        [[1.5, 2.5], np.array([3, 4])],
    ],
)
def test_lists_of_numbers_are_read_as_numpy_reads_them(items):
    found, expected = array_of(items), np.array(items)
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("rows", [[[1.0, 2.0], [3.0], [4.0, 5.0]], [[1, 2], 3, [4, 5]]])
def test_ragged_rows_are_refused(rows):
    with pytest.raises(ValueError, match="rows differ in length"):
        PAIRS.log_likelihood(rows)


def test_arrays_that_are_not_alike_are_joined_by_value():
    x = np.random.default_rng(0).integers(0, 5, (8, 2)).astype(float)
    expected = PAIRS.log_likelihood(x, lengths=[4, 4])
    for second in (np.asfortranarray(x[4:]), x[4:].astype(np.int64), x[4:].astype(">f8")):
        assert np.array_equal(PAIRS.log_likelihood([x[:4], second]), expected)
    with pytest.raises(ValueError, match="sequence 1 has 1 feature"):
        PAIRS.log_likelihood([x[:, :1].repeat(2, axis=1), x[:, 0].copy()])


ID_FORMS = [
    lambda ids: ids,
    lambda ids: ids.astype(np.int16),
    lambda ids: (ids << 50).tolist(),
    lambda ids: np.where(ids == 0, np.where(np.arange(len(ids)) % 3, 0.0, -0.0), ids),
    lambda ids: ids.astype(np.longdouble),
    lambda ids: ids.astype("M8[D]"),
    lambda ids: ids.astype(str),
    lambda ids: [str(k) if row % 2 else np.str_(k) for row, k in enumerate(ids)],
    lambda ids: pd.Series(ids.astype(str)),
    lambda ids: pd.Series(ids, dtype="category"),
]


@pytest.mark.parametrize("form", ID_FORMS)
@pytest.mark.parametrize(
    "ids",
    [
        np.repeat([3, 0, 2], [5, 1, 9]),
        np.repeat([3, 0, 3], 5),
        np.arange(7)[::-1],
        np.tile([4, 0, 2], 6),
        np.tile([4, 0, 0], 6),
        np.tile([4, 0, 2], 6)[:-1],
        np.random.default_rng(0).integers(0, 40, 200),
    ],
)
def test_groups_in_any_order(ids, form):
    x, rows = np.random.default_rng(0).normal(1, 2, (len(ids), 2)), defaultdict(list)
    for row, name in enumerate(ids.tolist()):
        rows[name].append(row)
    parts = [x[own] for own in rows.values()]
    expected = np.empty((len(x), 2))
    expected[np.concatenate(list(rows.values()))] = np.concatenate(PAIRS.posterior(parts))
    for table in (x, np.asfortranarray(x)):
        assert_close(PAIRS.log_likelihood(table, groups=form(ids)), PAIRS.log_likelihood(parts))
        assert_close(PAIRS.posterior(table, groups=form(ids)), expected)


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series(["a", "b", "a", None, "b", None]),
        pd.Series(["a", "a", "a", None, None, None], dtype="category"),
        ["a", "b", "a", pd.NA, "a", "b"],
        np.array([1, 1, 1, "NaT", 2, 2], "M8[D]"),
        [1.0, 2.0, 3.0, np.nan, 1.0, 2.0],
    ],
)
def test_a_missing_group_is_named(ids):
    with pytest.raises(ValueError, match=r"groups\[3\] is missing"):
        PAIRS.log_likelihood(np.zeros((6, 2)), groups=ids)
