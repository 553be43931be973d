"""One example of every emission family, each with SciPy's account of it."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special, stats

import hmmc

TRANSITIONS = [[0.95, 0.05], [0.1, 0.9]]


def chain_of(family):
    return hmmc.HMM([0.5, 0.5], TRANSITIONS, family)


def check_slopes(model, x, inputs=None):
    """A family's `_slopes` against differences of the log likelihood, in random directions."""
    family, rng = model.emissions, np.random.default_rng(0)
    counts = model._chain.count(*model._read(x, None, None, inputs), 1, statistics=True)
    slopes = family._slopes(counts.statistics)
    for key, kind in family._constraints().items():
        value = family.parameters[key]
        vector = kind.pack(value, value)
        nudge = 1e-5 * rng.normal(size=len(vector))
        ends = [kind.unpack(vector + sign * nudge, value) for sign in (1, -1)]
        high, low = (
            model.replace(emissions=family._with(**{key: end})).log_likelihood(x, inputs=inputs)
            for end in ends
        )
        expected = np.vdot(slopes[key], ends[0] - ends[1])
        np.testing.assert_allclose(high - low, expected, 1e-4, 1e-10, err_msg=key)


class Laplace(hmmc.Emissions):
    """A user's family: a Laplace distribution about 0."""

    constraints: ClassVar = {"scales": "positive"}

    def __init__(self, scales=None):
        self.scales = None if scales is None else np.asarray(scales, float)
        self.n_states = None if scales is None else len(scales)

    def log_density(self, x):
        return -np.abs(x[:, None]) / self.scales - np.log(2 * self.scales)

    def sample(self, states, rng):
        return rng.laplace(0, self.scales[states])

    def statistics(self, x, weights):
        return np.array([weights.sum(axis=0), np.abs(x) @ weights])

    def updated(self, statistics):
        weights, sums = statistics
        scales = np.ones(len(sums)) if self.scales is None else self.scales.copy()
        return Laplace(np.divide(sums, weights, out=scales, where=weights > 0).clip(1e-6))

    def mean(self):
        return np.zeros(self.n_states)

    def cdf(self, x):
        return 0.5 - 0.5 * np.sign(x[:, None]) * np.expm1(-np.abs(x[:, None]) / self.scales)


class Law(NamedTuple):
    """One feature in every state. The functions take a column (T, 1) and give (T, N)."""

    log_density: Callable
    cdf: Callable
    mean: Any
    mass: Callable = lambda x: 0


def continuous(frozen):
    return Law(frozen.logpdf, frozen.cdf, frozen.mean())


def discrete(frozen):
    return Law(frozen.logpmf, frozen.cdf, frozen.mean(), frozen.pmf)


def inflated(frozen, mass):
    return Law(
        lambda x: np.where(x == 0, np.log(mass), np.log1p(-mass) + frozen.logpdf(x + (x == 0))),
        lambda x: (x >= 0) * (mass + (1 - mass) * frozen.cdf(x)),
        (1 - mass) * frozen.mean(),
        lambda x: (x == 0) * mass,
    )


def circular(frozen):
    return Law(frozen.logpdf, lambda x: frozen.cdf(x) - frozen.cdf(-np.pi), None)


def mixed(frozen, weights):
    return Law(
        lambda x: special.logsumexp(frozen.logpdf(x[..., None]), b=weights, axis=-1),
        lambda x: (frozen.cdf(x[..., None]) * weights).sum(axis=-1),
        (frozen.mean() * weights).sum(axis=-1),
    )


class Case(NamedTuple):
    family: hmmc.Emissions
    template: hmmc.Emissions
    laws: list[Law]  # Of each feature.
    outside: tuple = ()  # Values that the first feature refuses.
    joint: Callable | None = None  # Of one row, where the features are not independent.

    def log_density(self, x):
        x = x.reshape(len(x), -1)
        if self.joint:
            return np.array([self.joint(row, ~np.isnan(row)) for row in x])
        each = [law.log_density(x[:, [d]]) for d, law in enumerate(self.laws)]
        return np.where(np.isnan(x.T[:, :, None]), 0, each).sum(axis=0)


def scalar(kind, law, outside, *parameters, **options):
    """With one feature, and with a second whose states are swapped."""
    first = [np.array(value, float) for value in parameters]
    second = [value[::-1] for value in first]
    both = [np.column_stack(pair) for pair in zip(first, second, strict=True)]
    name = kind.__name__ + "".join(f" {option}" for option in options)
    return {
        name: Case(kind(*first), kind(**options), [law(*first)], outside),
        f"{name} x2": Case(kind(*both), kind(**options), [law(*first), law(*second)], outside),
    }


