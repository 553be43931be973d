"""Feeds `hmmc.load` damaged fixtures: `python tests/fuzz/load.py [seconds] [seed]`.

Each must be refused with a ValueError, or give a model that saves and loads back equal.
"""

import json
import random
import sys
import tempfile
import time
import warnings
from copy import deepcopy
from pathlib import Path

import hmmc

FIXTURES = sorted((Path(__file__).resolve().parents[1] / "saved").glob("*.json"))
ODD = [None, True, 0, 1, -1, 0.5, 2**24, 10**400, 1e308, 1e-320, "", "full", "csr_array", [], [[]]]
ODD += [
    {},
    {"tuple": [[]]},
    {"float": "inf"},
    {"float": "nan"},
    {"pairs": [[1, 2]]},
    {"bytes": "41"},
]


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


def damaged(rng):
    data = rng.choice(FIXTURES).read_bytes()
    if rng.random() < 0.2:
        at = rng.randrange(len(data))
        return data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.randrange(3) :]
    document, donor = json.loads(data), json.loads(rng.choice(FIXTURES).read_bytes())
    for _ in range(rng.choice([1, 1, 2])):
        found = list(places(document))
        named = [place for place in found if isinstance(place[0], dict)]
        node, key = rng.choice(rng.choice([found, named]))
        other, other_key = rng.choice(list(places(donor)))
        action = rng.randrange(5)
        if action == 0:
            del node[key]
        elif action == 1 and isinstance(node, dict):
            node[str(other_key)] = deepcopy(other[other_key])
        else:
            node[key] = deepcopy(rng.choice([other[other_key], rng.choice(ODD)]))
    return json.dumps(document).encode()


def is_loaded(data, path):
    path.write_bytes(data)
    try:
        model = hmmc.load(path)
    except ValueError as error:
        assert str(error).startswith(f"cannot load {path}: ")
        return False
    model.save(path)
    again = hmmc.load(path)
    # A column may be named NaN, which equals nothing.
    assert again == model or (b'"nan"' in path.read_bytes() and repr(again) == repr(model))
    return True


def main(seconds=60, seed=0):
    warnings.simplefilter("error")
    rng, deadline, outcomes = random.Random(seed), time.monotonic() + seconds, []
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline:
            data = damaged(rng)
            try:
                outcomes.append(is_loaded(data, Path(folder) / "model.json"))
            except BaseException:
                print(data.decode(errors="replace"))
                raise
    print(f"{len(outcomes):,} files, of which {sum(outcomes):,} loaded")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
