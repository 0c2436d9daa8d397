"""Trees of any shape, walked several at a time and without branches.

A node is one word: its cut as an integer that sorts as the float does, the distance to its left child, and
its feature. A leaf holds its value instead, has distance 0, and reads a feature that never passes a cut.
"""

import math
from functools import reduce

import numpy as np
from numba.core import cgutils

from nn_core.encoding import TREE_GROUP
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import as_ints
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import F32, I32, I64, Code, Ints, Value, primitive


@primitive(int)
def _bits(code: Code, x: Value) -> Value:
    return code.builder.sext(code.builder.bitcast(x, I32), I64)


@inline
def _key(x: float) -> int:
    """A word that, unsigned, is above a node's exactly if x is not below the node's cut."""
    bits = _bits(x + np.float32(0))  # -0 becomes +0.
    return ((bits ^ (bits >> 31 | 1 << 31)) << 32) | 0xFFFFFFFF


@primitive(float)
def _walk(code: Code, nodes: Value, group: Value, keys: Value) -> Value:
    """The sum of a group's leaves. Adding up by groups keeps the rounding error of a large forest small."""
    b = code.builder

    def read(pointer: Value, index: Value) -> Value:
        return b.load(code.address(code.moved(pointer, index)))

    places = [cgutils.alloca_once_value(b, read(group, I64(1 + tree))) for tree in range(TREE_GROUP)]
    with cgutils.for_range(b, read(group, I64(0))) as level:
        moved = I64(0)
        for place in places:
            node = read(nodes, b.load(place))
            right = b.icmp_unsigned("<", node, read(keys, b.and_(node, I64(0xFFFF))))
            distance = b.and_(b.lshr(node, I64(16)), I64(0xFFFF))
            b.store(b.add(b.add(b.load(place), distance), b.zext(right, I64)), place)
            moved = b.or_(moved, distance)
        with b.if_then(b.icmp_unsigned("==", moved, I64(0))):
            level.do_break()
    leaves = [b.bitcast(b.trunc(b.lshr(read(nodes, b.load(place)), I64(32)), I32), F32) for place in places]
    return reduce(b.fadd, leaves)


@instruction
def forest(out: Matrix, x: Matrix, keys: Matrix, nodes: Ints, groups: Ints, count: int, base: float) -> None:
    for r in range(x.rows):
        row(out, r)[0] = base
        for column in range(x.width):
            value = row(x, r)[column]
            as_ints(row(keys, r))[column] = _key(value)
            if math.isnan(value):
                row(out, r)[0] = value
        as_ints(row(keys, r))[x.width] = 0
    for group in range(count):
        for r in range(x.rows):
            row(out, r)[0] += _walk(nodes, groups + group * (1 + TREE_GROUP), as_ints(row(keys, r)))
