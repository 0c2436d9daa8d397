"""Computes layers on a symmetric pair feature once for (i, j) and (j, i).

Nothing is assumed: a pair is left out only where its features equal those of its mirror image.
"""

from nn_core import ops
from nn_core.encoding import LANES
from nn_core.ops import Node
from nn_core.ops.sizes import Length, product
from nn_core.rewrites.rules import ROWWISE, Readers, with_sources
from nn_core.rewrites.simplify import filled, simplified

# With fewer multiply-adds for a pair, the comparison would cost more than it saves.
_WORTH_IT = 2000


def _is_step(node: Node) -> bool:
    return isinstance(node, ROWWISE) and len(node.sources) == 1


def _mirrored(x: Node) -> Node:
    return ops.Spread(x, x.axes, (1, 0))


def symmetric_pairs(node: Node, readers: Readers) -> Node | None:
    if len(node.axes) != 2 or node.axes[0] != node.axes[1] or not _is_step(node):
        return None
    if any(reader and _is_step(reader) for reader in readers.of(node)):
        return None  # The layers go on.
    steps = [node]
    while _is_step(features := steps[-1].sources[0]) and readers.one(features):
        steps.append(features)
    if features.width > LANES or sum(s.weights.size for s in steps if isinstance(s, ops.Dense)) < _WORTH_IT:
        return None

    every = (product(node.axes),)
    rows = ops.Spread(simplified(ops.Range(node.axes[:1])), node.axes, (0, None))
    same = ops.ReduceColumns(ops.Arithmetic("equal", features, _mirrored(features)), "min")
    copied = ops.Arithmetic("multiply", same, ops.Arithmetic("greater", rows, _mirrored(rows)))
    needed = ops.Reshape(ops.Arithmetic("equal", copied, filled(0, copied)), every)
    places = ops.Positions(needed, Length(f"pairs {readers.place(node):06}", "counted", every))
    result: Node = ops.Gather(ops.Reshape(features, every), places)
    for step in reversed(steps):
        result = with_sources(step, {step.sources[0]: result}.__getitem__)
    blank = filled([0.0] * node.width, needed)
    computed = ops.Reshape(ops.Scatter(blank, places, result), node.axes)
    return ops.Where(copied, _mirrored(computed), computed)
