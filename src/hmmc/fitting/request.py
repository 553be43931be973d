"""Reads what `fit` was told of entries, ties and priors, against the model that it will fit."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from hmmc.arrays import Array, Floats, spread_to
from hmmc.constraints import Constraint, Positive
from hmmc.display.labels import axis_names, families_of
from hmmc.emissions import Categorical, Gaussian, Multinomial, Poisson
from hmmc.fitting.ascent import finished, require_few
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.conjugate import GaussianPrior
from hmmc.fitting.em import EM
from hmmc.fitting.finishing import counts_of
from hmmc.fitting.floors import reordered
from hmmc.fitting.priors import (
    TINY,
    Dirichlet,
    GammaPrior,
    NormalInverseWishart,
    counted_once,
    of_kind,
    prior_kind,
    read_density,
    read_normals,
    read_rates,
)
from hmmc.fitting.restrictions import Path, Restriction
from hmmc.fitting.rules import PREFIX, parts_named, read_names
from hmmc.fitting.source import Observations
from hmmc.fitting.structure import Structure

MOST_MATCHED = 12  # States whose order is matched to the priors.


class Request:
    """A prior's defaults are scaled by a fit without it, so priors come in after the search."""

    def __init__(
        self, structure: Structure, is_template: bool, fixed: list[str], tied: Any, priors: Any
    ) -> None:
        self.structure, self.is_template = structure, is_template
        self.paths = [path for path in map(Path.read, fixed) if path.items]
        self.tied, self.priors = read_names("tied", tied), {} if priors is None else priors
        if not (isinstance(self.priors, Mapping) and all(isinstance(k, str) for k in self.priors)):
            raise TypeError(f"priors must be a dict from the names of parts, not {priors!r}")

    def restricted(self, origin: Candidate, source: Observations, order_by: Any) -> Candidate:
        """The origin under the restrictions. The whole request is checked here, before any work."""
        if not (self.paths or self.tied or self.priors):
            return origin
        if self.paths and order_by:
            raise ValueError("fixed names entries, which order_by would move: leave it out")
        whole, found = self._whole(origin), dict[str, Restriction]()
        values, kinds = whole.values(), whole.constraints()
        for path in self.paths:
            name, mask = self._entries(path, whole)
            if isinstance(kinds.get(name), Positive) and (values[name][mask] < 0).all():
                raise ValueError(f"fixed names {path.text!r}, which follows from the other entries")
            held = found.get(name, Restriction(mask)).held
            found[name] = Restriction(mask | held)
        for text in self.tied:
            for name in self._named("tied", text, whole):
                is_sparse = hasattr(whole.shaped(name, values[name]), "nnz")
                if name not in kinds or name in ("start", "weights") or is_sparse:
                    raise ValueError(f"tied names {name!r}, which has no free row for each state")
                found[name] = found.get(name, Restriction())._replace(is_tied=True)
                held, value = found[name].held, values[name]
                if held is not None and (held.any(axis=0) & (value != value[:1])).any():
                    raise ValueError(f"{name} is tied, so its fixed entries must be equal")
        rules = origin.rules._replace(restrictions=found)
        whole = self._with_priors(whole.with_rules(rules), np.ones(whole.n_states))
        if not whole.has_exact_steps:
            require_few(whole, source)
        return origin.with_rules(rules)

    def _whole(self, origin: Candidate) -> Candidate:
        """A candidate in the shape of the one that will be fitted."""
        if self.is_template:
            origin = origin.replaced(origin.emissions._repeated(origin.n_states), {})
        return self.structure.lifted(origin) if self.structure.lifts else origin

    def _named(self, option: str, name: str, whole: Candidate) -> list[str]:
        meant = parts_named(option, name, self.structure.parts, whole.emissions)
        if found := [key for key in meant if key in whole.values()]:
            return found
        raise ValueError(f"{option} names {name!r}, which declares no parameters")

    def _entries(self, path: Path, whole: Candidate) -> tuple[str, Array]:
        """The part that a path is in, and its entries among that part's values."""
        name, *others = self._named("fixed", path.part, whole)
        if others:
            raise ValueError(f"fixed names {path.text!r}: choose one of {[name, *others]}")
        structure, value = self.structure, whole.values()[name]
        if name.startswith(PREFIX):
            has_values = not self.is_template
        else:
            is_given = structure.model is not None or (structure.is_given and name != "start")
            has_values = is_given and not (structure.lifts or structure.is_template)
        if not has_values:
            raise ValueError(f"fixed names {path.text!r}, but only a model has values to hold")
        places = whole.shaped(name, np.arange(1.0, value.size + 1).reshape(value.shape))
        names: Sequence[Sequence[Hashable]] = axis_names(whole.own, name, len(places.shape))
        chosen = places * path.mask(places.shape, names) if isinstance(places, np.ndarray) else None
        chosen = (
            places.multiply(path.mask(places.shape, names)).tocoo().data
            if chosen is None
            else chosen
        )
        return name, np.isin(np.arange(1, value.size + 1), chosen).reshape(value.shape)

    def completed(self, run: EM[Candidate], is_anonymous: bool) -> EM[Candidate]:
        """From a maximum of the likelihood, the mode of the posterior."""
        if not self.priors:
            return run
        best, visits = run.candidate, run.candidate.chain().folded(counts_of(run).occupancy)
        if is_anonymous and (moments := best.emissions._moments()):
            order = np.argsort(moments[0], kind="stable")
            best, visits = reordered(best, order), visits[order]
        best = self._with_priors(best, visits)
        if is_anonymous and best.n_states <= MOST_MATCHED:
            best = _matched(best, _swapped_states)
        starts = [best]
        if self.is_template and best.n_states <= MOST_MATCHED:
            other = _matched(best, _swapped_rows)  # It has lost likelihood, so it may not win.
            starts += [] if other is best else [other]
        runs = (finished(EM(own, run.source, run.options).advance()) for own in starts)
        return max(runs, key=lambda own: own.objective)

    def _with_priors(self, candidate: Candidate, visits: Floats) -> Candidate:
        rules, family = candidate.rules, candidate.emissions
        values, kinds = candidate.values(), candidate.constraints()
        counts, densities = dict(rules.pseudocounts), {}
        conjugate: Any = None
        for key, prior in self.priors.items():
            _require_own_scale(key, meant := self._named("priors", key, candidate))
            names = [name for name in meant if name in kinds]
            if not names:
                raise ValueError(f"priors names {key!r}, which this fit does not learn")
            if isinstance(prior, NormalInverseWishart) and key == "emissions":
                conjugate = _normal_prior(prior, family, visits)
            elif (
                isinstance(prior, GammaPrior)
                and key == "emissions"
                and _is_poisson(family, rules.restrictions)
            ):
                conjugate = read_rates(prior, values[names[0]])
            elif isinstance(prior, Dirichlet) and names == [_counted_name(key, family)]:
                if key in counts:
                    raise ValueError(f"{key} has both a pseudocount and a prior: choose one")
                counts[key] = _concentration(key, prior, candidate, names[0]) - 1
            else:
                for name in _taking(key, prior, names, kinds):
                    densities[name] = read_density(name, prior, kinds[name], values[name])
        return candidate.with_rules(
            rules.with_priors(counts, conjugate)._replace(densities=densities)
        )