def mixture_case(covariance):
    weights = np.array([[0.3, 0.7], [0.5, 0.5]])
    means = np.array([[[0, 0], [4, 5]], [[12, -3], [17, 3.0]]])
    matrices = np.array([[1, 2], [0.5, 1.5]])[..., None, None] * np.array([[1, 0.6], [0.6, 2]])
    variances = np.einsum("nkii->nki", matrices)
    if covariance == "full":
        family = hmmc.GaussianMixture(weights, means, covariances=matrices)
    else:
        family, matrices = hmmc.GaussianMixture(weights, means, variances), matrices * np.eye(2)

    def joint(row, seen):
        if not seen.any():
            return np.zeros(2)
        each = [
            stats.multivariate_normal.logpdf(row[seen], means[k][seen], matrices[k][seen][:, seen])
            for k in np.ndindex(2, 2)
        ]
        return special.logsumexp(np.reshape(each, (2, 2)), b=weights, axis=1)

    laws = [mixed(stats.norm(means[..., d], variances[..., d] ** 0.5), weights) for d in (0, 1)]
    return Case(
        family, hmmc.GaussianMixture(n_components=2, covariance=covariance), laws, (), joint
    )


def multinomial_case(n_trials):
    probs = np.array([[0.1, 0.3, 0.6], [0.5, 0.4, 0.1]])

    def joint(row, seen):
        if seen.sum() < 2:
            return np.zeros(2)
        shares = probs[:, seen] / probs[:, seen].sum(axis=1, keepdims=True)
        return stats.multinomial.logpmf(row[seen], row[seen].sum(), shares)

    laws = [discrete(stats.binom(n_trials, column)) for column in probs.T]
    return Case(hmmc.Multinomial(probs, n_trials), hmmc.Multinomial(), laws, (-1, 0.5), joint)


def product(*names):
    parts = [CASES[name] for name in names]
    return Case(
        hmmc.Independent([part.family for part in parts]),
        hmmc.Independent([part.template for part in parts]),
        [part.laws[0] for part in parts],
        parts[0].outside,
    )


def negative_binomial(means, sizes):
    return discrete(stats.nbinom(sizes, sizes / (means + sizes)))


def gamma(shapes, scales, mass=None):
    frozen = stats.gamma(shapes, scale=scales)
    return continuous(frozen) if mass is None else inflated(frozen, mass)


def log_normal(means, variances):
    return continuous(stats.lognorm(variances**0.5, scale=np.exp(means)))


def weibull(shapes, scales, mass=None):
    frozen = stats.weibull_min(shapes, scale=scales)
    return continuous(frozen) if mass is None else inflated(frozen, mass)


def with_extra_zeros(law, mass):
    def chance(x):
        return (x == 0) * mass + (1 - mass) * law.mass(x)

    return Law(
        lambda x: np.where(
            x == 0, np.log(mass + (1 - mass) * law.mass(0)), np.log1p(-mass) + law.log_density(x)
        ),
        lambda x: (x >= 0) * mass + (1 - mass) * law.cdf(x),
        (1 - mass) * law.mean,
        chance,
    )


def wrapped_cauchy(means, concentrations):
    frozen = stats.wrapcauchy(concentrations)

    def wound(x):
        turns, rest = np.divmod(x - means, 2 * np.pi)
        return turns + frozen.cdf(rest)

    return Law(
        lambda x: frozen.logpdf((x - means) % (2 * np.pi)), lambda x: wound(x) - wound(-np.pi), None
    )


def multivariate_t_case():
    locations, dofs = np.array([[0, 1, -1], [6, -5, 3.0]]), np.array([2.5, 5])
    scales = np.array([1, 2])[:, None, None] * np.array([[1, 0.6, -0.2], [0.6, 2, 0], [-0.2, 0, 1]])

    def joint(row, seen):
        each = zip(locations[:, seen], scales[:, seen][:, :, seen], dofs, strict=True)
        return [stats.multivariate_t.logpdf(row[seen], *own) if seen.any() else 0 for own in each]

    laws = [continuous(stats.t(dofs, locations[:, d], scales[:, d, d] ** 0.5)) for d in range(3)]
    template = hmmc.StudentT(covariance="full")
    return Case(hmmc.StudentT(locations, scales, dofs), template, laws, (), joint)


