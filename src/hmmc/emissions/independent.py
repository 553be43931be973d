"""A product of families, each over its own columns."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from hmmc.arrays import Array, Floats, object_array
from hmmc.constraints import Constraint
from hmmc.data import BadRowError, Encoded, Table
from hmmc.data.columns import floats_in
from hmmc.data.inputs import Context, Inputs
from hmmc.data.table import as_rows
from hmmc.emissions.base import Emissions, Factor, Family, Learner, Setting
from hmmc.emissions.kernels import Kernels
from hmmc.emissions.log_scores import LogScores


class Independent(Family):
    """Columns that are independent given the state, each with its own family.

    Args:
        parts: A list of families, which read consecutive columns; or a dict from a column's name,
            or a tuple of names, to its family. A table's other columns are then ignored, and an
            array's are read in the dict's order.

    In a list, a template reads one column, and your own family `n_features` of them (by default
    one). `family[key]` is a part; its parameters are named like "step.shapes" or "0.shapes".
    """

    parts: Any  # A tuple, or a read-only mapping.
    _spans: list[slice]  # Each part's columns of the observations.

    def __init__(self, parts: Sequence[Emissions] | Mapping[Any, Emissions]) -> None:
        if not isinstance(parts, Mapping | list | tuple):
            raise TypeError(
                f"parts must be a list or a dict of families, not {type(parts).__name__}"
            )
        if not parts:
            raise ValueError("parts is empty: it needs at least one family")
        self._set(
            parts=MappingProxyType(dict(parts)) if isinstance(parts, Mapping) else tuple(parts)
        )
        for key, part in self._keyed.items():
            if not isinstance(part, Emissions) or isinstance(part, Independent | LogScores):
                raise TypeError(f"parts[{key!r}] must be a family of densities, not {part!r}")
            if len(part._parts(1)) > 1 or part.column_names:
                raise TypeError(f"parts[{key!r}] holds an Independent: tie each of its parts")
            if not hasattr(part, "n_states"):
                raise TypeError(f"{type(part).__name__} must have an attribute n_states")
        sizes = {key: part.n_states for key, part in self._keyed.items()}
        if len(set(sizes.values()) - {None}) > 1:
            raise ValueError(f"the parts differ in their number of states: {sizes}")
        if self.is_template and any(own.n_states and not own.is_template for own in self._families):
            raise ValueError("some parts are templates and some have parameters: make them alike")
        names = self.column_names or []
        if any(name != name for name in names):
            raise ValueError(f"NaN is no name for a column: {names}")
        if len(set(names)) < len(names):
            raise ValueError(f"a column is read twice: {names}")
        widths = [self._width_of(*item) for item in self._keyed.items()]
        self._set(_spans=_spans_of(widths))
        self._set(is_conditional=any(part.is_conditional for part in self._families))
        self._set(_tells_states_apart=any(part._tells_states_apart for part in self._families))
        self._set(lags=max(part.lags for part in self._families))

    def _width_of(self, key: Hashable, part: Emissions) -> int:
        factors = None if part.is_template else part._factors(part.n_states or 1)
        own = factors[0].n_features if factors else getattr(part, "n_features", None)
        own = getattr(part, "n_features", None) if part.is_conditional else own
        if self.column_names is None:
            return own or 1
        width = len(_names_in(key))
        if not width or own not in (None, width):
            raise ValueError(f"parts[{key!r}] names {width} column(s), but takes {own or 'some'}")
        return width

    @property
    def _keyed(self) -> Mapping[Hashable, Emissions]:
        return dict(enumerate(self.parts)) if isinstance(self.parts, tuple) else self.parts

    @property
    def _families(self) -> list[Emissions]:
        return list(self._keyed.values())

    @property
    def _encoded_spans(self) -> list[slice]:
        """A regression's lags and inputs follow its own columns."""
        if not self.is_conditional:
            return self._spans
        parts = zip(self._families, self._spans, strict=True)
        return _spans_of(
            [(own.stop - own.start) * (1 + part.lags) + part.n_inputs for part, own in parts]
        )

    @property
    def n_inputs(self) -> int:  # type: ignore[override]
        """The most covariates that a part reads."""
        return max(part.n_inputs for part in self._families)

    def _each(self) -> Iterator[tuple[str, Emissions, slice]]:
        """Each part, with the prefix of its parameters' names and its encoded columns."""
        for (key, part), span in zip(self._keyed.items(), self._encoded_spans, strict=True):
            yield f"{','.join(map(str, _names_in(key)))}.", part, span

    def __getitem__(self, key: Any) -> Any:
        return self.parts[key]

    @property
    def column_names(self) -> list[Hashable] | None:  # type: ignore[override]
        if isinstance(self.parts, tuple):
            return None
        return [name for key in self.parts for name in _names_in(key)]

    @property
    def n_states(self) -> int | None:  # type: ignore[override]
        return next((part.n_states for part in self._families if part.n_states), None)

    @property
    def is_template(self) -> bool:
        return any(part.is_template for part in self._families)

    @property
    def _is_opaque(self) -> bool:
        """Whether some part learns parameters that it does not declare."""
        return any(part._is_opaque and not part.constraints for part in self._families)

    @property
    def parameters(self) -> dict[str, Floats]:
        if self._is_opaque:
            return {}
        return {
            prefix + name: value
            for prefix, part, _ in self._each()
            for name, value in part.parameters.items()
        }

    def _arguments(self) -> dict[str, Any]:
        return {"parts": list(self.parts) if isinstance(self.parts, tuple) else dict(self.parts)}

    # Scoring and sampling.

    def _factors(self, n_columns: int) -> list[Factor] | None:
        each = [part._factors(n_columns) for part in self._families]
        return None if None in each else [factor for own in each for factor in own or ()]

    def _parts(self, n_features: int) -> list[tuple[Emissions, slice]]:
        return list(zip(self._families, self._spans, strict=True))

    def _tables(self, table: Table) -> list[Table]:
        table.require_features(self._spans[-1].stop)
        return [
            Table(table.stored(span.start), table.is_text)
            if span.stop - span.start == 1
            else table.features(span.start, span.stop)
            for span in self._spans
        ]

    def _encode(self, table: Table) -> Encoded:
        tables = self._tables(table)
        if all(type(part)._encode is Emissions._encode for part in self._families):
            values = table.numbers()
        else:
            values = np.empty((table.n_features, len(table))).T
            for (_, part, span), own in zip(self._each(), tables, strict=True):
                values[:, span] = _encoded_rows(part, own)
        if not all(isinstance(part, Family) for part in self._families):
            self._check_support(table, values)  # No kernel will see whole rows.
        return values, None

    def _encode_in(self, table: Table, context: Context) -> Encoded:
        if not self.is_conditional:
            return self._encode(table)
        columns, past = [], context.past
        for part, own in zip(self._families, self._tables(table), strict=True):
            columns.append(
                _encoded_rows(part, own, context._replace(past=past if part.lags else None))
            )
            past = past if past is None or not part.lags else past[:, own.n_features :]
        values = np.hstack(columns)
        if not all(isinstance(part, Family) for part in self._families):
            self._check_support(table, values)
        return values, None

    def _for_inputs(self, inputs: Inputs | None) -> Self:
        return self._of([part._for_inputs(inputs) for part in self._families])

    def _check_support(self, table: Table, values: Array) -> None:
        refused = [
            kernels.first_refused(x)
            for _, kernels, x in self._split(values)
            if kernels and not kernels.accepts(x)
        ]
        if refused:
            row = min(refused)
            raise BadRowError(row, self._problem_with(table.rows(slice(row, row + 1))))

    def _problem_with(self, row: Table) -> str:
        each = zip(self._keyed.items(), self._kernels, self._tables(row), strict=True)
        for (key, part), kernels, own in each:
            if kernels and not (part.is_conditional or kernels.accepts(_encoded_rows(part, own))):
                place = "part" if self.column_names is None else "column"
                return f"in {place} {key!r}, {part._problem_with(own)}"
        problems = [
            f"in {'part' if self.column_names is None else 'column'} {key!r}, "
            + part._problem_with(own)
            for (key, part), own in zip(self._keyed.items(), self._tables(row), strict=True)
            if part.is_conditional and not part.lags
        ]
        return "; or else ".join(problems) or "it is not finite"

    @cached_property
    def _kernels(self) -> list[Kernels | None]:
        return list(map(_kernels_of, self._families))

    def _split(self, x: Array) -> Iterator[tuple[Emissions, Kernels | None, Floats]]:
        for (_, part, span), kernels in zip(self._each(), self._kernels, strict=True):
            yield part, kernels, np.ascontiguousarray(x.reshape(len(x), -1)[:, span], np.float64)

    def log_density(self, x: Floats) -> Floats:
        x = floats_in(x)
        Table(x).require_features(self._encoded_spans[-1].stop)
        total = np.zeros((len(x), self.n_states or 1))
        for part, _, own in self._split(x):
            seen = ~np.isnan(own).all(axis=1)
            if seen.any():
                found = np.asarray(part.log_density(_squeezed(own[seen])))
                shape = int(seen.sum()), total.shape[1]
                if found.shape != shape:
                    name = f"{type(part).__name__}.log_density"
                    raise ValueError(f"{name} returned shape {found.shape}, not {shape}")
                total[seen] += found
        return total

    def statistics(self, x: Floats, weights: Floats) -> Array:
        """An array of each part's own, so that chunks still add."""
        each = []
        for part, kernels, own in self._split(x):
            if kernels:
                each.append(kernels.statistics(own, weights))
            elif part._is_opaque:
                seen = ~np.isnan(own).all(axis=1)
                each.append(np.asarray(part.statistics(_squeezed(own[seen]), weights[seen])))
            else:
                each.append(np.zeros(0))
        return object_array(each)

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        """(T, D): of objects, if some are not numbers."""
        return self._sample_in(states, rng, None)

    def _sample_in(self, states: Array, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        draws = [np.asarray(part._sample_in(states, rng, inputs)) for part in self._families]
        is_numeric = all(own.dtype.kind in "biuf" for own in draws)
        return np.column_stack(draws if is_numeric else [own.astype(object) for own in draws])

    # Forecasts and residuals.

    def mean(self) -> Floats:
        return np.column_stack([part.mean() for part in self._families])

    def variance(self) -> Floats:
        return np.column_stack([part.variance() for part in self._families])

    def _covariances(self) -> Floats:
        size = self._spans[-1].stop
        matrices = np.zeros((self.n_states or 1, size, size))
        for part, span in self._parts(size):
            matrices[:, span, span] = part._covariances()
        return matrices

    def cdf(self, x: Floats) -> Floats:
        x = floats_in(x).reshape(len(x), -1)
        each = [np.atleast_3d(part.cdf(_squeezed(x[:, span]))) for _, part, span in self._each()]
        return np.concatenate(each, axis=2)

    def _blended_mean(self, probs: Floats) -> Floats:
        return np.column_stack([part._blended_mean(probs) for part in self._families])

    def _blended_quantile(self, probs: Floats, q: float) -> Floats:
        return np.column_stack([part._blended_quantile(probs, q) for part in self._families])

    def _residuals(self, probs: Floats, x: Floats) -> Floats:
        return np.hstack([part._residuals(probs, x[:, span]) for _, part, span in self._each()])

    # Learning.

    def _of(self, families: Sequence[Emissions]) -> Self:
        """The same columns with other families."""
        new = super()._with()
        if isinstance(self.parts, tuple):
            new._set(parts=tuple(families))
        else:
            new._set(parts=MappingProxyType(dict(zip(self.parts, families, strict=True))))
        return new

    def _with(self, **values: Floats) -> Self:
        families = []
        for prefix, part, _ in self._each():
            own = {
                name: values[prefix + name] for name in part.parameters if prefix + name in values
            }
            families.append(part._with(**own) if own else part)
        return self._of(families)

    def _constraints(self) -> dict[str, Constraint]:
        if self._is_opaque:
            return {}
        return {
            prefix + name: kind
            for prefix, part, _ in self._each()
            for name, kind in part._constraints().items()
        }

    def _parameters_named(self, name: str) -> list[str]:
        named = []
        for prefix, part, _ in self._each():
            if f"{name}.".startswith(prefix):
                rest = name[len(prefix) :]
                own = part._parameters_named(rest) if rest else part.parameters
                named += [prefix + key for key in own]
        return named

    def _bound(self, table: Table) -> Self:
        pairs = zip(self._families, self._tables(table), strict=True)
        return self._of([part._bound(own) for part, own in pairs])

    def _telling_rows(self, table: Table) -> Array:
        pairs = zip(self._families, self._tables(table), strict=True)
        return np.unique(np.concatenate([part._telling_rows(own) for part, own in pairs]))

    def _floors(self, x: Floats, is_given: bool) -> list[Any]:
        return [part._floors(x[:, span], is_given) for _, part, span in self._each()]

    def _points(self, x: Floats) -> Floats:
        return np.hstack([part._points(x[:, span]) for _, part, span in self._each()])

    def _settings(self, setting: Setting) -> Iterator[tuple[Emissions, slice, Setting]]:
        for (prefix, part, span), floors in zip(self._each(), setting.floors, strict=True):
            own = setting.part(prefix, floors)
            yield part, span, own._replace(is_flat=span.stop - span.start == 1)

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        return self._of(
            [
                part._started(x[:, span], states, n_states, own, rng)
                for part, span, own in self._settings(setting)
            ]
        )

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        return self._of(
            [
                part._updated(_share_of(statistics, k), own) if _learns(part, own) else part
                for k, (part, _, own) in enumerate(self._settings(setting))
            ]
        )

    def _learners(self, statistics: list[Floats], setting: Setting) -> list[Learner]:
        return [
            part._learners(_share_of(statistics, k), own)[0]._replace(columns=span)
            for k, (part, span, own) in enumerate(self._settings(setting))
        ]

    def _with_learners(self, parts: list[Emissions], floors: list[Any]) -> tuple[Self, Any]:
        each = zip(self._families, parts, floors, strict=True)
        return self._of([old._with_learners([new], [own])[0] for old, new, own in each]), floors

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats] | None:
        found: dict[str, Floats] = {}
        for k, (prefix, part, _) in enumerate(self._each()):
            if (own := part._slopes(_share_of(statistics, k)) if part.parameters else {}) is None:
                return None
            found |= {prefix + name: slope for name, slope in own.items()}
        return found

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        if statistics[0].dtype == object:
            return super()._recentred(statistics, new)
        parts = zip(self._families, new._families, statistics, strict=True)
        return [sums if a is b else a._recentred([sums], b)[0] for a, b, sums in parts]

    def _completed(
        self, table: Table, statistics: Callable[[], list[Floats]], setting: Setting
    ) -> Self:
        def share(k: int) -> list[Floats]:
            return _share_of(statistics(), k)

        tables = self._tables(table)
        return self._of(
            [
                part._completed(tables[k], partial(share, k), own) if _learns(part, own) else part
                for k, (part, _, own) in enumerate(self._settings(setting))
            ]
        )

    def _moments(self) -> tuple[Floats, Floats] | None:
        can_reorder = all(part.parameters for part in self._families)
        return self._families[0]._moments() if can_reorder else None

    def _reordered(self, order: Array) -> Self:
        return self._of([part._reordered(order) for part in self._families])

    def _repeated(self, n_states: int) -> Self:
        return self._of([part._repeated(n_states) for part in self._families])


def _learns(part: Emissions, setting: Setting) -> bool:
    names = part.parameters.keys()
    return bool(names - setting.fixed) if names else part._is_opaque


def _share_of(statistics: list[Floats], k: int) -> list[Floats]:
    """Part k's, from the kernels' list or from `Independent.statistics`."""
    return [statistics[0][k] if statistics[0].dtype == object else statistics[k]]


def _names_in(key: Hashable) -> tuple[Hashable, ...]:
    return key if isinstance(key, tuple) else (key,)


def _squeezed(x: Floats) -> Floats:
    return x[:, 0] if x.shape[1] == 1 else x


def _spans_of(widths: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def _encoded_rows(part: Emissions, table: Table, context: Context | None = None) -> Floats:
    return as_rows(part._encode_in(table, context) if context else part._encode(table))


def _kernels_of(part: Emissions) -> Kernels | None:
    factors = part._factors(part.n_states or 1)
    return None if factors is None else Kernels(factors, part.n_states or 1)
