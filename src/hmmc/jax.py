"""The functions of `hmmc.lattice` for JAX: under `jit`, `grad` and `vmap`. Needs the `jax` extra.

On the CPU, compiled programs call the kernels directly. Other devices call back to the host.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hmmc._native import lattice as native
from hmmc.lattice import NAMES, NO_SECOND_DERIVATIVE, OWN_AXES, check_shapes

__all__ = ["log_partition", "viterbi"]

type LogWeights = tuple[jax.Array, ...]
_Output: Any = jax.ShapeDtypeStruct  # Which has no annotations.

for _task, _handler in native.XLA_HANDLERS.items():
    jax.ffi.register_ffi_target(f"hmmc_{_task}", _handler, platform="cpu")


def log_partition(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
) -> jax.Array:
    """The log of the summed weights of all paths: () or (B,). See `hmmc.lattice.log_partition`.

    It has a reverse-mode derivative in all four log weights. An impossible sequence gives -inf
    and gradients of 0. One with NaN or +inf outside its padding gives NaN.
    """
    return _jitted_partition(*_arrays(log_start, log_transitions, log_scores, log_end, lengths))


def viterbi(
    log_start: Any,
    log_transitions: Any,
    log_scores: Any,
    *,
    log_end: Any = None,
    lengths: Any = None,
) -> jax.Array:
    """The states of the heaviest path: (T,) or (B, T) int32. See `hmmc.lattice.viterbi`.

    The padding holds -1, as does a sequence with no path. One with NaN or +inf holds -2.
    """
    return _jitted_viterbi(*_arrays(log_start, log_transitions, log_scores, log_end, lengths))


def _arrays(*given: Any) -> list[Any]:
    """`jit` would take a list for a tree of numbers."""
    return [jnp.asarray(part) if isinstance(part, list | tuple) else part for part in given]


def _prepared(given: tuple[Any, ...], lengths: Any) -> tuple[LogWeights, jax.Array]:
    """With all their axes, so that those which `vmap` puts in front line up."""
    parts = [_real(name, part) for name, part in zip(NAMES, given, strict=True)]
    check_shapes(parts, lengths)
    *batch, n_steps, _ = parts[2].shape
    if lengths is None:
        lengths = jnp.full((1,) * len(batch), n_steps)
    if not jnp.issubdtype(lengths.dtype, jnp.integer):
        raise TypeError(f"lengths must be whole numbers, not {lengths.dtype}")
    padded = (
        part.reshape((1,) * (len(batch) + own - part.ndim) + part.shape)
        for part, own in zip(parts, OWN_AXES, strict=True)
    )
    return tuple(padded), lengths.astype(int)


def _real(name: str, part: Any) -> jax.Array:
    array = jnp.asarray(0.0 if part is None and name == "log_end" else part)
    if jnp.iscomplexobj(array):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    is_float = jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32) if is_float else float)


def _on_host(task: str, outputs: list[Any], *arrays: Any) -> list[Any]:
    """What the handler of that name does in csrc/lattice/xla.c."""
    given = [np.asarray(array) for array in arrays]
    mapped = np.broadcast_shapes(*(a.shape[: given[4].ndim - outputs[0].ndim] for a in given))
    values, *rest = (np.zeros(mapped + output.shape, output.dtype) for output in outputs)
    options: dict[str, Any] = (
        {"states": rest[0]} if task == "viterbi" else {"gradients": rest or None}
    )
    if task == "weighted_gradients":
        options |= {"weights": given[5], "unit_gradients": given[6:]}
    native.run(given[:4], given[4], None, None, values, None, **options)
    return [values, *rest]


def _call(task: str, log_weights: LogWeights, *others: jax.Array) -> list[jax.Array]:
    """The values, and then the gradients or the states."""
    scores = log_weights[2]
    outputs = [_Output(scores.shape[:-2], scores.dtype)]
    if task == "viterbi":
        outputs.append(_Output(scores.shape[:-1], jnp.int32))
    elif task != "values":
        outputs += [_Output(part.shape, part.dtype) for part in log_weights]
    direct = jax.ffi.ffi_call(f"hmmc_{task}", outputs, vmap_method="expand_dims")
    on_host = partial(_on_host, task, outputs)
    return jax.lax.platform_dependent(
        *log_weights,
        *others,
        cpu=lambda *arrays: list(direct(*arrays)),
        default=partial(jax.pure_callback, on_host, outputs, vmap_method="expand_dims"),
    )


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _derivative(task: str, *arrays: Any) -> list[jax.Array]:
    return _call(task, *arrays)


@_derivative.defjvp
def _refuse(*_: Any) -> Any:
    raise NotImplementedError(NO_SECOND_DERIVATIVE)


@jax.custom_vjp
def _partition(log_weights: LogWeights, lengths: jax.Array) -> jax.Array:
    return _call("values", log_weights, lengths)[0]


def _forward(log_weights: LogWeights, lengths: jax.Array) -> tuple[jax.Array, Any]:
    values, *unit_gradients = _derivative("gradients", log_weights, lengths)
    return values, (log_weights, lengths, unit_gradients)


def _backward(saved: Any, weights: jax.Array) -> tuple[LogWeights, None]:
    log_weights, lengths, unit_gradients = saved
    _, *gradients = _derivative(
        "weighted_gradients", log_weights, lengths, weights, *unit_gradients
    )
    return tuple(gradients), None


_partition.defvjp(_forward, _backward)


@jax.jit
def _jitted_partition(*given: Any) -> jax.Array:
    return _partition(*_prepared(given[:4], given[4]))


@jax.jit
def _jitted_viterbi(*given: Any) -> jax.Array:
    return _call("viterbi", *jax.lax.stop_gradient(_prepared(given[:4], given[4])))[1]
