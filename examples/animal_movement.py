"""Tells resting from travelling in simulated tracks, by step length and turning angle."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hmmc

truth = hmmc.HMM(
    start=[0.5, 0.5],
    transitions=[[0.92, 0.08], [0.2, 0.8]],
    emissions=hmmc.Independent(
        {
            "step": hmmc.Gamma(shapes=[1.0, 3.0], scales=[0.3, 1.0], zero_mass=[0.1, 0.005]),
            "angle": hmmc.VonMises(means=[np.pi, 0.0], concentrations=[0.6, 4.0]),
        }
    ),
)
rng = np.random.default_rng(0)
animals = []
for name in ("A", "B", "C", "D"):
    moves, states = truth.sample(500, seed=rng)
    moves[moves[:, 0] == 0, 1] = np.nan  # An animal that stays put has no heading.
    moves[rng.random(len(moves)) < 0.03] = np.nan  # Failed fixes.
    animals.append(pd.DataFrame(moves, columns=["step", "angle"]).assign(id=name, state=states))
tracks = pd.concat(animals, ignore_index=True)

template = hmmc.Independent({"step": hmmc.Gamma(zero_inflated=True), "angle": hmmc.VonMises()})
result = hmmc.fit(tracks, template, n_states=2, groups="id", seed=0)
model = result.model.replace(states=["resting", "travelling"])  # Ordered by mean step.

steps, angles = model.emissions["step"], model.emissions["angle"]
summary = {
    "share of time": model.stationary(),
    "mean step, km": steps.mean(),
    "mean turn": angles.means,
    "concentration": angles.concentrations,
}
print(pd.DataFrame(summary, index=model.states).round(2))

path = model.viterbi(tracks, groups="id")
print(f"\nStates decoded correctly: {np.mean(path.states == tracks.state):.1%}")
residuals = model.residuals(tracks, groups="id").step
print(f"Step residuals: mean {residuals.mean():.2f}, standard deviation {residuals.std():.2f}")
low, high = model.forecast(animals[0], horizon=1).quantile([0.05, 0.95])[:, 0, 0]
print(f"A's next step is from {low:.2f} to {high:.2f} km, with probability 0.9")

layout = [["track", "step"], ["track", "angle"]]
_, axes = plt.subplot_mosaic(layout, figsize=(10, 5), layout="constrained")
first = animals[0].fillna(0)
places = np.append(0, np.cumsum(first.step * np.exp(1j * first.angle.cumsum())))
colors = hmmc.plot.colors(2)[path.states[: len(first)]]
axes["track"].plot(places.real, places.imag, color="0.7", linewidth=0.8, zorder=0)
axes["track"].scatter(places.real[1:], places.imag[1:], s=10, c=colors)
axes["track"].set(title="A's track", xlabel="km", ylabel="km", aspect="equal")
for feature in ("step", "angle"):
    hmmc.plot.emissions(model, tracks, feature=feature, groups="id", ax=axes[feature])
plt.show()
