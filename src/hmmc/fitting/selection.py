"""Choosing the number of states."""

from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from hmmc.arrays import Floats, one_of, real_number, whole_number
from hmmc.data import Sequences, read_sequences, read_weights
from hmmc.emissions import Emissions, LogScores
from hmmc.fitting.batches import pieces_in
from hmmc.fitting.fitting import fit
from hmmc.fitting.result import FitResult


class Selection(NamedTuple):
    """The `best` fit, and by number of states each one's `scores` (lower is better) and `fits`."""

    best: FitResult
    scores: dict[int, float]
    fits: dict[int, FitResult]

    @property
    def n_states(self) -> int:
        """That of the best fit."""
        return self.best.model.n_states

    def __repr__(self) -> str:
        scores = ", ".join(f"{n}: {score:.2f}" for n, score in self.scores.items())
        return f"Selection(n_states={self.n_states}, scores={{{scores}}})"


def select_states(
    x: Any,
    template: Emissions,
    n_states: Iterable[int] = range(1, 7),
    *,
    criterion: str = "bic",
    held_out: float | None = None,
    **options: Any,
) -> Selection:
    """Fits a model for each of `n_states`, and picks the best.

    Args:
        criterion: "bic", "aic" or "held-out". The last fits the earlier data, and scores by minus
            the log likelihood of the rest; `best` is then fitted to all of it.
        held_out: The share to hold out, by default a quarter: of the sequences, or of the steps
            if there is only one.
        options: Passed to `fit`.
    """
    one_of("criterion", criterion, ("bic", "aic", "held-out"))
    if not isinstance(n_states, Iterable):
        raise TypeError(
            f"n_states must list the numbers to try, such as range(1, 7), not {n_states}"
        )
    sizes = sorted({whole_number("n_states", n, 1) for n in n_states})
    if not sizes or not getattr(template, "is_template", False):
        raise ValueError("select_states needs a template, and at least one number of states")
    if criterion != "held-out":
        if held_out is not None:
            raise ValueError('held_out= needs criterion="held-out"')
        fits = {n: fit(x, template, n, **options) for n in sizes}
        scores = {n: getattr(result, criterion) for n, result in fits.items()}
        return Selection(fits[min(scores, key=scores.__getitem__)], scores, fits)

    if options.get("labels") is not None or pieces_in(x) is not None:
        raise ValueError('criterion="held-out" takes no labels, and no batches')
    family = template if isinstance(template, Emissions) else LogScores()
    beside = {name: options.get(name) for name in ("lengths", "groups", "inputs")}
    whole = read_sequences(x, family, **beside)
    share = real_number("held_out", 0.25 if held_out is None else held_out, 1)
    split, kept, held = _split(whole, share, read_weights(options.get("weights"), whole))
    # Held sequences stay in with weight 0, so that their symbols are known.
    training: dict[str, Any] = options | dict.fromkeys(beside) | {"weights": kept}
    fits = {n: fit(split, template, n, **training) for n in sizes}
    scores = {}
    for n, result in fits.items():
        each = result.model.log_likelihood(split, threads=options.get("threads"))
        if split.lengths is not whole.lengths:  # The held steps follow the others.
            each[1] = np.sum(result.model.log_likelihood(whole)) - each[0]
        scores[n] = -float(held[held > 0] @ each[held > 0])
    return Selection(fit(x, template, min(scores, key=scores.__getitem__), **options), scores, fits)


def _split(
    whole: Sequences, share: float, weights: Floats | None
) -> tuple[Sequences, Floats, Floats]:
    """The sequences, with weights for training and for testing. A lone one is first cut in two."""
    bounds, split = whole.bounds, copy(whole)
    count = int(bounds[-1]) if len(bounds) == 2 else len(bounds) - 1
    if not 0 < share < 1 or count < 2:
        raise ValueError("held_out must be between 0 and 1, and the data more than one step")
    first_held = min(max(round(count * (1 - share)), 1), count - 1)
    if len(bounds) == 2:
        split.lengths, first_held, count = np.array([first_held, count - first_held]), 1, 2
    is_held = np.arange(count) >= first_held
    scale = np.ones(count) if weights is None else weights
    return split, scale * ~is_held, scale * is_held
