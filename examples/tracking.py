"""Follows a drone from noisy position fixes, through two dropouts and a failed coordinate.

The flight is simulated. The filter knows only the past, and the smoother sees the whole flight.
"""

import matplotlib.pyplot as plt
import numpy as np

import hmmc

drone = hmmc.kalman.constant_velocity(2, acceleration_noise=0.02, observation_noise=9.0)
fixes, truth = drone.replace(start=([0, 0, 3, 1], 0)).sample(200, seed=4)
fixes[50:75] = fixes[150:165] = np.nan
fixes[100:125, 1] = np.nan

live, followed = hmmc.OnlineFilter(drone), []
for second, fix in enumerate(fixes):
    live.update(fix)
    followed.append(live.mean[:2])
    if second in (49, 74, 80):
        print(f"{second:3d} s  the position is known to {np.sqrt(live.covariance[0, 0]):.1f} m")

tracks = {"filtered": np.array(followed), "smoothed": drone.posterior(fixes).means[:, :2]}
for name, track in {"fixes": fixes, **tracks}.items():
    print(f"{name}: off by {np.sqrt(np.nanmean((track - truth[:, :2]) ** 2)):.1f} m")

_, ax = plt.subplots(figsize=(9, 4.5), layout="constrained")
ax.plot(*fixes.T, ".", color="grey", markersize=4, label="fixes")
ax.plot(*truth[:, :2].T, ":", color="black", label="true path")
for name, track in tracks.items():
    ax.plot(*track.T, label=name)
ax.set(xlabel="metres east", ylabel="metres north")
ax.legend(frameon=False)
plt.show()
