"""Families that read lags or inputs, exported and run in C: `make test-c`."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from test_header import EXAMPLE, build, run

import hmmc

RNG = np.random.default_rng(0)
INPUTS = pd.DataFrame(
    {"dose": RNG.normal(size=20), "site": list("ab") * 10, "hours": RNG.random(20), "n": range(20)}
)
TRIALS = hmmc.Binomial([0.2, 0.7], "n")
GLM = hmmc.GLM(TRIALS, [[0.3, -1], [-0.5, 2]], columns=["dose", ("site", "b", "a")], offset="hours")
VAR = hmmc.Regression(
    [[0, 1], [2, -1]],
    RNG.normal(size=(2, 2, 3)) / 4,
    covariances=[[[2, 0.3], [0.3, 1]], np.eye(2)],
    lags=1,
    columns=["dose"],
)

# Each family, and the columns that follow its values in a row.
CASES = {
    "binomial": (TRIALS, lambda x: [INPUTS.n]),
    "glm": (GLM, lambda x: [INPUTS.dose, INPUTS.site == "b", INPUTS.hours, INPUTS.n]),
    "var": (VAR, lambda x: [np.roll(x, 1, axis=0), INPUTS.dose]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_header_and_bytes_score_as_python_does(name, tmp_path):
    family, context = CASES[name]
    model = hmmc.HMM([0.5, 0.3, 0.2], (np.eye(3) + 1) / 4, hmmc.Tied(family, [1, 0, 1]))
    x = model.sample(20, inputs=INPUTS, seed=0)[0]
    rows = np.column_stack([x, *context(x)]).astype(float)
    rows[: family.lags] = np.nan
    text = "\n".join(", ".join(map(str, row)) for row in rows.tolist())
    model.save_c_header(tmp_path / "model.h")
    model.save_binary(tmp_path / "model.bin")
    files = tmp_path / "model.bin", tmp_path / "stream.bin"
    for source, arguments, place in (("filter.c", (), 1), ("serve.c", files, 2)):
        build("cc -std=c11", EXAMPLE.with_name(source), tmp_path)
        lines = run(tmp_path, text, *arguments).stdout.splitlines()
        gains = [float(line.split()[place]) for line in lines]
        assert_close(gains, model.step_log_likelihoods(x, inputs=INPUTS), 1e-12)
