"""LSTM, GRU and plain recurrent layers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from nn_core.encoding import LANES
from nn_core.ops.activation import SIGMOID, TANH, Activation
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


# For each cell, our blocks in the order in which ONNX wants them.
_BLOCKS = {"lstm": (0, 3, 1, 2), "gru": (0, 1, 2), "rnn": (0,)}
_ONNX = {
    "linear": "Affine", "relu": "Relu", "sigmoid": "Sigmoid", "hard_sigmoid": "HardSigmoid",
    "tanh": "Tanh", "elu": "Elu", "leaky_relu": "LeakyRelu",
}  # fmt: skip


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
        self.require(self.cell in _BLOCKS, f"unknown cell {self.cell!r}")
        for used in (self.activation, self.gate):
            self.require(used.function in _ONNX, f"{used.function} is not supported in a recurrent layer")
        size = len(self.recurrent)
        columns = size * len(_BLOCKS[self.cell])
        self.require_shape("weights", self.x.width, columns)
        self.require_shape("recurrent", size, columns)
        self.require_shape("bias", columns)
        return size, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        act, gate = self.activation.reference, self.gate.reference
        blocks = len(_BLOCKS[self.cell])
        states = []
        for steps in batch.split(self, operands[0] @ self.weights + self.bias):
            h = c = np.zeros(self.width)
            for x in steps:
                if self.cell == "lstm":
                    i, f, g, o = (x + h @ self.recurrent).reshape(blocks, -1)
                    c = gate(f) * c + gate(i) * act(g)
                    h = gate(o) * act(c)
                elif self.cell == "gru":
                    z, r, _ = gate(x + h @ self.recurrent).reshape(blocks, -1)
                    _, _, candidate = act(x + (r * h) @ self.recurrent).reshape(blocks, -1)
                    h = z * h + (1 - z) * candidate
                else:
                    h = act(x + h @ self.recurrent)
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
            np.arange(len(self.bias)).reshape(-1, self.width)[list(_BLOCKS[self.cell])].reshape(1, -1)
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
            "activations": [_ONNX[a.function] for a in activations],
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
        # A GRU multiplies its gates and its candidate by different states.
        split = 2 * self.width if self.cell == "gru" else len(self.bias)
        stage.call(
            "recurrent", out, operands[0], stage.layout(self), gates, memory, len(_BLOCKS[self.cell]),
            stage.panels(self.weights, self.bias), stage.panels(self.recurrent[:, :split]),
            stage.panels(self.recurrent[:, split:]), self.activation, self.gate,
        )  # fmt: skip
        return out
