"""A conditional random field beside an HMM, on words that neither has seen.

The HMM knows only the word. The CRF takes any clues, here also the word's neighbours and shape.
With no arguments, both learn from sentences made up here. For real use, pass a training file and a
test file: a word and its tag a line, split by a tab, and a blank line after each sentence.
"""

import sys
from itertools import groupby
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import hmmc

Sentences = list[list[list[str]]]

# A made-up language, in which only the word before tells a noun from a verb.
PHRASES = ["the/DET */NOUN", "this/DET */VERB", "*ly/ADV", "the/DET *ish/ADJ */NOUN", "^/PROPN"]


def read(path: str) -> Sentences:
    lines = [line.strip() for line in Path(path).read_text("utf-8-sig").split("\n")]
    return [[line.split("\t") for line in block] for text, block in groupby(lines, bool) if text]


def invent(seed: int) -> Sentences:
    rng = np.random.default_rng(seed)

    def spell(pair: str) -> list[str]:
        stem = "".join(rng.choice(["ka", "mo", "ru", "te", "vi", "zo", "pa", "ne"], 4))
        return pair.replace("*", stem).replace("^", stem.title()).split("/")

    return [[*map(spell, " ".join(rng.choice(PHRASES, 4)).split())] for _ in range(100)]


def clues(words: list[str]) -> list[dict[str, str | bool]]:
    lower = ["", *(word.lower() for word in words), ""]
    return [
        {
            "word": lower[t + 1],
            "before": lower[t],
            "after": lower[t + 2],
            "last two": word[-2:],
            "last three": word[-3:],
            "capital": word[:1].isupper(),
        }
        for t, word in enumerate(words)
    ]


def column(sentences: Sentences, index: int) -> list[list[str]]:
    return [[row[index] for row in sentence] for sentence in sentences]


training, test = map(read, sys.argv[1:]) if sys.argv[1:] else map(invent, [0, 1])
words, tags = column(training, 0), column(training, 1)
smoothing = {"start": 0.1, "transitions": 0.1}
hmm = hmmc.fit(words, hmmc.Categorical(unknown="rare"), labels=tags, pseudocount=smoothing).model
crf = hmmc.crf.fit([*map(clues, words)], tags, l1=0.1, l2=0.1).model

words, tags = column(test, 0), np.concatenate(column(test, 1))
for name, path in ("HMM", hmm.viterbi(words)), ("CRF", crf.viterbi([*map(clues, words)])):
    print(
        f"{name}: {np.mean(np.concatenate(path.labels) == tags):.1%} of {len(tags):,} words right"
    )

strongest = crf.strongest_features(12)[::-1]
names = [f"{feature.name} for {feature.state}" for feature in strongest]
_, ax = plt.subplots(layout="constrained")
ax.barh(names, [feature.weight for feature in strongest])
ax.set_xlabel("weight in the CRF")
plt.show()