COUNTS = (-1, 0.5, 2.0**52)
WEIGHTS, MEANS = np.array([[0.3, 0.7], [0.6, 0.4]]), np.array([[0, 5], [12, 18.0]])
CASES = (
    scalar(
        hmmc.Gaussian,
        lambda m, v: continuous(stats.norm(m, v**0.5)),
        (),
        [0, 4],
        [1, 2],
        covariance="diag",
    )
    | scalar(hmmc.Poisson, lambda r: discrete(stats.poisson(r)), COUNTS, [2, 9])
    | scalar(hmmc.Bernoulli, lambda p: discrete(stats.bernoulli(p)), (-1, 0.5, 2), [0.1, 0.9])
    | scalar(hmmc.NegativeBinomial, negative_binomial, COUNTS, [4, 300], [2, 7])
    | scalar(hmmc.Exponential, lambda r: continuous(stats.expon(scale=1 / r)), (-1e-9,), [5, 0.2])
    | scalar(hmmc.Gamma, gamma, (0, -1), [0.7, 40], [1, 0.25])
    | scalar(hmmc.Gamma, gamma, (-1,), [0.7, 6], [1, 2], [0.3, 0.1], zero_inflated=True)
    | scalar(hmmc.LogNormal, log_normal, (0, -1), [-1, 2], [0.5, 0.8])
    | scalar(hmmc.Beta, lambda a, b: continuous(stats.beta(a, b)), (0, 1, -1, 2), [0.6, 9], [4, 3])
    | scalar(
        hmmc.StudentT, lambda m, s, n: continuous(stats.t(n, m, s)), (), [-2, 5], [1, 2], [2.5, 4]
    )
    | scalar(hmmc.VonMises, lambda m, k: circular(stats.vonmises(k, m)), (), [-2.9, 0.5], [2, 30])
    | scalar(hmmc.WrappedCauchy, wrapped_cauchy, (), [-2.9, 0.5], [0.6, 0.9])
    | scalar(hmmc.Weibull, weibull, (0, -1), [0.8, 5], [0.5, 6])
    | {
        "Weibull zero_inflated": Case(
            hmmc.Weibull([0.8, 5], [0.5, 6], [0.3, 0.1]),
            hmmc.Weibull(zero_inflated=True),
            [weibull([0.8, 5], [0.5, 6], np.array([0.3, 0.1]))],
            (-1,),
        ),
        "Poisson zero_inflated": Case(
            hmmc.Poisson([3, 300], [0.3, 0.1]),
            hmmc.Poisson(zero_inflated=True),
            [with_extra_zeros(discrete(stats.poisson([3, 300])), np.array([0.3, 0.1]))],
            COUNTS,
        ),
        "NegativeBinomial zero_inflated": Case(
            hmmc.NegativeBinomial([6, 300], [3, 7], [0.3, 0.1]),
            hmmc.NegativeBinomial(zero_inflated=True),
            [
                with_extra_zeros(
                    negative_binomial(np.array([6, 300]), np.array([3, 7])), np.array([0.3, 0.1])
                )
            ],
            COUNTS,
        ),
        "Binomial": Case(
            hmmc.Binomial([0.2, 0.7], 12),
            hmmc.Binomial(n_trials=12),
            [discrete(stats.binom(12, [0.2, 0.7]))],
            (-1, 0.5, 13),
        ),
        "Binomial large x2": Case(
            hmmc.Binomial([[0.2, 0.9], [0.7, 0.01]], 3000),
            hmmc.Binomial(n_trials=3000),
            [discrete(stats.binom(3000, probs)) for probs in ([0.2, 0.7], [0.9, 0.01])],
            (-1, 0.5, 3001),
        ),
        "StudentT full": multivariate_t_case(),
        "Tied": Case(
            hmmc.Tied(hmmc.Gaussian([4, 0], [2, 1]), [1, 0]),
            hmmc.Tied(hmmc.Gaussian(covariance="diag"), [1, 0]),
            [continuous(stats.norm([0, 4], [1, 2**0.5]))],
        ),
        "GaussianMixture": Case(
            hmmc.GaussianMixture(WEIGHTS, MEANS, np.ones((2, 2))),
            hmmc.GaussianMixture(n_components=2),
            [mixed(stats.norm(MEANS), WEIGHTS)],
        ),
        "GaussianMixture diag": mixture_case("diag"),
        "GaussianMixture full": mixture_case("full"),
        "Multinomial": multinomial_case(12),
        "Multinomial large": multinomial_case(1500),
        "Categorical": Case(
            hmmc.Categorical([[0.81, 0.18, 0.01], [0.04, 0.32, 0.64]]),
            hmmc.Categorical(),
            [discrete(stats.binom(2, [0.1, 0.8]))],
            (-1, 0.5, 3),
        ),
        "own": Case(Laplace([0.2, 3]), Laplace(), [continuous(stats.laplace(0, [0.2, 3]))]),
    }
)
CASES["Independent"] = product("Gamma zero_inflated", "VonMises", "Categorical")
CASES["Independent own"] = product("Beta", "own", "Poisson")
