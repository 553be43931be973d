"""The lattice as PyTorch operators, with their shapes, derivatives and rules for `vmap`.

Each takes the four log weights, then `lengths`, `mask` and `tags` as in csrc/lattice/lattice.h.
The forward pass already finds the gradients of the sum. If the loss weighs all sequences alike,
the backward pass only scales them; otherwise it runs again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hmmc._native import lattice as native
from hmmc.lattice import NO_SECOND_DERIVATIVE, OWN_AXES

type Tensors = tuple[Tensor, ...]

N_INPUTS = 7
_INPUTS = (
    "Tensor start, Tensor transitions, Tensor scores, Tensor? end, "
    "Tensor? lengths, Tensor? mask, Tensor? tags"
)
_UNITS = "Tensor unit_start, Tensor unit_transitions, Tensor unit_scores, Tensor unit_end"
_AXES = (*OWN_AXES, 0, 1, 1, 0, *OWN_AXES)  # Of each argument in turn, after the batch's.


def _on_cpu(tensors: Sequence[Any]) -> list[Any]:
    return [part if part is None or part.is_cpu else part.cpu() for part in tensors]


def _like(log_weights: Sequence[Any], is_wanted: bool) -> list[Tensor]:
    """Room for the gradients. An operator cannot return None, so an absent one is empty."""
    return [
        torch.empty_like(part) if is_wanted and part is not None else log_weights[2].new_empty(0)
        for part in log_weights
    ]


def _run(inputs: Sequence[Any], gradients: Sequence[Tensor] | None, **options: Any) -> Tensor:
    """Takes tensors on any device, and gives the values on that of the scores."""
    start, transitions, scores, end, lengths, mask, tags = _on_cpu(inputs)
    outputs = gradients and [
        own if own.is_cpu else torch.empty_like(own, device="cpu")
        for own in gradients[: 3 if end is None else 4]
    ]
    values, threads = scores.new_empty(scores.shape[:-2]), torch.get_num_threads()
    log_weights = start, transitions, scores, end
    native.run(log_weights, lengths, mask, tags, values, threads, gradients=outputs, **options)
    for gradient, output in zip(gradients or (), outputs or (), strict=False):
        if gradient is not output:
            gradient.copy_(output)
    return values if scores is inputs[2] else values.to(inputs[2].device)


def _lattice(*arguments: Any) -> Tensors:
    gradients = _like(arguments[:4], arguments[-1])
    return _run(arguments[:-1], gradients if arguments[-1] else None), *gradients


def _lattice_shapes(*arguments: Any) -> Tensors:
    scores = arguments[2]
    return scores.new_empty(scores.shape[:-2]), *_like(arguments[:4], arguments[-1])


def _lattice_backward(*arguments: Any) -> Tensors:
    gradients = _like(arguments[:4], True)
    weights, *units = _on_cpu(arguments[N_INPUTS:])
    units = [unit for unit in units if unit.numel()]
    _run(arguments[:N_INPUTS], gradients, weights=weights, unit_gradients=units)
    return tuple(gradients)


def _lattice_backward_shapes(*arguments: Any) -> Tensors:
    return tuple(_like(arguments[:4], True))


def _viterbi(*inputs: Any) -> Tensor:
    states = torch.empty(inputs[2].shape[:-1], dtype=torch.int32, device="cpu")
    _run(inputs, None, states=states)
    return states.to(inputs[2].device, torch.int64)


def _viterbi_shapes(*inputs: Any) -> Tensor:
    return inputs[2].new_empty(inputs[2].shape[:-1], dtype=torch.int64)


def _mapped(operator: Any, info: Any, dims: Sequence[int | None], *arguments: Any) -> Any:
    """The mapped axis becomes one more axis of the batch, in front."""
    fronts = [
        part
        if not isinstance(part, Tensor)
        else part.expand(info.batch_size, *part.shape)
        if dim is None
        else part.movedim(dim, 0)
        for part, dim in zip(arguments, dims, strict=True)
    ]
    n_batch_axes = fronts[2].ndim - 2
    lined_up = [
        part[(slice(None), *[None] * (n_batch_axes + own - part.ndim))]
        if isinstance(part, Tensor)
        else part
        for part, own in zip(fronts, _AXES, strict=False)
    ]
    outputs = operator(*lined_up)
    if isinstance(outputs, Tensor):
        return outputs, 0
    gradients = [
        gradient.new_empty(info.batch_size, 0)
        if gradient.shape == (0,)
        else gradient.reshape(part.shape)
        for gradient, part in zip(outputs[-4:], fronts, strict=False)
    ]
    return (*outputs[:-4], *gradients), (0,) * len(outputs)


def _define(name: str, schema: str, run: Callable[..., Any], shapes: Callable[..., Any]) -> Any:
    torch.library.define(f"hmmc::{name}", schema, tags=(torch.Tag.pt2_compliant_tag,))
    torch.library.impl(f"hmmc::{name}", "default", run)
    torch.library.register_fake(f"hmmc::{name}", shapes)
    operator = getattr(torch.ops.hmmc, name).default
    torch.library.register_vmap(operator, partial(_mapped, operator))
    return operator


lattice = _define(
    "lattice",
    f"({_INPUTS}, bool with_gradients) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _lattice,
    _lattice_shapes,
)
lattice_backward = _define(
    "lattice_backward",
    f"({_INPUTS}, Tensor weights, {_UNITS}) -> (Tensor, Tensor, Tensor, Tensor)",
    _lattice_backward,
    _lattice_backward_shapes,
)
viterbi = _define("viterbi", f"({_INPUTS}) -> Tensor", _viterbi, _viterbi_shapes)


class Lattice(torch.autograd.Function):
    """`torch.func` differentiates a class like this, but not an operator's own formula."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensors:
        return lattice(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensors) -> None:
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[:N_INPUTS], *output[1:])

    @staticmethod
    def backward(ctx: Any, weights: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
        if weights is None:
            return (None,) * (N_INPUTS + 1)
        saved = ctx.saved_tensors
        run = LatticeBackward.apply if torch.is_grad_enabled() else lattice_backward
        start, transitions, scores, end = run(*saved[:N_INPUTS], weights, *saved[N_INPUTS:])
        return start, transitions, scores, None if saved[3] is None else end, None, None, None, None


class LatticeBackward(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Any) -> Tensors:
        return lattice_backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Tensors) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError(NO_SECOND_DERIVATIVE)


for _operator, _function in ((lattice, Lattice), (lattice_backward, LatticeBackward)):
    torch.library.register_autograd(
        _operator, _function.backward, setup_context=_function.setup_context
    )
