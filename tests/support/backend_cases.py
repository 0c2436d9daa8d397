"""ONNX's own tests of single operators, which ship in the `onnx` package, made ready for `nn_core`."""

import importlib
import pkgutil
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as definitions

from nn_core import Error
from nn_core.encoding import Element
from nn_core.onnx.foreign import imported
from nn_core.onnx.importer.operators import unsupported

# The places of the inputs that are shapes, axes or weights. The tests feed them; real files store them.
STORED = {
    "BatchNormalization": (1, 2, 3, 4), "Compress": (1,), "ConstantOfShape": (0,), "Conv": (1, 2),
    "ConvTranspose": (1, 2), "CumSum": (1,), "DequantizeLinear": (1, 2), "Dropout": (1, 2), "Expand": (1,),
    "GRU": (1, 2, 3), "If": (0,), "LSTM": (1, 2, 3, 7), "Loop": (0, 1), "OneHot": (1, 2), "Pad": (1, 3),
    "QuantizeLinear": (1, 2), "RNN": (1, 2, 3), "Range": (0, 1, 2), "Reduce": (1,), "Reshape": (1,),
    "Resize": (1, 2, 3), "SequenceAt": (1,), "SequenceInsert": (2,), "Slice": (1, 2, 3, 4), "Split": (1,),
    "SplitToSequence": (1,), "Squeeze": (1,), "Tile": (1,), "TopK": (1,), "Unsqueeze": (1,), "Upsample": (1,),
}  # fmt: skip


@dataclass(frozen=True)
class Case:
    """``spelled_out``: the operator is replaced by its definition in simpler ones."""

    name: str
    operator: str
    spelled_out: bool
    proto: onnx.ModelProto
    inputs: dict
    stored: frozenset
    expected: dict

    def file(self, stored=None, free=lambda name, axis: None):
        """The model with these inputs as constants and ``free`` naming axes of the others, and its feed."""
        proto, feed = onnx.ModelProto(), {}
        proto.CopyFrom(self.proto)
        for entry in proto.opset_import:  # An operator that never changed is tested in opset 1.
            entry.version = 7 if (entry.domain, entry.version) == ("", 1) else entry.version
        for info in proto.graph.input:
            values = self.inputs[info.name]
            if info.name in (self.stored if stored is None else stored) and isinstance(values, np.ndarray):
                proto.graph.initializer.append(numpy_helper.from_array(values, info.name))
                continue
            feed[info.name] = values
            for axis, dim in enumerate(info.type.tensor_type.shape.dim):
                if name := free(info.name, axis):
                    dim.dim_param = name
        if not feed:
            proto.graph.input.append(helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [2]))
            feed["unused"] = np.zeros(2, np.float32)
        return proto.SerializeToString(), feed

    @property
    def has_our_types(self):
        values = [*self.inputs.values(), *self.expected.values()]
        return all(isinstance(x, np.ndarray) and x.dtype.name in Element.names() for x in values)

    def outcome(self, free=lambda name, axis: None):
        """Whether it ``passes``, is ``refused``, or ``differs`` by ONNX's own tolerance."""
        data, feed = self.file(free=free)
        try:
            found = imported(data)(feed)
        except Error:
            return "refused"
        agree = (
            (found[name].shape, found[name].dtype) == (values.shape, values.dtype)
            and np.allclose(found[name], values, 1e-3, 1e-6, equal_nan=True)
            for name, values in self.expected.items()
        )
        return "passes" if all(agree) else "differs"


def _named(infos, values):
    arrays = (numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values)
    pairs = zip(infos, arrays, strict=True)
    return {info.name: np.asarray(v) if isinstance(v, np.generic | int | float) else v for info, v in pairs}


@cache
def cases():
    """Those that need no operator but ours."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for module in pkgutil.walk_packages(definitions.__path__, f"{definitions.__name__}."):
            if not module.name.endswith(("lppool", "image_decoder")):  # Slow to generate, and not ours.
                importlib.import_module(module.name)
        tests = {test.name: test for test in definitions._NodeTestCases}
    found = []
    for name, test in tests.items():
        graph, ((given, expected),) = test.model.graph, test.data_sets
        (*_, node) = tests[name.partition("_expanded")[0]].model.graph.node
        if unsupported(graph.node, {}):
            continue
        places = STORED.get("Reduce" if node.op_type.startswith("Reduce") else node.op_type, ())
        stored = frozenset(node.input[place] for place in places if place < len(node.input))
        inputs, outputs = _named(graph.input, given), _named(graph.output, expected)
        found.append(Case(name, node.op_type, "_expanded" in name, test.model, inputs, stored, outputs))
    return found
