"""Operations that combine the values along an axis."""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import LANES, Operator, Reduction
from nn_core.ops.activation import Activate, Activation
from nn_core.ops.arithmetic import Arithmetic
from nn_core.ops.axes import OnAxes, Spread, replaced
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Node, Shape
from nn_core.ops.sizes import Dim
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

_DEFINITIONS = {
    "sum": (np.add, 0.0), "mean": (np.add, 0.0), "product": (np.multiply, 1.0),
    "max": (np.maximum, -np.inf), "min": (np.minimum, np.inf),
}  # fmt: skip


def _reduced(x: Array, axis: int, how: str) -> Array:
    function, start = _DEFINITIONS[how]
    return np.asarray(
        function.reduce(x, axis, initial=start) / np.float64(x.shape[axis] if how == "mean" else 1)
    )


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(OnAxes):
    """The ``sum``, ``mean``, ``max``, ``min`` or ``product`` along an axis."""

    axis: int
    how: str

    def find_axes(self) -> tuple[Dim, ...]:
        self.require(self.how in Reduction.names(), f"unknown reduction {self.how!r}")
        return replaced(self.x.axes, self.axis)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return _reduced(batch.shaped(self.x), 1 + self.axis, self.how).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        x, out, axis = operands[0], stage.slot(self), 1 + self.axis
        others = x.picked([other for other in range(len(x.shape)) if other != axis])
        stage.call("reduce", out, others, x.shape[axis], x.strides[axis], Reduction[self.how.upper()])
        return out


@dataclass(frozen=True, eq=False, repr=False)
class ReduceColumns(OnAxes):
    """As `Reduce`, over the columns of each row."""

    how: str

    def check(self) -> Shape:
        super().check()
        self.require(self.how in Reduction.names(), f"unknown reduction {self.how!r}")
        return 1, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        return _reduced(operands[0], 1, self.how)[:, None]

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        out, width = stage.slot(self), self.x.width
        if self.how not in ("sum", "mean") or width <= LANES // 2:
            stage.call("reduce", out, operands[0].cut(-1, 0, 1), width, 1, Reduction[self.how.upper()])
            return out
        stage.call("sum_runs", out, stage.value(self.x), [width])
        if self.how == "mean":
            stage.call(
                "arithmetic",
                out,
                out,
                View.packed(np.array(width), (1,) * len(out.view.shape)),
                Operator.DIVIDE,
            )
        return out


@dataclass(frozen=True, eq=False, repr=False)
class SoftmaxAlong(OnAxes):
    """For each column, probabilities from the logits along an axis."""

    axis: int

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        x, axis = batch.shaped(self.x), 1 + self.axis
        odds = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
        return np.asarray(odds / odds.sum(axis, keepdims=True)).reshape(-1, self.width)

    def lower(self, stage: Stage, operands: list[View]) -> Slot:
        origins = tuple(
            None if axis == self.axis else axis - (axis > self.axis) for axis in range(len(self.axes))
        )

        def overall(x: Node, how: str) -> Node:
            return Spread(Reduce(x, self.axis, how), self.axes, origins)

        odds = Activate(Arithmetic("subtract", self.x, overall(self.x, "max")), Activation("exp"))
        return stage.value(Arithmetic("divide", odds, overall(odds, "sum")))
