"""Trees of any shape, walked several at a time and without branches.

A node is one word: its cut as an integer that sorts as the float does, the distance to its left child, and
its feature. A leaf holds its value instead, has distance 0, and reads a feature that never passes a cut.
"""

import math

import numpy as np

from nn_core.jit import inline, piece
from nn_core.kernels.memory import as_floats, as_ints, local_ints
from nn_core.kernels.operands import Matrix, row
from nn_core.kernels.primitive import I32, I64, Code, Ints, Value, primitive
from nn_core.ops.node import Array

_GROUP = 8


def pack(roots: Array, feature: Array, value: Array, left: Array, features: int) -> tuple[Array, Array, int]:
    """The nodes; for each group of trees, its depth and its roots; and the number of groups."""
    split = left > 0
    child = left + np.repeat(roots, np.diff(roots, append=len(left)))
    bits = (value + np.float32(0)).view(np.uint32).astype(np.int64)
    cut = np.where(bits >> 31, bits ^ 0xFFFFFFFF, bits | 1 << 31)
    nodes = np.where(split, cut << 32 | (child - np.arange(len(left))) << 16 | feature, bits << 32 | features)
    depths, level, trees = np.zeros(len(roots), np.int64), roots, np.arange(len(roots))
    while split[level].any():
        level, trees = child[level[split[level]]], trees[split[level]]
        depths[trees] += 1
        level, trees = np.concatenate([level, level + 1]), np.tile(trees, 2)
    # The last group is filled up with a tree that is one leaf of value 0.
    spare = (0, -len(roots) % _GROUP)
    groups = np.pad(roots, spare, constant_values=len(nodes)).reshape(-1, _GROUP)
    deepest = np.pad(depths, spare).reshape(-1, _GROUP).max(axis=1)
    return np.append(nodes, features), np.column_stack([deepest, groups]), len(groups)


@primitive(int)
def _bits(code: Code, x: Value) -> Value:
    return code.builder.sext(code.builder.bitcast(x, I32), I64)


@inline
def _key(x: float) -> int:
    """A word that, unsigned, is above a node's exactly if x is not below the node's cut."""
    bits = _bits(x + np.float32(0))  # -0 becomes +0.
    return ((bits ^ (bits >> 31 | 1 << 31)) << 32) | 0xFFFFFFFF


@inline
def _walk(nodes: Ints, group: Ints, keys: Ints) -> float:
    """The sum of a group's leaves. Adding up by groups keeps the rounding error of a large forest small."""
    at = local_ints()
    for tree in range(_GROUP):
        at[tree] = group[1 + tree]
    for _ in range(group[0]):
        moved = 0
        for tree in range(_GROUP):
            node = nodes[at[tree]]
            at[tree] += (node >> 16 & 0xFFFF) + (np.uint64(node) < np.uint64(keys[node & 0xFFFF]))
            moved |= node
        if not moved & 0xFFFF0000:
            break
    total = as_floats(nodes + at[0])[1]
    for tree in range(1, _GROUP):
        total += as_floats(nodes + at[tree])[1]
    return total


@piece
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
            row(out, r)[0] += _walk(nodes, groups + group * (1 + _GROUP), as_ints(row(keys, r)))
