from collections.abc import Sequence
from typing import Any

type Array = Any  # NumPy's, or a PyTorch tensor on the CPU.
type Four = Sequence[Array | None]

XLA_HANDLERS: dict[str, object]

def run(
    log_weights: Four,
    lengths: Array | None,
    mask: Array | None,
    tags: Array | None,
    values: Array,
    threads: int | None,
    *,
    gradients: Four | None = None,
    weights: Array | None = None,
    unit_gradients: Four | None = None,
    states: Array | None = None,
) -> None: ...
