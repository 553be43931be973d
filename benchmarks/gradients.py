"""A CRF's loss and its gradients in float32, through PyTorch and JAX, on one core.

Each row is a batch whose sequences have from half to all of the steps. The JAX peers are a jitted
`scan` in logs, and one that multiplies by exp(transitions), which is quicker but can underflow.
"""

import sys
from collections.abc import Callable
from typing import Any

from timing import best_time, figure, pin_to_one_core, table

pin_to_one_core()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
import torchcrf  # noqa: E402

import hmmc.jax  # noqa: E402
import hmmc.torch  # noqa: E402

SHAPES = [(32, 128, 5), (32, 128, 17), (32, 128, 50), (32, 128, 100), (16, 32, 9), (256, 40, 9)]


def torch_call(layer: torch.nn.Module, scores: Any, tags: Any, mask: Any) -> Callable[[], Any]:
    leaves = [scores, *layer.parameters()]

    def call() -> Any:
        for leaf in leaves:
            leaf.grad = None
        loss = -layer(scores, tags, mask)
        loss.backward()
        return loss.detach(), [leaf.grad for leaf in leaves]

    return call


def in_logs(alpha: Any, moves: Any) -> Any:
    return jax.nn.logsumexp(alpha[:, :, None] + moves, axis=1)


def by_product(alpha: Any, moves: Any) -> Any:
    top = jax.lax.stop_gradient(alpha.max(axis=1, keepdims=True))
    return jnp.log(jnp.exp(alpha - top) @ jnp.exp(moves)) + top


def scan_with(advance: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def log_partition(start: Any, moves: Any, scores: Any, *, log_end: Any, lengths: Any) -> Any:
        def step(alpha: Any, row: Any) -> Any:
            own, t = row
            return jnp.where((t < lengths)[:, None], advance(alpha, moves) + own, alpha), None

        rows = scores.swapaxes(0, 1)[1:], jnp.arange(1, scores.shape[1])
        return jax.nn.logsumexp(jax.lax.scan(step, start + scores[:, 0], rows)[0] + log_end, 1)

    return log_partition


def jax_call(log_partition: Callable[..., Any], weights: Any, lengths: Any) -> Callable[[], Any]:
    def loss(weights: Any, lengths: Any) -> Any:
        return log_partition(*weights[:3], log_end=weights[3], lengths=lengths).mean()

    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(compiled(weights, lengths))


def compared(calls: list[Callable[[], Any]]) -> list[str]:
    """Our microseconds, and how many times as long each other call takes for the same answer."""
    ours, *others = (jax.tree.leaves(call()) for call in calls)
    for theirs in others:
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a, b, rtol=2e-3, atol=2e-3 * float(abs(b).max()))
    rounds = [[best_time(call, repeats=1) for call in calls] for _ in range(3)]
    first, *rest = np.min(rounds, axis=0)
    return [figure(1e6 * first), *(f"{figure(time / first)}x" for time in rest)]


def measure(size: int, n_steps: int, n: int) -> list[str]:
    torch.manual_seed(0)
    scores = torch.randn(size, n_steps, n, requires_grad=True)
    tags, lengths = torch.randint(n, (size, n_steps)), torch.randint(n_steps // 2, n_steps, (size,))
    lengths[0] = n_steps
    mask = torch.arange(n_steps) < lengths[:, None]
    layers = [kind(n, batch_first=True) for kind in (hmmc.torch.CRF, torchcrf.CRF)]
    layers[0].load_state_dict(layers[1].state_dict())
    start, end, moves = layers[0].parameters()
    weights = [jnp.asarray(part.detach().numpy()) for part in (start, moves, scores, end)]
    functions = [hmmc.jax.log_partition, scan_with(in_logs), scan_with(by_product)]
    return [
        f"{size} x {n_steps}",
        str(n),
        *compared([torch_call(layer, scores, tags, mask) for layer in layers]),
        *compared([jax_call(f, weights, jnp.asarray(lengths.numpy())) for f in functions]),
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    shapes = [tuple(map(int, text.split(","))) for text in sys.argv[1:]] or SHAPES
    header = ["Batch", "Tags", "hmmc.torch, µs", "pytorch-crf", "hmmc.jax, µs", "scan in logs"]
    print(table([*header, "scan of products"], [measure(*shape) for shape in shapes]))
