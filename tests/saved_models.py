"""The models of the files in saved/, which must load for ever and are never written again.

To add one, list it here and run this file: it writes those that are absent.
"""

from pathlib import Path

import numpy as np
from scipy import sparse

import hmmc

FOLDER = Path(__file__).parent / "saved"
MOVES = [[0.9, 0.1], [1 / 3, 2 / 3]]
PROBS = [[0.1, 0.2, 0.7], [1 / 3, 2 / 3, 0]]
MEANS, POSITIVE = [[0.1, -2], [1e-310, 3]], [[0.3, 2], [1.5, 1 / 7]]
COVARIANCES = [[[2, 0.3], [0.3, 1]], [[1, -0.1], [-0.1, 1 / 3]]]
ODD_TEXT = 'a "b"\\ */ ??/ %s\n\u00e9\U0001f600\ud800'

FAMILIES = {
    "categorical": lambda: hmmc.Categorical(PROBS),
    "letters": lambda: hmmc.Categorical(PROBS, "ACG", {"a": "A"}, "Nn", "missing"),
    "odd_symbols": lambda: hmmc.Categorical(
        PROBS, [(1, ("a", 2.5)), True, ODD_TEXT], {2**70: True, b"\xff": True}, [-np.inf, 0.1]
    ),
    "rare_words": lambda: (
        hmmc.fit(
            ["the", "Dog", "the", "runs", "a", "a", "cats"],
            hmmc.Categorical(unknown="rare"),
            labels=list("DNDNDDN"),
        ).model.emissions
    ),
    "gaussian": lambda: hmmc.Gaussian([0.1, 3], [1, 1 / 3], min_variance=1e-3),
    "gaussian_full": lambda: hmmc.Gaussian(MEANS, covariances=COVARIANCES),
    "poisson": lambda: hmmc.Poisson(POSITIVE),
    "mixture": lambda: hmmc.GaussianMixture(MOVES, MEANS, POSITIVE),
    "bernoulli": lambda: hmmc.Bernoulli(PROBS),
    "multinomial": lambda: hmmc.Multinomial(PROBS),
    "negative_binomial": lambda: hmmc.NegativeBinomial([1, 9], [0.5, 3]),
    "exponential": lambda: hmmc.Exponential(POSITIVE),
    "gamma": lambda: hmmc.Gamma([0.5, 3], [1, 2], zero_mass=[0.1, 0]),
    "log_normal": lambda: hmmc.LogNormal(MEANS, POSITIVE),
    "beta": lambda: hmmc.Beta([2, 5], [3, 1.5]),
    "student_t": lambda: hmmc.StudentT([0, 2], [1, 0.5], [3, 30]),
    "von_mises": lambda: hmmc.VonMises([0, 3], [0.5, 4]),
    "binomial": lambda: hmmc.Binomial(PROBS, 7),
    "weibull": lambda: hmmc.Weibull([0.5, 3], [1, 2], zero_mass=[0.1, 0]),
    "wrapped_cauchy": lambda: hmmc.WrappedCauchy([0, 3], [0, 1 / 3]),
    "extra_zeros": lambda: hmmc.Independent(
        [hmmc.Poisson([1, 4], [0.1, 0]), hmmc.NegativeBinomial([1, 9], [0.5, 3], [1 / 3, 0.2])]
    ),
    "student_t_full": lambda: hmmc.StudentT(MEANS, COVARIANCES, [3, 30]),
    "tied": lambda: hmmc.Tied(hmmc.Poisson([1 / 3]), [0, 0]),
    "by_position": lambda: hmmc.Independent([hmmc.Poisson([1, 4]), hmmc.Gaussian(MEANS, POSITIVE)]),
    "by_name": lambda: hmmc.Independent(
        {("x", "y"): hmmc.Gaussian(MEANS, POSITIVE), "base": hmmc.Categorical(PROBS, "ACG")}
    ),
    "contextual": lambda: hmmc.ContextCategorical([MOVES, MOVES[::-1]], "AB", missing="N"),
    "log_scores": lambda: hmmc.LogScores([2, 0]),
}


def models():
    found = {name: hmmc.HMM([0.25, 0.75], MOVES, make()) for name, make in FAMILIES.items()}
    base = found["gaussian"]
    found["named"] = base.replace(states=[ODD_TEXT, (0, 1)], end=[1, 0.5])
    found["weights"] = base.replace(
        start=[3, 0], transitions=[[0, 1e200], [2, 1]], normalized=False
    )
    found["sparse"] = base.replace(transitions=sparse.csc_array([[0.5, 0.5], [0, 1]]))
    family, swap = base.emissions, [[0, 1], [1, 0]]
    found["hsmm"] = hmmc.HSMM([0.25, 0.75], swap, family, PROBS, states="ab")
    found["hsmm_poisson"] = found["hsmm"].replace(
        durations=hmmc.PoissonDurations([2, 5.5], exact_to=20)
    )
    found["hsmm_negative_binomial"] = found["hsmm"].replace(
        durations=hmmc.NegativeBinomialDurations([2, 5.5], [0.5, 3], exact_to=20)
    )
    found["higher_order"] = hmmc.HigherOrderHMM([[0.5, 0], [0.25, 0.25]], [MOVES, swap], family)
    found["markov_chain"] = hmmc.MarkovChain([0.25, 0.75], MOVES, states="ab")
    found["memoryless"] = hmmc.Mixture([0.25, 0.75], family)
    found["covariates"] = base.replace(
        transitions=hmmc.LogitTransitions([[0, -1.5], [-np.inf, 0]], MEANS, ["depth"]),
        emissions=hmmc.Regression([0.1, 3], POSITIVE, [1, 1 / 3], lags=1, columns=[0]),
    )
    found["feature_names"] = found["poisson"].replace(feature_names=["calls", ("site", 2)])
    found["levels"] = base.replace(
        emissions=hmmc.Regression(
            [0.1, 3], POSITIVE, [1, 2], columns=[("site", "b", "a"), ("site", 7, "a")]
        )
    )
    found["steps"] = base.replace(transitions=hmmc.StepTransitions())
    found["steps_reordered"] = found["steps"].reorder([1, 0])
    found["rates"] = base.replace(
        transitions=hmmc.RateTransitions([[0, 0.3], [0, 0]], column="day", unit="1D", exact=[1])
    )
    found["jumps"] = base.replace(transitions=hmmc.JumpTransitions(0.9, [0.25, 0.75]))
    found["glm"] = base.replace(
        emissions=hmmc.GLM(hmmc.Gamma([0.5, 3], [1, 2]), [0.1, -1 / 3], intercepts=[-0.5, 2])
    )
    found["vector_regression"] = base.replace(
        emissions=hmmc.Regression(MEANS, np.divide(COVARIANCES, 4), lags=1, covariances=COVARIANCES)
    )
    return found


if __name__ == "__main__":
    for name, model in models().items():
        if not (FOLDER / f"{name}.json").exists():
            model.save(FOLDER / f"{name}.json")
