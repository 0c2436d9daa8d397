"""Table look-up, as score flattening needs it."""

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


def _segment(scope: Scope, x: str, knots: str, last: int) -> tuple[str, str, str]:
    """In ONNX, the knots on either side of x and the way from one to the other. All have shape (n, 1)."""
    op, ints = scope.op, scope.ints
    passed = scope.as_int64(op("ReduceSum", scope.as_float(op("LessOrEqual", knots, x)), ints([1])))
    below, above = op("Max", op("Sub", passed, ints(1)), ints(0)), op("Min", passed, ints(last))
    low, high = op("GatherElements", knots, below, axis=1), op("GatherElements", knots, above, axis=1)
    # Outside the knots both sides are the same one. NaN passes no knot, and is kept.
    inside = op("Less", below, above)
    way = op("Div", op("Sub", x, low), op("Where", inside, op("Sub", high, low), scope.floats(1.0)))
    return below, above, op("Where", op("Or", inside, op("IsNaN", x)), way, scope.floats(0.0))


def _between(scope: Scope, low: str, high: str, way: str) -> str:
    return scope.op("Add", low, scope.op("Mul", way, scope.op("Sub", high, low)))


@dataclass(frozen=True, eq=False, repr=False)
class Table(Node):
    """Bilinear interpolation in a grid of rows, at the two columns of ``x``, constant beyond the edges.

    Parameters
    ----------
    first, second : the rising grid points of each coordinate, at least one
    values : shape (len(first), len(second), width)
    """

    x: Node
    first: Array
    second: Array
    values: Array

    def check(self) -> Shape:
        self.require(self.x.width == 2 and not self.x.steps, "it needs two coordinates for each object")
        for name in ("first", "second"):
            points = getattr(self, name)
            self.require_shape(name, max(points.size, 1))
            self.require((np.diff(points.astype(np.float32)) > 0).all(), f"{name} must rise")
        self.require(self.values.ndim == 3, "values must have three axes")
        self.require_shape("values", len(self.first), len(self.second), self.values.shape[2])
        return self.values.shape[2], None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        # A grid point's share is 1 at that point and falls linearly to 0 at its neighbours.
        shares = [
            np.column_stack([np.interp(x, points, peak) for peak in np.eye(len(points))])
            for x, points in zip(operands[0].T, (self.first, self.second), strict=True)
        ]
        result = np.einsum("ni,nj,ijk->nk", *shares, self.values, optimize=True)
        return np.where(np.isnan(operands[0]).any(axis=1, keepdims=True), np.nan, result)

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        op, values = scope.op, scope.parameter(self, "values")
        segments = []
        for x, name in zip(scope.several(2, "Split", operands[0], axis=1), ("first", "second"), strict=True):
            size = len(getattr(self, name))
            points = op("Expand", scope.parameter(self, name), scope.shape_of_rows(size))
            segments.append(_segment(scope, x, points, size - 1))
        (*rows, down), (*columns, across) = segments
        corners = [[op("GatherND", values, op("Concat", i, j, axis=1)) for j in columns] for i in rows]
        near, far = (_between(scope, left, right, across) for left, right in corners)
        return _between(scope, near, far, down)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        grid = self.first, len(self.first), self.second, len(self.second)
        stage.call("table", out, operands[0], *grid, self.values)
        return out


@dataclass(frozen=True, eq=False, repr=False)
class Interpolate(Node):
    """The piecewise linear function through (``knots``, ``levels``) at ``x``, constant beyond the ends.

    Each object has its own knots, which must not fall: a row of a `Table`, or a `Constant`.
    """

    x: Node
    knots: Node
    levels: Array

    def check(self) -> Shape:
        self.require(self.x.width == 1 and not self.common_steps(), "it needs one value for each object")
        self.require_shape("levels", self.knots.width)
        return 1, None

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        results = [
            np.nan if np.isnan(x + knots[0]) else np.interp(x, knots, self.levels)
            for (x,), knots in zip(*operands, strict=True)
        ]
        return np.reshape(results, (-1, 1))

    def onnx(self, scope: Scope, operands: list[str]) -> str:
        x, knots = operands
        *sides, way = _segment(scope, x, knots, len(self.levels) - 1)
        low, high = (scope.op("Gather", scope.parameter(self, "levels"), side) for side in sides)
        return scope.keep_nan(_between(scope, low, high, way), knots, axis=1)

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("interpolate", out, *operands, self.levels)
        return out
