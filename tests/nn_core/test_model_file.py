import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

import nn_core
from nn_core import LoadError, Model, Output, Ragged, ops
from nn_core.ops import messages
from nn_core.ops.registry import REGISTERED
from support import graphs

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def saved(tmp_path):
    nn_core.save(graphs.model(np.random.default_rng(0)), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("seed", range(8))
def test_a_saved_or_pickled_model_gives_the_same_bits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model = graphs.model(rng)
    data = graphs.inputs(rng, model, 40)
    expected = model(data)
    nn_core.save(model, tmp_path / "model.onnx")
    graphs.assert_same_bits(nn_core.load(tmp_path / "model.onnx")(data), expected)
    graphs.assert_same_bits(pickle.loads(pickle.dumps(model))(data), expected)


def test_names_units_ranges_metadata_and_float64_weights_are_kept(tmp_path):
    x = ops.Input("x", (ops.Variable("pt", "MeV", 2e4, 1e6),))
    model = Model({"y": Output(ops.Dense(x, np.array([[0.1]]), np.array([1 / 3])), ("tau",))}, {"seed": 7})
    nn_core.save(model, tmp_path / "model.onnx")
    loaded = nn_core.load(tmp_path / "model.onnx")
    assert loaded.inputs["x"].columns == (ops.Variable("pt", "MeV", 2e4, 1e6),)
    assert (loaded.outputs["y"].labels, dict(loaded.metadata)) == (("tau",), {"seed": 7})
    assert nn_core.reference(loaded, [[2.0]])["y"].item() == 0.2 + 1 / 3


def test_the_file_is_standard_onnx(saved):
    proto = onnx.load(saved)
    onnx.checker.check_model(proto, full_check=True)
    assert proto.ir_version == 8
    assert {entry.domain: entry.version for entry in proto.opset_import} == {"": 17, "ai.onnx.ml": 3}


def test_a_file_whose_graph_was_edited_is_refused(saved):
    proto = onnx.load(saved)
    proto.graph.node[-1].op_type = "Neg"
    onnx.save(proto, saved)
    with pytest.raises(LoadError, match="changed or damaged"):
        nn_core.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    proto = onnx.load(saved)
    onnx.helper.set_model_props(proto, {"hltml.format": "99"})
    onnx.save(proto, saved)
    with pytest.raises(LoadError, match=r"too new.*Upgrade"):
        nn_core.load(saved)


def test_format_1_still_opens():
    """The fixture holds every operation; its expected values are onnxruntime's."""
    model, stored = nn_core.load(FIXTURES / "format1.onnx"), np.load(FIXTURES / "format1.npz")
    data = {"s": stored["s"], "t": Ragged(stored["t"], stored["offsets"])}
    graphs.assert_close(model(data), {"y": stored["y"]})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda x, t: ops.Dense(x, np.ones((3, 4)), np.ones(4)),
            r"weights has shape \(3, 4\); expected \(2, 4\)",
        ),
        (lambda x, t: ops.Dense(x, np.ones((2, 4)), np.ones(3)), "bias has shape"),
        (lambda x, t: ops.Dense(x, np.full((2, 1), np.nan), np.ones(1)), "NaN"),
        (lambda x, t: ops.Activation("mish"), "mish"),
        (lambda x, t: ops.Select(x, (2,)), "only 2 columns"),
        (lambda x, t: ops.Concat((x, t)), "per object"),
        (lambda x, t: ops.Pool(x, "sum"), "not a sequence"),
        (lambda x, t: ops.Attention(t, 1), "queries, keys and values"),
        (lambda x, t: ops.Route(ops.Finite(x), (x, ops.Finite(x))), "differ in width"),
        (lambda x, t: Model({"y": ops.Concat((x, graphs.source("x", 1)))}), "share a name"),
    ],
)
def test_a_graph_that_does_not_fit_is_refused_when_it_is_made(build, message):
    with pytest.raises(LoadError, match=message):
        build(graphs.source("x", 2), graphs.source("t", 2, sequence=True))


def test_a_model_does_not_follow_later_changes_to_its_weights():
    weights = np.ones((1, 1))
    model = Model({"y": ops.Dense(graphs.source("x", 1), weights, np.zeros(1))})
    weights[:] = 5
    assert model([[2]])["y"].item() == 2


@dataclass(frozen=True, eq=False, repr=False)
class Doubled(ops.Node):
    x: ops.Node

    def check(self):
        return self.x.width, self.x.steps

    def reference(self, batch, operands):
        return 2 * operands[0]

    def onnx(self, scope, operands):
        return scope.op("Add", operands[0], operands[0])

    def lower(self, stage, operands):
        return ops.Arithmetic("add", self.x, self.x).lower(stage, operands * 2)


def test_an_operation_from_outside_the_package_saves_and_loads(tmp_path, monkeypatch):
    path = tmp_path / "own.onnx"
    nn_core.save(nn_core.Model({"y": Doubled(graphs.source("x", 1))}), path)
    assert nn_core.load(path)([[4]])["y"] == 8
    monkeypatch.delitem(REGISTERED, "Doubled")
    with pytest.raises(nn_core.LoadError, match=r"operation 'Doubled'.*import the module that defines it"):
        nn_core.load(path)


def test_messages_have_the_bytes_that_the_onnx_package_gives_them():
    values = np.arange(6).reshape(2, 3)
    attributes = {
        "flag": True, "count": -3, "share": 0.25, "mode": "edge", "counts": (1, 2), "shares": [1, 0.5],
        "modes": ["a", "bc"], "absent": None, "domain": "ai.onnx.ml",
        "branch": onnx.helper.make_graph([], "empty", [], []), "value": onnx.numpy_helper.from_array(values),
    }  # fmt: skip
    assert messages.node("Op", ["x"], ["y"], **attributes) == onnx.helper.make_node(
        "Op", ["x"], ["y"], **attributes
    )
    for dtype in ("float32", "float64", "int32", "int64", "bool"):
        array = values.astype(dtype).T
        assert messages.tensor(array, "t") == onnx.numpy_helper.from_array(array, "t")
    for shape in (None, ["n", 3]):
        assert messages.value_info("x", 1, shape) == onnx.helper.make_tensor_value_info("x", 1, shape)


def test_every_public_operation_is_found_by_its_name_in_a_new_process():
    script = "from nn_core import ops\nfor name in ops.__all__: getattr(ops, name)"
    subprocess.run([sys.executable, "-c", script], check=True)
