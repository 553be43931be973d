"""`hmmc.fit`: reads the request, and sets candidates to climb on a source."""

from collections.abc import Callable
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import one_of, real_number, whole_number
from hmmc.data import Sequences, read_sequences
from hmmc.data.inputs import refuse_unused
from hmmc.emissions import Emissions
from hmmc.emissions.base import Setting
from hmmc.fitting.batches import pieces_in
from hmmc.fitting.binding import Binding
from hmmc.fitting.candidate import Candidate, read_rules
from hmmc.fitting.climb import Climb, Pace
from hmmc.fitting.progress import Progress
from hmmc.fitting.race import Field, race
from hmmc.fitting.result import FitResult
from hmmc.fitting.source import BestPaths, InMemory, Source, read_weights
from hmmc.fitting.spread import Spread
from hmmc.fitting.starts import MOST_SEARCHED, Starts
from hmmc.fitting.structure import Structure
from hmmc.fitting.survey import Survey
from hmmc.fitting.variation import interpolated, shortened, unbounded
from hmmc.inference.labels import read_labels
from hmmc.models.base import Model

MOST_LIFTED = 7  # Fresh starts that race against the best plain HMM.
MOST_RESTARTS = 10_000
TRIAL_ROWS = 32_768  # Starts are raced on about this many rows, or on 200 a state ...
MOST_TRIAL_ROWS = 2**20  # ... up to this.
FLOOR_ROWS = 1024


def fit(
    x: Any,
    model: Model | Emissions,
    n_states: int | None = None,
    *,
    labels: Any = None,
    lengths: Any = None,
    groups: Any = None,
    inputs: Any = None,
    weights: Any = None,
    restarts: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    seed: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    fixed: Any = None,
    pseudocount: Any = None,
    transitions: Any = None,
    durations: Any = None,
    order: int | None = None,
    start: str = "free",
    order_by: str | None = None,
    method: str = "em",
    accelerate: bool = True,
) -> FitResult:
    """Learns a model's parameters from observations, by maximum likelihood.

    Args:
        x: One sequence or many, as for any method of `HMM`; so too `lengths`, `groups`, `threads`.
            Or batches of them, to hold one at a time: see `Batches`.
        model: A template such as `Gaussian()`, to fit from the data alone. Or an `HMM`, or a family
            with parameters, to start from: its zeros, state order and names are kept.
        n_states: Needed unless the model, the labels or a mask gives it.
        labels: Each step's state, laid out like `x`, or the name of a column. None is unknown.
        inputs: The covariates. For batches, the names of their columns, or each `Batch`'s own.
        weights: One for each sequence. A weight of 2 counts it twice.
        restarts: How many starts to race, from a template. By default 8, or 32 for short data.
        max_iter: The most iterations for any one start.
        tol: Stop when an iteration gains less than this, and little more is to come. By default
            1e-8 for each step of data. 0 runs all `max_iter` iterations.
        seed: For the starts. The same seed gives the same bits.
        progress: Whether to show a bar. By default a long fit does, in a terminal or a notebook.
        fixed: Parts to hold, such as `["transitions", "emissions.means"]`.
        pseudocount: Added to the count of every allowed start, move and symbol. A number, or a
            dict with any of the keys "start", "transitions" and "emissions".
        transitions: "left-right", or an (N, N) mask of the allowed moves, dense or sparse. Or a
            kind of `Transitions`: a template such as `RateTransitions()`, or one to start from.
        durations: To fit an `HSMM`: the longest stay in a table, a template such as
            `PoissonDurations()`, or durations to start from.
        order: 2 or more to fit a `HigherOrderHMM`, or 0 for a `Mixture`.
        start: "free", or "stationary" for the stationary distribution of the transitions.
        order_by: Sort the states by the "mean" or "variance" of the first feature. By default by
            mean, unless a model, labels or `transitions` give the states a meaning.
        method: "em", or "viterbi" to count along the likeliest paths only.
        accelerate: False takes textbook Baum-Welch steps.
    """
    one_of("start", start, ("free", "stationary"))
    one_of("order_by", order_by, (None, "mean", "variance"))
    one_of("method", method, ("em", "viterbi"))
    one_of("progress", progress, (None, True, False))
    bar = Progress(progress)
    tol = None if tol is None else real_number("tol", tol, np.inf)
    pace = Pace(whole_number("max_iter", max_iter, 0), tol, bool(accelerate), bar)
    if restarts is not None:
        restarts = whole_number("restarts", restarts, 1, MOST_RESTARTS)
    family = family_of(model)
    structure = Structure(model, transitions, durations, order, start == "stationary")
    is_template = family.is_template
    if restarts not in (None, 1) and not is_template:
        raise ValueError("restarts= needs a template, such as Gaussian(): a model is one start")

    pieces, survey = pieces_in(x), None
    if not (structure.reads_inputs or family.is_conditional):
        refuse_unused(inputs, False)
    if pieces is None:
        features = getattr(model, "feature_names", None)
        sequences = read_sequences(
            x, family, lengths, groups, features=features, inputs=inputs, labels=labels
        )
        labels = sequences.labels
    else:
        survey = Survey(pieces, family, groups, labels, inputs, lengths=lengths, weights=weights)
        sequences, labels = survey.digest, survey.labels
    if sequences.inputs is not None:
        family = family._for_inputs(sequences.inputs)
    n_states = _number_of_states(model, n_states) or structure.n_states
    names = model.states if isinstance(model, Model) else None
    if survey:
        n_states, names = survey.states(n_states, names, not isinstance(model, Model))
    elif labels is not None:
        labels, n_states, names = read_labels(
            labels, sequences, n_states, names, not isinstance(model, Model)
        )
    if n_states is None:
        raise TypeError("fit needs n_states=, unless a model, labels or a mask gives it")
    structure.bind(n_states, names, sequences.inputs)

    uses_labels = labels is not None or method != "em"
    binding = Binding(family, sequences, n_states, threads, uses_labels, structure)
    emissions, kind = binding.emissions, InMemory if method == "em" else BestPaths
    refuse_unused(sequences.inputs, bool(structure.reads_inputs or emissions.n_inputs))
    source: InMemory | Spread
    if survey:
        source = Spread(survey, binding, kind, n_states, names)
    else:
        encoded = binding.encode(sequences)
        weights = read_weights(weights, sequences)
        source = kind(sequences, encoded, threads, weights, labels, n_states)
        binding.check(source)
    size = min(max(TRIAL_ROWS, 200 * n_states), MOST_TRIAL_ROWS)
    if is_template:
        sample = source.sample(size)
        rows = sample.floats(slice(None))
        if sample.n_rows == source.n_rows:
            source = sample
    else:
        rows = (source.sample(size) if source.is_weighted else source).spaced_rows(FLOOR_ROWS)
    setting = Setting(floors=emissions._floors(rows, not is_template), is_flat=source.is_flat)
    rules = read_rules(structure.parts, emissions, fixed, pseudocount, setting)
    if is_template and any(name.startswith("emissions") for name in rules.fixed):
        raise ValueError(
            "fixed names emissions, but a template has no values to hold: give it some"
        )
    typical = None
    if structure.reads_inputs:
        typical = (sample if is_template else source.sample(size)).sequences.move_inputs
    origin = structure.origin(emissions, rules, typical)

    is_anonymous = is_template and labels is None and structure.is_anonymous
    with closing(bar), structure.blaming_durations():
        if is_template:
            rng = np.random.default_rng(seed)
            starts = Starts(origin, sample, rows, structure.is_ordered, rng)
            is_searched = is_anonymous and restarts != 1 and 1 < n_states <= MOST_SEARCHED
            trial = sample if labels is None else source
            challengers = starts.challengers if is_searched else None
            climb = _search(structure, starts, restarts, trial, source, pace, challengers)
            if restarts != 1 and (tame := structure.tamed(typical)) is not None:
                trial = sample.with_move_inputs(tame)
                other = _search(structure, starts, restarts, trial, source, pace, challengers)
                climb = max(climb, other, key=lambda own: own.point.objective)
        else:
            origin = structure.lifted(origin) if structure.lifts else origin
            climb = Climb(origin, source, pace).advance()
    best = climb.point.candidate
    if labels is not None:
        best = interpolated(best, lambda: source.count(climb.point.candidate)[1], pseudocount)
    return FitResult(climb, _finished(best, source, sequences, order_by, is_anonymous))  # type: ignore[arg-type]


