"""Routing by category."""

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
class Route(Node):
    """Branch ``i`` for an object whose ``selector`` is exactly ``i``; NaN if there is no such branch.

    A branch runs only on its own objects, and computes all that it needs from the model's inputs.
    A branch may be listed more than once.
    """

    selector: Node
    branches: tuple[Node, ...]

    @property
    def operands(self) -> tuple[Node, ...]:
        return ()

    def categories(self) -> dict[Node, list[int]]:
        """The values of the selector that lead to each branch."""
        found: dict[Node, list[int]] = {}
        for category, branch in enumerate(self.branches):
            found.setdefault(branch, []).append(category)
        return found

    def check(self) -> Shape:
        self.require(self.selector.width == 1, "the selector must be one column")
        self.require(len({branch.width for branch in self.branches}) == 1, "its branches differ in width")
        self.require(not (self.common_steps() or self.find_axes()), "it routes objects, not steps or axes")
        return self.branches[0].width, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        result = np.full((len(batch), self.width), np.nan)
        for branch, categories in self.categories().items():
            chosen = np.isin(batch.value(self.selector)[:, 0], categories)
            result[chosen] = batch.subset(chosen).value(branch)
        return result

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op = scope.op
        result = op("Expand", scope.floats(np.nan), scope.shape_of_rows(self.width))
        for branch, categories in self.categories().items():
            matches = scope.as_float(op("Equal", scope.value(self.selector), scope.floats(categories)))
            rows = op("NonZero", op("ReduceMax", matches, axes=[1], keepdims=0))
            (values,) = scope.subset(op("Squeeze", rows, scope.ints([0]))).unless_empty([branch])
            result = op("ScatterND", result, op("Transpose", rows), values)
        return result

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("read_rows", out, stage.routed(self), stage.members)
        return out
