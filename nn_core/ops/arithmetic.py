"""Elementwise arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import Operator
from nn_core.ops.columns import Constant
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.lanes import each_value, goes_across
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


OPERATORS = Operator.names()

_ONNX = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min",
    "greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal", "prelu": "PRelu",
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Arithmetic(Node):
    """``a operator b``, as in NumPy. One column stands for any number.

    A comparison gives 1 or 0, and 0 for NaN: what could not be scored passes no cut.
    ``prelu`` gives a, times b where it is negative.
    """

    operator: str
    a: Node
    b: Node
    takes_views = True

    @property
    def has_many_zeros(self) -> bool:
        return self.compares or (
            self.operator == "multiply" and (self.a.has_many_zeros or self.b.has_many_zeros)
        )

    @property
    def compares(self) -> bool:
        return self.operator in ("greater", "greater_equal", "equal")

    def check(self) -> Shape:
        self.require(self.operator in OPERATORS, f"unknown operator {self.operator!r}")
        widths = self.a.width, self.b.width
        self.require(widths[0] == widths[1] or 1 in widths, f"cannot {self.operator} widths {widths}")
        self.require(self.operator != "prelu" or widths[0] == max(widths), "it has more slopes than values")
        return max(widths), self.common_steps()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        a, b = operands
        if self.operator == "prelu":
            return np.where(a < 0, a * b, a)
        return np.asarray(getattr(np, self.operator)(a, b), np.float64)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        for place, (one, other) in enumerate(((self.a, self.b), (self.b, self.a))):
            if isinstance(one, Constant) and not isinstance(other, Constant):  # It broadcasts.
                operands[place] = scope.parameter(one, "values")
        result = scope.op(_ONNX[self.operator], *operands)
        for source, x in zip(self.sources, operands, strict=True):
            known = isinstance(source, Constant) and not np.isnan(source.values).any()
            if self.operator in ("maximum", "minimum") and not known:  # onnxruntime 1.17 loses NaN.
                result = scope.op("Add", result, scope.clip(x, 0, 0))
        return scope.as_float(result) if self.compares else result

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        operator, (a, b) = Operator[self.operator.upper()], (stage.view(x).as_slot() for x in self.sources)
        if not (a and b and a.width == b.width) or goes_across(self):
            return each_value(stage, self, "arithmetic", operator)
        out = stage.slot(self, over=a)  # Whole matrices, as in a residual sum, need no strides.
        stage.call("arithmetic_of_matrices", out, a, b, operator)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Where(Node):
    """``a`` where the condition is not 0, and ``b`` elsewhere. One column stands for any number."""

    condition: Node
    a: Node
    b: Node
    takes_views = True

    def check(self) -> Shape:
        widths = {source.width for source in self.sources}
        self.require(len(widths - {1}) <= 1, f"its sources have the widths {widths}")
        return max(widths), self.common_steps()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.where(operands[0] != 0, operands[1], operands[2])

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Where", scope.op("Equal", operands[0], scope.floats(0.0)), operands[2], operands[1])

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        return each_value(stage, self, "where")
