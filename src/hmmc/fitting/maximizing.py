"""`hmmc.maximize`: maximum likelihood for any model that a function builds from parameters."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hmmc.arrays import Floats, float_array, one_of, read_only, require
from hmmc.constraints import REAL, Bounded, Constraint
from hmmc.counts import Counts
from hmmc.data.weights import read_weights
from hmmc.emissions.base import Family
from hmmc.fitting.ascent import MOST_PARAMETERS, ascend
from hmmc.fitting.batches import Batch
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.coordinates import Coordinates
from hmmc.fitting.em import EM, Source
from hmmc.fitting.fitting import read_options
from hmmc.fitting.prepared import prepare
from hmmc.fitting.progress import Progress
from hmmc.fitting.result import FitResult
from hmmc.fitting.rules import Rules, read_rules
from hmmc.fitting.source import InMemory, Observations
from hmmc.fitting.structure import Structure
from hmmc.models.base import Model

NUDGE = 1e-5  # Of a standard error: how far a parameter moves to show how the model depends on it.
TYPICAL_ROWS = 256


def maximize(
    x: Any,
    build: Callable[..., Any],
    initial: Mapping[str, Any],
    *,
    bounds: Mapping[str, Any] | None = None,
    start: str | None = None,
    labels: Any = None,
    lengths: Any = None,
    groups: Any = None,
    inputs: Any = None,
    weights: Any = None,
    max_iter: int = 1000,
    tol: float | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> FitResult:
    """Finds the parameters whose model makes the observations likeliest, near a first guess.

    Args:
        x: The observations. It and the keywords that are not listed here are as for `fit`.
        build: Takes each parameter as a keyword, and returns a model of one shape and kind. Where
            it raises `ValueError`, the parameters count as impossible.
        initial: The first guess at each parameter: a number or an array.
        bounds: `(low, high)` for any of them: numbers, arrays, or None for no bound.
        start: "stationary" replaces each model's start by its stationary distribution.

    Returns:
        A result whose `parameters`, `standard_errors()` and `covariance()` are of these parameters.
    """
    options = read_options(max_iter, tol, True, threads, bar := Progress(progress))
    one_of("start", start, (None, "stationary"))
    values, kinds = _read_parameters(initial, bounds)
    recipe = Recipe(build, kinds, start == "stationary")
    model, batch = Built(recipe, values).given, Batch(x, lengths, groups, labels, weights, inputs)
    source: Source[Built]
    if isinstance(model, Model):
        structure = Structure(model, is_stationary=recipe.is_stationary)
        observations = prepare(batch, model, None, structure, InMemory, threads).source
        rules = read_rules(structure.parts, model.emissions, None, None, observations.is_flat)
        if structure.reads_inputs:
            typical = observations.sample(TYPICAL_ROWS).sequences.move_inputs
            recipe = recipe._replace(typical=typical)
        recipe, source = recipe._replace(rules=rules), Counted(observations)
    elif hasattr(model, "log_likelihood") and hasattr(model, "_sequences"):
        source = Scored(model, batch, threads)
    else:
        raise TypeError(f"build must return a model, such as an HMM, not {model!r}")
    with closing(bar):
        run = EM(Built(recipe, values), source, options)
        if not np.isfinite(run.objective):
            raise ValueError("the model of the initial parameters cannot produce the observations")
        ascend(run)
    return FitResult(run, run.candidate)


def _read_parameters(initial: Any, bounds: Any) -> tuple[dict[str, Floats], dict[str, Constraint]]:
    if not (isinstance(initial, Mapping) and initial and all(isinstance(k, str) for k in initial)):
        raise TypeError(f"initial must be a dict from names to numbers or arrays, not {initial!r}")
    if not isinstance(bounds := {} if bounds is None else bounds, Mapping):
        raise TypeError(f"bounds must be a dict from names to (low, high), not {bounds!r}")
    values = {name: float_array(name, value, *range(33)) for name, value in initial.items()}
    if (size := sum(value.size for value in values.values())) > MOST_PARAMETERS:
        raise ValueError(f"maximize takes at most {MOST_PARAMETERS:,} parameters, not {size:,}")
    kinds = dict.fromkeys(values, REAL)
    for name, ends in bounds.items():
        if name not in values:
            raise ValueError(f"bounds names {name!r}, but the parameters are {list(values)}")
        value = values[name]
        try:
            low, high = (
                np.broadcast_to(np.asarray(far if end is None else end, np.float64), value.shape)
                for end, far in zip(ends, (-np.inf, np.inf), strict=True)
            )
        except TypeError, ValueError:
            raise ValueError(f"bounds[{name!r}] must be (low, high), not {ends!r}") from None
        is_inside = np.atleast_1d((value > low) & (value < high))
        require(
            name, np.atleast_1d(value), is_inside, f"must lie strictly within its bounds, {ends}"
        )
        kinds[name] = Bounded(low, high)
    return values, kinds


class Recipe(NamedTuple):
    build: Callable[..., Any]
    kinds: dict[str, Constraint]
    is_stationary: bool
    rules: Rules | None = None  # For a model with a hidden chain: all of its parts are free.
    typical: Any = None  # Rows of the inputs that its transitions read.


class Built:
    """The user's parameters, as `Parameters`. The model is built when it is first needed."""

    is_declared = True
    has_exact_steps = False

    def __init__(self, recipe: Recipe, values: dict[str, Floats]) -> None:
        self.recipe, self._values = recipe, values

    @cached_property
    def given(self) -> Any:
        """What `build` returns. It gets copies, which it may change."""
        values = self._values.items()
        return self.recipe.build(**{k: own.copy() if own.ndim else float(own) for k, own in values})

    @cached_property
    def candidate(self) -> Candidate:
        model, (_, _, is_stationary, rules, typical) = self.given, self.recipe
        assert rules is not None
        if typical is not None:
            part = model._transitions
            kind = part._table_kind._for_sample(typical, frozenset())
            model = model._with(None, part._with_table_kind(kind))
        return Candidate(model, rules, is_stationary)

    def model(self) -> Any:
        if not self.recipe.is_stationary:
            return self.given
        if isinstance(self.given, Model):
            return self.candidate.own
        return self.given.replace(start="stationary")

    def values(self) -> dict[str, Floats]:
        return self._values

    def constraints(self) -> dict[str, Constraint]:
        return self.recipe.kinds

    def with_values(self, values: Mapping[str, Floats]) -> Self:
        return type(self)(self.recipe, self._values | dict(values))

    def updates(self, statistics: Any, /) -> Iterable[Self]:
        return (self,)

    def log_prior(self) -> float:
        return 0.0

    def shaped(self, name: str, values: Floats) -> Any:
        return read_only(values.copy()) if values.ndim else float(values)

    @property
    def has_formula(self) -> bool:
        """Whether the model is wholly described by parts that have slopes."""
        model = self.given
        if not isinstance(model, Model) or model.end is not None:
            return False
        kind = model._transitions._table_kind
        families = [part for part, _ in model.emissions._parts(1)]
        is_plain = all(isinstance(getattr(own, "family", own), Family) for own in families)
        return is_plain and not kind._is_evaluated

    def gradient(
        self, counts: Counts | None, space: Coordinates[Self], vector: Floats, scales: Floats
    ) -> Floats | None:
        """The slopes in the model's parts, times how each coordinate moves those parts."""
        if counts is None or (slopes := self.candidate.slopes(counts)) is None:
            return None
        if not slopes.keys() >= self.candidate.constraints().keys():
            return None
        here = _flat(self.given, slopes)
        slope = np.concatenate([own.ravel() for own in slopes.values()])
        sizes, changes = np.maximum(NUDGE * scales, 1e-11 * np.abs(vector)), list[Floats]()
        sizes = (vector + sizes) - vector
        for (name, kind), count in zip(space.kinds.items(), space.sizes, strict=True):
            own = slice(len(changes), len(changes) + count)
            for moved in vector[own] + np.diag(sizes[own]):
                try:
                    model = self.with_values({name: kind.unpack(moved, space.like[name])}).given
                    changes.append(_flat(model, slopes) - here)
                except ValueError:  # The edge of what `build` accepts, or another pattern of zeros.
                    return None
        moves = np.array(changes)
        if moves[:, (here == 0) & (slope == 0)].any():  # No count says what leaving 0 would gain.
            return None
        return moves[:, np.isfinite(here)] @ slope[np.isfinite(here)] / sizes


