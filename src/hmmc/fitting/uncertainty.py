"""Standard errors, covariances and intervals, from the curvature by the delta method."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from pandas import DataFrame
lazy from scipy.special import ndtri

from hmmc.arrays import Array, Floats, read_only
from hmmc.constraints import EDGE, Constraint, wrapped
from hmmc.fitting.ascent import MOST_PARAMETERS
from hmmc.fitting.coordinates import Parameters
from hmmc.fitting.curvature import Curvature
from hmmc.fitting.em import EM, Options, Point, Source

NUDGE = 1 / 128  # Of a standard error, for a derivative.
MOST_TRACED = 1000  # Entries of a function, beyond which its interval comes from draws.
N_DRAWS = 1000

type Function = Callable[[Floats], Floats]  # Of a shift of the coordinates.


class ParameterCovariance(NamedTuple):
    """The covariance of a fit's free parameters, in their own units.

    Attributes:
        matrix: (P, P). NaN for a parameter on a boundary; one that the data does not determine
            has an infinite variance, and NaN beside it.
        names: As in `fixed`, such as "emissions.means[0]".
    """

    matrix: Floats
    names: tuple[str, ...]

    def to_frame(self) -> Any:
        """The matrix as a pandas DataFrame, with the names on both axes."""
        return DataFrame(self.matrix, list(self.names), list(self.names))


class Uncertainty[P: Parameters]:
    def __init__(self, best: P, source: Source[P], n_parameters: int) -> None:
        if n_parameters > MOST_PARAMETERS:
            raise ValueError(
                f"standard errors take at most {MOST_PARAMETERS:,} parameters, not {n_parameters:,}"
            )
        run = EM(best, source, Options(200, 1e-7 * source.unit, True))
        top: Point[P] = (run.advance() if getattr(best, "has_exact_steps", True) else run).point
        if top.statistics is None:  # The last of a run's iterations only scores.
            top = top._replace(statistics=source.count(top.candidate)[1])
        self.curvature = Curvature(top, source)
        self.space = self.curvature.space
        self.origin = np.zeros_like(self.space.vector)

    def _values(self, shift: Floats) -> Floats:
        values = self.space.at(self.space.vector + shift).values().values()
        return np.nan_to_num(np.concatenate([value.ravel() for value in values]), neginf=0)

    def _of_model(self, function: Callable[[Any], Any]) -> Function:
        """Angles stay in the turn nearest to their estimates, so an interval can span the cut."""
        like = self.space.like
        angles = [name for name, kind in self.space.kinds.items() if kind.period]

        def at(shift: Floats) -> Floats:
            moved = self.space.at(self.space.vector + shift)
            if angles:
                values = moved.values()
                moved = moved.with_values(
                    {name: like[name] + wrapped(values[name] - like[name]) for name in angles}
                )
            return np.asarray(function(moved.model()), np.float64)

        return at

    def _slopes(self, function: Function, shifts: list[Floats], size: int, share: float) -> Floats:
        """(shifts, size). A jump, as of an angle at its cut, shows on one side only."""
        slopes, centre = np.empty((len(shifts), size)), function(self.origin).ravel()
        with np.errstate(invalid="ignore"):
            for slope, shift in zip(slopes, shifts, strict=True):
                up, down = (
                    function(share * shift).ravel() - centre,
                    centre - function(-share * shift).ravel(),
                )
                lesser = np.where(np.abs(up) < np.abs(down), up, down)
                is_jump = (up * down < 0) & (np.abs(up - down) > 100 * np.abs(lesser))
                slope[:] = np.where(is_jump, lesser, (up + down) / 2) / share
        return slopes

    def _is_loose(self, function: Function, centre: Floats) -> Array:
        """Which entries of a function change where the objective does not."""
        own, is_loose = self.curvature, np.zeros(centre.size, bool)
        for axis in own.idle:
            is_loose |= ~np.isclose(_tried(function, axis), centre, 1e-9, 0, equal_nan=True).ravel()
        if own.flats:
            along, across = (
                self._slopes(function, each, centre.size, 1 / 8) for each in (own.flats, own.steps)
            )
            is_loose |= (along**2).sum(axis=0) > 1e-4 * (across**2).sum(axis=0)
        return is_loose

    @cached_property
    def _spread(self) -> tuple[Floats, Floats]:
        """How each root moves all of the values, and their standard errors."""
        own, centre = self.curvature, self._values(self.origin)
        slopes = self._slopes(self._values, own.roots, len(centre), NUDGE)
        errors, is_loose = np.linalg.norm(slopes, axis=0), self._is_loose(self._values, centre)
        is_edge = np.zeros(len(centre), bool)
        for axis in own.edges:  # Its own entry follows it in proportion; others barely move.
            change = np.abs(self._values(-1e-3 * axis) - centre)
            is_edge |= (change > 5e-4 * np.abs(centre)) | (change == change.max())
        for name, place in self._places().items():
            if (kind := self.space.kinds.get(name)) is not None:
                error, value = errors[place], self.space.like[name]
                is_held = getattr(kind, "held", np.zeros(value.shape, bool)).ravel()
                # An unbounded parameter at an edge is on its way to infinity, as in separated data.
                error[is_edge[place] | ((error == 0) & ~is_held)] = np.nan
                error[is_loose[place] | (is_edge[place] & _is_unbounded(kind))] = np.inf
                error[kind.on_edge(value).ravel()] = np.nan
        return slopes, errors

    def _places(self) -> dict[str, slice]:
        ends = np.cumsum([value.size for value in self.space.like.values()]).tolist()
        return dict(zip(self.space.like, map(slice, [0, *ends], ends, strict=False), strict=True))

    def standard_errors(self) -> dict[str, Floats]:
        errors, like = self._spread[1], self.space.like
        return {name: errors[own].reshape(like[name].shape) for name, own in self._places().items()}

    def errors_of(self, function: Callable[[Any], Any]) -> Floats:
        """The standard errors of a function of the model."""
        at = self._of_model(function)
        centre = at(self.origin)
        errors = np.linalg.norm(self._slopes(at, self.curvature.roots, centre.size, NUDGE), axis=0)
        return np.where(self._is_loose(at, centre), np.inf, errors).reshape(centre.shape)

    def covariance(self) -> ParameterCovariance:
        chosen, names, origin = list[int](), list[str](), self.space.origin
        for name, kind in self.space.kinds.items():
            value, first = self.space.like[name], self._places()[name].start
            own = _independent_entries(kind, value)
            chosen += [first + place for place in own]
            names += entry_names(origin, name, own)
        slopes, errors = self._spread[0][:, chosen], self._spread[1][chosen]
        matrix, is_known = slopes.T @ slopes, np.isfinite(errors)
        matrix[~np.outer(is_known, is_known)] = np.nan
        np.fill_diagonal(matrix, errors**2)
        return ParameterCovariance(read_only(matrix), tuple(names))

    def interval(self, function: Callable[[Any], Any], level: float) -> tuple[Floats, Floats]:
        """Each entry's ends are its values in the two models, on the rim of the confidence
        ellipsoid, where to first order it is least and greatest. So they are within its range."""
        at, reach = self._of_model(function), float(ndtri((1 + level) / 2))
        centre = at(self.origin)
        roots = np.reshape(self.curvature.roots, (len(self.curvature.roots), len(self.origin)))
        low, high = centre.flatten(), centre.flatten()
        if centre.size > MOST_TRACED:
            shifts = np.random.default_rng(0).standard_normal((N_DRAWS // 2, len(roots))) @ roots
            draws = [_tried(at, sign * shift).ravel() for shift in shifts for sign in (1, -1)]
            low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        else:
            for k, slope in enumerate(self._slopes(at, list(roots), centre.size, NUDGE).T):
                if (size := np.linalg.norm(slope)) > 0:
                    shift = reach / size * slope @ roots
                    ends = [_tried(at, share * shift).flat[k] for share in (-1, -0.5, 0.5, 1)]
                    low[k], high[k] = np.min([low[k], *ends]), np.max([high[k], *ends])
        for index in self._vanished():
            if (_tried(at, self._revival(index, 0.01)) != centre).any():
                end = _tried(at, self._farthest_revival(index, reach**2 / 2)).ravel()
                low, high = np.minimum(low, end), np.maximum(high, end)
        is_loose = self._is_loose(at, centre)
        for axis in self.curvature.edges:
            if _is_unbounded(self._kinds[int(axis.argmax())]):
                is_loose |= (_tried(at, 1e-3 * axis) != centre).ravel()
        low[is_loose], high[is_loose] = -np.inf, np.inf
        return low.reshape(centre.shape), high.reshape(centre.shape)

    @cached_property
    def _kinds(self) -> list[Constraint]:
        """Of each coordinate."""
        pairs = zip(self.space.kinds.values(), self.space.sizes, strict=True)
        return [kind for kind, size in pairs for _ in range(size)]

    def _vanished(self) -> list[int]:
        """The coordinates of the probabilities that were estimated as 0 or 1."""
        is_far = np.abs(self.space.vector) > -np.log(EDGE)
        is_far[[int(axis.argmax()) for axis in self.curvature.edges]] = True
        return [k for k in np.flatnonzero(is_far).tolist() if self._kinds[k].takes_counts]

    def _revival(self, index: int, odds: float) -> Floats:
        here = self.space.vector[index]
        return (-np.sign(here) * np.log(odds) - here) * np.eye(1, len(self.origin), index)[0]

    def _farthest_revival(self, index: int, loss: float) -> Floats:
        """The shift off the boundary that costs this much, with all else held."""
        low, high = np.log(EDGE), -np.log(EDGE)
        for _ in range(14):
            middle = (low + high) / 2
            cost = self.curvature.loss(self._revival(index, np.exp(middle))) * self.curvature.unit
            low, high = (middle, high) if cost < loss else (low, middle)
        return self._revival(index, np.exp(low))


def _tried(function: Function, shift: Floats) -> Floats:
    """At the shift, or as far along it as gives a valid model."""
    for share in 0.8 ** np.arange(40):
        try:
            return function(share * shift)
        except ValueError:
            continue
    return function(0 * shift)


def _is_unbounded(kind: Constraint) -> bool:
    inner = getattr(kind, "kind", None)
    return _is_unbounded(inner) if isinstance(inner, Constraint) else type(kind) is Constraint


def _independent_entries(kind: Constraint, value: Floats) -> list[int]:
    """The first entries of a part that are free, and that those before them do not settle."""
    vector, count = kind.pack(value, value), kind.count(value)
    with np.errstate(invalid="ignore"):
        changes = [
            (kind.unpack(vector + step, value) - kind.unpack(vector - step, value)).ravel()
            for step in np.diag(1e-4 * np.maximum(np.abs(vector), 1))
        ]
    slopes = np.nan_to_num(np.reshape(changes, (len(vector), value.size))).T
    found, basis = list[int](), np.empty((0, len(vector)))
    for place in (
        np.argsort(value.ravel() < 0, kind="stable") if kind.reach < np.inf else range(value.size)
    ):
        if len(found) < count and (size := np.abs(slopes[place]).max(initial=0)) > 0:
            left = slopes[place] / size - (basis @ slopes[place] / size) @ basis
            if np.linalg.norm(left) > 1e-5:
                found.append(int(place))
                basis = np.vstack([basis, left / np.linalg.norm(left)])
    return sorted(found)


def entry_names(candidate: Parameters, name: str, places: list[int]) -> list[str]:
    """As in `fixed`, for some flat places in a part's values."""
    value = candidate.values()[name]
    shaped = candidate.shaped(name, np.arange(1.0, value.size + 1).reshape(value.shape))
    if not np.ndim(shaped) and not hasattr(shaped, "nnz"):
        return [name] * len(places)
    listed = shaped.tocoo() if hasattr(shaped, "nnz") else None
    indices = np.argwhere(shaped) if listed is None else np.column_stack(listed.coords)
    order = np.argsort(shaped.ravel() if listed is None else listed.data)
    return [f"{name}{indices[order[place]].tolist()}" for place in places]
