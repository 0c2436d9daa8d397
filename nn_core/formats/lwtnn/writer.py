"""From a model to lwtnn's graph form."""

from typing import NoReturn

import numpy as np

from nn_core import ops
from nn_core.errors import InputError
from nn_core.formats.lwtnn.layers import ACTIVATIONS, CELLS, WITH_ALPHA
from nn_core.runtime.model import Model

Json = dict[str, object]


def document_of(model: Model) -> Json:
    writer = _Writer(model)
    for node in model.nodes:
        writer.add(node)
    outputs = {}
    for name, output in model.outputs.items():
        node, place = output.node, writer.places[output.node]
        if isinstance(node, ops.Pool) and node.how == "last":
            # A recurrent node alone could as well mean all its steps.
            place = writer.layer("feed_forward", place, _bare("linear"))
        outputs[name] = {
            "labels": output.labels or [f"out_{i}" for i in range(node.width)],
            "node_index": place,
        }
    inputs, sequences = writer.inputs["input"], writer.inputs["input_sequence"]
    body = {"nodes": writer.nodes, "layers": writer.layers}
    return {"inputs": inputs, "input_sequences": sequences, **body, "outputs": outputs}


class _Writer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.inputs: dict[str, list[Json]] = {"input": [], "input_sequence": []}
        self.nodes: list[Json] = []
        self.layers: list[Json] = []
        self.places: dict[ops.Node, int] = {}

    def add(self, node: ops.Node) -> None:
        if node in self.places:
            return
        sources = [self.places[source] for source in node.sources]
        match node:
            case ops.Input():
                place = self._input(node)
            case ops.Recurrent():
                place = self.layer("sequence", sources[0], _recurrent(node))
            case ops.Pool(how="last", x=ops.Recurrent()):
                place = sources[0]
            case ops.Pool(how="sum"):
                place = self._node("sum", sources)
            case ops.Concat(steps=None):
                place = self._node("concatenate", sources)
            case ops.Arithmetic(operator="add", steps=None) if node.a.width == node.b.width:
                place = self._node("add", sources)
            case _:
                layer = _feed_forward(node)
                place = self.layer("time_distributed" if node.steps else "feed_forward", sources[0], layer)
        self.places[node] = place

    def layer(self, kind: str, source: int, layer: Json) -> int:
        self.layers.append(layer)
        return self._node(kind, [source], layer_index=len(self.layers) - 1)

    def _node(self, kind: str, sources: list[int], **more: int) -> int:
        self.nodes.append({"type": kind, "sources": sources, **more})
        return len(self.nodes) - 1

    def _input(self, node: ops.Input) -> int:
        """A scaling that is the input's only reader goes into the variables, where people expect it."""
        if node.limit or node.sort_by:
            _refuse(f"the sorting and truncation of {node.name!r}")
        readers = [other for other in self.model.nodes if node in other.sources]
        alone = len(readers) == 1 and all(output.node is not node for output in self.model.outputs.values())
        scaling = _scaling(readers[0]) if alone else None
        columns = zip(node.variables, *(scaling or ([0.0] * node.width, [1.0] * node.width)), strict=True)
        variables = [{"name": name, "offset": offset, "scale": scale} for name, offset, scale in columns]
        kind = "input_sequence" if node.sequence else "input"
        self.inputs[kind].append({"name": node.name, "variables": variables})
        place = self._node(kind, [len(self.inputs[kind]) - 1], size=node.width)
        if scaling:
            self.places[readers[0]] = place
        return place


def _scaling(node: ops.Node) -> tuple[list[float], list[float]] | None:
    """The offsets and scales of a node that does nothing else."""
    if not isinstance(node, ops.Transform) or node.width != node.x.width:
        return None
    for place, c in enumerate(node.columns):
        if not c.factor or c != ops.Column(
            place, factor=c.factor, shift=c.shift, offset=c.offset, scale=c.scale
        ):
            return None
    offsets = [float((c.shift + c.offset) / c.factor) for c in node.columns]
    return offsets, [float(c.factor * c.scale) for c in node.columns]


def _feed_forward(node: ops.Node) -> Json:
    match node:
        case ops.Dense():
            numbers = {"weights": node.weights.T.ravel().tolist(), "bias": node.bias.tolist()}
            return _bare(_activation(node.activation)) | numbers
        case ops.Activate():
            return _bare(_activation(node.activation))
        case ops.Softmax():
            return _bare("softmax")
        case ops.Transform() if scaling := _scaling(node):
            return {"architecture": "normalization", "bias": scaling[0], "weights": scaling[1]}
    detail = getattr(node, "how", None) or getattr(node, "operator", None)
    _refuse(f"this {type(node).__name__}" + (f" ({detail})" if detail else ""))


def _bare(activation: str | Json) -> Json:
    return {"architecture": "dense", "activation": activation, "weights": [], "bias": []}


def _recurrent(node: ops.Recurrent) -> Json:
    ((architecture, names),) = ((name, parts) for name, (cell, parts) in CELLS.items() if cell == node.cell)
    arrays = {"weights": node.weights.T, "U": node.recurrent.T, "bias": node.bias}
    components = {
        name: {field: np.split(array, len(names))[block].ravel().tolist() for field, array in arrays.items()}
        for block, name in enumerate(names)
    }
    layer: Json = {
        "architecture": architecture,
        "components": components,
        "activation": _activation(node.activation),
    }
    return layer if node.cell == "rnn" else layer | {"inner_activation": _activation(node.gate)}


def _activation(activation: ops.Activation) -> str | Json:
    for name, function in ACTIVATIONS.items():
        if function == activation.function:
            return {"function": name, "alpha": activation.alpha} if name in WITH_ALPHA else name
    _refuse(f"the {activation.function} activation")


def _refuse(what: str) -> NoReturn:
    raise InputError(f"{what} cannot be written as lwtnn JSON; write ONNX instead")
