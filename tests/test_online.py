"""The online classes equal the batch results, which other tests hold to the reference."""

import copy
import pickle
import threading
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from cases import KINDS, arguments, assert_close, dense, random_model, random_scores
from scipy.stats import norm

import hmmc
from hmmc import reference
from hmmc.inference.chain import Chain
from hmmc.models.base import Model
from hmmc.transitions.joint import Joint

STICKY = [[0.9, 0.1], [0.2, 0.8]]
SENSOR = hmmc.HMM([0.5, 0.5], STICKY, hmmc.Gaussian([0, 3], [1, 2]))
WEATHER = hmmc.HMM(
    [0.6, 0.4], STICKY, hmmc.Categorical([[0.1, 0.9, 0], [0.6, 0.4, 0]], ["walk", "shop", "fly"])
)
MAKERS = [
    hmmc.OnlineFilter,
    hmmc.OnlineViterbi,
    lambda model: hmmc.OnlineViterbi(model, 2),
    lambda model: hmmc.FixedLagSmoother(model, 3),
]


def revived(stream):
    return pickle.loads(pickle.dumps(stream))


def cut(rng, x, n_cuts=3):
    bounds = [0, *np.sort(rng.integers(len(x) + 1, size=n_cuts)), len(x)]
    return [x[a:b] for a, b in pairwise(bounds)]


def check_filter(model, x, rng):
    expected, causal = model.filter(x), model.replace(end=None)
    live, rows, gains = hmmc.OnlineFilter(model), [], []
    for t, row in enumerate(x):
        live = revived(live) if t == len(x) // 2 else live
        gains.append(live.update(row))
        rows.append(live.probs)
    assert_close(rows, expected)
    assert_close([live.log_likelihood, sum(gains)], causal.log_likelihood(x))
    assert_close(model.step_log_likelihoods(x), gains)
    assert (live.n_steps, live.state) == (len(x), np.argmax(rows[-1]))

    live.reset()
    assert_close(np.concatenate([live.extend(part) for part in cut(rng, x)]), expected)
    assert_close(live.log_likelihood, causal.log_likelihood(x))
    assert live.n_steps == len(x)
    return expected, gains


def check_bank(model, x, rng, expected, gains):
    """Each stream reads the same rows, at its own pace."""
    bank, x = hmmc.FilterBank(model, 11), np.asarray(x)
    assert_close(bank.update(x[[0] * 11]), gains[0])
    bank.reset([3, 9])
    for turn in range(len(x) - 1):
        bank = revived(bank) if turn == 2 else bank
        streams = rng.permutation(11)[: rng.integers(6, 12)]
        steps = bank.n_steps[streams]
        assert_close(bank.update(x[steps], streams), np.take(gains, steps))
        assert_close(bank.probs[streams], expected[steps])
    assert_close(bank.log_likelihood, np.append(0, np.cumsum(gains))[bank.n_steps])


def check_smoother(model, x, lag):
    smoother, causal = hmmc.FixedLagSmoother(model, lag), model.replace(end=None)
    for t, row in enumerate(x):
        smoother = revived(smoother) if t == len(x) // 2 else smoother
        probs = smoother.update(row)
        if t < lag:
            assert probs is None
        elif t % 7 == 0 or t == lag:
            assert_close(probs, causal.posterior(x[: t + 1])[t - lag])
    assert_close(smoother.finish(), model.posterior(x)[max(len(x) - lag, 0) :])
    assert smoother.n_steps == 0


def check_viterbi(model, x, rng):
    expected, decoder, found = model.viterbi(x).states, hmmc.OnlineViterbi(model), []
    for t, row in enumerate(x):
        decoder = revived(decoder) if t == len(x) // 2 else decoder
        found += decoder.update(row).tolist()
        assert len(found) + decoder.n_undecided == t + 1
    assert found + decoder.finish().tolist() == expected.tolist()
    path = np.concatenate([*map(decoder.extend, cut(rng, x)), decoder.finish()])
    assert path.dtype == expected.dtype
    assert path.tolist() == expected.tolist()


