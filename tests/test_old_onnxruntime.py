"""Our files in the onnxruntime that CMSSW ships. ``make old-onnxruntime`` builds its environment."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import nn_core
from hltml.model.cases import edge_cases
from hltml.model.check import TOLERANCE
from hltml.model.files import BUNDLED, load
from nn_core.formats.profiles import Athena, Cmssw, deployed, to_profile
from nn_core.onnx.write import to_onnx
from support import graphs

PYTHON = os.environ.get("HLTML_OLD_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="HLTML_OLD_PYTHON is not set")

# Arrays travel as plain lists, since NumPy 1 cannot unpickle those of NumPy 2.
SERVER = """
import pickle, sys
import numpy, onnxruntime
assert onnxruntime.__version__.startswith("1.17.")
session = onnxruntime.InferenceSession(sys.argv[1])
while sys.stdin.buffer.peek():
    names, feeds = pickle.load(sys.stdin.buffer)
    arrays = {name: numpy.array(values, kind).reshape(shape) for name, (values, kind, shape) in feeds.items()}
    pickle.dump([(result.tolist(), result.shape) for result in session.run(names, arrays)], sys.stdout.buffer)
    sys.stdout.flush()
"""


class OldSession:
    def __init__(self, process):
        self.process = process

    def run(self, names, feeds):
        plain = {name: (array.tolist(), array.dtype.str, array.shape) for name, array in feeds.items()}
        pickle.dump((names, plain), self.process.stdin)
        self.process.stdin.flush()
        return [
            np.array(values, np.float32).reshape(shape) for values, shape in pickle.load(self.process.stdout)
        ]


def assert_runs(model, profile, batches, path):
    onnx.save(to_profile(profile(model)) if profile else to_onnx(model), path)
    runtime = deployed(path)
    with subprocess.Popen(
        [PYTHON, "-c", SERVER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        object.__setattr__(runtime, "session", OldSession(process))
        for inputs in batches:
            graphs.assert_close(runtime(inputs), nn_core.reference(model, inputs), TOLERANCE)


@pytest.mark.parametrize("profile", [None, Athena, Cmssw])
@pytest.mark.parametrize("name", [*BUNDLED, "graph.json", "net.xml", "forest.xml"])
def test_each_kind_of_model_runs_on_the_edge_cases(name, profile, tmp_path):
    model = load(name if name in BUNDLED else Path(__file__).parent / "nn_core/formats/data" / name)
    assert_runs(model, profile, (inputs for _, inputs in edge_cases(model)), tmp_path / "model.onnx")


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_run(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model = (graphs.model if seed < 8 else graphs.filtered_model)(rng)
    sizes = [(30, 12), (3, 0), (0, 0), *[(1, 12)] * 12]
    batches = [graphs.inputs(rng, model, objects, longest) for objects, longest in sizes]
    for batch in batches[::3]:
        for values in (batch["s"], batch["t"].values, batch["u"].values):
            values[: rng.integers(2), rng.integers(values.shape[1])] = np.nan
    assert_runs(model, None, batches, tmp_path / "model.onnx")
