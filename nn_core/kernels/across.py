"""Kernels for small networks, whose matrices have a row for each column of a node, and objects across it.

No lane is then idle, however narrow a layer is. Each kernel takes the same steps for an object as its
counterpart for rows, so the bits are the same.
"""

import math

from nn_core.encoding import LANES, Function
from nn_core.freestanding import inline
from nn_core.kernels.elementwise import function_of, transformed
from nn_core.kernels.functions import exp
from nn_core.kernels.instructions import Kernel, family, instruction
from nn_core.kernels.memory import (
    copy,
    copy_padded,
    first_values,
    load,
    store,
    transposed,
    vector_address,
)
from nn_core.kernels.operands import Buffer, Matrix, Members, row
from nn_core.kernels.primitive import BITS, Code, Floats, Ints, Value, Vec, primitive
from nn_core.kernels.tile import TILE_ROWS, TILE_VECTORS, across_tile
from nn_core.kernels.vector import at_least, fma, splat

_NEURONS, _OBJECTS = int(TILE_ROWS[TILE_VECTORS]), TILE_VECTORS * LANES  # Of a tile.
_HALF = LANES // 2


@primitive(type(None))
def _turn(code: Code, to: Value, pitch: Value, source: Value, stride: Value, columns: Value) -> None:
    """Up to ``_HALF`` columns of ``LANES`` rows, as that many rows. Whole vectors would be slow with AVX2."""
    b, halves = code.builder, []
    for _ in range(LANES):
        halves.append(first_values(code, source, columns, _HALF))
        source = code.moved(source, stride)
    lines = [b.shuffle_vector(*halves[i::_HALF], BITS(list(range(LANES)))) for i in range(_HALF)]
    for line in transposed(code, lines):
        b.store(line, vector_address(code, to), align=4)
        to = code.moved(to, pitch)


@inline
def _are_neighbours(ids: Ints, count: int) -> bool:
    return ids[count - 1] - ids[0] == count - 1  # They rise.


@instruction
def read_across(out: Matrix, source: Buffer, members: Members, gathered: Matrix) -> None:
    """``out`` has room for whole vectors of columns."""
    ids, width = members.ids, out.rows
    rows, stride = source.data + (ids[0] & source.mask) * width, width
    if members.size % LANES or not _are_neighbours(ids, members.size):
        for b in range(members.size):
            copy_padded(row(gathered, b), source.data + (ids[b] & source.mask) * width, width)
        rows, stride = gathered.data, gathered.stride
    for column in range(0, width, _HALF):
        to, columns = row(out, column), min(width - column, _HALF)
        for first in range(0, members.size, LANES):
            _turn(to + first, out.stride, rows + (first * stride + column), stride, columns)


@instruction
def write_across(to: Buffer, x: Matrix, members: Members) -> None:
    ids, width = members.ids, x.rows
    if width == 1 and _are_neighbours(ids, members.size):
        copy(to.data + (ids[0] & to.mask), x.data, members.size)
        return
    for column in range(width):
        for b in range(members.size):
            to.data[(ids[b] & to.mask) * width + column] = row(x, column)[b]


@family
def dense_across(function: Function) -> Kernel:
    applied = function_of(function)
    floor = 0.0 if function == Function.RELU else -math.inf
    is_done = function in (Function.LINEAR, Function.RELU)

    def kernel(out: Matrix, x: Matrix, members: Members, neurons: Floats, alpha: float) -> None:
        """Each of ``neurons`` is its bias weight, and then the others."""
        size = 1 + x.rows
        for first in range(0, members.size, _OBJECTS):
            done = 0
            while done < out.rows:
                left = out.rows - done
                rows = left if left <= _NEURONS else _NEURONS if left >= 2 * _NEURONS else left >> 1
                sums, own = row(out, done) + first, neurons + done * size
                operands = sums, out.stride, own + 1, size, x.data + first, x.stride, own, size
                across_tile(rows, TILE_VECTORS, x.rows, floor, operands)
                done += rows
        for r in range(0 if is_done else out.rows):
            for first in range(0, members.size, 2 * LANES):
                at = row(out, r) + first
                one, other = applied(load(at), alpha), applied(load(at + LANES), alpha)
                store(at, one)
                store(at + LANES, other)

    return kernel


@instruction
def transform_across(out: Matrix, x: Matrix, members: Members, recipes: Floats) -> None:
    """``recipes`` has a row for each of ``out``: its source, and then as for `transform`."""
    for column in range(out.rows):
        at = recipes + 10 * column
        values, wants_log, wants_tanh = row(x, int(at[0])), at[8] > 0, at[9] > 0
        recipe = splat(at[1]), at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9]
        for first in range(0, members.size, LANES):
            store(row(out, column) + first, transformed(load(values + first), recipe, wants_log, wants_tanh))


@inline
def _pair(lanes: Floats, lane: int) -> Vec:
    return load(lanes + lane * LANES) + load(lanes + (lane + 8) * LANES)


@inline
def _total(lanes: Floats) -> Vec:
    """Of ``LANES`` vectors, in the order in which `total` adds the lanes of one."""
    even = (_pair(lanes, 0) + _pair(lanes, 4)) + (_pair(lanes, 2) + _pair(lanes, 6))
    return even + ((_pair(lanes, 1) + _pair(lanes, 5)) + (_pair(lanes, 3) + _pair(lanes, 7)))


@inline
def _sum(x: Matrix, first: int, lanes: Matrix) -> Vec:
    for lane in range(LANES):
        sums = splat(0.0)
        for column in range(lane, x.rows, LANES):
            sums = sums + load(row(x, column) + first)
        store(row(lanes, lane), sums)
    return _total(lanes.data)


@instruction
def softmax_across(out: Matrix, x: Matrix, members: Members, lanes: Matrix) -> None:
    for first in range(0, members.size, LANES):
        peak = splat(-math.inf)
        for column in range(x.rows):
            peak = at_least(peak, load(row(x, column) + first))
        for column in range(x.rows):
            store(row(out, column) + first, exp(load(row(x, column) + first) - peak))
        whole = _sum(out, first, lanes)
        for column in range(x.rows):
            store(row(out, column) + first, load(row(out, column) + first) / whole)


@instruction
def unit_area_across(out: Matrix, x: Matrix, members: Members, lanes: Matrix) -> None:
    for first in range(0, members.size, LANES):
        factor = splat(1.0) / _sum(x, first, lanes)
        for column in range(x.rows):
            store(row(out, column) + first, load(row(x, column) + first) * factor)


@instruction
def squared_distance_across(out: Matrix, a: Matrix, b: Matrix, members: Members, lanes: Matrix) -> None:
    for first in range(0, members.size, LANES):
        for lane in range(LANES):
            sums = splat(0.0)
            for column in range(lane, a.rows, LANES):
                difference = load(row(a, column) + first) - load(row(b, column) + first)
                sums = fma(difference, difference, sums)
            store(row(lanes, lane), sums)
        store(out.data + first, _total(lanes.data))
