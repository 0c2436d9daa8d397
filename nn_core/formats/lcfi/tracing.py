"""From the core's operations back to a net, column by column."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from nn_core.errors import InputError
from nn_core.formats.lcfi.net import Net, Neuron, Normaliser, Target
from nn_core.ops import Activate, Activation, Column, Concat, Dense, Input, Node, Select, Transform, ordered

# An activation, as the type and the parameter of a neuron.
_KINDS = {"sigmoid": ("SigmoidNeuron", 1.0), "tanh": ("TanSigmoidNeuron", 1.0), "sign": ("LinearNeuron", 0.0)}
_CLIPPED = ("LinearNeuron", 1.0)


@dataclass(frozen=True)
class _Value:
    """A column of a node: ``scale * f(unit) + offset``, where the unit is an input or a neuron's sum."""

    owner: Node
    """The source, or a dense layer."""
    unit: int
    kind: tuple[str, float] | None = None
    scale: float = 1.0
    offset: float = 0.0


def trace(output: Node, source: Node | None) -> Net:
    """Scalings between layers are folded into the weights that follow, so no normaliser is needed."""
    nodes = ordered([output], lambda node: () if node is source else node.sources)
    starts = [node for node in nodes if node is source or isinstance(node, Input)]
    if len(starts) != 1 or starts[0].steps:
        _refuse("a sequence, or several inputs")
    (start,) = starts
    values = {start: [_Value(start, unit) for unit in range(start.width)]}
    for node in nodes:
        if node is not start:
            values[node] = _columns(node, values)

    layers: list[tuple[Neuron, ...]] = []
    current = values[output]
    while any(value.owner is not start for value in current):
        below = {value.owner.sources[0] if value.owner is not start else None for value in current}
        if len(below) > 1 or not (source := below.pop()):
            _refuse("a connection that skips a layer")
        layers.insert(0, tuple(_neuron(value, values[source], start) for value in current))
        current = values[source]
    if not layers:
        _refuse("a graph without a dense layer")
    targets = tuple(Target(value.offset, value.scale) for value in values[output])
    return Net((Normaliser("PassthroughNormaliser"),) * start.width, tuple(layers), targets)


def _columns(node: Node, values: dict[Node, list[_Value]]) -> list[_Value]:
    match node:
        case Dense():
            return [_activated(_Value(node, unit), node.activation) for unit in range(node.width)]
        case Activate():
            return [_activated(value, node.activation) for value in values[node.x]]
        case Select():
            return [values[node.x][column] for column in node.columns]
        case Concat():
            return [value for part in node.parts for value in values[part]]
        case Transform():
            return [_transformed(values[node.x][column.source], column) for column in node.columns]
    _refuse(type(node).__name__)


def _activated(value: _Value, activation: Activation) -> _Value:
    if activation.function == "linear":
        return value
    if activation.function not in _KINDS:
        _refuse(f"the {activation.function} activation")
    return _shaped(value, _KINDS[activation.function])


def _shaped(value: _Value, kind: tuple[str, float]) -> _Value:
    if value != _Value(value.owner, value.unit):
        _refuse("an activation that does not directly follow a dense layer")
    return replace(value, kind=kind)


def _transformed(value: _Value, column: Column) -> _Value:
    if column.absolute or column.function != "identity":
        _refuse("a logarithm, tanh or magnitude of an input")
    if (column.factor, column.low, column.high) == (1, -1, 1):
        value = _shaped(value, _CLIPPED)
    elif (column.low, column.high) != (-np.inf, np.inf):
        _refuse("a clamp")
    offset = (value.offset * column.factor + column.shift + column.offset) * column.scale
    return replace(value, scale=float(value.scale * column.factor * column.scale), offset=float(offset))


def _neuron(value: _Value, inputs: list[_Value], start: Node) -> Neuron:
    assert isinstance(value.owner, Dense)
    if value.kind is None:
        _refuse("an unbounded linear neuron")
    given = value.owner.weights[:, value.unit].astype(float)
    bias = value.owner.bias[value.unit] + given @ [one.offset for one in inputs]
    weights = given * [one.scale for one in inputs]
    if all(one.owner is start for one in inputs):
        if any(one.kind for one in inputs):
            _refuse("an activation or a clamp of an input")
        weights = np.bincount([one.unit for one in inputs], weights, start.width).astype(float)
    kind, parameter = value.kind
    return Neuron(kind, tuple(weights.tolist()), -float(bias), -1.0, parameter)


def _refuse(what: str) -> NoReturn:
    raise InputError(
        f"an LCFIVertex net cannot hold {what}: it is a stack of sigmoid, tanh and clipped layers"
    )
