"""ONNX's own tests of each operator that we claim."""

import runpy
from pathlib import Path

import onnx
import pytest

from support.backend_cases import cases
from support.sweep import sample

ROOT = Path(__file__).parents[3]
DIFFERING = {
    # We count the cells of a window that reaches past the padding as onnxruntime does.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_log1p_near_negative_one_float64",  # Its input rounds to -1 in float32.
}


def test_the_page_of_operators_says_what_passes():
    page = (ROOT / "docs" / "onnx-operators.md").read_text(encoding="utf-8")
    if f"onnx {onnx.__version__} " not in page:
        pytest.skip("the page counts the tests of another version of onnx")
    assert all(name in page for name in DIFFERING) and page.count("`test_") == len(DIFFERING)
    written = runpy.run_path(str(ROOT / "tools" / "onnx_operators_page.py"))["page"]()
    assert page == written, "run `make operators`"


@pytest.mark.parametrize(
    "free",
    [lambda name, axis: f"{name} {axis}", lambda name, axis: f"{name} {axis}" * (axis == 0)],
    ids=["every axis", "the first axis"],
)
def test_no_result_is_wrong_where_axes_are_free(free):
    chosen = sample([case for case in cases() if case.has_our_types], 150)
    outcomes = {case.name: case.outcome(free) for case in chosen}
    assert {name for name, outcome in outcomes.items() if outcome == "differs"} <= DIFFERING
    assert list(outcomes.values()).count("passes") > len(outcomes) / 2
