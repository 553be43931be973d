"""Stand-ins for the fitting classes that earlier releases pickled. Each becomes today's object."""

from typing import Any

from hmmc.fitting.result import FitResult, count_free, shaped_parts


class ReleasedFit:
    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        best = state["_best"]
        self.__class__ = FitResult
        public = ("model", "log_likelihood", "history", "converged", "n_iter", "n_steps")
        self.__setstate__(
            {name: state[name] for name in public}
            | {"version": 1, "max_log_likelihood": state["log_likelihood"]}
            | {"parts": shaped_parts(best), "n_parameters": count_free(best)}
            | {"standard_errors": state.get("_errors") and _shaped(best, state["_errors"])}
        )


def _shaped(candidate: Any, values: dict[str, Any]) -> dict[str, Any]:
    return {name: candidate.shaped(name, value) for name, value in values.items()}
