from pathlib import Path

import numpy as np
import pytest

import nn_core
from support.taus import mixed, nested
from tauid import Identifier
from tauid.records import from_awkward


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_format_loads_and_scores_as_onnxruntime_runs_it(version):
    file = Path(__file__).parent / "data" / f"identifier_v{version}.onnx"
    identifier, candidates = Identifier.load(file), nested(mixed())
    assert identifier.card.networks == ["1p", "mp"]
    assert identifier.card.efficiencies["mp"] == [0.99, 0.98, 0.865, 0.8]
    inputs = from_awkward(candidates, identifier.variables).inputs(identifier.model.inputs)
    found, expected = identifier(candidates), nn_core.OnnxRuntime(file)(inputs)
    for name in ("score", "flat_score", "identifier"):
        np.testing.assert_allclose(found[name], expected[name][:, 0], rtol=0, atol=1e-5)
