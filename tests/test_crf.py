import gzip
import pickle
import tracemalloc
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from lattices import all_paths
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER
from scipy import sparse
from scipy.special import logsumexp

import hmmc
from hmmc.crf import fit


def corpus(n_sequences=40, seed=0, n_states=3):
    """Tokens of every kind of feature, whose words and numbers say something of their labels."""
    rng = np.random.default_rng(seed)
    features, labels = [], []
    for length in rng.integers(1, 6, n_sequences):
        states = (rng.choice([0, 1, 1], length).cumsum() % n_states).tolist()
        labels.append([f"s{state:02}" for state in states])
        features.append(
            [
                {
                    "word": f"w{state + rng.integers(3)}",
                    "rare": f"r{rng.integers(4 * n_sequences)}",
                    "size": state + 2 * rng.random(),
                    "flag": bool(rng.random() < 0.3),
                    "nested": {"list": [f"i{rng.integers(4)}", "always"]},
                }
                for state in states
            ]
        )
    return features, labels


def flattened(token):
    names = [("word", token["word"]), ("rare", token["rare"])]
    names += [("nested", "list", item) for item in token["nested"]["list"]]
    return dict.fromkeys(names, 1) | {"size": token["size"], "flag": token["flag"]}


def as_rows(sequence, names):
    return np.array(
        [[flattened(token).get(name, 0) for name in names] for token in sequence], float
    )


def listed(weights, transitions, rows):
    """Every path, and its log probability."""
    zeros = np.zeros(len(transitions))
    paths, log_weights = all_paths(zeros, transitions, rows @ weights, zeros)
    return paths, log_weights - logsumexp(log_weights)


def agreeing(paths, labels, states):
    sets = [states if own is None else own if isinstance(own, set) else [own] for own in labels]
    allowed = np.array([[state in own for state in states] for own in sets])
    return allowed[np.arange(len(labels)), paths].all(axis=1)


def loss_and_slopes(model, arrays, labels):
    """By enumeration."""
    weights = model.weights.toarray()
    loss, slopes, move_slopes = 0, np.zeros_like(weights), np.zeros_like(model.transitions)
    for rows, own in zip(arrays, labels, strict=True):
        paths, log_probs = listed(weights, model.transitions, rows)
        held = np.exp(log_probs) * agreeing(paths, own, model.states)
        loss -= np.log(held.sum())
        excess = np.exp(log_probs) - held / held.sum()
        slopes += rows.T @ np.einsum("p,ptn->tn", excess, np.eye(model.n_states)[paths])
        np.add.at(move_slopes, (paths[:, :-1], paths[:, 1:]), excess[:, None])
    return loss, np.append(slopes, move_slopes), np.append(weights, model.transitions)


@pytest.fixture(scope="module")
def model():
    return fit(*corpus()).model


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.5), (0.3, 0), (0.2, 0.1)])
@pytest.mark.parametrize("is_partial", [False, True])
def test_the_fit_is_a_minimum_of_the_enumerated_objective(l1, l2, is_partial, round_seed):
    features, labels = corpus(seed=round_seed)
    for own in labels[::2] if is_partial else []:
        own[0], own[-1] = None, {own[-1], "s00"}
    result = fit(features, labels, l1=l1, l2=l2, all_pairs=True, all_transitions=True, tol=1e-13)
    arrays = [as_rows(own, result.model.feature_names) for own in features]
    loss, slopes, w = loss_and_slopes(result.model, arrays, labels)
    assert result.converged and (np.diff(result.history) <= 0).all()
    assert result.log_likelihood == pytest.approx(-loss)
    assert result.model.log_likelihood(features, labels=labels).sum() == pytest.approx(-loss)
    assert result.objective == pytest.approx(loss + l1 * np.abs(w).sum() + l2 * w @ w)
    assert_allclose((slopes + 2 * l2 * w + l1 * np.sign(w))[w != 0], 0, atol=2e-3)
    assert (np.abs(slopes[w == 0]) <= l1 + 2e-3).all() and (w == 0).any() == (l1 > 0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.2, "c2": 0.05, "all_possible_transitions": True},
        {"all_possible_states": True, "c2": 0.3},
        {"min_freq": 3},
    ],
)
def test_crfsuite_finds_the_same_weights(options):
    features, labels = corpus(150, n_states=11)
    options = options | {"delta": 1e-11, "epsilon": 1e-7}
    theirs = pytest.importorskip("sklearn_crfsuite").CRF(**options).fit(features, labels)
    ours = hmmc.estimators.CRF(**options).fit(features, labels)
    assert ours.result_.objective == pytest.approx(theirs.training_log_.iterations[-1]["loss"])
    for name in ("state_features_", "transition_features_"):
        a, b = getattr(ours, name), getattr(theirs, name)
        assert max(abs(a.get(key, 0) - b.get(key, 0)) for key in a | b) < 5e-3
    assert ours.predict(features).tolist() == theirs.predict(features).tolist()
    first = [estimator.predict_marginals(features)[0][0] for estimator in (ours, theirs)]
    assert first[0] == pytest.approx(first[1], abs=1e-3)


