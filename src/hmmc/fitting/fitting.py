"""`hmmc.fit`: reads the request, searches or improves, and finishes."""

from contextlib import closing
from typing import Any

import numpy as np

from hmmc._native.threads import check_threads
from hmmc.arrays import one_of, real_number, whole_number
from hmmc.emissions import Emissions
from hmmc.fitting.ascent import finished
from hmmc.fitting.batches import Batch
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.em import Options
from hmmc.fitting.finishing import Finishing
from hmmc.fitting.multistart import objective_of
from hmmc.fitting.prepared import family_of, prepare
from hmmc.fitting.progress import Progress
from hmmc.fitting.request import Request
from hmmc.fitting.result import FitResult
from hmmc.fitting.rules import Rules, read_names, read_rules, require_use
from hmmc.fitting.search import Run, Search, improve, sample_size
from hmmc.fitting.source import BestPaths, InMemory, Observations
from hmmc.fitting.structure import Structure
from hmmc.sampling import generator

MOST_RESTARTS = 10_000


def fit(
    x: Any,
    model: Any,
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
    rng: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    fixed: Any = None,
    tied: Any = None,
    priors: Any = None,
    pseudocount: Any = None,
    transitions: Any = None,
    durations: Any = None,
    order: int | None = None,
    start: str | None = None,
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
        restarts: How many starts to compare. By default 8, or 32 for short data; or for a model
            only itself. Other starts keep what `fixed` holds of it.
        max_iter: The most iterations for any one start.
        tol: Stop when an iteration gains less than this, and little more is to come. By default
            1e-8 for each step of data. 0 runs all `max_iter` iterations.
        seed: For the starts. The same seed gives the same bits. `rng` is another name for it.
        progress: Whether to show a bar. By default a long fit does, in a terminal or a notebook.
        fixed: Parts or entries to hold, such as `["transitions", "emissions.means[0]"]`.
        tied: Parts that have one value for all states, such as `["emissions.variances"]`.
        priors: A dict from parts to `hmmc.bayes`' priors. The fit is then the posterior's mode.
        pseudocount: Added to the count of every allowed start, move and symbol. A number, or a
            dict with any of the keys "start", "transitions" and "emissions".
        transitions: "left-right", or an (N, N) mask of the allowed moves, dense or sparse. Or a
            kind of `Transitions`: a template such as `RateTransitions()`, or one to start from.
        durations: To fit an `HSMM`: the longest stay in a table, a template such as
            `PoissonDurations()`, or durations to start from.
        order: 2 or more to fit a `HigherOrderHMM`, or 0 for a `Mixture`.
        start: By default a fitted model lets a new sequence begin in any state. "free" is the
            textbook estimate, and "stationary" the stationary distribution of the transitions.
        order_by: Sort the states by the "mean" or "variance" of the first feature. By default by
            mean, unless a model, labels or `transitions` give the states a meaning.
        method: "em", or "viterbi" to count along the likeliest paths only.
        accelerate: False takes textbook Baum-Welch steps.
    """
    if hasattr(model, "_fit"):  # A kind of model without a hidden chain brings its own recipe.
        return model._fit(x, n_states, **_given(locals()))
    is_template = family_of(model).is_template
    options = read_options(max_iter, tol, accelerate, threads, bar := Progress(progress))
    restarts = None if restarts is None else whole_number("restarts", restarts, 1, MOST_RESTARTS)
    one_of("method", method, ("em", "viterbi"))
    one_of("start", start, (None, "free", "stationary"))
    one_of("order_by", order_by, (None, "mean", "variance"))

    structure = Structure(model, transitions, durations, order, start == "stationary")
    batch = Batch(x, lengths, groups, labels, weights, inputs)
    kind = InMemory if method == "em" else BestPaths
    source, emissions, table = prepare(batch, model, n_states, structure, kind, threads)
    fixed = read_names("fixed", fixed)
    rules = read_rules(structure.parts, emissions, fixed, pseudocount, source.is_flat)
    is_searched = is_template and not source.has_labels
    is_anonymous = is_searched and structure.is_anonymous and not emissions._tells_states_apart

    origin = _origin(structure, emissions, rules, source, is_template)
    if pseudocount is not None:
        require_use(pseudocount, rules, structure.constraints(origin), emissions)
    request = Request(structure, is_template, fixed, tied, priors)
    origin = request.restricted(origin, source, order_by)
    is_opened, search = start is None and options.accelerate, None
    if is_template or restarts not in (None, 1):
        search = Search(structure, options, restarts, generator(seed, rng), is_anonymous, is_opened)
    with closing(bar), structure.blaming_durations():
        run = _best_run(origin, source, structure, options, search, is_template)
        run = request.completed(run, is_anonymous)

    is_anonymous &= not priors
    finishing = Finishing(
        table, is_opened, is_searched, source.has_labels, order_by, is_anonymous, pseudocount
    )
    return finishing.result(run)


def read_options(
    max_iter: Any, tol: Any, accelerate: Any, threads: Any, report: Progress
) -> Options:
    if threads is not None:
        check_threads(threads)
    tol = None if tol is None else real_number("tol", tol, np.inf)
    return Options(whole_number("max_iter", max_iter, 0), tol, bool(accelerate), report)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `fit` that differ from their defaults."""
    defaults = (fit.__kwdefaults__ or {}).items()
    return {name: arguments[name] for name, own in defaults if arguments[name] is not own}


def _origin(
    structure: Structure,
    emissions: Emissions,
    rules: Rules,
    source: Observations,
    is_template: bool,
) -> Candidate:
    """The candidate that all others derive from."""
    if is_template and any(name.startswith("emissions") for name in rules.fixed):
        raise ValueError(
            "fixed names emissions, but a template has no values to hold: give it some"
        )
    if not structure.reads_inputs:
        return structure.origin(emissions, rules)
    sample = source.sample(sample_size(structure.n_states or 1))
    return structure.origin(emissions, rules, sample.sequences.move_inputs)


def _best_run(
    origin: Candidate,
    source: Observations,
    structure: Structure,
    options: Options,
    search: Search | None,
    is_template: bool,
) -> Run:
    """A model is a start of its own, beside any that a search finds."""
    runs = []
    if not is_template:
        first = structure.lifted(origin) if structure.lifts else origin
        runs.append(improve(first, source, options))
    if search:
        runs.append(search.run(origin, source, source.sample(sample_size(origin.n_states))))
    return max(map(finished, runs), key=objective_of)
