import json
import math
import random
import subprocess
import sys
from pathlib import Path

import pytest
from enumeration import Enumeration
from numpy.testing import assert_allclose

from hmmc import reference

HARD_CASES = json.loads(Path(__file__).with_name("hard-cases.json").read_text(encoding="utf-8"))
FLAT = [[0.5, 0.5], [0.5, 0.5]]
IDENTITY = [[1, 0], [0, 1]]
NEED_A_PATH = [reference.posterior, reference.viterbi, reference.expected_counts]
CAUSAL = [reference.predicted, reference.filter]


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-300)


def random_problem(seed):
    """Unnormalised weights with zeros and tiny entries; scores up to thousands apart, or -inf."""
    rng = random.Random(seed)
    n_states, n_steps = rng.randint(1, 4), rng.randint(1, 4)
    spread = rng.choice([1, 30, 3000])

    def weights():
        return [rng.choice([0, 1e-200, 1, 1, 1, 1]) * rng.random() for _ in range(n_states)]

    def scores():
        return [rng.gauss(0, spread) if rng.random() < 0.9 else -math.inf for _ in range(n_states)]

    transitions = [weights() for _ in range(n_states)]
    return weights(), transitions, [scores() for _ in range(n_steps)], rng.choice([None, weights()])


@pytest.mark.parametrize("seed", range(150))
def test_agrees_with_enumeration(seed):
    problem = random_problem(seed)
    oracle = Enumeration(*problem)
    assert_close(reference.log_likelihood(*problem), oracle.log_likelihood())
    for path in list(oracle.weights)[::17]:
        log_prob = reference.path_log_prob(*problem[:3], path, problem[3])
        assert_close(log_prob, oracle.path_log_prob(path))
    if oracle.total == 0:
        for function in NEED_A_PATH:
            with pytest.raises(ValueError, match="cannot produce"):
                function(*problem)
        return
    assert_close(reference.predicted(*problem), oracle.predicted())
    assert_close(reference.filter(*problem), oracle.filter())
    gamma = oracle.posterior()
    assert_close(reference.posterior(*problem), gamma)
    path, log_prob = reference.viterbi(*problem)
    assert path == oracle.viterbi()[0]
    assert_close(log_prob, oracle.path_log_prob(path))
    counts = reference.expected_counts(*problem)
    assert_close(counts.start, gamma[0])
    assert_close(counts.transitions, oracle.expected_transitions())
    assert_close(counts.occupancy, [sum(column) for column in zip(*gamma, strict=True)])
    assert_close(counts.log_likelihood, oracle.log_likelihood())


@pytest.mark.parametrize("seed", range(60))
def test_paths_with_the_same_terms_tie(seed):
    rng = random.Random(seed)
    transitions = [[rng.choice([0.3, 0.7]) for _ in range(3)] for _ in range(3)]
    scores = [[rng.choice([-0.1, -1.3]) for _ in range(3)] for _ in range(6)]
    problem = [0.3, 0.3, 0.3], transitions, scores
    assert reference.viterbi(*problem)[0] == Enumeration(*problem).viterbi()[0]


@pytest.mark.parametrize("case", HARD_CASES, ids=lambda case: case["name"])
def test_hard_cases(case):
    scores = [value for value, repeats in case["runs"] for _ in range(repeats)]
    if "means" in case:
        constant = math.log(2 * math.pi)
        scores = [[-((x - mean) ** 2 + constant) / 2 for mean in case["means"]] for x in scores]
    problem = case["start"], case["transitions"], scores, case.get("end")
    assert_close(reference.log_likelihood(*problem), case["log_likelihood"])
    assert_close(reference.viterbi(*problem)[1], case["viterbi_log_prob"])
    assert_allclose(reference.expected_counts(*problem).occupancy, case["occupancy"], rtol=1e-11)


def test_a_state_millions_of_nats_behind_loses_no_digits():
    rng = random.Random(0)
    costs = [rng.uniform(-5000, 0) for _ in range(5000)]
    scores = [[0, cost] for cost in costs] + [[cost, 0] for cost in sorted(costs)]
    problem = [0.25, 0.75], IDENTITY, scores
    assert_close(reference.posterior(*problem), [[0.25, 0.75]] * len(scores))
    assert reference.log_likelihood(*problem) == pytest.approx(math.fsum(costs), rel=1e-15)


def test_a_long_memoryless_chain_is_a_mixture():
    rng = random.Random(0)
    scores = [[rng.gauss(0, 2), rng.gauss(0, 2)] for _ in range(20_000)]
    expected = math.fsum(math.log((math.exp(a) + math.exp(b)) / 2) for a, b in scores)
    assert reference.log_likelihood(FLAT[0], FLAT, scores) == pytest.approx(expected, abs=1e-11)


def test_the_lowest_finite_score_is_still_possible():
    scores = [[-1e308, -math.inf], [0, 0]]
    assert reference.viterbi([1, 0], IDENTITY, scores) == ([0, 0], -1e308)


@pytest.mark.parametrize("function", CAUSAL)
def test_causal_calls_refuse_an_impossible_step_but_ignore_end(function):
    assert function([1, 0], IDENTITY, [[0, 0]], end=[0, 1]) == [[1, 0]]
    with pytest.raises(ValueError, match="cannot produce"):
        function([1, 0], IDENTITY, [[0, 0], [-math.inf, 0]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 0], FLAT, [], []), "must not be empty"),
        (([1, -1], FLAT, [[0, 0]], [0]), r"start\[1\] is -1"),
        (([1, 0], FLAT[:1], [[0, 0]], [0]), "transitions has 1 rows"),
        (([1, 0], FLAT, [[0]], [0]), r"log_scores\[0\] has 1 entries"),
        (([1, 0], FLAT, [[0, math.nan]], [0]), r"log_scores\[0\]\[1\] is nan"),
        (([1, 0], FLAT, [[0, 0]], [0, 0]), "path has 2 steps"),
        (([1, 0], FLAT, [[0, 0]], [-1]), r"path\[0\] is -1"),
    ],
)
def test_bad_input_names_its_place(arguments, message):
    with pytest.raises(ValueError, match=message):
        reference.path_log_prob(*arguments)


def test_runs_on_the_standard_library_alone():
    subprocess.run([sys.executable, "-I", "-S", reference.__file__], check=True)
