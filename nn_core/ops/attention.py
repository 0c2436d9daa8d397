"""Self-attention among the steps of an object."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import LANES, PANEL
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Node):
    """Scaled dot-product attention, without the projections, which are `Dense` layers.

    ``x`` holds queries, keys and values side by side, each split evenly among the heads.
    """

    x: Node
    heads: int

    def check(self) -> Shape:
        self.require(self.x.steps, "its source is not a sequence")
        even = self.heads > 0 and self.x.width % (3 * self.heads) == 0
        self.require(even, f"{self.x.width} columns are not queries, keys and values for {self.heads} heads")
        return self.x.width // 3, self.x.steps

    @property
    def scale(self) -> float:
        return float(1 / np.sqrt(self.width // self.heads))

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        results = [np.empty((0, self.width))]
        for steps in filter(len, batch.split(self, operands[0])):
            queries, keys, values = steps.reshape(len(steps), 3, self.heads, -1).transpose(1, 2, 0, 3)
            logits = queries @ keys.transpose(0, 2, 1) * self.scale
            odds = np.exp(logits - logits.max(axis=2, keepdims=True))
            results.append(np.hstack(odds / odds.sum(axis=2, keepdims=True) @ values))
        return np.vstack(results)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, ints = scope.op, scope.ints
        x = op(
            "Reshape",
            scope.masked(self, operands[0], 0),
            ints([0, 0, 3 * self.heads, self.width // self.heads]),
        )
        queries, keys, values = scope.several(3, "Split", op("Transpose", x, perm=[0, 2, 1, 3]), axis=1)
        logits = op("MatMul", queries, op("Transpose", keys, perm=[0, 1, 3, 2]))
        logits = self.shifted(scope, op("Mul", logits, scope.floats(self.scale)), operands)
        if scope.pads:
            present = op("Reshape", scope.mask(self), ints([0, 1, 1, -1]))
            logits = op("Where", present, logits, scope.floats(-1e30))
        mixed = op("MatMul", op("Softmax", logits, axis=-1), values)
        return op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), ints([0, 0, self.width]))

    def shifted(self, scope: Scope, logits: str, operands: list[str]) -> str:
        """What the softmax takes in ONNX, from logits of shape (objects, heads, queries, keys)."""
        return logits

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        work = [stage.work(width) for width in (self.x.width, self.width, LANES, self.width + LANES)]
        stage.call(
            "attention",
            out,
            operands[0],
            stage.layout(self),
            *work,
            np.zeros(PANEL),
            self.heads,
            self.scale,
        )
        return out
