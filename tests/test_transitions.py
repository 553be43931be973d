"""What is particular to each kind of transitions. test_every_kind.py has what they share."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from kinds import (
    DURATIONS,
    GAUSSIAN,
    KINDS,
    LEVELS,
    MATRIX,
    MORTAL,
    PAIRS,
    RATES,
    SLOPES,
    START,
    STAY,
    TARGETS,
    Seasonal,
    hmm,
    hsmm,
    logits,
    times,
)
from scipy.linalg import expm
from scipy.optimize import minimize

import hmmc
from hmmc import JumpTransitions, LogitTransitions, RateTransitions, StepTransitions

X = np.array([0.1, 2.9, 3.2, 6.5])


def drawn(name, length=3000):
    rng = np.random.default_rng(0)
    model, inputs = KINDS[name].model, KINDS[name].make_inputs(rng, length)
    return model, model.sample(length, inputs=inputs, seed=rng)[0], inputs


@pytest.mark.parametrize(("exact", "deviance"), [([4], 3968.798), ([], 3986.087)])
def test_heart_transplants_as_msm_fits_them(data_dir, exact, deviance):
    visits = pd.read_csv(data_dir / "cav.csv").drop(columns="sex")
    allowed = [[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]]
    template = RateTransitions(allowed=allowed, exact=exact)
    given = {"groups": "PTNUM", "inputs": "years", "start": "free"}
    result = hmmc.fit_chain(visits, states=[1, 2, 3, 4], transitions=template, **given)
    assert result.converged
    assert_close(-2 * result.log_likelihood, deviance, 2e-7)
    if exact:
        rates = result.model.transitions.rates
        assert_close(
            rates[rates > 0], [0.1279, 0.0425, 0.2251, 0.3426, 0.0403, 0.1306, 0.3065], 2e-4
        )
        first = RateTransitions(0.1 * np.array(allowed), exact=[3])
        hidden = hmmc.HMM([1, 0, 0, 0], first, hmmc.Categorical(np.eye(4), [1, 2, 3, 4]))
        assert_close(-2 * hmmc.fit(visits, hidden, **given).log_likelihood, deviance, 2e-7)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rates", {"transitions": RateTransitions()}),
        ("jump", {"transitions": JumpTransitions()}),
        ("driven jump", {"transitions": JumpTransitions(columns=0)}),
        ("array", {"transitions": StepTransitions(), "restarts": 12}),
        ("own", {"transitions": Seasonal(np.zeros(3), np.ones(3))}),
        ("logit durations", {"transitions": LogitTransitions(), "durations": 4}),
        ("logit order 2", {"transitions": LogitTransitions(), "order": 2}),
    ],
)
def test_a_fit_from_the_data_alone_beats_the_truth(name, options):
    model, x, inputs = drawn(name, 700)
    result = hmmc.fit(x, hmmc.Gaussian(), 3, inputs=inputs, seed=0, **{"restarts": 2} | options)
    assert type(result.model) is type(model)
    assert (
        0 < result.log_likelihood - model.log_likelihood(x, inputs=inputs) < 2 * result.n_parameters
    )
    assert "transitions" in result.summary() or name == "array"


def test_logits_with_many_states():
    rng, n = np.random.default_rng(0), 18
    truth = LogitTransitions(2 * np.eye(n), rng.normal(size=(n, n)) / 2)
    model, u = hmmc.MarkovChain(np.full(n, 1 / n), truth), rng.normal(size=3000)
    x = model.sample(len(u), inputs=u, seed=0)[0]
    taken = truth.at(u)[np.arange(1, len(u)), x[:-1], x[1:]]
    assert_close(model.log_likelihood(x, inputs=u), np.log(taken).sum() - np.log(n))
    result = hmmc.fit_chain(x, inputs=u, transitions=LogitTransitions(), max_iter=12)
    assert result.log_likelihood > model.log_likelihood(x, inputs=u) + n * (n - 1) * 0.8
    assert not result.model.transitions.intercepts.diagonal().any()


def test_a_kind_of_ones_own_finds_what_the_built_in_kind_does():
    class Own(hmmc.Transitions):
        constraints = {"levels": "real", "slopes": "real"}  # noqa: RUF012

        def __init__(self, levels, slopes):
            self.levels, self.slopes = levels, slopes

        def matrices(self, rows):
            return logits(rows, self.levels, self.slopes)

    _, x, u = drawn("logit", 500)
    u = u * [1e5, 1e-3] + [0, 0.01]
    first = np.zeros_like(LEVELS), np.zeros_like(SLOPES)
    ours, theirs = (hmmc.fit(x, hmm(kind(*first)), inputs=u) for kind in (Own, LogitTransitions))
    assert_close(ours.log_likelihood, theirs.log_likelihood, 1e-6)


@pytest.mark.parametrize("name", ["rates", "jump", "shared jump"])
def test_a_stationary_start_is_at_a_maximum(name):
    model, x, inputs = drawn(name, 240)
    table = model.transitions.at(np.arange(2))[1]
    assert_close(model.stationary() @ table, model.stationary())
    given = {"inputs": inputs, "lengths": [3] * 80}
    result = hmmc.fit(x, model, start="stationary", fixed="emissions", tol=1e-10, **given)
    found = result.model.transitions
    assert_close(result.model.start, result.model.stationary())

    def loss(shifts):
        if name == "rates":
            moved = RateTransitions(found.rates * np.exp(shifts.reshape(3, 3)))
        else:
            targets, stay = found.targets * np.exp(shifts[:3]), found.stay ** np.exp(shifts[3:6])
            moved = JumpTransitions(stay if name == "jump" else stay[0], targets / targets.sum())
        return -hmm(moved).replace(start=hmm(moved).stationary()).log_likelihood(x, **given).sum()

    assert -minimize(loss, np.zeros(9), options={"maxiter": 3}).fun < result.log_likelihood + 1e-4


def test_the_long_run_of_states_that_are_never_left():
    model = hmm(JumpTransitions([1, 0.5, 1], TARGETS))
    assert_close(
        model.stationary(), START @ np.linalg.matrix_power(model.transitions.at([0])[0], 999)
    )
    assert_close(hmm(RateTransitions(MORTAL)).stationary(), [0, 0, 1])
    with pytest.raises(ValueError, match="vary"):
        KINDS["logit durations"].model.stationary()


def test_times_as_dates():
    days = np.array([0, 0.5, 0.5, 40])
    dates = pd.Timestamp("2021-03-01", tz="Europe/Paris") + pd.to_timedelta(days, "D")
    expected = hmm(RateTransitions(RATES)).posterior(X, inputs=days)
    for unit, scale in [("1D", 1), ("12h", 0.5), (timedelta(hours=6), 0.25), ("365.25D", 365.25)]:
        model = hmm(RateTransitions(RATES * scale, unit=unit, column="when"))
        assert_close(
            model.posterior(pd.DataFrame({"x": X, "when": dates}), inputs="when"), expected
        )
    ticks = 2**60 + (2 * days).astype(np.int64)
    assert_close(hmm(RateTransitions(RATES / 2)).posterior(X, inputs=ticks), expected)


def test_rates_over_any_length_of_time():
    kind = RateTransitions(RATES)
    generator = RATES - np.diag(RATES.sum(axis=1))
    assert_close(kind.at([1, 1, 3.5]), [np.eye(3), np.eye(3), expm(2.5 * generator)])
    model = hmm(kind)
    assert_close(kind.matrices([1e15])[0], [model.stationary()] * 3)
    assert_close(model.predicted(X[:2], inputs=[0, 1e15])[1], model.stationary())
    chain = hmmc.MarkovChain(START, kind)
    assert_close(chain.log_likelihood([0, 1], inputs=[0, 1e-200]), np.log(0.5 * 0.3e-200))
    assert_close(chain.expected_stay(), 1 / RATES.sum(axis=1))


def test_states_are_matched_by_name():
    names, other = ["well", "ill", "dead"], ["dead", "well", "ill"]
    rates = pd.DataFrame(MORTAL, names, names).loc[other, other[::-1]]
    start = dict(zip(names, START, strict=True))
    model = hmmc.HMM(start, RateTransitions(rates, exact="dead"), GAUSSIAN, states=names)
    u = times(np.random.default_rng(0), 4)
    expected = KINDS["exact"].model.log_likelihood(X, inputs=u)
    assert_close(
        [own.log_likelihood(X, inputs=u) for own in (model, model.reorder(other))], expected
    )
    jump = JumpTransitions(pd.Series(STAY, names)[other], pd.Series(TARGETS, names))
    assert hmmc.HMM(start, jump, GAUSSIAN, states=names).transitions == JumpTransitions(
        STAY, TARGETS
    )
    table = hmmc.HMM(pd.Series(start)[other], pd.DataFrame(MATRIX, names, names)[other], GAUSSIAN)
    assert table == hmm(MATRIX).replace(states=names)
    scores = pd.DataFrame(GAUSSIAN.log_density(X), columns=names)[other]
    assert_close(
        table.replace(emissions=hmmc.LogScores()).log_likelihood(scores), table.log_likelihood(X)
    )


def test_models_are_aligned_by_the_names_of_their_features():
    means = np.array([[0.0, 5], [5, 0]])
    first = hmmc.Mixture(
        [0.5, 0.5], hmmc.Gaussian(means, np.ones((2, 2))), feature_names=["a", "b"]
    )
    assert first == first.replace(feature_names=None) != first.reorder([1, 0])
    assert first != first.replace(feature_names=["b", "a"])
    aligned = first.replace(feature_names=["b", "a"]).aligned_to(first)
    assert aligned.feature_names == ("b", "a") and (aligned.emissions.means == means[::-1]).all()


def test_a_jump_among_more_states_than_a_matrix_could_hold():
    n = 100_000
    model = hmmc.HMM(np.full(n, 1 / n), JumpTransitions(0.9, np.full(n, 1 / n)), hmmc.LogScores())
    scores = np.where(np.arange(n) == np.array([[5], [5], [70_000]]), 0, -np.inf)
    assert_close(model.log_likelihood(scores), np.log((0.9 + 0.1 / n) * 0.1 / n**2))
    assert model.viterbi(scores).states.tolist() == [5, 5, 70_000]
    assert_close(model.forecast(scores, 1).probs[0, 70_000], 0.9 + 0.1 / n)


def test_the_first_row_of_a_sequence_is_not_read():
    tables = np.array([np.full((3, 3), np.nan), MATRIX] * 2)
    expected = hmm(MATRIX).log_likelihood(X, lengths=[2, 2])
    assert_close(hmm(StepTransitions()).log_likelihood(X, lengths=[2, 2], inputs=tables), expected)
    looked_up = hmm(StepTransitions(lambda rows: tables[rows[:, 0].astype(int)]))
    assert_close(looked_up.log_likelihood(X, lengths=[2, 2], inputs=[np.nan, 1] * 2), expected)


def spoiled(value, place=(2, 1, 0)):
    tables = np.array([MATRIX] * 4)
    tables[place] = value
    return tables


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (hmm(StepTransitions()), None, "needs inputs="),
        (hmm(StepTransitions()), spoiled(-1), r"step 2: its transitions\[1, 0\] is -1"),
        (hmm(StepTransitions()), spoiled(np.nan), r"step 2: its transitions\[1, 0\] is nan"),
        (hmm(StepTransitions()), spoiled(0.2, (3, 2)), "step 3: its transitions row 2 sums to 0.6"),
        (hmm(StepTransitions()), np.ones((4, 2, 2)), r"shape \(3, 3\)"),
        (hmm(StepTransitions(lambda rows: MATRIX)), X, r"gave shape \(3, 3\)"),
        (hsmm(StepTransitions()), spoiled(0), r"step 1: its transitions\[0, 0\] must be 0"),
        (hmm(RateTransitions(RATES)), [0, 2, 1, 3], "step 2: its time is 1 before"),
        (hmm(RateTransitions(RATES)), [np.nan, 0, 1, 3], "step 0: its time is nan"),
        (hmm(RateTransitions(RATES)), np.arange(4).astype("M8[D]"), "needs unit="),
        (hmm(RateTransitions(RATES, unit="D")), X, "is for datetimes"),
        (hmm(JumpTransitions(None, TARGETS)), [9, 0.5, 1.5, 0], "step 2: its chance to stay"),
        (hmm(JumpTransitions(0.5, TARGETS)), X, "nothing in this model"),
    ],
)
def test_bad_inputs_are_refused_with_their_place(model, inputs, message):
    for method in (model.log_likelihood, model.viterbi, model.expected_counts):
        with pytest.raises((ValueError, TypeError), match=message):
            method(X, inputs=inputs)


def test_bad_future_inputs_are_refused():
    with pytest.raises(ValueError, match="coming step 2: its transitions"):
        hmm(StepTransitions()).forecast(X, 4, inputs=[MATRIX] * 4, future_inputs=spoiled(2))
    with pytest.raises(ValueError, match="coming step 0: its time is 1 before"):
        hmm(RateTransitions(RATES)).forecast(X, 1, inputs=np.arange(4), future_inputs=[2])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: StepTransitions(MATRIX), "takes a function"),
        (lambda: RateTransitions(MATRIX), "minus the sum of its row"),
        (lambda: RateTransitions(-RATES), r"rates\[0, 1\] is -0.3"),
        (lambda: RateTransitions(np.zeros((300, 300))), "up to 256 states"),
        (lambda: RateTransitions(RATES, unit="1 month"), "unit must be"),
        (lambda: RateTransitions(RATES, exact=[1]), "not absorbing"),
        (lambda: hmm(RateTransitions(MORTAL, exact=["dead"])), "not one of the states"),
        (lambda: hmm(RateTransitions()), "no parameters"),
        (lambda: hmm(RateTransitions(np.zeros((2, 2)))), "to match transitions"),
        (lambda: JumpTransitions(1.5, TARGETS), "from 0 to 1"),
        (lambda: JumpTransitions([0.5, 0.5], TARGETS), "to match targets"),
        (lambda: hsmm(RateTransitions(RATES)), "no durations"),
        (lambda: hsmm(JumpTransitions(STAY, TARGETS), DURATIONS), "no durations"),
        (lambda: hsmm(LogitTransitions(LEVELS, SLOPES)), r"transitions\[0, 0\]"),
        (lambda: hmmc.HigherOrderHMM(PAIRS, RateTransitions(RATES), GAUSSIAN), "no higher order"),
        (lambda: hmmc.HigherOrderHMM(PAIRS, LogitTransitions(LEVELS, SLOPES), GAUSSIAN), "order 2"),
        (lambda: hmmc.fit(X, GAUSSIAN, inputs=X, transitions=RateTransitions(), order=2), "order"),
    ],
)
def test_what_cannot_be_done_is_refused_when_it_is_built(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
