"""Operations on rows that hold histograms. Each is one pass over a row where arithmetic nodes need three."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class UnitArea(Node):
    """Each row over its sum."""

    x: Node

    def check(self) -> Shape:
        return self.x.width, self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.asarray(operands[0] / operands[0].sum(axis=1, keepdims=True))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        area = scope.op("ReduceSum", operands[0], scope.ints([scope.last_axis(self)]))
        return scope.op("Mul", operands[0], scope.op("Reciprocal", area))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self, over=operands[0])
        stage.call("unit_area", out, operands[0])
        return out


@dataclass(frozen=True, eq=False, repr=False)
class SquaredDistance(Node):
    """The sum over a row of ``(a - b) ** 2``."""

    a: Node
    b: Node

    def check(self) -> Shape:
        self.require(self.a.width == self.b.width, f"its rows have widths {self.a.width} and {self.b.width}")
        return 1, self.common_steps()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.asarray(((operands[0] - operands[1]) ** 2).sum(axis=1, keepdims=True))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("ReduceSumSquare", scope.op("Sub", *operands), axes=[scope.last_axis(self)])

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("squared_distance", out, *operands)
        return out
