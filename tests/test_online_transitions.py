"""Every kind of transitions gives the batch results in every stream, on Dask, and from a file."""

import copy
import pickle

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from scipy.special import softmax

import hmmc
import hmmc.dask
from hmmc.online import steps

RNG = np.random.default_rng(0)
LENGTH = 1300  # Long enough for a decoder to take it in bulk.
DRIVERS, TIMES = RNG.normal(size=(LENGTH, 2)), RNG.integers(0, 3, LENGTH).cumsum()
SLOPES = RNG.normal(size=(3, 3, 2))
RATES = [[0, 0.3, 0.1], [0.2, 0, 0.5], [0.4, 0, 0]]
FAMILY = hmmc.Gaussian([0, 2, 4], [1, 1, 2])
X = RNG.normal(2, 2, LENGTH)
X[[0, 7, 8]], X[12] = np.nan, 60  # The outlier underflows two states.


def tables(rows):
    return softmax(np.einsum("ijp,tp->tij", SLOPES, rows), axis=2)


class Sticky(hmmc.Transitions):
    def __init__(self, slope):
        self.slope = slope

    def matrices(self, rows):
        return softmax(self.slope * rows[:, :1, None] * np.eye(3), axis=2)

    def saved_arguments(self):
        return {"slope": self.slope}


def chain(transitions, n=3, family=FAMILY):
    return hmmc.HMM(
        np.arange(n) / (n * (n - 1) / 2), transitions, family, end=np.linspace(1, 0.2, n)
    )


