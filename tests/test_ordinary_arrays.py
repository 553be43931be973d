"""Masks, byte orders, wide numbers and Arrow's types read as the values that they hold."""

import ctypes
import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
from cases import assert_close

import hmmc
from hmmc.data.inputs import inputs_of_step, read_inputs

MOVES = [[0.9, 0.1], [0.3, 0.7]]
LEVELS = hmmc.HMM([0.6, 0.4], MOVES, hmmc.Gaussian([0, 3], [1, 2]))
COUNTS = LEVELS.replace(emissions=hmmc.Poisson([1, 3]))
CODES = LEVELS.replace(emissions=hmmc.Categorical([[0.1, 0.2, 0.3, 0.4], [0.4, 0.3, 0.2, 0.1]]))
NUMBERED = CODES.replace(emissions=CODES.emissions.replace(symbols=[0, 1, 2, 3]))
WORDS = CODES.replace(emissions=CODES.emissions.replace(symbols=["nil", "one", "two", "three" * 3]))
PAIRS = LEVELS.replace(emissions=hmmc.Gaussian([[0, 1], [3, 2]], [[1, 2], [2, 1]]))
DRIVEN = LEVELS.replace(emissions=hmmc.Regression([0, 1], [1, 2], [1, 1]))


class Column(np.ma.MaskedArray):
    pass


def masked(values, hidden=99):
    return np.ma.array(
        [hidden if v is None else v for v in values], mask=[v is None for v in values]
    )


def decimals(values):
    return [None if value is None else Decimal(value) for value in values]


def chunks(values, encode):
    return pa.chunked_array([encode(pa.array(part)) for part in (values[:3], values[3:])])


WITH_GAPS = {
    "masked": masked,
    "a masked subclass": lambda values: masked(values).view(Column),
    "masked items": lambda values: list(masked(values)),
    "arrow": pa.array,
    "arrow items": lambda values: list(pa.array(values)),
    "arrow dictionaries": lambda values: chunks(values, pa.Array.dictionary_encode),
    "null in a dictionary": lambda values: pa.array(values).dictionary_encode("encode"),
    "pandas dictionary": lambda values: pd.Series(
        pd.arrays.ArrowExtensionArray(chunks(values, pa.Array.dictionary_encode))
    ),
    "arrow table": lambda values: pa.table({"x": pa.array(values).dictionary_encode()}),
    "runs": lambda values: pyarrow.compute.run_end_encode(pa.array(values)),
}
NUMBERS = WITH_GAPS | {
    "decimals": decimals,
    "decimal NaN": lambda values: [Decimal("nan" if v is None else v) for v in values],
    "pandas decimals": lambda values: pd.Series(decimals(values)),
    "arrow decimals": lambda values: pa.array(decimals(values)),
    "pandas arrow decimals": lambda v: pd.Series(
        decimals(v), dtype=pd.ArrowDtype(pa.decimal128(5))
    ),
    "polars decimals": lambda values: pl.Series(decimals(values)),
    "Int128": lambda values: pl.Series(values, dtype=pl.Int128),
    "UInt128": lambda values: pl.DataFrame({"x": pl.Series(values, dtype=pl.UInt128)}),
    "long double": lambda values: np.array(values, float).astype(np.longdouble),
    "swapped": lambda values: np.array(values, float).astype(np.dtype(float).newbyteorder()),
    "ctypes": lambda v: np.ctypeslib.as_array((ctypes.c_double * len(v))(*np.array(v, float))),
}
TEXT = WITH_GAPS | {
    "masked": lambda values: masked(values, "one"),
    "a masked subclass": lambda values: masked(values, "one").view(Column),
    "masked items": lambda values: list(masked(values, "one")),
    "views": lambda values: pa.array(values, pa.string_view()),
    "pandas views": lambda values: pd.Series(values, dtype=pd.ArrowDtype(pa.string_view())),
    "polars to arrow": lambda values: pa.chunked_array(pl.Series(values, dtype=pl.Categorical)),
    "StringDType": lambda values: np.array(values, np.dtypes.StringDType(na_object=None)),
}


def check(model, x, expected):
    assert_close(model.filter(x), expected)
    if not isinstance(x, list):
        assert_close(model.filter([x, x])[1], expected)
    assert_close(hmmc.OnlineFilter(model).extend(x), expected)
    if not hasattr(x, "columns"):
        live = hmmc.OnlineFilter(model)
        for item, _ in zip(x, range(6), strict=False):
            live.update(item)
        assert_close(live.probs, expected[5])


@pytest.mark.parametrize("form", NUMBERS)
@pytest.mark.parametrize("repeats", [1, 200])
def test_numbers(form, repeats):
    values = [3, None, 0, 2, None, 1] * repeats
    x, plain = NUMBERS[form](values), np.array(values, float)
    for model in (LEVELS, COUNTS, CODES, NUMBERED):
        check(model, x, model.filter(plain))
    for template in (hmmc.Poisson(), hmmc.Categorical()):
        fitted, expected = (hmmc.fit(own, template, 1) for own in (x, plain))
        assert_close(fitted.log_likelihood, expected.log_likelihood)
    assert all(type(symbol) is int for symbol in fitted.model.emissions.symbols or ())
    assert DRIVEN.log_likelihood(plain, inputs=x) == DRIVEN.log_likelihood(plain, inputs=plain)
    with pytest.raises(ValueError, match=r"groups\[1\] is missing|shape"):
        LEVELS.log_likelihood(plain, groups=x)


