"""The likeliest first mistakes with a model are each told their real cause."""

import numpy as np
import pytest

import hmmc
from hmmc import HMM, HSMM

EVEN, MATRIX, FAMILY = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], hmmc.Gaussian([0, 3], [1, 1])
MODEL = HMM(EVEN, MATRIX, FAMILY, states=[1, 0])
X, STATES = MODEL.sample(20, seed=0)
DAILY = MODEL.replace(transitions=hmmc.RateTransitions([[0, 1], [1, 0]], unit="D"))
MISTAKES = {
    "transpose it": lambda: HMM(EVEN, np.transpose(MATRIX), FAMILY),
    "divide each row": lambda: HMM(EVEN, [[90, 10], [20, 80]], FAMILY),
    "The order is start": lambda: HMM(MATRIX, EVEN, FAMILY),
    "the order is start": lambda: HMM(EVEN, FAMILY, MATRIX),
    "goes in Categorical": lambda: HMM(EVEN, MATRIX, MATRIX),
    "call it, as Gaussian": lambda: HMM(EVEN, MATRIX, hmmc.Gaussian),
    "call it, as RateTransitions": lambda: HMM(EVEN, hmmc.RateTransitions, FAMILY),
    "wrap it, as hmmc.StepTransitions": lambda: HMM(EVEN, lambda rows: MATRIX, FAMILY),
    "pass them as inputs=": lambda: HMM(EVEN, [MATRIX] * 3, FAMILY),
    "use hmmc.RateTransitions": lambda: HMM(EVEN, [[-1, 1], [2, -2]], FAMILY),
    "not probabilities": lambda: hmmc.RateTransitions(MATRIX),
    "model.stationary": lambda: HMM("stationary", MATRIX, FAMILY),
    "For mean stays": lambda: HSMM(EVEN, [[0, 1], [1, 0]], FAMILY, [3, 5]),
    "hmmc.fit": lambda: MODEL.fit(X),
    "likeliest path": lambda: MODEL.predict(X),
    "unpack it": lambda: MODEL.posterior(MODEL.sample(20)),
    "to_datetime": lambda: DAILY.posterior(X[:2], inputs=np.array(["2020-01-01", "2020-01-02"])),
    "seed must be a whole number": lambda: MODEL.sample(5, seed=1.5),
    "pass only one": lambda: MODEL.sample(5, seed=1, rng=1),
}


@pytest.mark.parametrize("advice", MISTAKES)
def test_the_error_names_the_cause(advice):
    with pytest.raises((TypeError, ValueError, AttributeError), match=advice):
        MISTAKES[advice]()


def test_rng_is_seed():
    assert (MODEL.sample(20, rng=np.random.default_rng(0)).observations == X).all()
    assert (MODEL.sample_paths(X, 9, rng=3) == MODEL.sample_paths(X, 9, seed=3)).all()


def test_a_path_stands_for_its_states():
    best = MODEL.viterbi(X)
    assert ((best == STATES) == (best.states == STATES)).all() and (best == STATES).any()
    assert MODEL.log_likelihood(X, labels=best) == pytest.approx(best.log_prob)
