import numpy as np
import pytest

import nn_core
from nn_core import Model, ops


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
