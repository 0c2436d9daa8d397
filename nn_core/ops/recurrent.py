"""LSTM, GRU and plain recurrent layers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from nn_core.encoding import LANES, Cell
from nn_core.ops.activation import SIGMOID, TANH, Activation
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


# For each cell, our blocks in the order in which ONNX wants them.
ONNX_BLOCKS = {"lstm": (0, 3, 1, 2), "gru": (0, 1, 2), "rnn": (0,)}
ONNX_FUNCTIONS = {
    "linear": "Affine", "relu": "Relu", "sigmoid": "Sigmoid", "hard_sigmoid": "HardSigmoid",
    "tanh": "Tanh", "elu": "Elu", "leaky_relu": "LeakyRelu",
}  # fmt: skip
_BUILT_IN = {("lstm", "tanh", "sigmoid"): Cell.TANH_LSTM, ("lstm", "relu", "hard_sigmoid"): Cell.RELU_LSTM}


@dataclass(frozen=True, eq=False, repr=False)
class Recurrent(Node):
    """The state after each step, starting from zero. `Pool` takes the last one.

    The columns of the parameters come in blocks of H, the size of the state: input, forget, candidate and
    output for an LSTM (as in torch); update, reset and candidate for a GRU; one block for ``rnn``.
    A GRU's reset gate acts before the recurrent weights, as in lwtnn.

    Parameters
    ----------
    weights : shape (inputs, blocks * H)
    recurrent : shape (H, blocks * H)
    bias : shape (blocks * H,)
    activation : of the candidate and, in an LSTM, of the cell's output
    gate : of the gates
    """

    x: Node
    cell: Literal["lstm", "gru", "rnn"]
    weights: Array
    recurrent: Array
    bias: Array
    activation: Activation = TANH
    gate: Activation = SIGMOID
    trainable = ("weights", "recurrent", "bias")

    def check(self) -> Shape:
        self.require(self.x.steps, "its source is not a sequence")
        return checked_state(self), self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        states = []
        for steps in batch.split(self, operands[0] @ self.weights + self.bias):
            h = c = np.zeros(self.width)
            for x in steps:
                h, c = advanced(self, x, h, c)
                states.append(h)
        return np.reshape(states, (-1, self.width))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, ints = scope.op, scope.ints
        x = op("Transpose", operands[0], perm=[1, 0, 2])
        states, _ = self.onnx_layer(scope, x, scope.as_int32(scope.lengths(self)))
        states = op("Transpose", op("Squeeze", states, ints([1])), perm=[1, 0, 2])
        # onnxruntime's cells turn NaN into a finite state, which could pass a cut.
        return op("Add", states, op("CumSum", scope.nan_or_zero(operands[0], [2]), ints(1)))

    def onnx_layer(self, scope: Scope, x: str, lengths: str) -> list[str]:
        """ONNX's own layer, which has time as its first axis. It gives every state, and the last one."""
        op, ints = scope.op, scope.ints
        order = ints(
            np.arange(len(self.bias)).reshape(-1, self.width)[list(ONNX_BLOCKS[self.cell])].reshape(1, -1)
        )
        matrices = (
            op("Gather", op("Transpose", scope.stored(self, name)), order)
            for name in ("weights", "recurrent")
        )
        # ONNX has a second bias, for the recurrent weights.
        bias = op("Pad", op("Gather", scope.stored(self, "bias"), order), ints([0, 0, 0, len(self.bias)]))
        inputs = x, *matrices, bias, lengths
        return scope.several(2, self.cell.upper(), *inputs, hidden_size=self.width, **self._attributes())

    def _attributes(self) -> dict[str, list[str] | list[float]]:
        used = {"lstm": (self.gate, self.activation, self.activation), "gru": (self.gate, self.activation)}
        activations = used.get(self.cell, (self.activation,))
        lines = {"linear": (1.0, 0.0), "hard_sigmoid": (0.2, 0.5)}
        # ONNX lists an alpha and a beta only for the functions that take one.
        alphas = [
            lines[a.function][0] if a.function in lines else float(a.alpha)
            for a in activations
            if a.function in (*lines, "elu", "leaky_relu")
        ]
        betas = [lines[a.function][1] for a in activations if a.function in lines]
        given: dict[str, list[str] | list[float]] = {
            "activations": [ONNX_FUNCTIONS[a.function] for a in activations],
            "activation_alpha": alphas,
            "activation_beta": betas,
        }
        return {name: values for name, values in given.items() if values}

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        # The blocks do not start on a vector, so the last one needs room to reach past its end.
        out, gates, memory = (
            stage.slot(self),
            stage.work(len(self.bias) + LANES),
            stage.work(self.width),
        )
        stage.call(
            "recurrent", out, operands[0], stage.layout(self), gates, memory, *cell_arguments(stage, self)
        )
        return out


# The functions below take a `Recurrent` or a `RecurrentAlong`, which have the same fields for their cell.


def checked_state(layer: Any) -> int:
    """The size of the state, once the cell's parameters are found to fit."""
    layer.require(layer.cell in ONNX_BLOCKS, f"unknown cell {layer.cell!r}")
    for used in (layer.activation, layer.gate):
        layer.require(
            used.function in ONNX_FUNCTIONS, f"{used.function} is not supported in a recurrent layer"
        )
    size = len(layer.recurrent)
    columns = size * len(ONNX_BLOCKS[layer.cell])
    layer.require_shape("weights", layer.x.width, columns)
    layer.require_shape("recurrent", size, columns)
    layer.require_shape("bias", columns)
    return size


def advanced(
    layer: Any, x: Array, h: Array, c: Array, candidate_bias: Array | None = None
) -> tuple[Array, Array]:
    """The reference's next output and memory, from the weighted input x."""
    act, gate = layer.activation.reference, layer.gate.reference
    sums = (x + h @ layer.recurrent).reshape(-1, len(h))
    if layer.cell == "lstm":
        i, f, g, o = sums
        c = gate(f) * c + gate(i) * act(g)
        return gate(o) * act(c), c
    if layer.cell == "rnn":
        return act(sums[0]), c
    (z, r), weights = gate(sums[:2]), layer.recurrent[:, 2 * len(h) :]
    from_state = (r * h) @ weights if candidate_bias is None else r * (h @ weights + candidate_bias)
    return z * h + (1 - z) * act(x[2 * len(h) :] + from_state), c


def cell_arguments(stage: Stage, layer: Any, candidate_bias: Array | None = None) -> list[object]:
    """The last arguments of a recurrent kernel. A GRU's candidate meets the state apart from the gates."""
    split = 2 * len(layer.recurrent) if layer.cell == "gru" else len(layer.bias)
    cell = _BUILT_IN.get(
        (layer.cell, layer.activation.function, layer.gate.function), Cell[layer.cell.upper()]
    )
    return [
        stage.panels(layer.weights, layer.bias),
        stage.panels(layer.recurrent[:, :split]),
        stage.panels(layer.recurrent[:, split:], candidate_bias),
        layer.activation,
        layer.gate,
        cell if candidate_bias is None else Cell.GRU_RESET_AFTER,
    ]
