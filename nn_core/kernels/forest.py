"""Trees of any shape, several at a time and without branches.

One object is walked from node to node. A node is one word: its cut as an integer that sorts as the float
does, the distance to its left child, and its column. A leaf holds its value instead, has distance 0, and
reads a column that never passes a cut.

Many objects are swept: each feature becomes a byte, its rank among the cuts, and every node is tried on all
the objects at once. A tree that is too large for that is swept at its top, and walked from there.

Both reach the same leaves and add them in the same order. `nn_core.ops.forest_tables` makes the tables.
"""

import math
from functools import reduce

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from nn_core.encoding import LANES, TREE_GROUP, TREE_TILE, GroupWord
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import as_ints, load, store
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import F32, I32, I64, Code, Floats, Ints, Value, primitive

_I8 = ir.IntType(8)
_BYTES = ir.VectorType(_I8, TREE_TILE)
_GROUP_WORDS = len(GroupWord) + TREE_GROUP
_DEPTH, _STEPS, _DEPTH_BELOW, _SWEEP = map(int, GroupWord)
_TREES = range(TREE_GROUP)


def _read(code: Code, pointer: Value, index: Value | int, kind: ir.Type | None = None) -> Value:
    """An item of an array; or, from floats, a value of another `kind` that starts there."""
    place = code.moved(pointer, I64(index) if isinstance(index, int) else index)
    if kind is None:
        return code.builder.load(code.address(place))
    address = code.address(place, LANES if kind == _BYTES else 1)
    return code.builder.load(code.builder.bitcast(address, kind.as_pointer()), align=4)


def _byte_address(code: Code, vector: Value, lane: Value) -> Value:
    return code.builder.gep(code.builder.bitcast(code.address(vector, LANES), _I8.as_pointer()), [lane])


@primitive(int)
def _bits(code: Code, x: Value) -> Value:
    return code.builder.sext(code.builder.bitcast(x, I32), I64)


@inline
def _set_keys(keys: Ints, x: Floats, columns: Ints) -> None:
    """A key, unsigned, is above a node exactly if the value is not below the node's cut.

    `columns` holds their number, and then each one's feature and the key that stands for NaN.
    """
    for column in range(columns[0]):
        value = x[columns[1 + 2 * column]]
        bits = _bits(value + np.float32(0))  # -0 becomes +0.
        key = ((bits ^ (bits >> 31 | 1 << 31)) << 32) | 0xFFFFFFFF
        keys[column] = columns[2 + 2 * column] if math.isnan(value) else key
    keys[columns[0]] = 0


def _descend(code: Code, nodes: Value, starts: list[Value], depth: Value, keys: list[Value]) -> list[Value]:
    """What the leaves hold that are reached from these nodes, each with the keys of its object."""
    b = code.builder
    places = [cgutils.alloca_once_value(b, start) for start in starts]
    with cgutils.for_range(b, depth) as level:
        moved = I64(0)
        for place, own in zip(places, keys, strict=True):
            node = _read(code, nodes, b.load(place))
            right = b.icmp_unsigned("<", node, _read(code, own, b.and_(node, I64(0xFFFF))))
            distance = b.and_(b.lshr(node, I64(16)), I64(0xFFFF))
            b.store(b.add(b.add(b.load(place), distance), b.zext(right, I64)), place)
            moved = b.or_(moved, distance)
        with b.if_then(b.icmp_unsigned("==", moved, I64(0))):
            level.do_break()
    return [b.trunc(b.lshr(_read(code, nodes, b.load(place)), I64(32)), I32) for place in places]


def _from_roots(code: Code, nodes: Value, group: Value, keys: Value) -> list[Value]:
    roots = [_read(code, group, len(GroupWord) + tree) for tree in _TREES]
    return _descend(code, nodes, roots, _read(code, group, _DEPTH), [keys] * TREE_GROUP)


def _total(code: Code, leaves: list[Value]) -> Value:
    """Adding up by groups keeps the rounding error of a large forest small."""
    return reduce(code.builder.fadd, [code.builder.bitcast(leaf, F32) for leaf in leaves])


