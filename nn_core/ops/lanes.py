"""One column would use one lane in sixteen. Where it has an axis, that axis goes across the lanes instead."""

from nn_core.ops.node import Node
from nn_core.ops.sizes import Dim, whole_vectors
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot, View

_SHORTEST = 4


def goes_across(node: Node) -> bool:
    last = (0, *node.axes)[-1]
    return node.width == 1 and (not isinstance(last, int) or last >= _SHORTEST)


def lines(stage: Stage, *shape: Dim) -> View:
    """Room whose last axis is padded to whole vectors."""
    return stage.array(*shape[:-1], whole_vectors(shape[-1])).cut(-1, 0, shape[-1])


def as_lines(stage: Stage, x: Node) -> View:
    """A column with its last axis contiguous or repeating."""
    found: View = stage.once(
        (x, as_lines), lambda: _contiguous(stage, stage.view(x).picked(range(1 + len(x.axes))))
    )
    return found


def _contiguous(stage: Stage, view: View) -> View:
    if view.strides[-1] in (0, 1):
        return view
    once = view.without_repeats(range(len(view.shape)))
    copy = lines(stage, *once.shape)
    stage.copy(copy, once)
    return copy.broadcast(view.shape)


def each_value(stage: Stage, node: Node, kernel: str, *rest: object) -> Slot | View:
    """Call a kernel that takes the result, the node's operands as views, and some more arguments."""
    if not goes_across(node):
        views = [stage.view(x) for x in node.operands]
        # An operand that another view reads too could be overwritten before that has been read.
        alone = (v.as_slot() for v in views if sum(other.base is v.base for other in views) == 1)
        shape = node.width, stage.rows(node)
        out = stage.slot(node, over=next((x for x in alone if x and (x.width, x.rows) == shape), None))
        stage.call(kernel, out, *views, *rest)
        return out
    result = lines(stage, *stage.rows(node))
    stage.call(kernel, result, *(as_lines(stage, x) for x in node.operands), *rest)
    return result.elements()
