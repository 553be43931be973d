"""Sums and maxima over the paths of a lattice of tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hmmc.lattice import NAMES, check_shapes
from hmmc.torch import operators


def log_partition(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
) -> Tensor:
    """The log of the summed weights of all paths: () or (B,). See `hmmc.lattice.log_partition`.

    It has a reverse-mode derivative in all four log weights. An impossible sequence gives -inf
    and gradients of 0. One with NaN or +inf outside its padding gives NaN. Half precision, as
    under autocast, gives float32.
    """
    log_weights, lengths = _checked((log_start, log_transitions, log_scores, log_end), lengths)
    return sum_paths(log_weights, lengths, None, None)


def viterbi(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
) -> Tensor:
    """The states of the heaviest path: (T,) or (B, T) int64. See `hmmc.lattice.viterbi`.

    The padding holds -1, as does a sequence with no path. One with NaN or +inf holds -2.
    """
    log_weights, lengths = _checked((log_start, log_transitions, log_scores, log_end), lengths)
    return operators.viterbi(*detached(log_weights), lengths, None, None)


def sum_paths(
    log_weights: Sequence[Any], lengths: Tensor | None, mask: Tensor | None, tags: Tensor | None
) -> Tensor:
    with_gradients = False
    for part in log_weights if torch.is_grad_enabled() else ():
        with_gradients = with_gradients or (part is not None and part.requires_grad)
    return operators.Lattice.apply(*log_weights, lengths, mask, tags, with_gradients)[0]


def detached(log_weights: Sequence[Tensor | None]) -> list[Tensor | None]:
    return [None if part is None else part.detach() for part in log_weights]


def real(name: str, value: Any) -> Tensor:
    """In single or double precision."""
    tensor = value if isinstance(value, Tensor) else torch.as_tensor(value)
    if tensor.dtype in (torch.float32, torch.float64):
        return tensor
    if tensor.is_complex():
        raise TypeError(f"{name} must hold real numbers, not {tensor.dtype}")
    return tensor.float()


def whole(name: str, value: Any) -> Tensor:
    tensor = value if isinstance(value, Tensor) else torch.as_tensor(value)
    if tensor.dtype == torch.int64:
        return tensor
    if tensor.numel() and (tensor.is_floating_point() or tensor.is_complex()):
        raise TypeError(f"{name} must be whole numbers, not {tensor.dtype}")
    return tensor.long()


def _checked(given: tuple[Any, ...], lengths: Any) -> tuple[list[Tensor | None], Tensor | None]:
    log_weights = [
        None if part is None and name == "log_end" else real(name, part)
        for name, part in zip(NAMES, given, strict=True)
    ]
    lengths = None if lengths is None else whole("lengths", lengths)
    check_shapes(log_weights, lengths)
    return log_weights, lengths
