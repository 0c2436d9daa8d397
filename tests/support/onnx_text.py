"""Small ONNX files, written as text."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

import nn_core
from nn_core.onnx.foreign import imported
from support import graphs


def parsed(text, opset=18, **weights):
    """A weight is an array, or the shape of a random one."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> model {text}')
    rng = np.random.default_rng(0)
    for name, given in weights.items():
        values = rng.normal(0, 0.4, given).astype("f") if isinstance(given, tuple) else np.asarray(given)
        proto.graph.initializer.append(numpy_helper.from_array(values, name))
    return proto


def loaded(text, opset=18, **weights):
    return imported(parsed(text, opset, **weights).SerializeToString())


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f")


def kinds(model):
    return {type(node).__name__ for node in model.nodes}


def assert_as_onnxruntime(model, **feed):
    found, expected = model(feed), nn_core.OnnxRuntime(model)(feed)
    graphs.assert_close(found, expected, 2e-5)
    assert [x.shape for x in found.values()] == [x.shape for x in expected.values()]
