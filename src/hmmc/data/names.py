"""What carries a name is matched by name: the columns of a table, the items of a row, states."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hmmc.data.columns import is_frame, library_of

type Names = tuple[Hashable, ...] | None


def names_of(frame: Any) -> list[Hashable]:
    """The names of a table's columns."""
    match library_of(frame):
        case "pandas":
            return list(np.asarray(frame.columns, object).tolist())
        case "polars":
            return list(frame.columns)
        case "pyarrow":
            return list(frame.column_names)
    return list(frame.dtype.names)


def without(frame: Any, names: list[Hashable]) -> Any:
    """The table's other columns."""
    match library_of(frame):
        case "pandas":
            return frame.drop(columns=names)
        case "polars":
            return frame.drop(names)
        case "pyarrow":
            return frame.drop_columns(names)
    return frame[[name for name in frame.dtype.names if name not in names]]


def are_positions(names: Sequence[Hashable]) -> bool:
    """Whether they are 0, 1, 2 and so on, which is what pandas gives in place of names."""
    return list(names) == list(range(len(names)))


def lasting_names(names: Sequence[Hashable]) -> Names:
    """The names, if they can tell the columns of a later table apart, and a file can hold them."""
    is_usable = all(map(_is_plain, names)) and len(set(names)) == len(names)
    return tuple(names) if is_usable and not are_positions(names) else None


def _is_plain(name: Any) -> bool:
    if type(name) is tuple:
        return all(map(_is_plain, name))
    return type(name) in (str, int, float) and name == name


def read_feature_names(given: Iterable[Any] | None) -> Names:
    """Checks a model's `feature_names=`."""
    if given is None:
        return None
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise TypeError(f"feature_names must be a list of names, not {given!r}")
    names = tuple(name.item() if isinstance(name, np.generic) else name for name in given)
    if not names or not all(map(_is_plain, names)) or len(set(names)) < len(names):
        raise ValueError(f"feature_names must be text or numbers, each once, not {list(names)}")
    return names


def require_columns(wanted: Sequence[Hashable], present: list[Hashable]) -> None:
    if absent := set(wanted).difference(present):
        first = next(name for name in wanted if name in absent)
        raise ValueError(
            f"the model reads the columns {list(wanted)}, but the table has no {first!r} among "
            f"{present}. Rename them, or pass an array to match them by position"
        )


def labelled_items(row: Any) -> Mapping[Any, Any] | None:
    """A dict, a named tuple, a record, a pandas row or a table of one row; else None."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if is_frame(row) and getattr(row, "ndim", None) != 0:
        if len(row) != 1:
            raise ValueError(f"one step is one row, not {len(row)}. Pass several to extend()")
        return {name: next(iter(row[name])) for name in names_of(row)}
    if library_of(row) == "pandas":
        return None if are_positions(labels := row.index.tolist()) else _once_each(labels, row)
    fields = getattr(getattr(row, "dtype", None), "names", None)
    return fields and {name: row[name] for name in fields}


def _once_each(labels: list[Hashable], series: Any) -> dict[Hashable, Any]:
    items = dict(zip(labels, series.tolist(), strict=True))
    if len(items) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise ValueError(f"the label {twice!r} appears twice in one Series")
    return items


def row_items(row: Any, names: Sequence[Hashable] | None) -> Any:
    """A labelled row's values for `names`, as a list. Any other row is returned as it is."""
    items = labelled_items(row)
    if items is None:
        return row
    if names is None:
        if isinstance(row, Mapping):
            raise TypeError("this model has no feature_names: pass a number, a list or an array")
        return row if isinstance(row, tuple) else list(items.values())
    if absent := [name for name in names if name not in items]:
        raise ValueError(f"the row has no {absent[0]!r}. If it was not observed, give it as None")
    return [items[name] for name in names]


def _is_dict(value: Any) -> bool:
    """SciPy's DOK matrices are dicts too, but not by state."""
    return isinstance(value, Mapping) and not hasattr(value, "nnz")


def labels_of(value: Any) -> Names:
    """The keys of a dict, or the index of a pandas object unless that only counts the rows."""
    if _is_dict(value):
        return tuple(value)
    labels = value.index.tolist() if library_of(value) == "pandas" else []
    return None if are_positions(labels) else tuple(labels)


def by_state(name: str, value: Any, states: Sequence[Hashable] | None) -> Any:
    """A dict or Series, or a DataFrame along both axes, in the order of `states`.

    Anything else is returned as it is. Without `states`, labels may be the states' numbers.
    """
    if _is_dict(value):
        values = [by_state(name, item, states) for item in value.values()]
        return [values[place] for place in _places(name, list(value), states)]
    if library_of(value) != "pandas":
        return value
    rows = value.index.tolist()
    order = _places(name, rows, states)
    if value.ndim == 1:
        return value.to_numpy()[order]
    columns = names_of(value)
    if states is None and set(columns) == set(rows):
        states = [rows[place] for place in order]
    return value.to_numpy()[np.ix_(order, _places(name, columns, states))]


def _places(name: str, labels: list[Hashable], states: Sequence[Hashable] | None) -> list[int]:
    """Where each state is among `labels`."""
    places = {label: place for place, label in enumerate(labels)}
    for wanted in (states or (), range(len(labels))):
        if len(wanted) == len(labels) and places.keys() == set(wanted):
            return [places[state] for state in wanted]
    if states is None:
        return list(range(len(labels)))
    raise ValueError(f"{name} is labelled {labels}, but the states are {list(states)}")
