from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("jax")

import jax
import jax.numpy as jnp
from lattices import enumerated, random_batch

import hmmc
from hmmc.jax import log_partition, viterbi

ALL = (0, 1, 2, 3)


def partition(start, moves, scores, end, lengths=None):
    return log_partition(start, moves, scores, log_end=end, lengths=lengths)


def plain_loop(start, moves, scores, end):
    alpha = start + scores[..., 0, :]
    for t in range(1, scores.shape[-2]):
        alpha = jax.nn.logsumexp(alpha[..., None] + moves, -2) + scores[..., t, :]
    return jax.nn.logsumexp(alpha + end, -1)


def inputs():
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype("f4") for shape in [(3,), (3, 3), (2, 3, 3), (3,)]]


def assert_alike(found, expected):
    jax.tree.map(partial(assert_allclose, rtol=1e-4, atol=1e-4), found, expected)


def test_random_batches_match_enumeration_in_double_precision():
    for seed in range(8):
        *parts, lengths = random_batch(seed)
        cotangent = np.random.default_rng(seed).normal(size=5) if seed % 2 else np.full(5, 3.0)
        values, slopes, _ = enumerated(*parts, lengths, cotangent)
        with jax.enable_x64():
            found, pull_back = jax.vjp(partial(partition, lengths=lengths), *parts)
            assert_allclose(found, values, rtol=1e-9, atol=1e-9)
            for own, slope in zip(pull_back(cotangent), slopes, strict=True):
                assert_allclose(own, slope, atol=1e-8)


@pytest.mark.parametrize("axes", [(None, None, 0, None), (None, 2, None, 0)])
def test_jit_vmap_and_grad_in_either_order(axes):
    parts = [
        part if axis is None else np.stack([part, 2 * part, -part], axis)
        for part, axis in zip(inputs(), axes, strict=True)
    ]

    def results(function, *parts):
        each = jax.vmap(jax.grad(lambda *own: (function(*own) ** 2).sum(), ALL), axes)
        whole = jax.grad(lambda *own: jax.vmap(function, axes)(*own).sum(), ALL)
        return each(*parts), whole(*parts)

    assert_alike(*(jax.jit(partial(results, f))(*parts) for f in (partition, plain_loop)))


def test_the_route_for_other_devices(monkeypatch):
    def results():
        jax.clear_caches()
        slopes = jax.jacrev(partition, ALL)(*inputs(), np.array([3, 2]))
        return slopes, jax.vmap(viterbi, (None, None, 0))(*inputs()[:3]), partition(*inputs())

    direct = results()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *x, cpu, default: default(*x))
    assert_alike(results(), direct)
    jax.clear_caches()


def test_paths_lists_and_half_precision():
    start, moves, scores, _ = inputs()
    expected = hmmc.lattice.viterbi(start, moves, scores, lengths=[3, 1])
    assert_array_equal(viterbi(start.tolist(), moves, scores, lengths=[3, 1]), expected)
    assert log_partition(0, 0, jnp.zeros((3, 2), jnp.bfloat16)) == pytest.approx(3 * np.log(2))


def test_what_cannot_be_done_is_refused():
    with pytest.raises(NotImplementedError, match="no second"):
        jax.hessian(partition)(*inputs())
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jacfwd(partition)(*inputs())
    with pytest.raises(Exception, match=r"lengths\[1\] is 9"):
        partition(*inputs(), np.array([1, 9])).block_until_ready()


def test_numpyro_sums_out_the_states():
    numpyro = pytest.importorskip("numpyro")
    x = np.repeat([-2, 3, -2, 3], 50) + np.random.default_rng(0).normal(size=200)

    def model():
        means = numpyro.sample("means", numpyro.distributions.Normal(jnp.array([-1, 1]), 2))
        scores = numpyro.distributions.Normal(means).log_prob(x[:, None])
        numpyro.factor("x", log_partition(np.log(0.5), np.log([[0.9, 0.1], [0.1, 0.9]]), scores))

    start = numpyro.infer.init_to_value(values={"means": jnp.array([-1.0, 1.0])})
    kernel = numpyro.infer.NUTS(model, init_strategy=start)
    sampler = numpyro.infer.MCMC(kernel, num_warmup=100, num_samples=100, progress_bar=False)
    sampler.run(jax.random.key(0))
    assert_allclose(sampler.get_samples()["means"].mean(0), [-2, 3], atol=0.3)