@primitive(float)
def _walk(code: Code, nodes: Value, group: Value, keys: Value) -> Value:
    return _total(code, _from_roots(code, nodes, group, keys))


@primitive(type(None))
def _find_leaves(code: Code, found: Value, nodes: Value, group: Value, keys: Value) -> None:
    for tree, leaf in enumerate(_from_roots(code, nodes, group, keys)):
        code.builder.store(code.builder.zext(leaf, I64), code.address(code.moved(found, I64(tree))))


@primitive(int)
def _count_up_to(code: Code, cuts: Value, x: Value) -> Value:
    """How many of a vector of cuts are at most x."""
    b, mask = code.builder, ir.IntType(LANES)
    passed = b.bitcast(b.fcmp_ordered("<=", cuts, code.splat(x)), mask)
    return b.ctpop(b.zext(passed, I64))


@primitive(type(None))
def _set_byte(code: Code, vector: Value, lane: Value, value: Value) -> None:
    code.builder.store(code.builder.trunc(value, _I8), _byte_address(code, vector, lane))


@inline
def _set_ranks(ranks: Floats, x: Matrix, columns: Ints, cuts: Floats) -> None:
    """A vector of signed bytes for each column. Its cuts are 16 vectors, after one of the last of each."""
    for column in range(columns[0]):
        feature, nan_rank = columns[1 + 2 * column], columns[2 + 2 * column]
        own = cuts + column * LANES * (1 + LANES)
        for r in range(x.rows):
            value = row(x, r)[feature]
            before = LANES * _count_up_to(load(own), value)
            rank = before + _count_up_to(load(own + (LANES + before)), value)
            _set_byte(ranks + column * LANES, r, (nan_rank if math.isnan(value) else rank) - 128)


@primitive(type(None))
def _sweep(code: Code, states: Value, steps: Value, count: Value, ranks: Value) -> None:
    """An object's state in a tree is the number of the last step at which it went right, or 0.

    A step of a tree is three words: where its ranks lie, its cut, and the state of the objects that reach
    it. The last two are bytes, repeated, since a word is spread over a vector by the load itself.
    """
    b = code.builder
    held = [cgutils.alloca_once_value(b, _BYTES(None)) for _ in _TREES]
    number = cgutils.alloca_once_value(b, _BYTES(None))
    with cgutils.for_range(b, count) as loop:
        step = code.moved(steps, b.mul(loop.index, I64(3 * TREE_GROUP)))
        b.store(b.add(b.load(number), _BYTES([1] * TREE_TILE)), number)
        for tree, state in enumerate(held):
            place, *repeated = (_read(code, step, 3 * tree + word, I32) for word in range(3))
            cut, reaching = (b.bitcast(code.splat(word), _BYTES) for word in repeated)
            passes = b.icmp_signed(">", _read(code, ranks, b.zext(place, I64), _BYTES), cut)
            right = b.and_(passes, b.icmp_signed("==", b.load(state), reaching))
            b.store(b.select(right, b.load(number), b.load(state)), state)
    for tree, state in enumerate(held):
        address = code.address(code.moved(states, I64(tree * LANES)), LANES)
        b.store(b.load(state), b.bitcast(address, _BYTES.as_pointer()), align=4)


def _ends(code: Code, ends: Value, count: Value, states: Value, lane: Value) -> list[Value]:
    """For each tree, what its table of `count` states holds for an object."""
    b, found = code.builder, []
    for tree in _TREES:
        state = b.load(_byte_address(code, code.moved(states, I64(tree * LANES)), lane))
        found.append(_read(code, code.moved(ends, b.mul(count, I64(tree))), b.zext(state, I64), I32))
    return found


@primitive(float)
def _swept_leaves(code: Code, ends: Value, count: Value, states: Value, lane: Value) -> Value:
    return _total(code, _ends(code, ends, count, states, lane))


