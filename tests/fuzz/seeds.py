"""Writes the first inputs for bytes.c, from the saved models: python tests/fuzz/seeds.py FOLDER"""

import sys
from contextlib import suppress
from pathlib import Path

import hmmc

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for saved in (Path(__file__).parents[1] / "saved").glob("*.json"):
    model, path = hmmc.load(saved), folder / saved.stem
    with suppress(TypeError, AttributeError):  # Not every kind of model runs in C.
        model.save_binary(path)
        live, data = hmmc.OnlineFilter(model), path.read_bytes()
        with suppress(ValueError):  # Some need inputs.
            live.update(None)
        path.write_bytes(len(data).to_bytes(2, "little") + data + live.snapshot())
