"""`hmmc.fit`: reads the request, and sets candidates to climb on a source."""

from contextlib import closing
from typing import Any

import numpy as np

from hmmc._native import engine
from hmmc.arrays import Floats, one_of, real_number, whole_number
from hmmc.data import Sequences, read_sequences
from hmmc.data.inputs import read_inputs, refuse_unused
from hmmc.emissions import Emissions
from hmmc.emissions.base import Setting
from hmmc.fitting.batches import pieces_in
from hmmc.fitting.binding import Binding
from hmmc.fitting.candidate import Candidate, read_rules
from hmmc.fitting.climb import Climb, Pace
from hmmc.fitting.driven import LOGIT_PARTS, DrivenCandidate, bound_logit
from hmmc.fitting.equilibrium import require_equilibrium
from hmmc.fitting.labels import read_labels, split_labels
from hmmc.fitting.markov import Frame, MarkovCandidate
from hmmc.fitting.progress import Progress
from hmmc.fitting.result import FitResult
from hmmc.fitting.source import BestPaths, InMemory, Source, read_weights
from hmmc.fitting.spread import Spread
from hmmc.fitting.starts import MOST_SEARCHED, Starts
from hmmc.fitting.structure import even_chain, restricted, size_of_mask
from hmmc.fitting.survey import Survey
from hmmc.fitting.variants import candidate_of
from hmmc.fitting.variation import Variation, interpolated, require_fixed_weights
from hmmc.inference.logit_sums import Units
from hmmc.models.base import Model
from hmmc.models.hmm import HMM
from hmmc.models.variant import Variant
from hmmc.transitions import Moves
from hmmc.transitions.logit import LogitTransitions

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
        transitions: "left-right", or an (N, N) mask of the allowed moves, dense or sparse.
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
    logit, transitions = _split_logit(model, transitions)
    variation = Variation(model, durations, order, transitions, start)
    is_template = family.is_template
    if restarts not in (None, 1) and not is_template:
        raise ValueError("restarts= needs a template, such as Gaussian(): a model is one start")

    pieces, survey = pieces_in(x), None
    if logit or family.is_conditional:
        if logit and variation.lifts:
            raise ValueError("LogitTransitions cannot be combined with durations= or order=")
        if logit and start != "free":
            raise ValueError("LogitTransitions vary, so they have no stationary start")
        if logit and not logit.is_template and n_states is None:
            n_states = len(logit.intercepts)
    else:
        refuse_unused(inputs, False)
    if pieces is None:
        x, labels = split_labels(x, labels)
        sequences = read_sequences(x, family, lengths, groups)
        if inputs is not None:
            sequences.inputs = read_inputs(inputs, len(sequences.table), sequences)
    else:
        survey = Survey(pieces, family, groups, labels, inputs, lengths=lengths, weights=weights)
        sequences, labels = survey.digest, survey.labels
    if sequences.inputs is not None:
        family = family._for_inputs(sequences.inputs)
    n_states = _number_of_states(model, n_states, transitions)
    names = model.states if isinstance(model, Model) else None
    if survey:
        n_states, names = survey.states(n_states, names, not isinstance(model, Model))
    elif labels is not None:
        labels, n_states, names = read_labels(
            labels, sequences, n_states, names, not isinstance(model, Model)
        )
    if n_states is None:
        raise TypeError("fit needs n_states=, unless a model, labels or a mask gives it")
    logit = logit and bound_logit(logit, n_states, sequences.inputs)
    if not isinstance(model, Variant):
        first, moves, frame = _hidden_chain(model, n_states, variation.mask(transitions))
        frame = Frame(names, frame.end, frame.normalized, variation.is_stationary)
        if frame.is_stationary:
            require_equilibrium(moves)

    uses_labels = labels is not None or method != "em"
    binding = Binding(family, sequences, model, n_states, threads, uses_labels, logit)
    emissions, kind = binding.emissions, InMemory if method == "em" else BestPaths
    refuse_unused(sequences.inputs, bool(logit or emissions.n_inputs))
    source: InMemory | Spread
    if survey:
        source = Spread(survey, binding, kind, n_states, names)
    else:
        encoded, is_flat = binding.encode(sequences)
        weights = read_weights(weights, sequences)
        source = kind(sequences, encoded, threads, weights, labels, n_states)
        source.is_flat = is_flat
        binding.check(source)
    size = min(max(TRIAL_ROWS, 200 * n_states), MOST_TRIAL_ROWS)
    if is_template:
        sample = source.sample(size)
        rows = sample.floats(slice(None))
        if sample.n_rows == source.n_rows:
            source = sample
    else:
        rows = (source.sample(size) if source.is_weighted else source).spaced_rows(FLOOR_ROWS)
    drivers, rows = rows[:, : binding.n_drivers], rows[:, binding.n_drivers :]
    setting = Setting(floors=emissions._floors(rows, not is_template), is_flat=source.is_flat)
    rules = read_rules(
        variation.parts + LOGIT_PARTS * bool(logit), emissions, fixed, pseudocount, setting
    )
    _check_request(model, rules.fixed, is_template, variation.is_stationary)
    origin: Candidate
    if isinstance(model, Variant):
        origin = candidate_of(model, rules, variation.is_stationary)
    else:
        origin = MarkovCandidate(first, moves, emissions, frame, rules)
        if logit:
            is_centred = LOGIT_PARTS[0] not in rules.fixed
            units = Units.of(drivers, source.extremes(logit.n_inputs), is_centred)
            origin = DrivenCandidate(first, logit, emissions, frame, rules, units)

    is_anonymous = is_template and labels is None and transitions is None
    is_anonymous &= not (logit and (logit.intercepts.any() or logit.coefficients.any()))
    is_anonymous &= not variation.tells_states_apart
    with closing(bar), variation.blaming_durations():
        if is_template:
            rng = np.random.default_rng(seed)
            starts = Starts(origin, sample, rows, transitions is not None, rng)
            is_searched = is_anonymous and restarts != 1 and 1 < n_states <= MOST_SEARCHED
            trial = sample if labels is None else source
            challengers = starts.challengers if is_searched else None
            climb = variation.race(starts, restarts, trial, source, pace, challengers)
            if (
                isinstance(origin, DrivenCandidate)
                and restarts != 1
                and (tame := origin.tamed(sample))
            ):
                other = variation.race(starts, restarts, tame, source, pace, challengers)
                climb = max(climb, other, key=lambda own: own.point.objective)
        else:
            origin = variation.lifted(origin) if variation.lifts else origin
            climb = Climb(origin, source, pace).advance()
    best = climb.point.candidate
    if labels is not None:
        best = interpolated(best, source, pseudocount)
    return FitResult(climb, _finished(best, source, sequences, order_by, is_anonymous))  # type: ignore[arg-type]


