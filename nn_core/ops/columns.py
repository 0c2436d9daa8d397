"""Choosing, joining and making columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Slot, Stage

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Select(Node):
    """Some columns, in any order and with repeats."""

    x: Node
    columns: tuple[int, ...]

    def check(self) -> Shape:
        inside = all(0 <= column < self.x.width for column in self.columns)
        self.require(inside, f"its source has only {self.x.width} columns")
        return len(self.columns), self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return operands[0][:, self.columns]

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Gather", operands[0], scope.ints(self.columns), axis=-1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        first = self.columns[0]
        if self.columns == tuple(range(self.x.width)):
            return operands[0]
        out = stage.slot(self)
        if self.columns == tuple(range(first, first + self.width)):
            stage.call("copy_columns", out, 0, operands[0], first, self.width)
        else:
            stage.call("pick_columns", out, operands[0], self.columns)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Concat(Node):
    """The columns of several nodes, side by side."""

    parts: tuple[Node, ...]

    def check(self) -> Shape:
        return sum(part.width for part in self.parts), self.common_steps()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.hstack(operands)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Concat", *operands, axis=-1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, column = stage.slot(self), 0
        for part in operands:
            stage.call("copy_columns", out, column, part, 0, part.width)
            column += part.width
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    """The same row for every object. NaN is allowed, to mark what cannot be scored."""

    values: Array

    @classmethod
    def of(cls, *values: float) -> Constant:
        return cls(np.array(values, np.float64))

    def check(self) -> Shape:
        self.require(self.values.ndim == 1, "values must be one row")
        return len(self.values), None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.tile(self.values.astype(np.float64), (len(batch), 1))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Expand", scope.parameter(self, "values"), scope.shape_of_rows(self.width))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("fill_rows", out, self.values)
        return out
