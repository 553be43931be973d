"""The Nile's yearly flow at Aswan, 1871 to 1970, as a level that drifts under noise.

The series is Cobb's (1978), from statsmodels' copy. The model is Durbin and Koopman's (2012).
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import nile

import hmmc

table = nile.load_pandas().data
flow = table.set_index(table["year"].astype(int))["volume"]

result = hmmc.fit(flow, hmmc.kalman.local_level())
model, errors = result.model, result.standard_errors()
for part in ("observation_noise", "process_noise"):
    print(f"{part}: {getattr(model, part).item():.1f}, standard error {errors[part].item():.0f}")
print(f"log likelihood {result.log_likelihood:.4f}")
print(f"the level fell fastest into {model.posterior(flow).means['level'].diff().idxmin()}")

ahead = model.forecast(flow, 15)
years = range(1971, 1986)

_, ax = plt.subplots(figsize=(9, 3.5), layout="constrained")
hmmc.plot.states(model, flow, ax=ax)
ax.plot(years, ahead.mean, "--", color="tab:orange")
ax.fill_between(years, *ahead.quantile([0.025, 0.975]), color="tab:orange", alpha=0.2, linewidth=0)
ax.set(xlim=(1870, 1985), ylabel="flow, 100 million cubic metres")
plt.show()
