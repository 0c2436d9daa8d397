"""Values for each pair of an object's steps, and attention that they bias, as in the Particle Transformer.

In ONNX, such a value has the shape (objects, steps * steps, width), so the operations on rows serve it too.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nn_core.ops.attention import Attention
from nn_core.ops.axes import Spread
from nn_core.ops.columns import Select
from nn_core.ops.composite import Composite
from nn_core.ops.node import Node, Shape
from nn_core.ops.padding import Padded, Unpadded
from nn_core.ops.products import Attend
from nn_core.ops.sizes import Dim, Length
from nn_core.ops.transform import Column, Transform

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


def _length(x: Node) -> Length:
    source = x.sequence_input
    return Length(f"(steps of {source.name})", "counted", (source.most_steps,))


def _along_an_axis(x: Node) -> Node:
    return Padded(x, _length(x), np.zeros(x.width), at_least=1)


@dataclass(frozen=True, eq=False, repr=False)
class Pairs(Composite):
    """For each pair of steps, the row of the first or, with ``other``, of the second."""

    x: Node
    other: bool = False

    @property
    def counted(self) -> Length:
        return _length(self.x)

    def check(self) -> Shape:
        self.require(self.x.steps, "its source is not a sequence")
        return self.x.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return self.counted.size, self.counted.size

    @cached_property
    def expansion(self) -> Node:
        return Spread(_along_an_axis(self.x), self.axes, (None, 0) if self.other else (0, None))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, ints, steps = scope.op, scope.ints, scope.padded_length(self.x)
        x = op("Unsqueeze", scope.masked(self.x, operands[0], 0), ints([1 if self.other else 2]))
        square = op("Expand", x, op("Concat", ints([1]), steps, steps, ints([1]), axis=0))
        return op("Reshape", square, ints([0, -1, self.width]))


@dataclass(frozen=True, eq=False, repr=False)
class PairAttention(Composite, Attention):  # type: ignore[misc]
    """`Attention` whose logits are shifted by ``bias``: for each query and key, a column for each head."""

    bias: Node

    def check(self) -> Shape:
        shape = Attention.check(self)
        fits = self.bias.axes == Pairs(self.x).axes and self.bias.width == self.heads
        self.require(fits, "its bias needs a row for each pair of steps, and a column for each head")
        return shape

    def find_axes(self) -> tuple[Dim, ...]:
        return ()

    @cached_property
    def expansion(self) -> Node:
        x, width = _along_an_axis(self.x), self.width
        queries = Transform(x, tuple(Column(column, scale=self.scale) for column in range(width)))
        keys, values = (Select(x, tuple(range(first, first + width))) for first in (width, 2 * width))
        return Unpadded(Attend(queries, keys, values, self.heads, self.bias), self.x)

    def shifted(self, scope: Scope, logits: str, operands: list[str]) -> str:
        planes = scope.op("Transpose", operands[1], perm=[0, 2, 1])
        return scope.op("Add", logits, scope.op("Reshape", planes, scope.op("Shape", logits)))
