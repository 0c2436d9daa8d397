"""Normalisation by the root mean square."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.rowwise import LayerNorm
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class RMSNorm(Node):
    """As `LayerNorm` without taking away the mean, and optionally followed by a ReLU."""

    x: Node
    gain: Array
    bias: Array
    epsilon: float = 1e-5
    rectified: bool = False

    @property
    def has_many_zeros(self) -> bool:
        return self.rectified

    def check(self) -> Shape:
        return LayerNorm(self.x, self.gain, self.bias, self.epsilon).check()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        (x,) = operands
        result: Array = (
            x / np.sqrt((x * x).mean(axis=1, keepdims=True) + self.epsilon) * self.gain + self.bias
        )
        return np.maximum(result, 0) if self.rectified else result

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, (x,) = scope.op, operands
        size = op(
            "Sqrt",
            op(
                "Add",
                op("ReduceMean", op("Mul", x, x), axes=[scope.last_axis(self)]),
                scope.floats(self.epsilon),
            ),
        )
        result = op(
            "Add", op("Mul", op("Div", x, size), scope.parameter(self, "gain")), scope.parameter(self, "bias")
        )
        return op("Relu", result) if self.rectified else result

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call(
            "rms_norm", out, operands[0], self.gain, self.bias, self.epsilon, 0 if self.rectified else -np.inf
        )
        return out
