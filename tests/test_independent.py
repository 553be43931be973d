"""Products over columns, mixtures' options, and what the families' constructors refuse."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import assert_close
from families import Laplace, chain_of

import hmmc

PARTS = {
    "call": hmmc.Categorical([[0.9, 0.1], [0.2, 0.8]], ["quiet", "loud"]),
    ("x", "y"): hmmc.Gaussian([[0, 0], [3, 3]], covariances=[[[1, 0.5], [0.5, 1]]] * 2),
    "step": hmmc.Gamma([1, 5], [1, 2]),
}
NAMED, LISTED = chain_of(hmmc.Independent(PARTS)), chain_of(hmmc.Independent([*PARTS.values()]))


def table(length):
    rows = NAMED.sample(length, seed=0)[0]
    return pd.DataFrame(rows, columns=["call", "x", "y", "step"]).infer_objects()


def test_tokens_and_numbers_by_name_or_position():
    frame = table(50)
    frame.loc[3, "call"] = frame.loc[4, "x"] = frame.loc[5, "step"] = None
    columns = frame.call.map({"quiet": 0, "loud": 1}), frame[["x", "y"]], frame.step
    scores = sum(part.log_density(x) for part, x in zip(PARTS.values(), columns, strict=True))
    expected = chain_of(hmmc.LogScores()).log_likelihood(scores)
    shuffled = frame[["step", "y", "call", "x"]].assign(note="ignored")
    plain = shuffled.astype(object).where(shuffled.notna(), None).to_dict("list")
    for x in (shuffled, pl.DataFrame(plain), frame.to_numpy(), frame.to_numpy().tolist()):
        assert_close(NAMED.log_likelihood(x), expected)
    assert_close(LISTED.log_likelihood(frame), expected)
    assert list(NAMED.residuals(shuffled).columns) == list(frame.columns)
    assert pickle.loads(pickle.dumps(NAMED)) == NAMED


def test_a_refusal_names_the_column():
    for column, value, problem in [("call", "hum", "'hum' is not one"), ("step", 0, "zero_mass")]:
        frame = table(9)
        frame.loc[6, column] = value
        with pytest.raises(ValueError, match=f"step 6: in column '{column}', .*{problem}"):
            NAMED.log_likelihood(frame)
    with pytest.raises(ValueError, match="0 columns named 'y'"):
        NAMED.log_likelihood(frame.drop(columns="y"))
    with pytest.raises(ValueError, match=r"3 feature.*take 4"):
        LISTED.log_likelihood(frame.drop(columns="y"))


def test_fit_by_name_with_a_part_held():
    frame = table(1500)
    parts = {"call": hmmc.Categorical(), ("x", "y"): hmmc.Gaussian(), "step": hmmc.Gamma()}
    result = hmmc.fit(frame, hmmc.Independent(parts), n_states=2, seed=0, restarts=4)
    assert 0 < result.log_likelihood - NAMED.log_likelihood(frame) < 25
    assert result.standard_errors()["emissions.x,y.means"].shape == (2, 2)
    held = hmmc.fit(frame, NAMED, fixed=["emissions.call", "emissions.step.shapes"]).model.emissions
    assert held["call"] == PARTS["call"]
    assert held["step"].shapes.tolist() == [1, 5] and held["step"].scales.tolist() != [1, 2]


class Undeclared(Laplace):
    constraints = {}  # noqa: RUF012

    def updated(self, statistics):
        return Undeclared(super().updated(statistics).scales)


@pytest.mark.parametrize("own", [Laplace, Undeclared])
def test_your_own_family_learns_beside_tokens_and_labels(own):
    truth = chain_of(hmmc.Independent([PARTS["call"], own([0.2, 3])]))
    x, states = truth.sample(1000, seed=0)
    template = hmmc.Independent([hmmc.Categorical(), own()])
    for options in ({"n_states": 2, "restarts": 3}, {"labels": states}):
        result = hmmc.fit(x, template, seed=0, **options)
        np.testing.assert_allclose(np.sort(result.model.emissions[1].scales), [0.2, 3], 0.15)


def test_elk_in_any_row_order(data_dir):
    elk = pd.read_csv(data_dir / "elk.csv")
    template = hmmc.Independent(
        {"step_km": hmmc.Gamma(zero_inflated=True), "angle": hmmc.VonMises()}
    )
    interleaved = elk.iloc[np.argsort(elk.groupby("ID").cumcount(), kind="stable")]
    for seed, frame in enumerate([elk, interleaved]):
        result = hmmc.fit(frame, template, n_states=2, groups="ID", seed=seed)
        assert result.max_log_likelihood == pytest.approx(-1892.9745, abs=1e-4)


@pytest.mark.parametrize(
    ("covariance", "n_spreads"), [("full", 12), ("diag", 8), ("spherical", 4), ("tied", 3)]
)
def test_a_mixture_keeps_to_its_form_of_covariance(covariance, n_spreads):
    x = table(300)[["x", "y"]].to_numpy()
    template = hmmc.GaussianMixture(n_components=2, covariance=covariance)
    result = hmmc.fit(x, template, n_states=2, seed=0, restarts=2, max_iter=30)
    assert result.n_parameters == 3 + 2 + 8 + n_spreads
    assert np.count_nonzero(np.unique(result.model.emissions.covariances.round(12))) == n_spreads


def test_mixture_steps_equal_hmmlearns():
    hmm = pytest.importorskip("hmmlearn.hmm")
    x, rng = table(300)[["x", "y"]].to_numpy(), np.random.default_rng(0)
    ours = chain_of(
        hmmc.GaussianMixture([[0.4, 0.6]] * 2, rng.normal(size=(2, 2, 2)), np.ones((2, 2, 2)))
    )
    peer = hmm.GMMHMM(2, 2, n_iter=3, tol=-np.inf, init_params="", params="stmw")
    peer.startprob_, peer.transmat_ = ours.start, ours.transitions
    peer.weights_, peer.means_, peer.covars_ = ours.emissions.parameters.values()
    fitted = hmmc.fit(x, ours, max_iter=3, accelerate=False, fixed=["emissions.variances"]).model
    assert_close(fitted.emissions.means, peer.fit(x).means_, 1e-8)
    assert_close(fitted.emissions.weights, peer.weights_, 1e-8)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hmmc.Gamma([1, 2]), "needs scales too"),
        (lambda: hmmc.Gamma([1], [1], zero_inflated=True), "needs zero_mass too"),
        (lambda: hmmc.Gamma([1, 0], [1, 1]), r"shapes\[1\] is 0.0"),
        (lambda: hmmc.Beta([1, 2], [1]), "betas has shape"),
        (lambda: hmmc.Bernoulli([[0.5, 1.5]]), r"probs\[0, 1\] is 1.5"),
        (lambda: hmmc.VonMises([np.nan], [1]), "must be finite"),
        (lambda: hmmc.StudentT([0], [1], [1e200]), r"dofs\[0\]"),
        (lambda: hmmc.Multinomial([[0.5, 0.4]]), "row 0 sums to 0.9"),
        (lambda: hmmc.GaussianMixture(), "n_components must be a whole number"),
        (lambda: hmmc.GaussianMixture([[1]], [[0, 1]], [[1, 1]]), "means has shape"),
        (lambda: hmmc.GaussianMixture([[1]], [[0]], None, [[[[-1]]]]), r"\[0, 0\] is not positive"),
        (lambda: hmmc.Independent([]), "empty"),
        (lambda: hmmc.Independent([hmmc.Gamma]), "must be a family"),
        (lambda: hmmc.Independent([hmmc.Gamma(), hmmc.Poisson([1])]), "templates"),
        (lambda: hmmc.Independent([hmmc.Poisson([1, 2]), hmmc.Poisson([1])]), "number of states"),
        (lambda: hmmc.Independent({"a": hmmc.Poisson([[1, 2]])}), "names 1 column"),
        (lambda: hmmc.fit([1, 0, 2], hmmc.Gamma(), 2), "step 1.*zero_inflated=True"),
        (lambda: hmmc.fit([1, 0, 2], hmmc.Multinomial(), 2), "use Categorical"),
    ],
)
def test_bad_arguments_are_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_nan_names_no_column():
    with pytest.raises(ValueError, match="NaN is no name"):
        hmmc.Independent({float("nan"): hmmc.Poisson([1, 2])})
