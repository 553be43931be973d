"""Every kind of transitions through every method, stream, way of fitting and of saving."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close, dense, random_scores
from kinds import FIRST_ORDER, IN_PYTHON, KINDS, MEANS, START, InNumPy, N, Seasonal
from scipy.stats import norm

import hmmc
from hmmc import reference

every_kind = pytest.mark.parametrize("name", KINDS)
LABELS = [None, {0, 1}, None, 1, None]


def case(name, length=5, seed=1):
    kind, rng = KINDS[name], np.random.default_rng(seed)
    inputs = kind.make_inputs(rng, length)
    x = kind.model.sample(length, inputs=inputs, seed=rng)[0]
    x[2::7] = np.nan
    return kind.model, x, inputs


def part(inputs, rows):
    return None if inputs is None else inputs[rows]


def weighed(name, x, inputs, labels=None):
    """Every path, and its joint weight with the observations and the labels."""
    paths, weights = KINDS[name].weights(len(x), part(inputs, slice(len(x))))
    weights = weights * np.nan_to_num(norm.pdf(x, MEANS[paths]), nan=1).prod(axis=1)
    for t, label in enumerate((labels or [])[: len(x)]):
        if label is not None:
            weights *= np.isin(paths[:, t], list(label) if isinstance(label, set) else label)
    return paths, weights


def marginals(paths, weights):
    return np.array([np.bincount(states, weights, N) for states in paths.T]) / weights.sum()


@every_kind
@pytest.mark.parametrize("labels", [None, LABELS], ids=["", "labels"])
@pytest.mark.parametrize("in_numpy", [False, True], ids=["", "numpy"])
def test_against_enumeration(name, labels, in_numpy):
    model, x, inputs = case(name)
    model = model.replace(emissions=InNumPy(MEANS)) if in_numpy else model
    given = {"inputs": inputs, "labels": labels}
    paths, weights = weighed(name, x, inputs, labels)
    assert_close(model.log_likelihood(x, **given), np.log(weights.sum()))
    posterior = marginals(paths, weights)
    assert_close(model.posterior(x, **given), posterior)
    assert_close(np.vstack(list(model.posterior_chunks(x, 2, **given))), posterior)
    filtered, predicted = model.filter(x, **given), model.predicted(x, **given)
    for t in (0, 1, 3):
        assert_close(filtered[t], marginals(*weighed(name, x[: t + 1], inputs, labels))[t])
        before = weighed(name, np.append(x[:t], np.nan), inputs, labels and labels[:t])
        assert_close(predicted[t], marginals(*before)[t])

    def log_weight(states):
        with np.errstate(divide="ignore"):
            return np.log(weights[(paths == states).all(axis=1)][0])

    ranked, decoded = model.best_paths(x, 3, **given), model.posterior_decode(x, **given)
    best = model.viterbi(x, **given)
    assert_close([path.log_prob for path in ranked], np.log(np.sort(weights)[::-1][: len(ranked)]))
    assert_close(best.log_prob, np.log(weights.max()))
    assert decoded.states.tolist() == posterior.argmax(axis=1).tolist()
    for path in (best, *ranked, decoded):
        assert_close(path.log_prob, log_weight(path.states))
    assert_close(model.log_likelihood(x, inputs=inputs, labels=best.states), best.log_prob)
    drawn = model.sample_paths(x, 3000, seed=0, **given)
    assert_close(marginals(drawn, np.ones(3000)), posterior, 0.04)

    counts, width = model.expected_counts(x, **given), getattr(model, "order", 1) + 1
    runs = np.zeros((N,) * width)
    for t in range(6 - width):
        np.add.at(runs, tuple(paths[:, t : t + width].T), weights / weights.sum())
    assert_close(dense(counts.transitions), runs * (1 - np.eye(N) * isinstance(model, hmmc.HSMM)))
    assert_close([counts.start, counts.occupancy], [posterior[0], posterior.sum(axis=0)])


@every_kind
def test_a_known_path_is_counted(name):
    model, x, inputs = case(name)
    best = model.viterbi(x, inputs=inputs)
    counts = model.expected_counts(x, inputs=inputs, labels=best.states)
    assert_close(counts.occupancy, np.bincount(best.states, minlength=N))
    assert_close(counts.log_likelihood, best.log_prob)


@pytest.mark.parametrize("name", FIRST_ORDER)
def test_hard_scores_against_the_reference(name, round_seed, each_isa):
    kind, rng = KINDS[name], np.random.default_rng(round_seed)
    scores, inputs = random_scores(rng, 70, N, hard=False), kind.make_inputs(rng, 70)
    scores *= rng.choice([1, 30, 900], (70, 1))
    scores[20:30, 1:] -= 1e5  # Two states fall far behind, and then one of them is needed.
    scores[31, 0] = -np.inf
    tables = kind.tables(inputs) if callable(kind.tables) else kind.tables
    given = START.tolist(), tables.clip(0).tolist(), scores.tolist(), [1, 1e-200, 0.5]
    expected = {k: getattr(reference, k)(*given) for k in ("log_likelihood", "filter", "posterior")}
    counts, log_prob = reference.expected_counts(*given), reference.viterbi(*given)[1]
    for _ in each_isa():
        model = kind.model.replace(emissions=hmmc.LogScores(), end=given[3])
        for method, values in expected.items():
            assert_close(getattr(model, method)(scores, inputs=inputs), values, 1e-9)
        assert_close(model.viterbi(scores, inputs=inputs).log_prob, log_prob)
        found = model.expected_counts(scores, inputs=inputs).transitions
        assert_close(dense(found), counts.transitions, 1e-9)


@every_kind
@pytest.mark.parametrize("in_numpy", [False, True], ids=["", "numpy"])
def test_many_sequences_and_chunks(name, in_numpy, monkeypatch):
    model, x, inputs = case(name, 150)
    spans = [slice(0, 1), slice(1, 140), slice(140, 150)]
    each = [model.posterior(x[rows], inputs=part(inputs, rows)) for rows in spans]
    best = [model.viterbi(x[rows], inputs=part(inputs, rows)).log_prob for rows in spans]
    counts = model.expected_counts(x, inputs=inputs, lengths=[1, 139, 10])
    monkeypatch.setattr("hmmc.inference.chain.CHUNK_SCORES", 1)
    model = model.replace(emissions=InNumPy(MEANS)) if in_numpy else model
    listed = {"inputs": None if inputs is None else [inputs[rows] for rows in spans]}
    xs = [x[rows] for rows in spans]
    assert_close(np.vstack(model.posterior(xs, **listed)), np.vstack(each))
    assert_close(model.viterbi(xs, **listed).log_prob, best)
    assert_close(dense(model.expected_counts(xs, **listed).transitions), dense(counts.transitions))
    twice = np.arange(150).repeat(2)
    both = model.log_likelihood(x[twice], inputs=part(inputs, twice), groups=[0, 1] * 150)
    assert_close(both, [model.log_likelihood(x, inputs=inputs)] * 2)


@every_kind
def test_samples_residuals_and_forecasts(name):
    model, x, inputs = case(name)
    unseen = "exact" if name != "exact" else None  # With nothing seen, no entry has a known time.
    plain = model if unseen else model.replace(transitions=model.transitions.replace(exact=()))
    nothing = np.full(5, np.nan)
    rng = np.random.default_rng(0)
    drawn = np.array([model.sample(5, inputs=inputs, seed=rng)[1] for _ in range(300)])
    assert_close(marginals(drawn, np.ones(300)), plain.posterior(nothing, inputs=inputs), 0.1)
    below = (model.predicted(x, inputs=inputs) * norm.cdf(x[:, None], MEANS)).sum(axis=1)
    assert_close(model.residuals(x, inputs=inputs), norm.ppf(below), 1e-8)
    known, coming = part(inputs, slice(2)), part(inputs, slice(2, 5))
    expected = marginals(*weighed(name, np.append(x[:2], nothing[2:]), inputs))[2:]
    forecast = plain.forecast(x[:2], 3, inputs=known, future_inputs=coming)
    if unseen:
        assert_close(forecast.probs, expected)
        assert_close(forecast.mean, expected @ MEANS)
    twice = None if known is None else [known] * 2
    both = plain.forecast([x[:2]] * 2, 3, inputs=twice, future_inputs=coming)
    assert_close(both.probs, [forecast.probs] * 2)


@every_kind
def test_reordering_showing_and_saving(name, tmp_path):
    model, x, inputs = case(name)
    posterior, order = model.posterior(x, inputs=inputs), [2, 0, 1]
    other = model.reorder(order)
    assert_close(other.posterior(x, inputs=inputs), posterior[:, order])
    assert_close(other.aligned_to(model).posterior(x, inputs=inputs), posterior)
    assert type(model).__name__ in repr(other) and "emissions" in repr(other)
    assert "<table>" in other._repr_html_()
    assert_close(pickle.loads(pickle.dumps(other)).posterior(x, inputs=inputs), posterior[:, order])
    if name.startswith("function"):
        with pytest.raises(TypeError, match="function"):
            other.save(tmp_path / "model.json")
    else:
        other.save(tmp_path / "model.json")
        loaded = hmmc.load(tmp_path / "model.json", classes=[Seasonal])
        assert loaded == other or name == "own"
        assert (loaded.posterior(x, inputs=inputs) == other.posterior(x, inputs=inputs)).all()
    if name in IN_PYTHON:
        with pytest.raises(TypeError, match="C cannot run"):
            getattr(model, "bounded", lambda: model)().save_c_header(tmp_path / "model.h")


@every_kind
def test_streams(name):
    model, x, inputs = case(name, 14)
    model = model.bounded() if isinstance(model, hmmc.HSMM) else model
    filtered, path = model.filter(x, inputs=inputs), []
    live, bank = hmmc.OnlineFilter(model), hmmc.FilterBank(model, 2)
    decoder, smoother = hmmc.OnlineViterbi(model), hmmc.FixedLagSmoother(model, 20)
    for t in range(14):
        live.update(x[t], part(inputs, t))
        bank.update(x[t : t + 1], [1], part(inputs, slice(t, t + 1)))
        smoother.update(x[t], part(inputs, t))
        path += list(decoder.update(x[t], part(inputs, t)))
        assert_close([live.probs, bank.probs[1]], [filtered[t]] * 2)
        if t == 6:
            streams = pickle.dumps([live, bank, decoder, smoother])
            live, bank, decoder, smoother = pickle.loads(streams)
    path += list(decoder.finish())
    best = model.viterbi(x, inputs=inputs).log_prob
    assert_close(model.log_likelihood(x, inputs=inputs, labels=path), best)
    assert_close(smoother.finish(), model.posterior(x, inputs=inputs))
    live.reset()
    early, late = part(inputs, slice(9)), part(inputs, slice(9, 14))
    assert_close(live.extend(x[:9], early), filtered[:9])
    assert_close(
        live.forecast(5, late).probs,
        model.forecast(x[:9], 5, inputs=early, future_inputs=late).probs,
    )
    assert_close(live.extend(x[9:], late), filtered[9:])


def sequences_of(name, count, length):
    cases = [case(name, length, seed) for seed in range(count)]
    inputs = [own[2] for own in cases]
    return cases[0][0], [own[1] for own in cases], None if inputs[0] is None else inputs


@every_kind
def test_a_fit_reaches_a_maximum_and_knows_its_errors(name):
    model, xs, inputs = sequences_of(name, 8, 120)
    fixed = ["start", "emissions.variances"][name == "mixture" :]
    result = hmmc.fit(xs, model, inputs=inputs, fixed=fixed, tol=1e-9)
    assert result.converged and (np.diff(result.history) >= 0).all()
    assert_close(result.log_likelihood, result.model.log_likelihood(xs, inputs=inputs).sum())
    # Nothing near it is better, whichever way its own parameters move.
    found, rng = result.model._transitions, np.random.default_rng(0)
    for key, constraint in found._constraints().items():
        value = found._values()[key]
        vector = constraint.pack(value, value)
        shift = rng.normal(size=len(vector)) * 1e-3
        for moved in (vector + shift, vector - shift):
            near = result.model._with(
                None, found._with_values({key: constraint.unpack(moved, value)})
            )
            assert near.log_likelihood(xs, inputs=inputs).sum() < result.log_likelihood + 1e-6
    if name not in ("logit order 2", "function durations", "logit durations"):  # The slowest.
        errors = result.standard_errors()
        assert (np.abs(result.model.emissions.means - MEANS) < 4 * errors["emissions.means"]).all()
        assert errors.keys() >= found._values().keys()


@every_kind
@pytest.mark.parametrize("way", ["batches", "numpy", "dask"])
def test_every_way_of_fitting_takes_the_same_steps(name, way):
    model, xs, inputs = sequences_of(name, 3, 40)
    options = {"max_iter": 3, "accelerate": False, "fixed": ["emissions.variances"], "tol": 0}
    expected = hmmc.fit(xs, model, inputs=inputs, **options).history
    batches = [hmmc.Batch(x, inputs=part(inputs, k)) for k, x in enumerate(xs)]
    if way == "numpy":
        model = model.replace(emissions=InNumPy(MEANS))
        found = hmmc.fit(xs, model, inputs=inputs, **options | {"fixed": None})
    elif way == "batches":
        found = hmmc.fit(hmmc.Batches(batches), model, **options)
    else:
        dask = pytest.importorskip("dask")
        rows = [
            np.column_stack([x, *([] if inputs is None else [inputs[k].reshape(40, -1)])])
            for k, x in enumerate(xs)
        ]
        names = [f"u{k}" for k in range(rows[0].shape[1] - 1)]
        frames = [pd.DataFrame(own, columns=["x", *names]) for own in rows]
        bag = pytest.importorskip("dask.bag").from_sequence(frames, npartitions=2)
        with dask.config.set(scheduler="synchronous"):
            found = hmmc.dask.fit(bag, model, inputs=names or None, **options)
    assert_close(found.history, expected, 1e-8)


@every_kind
def test_stepwise_learning(name):
    model, x, inputs = case(name, 90)
    model = model.bounded() if isinstance(model, hmmc.HSMM) else model
    fixed = None
    if name.startswith(("logit", "own")):
        with pytest.raises(TypeError, match="cannot learn stepwise"):
            hmmc.StepwiseEM(model)
        fixed = ["transitions"]
    whole, cut = (hmmc.StepwiseEM(model, batch_size=30, fixed=fixed) for _ in range(2))
    whole.extend(x, inputs)
    for rows in (slice(1), slice(1, 47), slice(47, 90)):
        cut.extend(x[rows], part(inputs, rows))
    scores = [own.log_likelihood(x, inputs=inputs) for own in (model, whole.model, cut.model)]
    assert scores[0] < scores[1] == pytest.approx(scores[2])
