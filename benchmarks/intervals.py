"""How often 95% intervals cover the truth, over many simulated data sets."""

import numpy as np

import hmmc

N_SETS = 1000
MOVES = [[0.9, 0.1], [0.2, 0.8]]
FAMILIES = {"Gaussian": hmmc.Gaussian([0, 3], [1, 2]), "Poisson": hmmc.Poisson([3, 8])}


def figures(model):
    return [model.emissions.mean()[1], model.stationary()[0], 1 / model.transitions[1, 0]]


if __name__ == "__main__":
    print("| Model | A mean | A stationary probability | A mean stay |\n|---|--:|--:|--:|")
    for name, family in FAMILIES.items():
        truth = hmmc.HMM([2 / 3, 1 / 3], MOVES, family)
        for length in 200, 2000:
            hits = []
            for seed in range(N_SETS):
                low, high = hmmc.fit(truth.sample(length, seed=seed)[0], truth).interval(figures)
                hits.append((low <= figures(truth)) & (high >= figures(truth)))
            shares = " | ".join(f"{share:.1%}" for share in np.mean(hits, axis=0))
            print(f"| {name}, T = {length:,} | {shares} |")