LOGIT = hmmc.LogitTransitions(np.zeros((3, 3)), SLOPES)
CHANGES = hmmc.LogitTransitions(np.where(np.eye(3), -np.inf, 0), SLOPES)
WIDE = hmmc.LogitTransitions(np.zeros((40, 40)), RNG.normal(size=(40, 40, 2)))
SECOND = hmmc.LogitTransitions(np.zeros((3, 3, 3)), RNG.normal(size=(3, 3, 3, 2)))
DAYS = np.datetime64("2024-01-01") + TIMES.astype("m8[D]")
CASES = {
    "matrices": lambda: (chain(hmmc.StepTransitions()), tables(DRIVERS).T.copy().T),
    "function": lambda: (chain(hmmc.StepTransitions(tables)), DRIVERS),
    "own": lambda: (chain(Sticky(2.0)), DRIVERS),
    "rates": lambda: (chain(hmmc.RateTransitions(RATES)), TIMES / 2),
    "dates": lambda: (chain(hmmc.RateTransitions(RATES, unit="2D")), DAYS),
    "jumps": lambda: (chain(hmmc.JumpTransitions([0.9, 0.5, 0], [0.2, 0.3, 0.5])), None),
    "driven jumps": lambda: (chain(hmmc.JumpTransitions(None, [0.2, 0.3, 0.5])), TIMES % 5 / 5),
    "logit": lambda: (chain(LOGIT), DRIVERS),
    "wide logit": lambda: (chain(WIDE, 40, hmmc.Gaussian(np.arange(40) / 9, np.ones(40))), DRIVERS),
    "lags": lambda: (
        chain(LOGIT, 3, hmmc.Regression([0, 2, 4], [0.1, 0, -0.3], [1, 1, 2], 1)),
        DRIVERS,
    ),
    "durations": lambda: (
        hmmc.HSMM([0.2, 0.3, 0.5], CHANGES, FAMILY, np.random.default_rng(1).dirichlet([2] * 4, 3)),
        DRIVERS,
    ),
    "second order": lambda: (hmmc.HigherOrderHMM(np.full((3, 3), 1 / 9), SECOND, FAMILY), DRIVERS),
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


def part(inputs, rows):
    return None if inputs is None else inputs[rows]


def revived(stream):
    return pickle.loads(pickle.dumps(stream))


def test_a_filter(case, isa, monkeypatch):
    (model, inputs), gains = case, []
    monkeypatch.setattr(steps, "CHUNK_SCORES", 900)
    expected, live = model.filter(X, inputs=inputs), hmmc.OnlineFilter(model)
    for t in range(20):
        live = revived(live) if t in (0, 1, 13) else live
        gains.append(live.update(X[t], part(inputs, t)))
        assert_close(live.probs, expected[t])
    seen, coming = part(inputs, slice(20)), part(inputs, slice(20, 23))
    assert_close(sum(gains), model.replace(end=None).log_likelihood(X[:20], inputs=seen))
    ahead = model.replace(end=None).forecast(X[:20], 3, inputs=seen, future_inputs=coming)
    assert_close(live.forecast(3, coming).mean, ahead.mean)
    assert_close(model.step_log_likelihoods(X, inputs=inputs)[:20], gains)
    live = live.with_model(model)
    for rows in (slice(20, 21), slice(21, None)):
        assert_close(live.extend(X[rows], part(inputs, rows)), expected[rows])
    live.reset()
    assert_close(live.extend(X, inputs), expected)
    assert_close(live.log_likelihood, model.replace(end=None).log_likelihood(X, inputs=inputs))


def test_a_bank(case, isa):
    (model, inputs), rng = case, np.random.default_rng(0)
    expected, bank = model.filter(X, inputs=inputs), hmmc.FilterBank(model, 11)
    for turn in range(25):
        bank = revived(bank) if turn == 9 else bank
        bank.reset([turn % 11] if turn % 7 == 3 else [])
        streams = rng.permutation(11)[: rng.integers(5, 12)]
        rows = bank.n_steps[streams]
        bank.update(X[rows], streams, part(inputs, rows))
        assert_close(bank.probs[streams], expected[rows])


def test_a_smoother(case, isa):
    model, inputs = case
    smoother, causal = hmmc.FixedLagSmoother(model, 4), model.replace(end=None)
    for t in range(18):
        smoother = revived(smoother) if t in (2, 13) else smoother
        probs, seen = smoother.update(X[t], part(inputs, t)), part(inputs, slice(t + 1))
        if t >= 4:
            assert_close(probs, causal.posterior(X[: t + 1], inputs=seen)[t - 4])
    assert_close(smoother.finish(), model.posterior(X[:18], inputs=seen)[-4:])


def test_a_decoder(case, isa):
    model, inputs = case
    decoder, found = hmmc.OnlineViterbi(model), []
    for t in range(20):
        decoder = revived(decoder) if t in (1, 8) else decoder
        found.append(decoder.update(X[t], part(inputs, t)))
    for rows in (slice(20, 21), slice(21, 60), slice(60, -5), slice(-5, None)):
        found.append(decoder.extend(X[rows], part(inputs, rows)))
    expected = model.viterbi(X, inputs=inputs).states.tolist()
    assert np.concatenate([*found, decoder.finish()]).tolist() == expected
    assert np.concatenate([decoder.extend(X, inputs), decoder.finish()]).tolist() == expected


@pytest.mark.parametrize(
    "make", [hmmc.OnlineFilter, hmmc.OnlineViterbi, lambda model: hmmc.FixedLagSmoother(model, 2)]
)
@pytest.mark.parametrize(
    ("name", "bad", "words"),
    [
        ("matrices", np.eye(3) / 2, "row 0 sums to 0.5"),
        ("rates", -1.0, "before the last step's"),
        ("driven jumps", 1.5, "must be from 0 to 1"),
        ("logit", [np.nan, 0], "present and finite"),
    ],
)
def test_refused_inputs_change_nothing(make, name, bad, words):
    model, inputs = CASES[name]()
    stream = make(model)
    for t in range(5):
        stream.update(X[t], inputs[t])
    twin = copy.copy(stream)
    with pytest.raises(ValueError, match=f"step 5: .*{words}"):
        stream.update(1.0, bad)
    with pytest.raises(ValueError, match="needs inputs="):
        stream.update(1.0)
    for size, place in [(1, 0), (9, 0), (9, 4), (9, 8), (1200, 944), (1200, 1100)]:
        spoiled = inputs[5 : 5 + size].copy()
        spoiled[place] = bad
        if hasattr(stream, "extend"):
            with pytest.raises(ValueError, match=f"step {5 + place}: .*{words}"):
                stream.extend(X[5 : 5 + size], spoiled)
    for t in range(5, 15):
        assert_close(stream.update(X[t], inputs[t]), twin.update(X[t], inputs[t]))


def test_forms_of_one_row_of_inputs():
    model = chain(LOGIT.replace(columns=["wind", "rain"]))
    forms = [
        (1, 2.0),
        np.array([2.0, 0, 1])[::-2],
        np.array([1, 2]),
        {"rain": 2, "site": "a", "wind": 1.0},
        pd.Series({"rain": 2, "wind": 1}),
        pd.DataFrame({"rain": [2], "wind": [1]}),
    ]
    expected = model.filter([0.5, 3], inputs=[[0, 0], [1, 2]])
    for inputs in forms:
        live = hmmc.OnlineFilter(model)
        live.update(0.5, [None, None])  # The first step has no move.
        live = hmmc.OnlineFilter(model, probs=live.probs)
        live.update(3, inputs)
        assert_close(live.probs, expected[1])
    frame = pd.DataFrame({"rain": [0, 2], "x": [0.5, 3], "wind": [0, 1]})
    assert_close(hmmc.OnlineFilter(model).extend(frame, ["rain", "wind"]), expected)


def test_only_a_pickle_keeps_the_time():
    model = CASES["rates"]()[0]
    with pytest.raises(ValueError, match="pickle it"):
        hmmc.OnlineFilter(model, probs=[0.2, 0.3, 0.5])
    live = hmmc.OnlineFilter(chain(LOGIT))
    live.update(1.0, [0, 0])
    with pytest.raises(ValueError, match="time of the last step"):
        live.with_model(model)


def test_a_file(case, tmp_path):
    model, inputs = case
    if getattr(model.transitions, "function", None):
        with pytest.raises(TypeError, match=r"transitions\.function is a Python function"):
            model.save(tmp_path / "model.json")
        assert not list(tmp_path.iterdir())
        return
    for own in (model, model.reorder([*range(1, model.n_states), 0])):
        own.save(tmp_path / "model.json")
        loaded = hmmc.load(tmp_path / "model.json", classes=[Sticky])
        assert loaded.log_likelihood(X, inputs=inputs) == own.log_likelihood(X, inputs=inputs)


def test_dask(case):
    model, inputs = case
    columns = {} if inputs is None else dict(enumerate(inputs.reshape(LENGTH, -1).T))
    table = pd.DataFrame({"x": X} | {f"u{k}": own for k, own in columns.items()})[:60]
    table["id"], names = np.arange(60) // 30, list(table.columns[1:]) or None
    frame, options = dd.from_pandas(table, 2), {"groups": "id", "inputs": names}
    scores = model.log_likelihood(X[:60], lengths=[30, 30], inputs=part(inputs, slice(60)))
    assert_close(hmmc.dask.log_likelihood(frame, model, **options).compute(), scores)
    assert_close(
        hmmc.dask.posterior(frame, model, **options).compute(), model.posterior(table, **options)
    )
    bag = db.from_sequence([own.drop(columns="id") for _, own in table.groupby("id")])
    paths = hmmc.dask.viterbi(bag, model, inputs=names).compute(scheduler="sync")
    assert list(np.concatenate(paths)) == list(model.viterbi(table, **options).states)
