"""Choosing, joining and making columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import Dim
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Select(Node):
    """Some columns, in any order and with repeats."""

    x: Node
    columns: tuple[int, ...]
    takes_views = True

    def check(self) -> Shape:
        inside = all(0 <= column < self.x.width for column in self.columns)
        self.require(inside, f"its source has only {self.x.width} columns")
        return len(self.columns), self.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return operands[0][:, self.columns]

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        if self.columns == tuple(range(self.x.width)):
            return operands[0]
        return scope.op("Gather", operands[0], scope.ints(self.columns), axis=-1)

    def lower(self, stage: Stage, operands: list[View]) -> Slot | View:
        first = self.columns[0]
        if self.columns == tuple(range(self.x.width)):
            return stage.lowered(self.x)
        if self.columns == tuple(range(first, first + self.width)):
            return stage.view(self.x).cut(-1, first, self.width)
        out = stage.slot(self)
        if set(self.columns) == {first}:
            return stage.copied(stage.view(self.x).cut(-1, first, 1), out)
        stage.move(out, np.arange(self.width), stage.value(self.x), np.array(self.columns))
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Concat(Node):
    """The columns of several nodes, side by side."""

    parts: tuple[Node, ...]
    takes_views = True

    @property
    def has_many_zeros(self) -> bool:
        return 2 * sum(part.width for part in self.parts if part.has_many_zeros) > self.width

    def check(self) -> Shape:
        return sum(part.width for part in self.parts), self.common_steps()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.hstack(operands)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Concat", *operands, axis=-1)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        out, column = stage.slot(self), 0
        for part, view in zip(self.parts, operands, strict=True):
            stage.place(out, column, view, part.width)
            column += part.width
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    """The same row, or array of rows, for every object. NaN is allowed, to mark what cannot be scored."""

    values: Array

    @classmethod
    def of(cls, *values: float) -> Constant:
        return cls(np.array(values, np.float64))

    def check(self) -> Shape:
        self.require(self.values.ndim, "values must be at least one row")
        return self.values.shape[-1], None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.values.shape[:-1]

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.tile(self.values.astype(np.float64).reshape(-1, self.width), (len(batch), 1))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.op("Expand", scope.stored(self, "values"), scope.shape_of_rows(self.width))

    def lower(self, stage: Stage, operands: list[Slot]) -> View:
        view = View.packed(self.values, self.values.shape)
        return view.picked([None, *range(self.values.ndim)], stage.rows(self))
