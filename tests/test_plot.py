"""Reads the numbers back out of each picture, and checks them against SciPy or a plain loop."""

import io
from datetime import date
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import hmmc

plt = pytest.importorskip("matplotlib.pyplot")
dates = pytest.importorskip("matplotlib.dates")
plot = hmmc.plot
plt.switch_backend("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def sticky(emissions, **options):
    n = emissions.n_states
    return hmmc.HMM(np.full(n, 1 / n), 0.9 * np.eye(n) + 0.1 / n, emissions, **options)


def ladder(n, **options):
    return sticky(hmmc.Gaussian(3.0 * np.arange(n), np.ones(n)), **options)


TWO = ladder(2, states=["low", "high"])
X = TWO.sample(200, seed=0)[0]


def stripes(ax):
    """The left edge, right edge and colour of each."""
    shading = ax.collections[0]
    edges = np.array([path.vertices[[0, 2], 0] for path in shading.get_paths()])
    return edges[:, 0], edges[:, 1], shading.get_facecolors()[:, :3]


def curves(ax):
    """The places, and each state's heights there."""
    lines = np.array(ax.collections[0].get_segments())
    return lines[0, :, 0], lines[:, :, 1].T


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_shading_follows_the_viterbi_path():
    ax = plot.states(TWO, X)
    runs = [(state, len(list(run))) for state, run in groupby(TWO.viterbi(X).states)]
    left, right, shades = stripes(ax)
    assert len(runs) > 3 and left[0] == -0.5
    assert (right - left).tolist() == [length for _, length in runs]
    np.testing.assert_array_equal(shades, plot.colors(2)[[state for state, _ in runs], :3])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), X)
    assert legend(ax) == ["low", "high"]


def test_a_given_path_and_values_at_uneven_times():
    ax = plot.states(TWO, X[:4], path=[1, 1, 0, 1], values=[5, 6, 7, 8], time=[0, 2, 10, 11])
    left, right, _ = stripes(ax)
    assert (left.tolist(), right.tolist()) == ([-1, 6, 10.5], [6, 10.5, 11.5])
    assert ax.lines[0].get_ydata().tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.date_range("2020-03-01", periods=3), dates.date2num(date(2020, 3, 1))),
        (pd.date_range("1970-01-02 09:00", periods=3, tz="Asia/Tokyo"), 1),
        (pd.period_range("1970-02", periods=3, freq="M"), 31),
        (pd.Index([date(1970, 1, day) for day in (3, 4, 5)]), 2),
        (pd.to_timedelta([1, 2, 3], "min"), 60),
        (pd.Index([1900, 1901, 1902]), 1900),
        (pd.Index(["a", "b", "c"]), 0),
        (pd.Index([7, 3, 5]), 0),
        (pd.MultiIndex.from_tuples([(1, 1), (1, 2), (2, 1)]), 0),
    ],
)
def test_an_index_gives_the_times_if_it_can(index, first):
    ax = plot.states(TWO, pd.Series(X[:3], index, name="level"))
    assert ax.lines[0].get_xdata()[0] == first
    assert ax.get_ylabel() == "level"


def test_one_step_and_lone_values_are_visible():
    left, right, _ = stripes(plot.states(TWO, [1.0]))
    assert (left[0], right[0]) == (-0.5, 0.5)
    line = plot.states(TWO, [1, 2, np.nan, 3, np.nan]).lines[0]
    assert line.get_markevery().tolist() == [False, False, False, True, False]


def test_a_long_series_is_pooled_and_keeps_its_spike():
    x = TWO.sample(200_000, seed=1)[0]
    x[123_457] = 30
    ax = plot.states(TWO, x, path=np.arange(len(x)) % 2)
    left, _, shades = stripes(ax)
    assert len(left) == 2000 and ax.dataLim.y1 == 30
    np.testing.assert_allclose(shades[7], plot.colors(2).mean(axis=0)[:3])


def test_symbols_are_named_on_the_axis():
    model = sticky(hmmc.Categorical([[0.9, 0.1], [0.2, 0.8]], "HT", missing="?"))
    ax = plot.states(model, "HT?T")
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [0, 1, np.nan, 1])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["H", "T"]


def test_symbols_with_a_context_are_traced_but_have_no_density():
    model = sticky(hmmc.ContextCategorical(np.full((2, 2, 2), 0.5), "HT"))
    assert plot.states(model, "HTTH").lines[0].get_ydata().tolist() == [0, 1, 1, 0]
    with pytest.raises(TypeError, match="no one density"):
        plot.emissions(model, "HTTH")


@pytest.mark.parametrize("kind", ["posterior", "filter", "predicted"])
def test_stacked_probabilities(kind):
    lowest = plot.posteriors(TWO, X, kind=kind).collections[0].get_paths()[0]
    for step, prob in enumerate(getattr(TWO, kind)(X)[:, 0]):
        assert not lowest.contains_point((step, prob + 1e-6))
        assert prob < 1e-5 or lowest.contains_point((step, prob - 1e-6))