@pytest.mark.parametrize("form", TEXT)
@pytest.mark.parametrize("repeats", [1, 200])
def test_text(form, repeats):
    codes = [3, None, 0, 2, None, 1] * repeats
    x = TEXT[form]([None if code is None else WORDS.emissions.symbols[code] for code in codes])
    check(WORDS, x, CODES.filter(codes))
    fitted = hmmc.fit(x, hmmc.Categorical(), 1).model.emissions
    assert fitted.symbols == tuple(sorted(WORDS.emissions.symbols))


@pytest.mark.parametrize("kind", [ctypes.c_float, ctypes.c_int32, ctypes.c_int64, ctypes.c_uint8])
def test_every_type_with_its_byte_order_spelled_out(kind):
    x = np.ctypeslib.as_array((kind * 6)(0, 1, 2, 3, 1, 1))
    for model in (LEVELS, CODES, NUMBERED):
        check(model, x, model.filter([0, 1, 2, 3, 1, 1]))
    lengths = np.ctypeslib.as_array((ctypes.c_int64 * 2)(2, 4))
    assert_close(
        LEVELS.filter(x, lengths=lengths), LEVELS.filter(x.tolist(), groups=[0, 0, 1, 1, 1, 1])
    )
    assert_close(hmmc.FilterBank(LEVELS, 6).update(x), LEVELS.log_likelihood(x, lengths=[1] * 6))
    model = LEVELS.replace(start=np.ctypeslib.as_array((ctypes.c_double * 2)(0.6, 0.4)))
    assert model.log_likelihood(x) == LEVELS.log_likelihood(x)


def test_masked_rows():
    x = np.ma.masked_equal([[0, 1], [-9, 2], [-9, -9], [3, -9], [1, 1], [2, 2]], -9)
    plain = x.astype(float).filled(np.nan)
    for form in (x, x.view(Column), [list(row) for row in x]):
        check(PAIRS, form, PAIRS.filter(plain))
    assert_close(hmmc.OnlineFilter(PAIRS).extend(list(x)), PAIRS.filter(plain))
    assert_close(hmmc.OnlineFilter(PAIRS).update(np.ma.masked), 0)
    assert_close(hmmc.FilterBank(PAIRS, 6).update(x), PAIRS.log_likelihood(plain, lengths=[1] * 6))
    both = hmmc.Independent([LEVELS.emissions, COUNTS.emissions])
    assert_close(both.log_density(x), both.log_density(plain))


def test_a_masked_value_is_refused_where_nothing_may_be_missing():
    hidden = np.ma.array([1, 1], mask=[0, 1])
    for call, words in [
        (lambda: hmmc.Gaussian(hidden, [1, 1]), "masked"),
        (lambda: LEVELS.filter([0, 1], lengths=hidden), r"lengths\[1\]"),
        (lambda: hmmc.FilterBank(LEVELS, 3).update([0, 1], hidden), "streams"),
        (lambda: hmmc.OnlineFilter(DRIVEN).update(1.0, hidden[1:]), "must be present"),
        (lambda: hmmc.OnlineFilter(DRIVEN).update(1.0, hidden[1]), "must be present"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            call()


def test_ids_beyond_64_bits_stay_apart():
    ids = pl.Series([2**100, 2**100 + 1, 2**100], dtype=pl.Int128)
    expected = LEVELS.log_likelihood([0, 1, 2], groups=[0, 1, 0])
    assert_close(LEVELS.log_likelihood([0, 1, 2], groups=ids), expected)
    assert_close(LEVELS.log_likelihood(ids), LEVELS.log_likelihood([2.0**100] * 3))


def test_dates_with_a_zone_are_read_in_utc():
    times = pd.Series(pd.date_range("2024-03-31", periods=3, freq="h", tz="Europe/Paris"))
    expected = np.datetime64("2024-03-30T23") + np.arange(3).astype("m8[h]")
    for form in (times, pl.from_pandas(times), pa.array(times), list(times.dt.to_pydatetime())):
        assert (read_inputs(form, 3).column(0) == expected).all()
    for one in (times[0], expected[0], times[0].to_pydatetime()):
        assert inputs_of_step({"time": one}).column("time") == expected[0]
    for one in (pd.Timedelta("2h"), datetime.timedelta(hours=2), np.timedelta64(120, "m")):
        assert inputs_of_step(one).column(0) == np.timedelta64(2, "h")
    assert inputs_of_step(2**60 + 1).column(0).tolist() == [2**60 + 1]
    days = [datetime.date(2024, 1, 1), None]
    assert np.isnat(read_inputs(days, 2).column(0)).tolist() == [False, True]


@pytest.mark.parametrize("size", [12, 500])
@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_whole_strings_are_not_symbols(form, size):
    reads = ["".join(np.random.default_rng(k).choice(list("ACGT"), size)) for k in range(3)]
    lenient = CODES.emissions.replace(symbols="ACGT", unknown="missing")
    for call in (
        lambda: hmmc.fit(form(reads), hmmc.Categorical(), 2),
        lambda: CODES.replace(emissions=lenient).viterbi(form(reads)),
    ):
        with pytest.raises(ValueError, match=r"pass \[list\(s\) for s in x\]"):
            call()
    fitted = hmmc.fit([list(s) for s in reads], hmmc.Categorical(), 1).model
    assert fitted.emissions.symbols == tuple("ACGT")
