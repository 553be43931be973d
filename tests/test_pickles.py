"""What version 0.1.0 pickled still opens, and gives the answers of an object built today.

Running this file writes the pickles of the hmmc that it imports. Those in saved/ stay as they are.
"""

import gzip
import pickle

import numpy as np
import pytest
from cases import assert_close
from saved_models import FOLDER, models

import hmmc

MODELS = models()
MODEL = MODELS["gaussian"]
X = np.array([0.1, 2.9, 3.2, -1, 0.4, 3.1, 2.5, 0, 0.7, 3.3])
STREAMED = ("gaussian", "hsmm", "higher_order")
STREAMS = {
    "filter": hmmc.OnlineFilter,
    "smoother": lambda model: hmmc.FixedLagSmoother(model, 2),
    "decoder": hmmc.OnlineViterbi,
    "bank": lambda model: hmmc.FilterBank(model, 1),
}


def fed(kind, name):
    stream = STREAMS[kind](MODELS[name])
    for row in X[:, None]:
        stream.update(row)
    return stream


def fit():
    return hmmc.fit(X, MODEL, max_iter=2, accelerate=False)


def estimator():
    return hmmc.estimators.GaussianHMM(2, random_state=0).fit(X[:, None])


def learner():
    learning = hmmc.StepwiseEM(MODEL, batch_size=4)
    learning.extend(X)
    return learning


def profile():
    return hmmc.profile.Profile.from_alignment(
        ["ACGTA", "AC-TA", "AGGTA"], weights=None, pseudocount=10
    )


def released(name):
    with gzip.open(FOLDER / "0.1.0.pickle.gz") as file:
        pickles = pickle.load(file)
    return pickle.loads(pickles[name])


def test_models():
    for name, model in released("models").items():
        assert model == hmmc.load(FOLDER / f"{name}.json")


@pytest.mark.parametrize("kind", STREAMS)
@pytest.mark.parametrize("name", STREAMED)
def test_streams_go_on(kind, name):
    old, new = released(f"{kind} of {name}"), fed(kind, name)
    for row in X[:, None]:
        assert_close(old.update(row), new.update(row))


def test_a_fit():
    old, new = released("fit"), fit()
    assert_close([old.bic, *old.history], [new.bic, *new.history])
    assert_close(old.model.posterior(X), new.model.posterior(X))


def test_an_estimator():
    assert released("estimator").predict(X[:, None]).tolist() == (X > 2).tolist()


def test_a_learner_goes_on():
    old, new = released("learner"), learner()
    for learning in (old, new):
        learning.extend(X)
    assert old.n_steps == 20
    assert_close(old.model.posterior(X), new.model.posterior(X))


def test_a_profile():
    assert_close(released("profile").score("TACGTAC"), profile().score("TACGTAC"))


if __name__ == "__main__":
    objects = {"models": {path.stem: hmmc.load(path) for path in FOLDER.glob("*.json")}}
    objects |= {f"{kind} of {name}": fed(kind, name) for kind in STREAMS for name in STREAMED}
    objects |= {make.__name__: make() for make in (fit, estimator, learner, profile)}
    pickles = {name: pickle.dumps(value) for name, value in objects.items()}
    with gzip.open(FOLDER / f"{hmmc.__version__}.pickle.gz", "xb") as file:
        pickle.dump(pickles, file)
