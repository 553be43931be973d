"""Steps out of a simulated market when it turns wild, using only what was known the day before."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hmmc

market = hmmc.HMM(
    start=[1, 0],
    transitions=[[0.99, 0.01], [0.03, 0.97]],
    emissions=hmmc.Gaussian(means=[0.08, -0.15], variances=[0.7**2, 2.0**2]),
)
days = pd.bdate_range("2016-01-01", "2023-12-31")
returns = pd.Series(market.sample(len(days), seed=0)[0], days)  # Daily log returns, in percent.
past, future = returns[:"2019"], returns["2020":]

# Parameters fitted to the future would be looking ahead too.
result = hmmc.fit(past, hmmc.Gaussian(), n_states=2, order_by="variance", seed=0)
model = result.model.replace(states=["calm", "wild"])

# A day's row of `predicted` depends only on earlier days; that of `posterior` on all of them.
expected = model.predicted(returns)["2020":]
hindsight = model.posterior(returns)["2020":]
earned = pd.DataFrame(
    {
        "always invested": future,
        "when predicted calm": future * (expected.calm > 0.5),
        "with look-ahead": future * (hindsight.calm > 0.5),
    }
)
yearly = pd.DataFrame({"return, %": earned.mean() * 261, "volatility, %": earned.std() * 261**0.5})
print(yearly.round(1))

_, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9, 5), layout="constrained")
growth = np.exp(earned.cumsum() / 100)
price = growth["always invested"].rename("price")
hmmc.plot.states(model, future, path=expected.to_numpy().argmax(axis=1), values=price, ax=top)
for name, look in zip(growth, ["k-", "C2-", "C3:"], strict=True):
    bottom.plot(growth[name], look, label=name)
bottom.set_ylabel("value of 1 invested")
bottom.legend(frameon=False)
plt.show()
