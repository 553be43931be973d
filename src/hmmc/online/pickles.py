"""What a stream's pickle holds beside its constructor's arguments: a dict with a version.

Version 1 had a tuple, with the recent observations in an object around it.
"""

from typing import Any

import numpy as np

from hmmc._native.online import BELIEF

VERSION = 2
type State = dict[str, Any]


def upgraded(state: Any) -> State:
    """A state of any version as one of this."""
    if isinstance(state, dict):
        if state["version"] > VERSION:
            raise ValueError(f"this stream's pickle has version {state['version']}: upgrade hmmc")
        return state
    match state:
        case (records,):
            parts = {"records": records}
        case (belief, links):
            parts = dict(zip(BELIEF, belief, strict=True)) | {"links": links}
        case (n_steps, last, scores):
            parts = {"n_steps": n_steps, "last": last, "scores": scores}
        case _:
            parts = dict(zip(BELIEF, state, strict=True))
    return parts | {"version": 1, "recent": {}}


def with_first_contexts(reduced: Any, contexts: Any) -> Any:
    """Opens a version 1 stream that remembers observations."""
    kind, arguments, state = reduced
    stream, state = kind(*arguments), upgraded(state)
    n_steps = state["records"][:, -1] if "records" in state else np.array([state["n_steps"]])
    rows = np.where((n_steps == contexts.n_steps_after)[:, None], contexts.after, contexts.before)
    rows = rows.reshape(len(rows), -1, getattr(contexts, "width", 1))
    stream.__setstate__(state | {"recent": {"observations": rows}})
    return stream
