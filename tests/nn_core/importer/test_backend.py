"""ONNX's own tests of each operator that we claim."""

import runpy
from pathlib import Path

import onnx
import pytest

from support.backend_cases import cases
from support.sweep import sample

ROOT = Path(__file__).parents[3]
# ONNX counts the cells that a window has beyond the padding, and onnxruntime does not.
AS_ONNXRUNTIME = {"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"}


def test_the_page_of_operators_says_what_passes():
    page = (ROOT / "docs" / "onnx-operators.md").read_text(encoding="utf-8")
    if f"onnx {onnx.__version__} " not in page:
        pytest.skip("the page counts the tests of another version of onnx")
    assert all(name in page for name in AS_ONNXRUNTIME) and page.count("`test_") == len(AS_ONNXRUNTIME)
    assert page == runpy.run_path(str(ROOT / "tools" / "onnx_operators_page.py"))["page"](), "`make operators`"


@pytest.mark.parametrize(
    "free",
    [lambda name, axis: f"{name} {axis}", lambda name, axis: f"{name} {axis}" * (axis == 0)],
    ids=["every axis", "the first axis"],
)
def test_no_result_is_wrong_where_axes_are_free(free):
    chosen = sample([case for case in cases() if case.has_our_types], 150)
    outcomes = {case.name: case.outcome(free) for case in chosen}
    assert {name for name, outcome in outcomes.items() if outcome == "differs"} <= AS_ONNXRUNTIME
    assert list(outcomes.values()).count("passes") > len(outcomes) / 2
