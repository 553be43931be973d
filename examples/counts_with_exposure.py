"""Finds outbreaks in simulated weekly cases, given the number of people seen and the weather."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hmmc

rng = np.random.default_rng(0)
weeks = pd.DataFrame({"visits": rng.integers(500, 4000, 520)})
weeks["log_visits"] = np.log(weeks.visits)
weeks["cold"] = np.cos(np.arange(520) * 2 * np.pi / 52) + rng.normal(0, 0.3, 520)
weeks["school"] = rng.choice(["holiday", "term"], 520, p=[0.25, 0.75])
rates = hmmc.GLM(
    hmmc.NegativeBinomial(means=[0.01, 0.03], sizes=[40, 15]),  # For each visit, on a holiday.
    coefficients=[[0.2, 0.1], [0.5, 0.4]],
    columns=["cold", ("school", "term", "holiday")],
    offset="log_visits",
)
truth = hmmc.HMM([1, 0], [[0.96, 0.04], [0.12, 0.88]], rates)
weeks["cases"], states = truth.sample(520, seed=rng, inputs=weeks)

inputs = ["cold", "school", "log_visits"]
template = hmmc.GLM(hmmc.NegativeBinomial(), offset="log_visits")
result = hmmc.fit(weeks[["cases", *inputs]], template, 2, inputs=inputs, seed=0)
print(result.summary())
low, high = result.interval(lambda model: np.exp(np.diff(model.emissions.intercepts)[0]))
print(f"\nOn a mild holiday, an outbreak multiplies the rate by {low:.2f} to {high:.2f}.")
path = result.model.viterbi(weeks, inputs=inputs)
print(f"Weeks decoded correctly: {np.mean(path.states == states):.1%}")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), width_ratios=[2, 1], layout="constrained")
colors = hmmc.plot.colors(2)[path.states]
left.scatter(weeks.index, 1000 * weeks.cases / weeks.visits, s=10, c=colors)
left.set(xlabel="week", ylabel="cases in 1,000 visits")
others = {"log_visits": np.log(1000), "school": "term"}
hmmc.plot.covariate(
    result, "cold", np.linspace(-1.5, 1.5, 20), kind="mean", others=others, ax=right
)
plt.show()
