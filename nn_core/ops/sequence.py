"""Between an object and its steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nn_core.encoding import Pooling
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

if TYPE_CHECKING:
    from nn_core.ops.scope import Scope


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Node):
    """One row from the steps of each object. An empty sequence gives zeros."""

    x: Node
    how: str

    def check(self) -> Shape:
        self.require(self.x.steps, "its source is not a sequence")
        self.require(self.how in Pooling.names(), f"unknown pooling {self.how!r}")
        return self.x.width, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        result = np.zeros((len(batch), self.width))
        for index, steps in enumerate(batch.split(self.x, operands[0])):
            if len(steps):
                result[index] = steps[-1] if self.how == "last" else getattr(np, self.how)(steps, axis=0)
        return result

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, ints, (x,) = scope.op, scope.ints, operands
        lengths = op("Unsqueeze", scope.lengths(self.x), ints([1]))
        if self.how == "last":
            pooled = op("GatherND", x, op("Sub", lengths, ints(1)), batch_dims=1)
        elif self.how == "max":
            x = scope.masked(self.x, x, -np.inf)
            pooled = scope.keep_nan(op("ReduceMax", x, axes=[1], keepdims=0), x, axis=1, keepdims=0)
        else:
            pooled = op("ReduceSum", scope.masked(self.x, x, 0), ints([1]), keepdims=0)
            return (
                pooled
                if self.how == "sum"
                else op("Div", pooled, scope.as_float(op("Max", lengths, ints(1))))
            )
        return op("Where", op("Greater", lengths, ints(0)), pooled, scope.floats(0.0))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("pool", out, operands[0], stage.layout(self.x), Pooling[self.how.upper()])
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Repeat(Node):
    """An object's row, at each step of the sequence ``like``."""

    x: Node
    like: Node

    def check(self) -> Shape:
        self.require(self.like.steps and not self.x.steps, "it repeats a per-object node along a sequence")
        return self.x.width, self.like.steps

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return np.repeat(operands[0], batch.lengths(self), axis=0)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        row = scope.op("Unsqueeze", operands[0], scope.ints([1]))
        return scope.op("Expand", row, scope.op("Shape", scope.mask(self)))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("repeat", out, operands[0], stage.layout(self))
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Finite(Node):
    """1 for an object whose values, at all its steps, hold no NaN and no infinity; otherwise 0."""

    x: Node

    def check(self) -> Shape:
        self.require(not self.x.axes, "its source has axes")
        return 1, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        objects = batch.split(self.x, operands[0]) if self.x.steps else operands[0]
        return np.array([np.isfinite(values).all() for values in objects], np.float64).reshape(-1, 1)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, (x,) = scope.op, operands
        if self.x.steps:
            x = op("Flatten", scope.masked(self.x, x, 0))
        # Only a finite number less itself is 0.
        return scope.as_float(
            op("Equal", op("ReduceSum", op("Sub", x, x), scope.ints([1])), scope.floats(0.0))
        )

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        x, out = operands[0], stage.slot(self)
        if self.x.steps:
            stage.call("finite_steps", out, x, stage.layout(self.x))
        else:
            stage.call("finite_rows", out, x)
        return out
