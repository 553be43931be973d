"""What the places along each axis of a model's part are called."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

type Names = Sequence[Hashable]


def families_of(model: Any) -> Iterator[tuple[str, Any, Names, Any]]:
    """Each plain family: the prefix of its parts, itself, its features' names, and any ties."""
    family, outer = model.emissions, None
    if hasattr(family, "index"):
        family, outer = family.family, family.index
    features = family.column_names or model.feature_names or ()
    prefixes = [prefix for prefix, *_ in family._each()] if hasattr(family, "_each") else [""]
    for prefix, (part, span) in zip(prefixes, family._parts(len(features) or 1), strict=True):
        index = getattr(part, "index", outer)
        yield (
            f"emissions.{prefix}",
            part.family if hasattr(part, "index") else part,
            features[span],
            index,
        )


def axis_names(model: Any, part: str, n_axes: int) -> list[Names]:
    """For each axis of a part, the names of its places; or none."""
    states: Names = model.states or ()
    if not part.startswith("emissions."):
        kind = model._transitions._table_kind
        names = [states] * (1 if part.startswith("durations") else n_axes)
        if part == "transitions.coefficients" and n_axes > kind.intercepts.ndim:
            names[-1] = input_names(kind.columns, kind.n_inputs)
        return [*names, *[()] * (n_axes - len(names))]
    for prefix, family, features, index in families_of(model):
        if (name := part.removeprefix(prefix)) in family.parameters:
            names = [states if index is None else (), *[features] * (n_axes - 1)]
            if n_axes > 1 and name == "coefficients" and family.is_conditional:
                names[-1] = regressor_names(family, features)
            elif name == "probs" and getattr(family, "symbols", None) is not None:
                names[1:] = [family.symbols] * (n_axes - 1)
            elif n_axes > 1 and hasattr(family, "n_components"):
                names[1] = ()
            return names
    return [()] * n_axes


def regressor_names(family: Any, features: Names) -> list[str]:
    """Of a regression or a GLM: its lags, and then its inputs."""
    size = family.n_features
    own = [f"{name} " for name in features or range(size)] if size > 1 else [""]
    lagged = [f"{name}lag {lag + 1}" for lag in range(family.lags) for name in own]
    return lagged + input_names(family.columns, family._centres.shape[1] - len(lagged))


def input_names(columns: Any, count: int) -> list[str]:
    def name(column: Any) -> str:
        if isinstance(column, tuple):
            return f"{name(column[0])}={column[1]}"
        return column if isinstance(column, str) else f"input {column}"

    return list(map(name, columns or range(count)))
