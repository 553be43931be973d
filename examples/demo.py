"""Find the Great Recession in ten years of US job figures, given nothing but the numbers.

The data is the monthly change in nonfarm employment, 2006 to 2015, from the US Bureau of Labor
Statistics by way of the vega-datasets package.
"""

from vega_datasets import local_data

import hmmc

jobs = local_data.us_employment()
change = jobs["nonfarm_change"].to_numpy()
months = [str(month)[:7] for month in jobs["month"]]

# A fit orders its states by mean, so the worse regime comes first.
result = hmmc.fit(change, hmmc.Gaussian(), n_states=2, seed=0)
model = result.model.replace(states=["slump", "growth"])

print(f"Monthly change in US jobs, in thousands, {months[0]} to {months[-1]}")
print(f"Two Gaussian regimes, log likelihood {result.log_likelihood:.2f}\n")
for state, name in enumerate(model.states):
    mean, deviation = model.emissions.means[state], model.emissions.variances[state] ** 0.5
    stay = model.transitions[state, state]
    print(f"{name:<7} mean {mean:+4.0f}, deviation {deviation:3.0f}, stays with P = {stay:.3f}")

print("\nThe likeliest history:")
runs = model.viterbi(change).segments()
for start, stop, state in zip(runs.start, runs.stop, runs.state, strict=True):
    span, total = f"{months[start]} to {months[stop - 1]}", change[start:stop].sum() / 1000
    print(f"{span}  {model.states[state]:<7} {stop - start:2} months, {total:+5.1f} million jobs")
