"""What carries a name is matched by name: columns, states, groups and the levels of an input."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import assert_close

import hmmc
from hmmc.data import read_sequences, read_weights
from hmmc.data.inputs import read_inputs

MOVES = [[0.9, 0.1], [0.3, 0.7]]
ENGINE = hmmc.Gaussian([[20, 900], [30, 1100]], [[40, 1e4], [90, 4e4]])
PLAIN = hmmc.HMM([0.6, 0.4], MOVES, ENGINE, states=["idle", "busy"])
MODEL = PLAIN.replace(feature_names=["temp", "rpm"])
X = PLAIN.sample(40, seed=0)[0]
COLUMNS = {"note": np.full(40, "ok"), "rpm": X[:, 1], "temp": X[:, 0]}
TABLES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
}
VARIANTS = [
    MODEL,
    hmmc.HSMM([0.6, 0.4], [[0, 1], [1, 0]], ENGINE, [[0.2, 0.5, 0.3], [0.6, 0.3, 0.1]]),
    hmmc.HigherOrderHMM([[0.1, 0.2], [0.3, 0.4]], [MOVES, [[0.5, 0.5], [0.2, 0.8]]], ENGINE),
    hmmc.Mixture([0.3, 0.7], ENGINE),
]
VARIANTS = [own.replace(states=MODEL.states, feature_names=["temp", "rpm"]) for own in VARIANTS]


@pytest.mark.parametrize("library", TABLES)
@pytest.mark.parametrize("model", VARIANTS, ids=lambda model: type(model).__name__)
def test_columns_are_found_in_any_order(tmp_path, model, library):
    table, expected = TABLES[library](COLUMNS), model.log_likelihood(X)
    model.save(tmp_path / "model.json")
    for own in (hmmc.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert own.log_likelihood(table) == expected
    assert_close(model.log_likelihood([table, pd.DataFrame(X, columns=["temp", "rpm"])]), expected)
    assert_close(hmmc.OnlineFilter(model).extend(table), model.filter(X))
    assert_close(
        hmmc.FilterBank(model, 40).update(table), model.log_likelihood(X, lengths=[1] * 40)
    )
    with pytest.raises(ValueError, match="no 'temp'"):
        model.posterior(TABLES[library]({"heat": X[:, 0], "rpm": X[:, 1]}))


def test_columns_without_names_go_by_position():
    frame = pd.DataFrame(X)
    assert MODEL.log_likelihood(frame) == PLAIN.log_likelihood(frame.set_axis(["b", "a"], axis=1))
    assert read_sequences(frame, ENGINE).features is None
    assert read_sequences(frame.set_axis(["a", "a"], axis=1), ENGINE).features is None
    assert read_sequences(frame.set_axis([400, 500], axis=1), ENGINE).features == (400, 500)
    with pytest.raises(ValueError, match=r"table 1 has the columns \['b', 'c'\]"):
        PLAIN.posterior([frame.set_axis(list(names), axis=1) for names in ("ab", "bc")])


def test_names_with_levels_are_saved(tmp_path):
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["close"], ["A", "B"]]))
    PLAIN.replace(feature_names=read_sequences(frame, ENGINE).features).save(tmp_path / "m.json")
    assert hmmc.load(tmp_path / "m.json").log_likelihood(frame.iloc[:, ::-1]) == (
        PLAIN.log_likelihood(X)
    )


def test_one_row_by_name():
    frame = pd.DataFrame(COLUMNS)
    for rows in [
        frame.to_dict("records"),
        [row for _, row in frame.iterrows()],
        list(frame.itertuples()),
        list(frame.to_records()),
        [frame.iloc[[t]] for t in range(40)],
        [pl.DataFrame(COLUMNS)[t] for t in range(40)],
        [pa.table(COLUMNS).slice(t, 1) for t in range(40)],
        [pd.Series(row) for row in X],
    ]:
        assert_close(sum(map(hmmc.OnlineFilter(MODEL).update, rows)), PLAIN.log_likelihood(X))
        decoder = hmmc.OnlineViterbi(MODEL)
        path = np.concatenate([*map(decoder.update, rows), decoder.finish()])
        assert path.tolist() == PLAIN.viterbi(X).states.tolist()
    assert_close(hmmc.OnlineFilter(MODEL).extend(frame.to_dict("records")), PLAIN.filter(X))
    with pytest.raises(ValueError, match="no 'temp'"):
        hmmc.OnlineFilter(MODEL).update({"rpm": 1000})


@pytest.mark.parametrize("library", TABLES)
def test_groups_labels_and_inputs_are_no_features(library):
    ids, states, wind = np.arange(40) % 3, np.arange(40) % 2, np.linspace(0, 1, 40)
    table = TABLES[library]({"id": ids, "a": X[:, 0], "state": states, "wind": wind, "b": X[:, 1]})
    ways = [{"groups": own, "labels": "state", "inputs": ["wind"]} for own in ("id", ids)]
    if library in ("pandas", "polars"):
        ways += [{"groups": table["id"], "labels": table["state"], "inputs": table[["wind"]]}]
    for way in ways:
        sequences = read_sequences(table, ENGINE, **way)
        assert sequences.features == ("a", "b")
        assert_close(sequences.per_step(sequences.table.numbers()), X)
        assert_close(sequences.per_step(sequences.inputs.table.numbers()), wind[:, None])
        assert_close(sequences.labels, states)


def test_a_lagged_copy_of_a_column_leaves_it_a_feature():
    frame = pd.DataFrame(X, columns=["a", "b"])
    assert read_sequences(frame, ENGINE, inputs=frame[["a"]].shift(1)).features == ("a", "b")


def test_weights_follow_group_ids():
    def read(ids, weights):
        return read_weights(weights, read_sequences(np.zeros(3), ENGINE, groups=ids)).tolist()

    assert read(list("bab"), pd.Series({"a": 1, "b": 2, "c": 3})) == [2, 1]
    assert read(list("bab"), {"a": 1, "b": 2}) == read([1, 0, 1], pd.Series([1, 2])) == [2, 1]
    assert read(list("bab"), pd.Series([1, 2])) == read([1, 0, 1], [1, 2]) == [1, 2]
    days = pd.Series(pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-02"]))
    sizes = days.value_counts().sort_index()
    assert read(days, sizes) == read(days, sizes.to_dict()) == [2, 1]
    for weights in ({"b": 1, "z": 1}, pd.Series({"b": 1, "z": 1})):
        with pytest.raises(ValueError, match="none for the group 'a'"):
            read(list("bab"), weights)


@pytest.mark.parametrize("model", VARIANTS, ids=lambda model: type(model).__name__)
def test_with_model_follows_state_names(model):
    live = hmmc.OnlineFilter(model)
    live.extend(X[:9])
    turned = live.with_model(model.reorder([1, 0]))
    assert_close(turned.extend(X[9:])[:, ::-1], model.filter(X)[9:])
    assert_close(live.with_model(model.replace(states=["p", "q"])).probs, live.probs)
    with pytest.raises(ValueError, match="has the states"):
        live.with_model(model.replace(states=["busy", "off"]))


def test_probs_follow_state_names():
    for probs in ({"busy": 0.9, "idle": 0.1}, pd.Series({"busy": 0.9, "idle": 0.1})):
        assert_close(hmmc.OnlineFilter(MODEL, probs=probs).probs, [0.1, 0.9])
    with pytest.raises(ValueError, match="the states are"):
        hmmc.OnlineFilter(MODEL, probs={"busy": 0.9, "off": 0.1})


@pytest.mark.parametrize("start", [[0.6, 0.4], [0.5, 0.5], [1, 0]])
@pytest.mark.parametrize("first", [[], [None], [[20, 900]]])
def test_probs_alone_resume_a_filter_with_or_without_steps(start, first):
    model = PLAIN.replace(start=start)
    live, bank = hmmc.OnlineFilter(model), hmmc.FilterBank(model, 2)
    for row in first:
        live.update(row)
        bank.update([row or [None, None]], [1])
    stored = [live.probs, json.loads(json.dumps(live.probs.tolist())), bank.probs[1]]
    expected = live.extend(X)
    for probs in stored:
        assert_close(hmmc.OnlineFilter(model, probs=probs).extend(X), expected)


SITES = np.random.default_rng(0).integers(0, 3, 300)
WIND = np.random.default_rng(1).normal(size=300)
Y = np.random.default_rng(2).normal(np.array([0, 5, 1.0])[SITES] + 2 * WIND)
TOWNS = np.array(["Ayr", "Bath", "Cork"])[SITES]


@pytest.mark.parametrize(
    "inputs",
    [
        pd.DataFrame({"site": pd.Categorical(SITES, range(5)), "wind": WIND}),
        pd.DataFrame({"site": pd.cut(SITES, 3), "wind": WIND}),
        pd.DataFrame({"site": TOWNS, "wind": WIND}),
        pl.DataFrame({"site": TOWNS, "wind": WIND}),
        pl.DataFrame({"site": pl.Series(TOWNS, dtype=pl.Categorical), "wind": WIND}),
        pa.table({"site": pa.array(SITES).dictionary_encode(), "wind": WIND}),
        [[town, wind] for town, wind in zip(TOWNS.tolist(), WIND.tolist(), strict=True)],
    ],
)
def test_a_categorical_input_is_coded_as_categories(tmp_path, inputs):
    hmmc.fit(Y, hmmc.Regression(), 1, inputs=inputs).model.save(tmp_path / "model.json")
    model = hmmc.load(tmp_path / "model.json")
    design = np.column_stack([np.ones(300), SITES == 1, SITES == 2, WIND])
    slopes, squares = np.linalg.lstsq(design, Y)[:2]
    assert_close(model.emissions.coefficients[0], slopes[1:], 1e-6)
    assert_close(model.emissions.variances, squares / 300, 1e-6)
    assert_close(
        model.log_likelihood(Y, inputs=inputs), -150 * np.log(squares / 150 * np.pi * np.e), 1e-6
    )


def test_new_inputs_are_coded_by_the_fitted_levels():
    frame = pd.DataFrame(
        {"y": Y, "site": pd.Categorical(TOWNS, ["Cork", "Ayr", "Bath"]), "wind": WIND}
    )
    model = hmmc.fit(Y, hmmc.Regression(), 1, inputs=frame[["site", "wind"]]).model
    assert model.emissions.columns == (("site", "Ayr", "Cork"), ("site", "Bath", "Cork"), "wind")
    each = model.log_likelihood(frame, inputs=["wind", "site"], lengths=[1] * 300)
    few = frame[TOWNS == "Bath"].astype({"site": str}).astype({"site": "category"})
    assert_close(model.log_likelihood(few, inputs=["site", "wind"]), each[TOWNS == "Bath"].sum())
    live = hmmc.OnlineFilter(model)
    assert_close(live.update(Y[0], {"wind": WIND[0], "site": TOWNS[0]}), each[0])
    assert_close(live.update(Y[1], [TOWNS[1], WIND[1]]), each[1])
    for site in ("Derry", None):
        with pytest.raises(ValueError, match=r"step 2: its input 'site' is .*one of \['Cork'"):
            live.update(0.0, {"wind": 0, "site": site})


def test_the_levels_of_all_batches_are_known():
    first, second = ({"site": list(sites), "wind": [0, 1, 2]} for sites in ("cbc", "aac"))
    turned = pd.DataFrame(second)[["wind", "site"]]
    joined = read_inputs(pd.DataFrame(first), 3).digest().joined(read_inputs(turned, 3).digest())
    assert joined.bound(None) == ((("site", "b", "a"), ("site", "c", "a"), "wind"), 3)


@pytest.mark.parametrize(
    ("column", "words"),
    [([1.5, "n/a", *WIND[2:]], "'n/a', among numbers"), (np.arange(600).astype(str), "limit of")],
)
def test_text_that_is_no_category_is_refused(column, words):
    with pytest.raises(ValueError, match=words):
        hmmc.fit(np.zeros(len(column)), hmmc.Regression(), 1, inputs=pd.DataFrame({"u": column}))
