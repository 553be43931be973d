"""`hmmc.fit` for a `LinearGaussian`."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import batched, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats, one_of, real_number, whole_number
from hmmc.data import BadRowError, Sequences
from hmmc.data.inputs import Inputs, refuse_unused
from hmmc.data.weights import read_weights
from hmmc.fitting.batches import Batch, pieces_in
from hmmc.fitting.distributed import Distributed
from hmmc.fitting.em import EM, Options, Source
from hmmc.fitting.multistart import Starts, best_run
from hmmc.fitting.progress import Progress
from hmmc.fitting.result import FitResult
from hmmc.kalman.fitting import starts
from hmmc.kalman.fitting.candidate import Candidate
from hmmc.kalman.fitting.freedom import Blocks, Weights, read_freedom
from hmmc.kalman.fitting.newton import finish
from hmmc.kalman.fitting.source import InMemory, is_conditional
from hmmc.kalman.parts import MATRICES, expanded, label, note_size, settle_sizes
from hmmc.kalman.system import System, refusal
from hmmc.sampling import generator

MOST_RESTARTS = 10_000
RESTARTS = 9  # For a template that leaves out F or H.
STARTS_IN_A_HEAT = 3
EM_ITERATIONS = 20  # Before quasi-Newton steps, if there are starts to rank or weights to learn.
SAMPLE_ROWS = 4096


class Digest(NamedTuple):
    """What a fit must know of the data before its first pass."""

    sample: Floats  # The first rows, (T, D).
    has_feature_axis: bool
    features: Any
    inputs: Inputs | None
    n_sequences: int

    def joined(self, other: Digest) -> Digest:
        inputs = self.inputs and other.inputs and self.inputs.joined(other.inputs)
        return self._replace(inputs=inputs, n_sequences=self.n_sequences + other.n_sequences)


def fit_linear_gaussian(
    x: Any,
    model: Any,
    n_states: int | None,
    *,
    lengths: Any = None,
    groups: Any = None,
    inputs: Any = None,
    weights: Any = None,
    fixed: Any = None,
    restarts: int | None = None,
    max_iter: int = 1000,
    tol: float | None = None,
    seed: Any = None,
    rng: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
    accelerate: bool = True,
    start: str | None = None,
    **others: Any,
) -> FitResult:
    """The keywords are those of `hmmc.fit`. Without `accelerate`, it takes plain EM steps only."""
    if others := {name: own for name, own in others.items() if (name, own) != ("method", "em")}:
        raise TypeError(f"{next(iter(others))}= has no meaning for a LinearGaussian")
    one_of("progress", progress, (None, True, False))
    one_of("start", start, (None, "stationary"))
    model = model.replace(start=start) if start else model
    tol = None if tol is None else real_number("tol", tol, np.inf)
    options = Options(
        whole_number("max_iter", max_iter, 0), tol, bool(accelerate), bar := Progress(progress)
    )

    whole, pieces = Batch(x, lengths, groups, None, weights, inputs), pieces_in(x)
    if pieces is None:
        sequences = model._sequences(x, lengths, groups, inputs)
        digest = _digest(sequences)
    elif lengths is not None or weights is not None:
        raise ValueError("with batches, give lengths and weights in each Batch")
    else:
        step: Callable[[int, Any], Any] = partial(_digest_of_batch, model, whole)
        digest = pieces.folded(step, Digest.joined) or _no_batches()
    if restarts is None:
        restarts = 1 if model._given.keys() >= {"transitions", "emissions"} else RESTARTS
    restarts = whole_number("restarts", restarts, 1, MOST_RESTARTS)
    first, make_other = _first_candidate(model, n_states, digest, fixed)

    source: Source[Candidate]
    if pieces is None:
        source = _source(first, threads, sequences, weights)
    else:
        source = Distributed(pieces, partial(_source_of_batch, first, threads, whole))
    source.is_marginal = not is_conditional(first)
    if not source.n_observed:
        raise ValueError("every observation is missing, so there is nothing to fit")
    with closing(bar):
        run = _best_run(_candidates(first, make_other, seed, rng), restarts, source, options)
    if run.objective == -np.inf:
        raise ValueError(
            "the model that the fit starts from cannot produce these observations, or its state "
            "overflows: call its filter(x) to see where"
        )
    run.converged = run.converged and not _has_collapsed(run.candidate, digest.sample)
    return FitResult(run, _in_neutral_units(run))


def _no_batches() -> Digest:
    raise ValueError("there are no observations in any batch")


def _digest(sequences: Sequences) -> Digest:
    table = sequences.table
    sample = table.rows(slice(SAMPLE_ROWS)).numbers().reshape(-1, table.n_features)
    count = 1 if sequences.lengths is None else len(sequences.lengths)
    return Digest(sample, table.has_feature_axis, sequences.features, sequences.inputs, count)


def _read_batch(model: Any, whole: Batch, piece: Any) -> tuple[Sequences, Any] | None:
    batch = piece if isinstance(piece, Batch) else Batch(piece)
    if not len(batch.x):
        return None
    groups = whole.groups if batch.groups is None else batch.groups
    inputs = whole.inputs if batch.inputs is None else batch.inputs
    return model._sequences(batch.x, batch.lengths, groups, inputs), batch.weights


def _digest_of_batch(model: Any, whole: Batch, number: int, piece: Any) -> Digest | None:
    read = _read_batch(model, whole, piece)
    digest = read and _digest(read[0])
    return digest and digest._replace(inputs=digest.inputs and digest.inputs.digest())


def _source_of_batch(
    first: Candidate, threads: int | None, whole: Batch, number: int, piece: Any
) -> InMemory | None:
    read = _read_batch(first.origin, whole, piece)
    return read and _source(first, threads, *read)


def _source(first: Candidate, threads: int | None, sequences: Sequences, weights: Any) -> InMemory:
    refuse_unused(sequences.inputs, first.system.uses_inputs)
    try:
        rows = first.system.rows_of(sequences, first.origin.columns)
    except BadRowError as error:
        raise refusal(error, sequences) from None
    return InMemory(sequences, rows, read_weights(weights, sequences), threads)


type Variation = Callable[[int, np.random.Generator], Candidate]


def _first_candidate(
    model: Any, n_states: int | None, digest: Digest, fixed: Any
) -> tuple[Candidate, Variation]:
    """With a function that makes the other starts."""
    if n_states is not None and n_states != model.n_states:
        if model.n_states is not None:
            raise ValueError(f"n_states is {n_states}, but the model has {model.n_states}")
        model = model.replace(n_states=n_states)
    if (
        model.feature_names is None
        and digest.features is not None
        and len(digest.features) == (model.n_features or len(digest.features))
    ):
        model = model.replace(feature_names=digest.features)
    absent = [name for name in MATRICES if name not in model._given]
    reads_inputs = any(
        callable(part) or name.endswith("inputs") for name, part in model._given.items()
    )
    n_inputs = 0
    if digest.inputs is not None and absent and not reads_inputs:
        absent += ["state_inputs", "observation_inputs"]
        columns, n_inputs = digest.inputs.bound(model.columns)
        model = model.replace(columns=columns)
    elif digest.inputs is not None and model.columns is None and digest.inputs.labels:
        model = model.replace(columns=digest.inputs.labels)

    guess: Callable[..., dict[str, Floats]] | None = None
    if absent:
        system, guess = _guessed_system(model, absent, n_inputs, digest)
    else:
        system = model._system_for(digest.inputs)
    kinds = read_freedom(system.arrays, model.structure or {}, fixed)
    if held := [name for name in absent if name not in kinds and name in MATRICES]:
        raise ValueError(f"{label(held[0])} is fixed, but the model gives it no value")
    if digest.n_sequences <= system.n:  # Too few first steps to have a spread.
        kinds.pop("start_covariance", None)
    core = [kinds.get(name) for name in ("transitions", "process_noise", "emissions")]
    if all(isinstance(kind, Weights | Blocks) and kind.free.all() for kind in core):
        kinds["transitions"] = Weights(np.ones((system.n, system.n), bool), system.n**2)
    if "emissions" in absent and not digest.has_feature_axis:
        model = model.replace(emissions=system.arrays["emissions"][0])
    first = Candidate(system, kinds, model)

    def make_other(attempt: int, rng: np.random.Generator) -> Candidate:
        if guess is None or not {"transitions", "emissions"} & set(absent):
            return starts.varied(first, rng)
        return first.with_arrays(guess(attempt, rng))

    return first, make_other


def _guessed_system(
    model: Any, absent: list[str], n_inputs: int, digest: Digest
) -> tuple[System, Callable[..., dict[str, Floats]]]:
    found = model._sizes_for(digest.inputs)
    note_size(found, "D", digest.sample.shape[1], "x")
    if n_inputs:
        note_size(found, "P", n_inputs, "inputs")
    settle_sizes(model._given, found, False)
    if "N" not in found:
        raise TypeError("fit needs n_states=, unless the model gives it")
    sizes = {axis: size for axis, (size, _) in found.items()}
    if sizes["D"] != digest.sample.shape[1]:
        raise ValueError(
            f"x has {digest.sample.shape[1]} feature(s), but {found['D'][1]} has {sizes['D']}"
        )
    known = {
        name: expanded(name, part, sizes)
        for name, part in model._given.items()
        if not callable(part)
    }
    functions = {name: part for name, part in model._given.items() if callable(part)}
    guess = partial(starts.guess, starts.filled(digest.sample), known, absent, sizes)
    return System(
        sizes, known | guess(0, None), functions, model._start_kind == "stationary"
    ), guess


def _candidates(
    first: Candidate, make_other: Variation, seed: Any, rng: Any
) -> Iterator[Candidate]:
    yield first
    rng = generator(seed, rng)
    for attempt in range(1, MOST_RESTARTS):
        yield make_other(attempt, rng)


def _best_run(
    candidates: Iterator[Candidate], count: int, source: Source[Candidate], options: Options
) -> EM[Candidate]:
    """EM picks the best of each few starts, and each of those is taken to its maximum."""
    sizes = map(len, batched(range(count), STARTS_IN_A_HEAT, strict=False))
    heats = (list(islice(candidates, size)) for size in sizes)
    return max((_finished(heat, source, options) for heat in heats), key=attrgetter("objective"))


def _finished(heat: list[Candidate], source: Source[Candidate], options: Options) -> EM[Candidate]:
    brief = options._replace(max_iter=min(options.max_iter // 2, EM_ITERATIONS))
    if len(heat) > 1:
        run = best_run(Starts(iter(heat), len(heat)), source, brief)
        run.options = options
        if run.point.statistics is None:
            run.point = run.point._replace(statistics=source.count(run.candidate)[1])
    else:
        run = EM(heat[0], source, options)
        if any(isinstance(kind, Weights) for kind in heat[0].kinds.values()):
            run.advance(brief.max_iter)
    if run.objective > -np.inf and options.accelerate:
        finish(run)
    elif run.objective > -np.inf:
        run.advance()
    return run


def _has_collapsed(best: Candidate, sample: Floats) -> bool:
    """Whether some value is predicted to its last digit, where the likelihood has no maximum."""
    if best.system.functions or "observation_noise" not in best.kinds:
        return False
    emissions, noise = best.arrays["emissions"], best.arrays["observation_noise"].diagonal()
    variances = noise + np.vecdot(emissions @ best.arrays["process_noise"], emissions)
    sizes = np.fmax.reduce(np.abs(sample, dtype=np.float64), axis=0, initial=1e-100)
    return bool(((noise > 0) & (variances < (1e-16 * sizes) ** 2)).any())


def _in_neutral_units(run: EM[Candidate]) -> Candidate:
    """Where the state's units are arbitrary, takes those in which its diffuse terms add up to 0."""
    best, source = run.candidate, run.source
    kind = best.kinds.get("transitions")
    is_arbitrary = isinstance(kind, Weights) and kind.n_redundant
    if source.is_marginal or not is_arbitrary or not run.history:
        return best
    if (
        "state_inputs" in best.arrays
        and not best.kinds.get("state_inputs", Weights(np.zeros(1, bool))).free.all()
    ):
        return best

    def in_units(factor: float) -> Candidate:
        powers = {"process_noise": 2, "emissions": -1, "state_inputs": 1}
        return best.with_arrays(
            {
                name: own * factor ** powers[name]
                for name, own in best.arrays.items()
                if name in powers
            }
        )

    now, doubled = (source.log_likelihood(own) for own in (best, in_units(2)))
    return (
        in_units(2 ** ((run.objective - now) / (doubled - now)))
        if doubled > now + 1e-3 * source.unit
        else best
    )
