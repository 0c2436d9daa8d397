"""Elementwise arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import Operator
from nn_core.ops.columns import Select
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Slot, Stage

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


OPERATORS = Operator.names()

_ONNX = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min",
    "greater": "Greater", "greater_equal": "GreaterOrEqual",
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Arithmetic(Node):
    """``a operator b``, as in NumPy. One column stands for any number.

    A comparison gives 1 or 0, and 0 for NaN: what could not be scored passes no cut.
    """

    operator: str
    a: Node
    b: Node

    def check(self) -> Shape:
        self.require(self.operator in OPERATORS, f"unknown operator {self.operator!r}")
        widths = self.a.width, self.b.width
        self.require(widths[0] == widths[1] or 1 in widths, f"cannot {self.operator} widths {widths}")
        return max(widths), self.common_steps()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.asarray(getattr(np, self.operator)(*operands), np.float64)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        result = scope.op(_ONNX[self.operator], *operands)
        return scope.as_float(result) if self.operator.startswith("greater") else result

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        a, b = (
            slot if slot.width == self.width else Select(node, (0,) * self.width).lower(stage, [slot])
            for node, slot in zip(self.sources, operands, strict=True)
        )
        out = stage.slot(self)
        stage.call("arithmetic", out, a, b, Operator[self.operator.upper()])
        return out
