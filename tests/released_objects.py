"""What a release could pickle or save, each with the answers that it gave there.

`python tests/released_objects.py NAME` writes saved/NAME.pickle.gz from the hmmc that it imports.
The files that are there stay as they are. Each is named after the commit that wrote it.
"""

import gzip
import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from saved_models import FOLDER

import hmmc

RNG = np.random.default_rng(0)
X = RNG.normal(3.0 * (np.arange(120) // 10 % 2))
DEPTH = RNG.normal(size=(120, 1))
STREAMS = {
    "filter": hmmc.OnlineFilter,
    "smoother": partial(hmmc.FixedLagSmoother, lag=2),
    "decoder": hmmc.OnlineViterbi,
    "bank": lambda model: hmmc.FilterBank(model, 1),
}
FITS = {
    "plain": {},
    "stationary": {"start": "stationary", "pseudocount": 0.5},
    "left to right": {"transitions": "left-right"},
    "durations": {"durations": 15},
    "higher order": {"order": 2},
    "mixture": {"order": 0},
    "logit": {"transitions": hmmc.LogitTransitions(), "inputs": DEPTH},
}


def answers(name, value):
    """What an object gives now. A stream or a learner is moved on by it."""
    kind, inputs = name.split()[0], DEPTH if name.endswith("covariates") else None
    if kind == "model":
        return [value.start, *value.emissions.parameters.values()]
    if kind == "fit":
        score = value.model.log_likelihood(
            X.clip(0).round() if "chain" in name else X, inputs=DEPTH if "logit" in name else None
        )
        figures = value.log_likelihood, value.n_parameters, value.aic, value.bic, value.n_iter
        return [score, *figures, value.history, len(value.summary().splitlines()) > 5]
    if kind == "selection":
        return [value.n_states, value.best.bic, list(value.scores.values())]
    if kind == "learner":
        value.extend(X[:50])
        return [value.n_steps, value.log_likelihood, *value.model.emissions.parameters.values()]
    if kind == "estimator":
        return [value.predict_proba(X[:, None]), list(value.monitor_.history)]
    if kind == "draws":
        return [value.model(0, 1).log_likelihood(X), value.state_probs]
    if kind == "path":
        return [value.states, value.log_prob, value.segments().start]
    if kind == "forecast":
        return [value.probs, value.mean, value.quantile(0.3)]
    if kind == "counts":
        return [value.start, value.transitions, value.occupancy]
    if kind == "profile":
        return [value.score("TACGTAC")]
    found = [step(value, t, inputs) for t in range(10, 20)]
    if kind == "decoder":  # Which update decides a step is not promised.
        return [np.concatenate([*found, value.finish()])[-10:]]
    return [own for own in found if own is not None]


def step(stream, t, inputs):
    row = X[t : t + 1]
    if inputs is None:
        return stream.update(row)
    is_bank = isinstance(stream, hmmc.FilterBank)
    return stream.update(row, inputs=inputs[t : t + 1] if is_bank else inputs[t])


def fed(kind, model, inputs):
    stream = kind(model)
    for t in range(10):
        step(stream, t, inputs)
    return stream


def learner(model, **options):
    learning = hmmc.StepwiseEM(model, batch_size=16, **options)
    learning.extend(X[50:])
    return learning


def makers():
    models = {path.stem: hmmc.load(path) for path in sorted(FOLDER.glob("*.json"))}
    base = models["gaussian"]
    models["lags"] = base.replace(emissions=hmmc.Regression([0, 3], [0.1, -0.1], [1, 2], lags=1))
    models["tails"] = base.replace(emissions=hmmc.VonMises([0, 3], [1, 2]))
    found = {f"model {name}": partial(models.get, name) for name in models if name != "memoryless"}
    for name in ("gaussian", "hsmm", "higher_order", "lags", "covariates"):
        inputs = DEPTH if name == "covariates" else None
        found |= {f"{k} of {name}": partial(fed, STREAMS[k], models[name], inputs) for k in STREAMS}
    for name in ("gaussian", "hsmm", "higher_order", "lags", "memoryless", "mixture", "tails"):
        found[f"learner of {name}"] = partial(learner, models[name])
    found["learner with priors"] = partial(
        learner, base, fixed=["start"], pseudocount=0.5, memory=99
    )
    found["learner unused"] = partial(hmmc.StepwiseEM, base, batch_size=16)
    fit = partial(hmmc.fit, X, hmmc.Gaussian(), 2, seed=0, restarts=1, max_iter=20)
    found |= {f"fit {name}": partial(fit, **options) for name, options in FITS.items()}
    found["fit of a t"] = partial(hmmc.fit, X, hmmc.StudentT(), 2, seed=0, restarts=1)
    found["fit of a chain"] = partial(hmmc.fit_chain, X.clip(0).round())
    found["selection"] = partial(hmmc.select_states, X, hmmc.Gaussian(), [1, 2], restarts=1)
    found["estimator"] = lambda: hmmc.estimators.GaussianHMM(2, random_state=0).fit(X[:, None])
    found["draws"] = partial(hmmc.bayes.gibbs, X, base, draws=2, warmup=1, chains=1)
    found["path"], found["forecast"] = partial(base.viterbi, X), partial(base.forecast, X, 2)
    found["counts"] = partial(base.expected_counts, X)
    found["profile"] = partial(hmmc.profile.Profile.from_alignment, ["ACGTA", "AC-TA", "AGGTA"])
    return found


def saved_text(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.json")
        return (Path(folder) / "model.json").read_bytes()


if __name__ == "__main__":
    records = {}
    for name, make in makers().items():
        try:
            value = make()
        except (TypeError, ValueError) as error:
            print(f"This release has no {name}: {error}")
            continue
        text = saved_text(value) if name.startswith("model") else None
        pickled = pickle.dumps(value)
        records[name] = pickled, text, answers(name, pickle.loads(pickled))
    with gzip.open(FOLDER / f"{sys.argv[1]}.pickle.gz", "xb") as file:
        pickle.dump(records, file)
