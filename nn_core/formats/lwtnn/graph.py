"""From an lwtnn file to a model."""

from functools import partial, reduce
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from nn_core import ops
from nn_core.errors import LoadError, naming_model, within
from nn_core.formats.lwtnn import schema
from nn_core.formats.lwtnn.layers import CELLS, apply, scaled
from nn_core.formats.source import MAX_LAYERS, MAX_PARAMETERS, MAX_WIDTH
from nn_core.runtime.graph import Output
from nn_core.runtime.model import Model

T = TypeVar("T")

LAST = "_last"
"""Ends the name of the last step of an output that is a recurrent layer."""


def from_json(text: str) -> Model:
    """The model of either form. A variable's ``default`` is not applied: as in lwtnn, NaN gives NaN.

    The sequential form names neither its input nor its output, so they are ``x`` and ``y``.
    """
    document = schema.parse(text)
    return _graph(document) if isinstance(document, schema.Graph) else _sequential(document)


def _input(name: str, variables: list[schema.Variable], sequence: bool) -> tuple[ops.Input, ops.Node]:
    raw = ops.Input(name, tuple(ops.Variable(variable.name) for variable in variables), sequence)
    return raw, scaled(raw, [v.offset for v in variables], [v.scale for v in variables])


def _sequential(document: schema.Sequential) -> Model:
    recurrent = [layer.architecture in CELLS for layer in document.layers]
    if recurrent != sorted(recurrent, reverse=True):
        raise LoadError("in the sequential form, recurrent layers must come before all others")
    _, x = _input("x", document.inputs, any(recurrent))
    within(sum(len(layer.sublayers) or 1 for layer in document.layers), MAX_LAYERS, "layers")
    for place, layer in enumerate(document.layers):
        with naming_model(f"layer {place} ({layer.architecture})"):
            x = apply(layer, x)
            within(x.width, MAX_WIDTH, "outputs")
        if place == sum(recurrent) - 1:
            x = ops.Pool(x, "last")
    source = {**document.miscellaneous, "format": "lwtnn"}
    return Model({"y": _output(x, document.outputs)}, {"source": source})


def _output(node: ops.Node, labels: list[str]) -> Output:
    if not labels:
        raise LoadError("an output has no labels")
    return Output(node, tuple(labels))


def _graph(document: schema.Graph) -> Model:
    builder = _Builder(document)
    try:
        order = list(TopologicalSorter(dict(enumerate(map(_needs, document.nodes)))).static_order())
    except CycleError as error:
        raise LoadError(f"the nodes {error.args[1][:10]} form a loop") from None
    for place in order:
        node = _item(document.nodes, place, "node")
        with naming_model(f"node {place} ({node.type})"):
            builder.add(place, node)

    outputs = {}
    for name, output in document.outputs.items():
        with naming_model(f"output {name[:40]!r}"):
            kind = _item(document.nodes, output.node_index, "node").type
            outputs[name] = _output(builder.values[output.node_index], output.labels)
            # lwtnn gives all the steps from scan() and the last one from compute().
            if kind == "sequence" and name + LAST not in document.outputs:
                outputs[name + LAST] = _output(builder.vector(output.node_index), output.labels)
    inputs = tuple(raw for group in builder.inputs.values() for raw, _ in group)
    return Model(outputs, {"source": {"format": "lwtnn"}}, inputs)


def _needs(node: schema.GraphNode) -> list[int]:
    return [] if node.type.startswith("input") else node.sources


def _item(items: list[T], place: int | None, what: str) -> T:
    if place is None or place >= len(items):
        raise LoadError(f"it refers to {what} {place}, but there are {len(items)}")
    return items[place]


class _Builder:
    def __init__(self, document: schema.Graph) -> None:
        self.document = document
        self.values: dict[int, ops.Node] = {}
        self._last: dict[int, ops.Node] = {}
        self._parameters = self._operations = 0
        # lwtnn keeps vectors and sequences apart, and its converter calls the first of each node_0.
        taken = {group.name for group in document.inputs}
        self.inputs = {
            "input": [_input(group.name, group.variables, False) for group in document.inputs],
            "input_sequence": [
                _input(group.name + "_sequence" * (group.name in taken), group.variables, True)
                for group in document.input_sequences
            ],
        }

    def add(self, place: int, node: schema.GraphNode) -> None:
        if len(node.sources) > 1 and node.type not in ("concatenate", "add"):
            raise LoadError(f"it has {len(node.sources)} sources; expected one")
        self._spend(0, len(node.sources))
        self.values[place] = self._value(node)
        within(self.values[place].width, MAX_WIDTH, "outputs")

    def vector(self, place: int) -> ops.Node:
        value = self.values[place]
        if value.steps and self.document.nodes[place].type != "sequence":
            raise LoadError(f"it needs a vector, but node {place} gives a sequence")
        return self._last.setdefault(place, ops.Pool(value, "last")) if value.steps else value

    def _steps(self, place: int) -> ops.Node:
        if not self.values[place].steps:
            raise LoadError(f"it needs a sequence, but node {place} gives a vector")
        return self.values[place]

    def _value(self, node: schema.GraphNode) -> ops.Node:
        first = node.sources[0]
        match node.type:
            case "input" | "input_sequence":
                _, value = _item(self.inputs[node.type], first, node.type)
                if node.size != value.width:
                    raise LoadError(f"its size is {node.size}, but the input has {value.width} variables")
                return value
            case "concatenate":
                return ops.Concat(tuple(map(self.vector, node.sources)))
            case "add":
                terms = list(map(self.vector, node.sources))
                if len({term.width for term in terms}) > 1:
                    raise LoadError(f"its sources have the widths {[term.width for term in terms[:10]]}")
                return reduce(partial(ops.Arithmetic, "add"), terms)
            case "sum":
                return ops.Pool(self._steps(first), "sum")
        layer = _item(self.document.layers, node.layer_index, "layer")
        with naming_model(f"layer {node.layer_index} ({layer.architecture})"):
            if (layer.architecture in CELLS) != (node.type == "sequence"):
                raise LoadError(f"it is not supported in a {node.type} node")
            parts = [layer, *layer.components.values(), *layer.sublayers]
            x = self.vector(first) if node.type == "feed_forward" else self._steps(first)
            self._spend(x.width + sum(len(p.weights) + len(p.U) for p in parts), len(layer.sublayers))
            return apply(layer, x)

    def _spend(self, parameters: int, operations: int) -> None:
        """A layer may be used many times over, so the size of the file does not bound that of the model."""
        self._parameters += parameters
        self._operations += operations
        within(self._parameters, MAX_PARAMETERS, "parameters")
        within(self._operations, MAX_LAYERS, "connections between layers")
