"""hmmc.dask gives what one machine gives. The cluster is two processes on loopback."""

import os
import pickle
import time

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from test_batches import GUESS, LONG, TRUTH, assert_same_fit, draw

import hmmc
from hmmc.data import read_sequences
from hmmc.fitting.distributed import Part
from hmmc.fitting.progress import Progress
from hmmc.fitting.source import InMemory

NAMED = TRUTH.replace(states=["calm", "wild"])
BRIEF = {"max_iter": 4}


@pytest.fixture(scope="module")
def cluster():
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),  # Bytes moved are counted.
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    with dask.config.set(scheduler=cluster):
        yield cluster


def table_of(sequences, layout):
    sizes = list(map(len, sequences))
    ids = np.repeat([f"id{7 * k % 11}" for k in range(len(sizes))], sizes)
    table = pd.DataFrame({"row": np.concatenate(sequences), "index": ids})  # Names that we use too.
    if layout == "interleaved":
        table = table.iloc[np.argsort(np.concatenate(list(map(np.arange, sizes))), kind="stable")]
    return table.set_axis(pd.Index(np.arange(len(table)) * 2, name="time"))


def test_a_bag_on_a_cluster(client):
    bag = db.from_sequence(LONG, npartitions=4)
    options = {"n_states": 2, "seed": 0, "restarts": 2} | BRIEF
    found = hmmc.dask.fit(bag, hmmc.Gaussian(), **options)
    assert_same_fit(found, hmmc.fit(LONG, hmmc.Gaussian(), **options))
    scores = hmmc.dask.log_likelihood(bag, NAMED).compute()
    np.testing.assert_allclose(scores, NAMED.log_likelihood(LONG))


def test_groups_that_span_partitions_on_a_cluster(client):
    table = table_of(LONG, "interleaved")
    frame = dd.from_pandas(table, npartitions=3)
    options = {"n_states": 2, "seed": 0, "restarts": 2, "groups": "index"} | BRIEF
    found = hmmc.dask.fit(frame, hmmc.Gaussian(), **options)
    assert_same_fit(found, hmmc.fit(table, hmmc.Gaussian(), **options))
    labels = hmmc.dask.viterbi(frame, NAMED, groups="index").compute()
    pd.testing.assert_series_equal(labels, NAMED.viterbi(table, groups="index").labels)


def test_the_data_stays_on_the_workers(client):
    def moved():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    bag = db.range(4, npartitions=4).map(lambda k: np.random.default_rng(k).normal(size=250_000))
    before = moved()
    hmmc.dask.fit(bag, GUESS, **BRIEF)
    assert 0 < moved() - before < 8 * 250_000  # Less than one partition, in all the passes.


def test_a_worker_is_killed_in_the_middle_of_a_fit(client, monkeypatch):
    options = {"max_iter": 6, "tol": 0}
    expected, killed = hmmc.fit(LONG, GUESS, **options), []

    def report(self, objective):
        self.n_iterations += 1
        if self.n_iterations == 2:
            held = client.has_what()
            victim = max(held, key=lambda address: len(held[address]))
            assert held[victim]
            os.kill(client.run(os.getpid)[victim], 9)
            killed.append(victim)

    monkeypatch.setattr(Progress, "__call__", report)
    found = hmmc.dask.fit(db.from_sequence(LONG, npartitions=4), GUESS, **options)
    assert_same_fit(found, expected)
    deadline = time.monotonic() + 10
    while killed[0] in client.nthreads():
        assert time.monotonic() < deadline