def test_inference_matches_enumeration(model):
    features, _ = corpus(8, seed=1)
    ranked, probs = model.best_paths(features, 5), model.posterior(features)
    assert_array_equal(model.viterbi(features).log_prob, model.best_paths(features, 1)[0].log_prob)
    for s, own in enumerate(features):
        rows = as_rows(own, model.feature_names)
        paths, log_probs = listed(model.weights.toarray(), model.transitions, rows)
        assert_allclose(probs[s], np.einsum("p,ptn->tn", np.exp(log_probs), np.eye(3)[paths]))
        order = np.argsort(-log_probs)[:5]
        assert model.viterbi(own).labels.tolist() == [model.states[k] for k in paths[order[0]]]
        assert model.viterbi(own).log_prob == pytest.approx(log_probs.max())
        assert len(model.best_paths(own, 5)) == len(order)
        for path, best in zip(ranked, order, strict=False):
            assert path.states[s].tolist() == paths[best].tolist()
            assert path.log_prob[s] == pytest.approx(log_probs[best])
        for path in ranked[len(order) :]:
            assert path.log_prob[s] == -np.inf and (path.states[s] == -1).all()


@pytest.mark.parametrize("n_states", [2, 9, 70])
def test_every_form_of_features_gives_one_model(n_states, isa):
    rng = np.random.default_rng(n_states)
    x, y = rng.normal(size=(280, 7)).astype(np.float32), np.arange(280) % n_states
    lengths, names = [3, 200, 76, 1], list("abcdefg")
    cuts, groups = np.cumsum(lengths)[:-1], np.repeat([5, 2, 7, 1], lengths)
    frame = pd.DataFrame(x, columns=names).assign(y=y, id=groups)
    turns = frame.iloc[np.argsort(frame.groupby("id").cumcount(), kind="stable")]
    dicts = [dict(zip(names, row, strict=True)) for row in x.tolist()]
    forms = [
        (x, y, {"lengths": lengths}),
        (np.asfortranarray(x, float), y.tolist(), {"groups": groups}),
        (np.split(x, cuts), np.split(y, cuts), {}),
        ([part.tolist() for part in np.split(x, cuts)], np.split(y, cuts), {}),
        ([sparse.coo_array(part) for part in np.split(x, cuts)], np.split(y, cuts), {}),
        (sparse.csc_matrix(x[turns.index]), turns.y.to_numpy(), {"groups": turns.id.to_numpy()}),
        (dicts, y, {"lengths": lengths}),
        ([{"vector": row} for row in x], y, {"lengths": lengths}),
        (turns, "y", {"groups": "id"}),
    ]
    models = [fit(a, b, all_pairs=True, tol=1e-14, **rest).model for a, b, rest in forms]
    expected = models[0].posterior(x, lengths=lengths)
    for other in models[1:]:
        assert_allclose(other.weights.toarray(), models[0].weights.toarray(), atol=1e-3)
    assert_allclose(models[-1].posterior(dicts, lengths=lengths), expected, atol=1e-3)
    by_name = models[-1].posterior(turns.iloc[:, ::-1], groups="id")
    assert_allclose(by_name.sort_index(), expected, atol=1e-3)
    with pytest.raises(ValueError, match="no 'c'"):
        models[-1].viterbi(frame.drop(columns="c"))


def test_a_table_with_text_is_like_dicts():
    frame = pd.DataFrame({"word": list("abcabb"), "size": [1, 2, 3, 1, 2, 5.0]})
    labels = list("xyzxyx")
    fitted = fit(frame, labels).model
    assert fitted == fit(frame.to_dict("records"), labels).model
    assert_allclose(fitted.posterior(frame[::-1]), fitted.posterior(frame[::-1].to_dict("records")))