def check_all(model, x, rng):
    check_bank(model, x, rng, *check_filter(model, x, rng))
    check_smoother(model, x, int(rng.choice([0, 1, 5, 100])))
    check_viterbi(model, x, rng)


@pytest.mark.parametrize("kind", KINDS)
def test_every_structure_equals_the_batch(isa, kind):
    rng, n_checked = np.random.default_rng(KINDS.index(kind)), 0
    for n in (1, 2, 3, 4, 5, 8, 9, 21, 40):
        hard = rng.random() < 0.7
        model = random_model(rng, n, kind, hard, as_sparse=n > 20)
        x = random_scores(rng, 25, n, hard)
        x[rng.integers(25)] = np.nan
        if np.isfinite(model.log_likelihood(x)):
            check_all(model, x, rng)
            n_checked += 1
    assert n_checked >= 3


def test_weights_that_are_not_probabilities(isa):
    rng = np.random.default_rng(0)
    for scale in (1e-200, 3, 1e240):
        weights = rng.random((3, 3)) * scale
        model = hmmc.HMM(weights[0], weights, hmmc.LogScores([0, 1, 0]), normalized=False)
        check_all(model, rng.normal(size=(20, 2)), rng)


def test_a_state_that_underflows_and_comes_back(isa):
    model = hmmc.HMM([1, 0], [[0.99, 0.01], [0, 1]], hmmc.Gaussian([0, 8], [1, 1]))
    x = np.repeat([0.0, 8, 0], [5, 40, 200])
    check_all(model, x, np.random.default_rng(0))
    live = hmmc.OnlineFilter(model)
    live.extend(x[:45])
    assert live.probs[0] == 0
    live = revived(live).with_model(model.replace(start=[0.5, 0.5]))
    for value in x[45:]:
        live.update(value)
    assert live.log_likelihood == pytest.approx(-1507.592, abs=1e-3)


@pytest.mark.parametrize("outlier", [40, 1e4, 1e9, 1e150])
def test_an_outlier_costs_no_later_precision(isa, outlier):
    x = np.array([0.1, 2.5, outlier, 0.3, np.nan, 2.0])
    live, rng = hmmc.OnlineFilter(SENSOR), np.random.default_rng(0)
    check_all(SENSOR, x, rng)
    after = hmmc.OnlineFilter(SENSOR, probs=[0, 1])
    live.extend(x[:3])
    assert_close([live.update(v) for v in x[3:]], [after.update(v) for v in x[3:]], 1e-14)


class Laplace(hmmc.Emissions):
    n_states = 2

    def log_density(self, x):
        return -np.abs(x[:, None] - np.array([0, 3])) - np.log(2)

    def sample(self, states, rng):
        return rng.laplace(3 * states)


def test_a_family_in_numpy():
    model = SENSOR.replace(emissions=Laplace())
    x = model.sample(30, seed=0)[0]
    x[4] = np.nan
    check_all(model, x, np.random.default_rng(0))


class Doubled(Model):
    """An HMM lowered to a chain with two copies of each state, as larger kinds of model are."""

    def __init__(self, inner):
        halves = np.kron(inner.transitions, [[0.7, 0.3], [0.7, 0.3]])
        big = hmmc.HMM(np.kron(inner.start, [0.7, 0.3]), halves, hmmc.LogScores())
        owners = np.repeat(np.arange(inner.n_states, dtype=np.int32), 2)
        chain = Chain(Joint(big.start, big._chain.moves, None, owners), inner.emissions)
        self._set(inner=inner, emissions=inner.emissions, states=None)
        self._set(n_states=inner.n_states, _chain=chain)

    def _arguments(self):
        return {"inner": self.inner}


