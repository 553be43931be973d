"""Find when each word of a known transcript was spoken, from a CTC network's output.

The output here is made up: a spike for each letter over a floor of blanks, with noise.
"""

import re

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import log_softmax

import hmmc

CLASSES = "_ abcdefghijklmnopqrstuvwxyz"  # The first is the blank.
FRAME_SECONDS = 0.02

transcript = "three little kittens lost all their mittens"
targets = [CLASSES.index(letter) for letter in transcript]

rng = np.random.default_rng(0)
spikes = np.cumsum(rng.integers(2, 7, len(targets)))
logits = rng.normal(size=(spikes[-1] + 10, len(CLASSES)))
logits[:, 0] += 4
logits[spikes, targets] += 7
log_probs = log_softmax(logits, axis=1)

alignment = hmmc.align(log_probs, targets, blank=0)

_, ax = plt.subplots(figsize=(10, 4.5), layout="constrained")
extent = (0, len(logits) * FRAME_SECONDS, len(CLASSES) - 0.5, -0.5)
ax.imshow(np.exp(log_probs.T), cmap="Greys", aspect="auto", extent=extent)
middles = (alignment.start + alignment.stop) / 2 * FRAME_SECONDS
ax.plot(middles, targets, "o", color="C1", fillstyle="none", markersize=10)
ax.set_yticks(range(len(CLASSES)), ["blank", "space", *CLASSES[2:]], fontsize=8)
ax.set_xlabel("seconds")

print("word      from    to  really from  confidence")
for word in re.finditer(r"\S+", transcript):
    first, stop = word.span()
    frames = np.array([alignment.start[first], alignment.stop[stop - 1], spikes[first]])
    begins, ends, truth = frames * FRAME_SECONDS
    confidence = np.exp(alignment.score[first:stop].mean())
    print(f"{word[0]:8} {begins:5.2f} {ends:5.2f} {truth:12.2f} {confidence:11.2f}")
    ax.axvspan(begins, ends, alpha=0.15)
    ax.text((begins + ends) / 2, -1, word[0], ha="center")
plt.show()
