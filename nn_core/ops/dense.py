"""A layer of neurons."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import LANES
from nn_core.ops.activation import LINEAR, RELU, Activation
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Node):
    """Each neuron sums exactly n inputs times their weights, and its bias weight.

    Parameters
    ----------
    weights : shape (inputs, neurons)
    bias : shape (neurons,). The weight of a constant input of +1.
    """

    x: Node
    weights: Array
    bias: Array
    activation: Activation = LINEAR
    trainable = ("weights", "bias")

    @classmethod
    def blank(cls, x: Node, width: int, activation: Activation = LINEAR) -> Dense:
        """A layer whose weights are still zero, ready to be trained."""
        return cls(x, np.zeros((x.width, width), np.float32), np.zeros(width, np.float32), activation)

    @property
    def has_many_zeros(self) -> bool:
        return self.activation == RELU

    def check(self) -> Shape:
        self.require(self.weights.ndim == 2, "weights must have shape (inputs, neurons)")
        neurons = self.weights.shape[1]
        self.require_shape("weights", self.x.width, neurons)
        self.require_shape("bias", neurons)
        return neurons, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return self.activation.reference(operands[0] @ self.weights + self.bias)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        weights, bias = scope.parameter(self, "weights"), scope.parameter(self, "bias")
        if scope.last_axis(self) == 1:
            return self.activation.onnx(scope, scope.op("Gemm", operands[0], weights, bias))
        return self.activation.onnx(scope, scope.op("Add", scope.op("MatMul", operands[0], weights), bias))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        if self.width == 1:
            weights, function = np.append(self.bias, self.weights), self.activation
            stage.call(
                "neuron", out, *operands, Slot(LANES, (LANES,)), weights, function.alpha, function.code
            )
            return out
        kernel = "sparse_dense" if self.x.has_many_zeros else "dense"
        stage.call(kernel, out, operands[0], stage.panels(self.weights, self.bias), self.activation == RELU)
        if self.activation not in (LINEAR, RELU):
            stage.call("activate", out, out, self.activation.alpha, self.activation.code)
        return out
