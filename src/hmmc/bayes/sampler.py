"""The Gibbs sampler: a path given the parameters, then the parameters given the path."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from xarray import Dataset, DataTree

from hmmc._native import engine
from hmmc.arrays import Array, Floats, read_only, whole_number
from hmmc.bayes.conditionals import Events, Symbols, Vectors, draw_shares, read_shares
from hmmc.data import Sequences, read_sequences
from hmmc.emissions import Categorical, Emissions, Gaussian, Poisson
from hmmc.fitting import fit
from hmmc.fitting.source import InMemory
from hmmc.inference.alternatives import draw_paths
from hmmc.models.base import Model
from hmmc.models.hmm import HMM
from hmmc.sampling import generator
from hmmc.transitions import Moves
from hmmc.transitions.matrix import Matrix

CONDITIONALS = {Categorical: Symbols, Poisson: Events, Gaussian: Vectors}
PARTS = ("start", "transitions", "emissions")
MOST_STATES = 256
MOST_NUMBERS = 2**30  # Over all draws.


@dataclass(frozen=True, repr=False)
class Draws:
    """What `gibbs` returns.

    Attributes:
        posterior: Arrays (chain, draw, ...), under names such as "emissions.means".
        state_probs: (T, N): the share of draws in each state, in the form of the input.
        fitted: The maximum likelihood model, whose states the draws are matched to.
        log_likelihood: (chain, draw, sequence): that of each sequence under each draw.
    """

    posterior: dict[str, Floats]
    state_probs: Any
    fitted: HMM
    log_likelihood: Floats | None = None

    def model(self, chain: int, draw: int) -> HMM:
        """One draw, as a model."""
        parts = {k.removeprefix("emissions."): v[chain, draw] for k, v in self.posterior.items()}
        own: Any = self.fitted.emissions
        hidden = {name: parts.pop(name) for name in PARTS[:2]}
        moves = self.fitted._chain.moves
        assert moves is not None
        hidden["transitions"] = moves.matrix(hidden["transitions"][moves.pairs()])
        return self.fitted.replace(**hidden, emissions=own.replace(**parts))

    def to_xarray(self) -> Any:
        """An `xarray.Dataset`, which ArviZ's functions take. It needs the `bayes` extra."""
        axes = {"transitions": ("to_state",), "emissions.probs": ("symbol",)}
        variables = {}
        for name, values in self.posterior.items():
            own = ("chain", "draw", "state", *axes.get(name, ("feature", "other_feature")))
            variables[name] = own[: values.ndim], values
        chains, draws, n = self.posterior["start"].shape
        states = list(self.fitted.states or range(n))
        places = {"chain": range(chains), "draw": range(draws)}
        return Dataset(variables, {**places, "state": states, "to_state": states})

    def to_arviz(self) -> Any:
        """An `xarray.DataTree` with the groups "posterior" and "log_likelihood".

        ArviZ's `loo` takes it, and leaves out one whole sequence at a time.
        """
        if self.log_likelihood is None:
            raise ValueError("these draws were saved without their log likelihoods")
        posterior = self.to_xarray()
        places = {name: posterior[name] for name in ("chain", "draw")}
        scores = Dataset({"x": (("chain", "draw", "sequence"), self.log_likelihood)}, places)
        return DataTree.from_dict({"posterior": posterior, "log_likelihood": scores})