def test_many_states_make_a_heat_map_of_averages():
    model = ladder(30)
    x = model.sample(4000, seed=0)[0]
    heat = plot.posteriors(model, x).collections[0].get_array()
    np.testing.assert_allclose(heat.T, model.posterior(x).reshape(2000, 2, 30).mean(axis=1))


def test_the_graph_has_an_arrow_for_each_move():
    moves = [[0.9995, 0.0005, 0], [0.3, 0.2, 0.5], [1e-9, 0.25, 0.75 - 1e-9]]
    ax = plot.transitions(ladder(3).replace(transitions=sparse.csr_array(moves)))
    texts = [text.get_text() for text in ax.texts]
    assert texts[3:-1] == ["0.9995", "0.0005", "0.3", "0.2", "0.5", "0.25", "0.75"]
    assert texts[-1] == "1 rare move(s) not shown"
    centres = np.array([node.center for node in ax.patches[:3]])
    ends = np.array([arrow._path_original.vertices[[0, -1]] for arrow in ax.patches[3:]])
    nearest = np.linalg.norm(ends[:, :, None] - centres, axis=3).argmin(axis=2)
    assert nearest.tolist() == np.argwhere(np.array(moves) > 1e-9).tolist()


def test_the_matrix_has_sources_as_rows_and_pools_a_large_model():
    small = ladder(2).replace(transitions=[[0.9, 0.1], [0, 1]])
    cells = plot.transitions(small, kind="matrix").images[0].get_array()
    assert cells.tolist() == [[0.9, 0.1], [None, 1]]
    n = 100_000
    ring = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    cells = plot.transitions(hmmc.HMM(np.full(n, 1 / n), ring, hmmc.LogScores())).images[0]
    expected = np.eye(200) + np.roll(np.eye(200), 1, axis=1)
    np.testing.assert_array_equal(cells.get_array().filled(0), expected)


class Laplace(hmmc.Emissions):
    n_states = 2

    def log_density(self, x):
        return stats.laplace([0, 3]).logpdf(x[:, None])

    def sample(self, states, rng):
        return rng.laplace(3 * states)


COVARIANCES = [[[1, 0.5], [0.5, 4]], [[1, 0], [0, 9]]]


@pytest.mark.parametrize(
    ("family", "feature", "density"),
    [
        (hmmc.Gaussian([0, 3], [1, 4]), None, stats.norm([0, 3], [1, 2]).pdf),
        (
            hmmc.Gaussian([[0, 1], [3, 5]], covariances=COVARIANCES),
            1,
            stats.norm([1, 5], [2, 3]).pdf,
        ),
        (hmmc.Poisson([2, 9]), None, stats.poisson([2, 9]).pmf),
        (hmmc.VonMises([0, 3], [2, 1]), None, stats.vonmises([2, 1], [0, 3]).pdf),
        (
            hmmc.Gamma([2, 3], [1, 2], zero_mass=[0.2, 0.1]),
            None,
            lambda x: stats.gamma([2, 3], scale=[1, 2]).pdf(x) * [0.8, 0.9],
        ),
        (
            hmmc.Independent([hmmc.Poisson([2, 9]), hmmc.Exponential([1, 2])]),
            1,
            stats.expon(scale=[1, 0.5]).pdf,
        ),
        (Laplace(), None, stats.laplace([0, 3]).pdf),
    ],
)
def test_densities_are_scipys_scaled_by_occupancy(family, feature, density):
    model = sticky(family)
    x = model.sample(300, seed=0)[0]
    places, heights = curves(plot.emissions(model, x, feature=feature))
    shares = model.expected_counts(x).occupancy / len(x)
    np.testing.assert_allclose(heights, density(places[:, None]) * shares, atol=1e-4)


def test_zeros_are_counted_apart_from_the_histogram():
    model = sticky(hmmc.Gamma([2, 3], [1, 2], zero_mass=[0.2, 0.2]))
    ax = plot.emissions(model, [0, 1, 2, np.nan, 3])
    bars = ax.patches[0].get_data()
    assert bars.values @ np.diff(bars.edges) == pytest.approx(0.75)
    assert "25.0% observed, 20.0% expected" in ax.get_xlabel()


def test_a_far_value_is_counted_and_does_not_squeeze_the_rest():
    ax = plot.emissions(TWO, np.append(X, 1e6))
    bars = ax.patches[0].get_data()
    assert ax.get_xlim() == (X.min(), X.max()) and ax.get_xlabel() == "1 far value(s) not shown"
    assert bars.values @ np.diff(bars.edges) == pytest.approx(200 / 201)


