"""How long a stay lasts. Every kind comes down to hazards: at each age, to end or to go on."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import (
    Array,
    Floats,
    float_array,
    probability_rows,
    require,
    require_shape,
    whole_number,
)
from hmmc.constraints import POSITIVE, SIMPLEX, Constraint, Positive
from hmmc.emissions.estimation import ratios
from hmmc.value import Value, given

MOST_AGES = 100_000
RAREST = 1e-250  # The least hazard of a family: times a move's probability, it is still not 0.
LEAST_VALUE, MOST_VALUE = 1e-8, 1e8  # Of a mean less 1, and of a size.


class ByAge(NamedTuple):
    """(N, ages): the probabilities, or counts, that a stay ends at or goes on after each age."""

    ends: Floats
    goes_on: Floats


class Durations(Value):
    """Parameters are keyed as in `fixed`. The hazard at the last age holds from there on."""

    n_ages: int

    @property
    def _parts(self) -> dict[str, Floats]:
        raise NotImplementedError

    def _kinds(self) -> dict[str, Constraint]:
        raise NotImplementedError

    def _with(self, parts: Mapping[str, Floats]) -> Self:
        raise NotImplementedError

    @cached_property
    def _hazards(self) -> ByAge:
        raise NotImplementedError

    def _updated(
        self, counts: ByAge, fixed: frozenset[str], pseudocount: float
    ) -> dict[str, Floats]:
        """The M-step."""
        raise NotImplementedError

    def _slopes(self, counts: ByAge) -> dict[str, Floats]:
        """Of the expected log likelihood, in each of `_parts`."""
        raise NotImplementedError

    def _started(self, means: Floats) -> Self:
        """Itself if it has parameters. Otherwise broad durations with about these means."""
        raise NotImplementedError

    def _reordered(self, order: Array) -> Self:
        return self._with({name: value[order] for name, value in self._parts.items()})

    def _mean(self) -> Floats:
        ends, goes_on = self._hazards
        beyond = goes_on.cumprod(axis=1)
        return 1 + beyond[:, :-1].sum(axis=1) + beyond[:, -1] / ends[:, -1]


class DurationTable(Durations):
    """A probability for each length of stay, or a template for so many lengths."""

    def __init__(self, probs: ArrayLike | None, n_ages: int = 0) -> None:
        table = None if probs is None else probability_rows("durations", probs, 2)
        self._set(probs=table, n_ages=n_ages if table is None else table.shape[1])

    probs: Floats

    def _arguments(self) -> dict[str, Any]:
        return {"probs": self.probs, "n_ages": self.n_ages}

    @property
    def _parts(self) -> dict[str, Floats]:
        return given(durations=self.probs)

    def _kinds(self) -> dict[str, Constraint]:
        return {"durations": SIMPLEX}

    def _with(self, parts: Mapping[str, Floats]) -> Self:
        return type(self)(parts["durations"]) if "durations" in parts else self

    @cached_property
    def _lasting(self) -> Floats:
        """The probability of reaching each age, and one more."""
        return np.pad(self.probs, ((0, 0), (0, 1)))[:, ::-1].cumsum(axis=1)[:, ::-1]

    @cached_property
    def _hazards(self) -> ByAge:
        is_reached = self._lasting[:, :-1] > 0
        reached = np.where(is_reached, self._lasting[:, :-1], 1)
        return ByAge(np.where(is_reached, self.probs / reached, 1), self._lasting[:, 1:] / reached)

    def _updated(
        self, counts: ByAge, fixed: frozenset[str], pseudocount: float
    ) -> dict[str, Floats]:
        return {"durations": SIMPLEX.estimate(self._completed(counts), self.probs, pseudocount)}

    def _slopes(self, counts: ByAge) -> dict[str, Floats]:
        return {"durations": ratios(self._completed(counts), self.probs)}

    def _completed(self, counts: ByAge) -> Floats:
        """A stay that the data cuts short is shared among the lengths that it could have had."""
        cut = counts.goes_on[:, :-1] - (counts.ends + counts.goes_on)[:, 1:]
        shares = cut.clip(0) / self._lasting[:, 1:-1].clip(RAREST)
        return counts.ends + self.probs * np.pad(shares.cumsum(axis=1), ((0, 0), (1, 0)))

    def _started(self, means: Floats) -> Self:
        if self._parts:
            return self
        geometric = (1 - 1 / means[:, None]) ** np.arange(self.n_ages)
        geometric /= geometric.sum(axis=1, keepdims=True)
        return type(self)(0.98 * geometric + 0.02 / self.n_ages)


class AboveOne(Positive):
    def places(self, like: Floats) -> Array:
        return super().places(like - 1)

    def pull(self, slopes: Floats, value: Floats, like: Floats) -> Floats:
        return super().pull(slopes, value - 1, like - 1)

    def pack(self, value: Floats, like: Floats) -> Floats:
        return np.log(value - 1)

    def unpack(self, vector: Floats, like: Floats) -> Floats:
        return 1 + np.exp(vector).clip(LEAST_VALUE, MOST_VALUE)


class DurationFamily(Durations):
    """A stay is 1 plus a count from some family: up to the age `exact_to`, if there is one."""

    constraints: ClassVar[Mapping[str, Constraint]]
    means: Floats
    exact_to: int | None

    def _set_checked(self, exact_to: int | None, **parameters: ArrayLike | None) -> None:
        if exact_to is not None:
            exact_to = whole_number("exact_to", exact_to, 1, MOST_AGES)
        self._set(exact_to=exact_to, n_ages=exact_to or MOST_AGES, **dict.fromkeys(parameters))
        if given(**parameters) and len(given(**parameters)) < len(parameters):
            raise TypeError(f"give both {' and '.join(parameters)}, or neither for a template")
        for name, value in given(**parameters).items():
            array, least = float_array(name, value, 1), int(name == "means")
            good = (array > least) & (array <= 10 * MOST_VALUE)
            require(name, array, good, f"must be above {least} and at most {10 * MOST_VALUE:g}")
            self._set(**{name: array})
            require_shape(name, array, self.means.shape, "to match means")

    def _arguments(self) -> dict[str, Any]:
        return given(**{name: getattr(self, name) for name in (*self.constraints, "exact_to")})

    @property
    def _parts(self) -> dict[str, Floats]:
        return given(**{f"durations.{name}": getattr(self, name) for name in self.constraints})

    def _kinds(self) -> dict[str, Constraint]:
        return {f"durations.{name}": kind for name, kind in self.constraints.items()}

    def _with(self, parts: Mapping[str, Floats]) -> Self:
        own = {name.partition(".")[2]: parts[name] for name in self._kinds() if name in parts}
        return self.replace(**own) if own else self

    @staticmethod
    def _log_terms(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """For rows of the mean count and any size: log P(0), and log P(k + 1) / P(k) by k."""
        raise NotImplementedError

    def _log_hazards(self, values: Floats, n: int) -> ByAge:
        """What lies past the last age is found by subtraction, or summed if it is too small for
        that, in which case its terms soon vanish."""
        first, ratios = self._log_terms(values, np.arange(12.0 * n + 64))
        terms, later = np.hsplit(np.hstack([first, ratios]).cumsum(axis=1), [n])
        top = later.max(axis=1, keepdims=True)
        summed = top + np.log(np.exp((later - top).clip(-700)).sum(axis=1, keepdims=True))
        positive = -np.expm1(first)
        left = positive - np.exp(terms[:, 1:]).sum(axis=1, keepdims=True)
        rest = np.where(left > 1e-3 * positive, np.log(left.clip(RAREST)), summed)
        terms = np.hstack([terms, rest])
        lasting = np.logaddexp.accumulate(terms[:, ::-1], axis=1)[:, ::-1]
        return ByAge(terms[:, :n] - lasting[:, :n], np.diff(lasting[:, : n + 1]))

    @property
    def _values(self) -> Floats:
        return np.column_stack([self.means - 1, *list(self._parts.values())[1:]])

    @cached_property
    def _hazards(self) -> ByAge:
        return ByAge(*np.exp(self._log_hazards(self._values, self.n_ages)).clip(RAREST, 1))

    def _bounding(self, n_ages: int) -> ByAge:
        """Hazards whose last age gives each longer stay at least its true probability.

        The ratio of a length's probability to the one before is monotone, so it is largest there
        or in the limit.
        """
        ends, goes_on = np.exp(self._log_hazards(self._values, n_ages)).clip(RAREST, 1)
        ratios = self._log_terms(self._values, np.array([n_ages - 1, 1e100]))[1]
        goes_on[:, -1] = np.exp(ratios.max(axis=1))
        return ByAge(ends, goes_on)

    def _log_lengths(self, n: int) -> tuple[Floats, Array]:
        """(N, n): the log probability of each length. And whether those are concave, or convex."""
        first, ratios = self._log_terms(self._values, np.arange(n - 1.0))
        return np.hstack([first, ratios]).cumsum(axis=1), ratios[:, 0] >= ratios[:, -1]

    def _ages_for(self, share: float, states: Array) -> int:
        """An age that at most this share of any of these states' stays reach, or MOST_AGES + 1."""
        values, n = self._values[states], 32
        while True:
            first, ratios = self._log_terms(values, np.append(np.arange(n - 1.0), 1e100))
            terms = np.hstack([first, ratios[:, :-1]]).cumsum(axis=1)
            slowest = np.exp(np.maximum(ratios, ratios[:, -1:]))
            slowest[:, -1] = slowest[:, -2]
            is_rare = (np.exp(terms) < share * (1 - slowest)).all(axis=0)
            if is_rare.any() or n > MOST_AGES:
                return min(int(np.append(is_rare, True).argmax()) + 2, MOST_AGES + 1)
            n *= 4

    def _mean(self) -> Floats:
        return self.means if self.exact_to is None else super()._mean()

    def _updated(
        self, counts: ByAge, fixed: frozenset[str], pseudocount: float
    ) -> dict[str, Floats]:
        """A Newton step in the log of each parameter in turn, at the best of several lengths."""
        values, states, new = self._values, np.arange(len(self.means)), {}

        def tried(column: int, shifts: Floats) -> tuple[Floats, Floats]:
            trials = np.tile(values, (len(shifts), 1, 1))
            moved = (values[:, column] * np.exp(shifts)).clip(LEAST_VALUE, MOST_VALUE)
            trials[..., column] = np.where(shifts == 0, values[:, column], moved)
            hazards = self._log_hazards(np.concatenate(trials), counts.ends.shape[1])
            logs = np.reshape(hazards, (2, -1, *counts.ends.shape))
            return trials, np.einsum("ktna,kna->tn", logs.clip(np.log(RAREST)), counts)

        for column, name in enumerate(self._parts):
            if name in fixed:
                continue
            below, here, above = tried(column, np.array([[-1e-3], [0], [1e-3]]))[1]
            bend = np.maximum(2 * here - below - above, 1e-300)
            step = (above - below).clip(-3e3 * bend, 3e3 * bend) * 5e-4 / bend
            trials, scores = tried(column, np.outer([0, 1, 0.4, 0.1], step))
            values = trials[scores.argmax(axis=0), states]
            new[name] = values[:, column] + (column == 0)
        return new

    def _slopes(self, counts: ByAge) -> dict[str, Floats]:
        """By differences of the hazards, for all states at once."""
        values, slopes = self._values, {}
        for column, name in enumerate(self._parts):
            change = 1e-4 * values * (np.arange(values.shape[1]) == column)
            ends = np.vstack([values + change, values - change])
            hazards = self._log_hazards(ends, counts.ends.shape[1])
            logs = np.reshape(hazards, (2, 2, *counts.ends.shape)).clip(np.log(RAREST))
            gains = np.einsum("kna,kna->n", logs[:, 0] - logs[:, 1], counts)
            slopes[name] = ratios(gains, 2 * change[:, column])
        return slopes

    def _started(self, means: Floats) -> Self:
        if self._parts:
            return self
        return self.replace(**(dict.fromkeys(self.constraints, means**0) | {"means": means}))