class Sweeps:
    def __init__(
        self,
        sequences: Sequences,
        fitted: HMM,
        priors: Mapping[str, Any],
        threads: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.sequences, self.threads, self.rng, self.n = sequences, threads, rng, fitted.n_states
        self.encoded, self.bounds = fitted._chain.encode(sequences), sequences.bounds
        whole = Sequences(sequences.table)
        whole.lengths = sequences.lengths
        self.pivot = fitted.posterior(whole, threads=threads)
        self.start = read_shares("start", priors.get("start"), fitted.start)
        self.moves = read_shares("transitions", priors.get("transitions"), fitted.transitions)
        x = InMemory(sequences, self.encoded, threads).floats(slice(None))
        self.family: Any = CONDITIONALS[type(fitted.emissions)](
            priors.get("emissions"), fitted.emissions, x, self.pivot.sum(axis=0)
        )
        self.end, self.last = fitted.end, np.ones(self.n) if fitted.end is None else fitted.end
        self.kinds = self._kinds()

    def _kinds(self) -> Array:
        """A number for each state, shared by those that the priors cannot tell apart."""
        kinds, square = np.arange(self.n), self.moves.concentration
        rows = (self.last, self.start.concentration, *self.family.prior)
        for j in range(self.n):
            for i in np.unique(kinds[:j]):
                swap = self._swap(i, j)
                lines = (m[i, swap] == m[j] for m in (square, square.T))
                if all(np.all(same) for same in (*lines, *(r[i] == r[j] for r in rows))):
                    kinds[j] = i
                    break
        return kinds

    def _swap(self, i: int, j: int) -> Array:
        order = np.arange(self.n)
        order[[i, j]] = j, i
        return order

    def after(self, model: HMM) -> tuple[HMM, Array]:
        """The next draw, and the path that it was drawn from."""
        rng, n, bounds = self.rng, self.n, self.bounds
        if self.kinds.any():
            model = self._maybe_swapped(model)
        drawn = draw_paths(model._chain, self.sequences, self.encoded, self.threads, 1, rng)[0]
        path = drawn.astype(np.int64)
        emissions = self.family.draw(model.emissions, path, rng)
        order = self._matching(path)
        path = np.argsort(order)[path]
        start = draw_shares(self.start, path[bounds[:-1]], rng)
        moves = draw_shares(self.moves, np.delete(path[:-1] * n + path[1:], bounds[1:-1] - 1), rng)
        transitions = Matrix(Moves(n, read_only(moves).ravel()))
        return model._with(start, transitions, emissions._reordered(order)), path

    def _matching(self, path: Array) -> Array:
        """The order of states, within their kinds, in which a path agrees best with the pivot."""
        shared = np.array([np.bincount(path, column, self.n) for column in self.pivot.T])
        return linear_sum_assignment(np.where(self.kinds[:, None] == self.kinds, -shared, np.inf))[
            1
        ]

    def _maybe_swapped(self, model: HMM) -> HMM:
        """A Metropolis swap of two labels, which only the priors can object to."""
        i, j = self.rng.choice(self.n, 2, replace=False)
        if self.last[i] != self.last[j]:
            return model
        other = model.reorder(self._swap(i, j))
        gain = self._log_prior(other) - self._log_prior(model)
        return other if gain > -self.rng.standard_exponential() else model

    def _log_prior(self, model: HMM) -> float:
        pairs = [(self.start, model.start), (self.moves, model.transitions)]
        if isinstance(self.family, Symbols):
            pairs.append((self.family.prior, model.emissions.parameters["probs"]))
        if any(((prior.concentration > 0) != (value > 0)).any() for prior, value in pairs):
            return -np.inf
        hidden = sum(prior.log_density(value) for prior, value in pairs[:2])
        return hidden + self.family.log_prior(model.emissions)


def gibbs(
    x: Any,
    model: HMM | Emissions,
    n_states: int | None = None,
    *,
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    warmup: int = 200,
    chains: int = 4,
    lengths: Any = None,
    groups: Any = None,
    seed: Any = None,
    rng: Any = None,
    threads: int | None = None,
) -> Draws:
    """Draws from the posterior of a model's parameters. The arguments of `fit` mean the same here.

    Args:
        model: A `Categorical`, `Poisson` or `Gaussian` template, or an `HMM` of one, whose zeros,
            `end` and names are kept.
        priors: By "start", "transitions" and "emissions". Any that is left out is weak.
        draws: How many each chain keeps, after dropping `warmup`.
        chains: Each starts from the maximum likelihood fit.
    """
    shape = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
    warmup, priors = whole_number("warmup", warmup, 0), priors or {}
    if not isinstance(priors, Mapping) or not priors.keys() <= set(PARTS):
        raise ValueError(f"priors must be a dict with any of the keys {PARTS}, not {priors!r}")
    if isinstance(model, Model) and not (
        isinstance(model, HMM) and model.normalized and model._chain.table is None
    ):
        raise TypeError(
            "gibbs takes a plain HMM: no variant, kind of Transitions or normalized=False"
        )
    family = model.emissions if isinstance(model, HMM) else model
    is_plain = getattr(family, "unknown", None) != "rare" and not getattr(
        family, "zero_inflated", 0
    )
    if type(family) not in CONDITIONALS or not is_plain:
        raise TypeError(
            "gibbs takes Poisson, Gaussian or Categorical (without rare symbols or zero_mass)"
        )
    whole_number("n_states", getattr(model, "n_states", None) or n_states, 1, MOST_STATES)
    sequences, rng = read_sequences(x, family, lengths, groups), generator(seed, rng)
    fitted = fit(sequences, model, n_states, seed=rng, threads=threads).model
    first = fitted.replace(transitions=fitted._chain.moves.square(fitted._chain.moves.weights))
    like = _values(first)
    n_sequences = len(sequences.bounds) - 1
    if shape[0] * shape[1] * (n_sequences + sum(own.size for own in like.values())) > MOST_NUMBERS:
        raise ValueError(f"the draws would hold over {MOST_NUMBERS:,} numbers: ask for fewer")
    sweeps = Sweeps(sequences, first, priors, threads, rng)
    posterior = {name: np.empty(shape + value.shape) for name, value in like.items()}
    visits, steps = np.zeros(sweeps.pivot.shape), np.arange(len(sweeps.pivot))
    scores, data = np.empty((*shape, n_sequences)), (sequences, sweeps.encoded, threads)
    for chain in range(chains):
        current = first
        for draw in range(-warmup, draws):
            current, path = sweeps.after(current)
            if draw >= 0:
                visits[steps, path] += 1
                scores[chain, draw] = current._chain.run(engine.SCORE, *data)
                for name, value in _values(current).items():
                    posterior[name][chain, draw] = value
    state_probs = sequences.indexed(visits / (chains * draws), fitted.states)
    return Draws(posterior, state_probs, fitted, scores)


def _values(model: HMM) -> dict[str, Floats]:
    own = {f"emissions.{name}": value for name, value in model.emissions.parameters.items()}
    return {"start": model.start, "transitions": model.transitions} | own