def test_wide_counts_share_bars():
    ax = plot.emissions(hmmc.HMM([1], [[1]], hmmc.Poisson([5])), [0, 2, 3, 8], bins=3)
    assert ax.patches[0].get_data().values.tolist() == [0.5, 0.25, 0.25]
    np.testing.assert_allclose(curves(ax)[1][:, 0], np.diff(stats.poisson(5).cdf([-1, 2, 5, 8])))


def test_the_commonest_symbols_of_a_named_column():
    words = hmmc.Categorical([[0.5, 0.3, 0.2]] * 2, ["a", "b", "c"])
    model = sticky(hmmc.Independent({"size": hmmc.Poisson([1, 2]), "word": words}))
    table = pd.DataFrame({"word": [*"cccbba", None], "size": 1, "id": [*"xyxyxyx"]})
    ax = plot.emissions(model, table, feature="word", groups="id", bins=2)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["c", "b"]
    np.testing.assert_allclose(ax.patches[0].get_data().values, [3 / 6, 2 / 6])
    tops = [path.vertices[:, 1].max() for path in ax.collections[-1].get_paths()]
    np.testing.assert_allclose(tops, [0.2, 0.3])


def test_covariates_reach_the_model():
    moves = hmmc.LogitTransitions([[0, -2], [-2, 0]], [[0, 1], [-1, 0]])
    model = hmmc.HMM([0.5, 0.5], moves, hmmc.Regression([0, 3], [[1], [-1]], [1, 1]))
    inputs = np.linspace(-2, 2, len(X))[:, None]
    left, _, _ = stripes(plot.states(model, X, inputs=inputs))
    np.testing.assert_array_equal(left + 0.5, model.viterbi(X, inputs=inputs).segments().start)
    ordered = plot.residuals(model, X, inputs=inputs).lines[-1].get_ydata()
    np.testing.assert_array_equal(ordered, np.sort(model.residuals(X, inputs=inputs)))
    with pytest.raises(TypeError, match="no one density"):
        plot.emissions(model, X, inputs=inputs)
    with pytest.raises(TypeError, match="pass inputs="):
        plot.transitions(model)


def test_convergence():
    result = hmmc.fit(X, TWO, max_iter=3, tol=0)
    ax = plot.convergence(result)
    assert ax.lines[0].get_xydata().tolist() == [[k + 1, y] for k, y in enumerate(result.history)]
    assert "not converged" in legend(ax)[0]


NORMAL = hmmc.HMM([1], [[1]], hmmc.Gaussian([0], [1]))  # Its residuals are the observations.


def test_quantiles_and_their_band():
    ax = plot.residuals(NORMAL, [2, np.nan, -1, 0.5, 0])
    normal, ordered = ax.lines[-1].get_data()
    np.testing.assert_allclose(ordered, [-1, 0, 0.5, 2], atol=1e-12)
    np.testing.assert_allclose(stats.norm.cdf(normal), [1 / 8, 3 / 8, 5 / 8, 7 / 8])
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert stats.norm.cdf(top) ** 4 == pytest.approx(0.975)  # The law of the greatest of four.
    x = np.random.default_rng(0).normal(size=20_000)
    thinned = plot.residuals(NORMAL, x).lines[-1].get_ydata()
    assert len(thinned) <= 2000
    np.testing.assert_allclose(thinned[-50:], np.sort(x)[-50:])


@pytest.mark.parametrize(("kind", "power"), [("acf", 1), ("acf-squared", 2)])
def test_lags_stay_inside_sequences_and_skip_gaps(kind, power):
    x = np.random.default_rng(0).normal(size=(3, 6))
    x[1, 2] = np.nan
    centred = x**power - np.nanmean(x**power)
    expected = [np.nanmean(centred[:, k:] * centred[:, :-k]) for k in range(1, 6)]
    interleaved = plot.residuals(NORMAL, x.T.ravel(), groups=[0, 1, 2] * 6, kind=kind)
    for ax in (interleaved, plot.residuals(NORMAL, list(x), kind=kind)):
        np.testing.assert_allclose(ax.lines[-1].get_ydata(), expected / np.nanvar(centred))


@pytest.mark.parametrize("n", [1, 2, 25])
def test_every_picture_renders_on_given_axes_with_awkward_names(n):
    model = ladder(n, states=[f"_$\\nonsense{k}$" for k in range(n)])
    x = pd.Series(model.sample(60, seed=0)[0], name="$\\bad$")
    figure, axes = plt.subplots(5, dpi=30)
    for draw, ax in zip([plot.states, plot.posteriors, plot.emissions, plot.residuals], axes):  # noqa: B905
        assert draw(model, x, ax=ax) is ax
    assert plot.transitions(model, ax=axes[4]) is axes[4]
    figure.savefig(io.BytesIO(), format="raw")
    assert len(plt.get_fignums()) == 1
    assert n > 20 or len(legend(axes[0])) == n


