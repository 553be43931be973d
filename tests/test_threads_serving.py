"""What a service's threads share: banks by key, Kalman streams and taggers."""

import numpy as np
import pytest
from cases import assert_close
from test_threads import N_THREADS, at_once, frequent_switches  # noqa: F401

import hmmc
from hmmc.kalman import local_level

MODELS = {
    "hmm": hmmc.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], hmmc.Gaussian([0, 3], [1, 2])),
    "kalman": local_level(level_noise=0.1, observation_noise=2),
}


@pytest.mark.parametrize("id_of", [int, str])
@pytest.mark.parametrize("name", MODELS)
def test_streams_come_and_go_while_others_are_fed(name, id_of, round_seed):
    """A removal moves another thread's stream, and growth moves them all."""
    model, bank = MODELS[name], hmmc.FilterBank(MODELS[name])
    xs = np.random.default_rng(round_seed).normal(size=(N_THREADS, 60))

    def serve(own):
        for t, x in enumerate(xs[own]):
            passing = [id_of(1000 * (own + 1) + 3 * t + k) for k in range(3)]
            bank.update([1.0, 2.0, 3.0, x], [*passing, id_of(own)])
            del bank[passing[0]], bank[passing[2]]
            assert bank[id_of(own)].n_steps == t + 1
            assert bank[passing[1]].n_steps == 1
        return bank[id_of(own)].log_likelihood

    assert_close(at_once(serve), model.log_likelihood(list(xs)))
    assert len(bank) == N_THREADS + xs.size


@pytest.mark.parametrize("row", [1.5, 2, np.float32(1.5)])
def test_a_kalman_filter_loses_no_update(row):
    model, n_each = MODELS["kalman"], 500
    live = hmmc.OnlineFilter(model)
    at_once(lambda _: [live.update(row) for _ in range(n_each)])
    assert live.n_steps == N_THREADS * n_each
    assert_close(live.log_likelihood, model.log_likelihood(np.full(live.n_steps, float(row))))


def test_the_first_calls_of_a_fresh_tagger():
    sentences = [[{"word": f"w{(i * t) % 17}", "odd": t % 2} for t in range(9)] for i in range(20)]
    labels = [[f"L{(i * t) % 17 % 3}" for t in range(9)] for i in range(20)]
    text = hmmc.crf.fit(sentences, labels).model.dumps()

    def tag(model):
        return [model.posterior(sentence).tobytes() for sentence in sentences]

    shared = hmmc.loads(text)
    assert at_once(lambda _: tag(shared)) == [tag(hmmc.loads(text))] * N_THREADS
