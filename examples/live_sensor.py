"""Watches a pump's vibration as it arrives: its state now, a steadier view, and odd readings.

The feed is simulated, with a dropout and a glitch.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hmmc

pump = hmmc.HMM(
    start=[1, 0, 0],
    transitions=[[0.98, 0.02, 0], [0.01, 0.98, 0.01], [0.02, 0, 0.98]],
    emissions=hmmc.Gaussian([0.5, 2.0, 3.2], [0.2, 0.5, 0.8]),
    states=["idle", "running", "cavitating"],
)
feed, truth = pump.sample(600, seed=3)
feed[200:210] = np.nan
feed[400] = 12.0

# The model would be fitted once, and shipped as a file.
with tempfile.TemporaryDirectory() as folder:
    pump.save(Path(folder) / "pump.json")
    model = hmmc.load(Path(folder) / "pump.json")

live, decoder = hmmc.OnlineFilter(model), hmmc.OnlineViterbi(model, max_lag=30)
now, settled = [], []
for second, reading in enumerate(feed):
    if live.update(reading) < -15:
        print(f"{second:3d} s  a reading of {reading:.1f} fits no state")
    now.append(live.state)
    for state in decoder.update(reading):
        if not settled or state != settled[-1]:
            print(f"{second:3d} s  {model.states[state]} since {len(settled)} s")
        settled.append(state)
settled.extend(decoder.finish())

print(f"right at once: {np.mean(now == truth):.1%}; once settled: {np.mean(settled == truth):.1%}")
print(f"expected vibration in a minute: {live.forecast(60).mean[-1]:.2f}")

_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9, 4.5), layout="constrained")
hmmc.plot.states(model, feed, path=settled, ax=top).set(xlabel="", ylabel="vibration")
hmmc.plot.posteriors(model, feed, kind="filter", ax=bottom).set(xlabel="seconds")
plt.show()
