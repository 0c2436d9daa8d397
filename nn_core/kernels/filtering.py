"""Kernels between all the steps of a sequence input, which lie as ``given``, and those that pass a test."""

import math

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import copy_padded, store
from nn_core.kernels.operands import Buffer, Layout, Matrix, Members, row, step
from nn_core.kernels.primitive import Floats
from nn_core.kernels.transfer import insert, rank
from nn_core.kernels.vector import splat


@inline
def _passes(test: Matrix, given: Layout, member: int, index: int) -> bool:
    return bool(abs(step(test, given, member, index)[0]) > 0)


@instruction
def arrange_passing(layout: Layout, test: Matrix, given: Layout, members: Members, limit: int) -> None:
    for b in range(members.size):
        count = 0
        for index in range(given.length[b]):
            count += _passes(test, given, b, index)
        layout.length[b] = min(count, limit)
    rank(layout, members.size)


@inline
def _order(layout: Layout, b: int, steps: Floats, width: int, key: int, test: Matrix, given: Layout) -> None:
    """Leave the places of an object's used steps in ``layout.spare``."""
    held = 0
    for index in range(given.length[b]):
        if _passes(test, given, b, index):
            if key >= 0:
                insert(layout.spare, held, index, steps + key, width)
            else:
                layout.spare[held] = index
            held = min(held + 1, layout.length[b])


@instruction
def read_passing(
    out: Matrix, source: Buffer, layout: Layout, members: Members, key: int, test: Matrix, given: Layout
) -> None:
    for b in range(members.size):
        steps = source.data + source.offsets[members.ids[b]] * out.width
        _order(layout, b, steps, out.width, key, test, given)
        for t in range(layout.length[b]):
            copy_padded(step(out, layout, b, t), steps + layout.spare[t] * out.width, out.width)


@instruction
def restore_passing(
    out: Matrix, x: Matrix, width: int, source: Buffer, layout: Layout, members: Members, key: int,
    test: Matrix, given: Layout,
) -> None:  # fmt: skip
    for r in range(out.rows):
        for column in range(0, out.width, LANES):
            store(row(out, r) + column, splat(math.nan))
    for b in range(members.size):
        _order(layout, b, source.data + source.offsets[members.ids[b]] * width, width, key, test, given)
        for t in range(layout.length[b]):
            copy_padded(step(out, given, b, layout.spare[t]), step(x, layout, b, t), x.width)