def test_names_are_data_and_survive_saving(tmp_path):
    tokens = [
        {"a:b": "c"},
        {"a": "b:c"},
        ["a:b:c"],
        {"a": {"b": {"c": True}}},
        {"a\0x": 1},
        {"a\0y": 1},
        {" \t\n": '"\\'},
        {"名前": "\U0001f600\ud800"},
        {b"\xff": b"\0"},
        {7: np.float32(2)},
        {np.str_("k"): {"x", "y"}},
        {"": ""},
        {"a key that is long": "fifteen letters"},
        {"a key that is long": "fifteen letters."},
        {"kinds": "\x01\x01"},
        {"kinds": "\u0101"},
    ]
    labels = [[(k, f"label:\0{k}")] for k in range(len(tokens))]
    sequences = [[token] for token in tokens]
    fitted = fit(sequences, labels, l2=0.01).model
    fitted.save(tmp_path / "crf.json")
    for copy in (hmmc.load(tmp_path / "crf.json"), pickle.loads(pickle.dumps(fitted))):
        assert copy == fitted and copy.feature_names[:3] == (("a:b", "c"), ("a", "b:c"), "a:b:c")
        assert [own.tolist() for own in copy.viterbi(sequences).labels] == labels
    assert len(hmmc.estimators.CRF().fit(sequences, labels).state_features_) == len(tokens) + 1


def test_a_saved_model_with_a_forbidden_move():
    loaded = hmmc.load(FOLDER / "crf.json")  # Version 1, and never to be written again.
    moves, names = [[0.5, -np.inf], [0, 0.25]], ["bias", ("word", "the")]
    assert loaded == hmmc.CRF([[1, 0], [0, 3]], moves, states="ab", feature_names=names)
    assert loaded.viterbi([["bias"], {"word": "the"}]).labels.tolist() == ["b", "b"]
    assert loaded.log_likelihood([[], ["bias"]], ["a", "b"]) == -np.inf
    assert loaded.strongest_features(1) == [(("word", "the"), "b", 3)]
    assert loaded.strongest_features(state="a") == [("bias", "a", 1)]


def test_unseen_features_and_empty_sequences(model):
    features, labels = corpus()
    extended = [token | {"new": "x", "other": {"deep": 2}} for token in features[0]]
    assert_array_equal(model.posterior(extended), model.posterior(features[0]))
    assert fit([[], *features], [[], *labels]).model == model
    path = model.viterbi([[], features[0], []])
    assert [len(own) for own in path.labels] == [0, len(features[0]), 0] and path.log_prob[0] == 0
    assert model.posterior([]).shape == (0, 3)
    nothing = fit(features, labels, l1=1e6).model
    assert nothing.n_features == 0 and nothing.posterior(features[0]) == pytest.approx(1 / 3)
    assert pickle.loads(pickle.dumps(nothing)) == nothing == hmmc.loads(nothing.dumps())


def test_threads_give_the_same_bits():
    rng = np.random.default_rng(0)
    x, y = sparse.random_array((40000, 50), density=0.1, rng=rng), rng.integers(20, size=40000)
    one, three = (fit(x, y, lengths=[20] * 2000, max_iter=3, threads=k) for k in (1, 3))
    assert one.model == three.model and one.objective == three.objective


def test_dense_features_are_not_copied():
    x = np.random.default_rng(0).random((8000, 300), np.float32)
    fit(x[:4], [0, 1, 0, 1])
    tracemalloc.start()
    fit(np.split(x, 400), np.split((x[:, 0] > 0.5).astype(int), 400), max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 5


def test_the_scale_of_a_feature_does_not_matter():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3))
    y = (x.sum(axis=1) + rng.normal(size=300) > 0).astype(int)
    plain, scaled = (fit(x * scale, y, l2=0) for scale in (1, [1e-9, 1, 1e9]))
    assert scaled.converged and scaled.objective == pytest.approx(plain.objective)