def family_of(model: Any) -> Emissions:
    family = model.emissions if isinstance(model, Model) else model
    if not isinstance(family, Emissions):
        raise TypeError(f"fit takes an HMM, or a template such as hmmc.Gaussian(), not {model!r}")
    return family


def _number_of_states(model: Model | Emissions, n_states: Any) -> int | None:
    own = getattr(model, "n_states", None)
    if n_states is None:
        return own
    n_states = whole_number("n_states", n_states, 1, engine.MAX_STATES)
    if own not in (None, n_states):
        raise ValueError(f"n_states is {n_states}, but the model has {own} states")
    return n_states


def _search(
    structure: Structure,
    starts: Starts,
    restarts: int | None,
    trial: Source,
    source: Source,
    pace: Pace,
    challengers: Callable[[Candidate], Field] | None,
) -> Climb:
    """A plain HMM's iterations are far cheaper than a variant's, so it does most of the search."""
    field, lifted = starts.field(restarts), structure.lifted
    if not structure.lifts:
        return race(field, trial, source, pace, challengers)
    if structure.order == 0 and challengers:
        field = field.mapped(lifted)
        return race(field, trial, source, pace, lambda best: challengers(best).mapped(lifted))
    if structure.order and field.size > 1:
        winner = race(field, trial, trial, pace, challengers).point.candidate
        others = starts.field(min(field.size, MOST_LIFTED))
        field = Field(chain([winner], others.starts), others.size + 1)
    if not structure.has_unbounded_stays:
        return race(field.mapped(lifted), trial, source, pace)
    rough = race(field.mapped(lifted).mapped(shortened), trial, trial, pace)
    return Climb(unbounded(rough.point.candidate), source, pace).advance()


def _finished(
    best: Candidate, source: Source, sequences: Sequences, order_by: str | None, is_anonymous: bool
) -> Candidate:
    """The best candidate, with its states in order and its emissions complete."""
    if best.rules.learns_emissions:
        emissions = best.emissions._completed(
            sequences.table, lambda: source.count(best)[1].statistics, best.rules.setting
        )
        if emissions is not best.emissions:
            best = best.replaced(emissions, {})
    moments = best.emissions._moments() if order_by or is_anonymous else None
    if moments is None:
        if order_by:
            raise ValueError(
                f"{type(best.emissions).__name__} has no {order_by} to order states by"
            )
        return best
    return best.reordered(np.argsort(moments[order_by == "variance"], kind="stable"))
