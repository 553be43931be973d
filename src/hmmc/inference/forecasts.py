"""What a forecast gives: the distribution of each coming step."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmc.arrays import Array, Floats, float_array, read_only, require, whole_number
from hmmc.data.columns import floats_in
from hmmc.emissions import ContextCategorical, Emissions, Gaussian, Independent
from hmmc.emissions.conditional import Conditional, InContext
from hmmc.inference import blends, lagged
from hmmc.inference.future import Future

MAX_VALUES = 2**30  # In one result.
MAX_LAGGED_STEPS = 10_000


class Forecast:
    """The distribution of each coming step, the next one first.

    For many sequences, `probs`, `mean`, `variance` and `covariance` have one more axis in front,
    with an entry for each.

    Attributes:
        probs: (horizon, N): the probability of each state.
    """

    _futures: Sequence[Future] = ()  # One for each sequence.

    def __init__(self, probs: Floats, emissions: Emissions, futures: Sequence[Future] = ()) -> None:
        self.probs = read_only(probs)
        self._emissions, self._futures = emissions, futures

    @cached_property
    def mean(self) -> Floats:
        """(horizon,) or (horizon, D): the expected observation; NaN where there is none."""
        if not self._emissions.is_conditional:
            return self._by_step(self._emissions._blended_mean(self._rows))
        return self._joined(
            [
                blends.weighted(self._rows, means)
                if part.is_conditional
                else part._blended_mean(self._rows)
                for part, means in zip(self._parts, self._state_means, strict=True)
            ]
        )

    @cached_property
    def variance(self) -> Floats:
        """Of each feature, in the shape of `mean`; infinite or NaN where there is none."""
        return self._spread(False).reshape(self.mean.shape)

    @cached_property
    def covariance(self) -> Floats:
        """(horizon, D, D): among the features of each step."""
        return self._by_step(self._spread(True))

    def quantile(self, q: ArrayLike) -> Floats:
        """The least value of each feature whose cumulative probability reaches `q`.

        In the shape of `mean`. A list of levels adds an axis in front.
        """
        if isinstance(q, float) and 0 < q < 1:
            return self._quantile(q)
        levels = float_array("q", q, 0, 1)
        listed = levels.reshape(-1)
        require("q", listed, (listed > 0) & (listed < 1), "must be above 0 and below 1")
        found = [self._quantile(level) for level in listed.tolist()]
        return np.stack(found) if levels.ndim else found[0]

    def cdf(self, values: ArrayLike) -> Floats:
        """Each feature's probability of being at most `values`, which broadcast against `mean`.

        Raises:
            ValueError: They do not broadcast.
        """
        given, shape = floats_in(values), self.mean.shape
        try:
            x = np.broadcast_to(given, np.broadcast_shapes(given.shape, shape))
        except ValueError:
            raise ValueError(
                f"values has shape {given.shape}, which does not broadcast against {shape}. For "
                f"several values at every step, give it shape {(given.size, *[1] * len(shape))}"
            ) from None
        # An axis of the mean that has one entry may have been stretched: such axes go in front.
        lead = x.ndim - len(shape)
        own = [lead + axis for axis, size in enumerate(shape) if size > 1]
        ends = range(x.ndim - len(own), x.ndim)
        moved = np.moveaxis(np.where(np.isnan(x), 0, x), own, ends)
        tables = moved.reshape(-1, len(self._rows), self._spans[-1].stop)
        found = np.reshape([self._cdf(table) for table in tables], moved.shape)
        return np.where(np.isnan(x), np.nan, np.moveaxis(found, ends, own))

    def sample(self, n: int, *, seed: Any = None) -> Array:
        """`n` whole futures, each in the shape of `mean`: (n, horizon) or (n, horizon, D).

        The steps of one future depend on each other as the model says. `seed` may be a NumPy
        `Generator`.
        """
        if isinstance(self._emissions, ContextCategorical):
            raise NotImplementedError("a forecast of ContextCategorical has only the states")
        n = whole_number("n", n, 1, max(MAX_VALUES // len(self._rows), 1))
        rng, each = np.random.default_rng(seed), []
        for future in self._futures:
            drawn = future.draw(self._parts, n, rng)
            is_numeric = len(drawn) == 1 or all(own.dtype.kind in "biuf" for own in drawn)
            each.append(np.concatenate(drawn, axis=2, dtype=None if is_numeric else object))
        futures = np.stack(each, axis=1).reshape(n, *self.probs.shape[:-1], -1)
        return futures[..., 0] if futures.shape[-1] == 1 and self._is_flat else futures

    def __repr__(self) -> str:
        return f"Forecast(horizon={self.probs.shape[-2]}, n_states={self.probs.shape[-1]})"

    # A row is one step of one sequence.

    @cached_property
    def _rows(self) -> Floats:
        return self.probs.reshape(-1, self.probs.shape[-1])

    @cached_property
    def _parts(self) -> list[Emissions]:
        return [part for part, _ in self._emissions._parts(1)]

    def _by_step(self, values: Floats) -> Floats:
        return values.reshape(*self.probs.shape[:-1], *values.shape[1:])

    @cached_property
    def _is_flat(self) -> bool:
        """Whether an observation has no axis of features."""
        if len(self._parts) > 1 or isinstance(
            getattr(self._emissions, "_inner", self._emissions), Independent
        ):
            return False
        if self._emissions.is_conditional:
            return self._in_context(0).mean().ndim == 2
        return np.ndim(self._emissions.sample(np.zeros(1, np.int64), np.random.default_rng(0))) == 1

    def _joined(self, each: list[Floats]) -> Floats:
        """From each part's rows."""
        values = np.column_stack(each)
        return self._by_step(values[:, 0] if self._is_flat else values)

    def _contexts(self, place: int) -> Floats:
        return np.concatenate([future.contexts(place, True) for future in self._futures])

    def _conditional(self, place: int) -> Conditional:
        part = self._parts[place]
        assert isinstance(part, Conditional)
        return part

    def _in_context(self, place: int) -> InContext:
        return InContext(self._conditional(place), self._contexts(place))

    @cached_property
    def _spans(self) -> list[slice]:
        """Each part's features."""
        widths = (means.shape[2] for means in self._state_means)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def _lagged_moments(self, has_spread: bool) -> tuple[Floats, Floats]:
        """Of the features with lags, given each row's state."""
        parts = {k: self._conditional(k) for k, part in enumerate(self._parts) if part.lags}
        each = [
            lagged.moments(own, lagged.Lines.of(own, parts), has_spread) for own in self._futures
        ]
        means, covariances = map(np.concatenate, zip(*each, strict=True))
        return means, covariances

    @cached_property
    def _state_means(self) -> list[Floats]:
        """For each part, (rows or 1, N, its features), given the state."""
        rest = self._lagged_moments(False)[0] if self._emissions.lags else np.empty(0)
        found, n = [], self._rows.shape[1]
        for place, part in enumerate(self._parts):
            if part.lags:
                own, rest = np.split(rest, [self._conditional(place).n_features or 1], axis=2)
            elif part.is_conditional:
                own = self._in_context(place).mean().reshape(len(self._rows), n, -1)
            else:
                own = np.asarray(part.mean(), np.float64).reshape(1, n, -1)
            found.append(own)
        return found

    def _spread(self, is_full: bool) -> Floats:
        """That within a state, plus that of the states' means: (rows, D) or (rows, D, D)."""
        rows, width = self._rows, self._spans[-1].stop
        total = np.zeros((len(rows), *[width] * (1 + is_full)))
        if total.size * rows.shape[1] > MAX_VALUES:
            raise ValueError(f"this spread takes over {MAX_VALUES:,} numbers: shorten the horizon")

        def add(features: Array, within: Floats) -> None:
            where: Any = (slice(None), *np.ix_(*[features] * (1 + is_full)))
            total[where] += blends.weighted(
                rows, within.reshape(-1, rows.shape[1], *within.shape[1:])
            )

        features, with_lags = np.arange(width), []
        for place, (part, span) in enumerate(zip(self._parts, self._spans, strict=True)):
            if part.lags:
                with_lags += features[span].tolist()
                continue
            plain = self._in_context(place).plain if part.is_conditional else part
            within = plain._covariances() if is_full else np.asarray(plain.variance(), np.float64)
            add(
                features[span],
                within.reshape(len(within), *[span.stop - span.start] * (1 + is_full)),
            )
        if with_lags:
            within = np.concatenate(self._lagged_moments(True)[1])
            add(np.array(with_lags), within if is_full else within.diagonal(0, 1, 2))
        means = [np.broadcast_to(own, (*rows.shape, own.shape[2])) for own in self._state_means]
        with np.errstate(invalid="ignore"):
            apart = np.concatenate(means, axis=2) - self.mean.reshape(len(rows), 1, width)
            squares = apart[..., :, None] * apart[..., None, :] if is_full else apart**2
            return np.asarray(total + blends.weighted(rows, squares))

    @cached_property
    def _paths(self) -> dict[int, list[tuple[Floats, Gaussian]]]:
        """For each part with lags: each row as a blend over the paths that lead to it."""
        if len(self._rows) > MAX_LAGGED_STEPS:
            raise ValueError(
                f"with lags, quantile and cdf take up to {MAX_LAGGED_STEPS:,} steps in all"
            )
        return {
            place: [
                blend
                for future in self._futures
                for blend in lagged.blends(
                    future, lagged.Lines.of(future, {place: self._conditional(place)})
                )
            ]
            for place, part in enumerate(self._parts)
            if part.lags
        }

    def _quantile(self, q: float) -> Floats:
        if self._parts[0] is self._emissions and not self._emissions.is_conditional:
            return self._by_step(blends.quantiles(self._emissions, self._rows, q))
        each = []
        for place, part in enumerate(self._parts):
            if part.lags:
                own = np.vstack(
                    [blends.quantiles(normals, p[None], q) for p, normals in self._paths[place]]
                )
            elif part.is_conditional:
                own = self._conditional(place)._quantiles_in(self._contexts(place), self._rows, q)
            else:
                own = blends.quantiles(part, self._rows, q)
            each.append(own)
        return np.column_stack(each).reshape(self.mean.shape)

    def _cdf(self, x: Floats) -> Floats:
        each = []
        for place, (part, span) in enumerate(zip(self._parts, self._spans, strict=True)):
            if part.lags:
                steps = zip(self._paths[place], x[:, span], strict=True)
                own = np.vstack(
                    [blends.cdf(normals, p[None], row[None]) for (p, normals), row in steps]
                )
            elif part.is_conditional:
                own = blends.cdf_in(
                    self._conditional(place), self._contexts(place), self._rows, x[:, span]
                )
            else:
                own = blends.cdf(part, self._rows, x[:, span])
            each.append(own)
        return np.hstack(each)
