"""Do elk travel more, or less, when they are far from water? With confidence intervals.

Give the path of a CSV file of the elk of Morales et al. (2004), which come with R's moveHMM, with
the columns ID, step_km, angle and dist_water. Otherwise it simulates four animals much like them.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hmmc

states = ["encamped", "exploring"]
steps = hmmc.Gamma([0.9, 0.6], [0.4, 6.0], zero_mass=[0.002, 0.002])
rough = hmmc.HMM(
    [0.5, 0.5],
    hmmc.LogitTransitions([[0, -2.1], [-0.7, 0]], [[0, -0.4], [1.0, 0]], columns=["water"]),
    hmmc.Independent({"step_km": steps, "angle": hmmc.VonMises([-3.0, 0.0], [0.6, 0.2])}),
    states=states,
)
if len(sys.argv) > 1:
    elk = pd.read_csv(sys.argv[1])
    elk["water"] = (elk.dist_water - elk.dist_water.mean()) / elk.dist_water.std()
else:
    elk = pd.DataFrame(
        {"ID": np.repeat(list("ABCD"), 200), "water": 1.4 * np.sin(np.arange(800) / 9)}
    )
    elk[["step_km", "angle"]] = rough.sample(800, seed=0, inputs=elk)[0]

result = hmmc.fit(elk, rough, groups="ID", inputs=["water"])
print(result.summary())
means = result.model.emissions["step_km"].mean()
lows, highs = result.interval(lambda model: model.emissions["step_km"].mean())
print("\nMean step in km, with a 95% interval:")
for state, mean, low, high in zip(states, means, lows, highs, strict=True):
    print(f"  {state}: {mean:.2f} ({low:.2f} to {high:.2f})")

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
water = np.linspace(elk.water.min(), elk.water.max(), 25)
for ax, kind in zip(axes, ["transitions", "stationary"], strict=True):
    hmmc.plot.covariate(result, "water", water, kind=kind, ax=ax)
    ax.set(xlabel="distance to water, in standard deviations", title=kind)
plt.show()