CIRCLE = {}
CIRCLE["again"] = CIRCLE


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        ([[{}], [{}, {"a": {"b": np.nan}}]], ["x", "xy"], r"step 1 of sequence 1.*'a', 'b'.*nan"),
        ([np.ones((1, 2)), np.array([[1, 1], [1, np.nan]])], ["x", "xy"], "1 of sequence 1.* 1 is"),
        (sparse.csr_array([[0, 1], [np.inf, 0]]), "xy", "step 1: the feature 0 is inf"),
        (pd.DataFrame({"a": [1, np.nan]}), ["x", "y"], "step 1: the feature 'a' is nan"),
        ([{"a": None}], ["x"], "'a' is None"),
        ([{1.5: 1}], ["x"], "name must be text"),
        ([CIRCLE], ["x"], "nested more than"),
        (["the", "dog"], ["x", "y"], "a dict or a list, not 'the'"),
        ([[{}, {}]], [["x"]], "sequence 0 has 2 tokens, but 1 labels"),
        ([[{}], [{}]], [["x"]], "2 sequences, but labels for 1"),
        ([{}], [None], "name 0 states"),
        ([{}], [["x"]], "each label must be"),
        ([np.ones((1, 2)), np.ones((1, 3))], ["x", "y"], "sequence 1 has 3 features"),
    ],
)
def test_bad_data_is_refused_with_its_place(features, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(features, labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": np.ones((2, 3))}, "a column for each"),
        ({"weights": {"row_starts": [0, 1, 1], "states": [2], "values": [1]}}, "a column for each"),
        ({"weights": {"row_starts": [0, 5, 1], "states": [0], "values": [1]}}, "must rise"),
        ({"transitions": [[0, np.nan], [0, 0]]}, r"transitions\[0, 1\] is nan"),
        ({"transitions": [[0, 0], [-np.inf, -np.inf]]}, "row 1 forbids"),
        ({"states": "aa"}, "2 different names"),
        ({"feature_names": ["a", "a"]}, "twice"),
        ({"feature_names": ["a"]}, "1 feature_names"),
    ],
)
def test_bad_models_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        hmmc.CRF(np.eye(2), np.eye(2)).replace(**change)


def test_the_estimator_runs_the_steps_of_sklearn_crfsuite(capsys):
    search = pytest.importorskip("sklearn.model_selection")
    from sklearn.metrics import make_scorer

    from hmmc.estimators import CRF, metrics, scorers

    features, labels = corpus()
    crf = CRF(algorithm="lbfgs", c1=0.1, c2=0.1, max_iterations=100, all_possible_transitions=True)
    crf.fit(*corpus(seed=1))
    found = crf.predict(features)
    right = np.mean(np.concatenate(found) == np.concatenate(labels))
    assert crf.score(features, labels) == metrics.flat_accuracy_score(labels, found) == right > 0.6
    assert "s01" in metrics.flat_classification_report(labels, found, crf.classes_[1:], digits=3)
    assert 0 < scorers.sequence_accuracy(crf, features, labels) < right
    assert pickle.loads(pickle.dumps(crf)).predict_single(features[0]) == found[0]
    scorer = make_scorer(metrics.flat_f1_score, average="weighted", labels=crf.classes_[1:])
    grid = search.GridSearchCV(crf, {"c1": [100, 0.1]}, cv=2, scoring=scorer, error_score="raise")
    best = grid.fit(features, labels).best_estimator_
    assert best.c1 == 0.1 and best.size_ > 0 and ("word:w0", "s00") in best.state_features_
    CRF(verbose=True).fit(features, labels)
    assert "objective" in capsys.readouterr().err
    with pytest.raises(ValueError, match="algorithm"):
        CRF(algorithm="ap").fit(features, labels)


def test_english_tags_beat_those_of_the_best_hmm(data_dir):
    def read(text):
        lines = [line.split("\t") for line in text.split("\n")]
        sentences = [list(rows) for width, rows in groupby(lines, len) if width == 3]
        features = [
            [{"w": w.lower(), "2": w[-2:], "3": w[-3:], "A": w.istitle()} for w, _, _ in rows]
            for rows in sentences
        ]
        return features, [[row[1] for row in rows] for rows in sentences]

    training = read(gzip.decompress((data_dir / "text/ewt_train.tsv.gz").read_bytes()).decode())
    features, labels = read((data_dir / "text/ewt_dev.tsv").read_text("utf-8"))
    found = fit(*training, l2=0.3, max_iter=40).model.viterbi(features).labels
    assert np.mean(np.concatenate(found) == np.concatenate(labels)) > 0.918