@pytest.mark.parametrize("layout", ["whole", "spanning", "interleaved"])
def test_tables_by_row_and_by_group(layout):
    table = table_of(draw([30, 30, 30, 30] if layout == "whole" else [70, 1, 9, 40]), layout)
    frame = dd.from_pandas(table, npartitions=4)
    frame = frame.map_partitions(lambda part: part[part.index // 60 != 1])  # One is now empty.
    table = table[table.index // 60 != 1]
    by = {"groups": "index"}
    assert_same_fit(
        hmmc.dask.fit(frame, GUESS, **by, **BRIEF), hmmc.fit(table, GUESS, **by, **BRIEF)
    )
    scores = hmmc.dask.log_likelihood(frame, NAMED, **by).compute()
    assert list(scores.index) == list(table["index"].unique())
    np.testing.assert_allclose(scores, NAMED.log_likelihood(table, **by))
    probs = hmmc.dask.posterior(frame, NAMED, **by).compute()
    pd.testing.assert_frame_equal(probs, NAMED.posterior(table, **by))
    joined = frame.assign(state=hmmc.dask.viterbi(frame, TRUTH, **by)).compute()
    expected = TRUTH.viterbi(table, **by).labels.rename("state")
    pd.testing.assert_series_equal(joined["state"], expected)


@pytest.mark.parametrize("n_groups", [5, 60])
@pytest.mark.parametrize("source", ["csv", "parquet", "narrowed", "sorted", "repeated"])
def test_a_result_can_be_assigned_to_its_frame(tmp_path, source, n_groups):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"row": rng.normal(1.5, 2, 60), "id": np.arange(60) % n_groups})
    wide = dd.from_pandas(table.assign(**{f"spare{k}": rng.random(60) for k in range(9)}), 4)
    if source == "csv":
        wide.to_csv(tmp_path / "*.csv", index=False)
        frame = dd.read_csv(tmp_path / "*.csv")
    elif source in ("sorted", "repeated"):
        frame = wide.reset_index(drop=True) if source == "repeated" else wide
    else:
        wide.to_parquet(tmp_path, write_index=False)
        frame = dd.read_parquet(tmp_path)
    model = NAMED.replace(feature_names=["row"])
    if source == "narrowed":
        frame = frame[["row", "id"]]
    states = hmmc.dask.viterbi(frame, model, groups="id")
    probs = hmmc.dask.posterior(frame, model, groups="id")
    found = frame.assign(state=states, wild=probs["wild"]).compute().sort_values("row")
    expected = model.posterior(table, groups="id").assign(
        row=table["row"], state=model.viterbi(table, groups="id").labels
    )
    assert list(found["state"]) == list(expected.sort_values("row")["state"])
    np.testing.assert_allclose(found["wild"], expected.sort_values("row")["wild"])
    assert list(states.compute()) == list(expected["state"])
    assert list(states.head(3)) == list(expected["state"][:3])
    if source != "repeated":  # Dask cannot move any such filter past reset_index.
        assert len(frame[states == "wild"].compute()) == (expected["state"] == "wild").sum()


def test_many_partitions_with_default_settings():
    x = draw([20] * 40)
    assert_same_fit(hmmc.dask.fit(db.from_sequence(x, npartitions=20), GUESS), hmmc.fit(x, GUESS))


def test_labels_and_symbols_in_a_table():
    table = pd.DataFrame({"word": list("abcabdabez"), "tag": list("xyxyxyxyxw"), "id": [0, 1] * 5})
    options = {"groups": "id", "labels": "tag", "seed": 0} | BRIEF
    found = hmmc.dask.fit(dd.from_pandas(table, npartitions=3), hmmc.Categorical(), **options)
    assert_same_fit(found, hmmc.fit(table, hmmc.Categorical(), **options))


@pytest.mark.parametrize(
    ("items", "symbols"), [([[0, 1, 1], [1, 0, 0]], None), (["abb", "baa"], "ab")]
)
def test_each_item_of_a_bag_is_one_sequence(items, symbols):
    model = GUESS.replace(emissions=hmmc.Categorical([[0.9, 0.1], [0.2, 0.8]], symbols))
    paths = hmmc.dask.viterbi(db.from_sequence(items, npartitions=1), model)
    for path, item in zip(paths.compute(scheduler="sync"), items, strict=True):
        np.testing.assert_array_equal(path, model.viterbi(item).labels)


def test_a_part_that_arrives_at_an_odd_address_is_aligned():
    x, buffers = LONG[0], []
    part = Part(InMemory(read_sequences(x, TRUTH.emissions), (x, None), 1))
    header = pickle.dumps(part, 5, buffer_callback=buffers.append)
    moved = pickle.loads(header, buffers=[memoryview(b"-" + bytes(b))[1:] for b in buffers])
    assert moved.source.encoded[0].flags.aligned and moved.checksum == part.checksum


def test_refusals():
    frame = dd.from_pandas(pd.DataFrame({"x": [1.0, 2, 3], "id": [1, 1, None]}), npartitions=1)
    with pytest.raises(TypeError, match=r"use hmmc\.dask\.fit"):
        hmmc.fit(frame, GUESS)
    for collection, options, message in [
        (LONG, {}, "expected a Dask bag"),
        (frame, {}, "needs groups="),
        (frame, {"groups": "name"}, "0 columns named 'name'"),
        (frame, {"groups": "id"}, r"partition 0: groups\[2\] is missing"),
        (db.from_sequence([1.0, 2.0]), {}, "must be a sequence"),
        (db.from_sequence([[1.0], [2.0, np.inf]]), {}, "partition 1: observation at step 1"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            hmmc.dask.fit(collection, GUESS, **options)
