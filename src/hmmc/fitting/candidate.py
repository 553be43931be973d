"""What the EM loop asks of a model in the making, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from hmmc.arrays import Array, Floats, real_number
from hmmc.constraints import Constraint
from hmmc.emissions import Emissions
from hmmc.emissions.base import Setting
from hmmc.inference.chain import Chain, Counts

PREFIX = "emissions."


class Rules(NamedTuple):
    """What stays the same throughout a fit."""

    fixed: frozenset[str]  # The chain's own parts that are held.
    pseudocounts: Mapping[str, float]  # By part, with "emissions" as one.
    setting: Setting
    learns_emissions: bool


class Candidate(ABC):
    """Parameters of a hidden chain and its emissions, valid by construction and never changed.

    A kind of model supplies the chain's side. Parts are named as in `fixed`.
    """

    __slots__ = ()
    emissions: Emissions
    rules: Rules

    @abstractmethod
    def chain(self, emissions: Emissions) -> Chain:
        """Lowers itself, with its own emissions or a wrapper of them."""

    @abstractmethod
    def model(self) -> Any:
        """The public model."""

    @abstractmethod
    def reordered(self, order: Array) -> Self: ...

    @abstractmethod
    def chain_values(self) -> dict[str, Floats]:
        """Every part of the chain: free, fixed or derived."""

    @abstractmethod
    def chain_constraints(self) -> dict[str, Constraint]:
        """The kind of each free part of the chain."""

    @abstractmethod
    def chain_updated(self, counts: Counts) -> dict[str, Floats]:
        """The M-step for the chain's free parts."""

    @abstractmethod
    def replaced(self, emissions: Emissions, parts: Mapping[str, Floats]) -> Self:
        """A copy with these emissions, and some of the chain's free parts changed."""

    @abstractmethod
    def following(
        self, states: Array, bounds: Array, emissions: Emissions, rng: np.random.Generator
    ) -> Self:
        """A start with these emissions, and a chain that roughly suits the path `states`."""

    def shaped(self, name: str, values: Floats) -> Any:
        """One number for each entry of a part, in the form that the model gives that part."""
        return values

    def updated(self, counts: Counts) -> Self:
        """The M-step."""
        return self.replaced(self.updated_emissions(counts), self.chain_updated(counts))

    def updated_emissions(self, counts: Counts) -> Emissions:
        if not self.rules.learns_emissions:
            return self.emissions
        return self.emissions._updated(counts.statistics, self.rules.setting)

    def updates(self, counts: Counts) -> Iterable[Self]:
        """Bolder steps to try first, if there are any, and then the M-step."""
        return (self.updated(counts),)

    @property
    def is_declared(self) -> bool:
        """Whether `constraints` has everything that is learned. A user's family may not say."""
        return not self.rules.learns_emissions or bool(self.emissions.parameters)

    def values(self) -> dict[str, Floats]:
        own = self.emissions.parameters
        return self.chain_values() | {PREFIX + name: value for name, value in own.items()}

    def constraints(self) -> dict[str, Constraint]:
        """The kind of each free part."""
        own, held = self.emissions._constraints(), self.rules.setting.fixed
        return self.chain_constraints() | {PREFIX + k: own[k] for k in own if k not in held}

    def with_values(self, values: Mapping[str, Floats]) -> Self:
        own = {k.removeprefix(PREFIX): v for k, v in values.items() if k.startswith(PREFIX)}
        parts = {k: v for k, v in values.items() if not k.startswith(PREFIX)}
        return self.replaced(self.emissions._with(**own) if own else self.emissions, parts)

    def log_prior(self) -> float:
        """What the pseudocounts add to the objective."""
        sizes = self.rules.pseudocounts
        if not sizes:
            return 0.0
        values = self.values()
        return sum(
            size * kind.log_prior(values[name])
            for name, kind in self.constraints().items()
            if (size := sizes.get(name.partition(".")[0]))
        )


def read_rules(
    parts: tuple[str, ...], emissions: Emissions, fixed: Any, pseudocount: Any, setting: Setting
) -> Rules:
    """Checks `fixed` and `pseudocount` against the chain's `parts` and the bound emissions."""
    names, held = _names(fixed), set[str]()
    parameters = emissions.parameters
    for name in names:
        if name == "emissions":
            held.update(parameters)
        elif name not in parts:
            meant = name.startswith(PREFIX) and emissions._parameters_named(name[len(PREFIX) :])
            if not meant:
                known = [*parts, "emissions", *(PREFIX + key for key in parameters)]
                raise ValueError(f"fixed names {name!r}, but the parts are {known}")
            held.update(meant)
    sizes = _pseudocounts(pseudocount, (*parts, "emissions"))
    learns = len(held) < len(parameters) if parameters else emissions._is_opaque
    setting = Setting(frozenset(held), sizes.get("emissions", 0.0), setting.floors, setting.is_flat)
    return Rules(frozenset(names), sizes, setting, learns and "emissions" not in names)


def _names(fixed: Any) -> list[str]:
    is_many = isinstance(fixed, Iterable) and not isinstance(fixed, str)
    names = [] if fixed is None else list(fixed) if is_many else [fixed]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'fixed must be a list of names such as "transitions", not {fixed!r}')
    return names


def _pseudocounts(given: Any, parts: tuple[str, ...]) -> dict[str, float]:
    if given is None:
        return {}
    sizes = given if isinstance(given, Mapping) else dict.fromkeys(parts, given)
    for part in sizes:
        if part not in parts:
            raise ValueError(f"pseudocount names {part!r}, but the parts are {list(parts)}")
    checked = {part: real_number("pseudocount", size, 1e100) for part, size in sizes.items()}
    return {part: size for part, size in checked.items() if size}
