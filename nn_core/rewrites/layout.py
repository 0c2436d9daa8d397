"""Removes moves that the layout of an import left: between rows and columns, and among columns."""

import math
from dataclasses import replace

from nn_core import ops
from nn_core.ops import Node
from nn_core.ops.sizes import Dim
from nn_core.rewrites.rules import Readers, with_sources
from nn_core.rewrites.simplify import simplified


def _as_rows(x: Node) -> Node:
    return simplified(ops.Rearrange(x, (x.width,), (0,), 1))


def list_as_rows(node: Node, readers: Readers) -> Node | None:
    """What ends up along an axis is computed along it, so that all who read a mask read the same node."""
    if not (isinstance(node, ops.Rearrange) and node.axes == (node.x.width,) and not node.x.axes):
        return None

    def along(source: Node) -> Node:
        return _as_rows(source) if source.width > 1 else simplified(ops.Spread(source, node.axes, (None,)))

    match x := node.x:
        case ops.Arithmetic() | ops.Where() | ops.Activate():
            return with_sources(x, along)
        case ops.Concat():
            return simplified(ops.Join(tuple(map(_as_rows, x.parts)), 0))
        case ops.Softmax():
            return ops.SoftmaxAlong(along(x.x), 0)
        case ops.Rearrange(x=ops.Node(width=1) as rows) if rows.axes == node.axes:
            return rows
    return None


def layer_on_own_columns(node: Node, readers: Readers) -> Node | None:
    """A layer takes its inputs in any order, so they need not be shuffled first."""
    if not (isinstance(node, ops.Dense) and isinstance(x := node.x, ops.Select)):
        return None
    if sorted(x.columns) != list(range(x.x.width)):
        return None
    return replace(node, x=x.x, weights=node.weights[sorted(range(x.width), key=x.columns.__getitem__)])


def _keeps_order(node: Node) -> bool:
    return isinstance(node, ops.Reshape) or (
        isinstance(node, ops.Rearrange) and node.order == tuple(range(len(node.order)))
    )


def _ungrouped(x: Node) -> Node:
    return _ungrouped(x.sources[0]) if _keeps_order(x) else x


def regrouped(x: Node, axes: tuple[Dim, ...], width: int) -> Node:
    """The same values in the same order, cut into other rows."""
    x = _ungrouped(x)
    common, rank = math.gcd(x.width, width), len(x.axes) + 1
    if common < x.width:
        x = ops.Rearrange(x, (x.width // common, common), tuple(range(rank + 1)), rank)
    if common == width:
        return simplified(ops.Reshape(x, axes))
    x = simplified(ops.Reshape(x, (*axes, width // common)))
    return ops.Rearrange(x, (common,), tuple(range(len(axes) + 2)), len(axes))


def one_regrouping(node: Node, readers: Readers) -> Node | None:
    """Rows that were cut up only to be joined again."""
    if not (isinstance(node, ops.Rearrange) and _keeps_order(node)):
        return None
    whole = _ungrouped(node).width
    return (
        regrouped(node, node.axes, node.width) if whole > node.x.width and node.width % whole == 0 else None
    )
