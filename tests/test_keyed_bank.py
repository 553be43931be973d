"""A bank by id is a dict of `OnlineFilter`s, whatever is added, repeated, refused or removed."""

import datetime
import pickle
import signal
import threading
import tracemalloc
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import assert_close
from test_online_transitions import CASES, X, part

import hmmc

STICKY = [[0.9, 0.1], [0.2, 0.8]]
SENSOR = hmmc.HMM([0.6, 0.4], STICKY, hmmc.Gaussian([0, 3], [1, 2]), states=["low", "high"])
IDS = [0, -7, 2**63 - 1, 2**70, "7", "", b"7", 1.5, ("a", (1, b"b")), uuid.UUID(int=5)]
IDS += [datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 12)]


def assert_same(bank, filters):
    assert len(bank) == len(filters) and set(bank) == set(filters)
    for name, probs, total, n_steps in zip(
        bank.ids, bank.probs, bank.log_likelihood, bank.n_steps, strict=True
    ):
        live, own = filters[name], bank[name]
        assert_close([*probs, total, n_steps], [*live.probs, live.log_likelihood, live.n_steps])
        assert (own.probs == probs).all() and (own.log_likelihood, own.n_steps) == (total, n_steps)


@pytest.mark.parametrize("name", ["jumps", "logit", "rates", "lags", "durations", "function"])
def test_any_history_equals_separate_filters(name):
    (model, inputs), rng = CASES[name](), np.random.default_rng(0)
    bank, filters = hmmc.FilterBank(model), {}
    for turn in range(12):
        streams = [IDS[k] for k in rng.integers(len(IDS), size=rng.integers(20))]
        rows, expected = [], []
        for stream in streams:
            live = filters.setdefault(stream, hmmc.OnlineFilter(model))
            rows.append(live.n_steps)
            expected.append(live.update(X[rows[-1]], part(inputs, rows[-1])))
        if streams:
            spoiled = [*rows, 0], [*streams, "new"]
            with pytest.raises(ValueError, match=rf"step 0 of stream 'new' \(row {len(rows)}\)"):
                bank.update([*X[rows], np.inf], spoiled[1], part(inputs, spoiled[0]))
        assert_close(bank.update(X[rows], streams, part(inputs, rows)), expected)
        if turn % 5 == 2:
            bank.reset(streams[-1:]), filters[streams[-1]].reset()
        if turn % 3 == 1:
            del bank[streams[0]], filters[streams[0]]
        if turn % 2:
            ways = [
                pickle.loads(pickle.dumps(bank)),
                hmmc.FilterBank.restore(model, bank.snapshot()),
                bank.with_model(model),
            ]
            bank = ways[turn % 3]
        assert_same(bank, filters)
    stream = next(iter(filters))
    coming = part(inputs, slice(100, 102))
    assert_close(bank[stream].forecast(2, coming).mean, filters[stream].forecast(2, coming).mean)


def test_many_integers_come_and_go(isa):
    rng, bank, rows = np.random.default_rng(0), hmmc.FilterBank(SENSOR), {}
    for _ in range(6):
        ids, x = rng.integers(-1500, 1500, 3000) << 40, rng.normal(size=3000)
        bank.update(x, ids)
        for stream, value in zip(ids.tolist(), x, strict=True):
            rows.setdefault(stream, []).append(value)
        for stream in rng.choice(list(rows), len(rows) // 2, replace=False):
            del bank[stream], rows[stream]
            assert stream not in bank
    assert_close(bank.log_likelihood, SENSOR.log_likelihood([np.array(rows[k]) for k in bank]))
    assert len(bank) == len(rows)


def test_one_stream_many_times():
    bank, x = hmmc.FilterBank(SENSOR), SENSOR.sample(300, seed=0)[0]
    assert_close(bank.update(x, ["only"] * 300), SENSOR.step_log_likelihoods(x))


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        pl.Series,
        lambda ids: np.array(ids, np.uint64),
        lambda ids: np.array(ids, ">i2"),
        lambda ids: pd.Series(ids, dtype="Int64"),
        lambda ids: pd.Series(pd.Categorical(ids, range(9))),
        lambda ids: [np.int8(ids[0]), float(ids[1]), *ids[2:]],
    ],
)
def test_equal_ids_are_one_in_any_form(form):
    bank = hmmc.FilterBank(SENSOR)
    bank.update([0.0], [5])
    bank.update([0.0] * 3, form([5, 3, 5]))
    assert (bank.ids.tolist(), bank.n_steps.tolist(), bank[np.int32(3)].n_steps) == (
        [5, 3],
        [3, 1],
        1,
    )


