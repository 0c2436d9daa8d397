from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import hltml
import nn_core
from support.ntuples import nano, raw, toy

FILE = Path(__file__).parent / "fixtures" / "format1.onnx"


def test_a_model_of_format_1_finds_its_branches_and_scores_as_onnxruntime_runs_it(tmp_path):
    hltml.score(nano(tmp_path / "nano.root"), FILE, tmp_path / "s.root")
    expected = nn_core.OnnxRuntime(FILE)(raw(ak.flatten(toy())))
    with uproot.open(f"{tmp_path}/s.root:scores") as tree:
        found = tree.arrays(["p_tau", "scale", "pass_loose"], library="np")
    for column, output in (("p_tau", "probabilities"), ("scale", "targets"), ("pass_loose", "pass")):
        np.testing.assert_allclose(found[column], expected[output][:, 0], atol=1e-5)
