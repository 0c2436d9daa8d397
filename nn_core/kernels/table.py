"""Look-ups with linear interpolation."""

import math

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import Floats, Vec
from nn_core.kernels.vector import first, first_lane, fma, if_less, splat, total


@inline
def _segment(x: float, knots: Floats, count: int) -> tuple[int, int, Vec]:
    """The knots on either side of x, and the way from one to the other. Counting avoids branches."""
    above = splat(0.0)
    for column in range(0, count, LANES):
        above = above + first(if_less(x, load(knots + column), 1.0, 0.0), count - column, 0.0)
    passed = count - int(first_lane(total(above)))
    low, high = max(passed - 1, 0), min(passed, count - 1)
    if low < high:
        return low, high, splat(x - knots[low]) / (knots[high] - knots[low])
    return low, high, splat(math.nan if math.isnan(x) or math.isnan(knots[low]) else 0.0)


@inline
def _between(low: Vec, high: Vec, way: Vec) -> Vec:
    return fma(way, high - low, low)


@instruction
def table(
    out: Matrix, x: Matrix, down: Floats, rows: int, across: Floats, columns: int, values: Floats
) -> None:
    for r in range(out.rows):
        top, bottom, way_down = _segment(row(x, r)[0], down, rows)
        left, right, way_across = _segment(row(x, r)[1], across, columns)
        left, right = left * out.width, right * out.width
        for column in range(0, out.width, LANES):
            near, far = (
                values + (top * columns * out.width + column),
                values + (bottom * columns * out.width + column),
            )
            upper = _between(load(near + left), load(near + right), way_across)
            lower = _between(load(far + left), load(far + right), way_across)
            store(row(out, r) + column, _between(upper, lower, way_down))


@instruction
def interpolate(out: Matrix, x: Matrix, knots: Matrix, levels: Floats) -> None:
    for r in range(out.rows):
        low, high, way = _segment(row(x, r)[0], row(knots, r), knots.width)
        store(row(out, r), _between(splat(levels[low]), splat(levels[high]), way))
