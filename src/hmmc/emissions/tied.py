"""States that share their emissions."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hmmc._native.engine import MAX_STATES
from hmmc.arrays import Array, Floats, index_array, read_only
from hmmc.constraints import Constraint
from hmmc.data import Encoded, Table
from hmmc.data.inputs import Context, Inputs
from hmmc.emissions.base import Emissions, Factor, Learner, Setting
from hmmc.emissions.conditional import Conditional
from hmmc.emissions.contextual import ContextCategorical
from hmmc.emissions.log_scores import LogScores


class Tied(Conditional):
    """State i emits from row `index[i]` of `family`, so that states can share a distribution.

    Args:
        family: Any family with K rows, or a template.
        index: (N,): whole numbers from 0 to K - 1, each of which occurs.

    Its parameters are the family's, with K rows, and `fixed` names them just as it would those.
    """

    family: Any
    index: NDArray[np.int32]
    _tells_states_apart = True

    def __init__(self, family: Emissions, index: ArrayLike) -> None:
        parts = [part for part, _ in family._parts(1)] if isinstance(family, Emissions) else [None]
        for part in parts:
            if part is None or isinstance(part, LogScores | ContextCategorical | Tied):
                raise TypeError(
                    f"Tied takes a family of densities that is not tied, not {family!r}"
                )
        rows = index_array("index", index, family.n_states or MAX_STATES)
        uses = np.bincount(rows, minlength=family.n_states or 0)
        if not uses.all():
            raise ValueError(f"no state emits from row {uses.argmin()}: index must use every row")
        self._set(index=rows)
        self._hold(family)

    def _hold(self, family: Emissions) -> None:
        self._set(family=family, lags=family.lags, is_discrete=family.is_discrete)
        self._set(is_conditional=family.is_conditional, takes_tokens=family.takes_tokens)

    def _of(self, family: Emissions, index: Array | None = None) -> Self:
        new = super()._with(**({} if index is None else {"index": index}))
        new._hold(family)
        return new

    def _arguments(self) -> dict[str, Any]:
        return {"family": self.family, "index": self.index}

    @property
    def parameters(self) -> dict[str, Floats]:
        return dict(self.family.parameters)

    @property
    def n_states(self) -> int:  # type: ignore[override]
        return len(self._rows)

    @property
    def _rows(self) -> Array:
        """`index`; or one state, while a template's family has only the one it was bound to."""
        is_short = self.family.n_states == 1 and self.index.any()
        return self.index[:1] * 0 if is_short else self.index

    @property
    def is_template(self) -> bool:
        return bool(self.family.is_template)

    @property
    def _is_opaque(self) -> bool:
        return bool(self.family._is_opaque)

    @property
    def n_features(self) -> int | None:
        return getattr(self.family, "n_features", None)

    @property
    def n_inputs(self) -> int:  # type: ignore[override]
        return int(self.family.n_inputs)

    @property
    def column_names(self) -> Sequence[Hashable] | None:  # type: ignore[override]
        return self._inner.column_names

    @property
    def _inner(self) -> Emissions:
        inner: Emissions = self.family
        return inner

    @property
    def _conditional(self) -> Conditional:
        inner: Conditional = self.family
        return inner

    def _pooled(self, weights: Floats) -> Floats:
        """(T, K), from (T, N)."""
        sums = np.zeros((self.index.max() + 1, len(weights)))
        np.add.at(sums, self._rows, weights.T)
        return sums.T

    # Scoring, sampling and forecasts.

    def _factors(self, n_columns: int) -> list[Factor] | None:
        factors, index = self._inner._factors(self.family.n_states or 1), self._rows
        return factors and [
            Factor(f"tied {name}", width, np.column_stack([index, rows[index]]))
            for name, width, rows in factors
        ]

    def _parts(self, n_features: int) -> list[tuple[Emissions, slice]]:
        parts = self._inner._parts(n_features)
        return [(self._of(part), span) for part, span in parts]

    def _encode(self, table: Table) -> Encoded:
        return self._inner._encode(table)

    def _encode_in(self, table: Table, context: Context) -> Encoded:
        return self._inner._encode_in(table, context)

    def _encoded_names(self, names: list[Any]) -> list[Any]:
        return self._inner._encoded_names(names)

    def _problem_with(self, row: Table) -> str:
        return self._inner._problem_with(row)

    def log_density(self, x: Floats) -> Floats:
        return np.asarray(self._inner.log_density(x))[:, self._rows]

    def sample(self, states: Array, rng: np.random.Generator) -> Array:
        return self._inner.sample(self.index[states], rng)

    def _sample_in(self, states: Array, rng: np.random.Generator, inputs: Inputs | None) -> Array:
        return self._inner._sample_in(self.index[states], rng, inputs)

    def mean(self) -> Floats:
        return np.asarray(self._inner.mean())[self.index]

    def variance(self) -> Floats:
        return np.asarray(self._inner.variance())[self.index]

    def _covariances(self) -> Floats:
        return self._inner._covariances()[self.index]

    def cdf(self, x: Floats) -> Floats:
        return np.asarray(self._inner.cdf(x))[:, self.index]

    def _blended_mean(self, probs: Floats) -> Floats:
        return self._inner._blended_mean(self._pooled(probs))

    def _blended_quantile(self, probs: Floats, q: float) -> Floats:
        return self._inner._blended_quantile(self._pooled(probs), q)

    def _residuals(self, probs: Floats, x: Floats) -> Floats:
        return self._inner._residuals(self._pooled(probs), x)

    def _at(self, contexts: Floats, states: Array) -> Emissions:
        return self._conditional._at(contexts, self.index[states])

    def _covariates(self, inputs: Inputs | None, needed: Array) -> Floats:
        return self._conditional._covariates(inputs, needed)

    def _lag_coefficients(self) -> Floats:
        return self._conditional._lag_coefficients()[self.index]

    # Learning. The statistics are the family's own.

    def statistics(self, x: Floats, weights: Floats) -> Floats:
        return self._inner.statistics(x, self._pooled(weights))

    def _constraints(self) -> dict[str, Constraint]:
        return self._inner._constraints()

    def _with(self, **values: Floats) -> Self:
        return self._of(self._inner._with(**values))

    def _parameters_named(self, name: str) -> list[str]:
        return self._inner._parameters_named(name.removeprefix("family."))

    def _for_inputs(self, inputs: Inputs | None) -> Self:
        return self._of(self._inner._for_inputs(inputs))

    def _bound(self, table: Table) -> Self:
        return self._of(self._inner._bound(table))

    def _telling_rows(self, table: Table) -> Array:
        return self._inner._telling_rows(table)

    def _floors(self, x: Floats, is_given: bool) -> Any:
        return self._inner._floors(x, is_given)

    def _learners(self, statistics: list[Floats], setting: Setting) -> list[Learner]:
        """The family itself has its spreads reviewed, with the rows of all its states pooled."""
        learners = self._inner._learners(statistics, setting)
        return [learner._replace(index=self.index) for learner in learners]

    def _with_learners(self, parts: list[Emissions], floors: list[Any]) -> tuple[Self, Any]:
        family, own = self._inner._with_learners(parts, floors)
        return self._of(family), own

    def _points(self, x: Floats) -> Floats:
        return self._inner._points(x)

    def _started(
        self, x: Floats, states: Array, n_states: int, setting: Setting, rng: np.random.Generator
    ) -> Self:
        n_rows = int(self.index.max()) + 1
        return self._of(self._inner._started(x, self.index[states], n_rows, setting, rng))

    def _updated(self, statistics: list[Floats], setting: Setting) -> Self:
        return self._of(self._inner._updated(statistics, setting))

    def _slopes(self, statistics: list[Floats]) -> dict[str, Floats] | None:
        return self._inner._slopes(statistics)

    def _recentred(self, statistics: list[Floats], new: Self) -> list[Floats]:
        return self._inner._recentred(statistics, new.family)

    def _completed(
        self, table: Table, statistics: Callable[[], list[Floats]], setting: Setting
    ) -> Self:
        family = self._inner._completed(table, statistics, setting)
        return self if family is self.family else self._of(family)

    def _moments(self) -> tuple[Floats, Floats] | None:
        moments = self._inner._moments()
        return moments and (moments[0][self.index], moments[1][self.index])

    def _reordered(self, order: Array) -> Self:
        return self._of(self.family, read_only(self.index[order]))

    def _repeated(self, n_states: int) -> Self:
        return self._of(self._inner._repeated(int(self.index.max()) + 1))