@pytest.mark.parametrize("scored", [False, True])
def test_a_larger_chain_reports_the_models_own_states(isa, scored):
    inner = SENSOR.replace(emissions=hmmc.LogScores([1, 0])) if scored else SENSOR
    x = np.random.default_rng(0).normal(1, 2, (3000, 2) if scored else 3000)
    model = Doubled(inner)
    assert_close(hmmc.OnlineFilter(model).extend(x), inner.filter(x))
    decoder, smoother = hmmc.OnlineViterbi(model), hmmc.FixedLagSmoother(model, 5)
    path = [decoder.extend(x[:9]), decoder.extend(x[9:]), decoder.finish()]
    assert np.concatenate(path).tolist() == inner.viterbi(x).states.tolist()
    assert_close([*map(smoother.update, x[:6])][-1], inner.posterior(x[:6])[0])
    bank = hmmc.FilterBank(model, 3)
    bank.update(x[:3])
    assert_close(bank.probs, inner.filter(x[:3], lengths=[1, 1, 1]))
    with pytest.raises(ValueError, match="pickle it"):
        hmmc.OnlineFilter(model, probs=[0.5, 0.5])


@pytest.mark.parametrize("kind", ["sticky", "left-right", "ring", "identity"])
@pytest.mark.parametrize("n", [3, 30])
def test_long_chunks(isa, kind, n):
    rng = np.random.default_rng(n)
    model = random_model(rng, n, kind)
    x = rng.normal(size=(9000, n)).round()  # With many ties.
    parts = [x[:7], x[7:5000], x[5000:5100], x[5100:]]
    live, decoder, stepper = hmmc.OnlineFilter(model), *map(hmmc.OnlineViterbi, [model] * 2)
    assert_close(np.concatenate([live.extend(part) for part in parts]), model.filter(x))
    found = [decoder.extend(part) for part in parts]
    assert sum(map(len, found)) == sum(len(stepper.update(row)) for row in x)
    assert np.concatenate([*found, decoder.finish()]).tolist() == model.viterbi(x).states.tolist()


@pytest.mark.parametrize("max_lag", [0, 1, 4])
@pytest.mark.parametrize("kind", ["sticky", "left-right", "zeros"])
def test_max_lag_follows_the_best_path_from_what_is_decided(isa, kind, max_lag):
    rng = np.random.default_rng(max_lag)
    model, x = random_model(rng, 5, kind), rng.normal(size=(40, 5))
    decoder, found, pinned = hmmc.OnlineViterbi(model, max_lag), [], x.copy()
    for t, row in enumerate(x):
        decoder = revived(decoder) if t == 20 else decoder
        best = reference.viterbi(*arguments(model, pinned[: t + 1]))[0]
        for state in decoder.update(row):
            assert state == best[len(found)]
            pinned[len(found), np.arange(5) != state] = -np.inf
            found.append(state)
            best = reference.viterbi(*arguments(model, pinned[: t + 1]))[0]
        assert decoder.n_undecided <= max_lag
    found += decoder.finish().tolist()
    assert dense(model.transitions)[found[:-1], found[1:]].all()
    assert [*decoder.extend(x), *decoder.finish()] == found


def test_forms_of_one_observation():
    def gain(model, x):
        return hmmc.OnlineFilter(model).update(x)

    forms = [2, 2.0, np.float32(2), np.int8(2), [2], (2.0,), np.array(2), np.array([2.0])]
    assert {gain(SENSOR, x) for x in forms} == {gain(SENSOR, 2.0)}
    assert_close(gain(SENSOR, 2.0), SENSOR.log_likelihood([2.0]))
    for model in (SENSOR, WEATHER):
        assert_close([gain(model, x) for x in (None, np.nan, pd.NA, [None])], 0, 1e-15)

    pair = SENSOR.replace(emissions=hmmc.Gaussian([[0, 1], [2, 3]], [[1, 1], [2, 2]]))
    rows = [[1, 2], (1.0, 2), np.array([1, 2]), np.array([2.0, 0, 1])[::-2], pd.Series([1, 2])]
    assert_close([gain(pair, x) for x in rows], pair.log_likelihood([[1, 2]]))
    assert_close(gain(pair, [1, None]), pair.log_likelihood([[1, np.nan]]))

    probs = [[0.1, 0.9], [0.7, 0.3]]
    dna = SENSOR.replace(emissions=hmmc.Categorical(probs, "AC", {"a": "A"}, "N"))
    assert_close([gain(dna, x) for x in ("A", "a", b"A", np.str_("A"))], np.log(0.4))
    assert_close(gain(dna, "N"), 0)
    assert_close(hmmc.OnlineFilter(dna).extend("ACNa"), dna.filter("ACNa"))
    odd = SENSOR.replace(emissions=hmmc.Categorical(probs, [(1, 2), 7], unknown="missing"))
    assert_close([gain(odd, x) for x in ((1, 2), 7, "other")], np.log([0.4, 0.6, 1]))
    bank = hmmc.FilterBank(WEATHER, 3)
    assert_close(bank.update(["walk", None, "shop"]), np.log([0.3, 1, 0.7]))


