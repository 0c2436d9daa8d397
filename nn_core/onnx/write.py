"""A model as an ONNX file."""

import json

from nn_core.errors import LoadError
from nn_core.onnx.seal import ATTRIBUTES, FORMAT_VERSION, GRAPH, VERSION, seal
from nn_core.onnx.single import Single, has_short_way, is_single
from nn_core.ops import messages
from nn_core.ops.messages import schema
from nn_core.ops.scope import Scope, Tensors
from nn_core.runtime.description import describe
from nn_core.runtime.model import Model

# What onnxruntime 1.17, which CMSSW ships, can load.
_IR_VERSION = 8
_OPSETS = {"": 17, "ai.onnx.ml": 3}


def to_onnx(model: Model) -> schema.ModelProto:
    """A model as a graph for batches and, where that is shorter, a second for one object.

    An input has shape (n, F). A sequence has shape (n, steps, F), padded with anything, and comes with the
    int64 tensor ``NAME_length`` of shape (n,). Outputs have shape (n, k), or (n, steps, k).
    """
    if model.tensors:
        raise LoadError("a foreign model has no ONNX form but its own file, and takes no profile")
    tensors = Tensors({node: index for index, node in enumerate(model.nodes)})
    scope = Scope(tensors, next(iter(model.inputs.values())), nested=False)
    inputs = []
    for name, node in model.inputs.items():
        steps = [f"{name}_steps"] if node.sequence else []
        inputs.append(messages.value_info(name, schema.TensorProto.FLOAT, ["n", *steps, node.width]))
        if node.sequence:
            inputs.append(messages.value_info(node.lengths_name, schema.TensorProto.INT64, ["n"]))
    names = [*(tensor.name for tensor in inputs), *model.outputs]
    if len(set(names)) < len(names) or any(not name or name.startswith(("/", "hltml.")) for name in names):
        raise LoadError(f"ONNX needs a distinct, plain name for each input and output; the model has {names}")

    nodes = [output.node for output in model.outputs.values()]
    if has_short_way(model):
        one, many = Single(tensors, scope.anchor), Scope(tensors, scope.anchor)
        short = one.graph([one.batched(node, one.value(node)) for node in nodes])
        values = scope.either(is_single(scope, model), short, many.graph(_batch(many, model)))
    else:
        values = _batch(scope, model)
    outputs = []
    for name, result, value in zip(model.outputs, nodes, values, strict=True):
        scope.nodes.append(messages.node("Identity", [value], [name]))
        steps = [f"{name}_steps"] if result.steps else []
        outputs.append(messages.value_info(name, schema.TensorProto.FLOAT, ["n", *steps, result.width]))

    graph = scope.finished("hltml", inputs, outputs)
    opsets = [
        schema.OperatorSetIdProto(domain=domain, version=version) for domain, version in _OPSETS.items()
    ]
    proto = schema.ModelProto(graph=graph, opset_import=opsets, ir_version=_IR_VERSION, producer_name="hltml")
    metadata = {
        VERSION: str(FORMAT_VERSION),
        GRAPH: describe(model)[0],
        ATTRIBUTES: json.dumps(tensors.attributes),
    }
    # For callers that have no JSON parser.
    metadata |= {f"hltml.variables.{name}": "\n".join(node.variables) for name, node in model.inputs.items()}
    for name, node in model.inputs.items():
        if any(column.unit for column in node.columns):
            metadata[f"hltml.units.{name}"] = "\n".join(column.unit for column in node.columns)
    messages.set_properties(proto, metadata)
    return seal(proto)


def _batch(scope: Scope, model: Model) -> list[str]:
    nodes = [output.node for output in model.outputs.values()]
    guarded = any(node.steps for node in model.nodes)
    return scope.unless_empty(nodes) if guarded else [scope.value(node) for node in nodes]


def onnx_bytes(model: Model) -> bytes:
    """The file of a model. That of a foreign one is the file that it came from."""
    return getattr(model, "original", b"") or to_onnx(model).SerializeToString()
