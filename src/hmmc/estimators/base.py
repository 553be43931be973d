"""What the five estimators share: mutable attributes in front of an immutable `HMM`."""

import logging
from collections.abc import Mapping
from copy import copy, deepcopy
from itertools import pairwise
from math import log
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from hmmc._native.engine import MAX_DENSE_STATES
from hmmc.arrays import Array, Floats, object_array, one_of, require_shape, whole_number
from hmmc.data import Sequences, Table
from hmmc.data.table import as_rows
from hmmc.emissions import Emissions, LogScores
from hmmc.estimators.arguments import (
    distributions,
    generator_of,
    sequences_of,
    share_priors,
    stacked_if_rows,
    without_poles,
)
from hmmc.estimators.hooks import SCORER, UNUSED, refusal, refuse_hooks
from hmmc.estimators.monitor import ConvergenceMonitor
from hmmc.estimators.training import Priors, Training, opened_model
from hmmc.fitting import fit
from hmmc.fitting.conjugate import Shares
from hmmc.fitting.em import Options
from hmmc.fitting.rules import PREFIX
from hmmc.models.hmm import HMM

# Each estimator's latest model, and the bytes that it was built from. Comparing those takes a
# microsecond and sees edits in place. It is kept here so that predicting changes no estimator.
_BUILT: WeakKeyDictionary[BaseHMM, tuple[list[Any], HMM]] = WeakKeyDictionary()

CHAIN = {"s": "startprob_", "t": "transmat_"}
OVERWRITTEN = "%s was set, but fit has initialised it afresh, since init_params has %r"