def test_rows_with_named_columns():
    parts = {"speed": SENSOR.emissions, "doing": WEATHER.emissions}
    model = SENSOR.replace(emissions=hmmc.Independent(parts))
    frame = pd.DataFrame({"id": 7, "doing": ["walk", None, "shop"], "speed": [0.5, 2, np.nan]})
    forms = [
        frame.to_dict("records"),
        [row for _, row in frame.iterrows()],
        list(frame.itertuples()),
        frame[["speed", "doing"]].to_numpy().tolist(),
    ]
    for rows in forms:
        assert_close(sum(map(hmmc.OnlineFilter(model).update, rows)), model.log_likelihood(frame))
    assert_close(hmmc.OnlineFilter(model).extend(frame), model.filter(frame))
    assert_close(
        hmmc.FilterBank(model, 3).update(frame), model.log_likelihood(frame, lengths=[1] * 3)
    )
    with pytest.raises(ValueError, match="no 'doing'"):
        hmmc.OnlineFilter(model).update({"speed": 1})
    with pytest.raises(ValueError, match="column 'doing', 'swim'"):
        hmmc.OnlineFilter(model).update({"speed": 1, "doing": "swim"})
    with pytest.raises(ValueError, match="3 feature"):
        hmmc.OnlineFilter(model).update([1, "walk", 2])


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    ("model", "bad", "error", "words"),
    [
        (SENSOR, np.inf, ValueError, "step 6: inf is not finite"),
        (SENSOR, "high", ValueError, "step 6: 'high' is not a real number"),
        (SENSOR, 10**400, ValueError, "step 6: 1000"),
        (SENSOR, [1.0, 2.0], ValueError, "2 feature"),
        (SENSOR, np.ones((2, 2)), ValueError, "extend"),
        (SENSOR, {"x": 1}, TypeError, "no feature_names"),
        (WEATHER, "swim", ValueError, "step 6: 'swim' is not one of the symbols"),
        (WEATHER, "fly", hmmc.ImpossibleSequenceError, "step 6: the sequence is impossible"),
    ],
)
def test_a_refused_observation_changes_nothing(make, model, bad, error, words):
    x = model.sample(12, seed=0)[0].tolist()
    stream = make(model)
    for value in x[:6]:
        stream.update(value)
    twin = copy.copy(stream)
    with pytest.raises(error, match=words):
        stream.update(bad)
    for value in x[6:]:
        np.testing.assert_array_equal(stream.update(value), twin.update(value))


@pytest.mark.parametrize("make", MAKERS[:3])
@pytest.mark.parametrize("place", [0, 5, 1000, 2900, 2999])
@pytest.mark.parametrize("bad", ["swim", "fly"])
def test_a_refused_chunk_changes_nothing(make, place, bad):
    x = WEATHER.sample(3000, seed=0)[0].tolist()
    stream = make(WEATHER)
    stream.extend(x[:10])
    twin = copy.copy(stream)
    with pytest.raises(ValueError, match=f"step {10 + place}:") as raised:
        stream.extend([*x[:place], bad, *x[place + 1 : 3000 if place > 5 else 9]])
    assert raised.value.step == 10 + place
    assert stream.n_steps == 10
    np.testing.assert_array_equal(stream.extend(x), twin.extend(x))