def _counted_name(key: str, family: Any) -> str | None:
    """The part whose M-step takes a Dirichlet under this key as pseudocounts."""
    if key == "emissions":
        return "emissions.probs" if isinstance(family, Categorical | Multinomial) else None
    return key if key in ("start", "transitions", "weights", "durations") else None


def _concentration(key: str, prior: Dirichlet, candidate: Candidate, name: str) -> Floats:
    value = candidate.values()[name]
    shaped = candidate.shaped(name, value)
    own = spread_to(f"{key} concentration", prior.concentration, shaped.shape, TINY)
    if hasattr(shaped, "nnz"):
        moves = candidate.transitions._as_changes(candidate.n_states)
        return np.array(own[moves.pairs()])
    return own.reshape(value.shape).copy()


def _is_poisson(family: Any, restrictions: Mapping[str, Restriction]) -> bool:
    return type(family) is Poisson and not (
        family.zero_inflated or "emissions.rates" in restrictions
    )


def _normal_prior(prior: NormalInverseWishart, family: Any, visits: Floats) -> GaussianPrior:
    if not isinstance(family, Gaussian):
        raise TypeError(
            f"NormalInverseWishart is for Gaussian, not {type(family).__name__}: give priors to "
            f"single parts, such as {[PREFIX + name for name in family.parameters]}"
        )
    normals = counted_once(read_normals(prior, family, visits), family)
    return GaussianPrior(normals)


def _taking(key: str, prior: Any, names: list[str], kinds: Mapping[str, Constraint]) -> list[str]:
    """Of the parts that a key means, those that this kind of prior suits."""
    suits = {name: prior_kind(kinds[name]) for name in names}
    if found := [name for name, kind in suits.items() if kind and isinstance(prior, kind)]:
        return found
    if len(names) == 1 and (kind := suits[names[0]]):
        of_kind(key, "None" if prior is None else prior, kind)
    offers = {name: kind.__name__ for name, kind in suits.items() if kind}
    raise TypeError(f"the prior on {key} is {prior!r}, but its parts take {offers or 'no prior'}")


def _require_own_scale(key: str, names: list[str]) -> None:
    """A GLM's mean is another name for its intercepts in `fixed`, but has another scale."""
    is_renamed = key.startswith(PREFIX) and not key.endswith((".intercepts", ".family"))
    if is_renamed and len(names) == 1 and names[0].endswith(".intercepts"):
        raise ValueError(
            f"priors names {key!r}, which a GLM learns on the scale of its link: give a "
            f"NormalPrior to {names[0]!r}"
        )


def _matched(best: Candidate, swapped: Callable[[Candidate], Iterable[Candidate]]) -> Candidate:
    """After swaps, for as long as the priors prefer one."""
    for _ in range(best.n_states**2):
        other = max([best, *swapped(best)], key=Candidate.log_prior)
        if not other.log_prior() > best.log_prior() + 1e-6:
            break
        best = other
    return best


def _swaps(size: int) -> Iterator[Array]:
    for i, j in combinations(range(size), 2):
        yield np.array([{i: j, j: i}.get(k, k) for k in range(size)])


def _swapped_states(best: Candidate) -> Iterator[Candidate]:
    return (reordered(best, order) for order in _swaps(best.n_states))


def _swapped_rows(best: Candidate) -> Iterator[Candidate]:
    """Of each `Tied` family, whose index stays as it was given."""
    for prefix, family, _, index in families_of(best.model()):
        own = {prefix + name: value for name, value in family.parameters.items()}
        for order in () if index is None else _swaps(family.n_states):
            yield best.with_values({name: value[order] for name, value in own.items()})
