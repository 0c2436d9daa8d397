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
        # Each grid point has a ramp along each axis, which rises from 0 at the point before to 1 at its own.
        # The table is the sum of the products of two ramps, each times the second difference of the values.
        op, floats, shape = scope.op, scope.floats, self.values.shape[:2]
        own = np.indices(shape).reshape(2, -1)
        first, places = own == 0, own + np.array([[0], [shape[0]]])
        start = floats(np.concatenate([self.first, self.second])[places - ~first])
        points = op("Concat", scope.stored(self, "first"), scope.stored(self, "second"), axis=0)
        gaps = op("Max", op("Sub", op("Gather", points, scope.ints(places)), start), floats(first))
        way = op("Div", op("Sub", op("Unsqueeze", operands[0], scope.ints([2])), start), gaps)
        products = op("ReduceProd", scope.clip(op("Max", way, floats(first)), 0, 1), axes=[1], keepdims=0)
        steps = (floats(np.eye(size) - np.eye(size, k=-1)) for size in shape)
        differences = op("Einsum", *steps, scope.stored(self, "values"), equation="ai,bj,ijk->abk")
        return op("MatMul", products, op("Flatten", differences, axis=2))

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
        op, (x, knots) = scope.op, operands
        before = scope.ints(np.maximum(np.arange(len(self.levels)) - 1, 0))
        gaps = op("Max", op("Sub", knots, op("Gather", knots, before, axis=1)), scope.floats(1e-30))
        # How much of the rise to each knot has been climbed.
        climbed = scope.clip(op("Add", op("Div", op("Sub", x, knots), gaps), scope.floats(1.0)), 0, 1)
        rises = scope.floats(np.diff(self.levels, prepend=self.levels[0])[:, None])
        return op("Gemm", climbed, rises, op("Gather", scope.stored(self, "levels"), scope.ints([0])))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out = stage.slot(self)
        stage.call("interpolate", out, *operands, self.levels)
        return out
