"""Rough amounts of work, by which a rewrite decides whether it pays. They do not depend on the host."""

from collections.abc import Iterable

from nn_core import ops
from nn_core.encoding import LANES
from nn_core.ops import Node
from nn_core.ops.sizes import Dim, Length, lengths_in, product, value_of

_TYPICAL_LENGTH = 32


def typical(size: Dim) -> int:
    """With half of what is counted chosen. No cache: in another model, a length's name means another."""
    if isinstance(size, int):
        return size

    def guess(length: Length) -> int:
        return max(typical(length.operands[0]) // 2, 1) if length.rule == "counted" else _TYPICAL_LENGTH

    return value_of(size, {length: guess(length) for length in lengths_in([size])})


def rows_of(node: Node) -> int:
    return typical(product(node.axes))


def work(roots: Iterable[Node]) -> int:
    """In multiply-adds. A pass over a value is counted as a few."""

    def each_row(node: Node) -> int:
        if isinstance(node, ops.Spread | ops.Reshape | ops.Slice | ops.Constant):
            return 0
        return max(node.width, LANES) * (node.x.width if isinstance(node, ops.Dense) else 4)

    return sum(rows_of(node) * each_row(node) for node in ops.ordered(roots))