def test_a_bank_refuses_as_a_whole(isa):
    bank = hmmc.FilterBank(WEATHER, 20)
    bank.update(["walk"] * 20)
    before = bank.probs
    for bad in ("swim", "fly"):
        with pytest.raises(ValueError, match=r"step 1") as raised:
            bank.update(["shop"] * 10 + [bad, "shop"], np.arange(12) + 3)
        assert (raised.value.sequence, raised.value.step) == (13, 1)
    for streams, words in [([1, 1], "twice"), ([0, 20], r"streams\[1\]"), ([-1, 0], "from 0")]:
        with pytest.raises(ValueError, match=words):
            bank.update(["shop"] * 2, streams)
    with pytest.raises(ValueError, match="2 row"):
        bank.update(["shop"] * 2)
    with pytest.raises(TypeError, match="mask"):
        bank.update(["shop"] * 2, [True, False])
    assert bank.update([], []).shape == (0,)
    assert (bank.probs == before).all()
    assert (bank.n_steps == 1).all()


def test_a_value_after_a_gap_in_its_lags_is_conditioned_on():
    family = hmmc.Regression([0, 3], [[0.5, 0.1], [-0.2, 0.3]], [1, 0.5], lags=2)
    model = SENSOR.replace(emissions=family)
    x = np.array([1, 2, 0.5, np.nan, 1, 1.2, 3, 2, np.nan, 1, np.nan, 2, 1, 0])
    means = family.intercepts + np.column_stack([x[1:-1], x[:-2]]) @ family.coefficients.T
    scores = np.nan_to_num(norm.logpdf(x[2:, None], means, np.sqrt(family.variances)))
    scored = SENSOR.replace(emissions=hmmc.LogScores())
    assert_close(model.filter(x), scored.filter(np.vstack([np.zeros((2, 2)), scores])))
    check_all(model, x, np.random.default_rng(0))


def test_a_model_may_bring_streams_of_its_own():
    class Own:
        def __init__(self, model, mean=None):
            self.mean = mean

    class Continuous:
        def _stream_class(self, name):
            return Own if name == "OnlineFilter" else None

    live = hmmc.OnlineFilter(model=Continuous(), mean=3)
    assert (type(live), live.mean, isinstance(live, hmmc.OnlineFilter)) == (Own, 3, True)
    with pytest.raises(TypeError, match="no OnlineViterbi for a Continuous"):
        hmmc.OnlineViterbi(Continuous())


def test_step_log_likelihoods_of_many_sequences():
    frame = pd.DataFrame(
        {"id": list("abababa"), "x": ["walk", "shop", "fly", "walk", "shop", "shop", "walk"]}
    )
    scores = WEATHER.step_log_likelihoods(frame.set_axis(range(10, 17)), groups="id")
    assert_close(scores.loc[[11, 13, 15]].sum(), WEATHER.log_likelihood(["shop", "walk", "shop"]))
    assert_close(scores.loc[[10, 12, 14, 16]], [np.log(0.3), -np.inf, -np.inf, -np.inf])
    x = np.zeros(70_000)
    x[69_000] = np.inf
    with pytest.raises(ValueError, match=r"step 68000 of sequence 1 \(row 69000\): inf"):
        SENSOR.step_log_likelihoods(x, lengths=[1000, 69_000])
    stays = hmmc.HSMM([0.5, 0.5], [[0, 1], [1, 0]], SENSOR.emissions, hmmc.PoissonDurations([2, 9]))
    prefixes = stays.log_likelihood([x[:t] for t in range(1, 60)])
    assert_close(stays.step_log_likelihoods(x[:59]).cumsum(), prefixes)


