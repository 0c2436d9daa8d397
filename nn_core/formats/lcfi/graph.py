"""From a net to the core's operations."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from nn_core.errors import LoadError
from nn_core.formats.lcfi.net import Net, Neuron, Normaliser
from nn_core.ops import LINEAR, SIGMOID, TANH, Activation, Column, Concat, Dense, Node, Select, Transform

SIGN = Activation("sign")

# For each shape of neuron: the activation, and the recipe applied after it.
_SHAPES = {
    "sigmoid": (SIGMOID, Column(0)),
    "tanh": (TANH, Column(0)),
    "clip": (LINEAR, Column(0, low=-1.0, high=1.0)),
    "sign": (SIGN, Column(0)),
    "step": (SIGN, Column(0, offset=1.0, scale=0.5)),
}


def build(net: Net, source: Node) -> Node:
    if source.width != len(net.normalisers):
        raise LoadError(f"the net takes {len(net.normalisers)} inputs; expected {source.width}")
    x = _transformed(source, [_normalised(place, one) for place, one in enumerate(net.normalisers)])
    for layer in net.layers:
        x = _layer(x, layer)
    return _transformed(x, [Column(i, factor=t.range, shift=t.offset) for i, t in enumerate(net.targets)])


def _transformed(x: Node, columns: list[Column]) -> Node:
    return x if columns == list(map(Column, range(x.width))) else Transform(x, tuple(columns))


def _normalised(place: int, normaliser: Normaliser) -> Column:
    match normaliser.parameters:
        case mean, variance:
            return Column(place, offset=-mean, scale=variance**-0.5)
        case in_start, in_range, out_start, out_range:
            # LCFIVertex swaps the ends of a negative range, and takes an empty one for 1.
            scale = (abs(out_range) or 1) / (abs(in_range) or 1)
            if not scale:
                raise LoadError(f"the ranges of input {place + 1} are too unlike to compute with")
            in_low, out_low = in_start + min(in_range, 0), out_start + min(out_range, 0)
            return Column(place, shift=-in_low, offset=out_low / scale, scale=scale)
    return Column(place)


def _shape(neuron: Neuron) -> tuple[str, float]:
    """The neuron's function, and the factor on its argument."""
    if neuron.kind == "TanSigmoidNeuron":
        return "tanh", neuron.parameter
    if neuron.kind == "SigmoidNeuron":
        return ("sigmoid", 1 / neuron.parameter) if neuron.parameter else ("step", 1)
    return ("clip", 1 / abs(neuron.parameter)) if neuron.parameter else ("sign", 1)


def _layer(x: Node, neurons: tuple[Neuron, ...]) -> Node:
    """A dense layer for each shape of neuron, with their columns put back in the file's order."""
    groups: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for place, neuron in enumerate(neurons):
        shape, factor = _shape(neuron)
        groups[shape][place] = [factor * w for w in (*neuron.weights, neuron.bias_input * neuron.bias_weight)]
    parts = []
    for shape, members in groups.items():
        activation, recipe = _SHAPES[shape]
        matrix = np.array(list(members.values())).T
        dense = Dense(x, matrix[:-1], matrix[-1], activation)
        columns = (replace(recipe, source=i) for i in range(dense.width))
        parts.append(dense if recipe == Column(0) else Transform(dense, tuple(columns)))
    if len(parts) == 1:
        return parts[0]
    order = np.argsort([place for members in groups.values() for place in members])
    return Select(Concat(tuple(parts)), tuple(order.tolist()))
