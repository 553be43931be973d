"""Trains and runs a part-of-speech tagger from feature dicts, beside CRFsuite, on one core.

    python benchmarks/crf.py TRAINING TEST [COLUMN] [--alone]

Each file has a word and its tags a line, split by tabs, and a blank line after each sentence. Both
libraries run with their defaults. CRFsuite takes minutes, which `--alone` spares.
"""

import gzip
import sys
from itertools import groupby
from pathlib import Path
from typing import Any

import sklearn_crfsuite
from timing import best_time, figure, pin_to_one_core, table, timed

from hmmc.estimators import CRF


def features_of(words: list[str]) -> list[dict[str, Any]]:
    lower = ["<s>", *(word.lower() for word in words), "</s>"]
    return [
        {
            "bias": 1.0,
            "word": lower[t + 1],
            "suffix2": word[-2:],
            "suffix3": word[-3:],
            "prefix2": word[:2],
            "title": word.istitle(),
            "upper": word.isupper(),
            "digit": word.isdigit(),
            "before": lower[t],
            "after": lower[t + 2],
        }
        for t, word in enumerate(words)
    ]


def read(path: str, column: int) -> tuple[list[Any], list[Any]]:
    data = Path(path).read_bytes()
    lines = (gzip.decompress(data) if path.endswith(".gz") else data).decode("utf-8-sig")
    blocks = groupby(map(str.strip, lines.split("\n")), bool)
    sentences = [[line.split("\t") for line in block] for is_text, block in blocks if is_text]
    features = [features_of([row[0] for row in rows]) for rows in sentences]
    return features, [[row[column] for row in rows] for rows in sentences]


def measure(name: str, estimator: Any, training: Any, test: Any) -> list[str]:
    seconds = timed(lambda: estimator.fit(*training))[1]
    if isinstance(estimator, CRF):
        history = list(estimator.result_.history)
    else:
        history = [iteration["loss"] for iteration in estimator.training_log_.iterations]
    calls = [lambda: estimator.predict(test[0]), lambda: [*map(estimator.predict_single, test[0])]]
    n_tokens = sum(map(len, test[1]))
    return [
        name,
        figure(seconds),
        str(len(history)),
        f"{history[-1]:,.2f}",
        f"{estimator.score(*test):.2%}",
        *(figure(1e6 * best_time(call) / n_tokens) for call in calls),
    ]


if __name__ == "__main__":
    pin_to_one_core()
    paths = [argument for argument in sys.argv[1:] if argument != "--alone"]
    if len(paths) < 2:
        sys.exit(__doc__)
    data = [read(path, int(paths[2]) if paths[2:] else 1) for path in paths[:2]]
    rows = [measure("hmmc", CRF(threads=1), *data)]
    if "--alone" not in sys.argv:
        rows.append(measure("CRFsuite", sklearn_crfsuite.CRF(), *data))
    header = ["Library", "Fit, s", "Iterations", "Objective", "Accuracy"]
    print(table([*header, "Tagging, µs a token", "One sentence a call"], rows))
