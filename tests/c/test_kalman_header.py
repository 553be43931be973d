"""A linear Gaussian model's header, against the installed C library: `make test-c`."""

import numpy as np
import pytest
from cases import assert_close
from kalman_cases import observed, random_model
from test_header import build, run

KALMAN = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(void)
{
    hmmc_kalman *model;
    hmmc_kalman_filter *filter;
    if (tracker_new(&model)) return 1;
    size_t size = hmmc_kalman_filter_size(model);
    double *belief = malloc(hmmc_kalman_belief_size(model) * sizeof(double));
    if (hmmc_kalman_filter_init(model, malloc(size), size, &filter)) return 2;
    if (hmmc_kalman_reset(filter, belief, NULL, NULL)) return 3;
    double row[TRACKER_N_FEATURES], input, mean[TRACKER_N_STATES], log_prob;
    while (scanf("%lf %lf %lf", row, row + 1, &input) == 3) {
        if (hmmc_kalman_update(filter, belief, row, &input, NULL, &log_prob)) return 4;
        if (hmmc_kalman_moments(filter, belief, mean, NULL)) return 5;
        printf("%.17g %.17g %.17g %.17g\n", log_prob, mean[0], mean[1], mean[2]);
    }
    return 0;
}
"""


@pytest.mark.parametrize("start", ["given", "diffuse", "stationary"])
def test_a_kalman_filter_runs_from_its_header(start, tmp_path):
    weights = {"state_inputs": [[1], [2], [-1]], "observation_inputs": [[0.5], [3]]}
    model = random_model(3, 2, start=start, is_correlated=True, **weights)
    inputs = np.random.default_rng(0).normal(size=20)
    x = observed(model, 20, 0.2, inputs=inputs)
    model.save_c_header(tmp_path / "model.h", "tracker")
    (source := tmp_path / "main.c").write_text(KALMAN)
    build("cc -std=c11", source, tmp_path)
    result = run(tmp_path, " ".join(map(str, np.c_[x, inputs].ravel())))
    assert result.returncode == 0
    found = np.loadtxt(result.stdout.decode().splitlines())
    assert_close(found[:, 0], model.step_log_likelihoods(x, inputs=inputs))
    assert_close(found[:, 1:], model.filter(x, inputs=inputs).means)
