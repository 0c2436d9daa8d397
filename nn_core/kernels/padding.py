"""Kernels between the steps of a sequence and an axis."""

from nn_core.encoding import LANES, Status
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import load, store
from nn_core.kernels.operands import Layout, Matrix, Members, Register, row, step
from nn_core.kernels.primitive import Floats


@instruction
def count_steps(length: Register, layout: Layout, at_least: int) -> None:
    """A block whose axes are counted has one object."""
    length.value[0] = max(layout.length[0], at_least)


@instruction
def pad_steps(out: Matrix, x: Matrix, layout: Layout, members: Members, size: int, fill: Floats) -> None:
    for b in range(members.size):
        for t in range(size):
            source = step(x, layout, b, t) if t < layout.length[b] else fill
            for column in range(0, x.width, LANES):
                store(row(out, b * size + t) + column, load(source + column))


@instruction
def unpad_steps(out: Matrix, x: Matrix, layout: Layout, members: Members, size: int) -> int:
    for b in range(members.size):
        if layout.length[b] > size:
            return Status.BAD_SHAPE.value
        for t in range(layout.length[b]):
            for column in range(0, x.width, LANES):
                store(step(out, layout, b, t) + column, load(row(x, b * size + t) + column))
    return 0
