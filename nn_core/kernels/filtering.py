"""Kernels between all the steps of a sequence, which lie as ``given``, and those that pass a test."""

import math

from nn_core.encoding import LANES
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import copy_padded, store
from nn_core.kernels.operands import Layout, Matrix, Members, row, step
from nn_core.kernels.transfer import insert, rank
from nn_core.kernels.vector import splat


@instruction
def arrange_passing(layout: Layout, given: Layout, members: Members, test: Matrix, limit: int) -> None:
    for b in range(members.size):
        count = 0
        for t in range(given.length[b]):
            count += abs(step(test, given, b, t)[0]) > 0
        layout.length[b] = min(count, limit)
    rank(layout, members.size)


@inline
def _order(layout: Layout, given: Layout, b: int, test: Matrix, key: Matrix) -> None:
    """Leave in ``layout.spare`` the given rows that an object uses."""
    held = 0
    for t in range(given.length[b]):
        place = given.start[t] + given.rank[b]
        if abs(row(test, place)[0]) > 0:
            insert(layout.spare, held, place, key.data, key.stride)
            held = min(held + 1, layout.length[b])


@instruction
def take_passing(
    out: Matrix, x: Matrix, layout: Layout, given: Layout, members: Members, test: Matrix, key: Matrix
) -> None:
    for b in range(members.size):
        _order(layout, given, b, test, key)
        for t in range(layout.length[b]):
            copy_padded(step(out, layout, b, t), row(x, layout.spare[t]), x.width)


@instruction
def restore_passing(
    out: Matrix, x: Matrix, layout: Layout, given: Layout, members: Members, test: Matrix, key: Matrix
) -> None:
    for r in range(out.rows):
        for column in range(0, out.width, LANES):
            store(row(out, r) + column, splat(math.nan))
    for b in range(members.size):
        _order(layout, given, b, test, key)
        for t in range(layout.length[b]):
            copy_padded(row(out, layout.spare[t]), step(x, layout, b, t), x.width)