@pytest.mark.parametrize("n", [2, 7, 8, 20, 21, 100])
def test_colours_differ(n):
    assert len(np.unique(plot.colors(n), axis=0)) == n


SCORES = hmmc.HMM([0.5, 0.5], np.eye(2), hmmc.LogScores())


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.states(hmmc.fit(X, TWO), X), "pass its .model"),
        (lambda: plot.states(TWO, [X, X]), "one sequence"),
        (lambda: plot.states(TWO, X, path=[0, 1]), r"path has shape \(2,\)"),
        (lambda: plot.states(TWO, X[:2], path=[0, 2]), r"path\[1\] is 2"),
        (lambda: plot.states(TWO, X, values=[1]), "values has shape"),
        (lambda: plot.states(TWO, X, values=X, feature=0), "not both"),
        (lambda: plot.states(TWO, X, feature="price"), "no names"),
        (lambda: plot.states(TWO, X, feature=1), "from 0 to 0"),
        (lambda: plot.states(TWO, X[:2], time=[2, 1]), r"time\[1\] is 1, but cannot go back"),
        (lambda: plot.states(TWO, X[:2], time=[2, np.nan]), "must be finite"),
        (lambda: plot.states(TWO, X[:2], time=["a", "b"]), "numbers, dates or durations"),
        (lambda: plot.states(TWO, X, ax=[]), "one matplotlib Axes"),
        (lambda: plot.posteriors(TWO, [1, np.inf]), "step 1"),
        (lambda: plot.posteriors(TWO, X, kind="sample"), "kind must be"),
        (lambda: plot.transitions(ladder(21), kind="graph"), "at most 20"),
        (lambda: plot.emissions(TWO, [np.nan]), "missing"),
        (lambda: plot.emissions(TWO, X, bins=10**9), "bins must be"),
        (lambda: plot.emissions(SCORES, np.zeros((3, 2))), "no density"),
        (lambda: plot.residuals(TWO, [1.0]), "at least two"),
        (lambda: plot.convergence(TWO), "what hmmc.fit returns"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
    assert not plt.get_fignums()


def test_values_that_crowd_against_zero_get_a_log_scale():
    model = sticky(hmmc.LogNormal([0, 4], [1, 1]))
    x = model.sample(500, seed=0)[0]
    ax = plot.emissions(model, x)
    places, total = ax.lines[0].get_data()
    shares = model.posterior(x).mean(axis=0)
    expected = stats.norm.pdf(np.log(places)[:, None], [0, 4]) @ shares * np.log(10)
    assert ax.get_xscale() == "log"
    np.testing.assert_allclose(total, expected, rtol=1e-3)
    seen, edges, _ = ax.patches[0].get_data()
    assert seen @ np.diff(np.log10(edges)) == pytest.approx(1)
    assert plot.emissions(model, x, log=False).get_xscale() == "linear"
    with pytest.raises(ValueError, match="above 0"):
        plot.emissions(TWO, X, log=True)


def test_the_heat_map_of_means():
    probs = [[0.1, 0.9], [0.6, 0.4], [0.2, 0.8]]
    ax = plot.means(sticky(hmmc.Bernoulli(probs), feature_names=["a", "b"]))
    np.testing.assert_allclose(ax.images[0].get_array(), probs)
    parts = {"n": hmmc.Poisson([1, 5, 2]), "side": hmmc.Categorical(probs, ["left", "right"])}
    ax = plot.means(sticky(hmmc.Independent(parts)))
    assert [own.get_text() for own in ax.get_xticklabels()] == ["n", "side: left", "side: right"]
    np.testing.assert_allclose(ax.images[0].get_array()[:, 0], [0, 1, 0.25])
    assert [text.get_text() for text in ax.texts[3:6]] == ["5", "0.6", "0.4"]
    with pytest.raises(TypeError, match="no one mean"):
        plot.means(TWO.replace(emissions=hmmc.LogScores()))


def test_the_transitions_of_each_kind():
    def drawn(kind, **inputs):
        ax = plot.transitions(TWO.replace(transitions=kind), kind="matrix", **inputs)
        return ax.images[0].get_array().filled(0)

    np.testing.assert_allclose(drawn(hmmc.RateTransitions([[-2, 2], [3, -3]])), [[0, 2], [3, 0]])
    np.testing.assert_allclose(
        drawn(hmmc.JumpTransitions(0.5, [0.2, 0.8])), [[0.6, 0.4], [0.1, 0.9]]
    )
    logit = hmmc.LogitTransitions(np.zeros((2, 2)), np.log([[1, 3], [1, 1]]))
    np.testing.assert_allclose(drawn(logit, inputs=[0, 1]), [[0.375, 0.625], [0.5, 0.5]])