def _flat(model: Model, names: Iterable[str]) -> Floats:
    own = {f"emissions.{name}": value for name, value in model.emissions.parameters.items()}
    values = {"start": model._start} | model._transitions._values() | own
    return np.concatenate([values[name].ravel() for name in names])


class Counted(Source[Built]):
    """For a model with a hidden chain. The observations are encoded once."""

    def __init__(self, observations: Observations) -> None:
        self.observations = observations
        self.n_steps, self.unit = observations.n_steps, observations.unit
        self.is_marginal = observations.is_marginal

    @property
    def n_observed(self) -> float:
        return self.observations.n_observed

    def count(self, candidate: Built) -> tuple[float, Counts | None]:
        if not candidate.has_formula:
            return self.score(candidate), None
        return self.observations.count(candidate.candidate)

    def score(self, candidate: Built) -> float:
        return self.observations.score(candidate.candidate)

    def log_likelihood(self, candidate: Built) -> float:
        return self.observations.log_likelihood(candidate.candidate)


class Scored(Source[Built]):
    """For any other model, by its own `log_likelihood`."""

    def __init__(self, model: Any, batch: Batch, threads: int | None) -> None:
        x, lengths, groups, labels, weights, inputs = batch
        if labels is not None:
            raise TypeError(f"labels= has no meaning for a {type(model).__name__}")
        self.x, self.keywords = (
            x,
            {"lengths": lengths, "groups": groups, "inputs": inputs, "threads": threads},
        )
        sequences = model._sequences(x, lengths, groups, inputs)
        rows = sequences.table.numbers().reshape(len(sequences.table), -1)
        seen = np.add.reduceat(~np.isnan(rows).all(axis=1), sequences.bounds[:-1], dtype=np.int64)
        own = read_weights(weights, sequences)
        self.weights = np.ones(len(seen)) if own is None else own
        self.n_steps, self.unit = float(self.weights @ seen), float(self.weights.max())

    def count(self, candidate: Built) -> tuple[float, None]:
        return self.score(candidate), None

    def score(self, candidate: Built) -> float:
        each = np.atleast_1d(candidate.model().log_likelihood(self.x, **self.keywords))
        return float(self.weights[self.weights > 0] @ each[self.weights > 0])
