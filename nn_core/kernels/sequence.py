"""Kernels between an object and its steps."""

from nn_core.encoding import LANES, Pooling
from nn_core.kernels.elementwise import maximum
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Layout, Matrix, row, step
from nn_core.kernels.rowwise import is_clean, poison
from nn_core.kernels.vector import splat


@instruction
def pool(out: Matrix, x: Matrix, layout: Layout, how: int) -> None:
    for b in range(out.rows):
        length = layout.length[b]
        first = length - 1 if how == Pooling.LAST else 0
        for column in range(0, x.width, LANES):
            pooled = splat(0.0)
            if length:
                pooled = load(step(x, layout, b, first) + column)
                for t in range(first + 1, length):
                    value = load(step(x, layout, b, t) + column)
                    pooled = maximum(pooled, value) if how == Pooling.MAX else pooled + value
                if how == Pooling.MEAN:
                    pooled = pooled / length
            store(row(out, b) + column, pooled)


@instruction
def repeat(out: Matrix, x: Matrix, layout: Layout) -> None:
    for b in range(x.rows):
        for t in range(layout.length[b]):
            for column in range(0, x.width, LANES):
                store(step(out, layout, b, t) + column, load(row(x, b) + column))


@instruction
def finite_steps(out: Matrix, x: Matrix, layout: Layout) -> None:
    for b in range(out.rows):
        found = splat(0.0)
        for t in range(layout.length[b]):
            found = poison(step(x, layout, b, t), x.width, found)
        store(row(out, b), is_clean(found))
