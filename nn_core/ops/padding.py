"""Between the steps of a sequence and an axis, which is how foreign models take and give them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nn_core.encoding import Status
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import Dim, Length
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot


@dataclass(frozen=True, eq=False, repr=False)
class Padded(Node):
    """An object's steps along an axis, followed by rows of ``fill``.

    ``length`` is a number, to which longer sequences are cut, or a new `Length`: that of each object's own
    steps, but ``at_least`` so many. It is ``counted`` up to the sequence's limit, or ``given`` without one.
    """

    x: Node
    length: int | Length
    fill: Array
    at_least: int = 0

    @property
    def counted(self) -> Length | None:
        return self.length if isinstance(self.length, Length) else None

    def check(self) -> Shape:
        self.require(self.x.steps, "its source is not a sequence")
        self.require_shape("fill", self.x.width)
        if length := self.counted:
            most = self.x.sequence_input.most_steps
            bounded = (length.rule, length.operands) == ("counted", (most,)) and 0 <= self.at_least <= most
            self.require(bounded or (length.rule == "given" and not self.at_least), "its length is wrong")
        return self.x.width, None

    def find_axes(self) -> tuple[Dim, ...]:
        return (self.length.size if isinstance(self.length, Length) else self.length,)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        if self.counted:
            batch.free[self.counted] = max(len(operands[0]), self.at_least)
        result = np.full(batch.shape(self), self.fill, np.float64)
        for rows, steps in zip(result, batch.split(self.x, operands[0]), strict=True):
            rows[: len(steps)] = steps[: len(rows)]
        return result.reshape(-1, self.width)

    def onnx(self, scope: Any, operands: list[str]) -> str:
        if self.counted:
            return super().onnx(scope, operands)
        op, ints = scope.op, scope.ints
        x = op(
            "Slice",
            op("Pad", operands[0], ints([0, 0, 0, 0, self.length, 0])),
            ints([0]),
            ints([self.length]),
            ints([1]),
        )
        return str(
            op(
                "Where",
                scope.first_steps(scope.lengths(self.x), ints([self.length])),
                x,
                scope.parameter(self, "fill"),
            )
        )

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, layout = stage.slot(self), stage.layout(self.x)
        if self.counted:
            stage.call("count_steps", self.counted, layout, self.at_least)
        stage.call("pad_steps", out, operands[0], layout, stage.members, self.axes[0], self.fill)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Unpadded(Node):
    """The first rows along the one axis of x, as the steps of the sequence ``like``."""

    x: Node
    like: Node

    def check(self) -> Shape:
        self.require(self.like.steps and len(self.x.axes) == 1, "it needs one axis, and a sequence")
        return self.x.width, self.like.steps

    def find_axes(self) -> tuple[Dim, ...]:
        return ()

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x, lengths = batch.shaped(self.x), batch.lengths(self)
        batch.require((lengths <= x.shape[1]).all(), Status.BAD_SHAPE)
        return np.asarray(x[np.arange(x.shape[1]) < lengths[:, None]])

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("unpad_steps", out, operands[0], stage.layout(self), stage.members, self.x.axes[0])
        return out