def test_an_end_that_is_not_allowed_yet():
    model = hmmc.HMM([1, 0], [[0.5, 0.5], [0, 1]], SENSOR.emissions, end=[0, 1])
    for stream in (hmmc.OnlineViterbi(model), hmmc.FixedLagSmoother(model, 2)):
        assert len(stream.finish()) == 0
        stream.update(0.0)
        with pytest.raises(hmmc.ImpossibleSequenceError, match="step 0"):
            stream.finish()
        stream.update(0.0)
        assert np.ravel(stream.finish())[-1] == 1


def test_resuming_forecasting_and_changing_the_model():
    x = SENSOR.sample(20, seed=1)[0]
    live = hmmc.OnlineFilter(SENSOR)
    assert_close(live.forecast(1).probs[0], SENSOR.start)
    live.extend(x[:10])
    assert_close(live.forecast(4).probs, SENSOR.forecast(x[:10], 4).probs)
    assert_close(hmmc.OnlineFilter(SENSOR, probs=live.probs).extend(x[10:]), SENSOR.filter(x)[10:])

    new = SENSOR.replace(transitions=[[0.5, 0.5], [0.1, 0.9]])
    moved, expected = live.with_model(new), new.replace(start=live.probs @ new.transitions)
    assert_close(moved.extend(x[10:]), expected.filter(x[10:]))
    assert_close(moved.log_likelihood, live.log_likelihood + expected.log_likelihood(x[10:]))
    assert (live.n_steps, moved.n_steps, moved.model) == (10, 20, new)
    with pytest.raises(ValueError, match="same states"):
        live.with_model(hmmc.HMM([1], [[1]], hmmc.Poisson([1])))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: hmmc.OnlineFilter("model"), TypeError, "not str"),
        (lambda: hmmc.OnlineFilter(SENSOR, probs=[0.5, 0.6]), ValueError, "sums to 1.1"),
        (lambda: hmmc.OnlineFilter(SENSOR, probs=[1]), ValueError, "shape"),
        (lambda: hmmc.OnlineFilter(SENSOR).update(1.0, [2.0]), ValueError, "covariates"),
        (lambda: hmmc.OnlineFilter(SENSOR).__init__(WEATHER), TypeError, "already"),
        (lambda: hmmc.OnlineFilter.__new__(hmmc.OnlineFilter).update(1.0), TypeError, "never"),
        (lambda: hmmc.FilterBank(SENSOR, 10**12), ValueError, "n_streams must be from 1"),
        (lambda: hmmc.FixedLagSmoother(SENSOR, 10**12), ValueError, "lag must be from 0"),
        (lambda: hmmc.OnlineViterbi(SENSOR, -1), ValueError, "max_lag"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("make", MAKERS)
def test_two_threads_lose_no_update(make):
    stream = make(SENSOR)

    def feed():
        for t in range(4000):
            stream.update(np.array(t % 4) if t % 50 == 0 else t % 4)

    threads = [threading.Thread(target=feed) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert stream.n_steps == 12000


@pytest.mark.parametrize("make", MAKERS[:2])
def test_chunks_updates_and_pickles_take_turns(make):
    stream, serial, chunk = make(SENSOR), make(SENSOR), np.ones(20_000)
    results = []

    def feed(by_chunk):
        for _ in range(15):
            results.extend([stream.extend(chunk)] if by_chunk else map(stream.update, [1.0] * 99))
            revived(stream)

    threads = [threading.Thread(target=feed, args=[k % 2]) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = serial.extend(np.ones(30 * 20_099))
    assert stream.n_steps == serial.n_steps
    if make is hmmc.OnlineFilter:
        assert_close(stream.log_likelihood, serial.log_likelihood)
    else:
        assert sum(map(len, results)) == len(expected)


@pytest.mark.parametrize("make", MAKERS)
def test_state_does_not_grow_with_the_stream(make):
    stream, x = make(SENSOR), SENSOR.sample(20000, seed=0)[0].tolist()
    tracemalloc.start()
    for value in x:
        stream.update(value)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000
    assert len(pickle.dumps(stream)) < 3000