class BaseHMM(BaseEstimator):  # type: ignore[misc]
    """`X` is an array (T, D), cut into sequences by `lengths`, or a list of such arrays.

    Args:
        n_components: The number of states.
        startprob_prior: Dirichlet concentrations, a number or (N,). 1 is flat.
        transmat_prior: The same for each row of `transmat_`, a number or (N, N).
        algorithm: How `decode` and `predict` work: "viterbi", or "map" for each step's likeliest.
        random_state: A seed, a `RandomState` or a `Generator`.
        n_iter: The most iterations for any one start.
        tol: Stop when an iteration gains less, and little more is to come. 0 or less never stops.
        verbose: Whether to print each iteration of the winning start.
        params: The first letters of the attributes that `fit` learns.
        init_params: Those that `fit` initialises even if they are set.
        implementation: "log" or "scaling". Both give the same, exact, results.
    """

    _attributes: ClassVar[Mapping[str, str]]  # Where each letter's parameter is stored.
    _location: ClassVar[str] = "e"  # The letter whose parameter tells the states apart.
    _n_features: int | None = None
    _counts_symbols: ClassVar[bool] = False  # Whether `n_features` must agree with the parameters.
    _monitor: Any = None
    # By attribute: what the user had set before the latest fit, or None, and what that fit left.
    _origins: Mapping[str, tuple[Any, Array]] | None = None
    n_components: int
    startprob_prior: Any
    transmat_prior: Any
    algorithm: str
    random_state: Any
    n_iter: int
    tol: float
    verbose: bool
    params: str
    init_params: str
    implementation: str
    startprob_: Floats
    transmat_: Floats

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Stores a constructor's `locals()`."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _template(self, table: Table) -> Emissions:
        """A template, or a family of one state, for this data."""
        raise NotImplementedError

    def _part(self, letter: str) -> str:
        """The family's name for an emission parameter."""
        raise NotImplementedError

    def _family(self, values: Mapping[str, Any]) -> Emissions:
        """From the emissions' attributes, by letter. Errors name the attribute."""
        raise NotImplementedError

    def _values(self, family: Any) -> dict[str, Floats]:
        """The inverse of `_family`."""
        letters = (letter for letter in self._attributes if letter not in CHAIN)
        return {letter: getattr(family, self._part(letter)) for letter in letters}

    def _priors(self, family: Any, shares: dict[str, Shares]) -> Priors:
        """Adds the emissions' priors to those of the chain."""
        return Priors(shares)

    def _floored(self, family: Any, table: Table) -> Emissions:
        """The family, with any limit that the arguments put on a fit to this data."""
        return family

    def _options(self) -> tuple[Any, ...]:
        """The arguments that `_family` reads."""
        return ()

    def _finish(self, table: Table) -> None:
        """Keeps whatever else a successful fit has learned."""

    def _n_emission_parameters(self, family: Any) -> int:
        raise NotImplementedError

    @property
    def n_features(self) -> int | None:
        """The number of features or symbols: as the parameters have it, or else as it was set."""
        values = vars(self).get(self._attributes[self._location])
        is_set = values is None or (self._counts_symbols and self._n_features is not None)
        return self._n_features if is_set else np.shape(values)[-1]  # type: ignore[arg-type]

    @n_features.setter
    def n_features(self, value: int | None) -> None:
        self._n_features = value

    def _require_rows(self, name: str, array: Array, *middle: int) -> None:
        width = self._n_features if self._counts_symbols else None
        shape = (self.n_components, *middle, width or array.shape[-1])
        require_shape(name, array, shape, "to match n_components and n_features")

    @property
    def monitor_(self) -> Any:
        """The `ConvergenceMonitor` of the latest fit."""
        if self._monitor is None:
            self._monitor = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        return self._monitor

    @monitor_.setter
    def monitor_(self, monitor: Any) -> None:
        self._monitor = monitor

    def __sklearn_is_fitted__(self) -> bool:
        return vars(self).keys() >= set(self._attributes.values())

    def __sklearn_clone__(self) -> Self:
        """Unfitted, but with the attributes that were set for `fit` to start from."""
        new: Self = super().__sklearn_clone__()
        for letter, name in self._attributes.items():
            if letter not in self.init_params and (value := self._as_set(name)) is not None:
                setattr(new, name, deepcopy(value))
        return new

    def _as_set(self, name: str) -> Any:
        """An attribute as the user last set it, whatever fits have made of it; or None."""
        value = vars(self).get(name)
        if self._origins is None:
            return None if "n_features_in_" in vars(self) else value
        before, fitted = self._origins[name]
        return before if np.array_equal(np.asarray(value), fitted) else value

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    def to_hmm(self) -> HMM:
        """The present parameters as an `hmmc.HMM`, for filtering, forecasts, saving and so on."""
        if self._has_own_scorer():
            raise refusal(self, SCORER, "an hmmc.HMM cannot take over")
        return self._built()

    def _built(self) -> HMM:
        names = self.__dict__.get("feature_names_in_")
        features = None if names is None else list(names)
        key: list[Any] = [self.n_components, self._n_features, features, *self._options()]
        for name in self._attributes.values():
            array = self._stored(name)
            content = array.tolist() if array.dtype.hasobject else array.tobytes()
            key += array.shape, array.dtype, content
        built = _BUILT.get(self)
        if built is None or built[0] != key or not UNUSED.isdisjoint(self.__dict__):
            refuse_hooks(self)
            values = {letter: self._stored(name) for letter, name in self._attributes.items()}
            model = HMM(*self._chain(values), self._family(values), feature_names=features)
            built = _BUILT[self] = key, model
        return built[1]

    def _compute_log_likelihood(self, X: Any) -> Floats:
        """(T, N): each row's log density in each state. Inference honours an override."""
        return self._built().emissions.log_density(X)

    def _has_own_scorer(self) -> bool:
        return getattr(self._compute_log_likelihood, "__func__", None) is not _SCORER

    def _stored(self, name: str) -> Array:
        try:
            return np.asarray(self.__dict__[name])
        except KeyError:
            message = f"this {type(self).__name__} has no {name.lstrip('_')}: call fit, or set it"
            raise NotFittedError(message) from None

    def _chain(self, values: Mapping[str, Any]) -> tuple[Floats, Floats]:
        n = whole_number("n_components", self.n_components, 1)
        start = distributions("startprob_", values["s"], 1)
        transitions = distributions("transmat_", values["t"], 2)
        require_shape("startprob_", start, (n,), "to match n_components")
        require_shape("transmat_", transitions, (n, n), "to match n_components")
        return start, transitions

    def _sequences(self, X: Any, lengths: Any, y: Any = None) -> Sequences:
        if type(X) is np.ndarray and X.dtype.kind != "V":
            return sequences_of(X, lengths, y)
        X = stacked_if_rows(X, y if lengths is None else lengths, self._width(self.n_features))
        names = self.__dict__.get("feature_names_in_")
        return sequences_of(X, lengths, y, None if names is None else tuple(names))

    def _width(self, n_features: int | None) -> int | None:
        """The columns of `X`, if they are known."""
        return n_features

    def _read(self, X: Any, lengths: Any, y: Any = None) -> tuple[HMM, Sequences]:
        if not self._has_own_scorer():
            return self._built(), self._sequences(X, lengths, y)
        refuse_hooks(self)
        chain = self._chain({letter: self._stored(name) for letter, name in CHAIN.items()})
        sequences = copy(self._sequences(X, lengths, y))
        rows = sequences.table.numbers().reshape(len(sequences.table), -1)
        each = [self._compute_log_likelihood(rows[a:b]) for a, b in pairwise(sequences.bounds)]
        scores = np.concatenate(each)
        require_shape(f"{SCORER}(X)", scores, (len(rows), self.n_components), "for rows by states")
        if np.isnan(scores).any():
            raise ValueError(f"{SCORER} gave NaN for row {np.isnan(scores).any(axis=1).argmax()}")
        sequences.table = Table(scores)
        return HMM(*chain, LogScores()), sequences

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learns the parameters in `params`. If it fails, the estimator is unchanged.

        The second argument is `lengths`, by position or by name. It is called `y` so that a
        `Pipeline` can pass either, and it is ignored for a list of sequences.
        """
        refuse_hooks(self)
        if self._has_own_scorer():
            raise refusal(self, SCORER, "fit cannot learn through")
        options, rng = self._fit_options(), generator_of(self.random_state)
        sequences = self._training_data(X, lengths, y)
        table = sequences.table
        if not table.has_feature_axis:
            table = sequences.table = Table(table.column(0)[:, None], table.is_text)
        given = {
            letter: self._stored(name)
            for letter, name in self._attributes.items()
            if letter not in self.init_params and name in vars(self)
        }
        model = self._first_model(sequences, given, rng)
        parts = dict(zip(CHAIN, ("start", "transitions"), strict=True))
        parts |= {k: PREFIX + self._part(k) for k in self._attributes if k not in CHAIN}
        fixed = [part for letter, part in parts.items() if letter not in self.params]
        shares = share_priors(self, "start", "startprob_prior", model.start)
        shares |= share_priors(self, "transitions", "transmat_prior", model.transitions)
        priors = self._priors(model.emissions, shares)
        started = {parts[k] for k in given}
        if self._location in given:
            run = Training(sequences, model, started, fixed, priors).from_given(options)
        elif (bounded := without_poles(priors)) is priors:
            run = Training(sequences, model, started, fixed, priors).from_data(options, rng)
        else:
            found = Training(sequences, model, started, fixed, bounded).from_data(options, rng)
            model = found.candidate.model()
            run = Training(sequences, model, started, fixed, priors).from_given(options)

        monitor = self._monitor
        if monitor is None or type(monitor) is ConvergenceMonitor:
            monitor = ConvergenceMonitor(self.tol, self.n_iter, self.verbose)
        monitor._reset()
        for objective in [run.first_objective, *run.history][:-1]:
            monitor.report(objective)
        while not run.is_done and not (monitor.iter and monitor.converged):
            monitor.report(run.objective)
            run.advance(1)
        monitor._is_level = bool(run.converged)

        model = opened_model(run) if run.accelerates and run.history else run.candidate.model()
        moments = None if given or self._has_array_priors() else model.emissions._moments()
        if moments is not None:
            model = model.reorder(np.argsort(moments[0], kind="stable"))
        values = {"s": model.start, "t": model.transitions} | self._values(model.emissions)
        origins = {}
        for letter, name in self._attributes.items():
            before = deepcopy(self._as_set(name))
            if before is not None and letter not in given:
                logging.getLogger(__name__).warning(OVERWRITTEN, name.lstrip("_"), letter)
            origins[name] = before if letter in given else None, np.array(values[letter])
            setattr(self, name, np.array(values[letter]))
        self._origins = origins
        self._monitor, self.n_features_in_ = monitor, table.n_features
        self.__dict__.pop("feature_names_in_", None)
        if sequences.features:
            self.feature_names_in_ = object_array(sequences.features)
        self._finish(table)
        return self

    def _training_data(self, X: Any, lengths: Any, y: Any) -> Sequences:
        """Parameters that the fit starts from keep their columns. Others are learned afresh."""
        located = self._attributes[self._location] in vars(self)
        if located and self._location not in self.init_params:
            return self._sequences(X, lengths, y)
        width = self._width(None if located else self._n_features)
        sequences = sequences_of(
            stacked_if_rows(X, y if lengths is None else lengths, width), lengths, y
        )
        if width is not None:
            sequences.table.require_features(width)
        return sequences

    def _has_array_priors(self) -> bool:
        """Whether the priors may tell the states apart."""
        ends = "_prior", "_weight"
        return any(np.ndim(value) for name, value in vars(self).items() if name.endswith(ends))

    def _fit_options(self) -> Options:
        """Checks the arguments that steer a fit."""
        whole_number("n_components", self.n_components, 1, MAX_DENSE_STATES)
        one_of("implementation", self.implementation, ("log", "scaling"))
        one_of("algorithm", self.algorithm, ("viterbi", "map"))
        if not set(self.params) <= self._attributes.keys():
            letters = "".join(self._attributes)
            raise ValueError(f"params must be some of the letters {letters!r}, not {self.params!r}")
        if not isinstance(self.tol, int | float | np.number) or np.isnan(self.tol):
            raise TypeError(f"tol must be a number, not {self.tol!r}")
        return Options(whole_number("n_iter", self.n_iter, 0), max(float(self.tol), 0.0), True)

    def _first_model(
        self, sequences: Sequences, given: dict[str, Array], rng: np.random.Generator
    ) -> HMM:
        """What is not given is even, or else the same in every state."""
        n = self.n_components
        values = {"s": np.full(n, 1 / n), "t": np.full((n, n), 1 / n)} | given
        template = self._floored(self._template(sequences.table), sequences.table)
        if len(values) < len(self._attributes):
            pooled = fit(sequences, template, 1, max_iter=0, restarts=1, seed=rng).model.emissions
            values = self._values(pooled._reordered(np.zeros(n, np.int64))) | values
        return HMM(*self._chain(values), self._floored(self._family(values), sequences.table))

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """The log likelihood, summed over sequences. The second argument is as for `fit`."""
        model, sequences = self._read(X, lengths, y)
        return _total(model.log_likelihood(sequences))

    def score_samples(self, X: Any, lengths: Any = None) -> tuple[float, Any]:
        """The results of `score` and `predict_proba`."""
        model, sequences = self._read(X, lengths)
        return _total(model.log_likelihood(sequences)), model.posterior(sequences)

    def predict_proba(self, X: Any, lengths: Any = None) -> Any:
        """(T, N): the probability of each state at each step, given its whole sequence."""
        model, sequences = self._read(X, lengths)
        return model.posterior(sequences)

    def decode(
        self, X: Any, lengths: Any = None, algorithm: str | None = None
    ) -> tuple[float, Any]:
        """The joint log probability of a path and the observations, and that path."""
        algorithm = algorithm or self.algorithm
        one_of("algorithm", algorithm, ("viterbi", "map"))
        model, sequences = self._read(X, lengths)
        path = (model.viterbi if algorithm == "viterbi" else model.posterior_decode)(sequences)
        return _total(path.log_prob), sequences.per_step(path._states.astype(np.int64))

    def predict(self, X: Any, lengths: Any = None) -> Any:
        """(T,): the path of `decode`."""
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Draws observations (T, D) and states (T,). `currstate` is the first state, if given."""
        model, length = self._sampled(), whole_number("n_samples", n_samples, 1)
        if currstate is not None:
            first = whole_number("currstate", currstate, 0, model.n_states - 1)
            model = model.replace(start=np.eye(1, model.n_states, first)[0])
        rng = generator_of(self.random_state if random_state is None else random_state)
        observations, states = model.sample(length, seed=rng)
        return observations.reshape(length, -1), states.astype(np.int64)

    def _sampled(self) -> HMM:
        return self._built()

    def get_stationary_distribution(self) -> Floats:
        """The long-run share of each state. Where that depends on the start, from `startprob_`."""
        transitions = distributions("transmat_", self._stored("transmat_"), 2)
        even = np.full(len(transitions), 1 / len(transitions))
        start = distributions("startprob_", vars(self).get("startprob_", even), 1)
        return HMM(start, transitions, LogScores()).stationary()

    def _n_parameters(self) -> int:
        model = self._built()
        return model.n_states**2 - 1 + self._n_emission_parameters(model.emissions)

    def aic(self, X: Any, lengths: Any = None) -> float:
        """Akaike's information criterion. Lower is better. Held parameters count too."""
        return 2 * self._n_parameters() - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Any, lengths: Any = None) -> float:
        """The Bayesian information criterion. Lower is better. Held parameters count too."""
        sequences = self._sequences(X, lengths)
        log_likelihood = self.score(sequences)
        n_observed = np.count_nonzero(~np.isnan(as_rows((sequences.table.numbers(), None))).all(1))
        return log(n_observed or 1) * self._n_parameters() - 2 * log_likelihood


_SCORER = BaseHMM._compute_log_likelihood


def _total(log_probs: Floats | float) -> float:
    return log_probs if isinstance(log_probs, float) else float(np.add.reduce(log_probs))
