"""hmmlearn and dynamax, each at its best, on the operations of a `Problem`.

hmmlearn runs its public calls in scaling mode, with its priors off.

dynamax runs its inference functions in float64, compiled beforehand, with all EM steps in one
program. Sequences are vmapped, or taken in turn where that is quicker. Its model classes take no
unequal lengths and count symbols through one-hot matrices, so the emission scores and M-step here
are direct JAX. Padding the data, moving it to the device and unpadding the result are not timed.
"""

import copy
import logging
import os
import runpy
from functools import partial
from importlib.resources import files
from typing import Any

# One thread, and each scan compiled as a whole loop, which makes smoothing up to 4 times quicker
# than XLA's default. That slows Viterbi beyond a few states, so there it is turned off again.
os.environ["XLA_FLAGS"] = (
    "--xla_cpu_multi_thread_eigen=false "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
)

import jax
import jax.numpy as jnp
import numpy as np
from hmmlearn import hmm
from problems import EM_STEPS, Problem, Task

# dynamax's package of models imports dm-tree, which has no build for Python 3.15. Its recursions
# do not, so they are run as a file of their own.
recursions = runpy.run_path(str(files("dynamax") / "hidden_markov_model" / "inference.py"))
hmm_filter, hmm_posterior_mode = recursions["hmm_filter"], recursions["hmm_posterior_mode"]
hmm_two_filter_smoother = recursions["hmm_two_filter_smoother"]

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def hmmlearn_model(problem: Problem, implementation: str = "scaling") -> Any:
    n, family, width = problem.shape.n_states, problem.shape.family, problem.shape.width
    settings = dict(implementation=implementation, init_params="", n_iter=EM_STEPS, tol=-np.inf)
    if family == "symbols":
        model = hmm.CategoricalHMM(n, n_features=width, **settings)
        (model.emissionprob_,) = problem.emissions
    else:
        model = hmm.GaussianHMM(n, covariance_type=family, covars_prior=0, **settings)
        model.means_, model.covars_ = problem.emissions
    model.startprob_, model.transmat_ = problem.start, problem.transitions
    return model


def hmmlearn_task(problem: Problem, operation: str) -> Task:
    model = hmmlearn_model(problem)
    data = problem.x.reshape(problem.n_steps, -1), problem.lengths

    def parameters(fitted: Any) -> list[np.ndarray]:
        if problem.shape.family == "symbols":
            return [fitted.transmat_, fitted.emissionprob_]
        full = fitted.covars_
        spread = full if problem.shape.family == "full" else full.diagonal(axis1=1, axis2=2)
        return [fitted.transmat_, fitted.means_, spread]

    return {
        "likelihood": Task(lambda: model.score(*data)),
        "viterbi": Task(lambda: model.predict(*data)),
        "posterior": Task(lambda: model.predict_proba(*data)),
        "em": Task(lambda: copy.deepcopy(model).fit(*data), parameters),
    }[operation]


def dynamax_task(problem: Problem, operation: str, vmapped: bool) -> Task:
    real = np.arange(problem.lengths.max()) < problem.lengths[:, None]
    padded = np.zeros(real.shape + problem.x.shape[1:], problem.x.dtype)
    padded[real] = problem.x
    model = problem.start, problem.transitions, problem.emissions
    arguments = jax.device_put((model, padded, real))
    function = getattr(_Dynamax(problem.shape.family, vmapped), operation)
    whole = operation != "viterbi" or problem.shape.n_states < 8
    options = None if whole else {"xla_disable_hlo_passes": "small-while-loop-hoisting"}
    program = jax.jit(function).lower(*arguments).compile(options)

    def answer(result: Any) -> Any:
        if operation == "em":
            return [result[1], *result[2]]
        return result if operation == "likelihood" else np.asarray(result)[real]

    return Task(lambda: jax.block_until_ready(program(*arguments)), answer)


def peer_tasks(problem: Problem, operation: str) -> dict[str, Task]:
    """Each form that may be a peer's quickest, named by the peer and then the form."""
    shape = problem.shape
    tasks = {"hmmlearn": hmmlearn_task(problem, operation)}
    if shape.n_sequences > 1:
        tasks["dynamax vmapped"] = dynamax_task(problem, operation, vmapped=True)
    if shape.n_sequences == 1 or (shape.n_sequences < 100 and shape.n_states <= 16):
        tasks["dynamax in turn"] = dynamax_task(problem, operation, vmapped=False)
    return tasks


