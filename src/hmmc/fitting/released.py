"""Stand-ins for the fitting classes that earlier releases pickled. Each becomes today's object."""

from typing import Any, NamedTuple

import numpy as np

from hmmc.counts import Counts
from hmmc.fitting.candidate import Candidate
from hmmc.fitting.result import FitResult, count_free, shaped_parts
from hmmc.fitting.rules import Rules
from hmmc.fitting.stepwise import StepwiseEM
from hmmc.models.hmm import HMM


class Frame(NamedTuple):
    states: Any = None
    end: Any = None
    normalized: bool = True
    is_stationary: bool = False


class Fields(tuple[Any, ...]):
    """Any named tuple."""

    def __new__(cls, *fields: Any) -> Any:
        return super().__new__(cls, fields)


class OldCounts:
    def __new__(cls, *fields: Any) -> Any:
        return Counts(*fields[:5])  # A sixth was always None in a learner.


class OldCandidate:
    """Those of a plain HMM were pickled by their arguments, and the others by their attributes."""

    def __init__(self, start: Any, moves: Any, emissions: Any, frame: Frame, rules: Rules) -> None:
        self.start, self.transitions = start, moves.matrix(moves.weights)
        self.emissions, self.frame, self.rules = emissions, frame, rules

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:  # A dict, then any slots.
            vars(self).update(part or {})

    def today(self) -> Candidate:
        own = vars(self)
        if "own" in own:
            return Candidate(own["own"], self.rules, own.get("is_stationary", False))
        states, end, normalized, is_stationary = self.frame
        transitions = own.get("logit") or self.transitions
        model = HMM(
            self.start, transitions, self.emissions, states=states, end=end, normalized=normalized
        )
        return Candidate(model, self.rules, is_stationary)


class OldFit:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        best, errors = state["_best"].today(), state.get("_errors")
        public = ("model", "log_likelihood", "history", "converged", "n_iter", "n_steps")
        self.__class__ = FitResult
        self.__setstate__(
            {name: state[name] for name in public}
            | {"version": 1, "max_log_likelihood": state["log_likelihood"]}
            | {"parts": shaped_parts(best), "n_parameters": count_free(best)}
            | {"standard_errors": errors and {k: best.shaped(k, errors[k]) for k in errors}}
        )


class OldLearner:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        old, counts, n_batches, n_steps, log_likelihood, belief = state["_learned"]
        now, (fixed, pseudocounts) = old.today(), state["_requests"]
        options = {name: state[f"_{name}"] for name in ("memory", "batch_size", "threads")}
        by_part = {name: size for name, size in pseudocounts.items() if "." not in name}
        setting = now.rules.setting
        self.__class__ = StepwiseEM
        self.__setstate__(
            {
                "version": 1,
                "first": state["_first"],
                "options": options | {"fixed": fixed, "pseudocount": by_part},
                "model": now.own,
                "floors": _floors(setting.floors),
                "is_flat": setting.is_flat,
                "progress": (counts and tuple(counts), n_batches, n_steps, log_likelihood, belief),
                "waiting": state["_waiting"],
                "past": state.get("_past"),
                "clock": None,
            }
        )


def _floors(old: Any) -> Any:
    """Most families kept limits on their parameters, where all now keep least variances."""
    if isinstance(old, list):
        return list(map(_floors, old))
    if not isinstance(old, dict):
        return None if old is None else np.atleast_1d(old)
    if "sizes" in old or not old:
        return old.get("sizes")
    if "scales" in old:
        return old["scales"][0] ** 2
    [(name, (least, most))] = old.items()
    return least if name == "log_variances" else most ** (-2.0 if name == "rates" else -1.0)
