"""An operation that is defined outside the package."""

import pickle
from dataclasses import dataclass

import pytest

import nn_core
from nn_core import ops
from nn_core.encoding import Operator
from nn_core.ops.registry import REGISTERED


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
        out = stage.slot(self)
        stage.call("arithmetic", out, operands[0], operands[0], Operator.ADD)
        return out


@pytest.fixture
def saved(tmp_path):
    nn_core.save(nn_core.Model({"y": Doubled(ops.Input("x", (ops.Variable("a"),)))}), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_it_is_saved_loaded_and_pickled(saved):
    assert pickle.loads(pickle.dumps(nn_core.load(saved)))([[3]])["y"] == 6


def test_without_its_module_the_message_names_it_and_does_not_blame_the_file(saved, monkeypatch):
    monkeypatch.delitem(REGISTERED, "Doubled")
    with pytest.raises(nn_core.LoadError, match=r"Doubled.*[Ii]mport") as raised:
        nn_core.load(saved)
    assert "damaged" not in str(raised.value)