class PoissonDurations(DurationFamily):
    """A stay lasts 1 step plus a Poisson number. Without `means` it is a template for `fit`.

    Args:
        means: (N,): the mean stay in each state, above 1.
        exact_to: By default every stay is exact. With it, an older stay keeps the chance of ending
            that it had at this age, so a step has a fixed cost, in proportion to it.
    """

    constraints: ClassVar = {"means": AboveOne()}

    def __init__(self, means: ArrayLike | None = None, *, exact_to: int | None = None) -> None:
        self._set_checked(exact_to, means=means)

    @staticmethod
    def _log_terms(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
        return -values, np.log(values / (counts + 1))


class NegativeBinomialDurations(DurationFamily):
    """A stay lasts 1 step plus a negative binomial number. Without parameters it is a template.

    Args:
        means: (N,): the mean stay in each state, above 1.
        sizes: (N,): 1 is the geometric stay of an HMM, and a large size is nearly Poisson.
        exact_to: As for `PoissonDurations`.
    """

    constraints: ClassVar = {"means": AboveOne(), "sizes": POSITIVE}
    sizes: Floats

    def __init__(
        self,
        means: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
        *,
        exact_to: int | None = None,
    ) -> None:
        self._set_checked(exact_to, means=means, sizes=sizes)

    @staticmethod
    def _log_terms(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
        means, sizes = values[:, :1], values[:, 1:]
        share = means / (means + sizes)
        ratios = np.log(share * (counts + sizes) / (counts + 1))
        return -sizes * np.logaddexp(0, np.log(means) - np.log(sizes)), ratios
