"""Many threads on one object at once. On a free-threaded Python they truly overlap."""

import pickle
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import assert_close
from saved_models import FOLDER

import hmmc

N_THREADS = 4


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def at_once(work):
    """The results of `work(0)`, `work(1)` and so on, each from a thread of its own."""
    barrier = threading.Barrier(N_THREADS)

    def after_barrier(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(after_barrier, range(N_THREADS)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="there is a GIL")
def test_the_gil_stays_off():
    assert not sys._is_gil_enabled()


@pytest.mark.parametrize("name", ["letters", "gaussian_full", "named", "hsmm", "higher_order"])
def test_the_first_calls_of_a_fresh_model(name, round_seed):
    def calls(model):
        x = model.sample(300, seed=round_seed)[0]
        return [
            x.tobytes(),
            model.posterior(x).tobytes(),
            model.viterbi(x).states.tobytes(),
            model.sample_paths(x, 2, seed=0).tobytes(),
            model.forecast(x, 2).probs.tobytes(),
            hmmc.OnlineFilter(model).extend(x).tobytes(),
            hmmc.fit(x, model, max_iter=2).log_likelihood,
        ]

    alone, shared = calls(hmmc.load(FOLDER / f"{name}.json")), hmmc.load(FOLDER / f"{name}.json")
    assert at_once(lambda _: calls(shared)) == [alone] * N_THREADS


@pytest.mark.parametrize("name", ["gaussian", "gaussian_full", "letters", "hsmm"])
def test_updates_are_atomic_while_others_read(name, round_seed):
    """Every thread feeds the same row, so the order in which they do cannot matter."""
    model, n_each = hmmc.load(FOLDER / f"{name}.json"), 200
    x = model.sample(1, seed=round_seed)[0].repeat(N_THREADS * n_each, axis=0)
    live, bank = hmmc.OnlineFilter(model), hmmc.FilterBank(model, 2)
    smoother, decoder = hmmc.FixedLagSmoother(model, 3), hmmc.OnlineViterbi(model)

    def feed(_):
        n_decided = 0
        for t in range(n_each):
            live.update(x[0]), bank.update(x[:2]), smoother.update(x[0])
            n_decided += len(decoder.update(x[0]))
            if t % 20 == 0:
                copy = pickle.loads(pickle.dumps(live))
                assert_close([copy.probs.sum(), *bank.probs.sum(axis=1)], 1)
        return n_decided

    assert sum(at_once(feed)) + len(decoder.finish()) == len(x)
    assert_close(np.vstack([live.probs, bank.probs]), [model.filter(x)[-1]] * 3)
    assert_close([live.log_likelihood, *bank.log_likelihood], model.log_likelihood(x))
    assert_close(smoother.finish(), model.posterior(x)[-3:])


def test_each_thread_feeds_its_own_stream_of_a_bank(round_seed):
    lagged = hmmc.Regression([0, 3], [[0.5], [0.1]], [1, 2], lags=1)
    model = hmmc.load(FOLDER / "gaussian.json").replace(emissions=lagged)
    xs = list(np.random.default_rng(round_seed).normal(size=(N_THREADS, 300)))
    bank = hmmc.FilterBank(model, N_THREADS)
    at_once(lambda stream: [bank.update([value], [stream]) for value in xs[stream]])
    assert_close(bank.log_likelihood, model.log_likelihood(xs))


def test_each_update_has_the_one_before_as_its_lag():
    """A log probability tells which value was the lag, and none may serve twice."""
    live = hmmc.OnlineFilter(hmmc.HMM([1], [[1]], hmmc.Regression([1e4], [[1]], [1], lags=1)))
    values = np.arange(N_THREADS * 300.0).reshape(N_THREADS, -1)
    live.update(-1.0)
    log_probs = np.array(at_once(lambda own: [live.update(value) for value in values[own]]))
    lags = values - 1e4 + np.sqrt(-2 * log_probs - np.log(2 * np.pi))
    assert_close(lags, lags.round(), 1e-6)
    assert len(np.unique(lags.round())) == values.size
