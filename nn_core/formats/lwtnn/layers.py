"""lwtnn's layers, composed of the core's operations."""

from functools import partial, reduce
from typing import Literal

import numpy as np

from nn_core import ops
from nn_core.errors import LoadError
from nn_core.formats.lwtnn.schema import Component, Function, Layer
from nn_core.ops.node import Array

ACTIVATIONS: dict[str, str] = {
    "linear": "linear", "rectified": "relu", "sigmoid": "sigmoid", "hard_sigmoid": "hard_sigmoid",
    "tanh": "tanh", "abs": "abs", "elu": "elu", "leakyrelu": "leaky_relu", "swish": "swish",
}  # fmt: skip
WITH_ALPHA = ("elu", "leakyrelu", "swish")
_LEGACY = {f"{name}_legacy": name for name in ("sigmoid", "hard_sigmoid", "tanh", "rectified")}

# Each recurrent architecture with the core's name for it, and its components in the core's order.
CELLS: dict[str, tuple[Literal["lstm", "gru", "rnn"], str]] = {
    "lstm": ("lstm", "ifco"), "gru": ("gru", "zrh"), "simplernn": ("rnn", "h"),
}  # fmt: skip

_USES = {
    "dense": {"weights", "bias", "activation"},
    "normalization": {"weights", "bias"},
    "maxout": {"sublayers"},
    "highway": {"components", "activation"},
} | dict.fromkeys(CELLS, frozenset({"components", "activation", "inner_activation"}))


def apply(layer: Layer, x: ops.Node) -> ops.Node:
    _refuse_unused(layer, layer.architecture, *_USES[layer.architecture])
    match layer.architecture:
        case "dense":
            return _dense(layer, x)
        case "normalization":
            return scaled(x, _vector(layer.bias, x.width, "bias"), _vector(layer.weights, x.width, "weights"))
        case "maxout":
            units = [_affine(sublayer, x) for sublayer in layer.sublayers]
            if len({unit.width for unit in units}) != 1:
                raise LoadError("maxout needs sublayers, all of one width")
            return reduce(partial(ops.Arithmetic, "maximum"), units)
        case "highway":
            return _highway(layer, x)
    return _recurrent(layer, x)


def scaled(x: ops.Node, offsets: list[float], scales: list[float]) -> ops.Node:
    """``(x + offsets) * scales``."""
    if not any(offsets) and set(scales) == {1}:
        return x
    pairs = enumerate(zip(offsets, scales, strict=True))
    return ops.Transform(x, tuple(ops.Column(i, offset=offset, scale=scale) for i, (offset, scale) in pairs))


def _refuse_unused(part: Component, kind: str, *used: str) -> None:
    """lwtnn would pass over these in silence, and run another network than the one that was trained."""
    for name in sorted(part.model_fields_set - {"architecture", *used}):
        if (value := getattr(part, name)) and value != "linear":
            raise LoadError(f"{name!r} is not supported in {kind}")


def _activation(given: str | Function | None) -> ops.Activation:
    if given is None:
        raise LoadError("an activation is missing")
    name = given if isinstance(given, str) else given.function
    if (name := _LEGACY.get(name, name)) not in ACTIVATIONS:
        raise LoadError(f"the activation {name[:40]!r} is not supported here; use {', '.join(ACTIVATIONS)}")
    if name in WITH_ALPHA and isinstance(given, Function):
        return ops.Activation(ACTIVATIONS[name], given.alpha)
    if name in WITH_ALPHA and name != "elu":
        raise LoadError(f"the activation {name} lacks its alpha, without which lwtnn gives NaN")
    return ops.Activation(ACTIVATIONS[name])


def _matrix(values: list[float], inputs: int, name: str) -> Array:
    """Shape (inputs, outputs). The file has a row for each output."""
    if not values or len(values) % inputs:
        raise LoadError(f"{name} has {len(values)} values; expected a multiple of its {inputs} inputs")
    return np.reshape(values, (-1, inputs)).T


def _vector(values: list[float], width: int, name: str) -> list[float]:
    if len(values) != width:
        raise LoadError(f"{name} has {len(values)} values; expected {width}")
    return values


def _affine(part: Component, x: ops.Node, activation: ops.Activation = ops.LINEAR) -> ops.Node:
    _refuse_unused(part, "a sublayer or component", "weights", "bias")
    weights = _matrix(part.weights, x.width, "weights")
    return ops.Dense(x, weights, np.array(_vector(part.bias, weights.shape[1], "bias")), activation)


def _dense(layer: Layer, x: ops.Node) -> ops.Node:
    """The weights and the bias may each be empty."""
    softmax = getattr(layer.activation, "function", layer.activation) == "softmax"
    activation = ops.LINEAR if softmax else _activation(layer.activation)
    if layer.weights:
        weights = _matrix(layer.weights, x.width, "weights")
        width = weights.shape[1]
        x = ops.Dense(x, weights, np.array(_vector(layer.bias or [0.0] * width, width, "bias")), activation)
    else:
        x = scaled(x, _vector(layer.bias or [0.0] * x.width, x.width, "bias"), [1.0] * x.width)
        x = x if activation == ops.LINEAR else ops.Activate(x, activation)
    return ops.Softmax(x) if softmax else x


def _components(layer: Layer, *names: str) -> list[Component]:
    if layer.components.keys() != set(names):
        raise LoadError(f"it has the components {sorted(layer.components)[:8]}; expected {sorted(names)}")
    return [layer.components[name] for name in names]


def _highway(layer: Layer, x: ops.Node) -> ops.Node:
    transform, carry = _components(layer, "t", "carry")
    new, gate = _affine(transform, x, _activation(layer.activation)), _affine(carry, x, ops.SIGMOID)
    if not new.width == gate.width == x.width:
        raise LoadError(f"highway components have {new.width} and {gate.width} outputs; expected {x.width}")
    return ops.Arithmetic("add", x, ops.Arithmetic("multiply", gate, ops.Arithmetic("subtract", new, x)))


def _recurrent(layer: Layer, x: ops.Node) -> ops.Node:
    cell, names = CELLS[layer.architecture]
    parts = _components(layer, *names)
    size = len(parts[0].bias)
    for name, part in zip(names, parts, strict=True):
        _refuse_unused(part, "a component", "weights", "U", "bias")
        for field, rows in (("bias", 1), ("weights", x.width), ("U", size)):
            _vector(getattr(part, field), rows * size, f"{field} of component {name}")
    weights = np.hstack([_matrix(part.weights, x.width, "weights") for part in parts])
    recurrent = np.hstack([_matrix(part.U, size, "U") for part in parts])
    bias = np.hstack([part.bias for part in parts])
    gate = ops.SIGMOID if cell == "rnn" else _activation(layer.inner_activation)
    return ops.Recurrent(x, cell, weights, recurrent, bias, _activation(layer.activation), gate)