def family_of(model: Any) -> Emissions:
    family = model.emissions if isinstance(model, Model) else model
    if not isinstance(family, Emissions):
        raise TypeError(f"fit takes an HMM, or a template such as hmmc.Gaussian(), not {model!r}")
    return family


def _split_logit(model: Any, transitions: Any) -> tuple[Any, Any]:
    """The `LogitTransitions` to fit or None, and the mask or None."""
    own = model._logit if isinstance(model, HMM) else None
    if own and transitions is not None:
        raise ValueError("this model has its own LogitTransitions: leave out transitions=")
    if not isinstance(transitions, LogitTransitions):
        return own, transitions
    if isinstance(model, Model):
        raise ValueError("give the model its LogitTransitions by replace(), or fit its emissions")
    return transitions, None


def _number_of_states(model: Model | Emissions, n_states: Any, transitions: Any) -> int | None:
    own = getattr(model, "n_states", None)
    if n_states is None:
        return own or size_of_mask(transitions)
    n_states = whole_number("n_states", n_states, 1, engine.MAX_STATES)
    if own not in (None, n_states):
        raise ValueError(f"n_states is {n_states}, but the model has {own} states")
    return n_states


def _hidden_chain(
    model: Model | Emissions, n_states: int, transitions: Any
) -> tuple[Floats, Moves, Frame]:
    if not isinstance(model, HMM):
        return *even_chain(transitions, n_states), Frame()
    chain = model.start, model._moves
    if transitions is not None:
        chain = restricted(*chain, transitions)
    return *chain, Frame(model.states, model.end, model.normalized)


def _check_request(
    model: Any, fixed: frozenset[str], is_template: bool, is_stationary: bool
) -> None:
    if is_template and any(name.startswith("emissions") for name in fixed):
        raise ValueError(
            "fixed names emissions, but a template has no values to hold: give it some"
        )
    require_fixed_weights(model, fixed)
    if is_stationary and "start" in fixed:
        raise ValueError('start="stationary" follows from the transitions, so it cannot be fixed')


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
