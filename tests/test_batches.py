"""A fit on batches is the fit on the same data in memory."""

import weakref

import numpy as np
import pandas as pd
import pytest
from families import Laplace, chain_of

import hmmc

TRUTH = chain_of(hmmc.Gaussian([0.0, 3.0], [1.0, 2.0]))
GUESS = hmmc.HMM([0.5, 0.5], [[0.6, 0.4], [0.4, 0.6]], hmmc.Gaussian([-1.0, 1.0], [4.0, 4.0]))


def draw(lengths, model=TRUTH):
    return [model.sample(length, seed=seed)[0] for seed, length in enumerate(lengths)]


def in_threes(items):
    return [items[k : k + 3] for k in range(0, len(items), 3)]


def assert_same_fit(found, expected):
    assert found.n_steps == pytest.approx(expected.n_steps)
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-10)
    np.testing.assert_allclose(found.history, expected.history, rtol=1e-10)
    assert found.model.states == expected.model.states
    np.testing.assert_allclose(found.model.start, expected.model.start, atol=1e-7)
    np.testing.assert_allclose(found.model.transitions, expected.model.transitions, atol=1e-7)
    for name, value in expected.model.emissions.parameters.items():
        np.testing.assert_allclose(found.model.emissions.parameters[name], value, atol=1e-7)


LONG = draw([9000, 1, 300, 20_000, 40, 7, 100, 255, 12_000, 3])


@pytest.mark.parametrize("x", [LONG, draw([50, 1, 80, 200])], ids=["long", "short"])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (GUESS, {}),
        (GUESS, {"method": "viterbi"}),
        (GUESS, {"start": "stationary", "fixed": ["emissions.variances"], "pseudocount": 1}),
        (hmmc.Gaussian(), {"n_states": 2, "seed": 1, "restarts": 2}),
        (hmmc.Gaussian(), {"n_states": 3, "seed": 1, "restarts": 1, "max_iter": 0}),
        (Laplace(), {"n_states": 2, "seed": 1, "restarts": 1, "max_iter": 2}),
    ],
)
def test_equals_the_fit_in_memory(x, model, options):
    found = hmmc.fit(lambda: iter([[], *in_threes(x)]), model, **options)
    assert_same_fit(found, hmmc.fit(x, model, **options))


def test_standard_errors_read_the_batches_again():
    x = draw([300] * 4)
    found = hmmc.fit(hmmc.Batches(x), GUESS).standard_errors()["emissions.means"]
    np.testing.assert_allclose(found, hmmc.fit(x, GUESS).standard_errors()["emissions.means"], 1e-3)


@pytest.mark.parametrize("model", [GUESS, hmmc.Gaussian()])
def test_weights_and_lengths(model):
    weights = [2.0, 0, 1, 0.5, 7, 0, 0, 1, 3, 1]
    batches = [
        hmmc.Batch(np.concatenate(x), lengths=list(map(len, x)), weights=own)
        for x, own in zip(in_threes(LONG), in_threes(weights), strict=True)
    ]
    options = {"n_states": 2, "seed": 0, "restarts": 1}
    expected = hmmc.fit(LONG, model, weights=weights, **options)
    assert_same_fit(hmmc.fit(batches, model, **options), expected)


@pytest.mark.parametrize(
    "x",
    [
        [np.array([0, 1, 0, 1]), np.array([1, np.nan, 5.0]), np.array([2, 2], np.uint8)],
        [["b", "a", None, "b"], ["c", "a"], ["z", "z", "z"]],
        ["abab", "bbca", "aé"],
    ],
)
def test_symbols_come_from_every_batch(x):
    whole = [list(s) if isinstance(s, str) else s for s in x]
    options = {"n_states": 2, "seed": 0, "restarts": 1, "max_iter": 3}
    found = hmmc.fit(hmmc.Batches(x), hmmc.Categorical(), **options)
    expected = hmmc.fit(whole, hmmc.Categorical(), **options)
    assert found.model.emissions.symbols == expected.model.emissions.symbols
    assert_same_fit(found, expected)


def test_tables_with_groups_labels_and_rare_words():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "word": [f"w{k}" for k in rng.zipf(1.5, 600)],
            "size": rng.normal(size=600),
            "id": np.arange(600) // 20,
            "tag": [*rng.choice(["noun", "verb", None], 599), "last"],
        }
    )
    template = hmmc.Independent({"word": hmmc.Categorical(unknown="rare"), "size": hmmc.Gaussian()})
    options = {"groups": "id", "labels": "tag", "max_iter": 3}
    batches = hmmc.Batches([table[k : k + 100] for k in range(0, 600, 100)])
    expected = hmmc.fit(table, template, seed=0, restarts=1, **options)
    assert_same_fit(hmmc.fit(batches, template, seed=0, restarts=1, **options), expected)

    table["word"] = [f"w{k}" for k in rng.zipf(1.2, 600)]  # Many that the model does not know.
    batches = hmmc.Batches([table[k : k + 100] for k in range(0, 600, 100)])
    again = hmmc.fit(table, expected.model, **options)
    assert_same_fit(hmmc.fit(batches, expected.model, **options), again)


def test_one_batch_is_held_at_a_time():
    earlier, held = [], []

    class Reader:
        def __iter__(self):
            return map(self.load, range(4))

        def load(self, seed):
            held.append(sum(batch() is not None for batch in earlier))
            batch = TRUTH.sample(10_000, seed=seed)[0]
            earlier.append(weakref.ref(batch))
            return batch

    hmmc.fit(Reader(), hmmc.Gaussian(), 2, restarts=1, max_iter=3, seed=0)
    assert len(held) > 12 and max(held) == 0


def test_a_source_that_cannot_be_read_again_is_refused():
    x = draw([30, 30])
    with pytest.raises(TypeError, match="only once"):
        hmmc.fit((s for s in x), GUESS)
    once = iter(x)
    with pytest.raises(ValueError, match="first pass read 60 rows, and a later one 0"):
        hmmc.fit(lambda: once, GUESS)
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="a later one other values"):
        hmmc.fit(lambda: [rng.normal(size=30)], GUESS)


A, B = pd.DataFrame({"a": [1.0, 2], "id": 1}), pd.DataFrame({"b": [1.0, 2], "id": 2})


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {}, "no observations"),
        ([1.5], {}, "batch 0: a batch holds whole sequences"),
        ([[1.0, 2], [1, 2, np.inf]], {}, "batch 1: observation at step 2"),
        ([np.ones((4, 2)), np.ones((4, 3))], {}, "batch 1 has 3 feature"),
        ([A, B], {"groups": "id"}, "batch 1 has the columns"),
        ([A, A], {"groups": "id"}, "batch 1 has rows of group 1"),
        ([[1.0, 2]], {"lengths": [2]}, r"hmmc.Batch\(x, lengths"),
        ([[1.0, 2]], {"labels": "ab"}, "names a column"),
        ([hmmc.Batch([1.0], labels=[0]), [2.0]], {}, "labels for all batches or none"),
    ],
)
def test_bad_batches(batches, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hmmc.fit(hmmc.Batches(batches), hmmc.Gaussian(), 2, **options)
