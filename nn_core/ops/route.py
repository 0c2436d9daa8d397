"""Routing by category."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.columns import Constant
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
        selector = op("Squeeze", scope.value(self.selector), scope.ints([1]))
        for branch, categories in self.categories().items():
            rows = op("Transpose", op("NonZero", self.matches(scope, selector, categories)))
            own = scope.subset(rows)
            (values,) = [own.value(branch)] if isinstance(branch, Constant) else own.unless_empty([branch])
            result = op("ScatterND", result, rows, values)
        return result

    @staticmethod
    def matches(scope: Scope, selector: str, categories: list[int]) -> str:
        """In ONNX, where the selector is one of these."""
        return reduce(
            partial(scope.op, "Or"), (scope.op("Equal", selector, scope.floats(c)) for c in categories)
        )

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("read_rows", out, stage.routed(self), stage.members)
        return out
