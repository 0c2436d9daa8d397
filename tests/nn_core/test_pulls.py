import numpy as np
import pytest

import nn_core
from nn_core import Model, ops
from support import graphs


@pytest.mark.parametrize(
    "engine", [Model.__call__, nn_core.reference, lambda m, x: nn_core.OnnxRuntime(m)(x)]
)
def test_a_hole_is_found_by_the_window_that_fits_it_and_a_negative_count_gives_no_number(engine):
    counts = ops.Input("x", tuple(ops.Variable(f"bin_{i}") for i in range(40)))
    pulls = ops.WindowPulls(counts, ops.Constant(np.full(40, 1 / 40)), np.zeros(40), (0, 1, 2, 4), np.ones(4))
    rows = np.full((3, 40), 10, np.float32)
    rows[1, 14:18], rows[2, 39] = 0, -1
    # With the hole, 9 are expected in each bin: four lack 9, and 36 have one too many.
    expected = [[0, 0], [4 * 81 / 6 + 36 / (28 / 3), 36**2 / 24], [np.nan, np.nan]]
    np.testing.assert_allclose(engine(Model({"y": pulls}), rows)["y"], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("bins", [1, 15, 16, 17, 100])
def test_the_three_forms_agree_for_any_width_and_shifts(bins):
    rng = np.random.default_rng(bins)
    x = graphs.source("x", bins)
    counts, shares = ops.Activate(x, ops.SIGMOID), ops.Softmax(graphs.dense(rng, x, bins, ops.TANH))
    shifts = (0, *rng.integers(0, bins, 3).tolist(), 0, bins - 1)
    model = Model({"y": ops.WindowPulls(counts, shares, rng.random(bins), shifts, rng.random(6), 0.5)})
    inputs = graphs.inputs(rng, model, 60)
    for found in (model(inputs), nn_core.OnnxRuntime(model)(inputs)):
        np.testing.assert_allclose(found["y"], nn_core.reference(model, inputs)["y"], rtol=1e-3, atol=1e-6)