def test_a_column_of_ids_is_no_feature():
    frame = pd.DataFrame({"device": ["a", "b", "a"], "level": [0.1, 3, 2]})
    for streams in ("device", frame["device"]):
        bank = hmmc.FilterBank(SENSOR)
        assert_close(
            bank.update(frame, streams), SENSOR.step_log_likelihoods(frame, groups="device")
        )
        assert bank.update(frame[:0], "device").shape == (0,)
        assert list(bank) == ["a", "b"]


def test_a_refusal_names_the_row_and_the_stream_and_changes_nothing():
    model = SENSOR.replace(emissions=hmmc.Categorical([[0.1, 0.9, 0], [0.6, 0.4, 0]]))
    bank, ids = hmmc.FilterBank(model), np.arange(1000) % 300
    bank.update([0] * 100, ids[:100])
    before = bank.snapshot()
    for bad, kind in [(7, ValueError), (2, hmmc.ImpossibleSequenceError)]:
        with pytest.raises(kind, match=r"step 4 of stream 50 \(row 950\)") as raised:
            bank.update(np.where(np.arange(1000) == 950, bad, 1), ids)
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.sequence, error.step, error.row) == (50, 4, 950)
    for streams, words in [
        (["new", None], r"streams\[1\] is missing"),
        (np.array([400, np.nan]), r"streams\[1\] is missing"),
        (["new", [1]], "cannot be an id"),
        (["new"], "2 row"),
        ("ab", "an id for each row"),
        (None, "needs streams="),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            bank.update([0, 1], streams)
    for call in (bank.__getitem__, bank.__delitem__, lambda stream: bank.reset([0, stream])):
        with pytest.raises(KeyError, match="absent"):
            call("absent")
    assert bank.snapshot() == before


@pytest.mark.parametrize("size", [None, 3])
def test_with_model_follows_state_names(size):
    bank = hmmc.FilterBank(SENSOR, size)
    bank.update([0.0, 3, 1], [0, 1, 2])
    bank.reset([2])
    turned = bank.with_model(SENSOR.reorder([1, 0]).replace(start=[0.9, 0.1]))
    assert isinstance(turned, hmmc.FilterBank)
    assert_close(turned.probs, [*bank.probs[:2, ::-1], [0.9, 0.1]])
    assert_close(turned.update([2.0], [1]), bank[1].to_filter().update(2.0))
    assert (bank[1].n_steps, turned[1].n_steps, turned[1].state, list(turned)) == (
        1,
        2,
        0,
        [0, 1, 2],
    )


def test_memory_is_small_and_reused():
    model = hmmc.HMM(np.ones(4) / 4, np.ones((4, 4)) / 4, hmmc.Poisson([1, 2, 3, 4]))
    tracemalloc.start()
    bank, sizes = hmmc.FilterBank(model), []
    for first in range(0, 120_000, 1000):
        for stream in range(first - 80_000, first - 79_000) if first >= 80_000 else ():
            del bank[stream]
        bank.update(np.ones(1000), np.arange(first, first + 1000))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < min(150 * len(bank), 1.01 * sizes[79])


def test_a_snapshot_among_threads_holds_whole_batches():
    bank, x = hmmc.FilterBank(SENSOR), np.ones(2000)

    def feed():
        for _ in range(60):
            bank.update(x, np.arange(2000) % 500)

    threads = [threading.Thread(target=feed) for _ in range(2)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        steps = hmmc.FilterBank.restore(SENSOR, bank.snapshot()).n_steps
        assert len(set(steps)) <= 1 and not (steps % 4).any()
    assert (bank.n_steps == 480).all()


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.parametrize("size", [None, 2000])
def test_ctrl_c_stops_an_update_and_changes_nothing(size):
    n = 700
    model = hmmc.HMM(np.ones(n) / n, np.ones((n, n)) / n, hmmc.Poisson(np.arange(1, n + 1)))
    bank, streams = hmmc.FilterBank(model, size), None if size else np.arange(2000) % 50
    before, handler = bank.snapshot(), signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.005)
            bank.update(np.ones(2000), streams)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert bank.snapshot() == before
