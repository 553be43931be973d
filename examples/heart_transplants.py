"""How a disease moves through its stages, from visits at irregular times and exact dates of death.

Give the path of a CSV file with the columns PTNUM, years and state, such as the data set `cav` of
R's msm (Sharples et al. 2003). Otherwise patients are simulated at the rates that msm finds there.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hmmc

STAGES = ["healthy", "mild", "severe", "dead"]
PUBLISHED = np.array(
    [[0, 0.1279, 0, 0.0425], [0.2251, 0, 0.3426, 0.0403], [0, 0.1306, 0, 0.3065], [0, 0, 0, 0]]
)


def simulated(rng):
    """Each patient is followed day by day, and seen at some of those days and at death."""
    truth = hmmc.MarkovChain([1, 0, 0, 0], hmmc.RateTransitions(PUBLISHED))
    years = np.arange(10 * 365) / 365
    for patient in range(200):
        stages = truth.sample(len(years), inputs=years, seed=rng)[1]
        is_seen = (rng.random(len(years)) < 1 / 500) & (stages < 3)
        is_seen[[0, np.argmax(stages == 3)]] = True
        yield pd.DataFrame(
            {"PTNUM": patient, "years": years[is_seen], "state": stages[is_seen] + 1}
        )


if len(sys.argv) > 1:
    visits = pd.read_csv(sys.argv[1], usecols=["PTNUM", "years", "state"])
else:
    visits = pd.concat(simulated(np.random.default_rng(0)), ignore_index=True)
visits["state"] = np.array(STAGES)[visits["state"] - 1]

moves = hmmc.RateTransitions(allowed=PUBLISHED > 0, exact=["dead"])
result = hmmc.fit_chain(
    visits, states=STAGES, transitions=moves, groups="PTNUM", inputs="years", start="free"
)
print(f"-2 log likelihood {-2 * result.log_likelihood:.3f} (on cav, msm gives 3968.798)")
print(pd.DataFrame(result.model.transitions.rates, STAGES, STAGES).round(4))
print("Mean years in each stage:", result.model.expected_stay()[:3].round(2))

years = np.linspace(0, 15, 100)
dead = result.model.transitions.matrices(years)[:, :3, 3]
plt.plot(years, 1 - dead, label=STAGES[:3])
plt.gca().set(xlabel="years later", ylabel="probability of being alive", ylim=(0, 1))
plt.legend(title="stage now")
plt.show()
