"""Some steps of a sequence as a sequence of their own, such as the tracks above 1 GeV by falling |d0|."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.evaluation import Evaluation
from nn_core.ops.inputs import leading, onnx_leading
from nn_core.ops.node import Array, Node, Shape, Source
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Filtered(Source):
    """The steps of ``x`` at which ``passes`` is neither 0 nor NaN, by falling ``key``.

    The order and the ``limit`` are as an `Input`'s. ``rule`` says in words which steps these are.
    """

    x: Node
    passes: Node
    key: Node
    limit: int = 0
    rule: str = ""

    @property
    def most_steps(self) -> int:
        return self.limit or super().most_steps

    def check(self) -> Shape:
        self.require(self.common_steps(), "its source is not a sequence")
        self.require(self.passes.width == self.key.width == 1, "its test and its key need one column each")
        self.require(0 <= self.limit < 2**31, f"it has a limit of {self.limit} steps")
        return self.x.width, self

    def rows(self, batch: Evaluation) -> list[Array]:
        """For each object, the rows of ``x`` that are used, in their new order."""
        keys, passes = batch.value(self.key)[:, 0], np.abs(batch.value(self.passes)[:, 0]) > 0
        passing = (rows[passes[rows]] for rows in batch.split(self.x, np.arange(len(keys))))
        return [rows[leading(keys[rows])[: self.most_steps]] for rows in passing]

    def lengths(self, batch: Evaluation) -> Array:
        return np.array([len(rows) for rows in self.rows(batch)], np.int64)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return operands[0].take(np.concatenate([np.empty(0, int), *self.rows(batch)]), axis=0)

    def _passing(self, scope: Scope) -> str:
        passes = scope.op("Greater", scope.op("Abs", scope.value(self.passes)), scope.floats(0.0))
        return scope.op("And", passes, scope.mask(self.x))

    def onnx_given(self, scope: Scope) -> str:
        return scope.op("ReduceSum", scope.as_int64(self._passing(scope)), scope.ints([1, 2]), keepdims=0)

    def onnx_order(self, scope: Scope) -> str:
        """The place in ``x`` of each step, shape (objects, steps, 1). The padding has other places."""
        return scope.inherited(
            ("order", self),
            lambda root: onnx_leading(
                root, root.value(self.key), self._passing(root), root.padded_length(self)
            ),
        )

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        return scope.masked(self, scope.op("GatherND", operands[0], self.onnx_order(scope), batch_dims=1), 1)

    def arrange(self, stage: Stage, layout: int) -> None:
        given = stage.layout(self.x)
        stage.call("arrange_passing", layout, given, stage.members, stage.value(self.passes), self.most_steps)

    def move(self, stage: Stage, kernel: str, out: Slot, x: Slot) -> Slot:
        """Call one of the kernels between all the steps and those that are used."""
        layouts = stage.layout(self), stage.layout(self.x)
        stage.call(kernel, out, x, *layouts, stage.members, stage.value(self.passes), stage.value(self.key))
        return out

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        return self.move(stage, "take_passing", stage.slot(self), operands[0])


@dataclass(frozen=True, eq=False, repr=False)
class Unfiltered(Node):
    """A value of `Filtered` steps, at their former places. The steps that were not used get NaN."""

    x: Node

    @property
    def _filtered(self) -> Filtered:
        assert isinstance(self.x.steps, Filtered)
        return self.x.steps

    def check(self) -> Shape:
        self.require(isinstance(self.x.steps, Filtered), "its source does not follow filtered steps")
        return self.x.width, self._filtered.x.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        result = np.full((batch.lengths(self).sum(), self.width), np.nan)
        result[np.concatenate([np.empty(0, int), *self._filtered.rows(batch)])] = operands[0]
        return result

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, x = scope.op, scope.masked(self.x, operands[0], np.nan)
        blank = op("Expand", scope.floats(np.full(self.width, np.nan)), op("Shape", scope.mask(self)))
        places = op("Expand", self._filtered.onnx_order(scope), op("Shape", x))
        return op("ScatterElements", blank, places, x, axis=1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        return self._filtered.move(stage, "restore_passing", stage.slot(self), operands[0])
