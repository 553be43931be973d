"""What a fit holds fixed, and its priors.

There is one system of priors. A Dirichlet prior is its pseudocounts (concentrations less 1), which
each M-step adds to its counts. Another conjugate prior is in the emissions' `Setting`. Any other is
a log density of one part, which no M-step knows of.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from hmmc.arrays import Floats, real_number
from hmmc.constraints import Constraint
from hmmc.emissions import Emissions
from hmmc.emissions.base import Family, Setting
from hmmc.fitting.restrictions import Path, Restriction

PREFIX = "emissions."


class Rules(NamedTuple):
    """What stays the same throughout a fit."""

    fixed: frozenset[str]  # The chain's own parts that are held.
    pseudocounts: Mapping[str, Any]  # By part, with "emissions" as one: a number, or one an entry.
    setting: Setting
    learns_emissions: bool
    restrictions: Mapping[str, Restriction] = {}  # By part.
    densities: Mapping[str, Callable[[Floats], float]] = {}

    def with_priors(self, pseudocounts: Mapping[str, Any], prior: Any = None) -> Rules:
        setting = self.setting._replace(pseudocount=pseudocounts.get("emissions", 0.0), prior=prior)
        return self._replace(pseudocounts=pseudocounts, setting=setting)


def read_rules(
    parts: tuple[str, ...], emissions: Emissions, fixed: Any, pseudocount: Any, is_flat: bool
) -> Rules:
    """Checks `fixed` and `pseudocount` against the chain's `parts` and the bound emissions."""
    names = [name for name in read_names("fixed", fixed) if not Path.read(name).items]
    parameters, held = emissions.parameters, set[str]()
    for name in names:
        meant = parts_named("fixed", name, parts, emissions)
        held.update(key.removeprefix(PREFIX) for key in meant if key.startswith(PREFIX))
    learns = len(held) < len(parameters) if parameters else emissions._is_opaque
    setting = Setting(frozenset(held), is_flat=is_flat)
    rules = Rules(frozenset(names), {}, setting, learns and "emissions" not in names)
    return rules.with_priors(_pseudocounts(pseudocount, parts, emissions))


def require_use(
    pseudocount: Any, rules: Rules, free: Mapping[str, Constraint], family: Any
) -> None:
    """Refuses a pseudocount that none of the `free` parameters would take."""
    takers = {name.partition(".")[0] for name, kind in free.items() if kind.takes_counts}
    if isinstance(pseudocount, Mapping):
        for part in (part for part in pseudocount if pseudocount[part]):
            if part not in takers or part not in rules.pseudocounts:
                owner = type(family).__name__ if part == "emissions" else f"this fit's {part}"
                raise ValueError(
                    f"pseudocount names {part!r}, but {owner} has no probabilities that are "
                    "learned from counts"
                )
    elif pseudocount and takers.isdisjoint(rules.pseudocounts):
        raise ValueError("pseudocount would do nothing: this fit learns no probabilities")


def parts_named(option: str, name: str, parts: tuple[str, ...], emissions: Emissions) -> list[str]:
    """The chain's `parts` and the emissions' parameters that a name means."""
    own = [PREFIX + key for key in emissions.parameters]
    if name == "emissions" or name in parts:
        return own if name == "emissions" else [k for k in parts if f"{k}.".startswith(f"{name}.")]
    meant = name.startswith(PREFIX) and emissions._parameters_named(name.removeprefix(PREFIX))
    if not meant:
        raise ValueError(
            f"{option} names {name!r}, but the parts are {[*parts, 'emissions', *own]}"
        )
    return [PREFIX + key for key in meant]


def read_names(option: str, given: Any) -> list[str]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    names = [] if given is None else list(given) if is_many else [given]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'{option} must be a list of names such as "transitions", not {given!r}')
    return names


def _pseudocounts(given: Any, parts: tuple[str, ...], emissions: Emissions) -> dict[str, float]:
    if given is None:
        return {}
    known = list(dict.fromkeys([*(part.partition(".")[0] for part in parts), "emissions"]))
    sizes = given if isinstance(given, Mapping) else dict.fromkeys(known, given)
    for part in sizes:
        if part not in known:
            raise ValueError(f"pseudocount names {part!r}, but the parts are {known}")
    checked = {part: real_number("pseudocount", size, 1e100) for part, size in sizes.items()}
    if not isinstance(emissions, Family):  # A user's `updated` is not told of it.
        checked.pop("emissions", None)
    return {part: size for part, size in checked.items() if size}