@primitive(type(None))
def _walk_on(
    code: Code, ends: Value, count: Value, states: Value, nodes: Value, depth: Value, one: Value, other: Value
) -> None:
    """Add the leaves of two objects, each given as its lane, its keys and its sum. They may be the same.

    Each node waits for the one before it, and one object's trees are too few to fill that time.
    """
    b = code.builder
    lanes, keys, sums = zip(*(cgutils.unpack_tuple(b, each, 3) for each in (one, other)), strict=True)
    starts = [b.zext(end, I64) for lane in lanes for end in _ends(code, ends, count, states, lane)]
    leaves = _descend(code, nodes, starts, depth, [own for own in keys for _ in _TREES])
    found = _total(code, leaves[:TREE_GROUP]), _total(code, leaves[TREE_GROUP:])
    totals = [b.fadd(_read(code, place, 0), more) for place, more in zip(sums, found, strict=True)]
    for place, total in zip(sums, totals, strict=True):
        b.store(total, code.address(place))


@inline
def _tile(matrix: Matrix, first: int) -> Matrix:
    return Matrix(row(matrix, first), min(TREE_TILE, matrix.rows - first), matrix.width, matrix.stride)


@inline
def _start(out: Floats, width: int, x: Floats, checked: int, base: float) -> None:
    """NaN in one of the first `checked` features spoils the sum."""
    for column in range(checked):
        base = x[column] if math.isnan(x[column]) else base
    for column in range(0, width, LANES):
        store(out + column, base)


@instruction
def forest(
    out: Matrix, x: Matrix, keys: Matrix, checked: int, base: float,
    columns: Ints, nodes: Ints, groups: Ints, count: int,
    ranks: Matrix, states: Matrix, least_swept: int, all_swept: int,
    byte_columns: Ints, cuts: Floats, sweeps: Floats,
) -> None:  # fmt: skip
    """`all_swept` says that a sweep leaves nothing to walk. A tile's ranks lie in the rows of its objects."""
    swept = x.rows >= least_swept
    for r in range(x.rows):
        _start(row(out, r), 1, row(x, r), checked, base)
        if not (swept and all_swept):
            _set_keys(as_ints(row(keys, r)), row(x, r), columns)
    if not swept:
        for index in range(count):
            for r in range(x.rows):
                row(out, r)[0] += _walk(nodes, groups + index * _GROUP_WORDS, as_ints(row(keys, r)))
        return
    for first in range(0, x.rows, TREE_TILE):
        _set_ranks(row(ranks, first), _tile(x, first), byte_columns, cuts)
    for index in range(count):
        group = groups + index * _GROUP_WORDS
        steps, depth, table = group[_STEPS], group[_DEPTH_BELOW], sweeps + group[_SWEEP]
        ends = table + 3 * TREE_GROUP * steps
        for first in range(0, x.rows, TREE_TILE):
            _sweep(states.data, table, steps, row(ranks, first))
            sums = _tile(out, first)
            if depth:
                for r in range(0, sums.rows, 2):
                    second = min(r + 1, sums.rows - 1)
                    one = r, as_ints(row(keys, first + r)), row(sums, r)
                    other = second, as_ints(row(keys, first + second)), row(sums, second)
                    _walk_on(ends, steps + 1, states.data, nodes, depth, one, other)
            else:
                for r in range(sums.rows):
                    row(sums, r)[0] += _swept_leaves(ends, steps + 1, states.data, r)


@instruction
def forest_of_rows(
    out: Matrix, x: Matrix, keys: Matrix, checked: int, base: float,
    columns: Ints, nodes: Ints, groups: Ints, count: int, places: Matrix, leaves: Floats,
) -> None:  # fmt: skip
    """Each leaf holds the place of a row of values in `leaves`."""
    found = as_ints(places.data)
    for r in range(x.rows):
        _start(row(out, r), out.width, row(x, r), checked, base)
        _set_keys(as_ints(row(keys, r)), row(x, r), columns)
    for index in range(count):
        for r in range(x.rows):
            _find_leaves(found, nodes, groups + index * _GROUP_WORDS, as_ints(row(keys, r)))
            for column in range(0, out.width, LANES):
                total = load(leaves + (found[0] + column))
                for tree in range(1, TREE_GROUP):
                    total = total + load(leaves + (found[tree] + column))
                store(row(out, r) + column, load(row(out, r) + column) + total)
