"""A model as a value: its checks, immutability and sampling, and its use from many threads."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import assert_close, random_model
from scipy import stats

import hmmc

PARTS = {
    "start": [0.6, 0.4],
    "transitions": [[0.7, 0.3], [0.4, 0.6]],
    "emissions": hmmc.Gaussian([0, 1], [1, 1]),
}


@pytest.mark.parametrize(
    "parts, message",
    [
        ({"transitions": [[0.7, 0.3], [0.4, 0.5]]}, "transitions row 1 sums to 0.9, not 1"),
        ({"transitions": [[1.1, -0.1], [0.4, 0.6]]}, r"transitions\[0, 1\] is -0.1"),
        ({"transitions": [[0.7, 0.3], [np.nan, 0.6]]}, r"transitions\[1, 0\] is nan"),
        ({"transitions": [[0.7, 0.3]]}, "square"),
        ({"transitions": [[0.7, 0.3], [1]]}, "rectangular"),
        ({"transitions": np.broadcast_to(0.0, (10**6, 10**6))}, "limit"),
        ({"start": [0.6, 0.5]}, "start sums to 1.1"),
        ({"start": [1]}, r"start has shape \(1,\)"),
        ({"end": [1, 2]}, r"end\[1\] is 2"),
        ({"states": ["a", "a"]}, r"states\[1\] repeats 'a'"),
        ({"states": ["a"]}, "1 names"),
        ({"emissions": hmmc.Poisson([1, 2, 3])}, "3 states"),
        ({"emissions": hmmc.Gaussian()}, "no parameters"),
    ],
)
def test_bad_models(parts, message):
    with pytest.raises(ValueError, match=message):
        hmmc.HMM(**(PARTS | parts))


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: hmmc.Gaussian([0, 1], [1, 0]), r"variances\[1\] is 0"),
        (lambda: hmmc.Gaussian([0, np.inf], [1, 1]), r"means\[1\] is inf"),
        (lambda: hmmc.Gaussian([[0, 1]], covariances=[[[1, 2], [2, 1]]]), r"\[0\] is not positive"),
        (lambda: hmmc.Gaussian([[0, 1]], covariances=[[[1, 0.5], [0, 1]]]), "not symmetric"),
        (lambda: hmmc.Poisson([1, -1]), r"rates\[1\] is -1"),
        (lambda: hmmc.Categorical([[0.5, 0.4]]), "probs row 0 sums to 0.9"),
        (lambda: hmmc.Categorical([[0.5, 0.5]], "ABC"), "3 symbols"),
        (lambda: hmmc.Categorical([[0.5, 0.5]], "AB", aliases={"a": "C"}), "no symbol"),
        (lambda: hmmc.LogScores([0, -1]), r"columns\[1\] is -1"),
    ],
)
def test_bad_emissions(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_model_is_an_immutable_copy():
    transitions = np.array([[0.7, 0.3 + 5e-7], [0.4, 0.6]])
    model = hmmc.HMM(**(PARTS | {"transitions": transitions}))
    kept = transitions.copy()
    transitions[0] = 0.5
    for copy in (model, model.replace(), pickle.loads(pickle.dumps(model))):
        assert copy == model
        assert np.array_equal(copy.transitions, kept)
        for array in (
            copy.start,
            copy.transitions,
            copy.emissions.means,
            copy.emissions.covariances,
        ):
            assert not array.flags.writeable
    assert model.replace(start=[1, 0]) != model
    with pytest.raises(AttributeError, match="replace"):
        model.start = [1, 0]


@pytest.mark.parametrize("n, kind", [(128, np.int8), (129, np.int16)])
def test_paths_use_the_smallest_type(isa, n, kind):
    scores = np.tile(np.eye(n)[::-1] * 50, (9, 1))
    path = random_model(np.random.default_rng(0), n, "mixing").viterbi(scores, lengths=[n] * 9)
    assert path.states.dtype == kind
    assert path.states.tolist() == list(range(n))[::-1] * 9


@pytest.mark.parametrize("scale, shift", [(1e-150, 0), (1e150, 0), (1, 1e9)])
@pytest.mark.parametrize("full", [False, True])
def test_gaussians_in_other_units(isa, scale, shift, full):
    means, covariances = np.array([[0.0, 1], [2, 2]]), np.array([[[1, 0.5], [0.5, 2]]] * 2)
    covariances *= 1 if full else np.eye(2)
    x = np.random.default_rng(0).integers(-8, 16, (50, 2)) / 4

    def posterior(scale, shift):
        family = hmmc.Gaussian(means * scale + shift, covariances=covariances * scale**2)
        family = family if full else family.replace(variances=family.variances)
        return hmmc.HMM(**(PARTS | {"emissions": family})).posterior(x * scale + shift)

    assert_close(posterior(scale, shift), posterior(1, 0), 1e-12)


@pytest.mark.parametrize("mask", [-1e9, -1e30, -1e300])
@pytest.mark.parametrize("kind", ["mixing", "left-right"])
def test_a_huge_score_in_every_state_changes_no_path(isa, mask, kind):
    rng = np.random.default_rng(0)
    model, scores = random_model(rng, 12, kind), 200 * rng.normal(size=(40, 12))
    masked = scores.copy()
    scores[20], masked[20] = 0, mask
    assert_close(model.posterior(masked), model.posterior(scores))
    assert np.array_equal(model.viterbi(masked).states, model.viterbi(scores).states)
    assert_close(model.log_likelihood(masked), model.log_likelihood(scores) + mask, 1e-14)


@pytest.mark.parametrize("end", [None, [0, 1, 1]])
def test_paths_that_a_double_cannot_compare_are_refused(isa, end):
    model = hmmc.HMM([0.2, 0.3, 0.5], np.eye(3), hmmc.LogScores(), end=end)
    scores = np.array([[0, 0, -5], [0, -1e30, -1e30], [0 if end else -np.inf, 0, 0]])
    assert model.log_likelihood(scores) == pytest.approx(-1e30, rel=1e-15)
    with pytest.raises(ValueError, match="1e15"):
        model.posterior(scores)
    scores[1, 1:] = -1e12
    shares = np.array([0, 0.3, 0.5 * np.exp(-5)])
    assert_close(model.posterior(scores)[0], shares / shares.sum())


def test_samples_follow_the_model():
    probs = np.array([[0.2, 0, 0.8], [0.6, 0.3, 0.1], [0, 0, 1]])
    transitions = np.array([[0.5, 0.5, 0], [0.1, 0.2, 0.7], [0.9, 0, 0.1]])
    model = hmmc.HMM([0, 1, 0], transitions, hmmc.Categorical(probs))
    x, states = model.sample(100_000, seed=0)
    assert states[0] == 1
    assert np.array_equal(model.sample(100_000, seed=0)[0], x)
    for expected, pairs in ((transitions, (states[:-1], states[1:])), (probs, (states, x))):
        counts = np.histogram2d(*pairs, bins=3)[0]
        assert not counts[expected == 0].any()
        allowed = (expected * counts.sum(axis=1, keepdims=True))[expected > 0]
        assert stats.chisquare(counts[expected > 0], allowed, ddof=2).pvalue > 1e-3
    assert_close(np.bincount(states) / len(states), model.stationary(), 0.01)


def large_job():
    model = hmmc.HMM(**PARTS)
    return model, model.sample(1_000_000, seed=0)[0]


def test_many_python_threads_share_a_model():
    model, x = large_job()
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda _: model.log_likelihood(x, threads=2), range(24)))
    assert found == [model.log_likelihood(x, threads=1)] * 24


def run_python(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


SET_UP = """
import hmmc, numpy as np, os, signal
model = hmmc.HMM([1 / 64] * 64, np.full((64, 64), 1 / 64), hmmc.Poisson(range(64)))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_after_fork():
    program = """
x = np.arange(100_000) % 64
before = model.log_likelihood(x, threads=2)
if os.fork() == 0:
    os._exit(7 if model.log_likelihood(x, threads=2) == before else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(SET_UP + program).stdout == "7\n"


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupt_stops_a_call_that_would_take_hours(threads):
    program = f"""
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    model.log_likelihood(np.broadcast_to(1.0, 10**11), threads={threads})
except KeyboardInterrupt:
    print(model.log_likelihood([1]) < 0)
"""
    assert run_python(SET_UP + program).stdout == "True\n"


def test_the_instruction_set_can_be_forced():
    program = "import hmmc; print(hmmc.info()['isa'])"
    for isa in hmmc.info()["available_isas"]:
        assert run_python(program, HMMC_ISA=isa).stdout == f"{isa}\n"
    assert "HMMC_ISA is 'mmx'" in run_python(program, HMMC_ISA="mmx").stderr


def test_a_call_leaves_subnormals_alone():
    hmmc.HMM(**PARTS).posterior([0.0, 1.0])
    assert np.float64(1e-300) * np.float64(1e-20) > 0
