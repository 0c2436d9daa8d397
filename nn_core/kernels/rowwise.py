"""Kernels that mix the columns of a row. Each masks the padding, which may hold anything."""

import math

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.functions import exp
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Matrix, padded, row
from nn_core.kernels.primitive import Floats, Ints, Vec
from nn_core.kernels.vector import at_least, first, first_lane, fma, largest, root, splat, total


@inline
def _sum(values: Floats, count: int) -> Vec:
    sums, last = splat(0.0), padded(count) - LANES
    for column in range(0, last, LANES):
        sums = sums + load(values + column)
    return total(sums + first(load(values + last), count - last, 0.0))


@instruction
def sum_runs(out: Matrix, x: Matrix, sizes: Ints) -> None:
    for r in range(x.rows):
        run = row(x, r)
        for column in range(out.width):
            row(out, r)[column] = first_lane(_sum(run, sizes[column]))
            run = run + sizes[column]


@instruction
def softmax(out: Matrix, x: Matrix, scale: float) -> None:
    """Of ``x`` times ``scale``, which is positive."""
    for r in range(x.rows):
        logits, odds = row(x, r), row(out, r)
        peaks, sums = splat(-math.inf), splat(0.0)
        for column in range(0, x.width, LANES):
            peaks = at_least(peaks, first(load(logits + column), x.width - column, -math.inf))
        peak = largest(peaks)
        for column in range(0, x.width, LANES):
            value = first(exp((load(logits + column) - peak) * scale), x.width - column, 0.0)
            store(odds + column, value)
            sums = sums + value
        whole = total(sums)
        for column in range(0, x.width, LANES):
            store(odds + column, load(odds + column) / whole)


@instruction
def layer_norm(out: Matrix, x: Matrix, gain: Floats, bias: Floats, epsilon: float) -> None:
    share = 1 / x.width
    for r in range(x.rows):
        values = row(x, r)
        mean, squares = _sum(values, x.width) * share, splat(0.0)
        for column in range(0, x.width, LANES):
            deviation = first(load(values + column) - mean, x.width - column, 0.0)
            squares = fma(deviation, deviation, squares)
        scale = splat(1.0) / root(fma(total(squares), share, epsilon))
        for column in range(0, x.width, LANES):
            standard = (load(values + column) - mean) * scale
            store(row(out, r) + column, fma(standard, load(gain + column), load(bias + column)))


@instruction
def rms_norm(out: Matrix, x: Matrix, gain: Floats, bias: Floats, epsilon: float, floor: float) -> None:
    share, last = 1 / x.width, padded(x.width) - LANES
    for start in range(0, x.rows, LANES):
        # The scales of several rows first, kept in their outputs: their long chains of steps then overlap.
        for r in range(start, min(start + LANES, x.rows)):
            values = row(x, r)
            tail = first(load(values + last), x.width - last, 0.0)
            squares = tail * tail
            for column in range(0, last, LANES):
                squares = fma(load(values + column), load(values + column), squares)
            row(out, r)[0] = first_lane(splat(1.0) / root(fma(total(squares), share, epsilon)))
        for r in range(start, min(start + LANES, x.rows)):
            scale = splat(row(out, r)[0])
            for column in range(0, x.width, LANES):
                value = fma(load(row(x, r) + column) * scale, load(gain + column), load(bias + column))
                store(row(out, r) + column, at_least(value, floor))


@inline
def poison(values: Floats, count: int, found: Vec) -> Vec:
    """``found``, which is zero, with NaN added if a value is NaN or infinite."""
    for column in range(0, count, LANES):
        found = fma(first(load(values + column), count - column, 0.0), 0.0, found)
    return found


@inline
def is_clean(found: Vec) -> float:
    return 1.0 if first_lane(total(found)) == 0 else 0.0


@instruction
def finite_rows(out: Matrix, x: Matrix) -> None:
    for r in range(x.rows):
        store(row(out, r), is_clean(poison(row(x, r), x.width, splat(0.0))))


@instruction
def unit_area(out: Matrix, x: Matrix) -> None:
    following = splat(1.0) / _sum(x.data, x.width) if x.rows else splat(0.0)
    for r in range(x.rows):
        # The next row's sum ends in a long chain of dependent steps, which overlaps with this row's products.
        factor, values, shares = following, row(x, r), row(out, r)
        if r + 1 < x.rows:
            following = splat(1.0) / _sum(row(x, r + 1), x.width)
        for column in range(0, x.width, LANES):
            store(shares + column, load(values + column) * factor)


@instruction
def squared_distance(out: Matrix, a: Matrix, b: Matrix) -> None:
    last = padded(a.width) - LANES
    for r in range(a.rows):
        one, other, sums = row(a, r), row(b, r), splat(0.0)
        for column in range(0, last, LANES):
            difference = load(one + column) - load(other + column)
            sums = fma(difference, difference, sums)
        difference = first(load(one + last) - load(other + last), a.width - last, 0.0)
        store(row(out, r), total(fma(difference, difference, sums)))
