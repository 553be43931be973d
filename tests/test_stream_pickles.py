"""Streams that version 0.1.0 pickled go on with the answers of the batch methods.

Running this file writes the pickles of the hmmc that it imports. Those in saved/ stay as they are.
"""

import gzip
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hmmc

FOLDER = Path(__file__).parent / "saved"
RNG = np.random.default_rng(0)
X, INPUTS = RNG.normal(1, 1.5, 14), RNG.normal(size=(14, 2))
LAGGED = hmmc.Regression([0, 2, 1], RNG.normal(0, 0.3, (3, 2)), [1, 2, 1], lags=2)
LOGIT = hmmc.LogitTransitions(np.triu(np.full((3, 3), -np.inf), 2), RNG.normal(size=(3, 3, 2)))
START, MOVES = [0.6, 0.4, 0], RNG.dirichlet([2, 2, 2], 3)
MODELS = {
    "lags": hmmc.HMM(START, MOVES, LAGGED),
    "contexts": hmmc.HMM(START, MOVES, hmmc.ContextCategorical(RNG.dirichlet([2, 2], (3, 2, 2)))),
    "logit": hmmc.HMM(START, LOGIT, hmmc.Gaussian([0, 1, 2], [1, 2, 1]), end=[1, 0.5, 0.2]),
    "logit and lags": hmmc.HMM(START, LOGIT, LAGGED),
}
STREAMS = {
    "filter": hmmc.OnlineFilter,
    "bank": lambda model: hmmc.FilterBank(model, 1),
    "smoother": lambda model: hmmc.FixedLagSmoother(model, 4),
    "decoder": hmmc.OnlineViterbi,
}
STOPS = (0, 1, 3, 9)


def data(name):
    return (X > 1).astype(float) if name == "contexts" else X, INPUTS if "logit" in name else None


def feed(stream, name, steps):
    x, inputs = data(name)
    return [
        stream.update(x[t : t + 1], inputs=None if inputs is None else inputs[t : t + 1])
        for t in steps
    ]


@cache
def released():
    with gzip.open(FOLDER / "streams-0.1.0.pickle.gz") as file:
        return pickle.load(file)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", STREAMS)
def test_a_released_stream_goes_on(kind, name):
    x, inputs = data(name)
    for stop in STOPS:
        stream = pickle.loads(pickle.dumps(pickle.loads(released()[kind, name, stop])))
        model, results = stream.model, feed(stream, name, range(stop, len(x)))
        causal = model.replace(end=None)
        if kind == "decoder":
            path = np.concatenate([*results, stream.finish()]).tolist()
            assert len(path) >= len(x) - stop
            assert path == model.viterbi(x, inputs=inputs).states[-len(path) :].tolist()
        elif kind == "smoother":
            for t, probs in list(enumerate(results, stop))[max(4 - stop, 0) :]:
                seen = None if inputs is None else inputs[: t + 1]
                assert_allclose(probs, causal.posterior(x[: t + 1], inputs=seen)[t - 4], atol=1e-10)
            assert_allclose(stream.finish(), model.posterior(x, inputs=inputs)[-4:], atol=1e-10)
        else:
            assert_allclose(np.ravel(stream.probs), model.filter(x, inputs=inputs)[-1])
            assert_allclose(stream.log_likelihood, causal.log_likelihood(x, inputs=inputs))


@pytest.mark.parametrize("kind", STREAMS)
def test_a_pickle_holds_public_arguments_and_a_version(kind):
    stream = STREAMS[kind](MODELS["lags"])
    feed(stream, "lags", range(5))
    assert b"hmmc.online.recent" not in pickle.dumps(stream)
    make, arguments, state = stream.__reduce__()
    assert (make, arguments[0]) == (type(stream), stream.model)
    with pytest.raises(ValueError, match="version 99: upgrade"):
        make(*arguments).__setstate__(state | {"version": 99})


if __name__ == "__main__":
    pickles = {}
    for kind, make in STREAMS.items():
        for name, model in MODELS.items():
            for stop in STOPS:
                feed(stream := make(model), name, range(stop))
                pickles[kind, name, stop] = pickle.dumps(stream)
    with gzip.open(FOLDER / f"streams-{hmmc.__version__}.pickle.gz", "xb") as file:
        pickle.dump(pickles, file)
