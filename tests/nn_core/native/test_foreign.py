"""ONNX models of other programs, compiled and called from C++."""

import numpy as np
import onnx
import pytest

import nn_core
from nn_core.native.build import build
from nn_core.native.targets import target_named
from support.native import CXX, STRICT, needs_compilers, output_of

pytestmark = needs_compilers

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
pick (float[batch, n, 2] points, int64[batch, m] chosen) => (float[batch, ?, 2] twice, int64[batch, m] same) {
  twice = Concat <axis = 1> (points, points)
  same = Identity (chosen)
}
"""
PICK = r"""
#include <cstdio>
#include "pick.hpp"
int main() {
  hltml::pick::Model model;
  hltml::pick::Inputs in;
  const std::vector<float> points = {1, 2, 3, 4}, many(18);
  const int64_t chosen[] = {7, 8};
  in.points = {points, {2, 1, 2}};
  in.chosen = {chosen, {2, 1}};
  const auto& out = model(in);
  for (const int64_t length : out.twice.shape) std::printf("%ld ", length);
  for (const float value : out.twice.values) std::printf("%g ", value);
  std::printf("%g\n", out.same.values[1]);
  for (const decltype(in.points)& bad : {decltype(in.points){points, {2, 2, 2}}, {points, {2, 2, 1}}}) try {
    model({bad, in.chosen});
  } catch (const hltml::Error& error) {
    std::printf("%d ", error.status == HLTML_BAD_SHAPE);
  }
  try {
    model({{many, {1, 9, 2}}, {{chosen, 1}, {1, 1}}});
  } catch (const hltml::Error& error) {
    std::printf("%d", error.status == HLTML_TOO_LONG);
  }
}
"""


def test_tensors_keep_their_types_and_outputs_take_their_shapes_from_the_inputs(tmp_path):
    onnx.save(onnx.parser.parse_model(GRAPH), tmp_path / "pick.onnx")
    build(nn_core.load(tmp_path / "pick.onnx"), tmp_path, "pick", target_named(None), max_length=8)
    (tmp_path / "main.cpp").write_text(PICK)
    output_of(CXX, "-std=c++17", *STRICT, "main.cpp", "libpick.a", "-o", "main", cwd=tmp_path)
    assert output_of(tmp_path / "main") == "2 2 2 1 2 1 2 3 4 3 4 8\n1 1 1"


@pytest.mark.parametrize(("chosen", "budget"), [("float", 64 << 20), ("int64", 256 << 20)])
def test_the_default_limit_fills_a_budget_which_is_larger_for_lists_of_indices(tmp_path, chosen, budget):
    text = GRAPH.replace("int64", chosen).replace(", 2]", ", 200]")
    onnx.save(onnx.parser.parse_model(text), tmp_path / "pick.onnx")
    built = build(nn_core.load(tmp_path / "pick.onnx"), tmp_path, "pick", target_named(None))
    assert budget / 2.1 < built.workspace_bytes <= budget


def test_cms_particlenet_gives_the_cores_bits_from_cpp(reference_data, tmp_path):
    model = nn_core.load(reference_data / "onnx" / "cms_hlt_pnet_ak4.onnx")
    stored = np.load(reference_data / "onnx" / "cms_hlt_pnet_ak4.inputs.npz")
    feed = {name: stored[f"batch/{name}"] for name in model.inputs}
    assert build(model, tmp_path, "pnet", target_named(None)).max_length >= 256
    lines = ['#include <cstdio>\n#include "pnet.hpp"\nint main() {\nhltml::pnet::Inputs in;']
    for name, x in feed.items():
        x.tofile(tmp_path / name)
        lines += [
            f"static float {name}[{x.size}];",
            f'if (!std::fread({name}, sizeof {name}, 1, std::fopen("{name}", "rb"))) return 1;',
            f"in.{name} = {{{name}, {{{str(x.shape)[1:-1]}}}}};",
        ]
    lines.append(
        'hltml::pnet::Model model;\nfor (float p : model(in).output.values) std::printf("%a ", p);\n}'
    )
    (tmp_path / "main.cpp").write_text("\n".join(lines))
    output_of(CXX, "-std=c++17", "main.cpp", "libpnet.a", "-o", "main", cwd=tmp_path)
    printed = output_of(tmp_path / "main", cwd=tmp_path)
    assert list(map(float.fromhex, printed.split())) == model(feed)["output"].ravel().tolist()
