"""The C++ header and the CMake config."""

import shutil

import numpy as np
import pytest

from nn_core import Model, Output, Ragged, ops
from nn_core.native.build import build
from nn_core.native.spelling import Scope
from nn_core.native.targets import target_named
from support.native import CC, CXX, STRICT, needs_compilers, output_of

pytestmark = needs_compilers

AWKWARD = [
    "log(pt)", "log_pt", "class", "1p", "Δφ", "", "NULL", "M_PI", "missing", "variables", "linux", "size_t",
    'a"\n#error b\\', "*/ #error /*??/", "%s{{ 1/0 }}",
]  # fmt: skip
PROGRAM = r"""
#include <cmath>
#include <cstdio>
#include "tagger.hpp"
#include "new.hpp"
#include "tagger.h"
using namespace hltml;

void print(const tagger::Result& result) {
  std::printf("%.9g %.9g %.9g", result.score, result.p.b, result.p.light);
  for (const auto& step : result.origin) std::printf(" %.9g", step[2]);
  std::puts("");
}

// Before the libraries' own constructors have run.
const auto numbers = row<new_::ResultRow>(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
const float early = new_::Model()({}, numbers).new_.b_c;

int main() {
  tagger::Model model;
  tagger::JetRow jet;
  jet.jet0 = 1, jet.jet1 = 2, jet[2] = 3;
  const std::vector<int> column = {1, 5, 2, 4, 3};
  const auto tracks = rows<tagger::TracksRow>(column, column, column, column, column);
  print(model(jet, {0, 0}, tracks, {{1, 2}, {3, 4}}));

  tagger::Batch batch;
  batch.add(jet, {1, 0}, {}, {});
  batch.clear();
  batch.add(jet, {1, 0}, {tracks.data(), 2}, {});
  batch.add(jet, {0, 0}, tracks, {{1, 2}, {3, 4}});
  for (const auto& result : model(batch)) print(result);

  try {
    model(jet, {0, 0}, tracks, std::vector<tagger::HitsRow>(51));
  } catch (const Error& error) {
    std::printf("%d %s\n", error.status == HLTML_TOO_LONG, error.what());
  }
  std::printf("%d %g\n", std::isnan(model({}, {0, 0}, {}, {}).p.b), early);
  for (const char* name : new_::ResultRow::variables) std::printf("%s|", name);
}
"""


@pytest.fixture(scope="module")
def printed(folder):
    """Two models in one file and one static program. The second has the worst names that we can think of."""
    x = ops.Input("result_", tuple(ops.Variable(name, name) for name in AWKWARD))
    steps = ops.Input("*/ Model\n", (ops.Variable("a"),), sequence=True, limit=2, sort_by="a")
    summed = ops.Dense(x, np.ones((len(AWKWARD), 2)), np.array([0, 0.5]))
    other = Model({"new": Output(summed, ("b-c", "b_c")), "ResultRow": steps}, inputs=(steps, x))
    build(other, folder, "new", target_named(None))
    (folder / "only.c").write_text(
        '#include "new.h"\n#include "tagger.h"\ntagger_JetRow jet = {.jet1 = 2};\n'
    )
    output_of(CC, "-std=c99", *STRICT, "-c", "only.c", cwd=folder)
    (folder / "main.cpp").write_text(PROGRAM)
    libraries = "-Wl,--whole-archive", "libtagger.a", "libnew.a", "-Wl,--no-whole-archive"
    output_of(CXX, "-std=gnu++17", *STRICT, "main.cpp", *libraries, "-o", "main", cwd=folder)
    return output_of(folder / "main", encoding="utf-8").split("\n", 5)


def test_one_object_and_a_batch_give_the_cores_bits(model, printed):
    tracks = np.repeat([[1.0], [5], [2], [4], [3]], 5, axis=1)
    results = model(
        {
            "jet": [[1, 2, 3]] * 2,
            "c": [[1, 0], [0, 0]],
            "tracks": Ragged(np.vstack([tracks[:2], tracks]), [0, 2, 7]),
            "hits": Ragged([[1, 2], [3, 4]], [0, 0, 2]),
        }
    )
    for line, i in zip(printed, (1, 0, 1), strict=False):
        expected = [*results["score"][i], *results["p"][i], *results["origin"][i : i + 1].values[:, 2]]
        np.testing.assert_array_equal(np.array(line.split(), np.float32), expected)


def test_a_refusal_is_an_exception(printed):
    assert printed[3] == "1 tagger: an object is longer than the workspace has room for"


def test_a_forgotten_variable_gives_nan_and_a_model_works_before_main(printed):
    assert printed[4] == "1 120.5"


def test_users_names_stay_text(printed):
    assert printed[5] == "|".join([*AWKWARD, ""])


def test_a_name_that_is_an_identifier_is_never_taken_by_another():
    texts = ["log(pt)", "log_pt", "log_pt_2", "class", "1p", "Δφ", "pT_é", "pt", "pt"]
    expected = ["log_pt_3", "log_pt", "log_pt_2", "class_", "x1p", "Deltaphi", "pT_e", "pt", "pt_2"]
    assert Scope()(texts) == expected


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_find_package_works_wherever_the_folder_is_moved(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "a folder")
    (tmp_path / "main.c").write_text(
        "#include <tagger.h>\nint main(void) { return tagger_run(0, 0, 0, 0); }\n"
    )
    lines = [
        "cmake_minimum_required(VERSION 3.12)",
        "project(user C)",
        *["find_package(tagger REQUIRED)"] * 2,
    ]
    for kind in ("tagger", "static"):
        lines += [f"add_executable(with_{kind} main.c)", f"target_link_libraries(with_{kind} tagger::{kind})"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    output_of("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'a folder'}", cwd=tmp_path)
    output_of("cmake", "--build", "build", cwd=tmp_path)
    output_of(tmp_path / "build" / "with_tagger")
    (tmp_path / "a folder" / "libtagger.so").unlink()
    output_of(tmp_path / "build" / "with_static")
