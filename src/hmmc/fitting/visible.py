"""Fitting a Markov chain whose states are observed."""

from collections.abc import Iterable
from typing import Any

from hmmc.arrays import whole_number
from hmmc.data import BadRowError, read_sequences
from hmmc.emissions import Categorical
from hmmc.fitting.fitting import fit
from hmmc.fitting.masks import even_chain
from hmmc.fitting.result import FitResult
from hmmc.models.visible import MOST_VISIBLE, MarkovChain
from hmmc.transitions import Transitions


def fit_chain(
    x: Any, *, states: Iterable[Any] | None = None, transitions: Any = None, **options: Any
) -> FitResult:
    """Fits a `MarkovChain` by counting. Moves into and out of a missing step count in expectation.

    Args:
        x: One sequence of states or many, as for `fit`.
        states: By default those in `x`, sorted; for integers, 0 to the largest.
        transitions: As for `fit`; so too `options`, such as `lengths` and `pseudocount`.
    """
    family = Categorical(symbols=states)
    lengths, groups, inputs = map(options.get, ("lengths", "groups", "inputs"))
    sequences = read_sequences(x, family, lengths, groups, inputs=inputs)
    try:
        family = family._bound(sequences.table)
    except BadRowError as error:
        raise sequences.refusal(error) from None
    n = whole_number("the number of states", family.probs.shape[1], 1, MOST_VISIBLE)
    if isinstance(transitions, Transitions):
        if transitions.n_states not in (None, n) and family.symbols is None:
            raise ValueError(
                f"transitions has {transitions.n_states} states, but whole numbers are counted "
                f"from 0, which makes {n}: list the states in states="
            )
        options["transitions"], transitions = transitions, None
    start, moves = even_chain(transitions, n)
    return fit(x, MarkovChain(start, moves.matrix(moves.weights), states=family.symbols), **options)
