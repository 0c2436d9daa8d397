"""Pair features that are computed for a list of pairs, such as a triangle, and then put into their grid.

A list hides which particles a pair has. On the grid, the rewrites can leave out padding and mirror images.
"""

import numpy as np

from nn_core import ops
from nn_core.onnx.importer.tensor import made
from nn_core.ops import Node
from nn_core.ops.sizes import Dim
from nn_core.rewrites.patterns import operands
from nn_core.rewrites.rules import ROWWISE, with_sources
from nn_core.rewrites.simplify import number_of, unspread


def _is_same(a: Node, b: Node) -> bool:
    if isinstance(a, ops.Constant) and isinstance(b, ops.Constant):
        return np.array_equal(a.values, b.values)
    return a is b


def _is_most_of_the_grid(places: Node, size: Dim) -> bool:
    """A list that the inputs give, such as a graph's edges, may be far smaller."""
    if isinstance(places, ops.Constant):
        return isinstance(size, int) and 3 * places.values.size >= size * size
    return not any(isinstance(node, ops.Input) for node in ops.ordered([places]))


def bare(node: Node) -> Node:
    """An integer, without its repetitions and its rounding."""
    node = unspread(node)
    return bare(node.x) if isinstance(node, ops.Activate) and node.activation.function == "integer" else node


def multiplied_by(node: Node, size: Dim) -> Node | None:
    """The integer that this one is ``size`` times."""
    for number, stride in (map(bare, pair) for pair in operands(bare(node), "multiply")):
        if (stride.start if isinstance(stride, ops.Range) and not stride.axes else number_of(stride)) == size:
            return number
    return None


def _gathered_at(node: ops.Gather, down: Node, across: Node, size: Dim) -> Node | None:
    """The grid that a gather reads, if it takes the row ``down``, or the entry at both."""
    if node.x.axes == (size,) and _is_same(node.index, down):
        return ops.Spread(node.x, (size, size), (0, None))
    for start, rest in operands(bare(node.index), "add") if node.x.axes == (size * size,) else ():
        if multiplied_by(start, size) is bare(down) and bare(rest) is bare(across):
            return ops.Reshape(node.x, (size, size))
    return None


def _mirrored(grid: Node) -> Node:
    return made(ops.Spread(made(grid), grid.axes, (1, 0)))


def on_grid(listed: Node, first: Node, second: Node, size: Dim) -> Node | None:
    """The grid whose entry at ``first[p], second[p]`` is row p of ``listed``, if they alone determine it."""
    if listed.axes != first.axes or not all(_is_most_of_the_grid(x, size) for x in (first, second)):
        return None
    nodes = ops.ordered([listed], lambda node: node.sources if isinstance(node, ROWWISE) else ())
    gathers = [node for node in nodes if isinstance(node, ops.Gather) and node.fill is None]
    # Whichever list is read first runs down the grid, so that writing a mirror image computes nothing new.
    is_mirrored = bool(gathers) and not _gathered_at(gathers[0], first, second, size)
    down, across = (second, first) if is_mirrored else (first, second)
    found: dict[Node, Node] = {}
    for gather in gathers:
        if grid := _gathered_at(gather, down, across, size):
            found[gather] = made(grid)
        elif grid := _gathered_at(gather, across, down, size):
            found[gather] = _mirrored(grid)
    for node in nodes:
        if isinstance(node, ROWWISE):
            found[node] = made(with_sources(node, found.__getitem__))
        elif not unspread(node).axes:
            found[node] = made(ops.Spread(unspread(node), (size, size), (None, None)))
        elif node not in found:
            return None
    return _mirrored(found[listed]) if is_mirrored else found[listed]
