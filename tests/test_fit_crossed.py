"""Where families meet priors, intervals and plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

import hmmc
import hmmc.plot
from hmmc.bayes import NormalPrior
from hmmc.fitting import uncertainty
from hmmc.fitting.em import Options

MOVES = [[0.9, 0.1], [0.1, 0.9]]
INPUTS = ["dose", "site", "n"]


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(size=200), "site": list("ab") * 100, "n": 9})
    table["cured"] = rng.binomial(9, expit(table.dose))
    return table, hmmc.fit(table, hmmc.GLM(hmmc.Binomial(n_trials="n")), 1, inputs=INPUTS)


def test_errors_where_the_last_polish_runs_out_of_iterations(monkeypatch):
    model = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Gaussian([0, 3], [1, 1]))
    x = model.sample(300, seed=0)[0]
    expected = hmmc.fit(x, model).standard_errors()
    monkeypatch.setattr(uncertainty, "Options", lambda *_: Options(2, 0, True))
    found = hmmc.fit(x, model).standard_errors()
    np.testing.assert_allclose(found["emissions.means"], expected["emissions.means"], 1e-2)


@pytest.mark.parametrize("family", [hmmc.VonMises([0], [2]), hmmc.WrappedCauchy([0], [0.6])])
def test_an_angles_interval_is_the_same_across_the_cut(family):
    x = hmmc.HMM([1], [[1]], family).sample(100, seed=0)[0]
    plain = hmmc.fit(x, type(family)(), 1)
    turn = np.pi - 0.01 - plain.model.emissions.means[0]
    ends = [
        own.interval(lambda model: model.emissions.means[0])
        for own in (plain, hmmc.fit(x + turn, type(family)(), 1))
    ]
    np.testing.assert_allclose(ends[1], np.add(ends[0], turn), atol=1e-3)
    assert ends[1][0] < np.pi < ends[1][1]


@pytest.mark.parametrize("means", [[0, 4], [4, 0]])
@pytest.mark.parametrize("index", [[0, 0, 1], [0, 0, 1, 1]])
def test_tied_rows_are_matched_to_their_priors(means, index):
    x = hmmc.HMM([0.5, 0.5], MOVES, hmmc.Gaussian([0, 4], [1, 1])).sample(400, seed=0)[0]
    template, priors = hmmc.Tied(hmmc.Gaussian(), index), {"emissions.means": NormalPrior(means, 1)}
    found = hmmc.fit(x, template, priors=priors, restarts=2, seed=0).model.emissions
    np.testing.assert_allclose(found.family.means, means, atol=0.3)
    assert found.index.tolist() == index


@pytest.mark.parametrize("key", ["emissions.probs", "emissions.family.probs"])
def test_a_prior_on_a_glms_mean_is_not_taken_for_one_on_its_link(trials, key):
    table, result = trials
    with pytest.raises(ValueError, match=r"NormalPrior to 'emissions\.intercepts'"):
        hmmc.fit(table, result.model, inputs=INPUTS, priors={key: NormalPrior(0.5, 0.01)})


def test_a_binomials_mean_is_drawn_for_one_trial(trials):
    result, doses = trials[1], np.array([-1.0, 2])
    family = result.model.emissions
    chances = expit(family.intercepts[0] + family.coefficients[0, 0] * doses)
    for others, n in ((None, 1), ({"n": 20}, 20)):
        ax = Figure().subplots()
        hmmc.plot.covariate(result, "dose", doses, kind="mean", others=others, ax=ax)
        np.testing.assert_allclose(ax.lines[0].get_ydata(), n * chances)
    with pytest.raises(ValueError, match="'site' is a category"):
        hmmc.plot.covariate(result, "site", [0, 1], kind="mean")


def test_mistakes_with_inputs_name_their_cause(trials):
    table, model = trials[0], trials[1].model
    with pytest.raises(ValueError, match=r"step 7: .* column 'n' is nan"):
        model.log_likelihood(table.assign(n=table.n.where(table.index != 7)), inputs=INPUTS)
    with pytest.raises(ValueError, match="needs inputs="):
        model.log_likelihood(table)
    with pytest.raises(NotImplementedError, match="mean_at"):
        model.emissions.mean()


@pytest.mark.parametrize("wrap", [lambda family: family, lambda family: hmmc.Independent([family])])
def test_tied_states_learn_stepwise(wrap):
    def model(rates):
        family = wrap(hmmc.Tied(hmmc.Poisson(rates), [1, 0, 1]))
        return hmmc.HMM([0.5, 0.3, 0.2], (7 * np.eye(3) + 1) / 10, family)

    learner = hmmc.StepwiseEM(model([3, 8]))
    learner.extend(model([1, 12]).sample(5000, seed=0)[0])
    (rates,) = learner.model.emissions.parameters.values()
    np.testing.assert_allclose(rates, [1, 12], 0.1)