class _Dynamax:
    """The operations on padded sequences `x`, where `real` marks the steps that are not padding."""

    def __init__(self, family: str, vmapped: bool) -> None:
        self.family, self.vmapped = family, vmapped

    def likelihood(self, model: Any, x: Any, real: Any) -> Any:
        scores = self._scores(model[2], x, real)
        return self._each_sequence(hmm_filter, *model[:2], scores).marginal_loglik

    def posterior(self, model: Any, x: Any, real: Any) -> Any:
        scores = self._scores(model[2], x, real)
        return self._each_sequence(hmm_two_filter_smoother, *model[:2], scores).smoothed_probs

    def viterbi(self, model: Any, x: Any, real: Any) -> Any:
        start, transitions, emissions = model
        # Padding must not sway the path: hold it in state 0, and refund the move into it.
        held = jnp.where(jnp.arange(len(start)) == 0, 0, -jnp.inf)
        scores = jnp.where(real[..., None], self._scores(emissions, x, real), held)
        before_padding = real & ~jnp.roll(real, -1, axis=1)
        scores -= before_padding[..., None] * jnp.log(transitions[:, 0])
        return self._each_sequence(hmm_posterior_mode, start, transitions, scores)

    def em(self, model: Any, x: Any, real: Any) -> Any:
        def step(_: int, model: Any) -> Any:
            start, transitions, emissions = model
            scores = self._scores(emissions, x, real)
            smoothed = self._each_sequence(hmm_two_filter_smoother, start, transitions, scores)
            gamma = smoothed.smoothed_probs
            into_padding = jnp.einsum("st,sti->i", ~real[:, 1:], gamma[:, :-1])
            moves = smoothed.trans_probs.sum(axis=0) - into_padding[:, None] * transitions
            weights = (gamma * real[..., None]).reshape(real.size, -1)
            return (
                gamma[:, 0].mean(axis=0),
                moves / moves.sum(axis=1, keepdims=True),
                self._maximize(emissions, x.reshape(real.size, *x.shape[2:]), weights),
            )

        return jax.lax.fori_loop(0, EM_STEPS, step, model)

    def _each_sequence(self, function: Any, start: Any, transitions: Any, scores: Any) -> Any:
        one = partial(function, start, transitions)
        return jax.vmap(one)(scores) if self.vmapped else jax.lax.map(one, scores)

    def _scores(self, emissions: Any, x: Any, real: Any) -> Any:
        """Log densities, and 0 on padding, which leaves likelihoods and posteriors as they are."""
        if self.family == "symbols":
            return jnp.where(real[..., None], jnp.log(emissions[0]).T[x], 0)
        means, spread = emissions
        if self.family == "diag":
            distances = x**2 @ (1 / spread).T - x @ (2 * means / spread).T
            distances += (means**2 / spread).sum(axis=1)
            log_determinants = jnp.log(spread).sum(axis=1)
        else:
            whiten = jnp.linalg.inv(jnp.linalg.cholesky(spread))
            centres = jnp.einsum("ide,ie->id", whiten, means)
            distances = ((jnp.einsum("ste,ide->stid", x, whiten) - centres) ** 2).sum(axis=-1)
            log_determinants = jnp.linalg.slogdet(spread)[1]
        scores = -(distances + log_determinants + x.shape[-1] * np.log(2 * np.pi)) / 2
        return jnp.where(real[..., None], scores, 0)

    def _maximize(self, emissions: Any, x: Any, weights: Any) -> Any:
        weights /= weights.sum(axis=0)
        if self.family == "symbols":
            return (jax.ops.segment_sum(weights, x, emissions[0].shape[1]).T,)
        means = weights.T @ x
        if self.family == "diag":
            return means, weights.T @ x**2 - means**2
        moments = jnp.einsum("ti,td,te->ide", weights, x, x)
        return means, moments - means[:, :, None] * means[:, None, :]
