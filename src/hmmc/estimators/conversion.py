"""From hmmlearn's objects. hmmlearn itself is never imported."""

from copy import deepcopy
from typing import Any

import numpy as np

from hmmc.estimators.base import BaseHMM
from hmmc.estimators.discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from hmmc.estimators.gaussian import GMMHMM, GaussianHMM

KINDS = {k.__name__: k for k in (CategoricalHMM, GaussianHMM, GMMHMM, MultinomialHMM, PoissonHMM)}


def from_hmmlearn(model: Any) -> BaseHMM:
    """The estimator of the same name, with copies of a fitted model's parameters and arguments.

    Where an argument has hmmlearn's default and ours differs, a later `fit` uses ours.
    """
    name = type(model).__name__
    if type(model).__module__ != "hmmlearn.hmm" or name not in KINDS:
        raise TypeError(f"from_hmmlearn takes one of hmmlearn's {', '.join(KINDS)}, not {name}")
    arguments, defaults = deepcopy(model.get_params()), {"n_iter": 10, "min_covar": 1e-3}
    if name == "GaussianHMM":
        defaults["covars_prior"] = 1e-2
    elif name == "GMMHMM" and model.covariance_type == "spherical":
        defaults["covars_prior"] = -(model.n_mix + 2) / 2
    elif name == "MultinomialHMM" and np.ndim(model.n_trials):  # Its fit kept each row's total.
        totals = np.unique(model.n_trials)
        arguments["n_trials"] = int(totals[0]) if len(totals) == 1 else None
    for key, default in defaults.items():
        if np.all(np.equal(arguments.get(key, np.nan), default)):
            del arguments[key]
    estimator = KINDS[name](**arguments)
    for stored in estimator._attributes.values():
        if stored in vars(model):
            setattr(estimator, stored.lstrip("_"), np.array(vars(model)[stored]))
    estimator.to_hmm()
    monitor, history = estimator.monitor_, list(model.monitor_.history)
    monitor.history.extend(history)
    monitor.iter = model.monitor_.iter
    monitor._is_level = len(history) > 1 and bool(abs(history[-1] - history[-2]) < model.tol)
    return estimator
