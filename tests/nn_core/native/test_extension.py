"""A system's own call in a model's library."""

import numpy as np

from nn_core import Model, ops
from nn_core.native.build import build
from nn_core.native.description import description_in
from nn_core.native.targets import target_named
from support.graphs import source
from support.native import CXX, STRICT, needs_compilers, output_of, scaling

pytestmark = needs_compilers

PROGRAM = """
#include <cstdio>
#include "sum.hpp"
int main() {
  hltml::sum::Model model;
  char workspace;
  std::printf("%g %g ", model.scaled({1, 2}), model({1, 2}).y);
  std::printf("%s, ", sum_error(sum_scaled(nullptr, nullptr, &workspace)));
  std::printf("%d", sum_scaled(nullptr, nullptr, nullptr));
}
"""


def test_a_kernel_becomes_a_c_call_that_can_run_the_model(tmp_path):
    model = Model({"y": ops.Dense(source("x", 2), np.array([[1.0], [10.0]]), np.array([0.5]))})
    build(model, tmp_path, "sum", target_named(None), extensions=[scaling(np.float32(3))])
    (tmp_path / "main.cpp").write_text(PROGRAM)
    output_of(CXX, "-std=c++17", *STRICT, "main.cpp", "libsum.a", "-o", "main", cwd=tmp_path)
    assert output_of(tmp_path / "main") == "63.5 21.5 there is no row, 1"
    assert description_in((tmp_path / "libsum.so").read_bytes())["calls"] == {"scaled": {"factor": 3}}
