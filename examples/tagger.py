"""A part-of-speech tagger that copes with words it has never seen.

With no arguments it learns from a few sentences written for this example. For real use, pass a
training file and a test file: a word and its tag a line, split by a tab, and a blank line after
each sentence. Further columns are ignored.
"""

import sys
from itertools import groupby
from pathlib import Path

import numpy as np

import hmmc

TRAINING = """
the/DET dog/NOUN barked/VERB loudly/ADV
a/DET cat/NOUN watched/VERB the/DET birds/NOUN
Ada/PROPN painted/VERB a/DET door/NOUN slowly/ADV
the/DET horses/NOUN followed/VERB Tom/PROPN
Mia/PROPN quickly/ADV opened/VERB the/DET letters/NOUN
the/DET dog/NOUN gladly/ADV greeted/VERB Omar/PROPN
"""
TEST = """
Zoe/PROPN calmly/ADV counted/VERB the/DET boats/NOUN
the/DET rabbits/NOUN jumped/VERB wildly/ADV
"""

Sentences = list[list[list[str]]]


def read(path: str) -> Sentences:
    lines = [line.strip() for line in Path(path).read_text("utf-8-sig").split("\n")]
    return [
        [line.split("\t") for line in block] for is_text, block in groupby(lines, bool) if is_text
    ]


def parse(text: str) -> Sentences:
    return [[pair.split("/") for pair in line.split()] for line in text.strip().splitlines()]


def column(sentences: Sentences, index: int) -> list[list[str]]:
    return [[row[index] for row in sentence] for sentence in sentences]


training, test = map(read, sys.argv[1:]) if sys.argv[1:] else map(parse, [TRAINING, TEST])
template = hmmc.Categorical(unknown="rare")
result = hmmc.fit(
    column(training, 0),
    template,
    labels=column(training, 1),
    pseudocount={"start": 0.1, "transitions": 0.1},
)

words = column(test, 0)
found = result.model.viterbi(words).labels
for sentence, tags in zip(words[:2], found, strict=False):
    print(*(f"{word}/{tag}" for word, tag in zip(sentence, tags, strict=True)))
is_right = np.concatenate(found) == np.concatenate(column(test, 1))
print(f"{is_right.mean():.1%} of {len(is_right):,} words tagged right")

if not sys.argv[1:]:
    import matplotlib.pyplot as plt

    sentence = words[0]
    ax = hmmc.plot.posteriors(result.model, sentence)
    ax.set_xticks(range(len(sentence)), sentence)
    ax.set_xlabel("a sentence of which the model has seen only one word")
    plt.show()
