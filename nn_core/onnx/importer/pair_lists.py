"""Pair features that are computed for a list of pairs, such as a triangle, and then put into their grid.

A list hides which particles a pair has. On the grid, the rewrites can leave out padding and mirror images.
"""

import numpy as np

from nn_core import ops
from nn_core.onnx.importer.tensor import made
from nn_core.ops import Node
from nn_core.ops.sizes import Dim
from nn_core.rewrites.rules import ROWWISE, with_sources
from nn_core.rewrites.simplify import unspread


def _is_same(a: Node, b: Node) -> bool:
    if isinstance(a, ops.Constant) and isinstance(b, ops.Constant):
        return np.array_equal(a.values, b.values)
    return a is b


def _is_most_of_the_grid(places: Node, size: Dim) -> bool:
    """A list that the inputs give, such as a graph's edges, may be far smaller."""
    if isinstance(places, ops.Constant):
        return isinstance(size, int) and 3 * places.values.size >= size * size
    return not any(isinstance(node, ops.Input) for node in ops.ordered([places]))


def on_grid(listed: Node, first: Node, second: Node, size: Dim) -> Node | None:
    """The grid whose entry at ``first[p], second[p]`` is row p of ``listed``, if they alone determine it."""
    if listed.axes != first.axes or not all(_is_most_of_the_grid(x, size) for x in (first, second)):
        return None
    nodes = ops.ordered([listed], lambda node: node.sources if isinstance(node, ROWWISE) else ())
    grid, found = (size, size), dict[Node, Node]()
    # Whichever list is read first runs down the grid, so that writing a mirror image computes nothing new.
    sides: list[Node] = []
    for node in nodes:
        if isinstance(node, ROWWISE):
            found[node] = made(with_sources(node, found.__getitem__))
        elif not unspread(node).axes:
            found[node] = made(ops.Spread(unspread(node), grid, (None, None)))
        elif isinstance(node, ops.Gather) and node.x.axes == (size,) and node.fill is None:
            sides = sides or ([second, first] if _is_same(node.index, second) else [first, second])
            along = [_is_same(node.index, side) for side in sides]
            if not any(along):
                return None
            found[node] = made(ops.Spread(node.x, grid, (0, None) if along[0] else (None, 0)))
        else:
            return None
    is_mirrored = bool(sides) and sides[0] is not first
    return made(ops.Spread(found[listed], grid, (1, 0) if is_mirrored else (0, 1)))
