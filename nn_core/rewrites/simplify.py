"""Simplifications that change no bit, and that are made whenever a node is built."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from nn_core import ops
from nn_core.ops import Node
from nn_core.ops.axes import OnAxes
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array
from nn_core.ops.sizes import product, sizes_among

MAX_FOLDED = 1 << 24  # Values.
# These functions are exactly rounded, so NumPy gives the kernels' bits on every host.
_EXACT = ("linear", "relu", "abs", "sign", "sqrt", "floor", "ceil", "round", "integer")
_MOVES = ops.Select, ops.Concat, ops.Reshape, ops.Rearrange, ops.Slice, ops.Join, ops.Range, ops.Where


def simplified(node: Node) -> Node:
    """The node, or a simpler one with the same value. Its sources are simplified already."""
    found = _shortened(node)
    return _folded(node) if found is node else simplified(found)


def unspread(node: Node) -> Node:
    return node.x if isinstance(node, ops.Spread) else node


def row_of(node: Node) -> Array | None:
    """The one row that a constant has everywhere."""
    constant = unspread(node)
    if not isinstance(constant, ops.Constant):
        return None
    rows = constant.values.reshape(-1, constant.width)
    return rows[0].astype(np.float64) if (rows == rows[0]).all() else None


def number_of(node: Node) -> float | None:
    """The one value that a constant has everywhere."""
    row = row_of(node)
    return float(row[0]) if row is not None and (row == row[0]).all() else None


def filled(values: ArrayLike, like: Node) -> Node:
    """One row, or one number, with the axes of a node."""
    row = ops.Constant(np.atleast_1d(np.asarray(values, np.float64)))
    return simplified(ops.Spread(row, like.axes, (None,) * len(like.axes)))


def _shortened(node: Node) -> Node:
    match node:
        case ops.Spread(x=x, origins=origins) if origins == tuple(range(len(x.axes))):
            return x
        case ops.Spread(x=ops.Spread() as inner):
            origins = tuple(None if axis is None else inner.origins[axis] for axis in node.origins)
            return ops.Spread(inner.x, node.shape, origins)
        case ops.Reshape(x=x, shape=shape) if shape == x.axes:
            return x
        case ops.Reshape(x=ops.Reshape(x=x)):
            return replace(node, x=x)
        case ops.Reshape(x=x) if (row := row_of(x)) is not None:
            return filled(row, node)
        case ops.Reshape(x=ops.Range() as counting):
            return replace(counting, shape=node.shape)
        case ops.Slice(x=x, start=0, step=1) if node.axes == x.axes:
            return x
        case ops.Slice(x=ops.Range(shape=(_,)) as counting):
            return ops.Range(
                node.axes, counting.start + node.start * counting.step, counting.step * node.step
            )
        case ops.Select():
            return _selected(node)
        case ops.Concat(parts=(part,)) | ops.Join(parts=(part,)):
            return part
        case ops.Join(parts=parts) if (row := row_of(parts[0])) is not None:
            return filled(row, node) if all(np.all(row_of(part) == row) for part in parts) else node
        case ops.Attend(bias=ops.Node() as bias) if number_of(bias) == 0:
            return replace(node, bias=None)
        case ops.Activate(x=x, activation=ops.LINEAR):
            return x
        case ops.Arithmetic():
            return _without_neutral(node)
        case ops.Where(condition=condition, a=a, b=b) if (truth := number_of(condition)) is not None:
            return chosen if (chosen := a if truth else b).width == node.width else node
    return node


def _selected(node: ops.Select) -> Node:
    x, columns = node.x, node.columns
    if columns == tuple(range(x.width)):
        return x
    if isinstance(x, ops.Select):
        return ops.Select(x.x, tuple(x.columns[column] for column in columns))
    if isinstance(x, ops.Spread):
        return replace(x, x=simplified(ops.Select(x.x, columns)))
    first = 0
    for part in x.parts if isinstance(x, ops.Concat) else ():
        if first <= min(columns) and max(columns) < first + part.width:
            return ops.Select(part, tuple(column - first for column in columns))
        first += part.width
    return node


def _without_neutral(node: ops.Arithmetic) -> Node:
    neutral = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}.get(node.operator)
    orders = [(node.a, node.b), (node.b, node.a)][: 2 if node.operator in ("add", "multiply") else 1]
    for x, other in orders if neutral is not None else ():
        if x.width == node.width and number_of(other) == neutral:
            return x
    return node


def _folded(node: Node) -> Node:
    """An exact operation on constants, as a constant."""
    exact = (
        isinstance(node, (*_MOVES, ops.Arithmetic, ops.Gather))
        or (isinstance(node, ops.Activate) and node.activation.function in _EXACT)
        or (isinstance(node, ops.Spread) and None not in node.origins)
    )
    if not exact or not all(isinstance(unspread(source), ops.Constant) for source in node.sources):
        return node
    rows = [row_of(source) for source in node.sources]
    if (
        node.axes
        and not isinstance(node, OnAxes | ops.Join | ops.Range)
        and all(row is not None for row in rows)
    ):
        return filled(_values(node, [row[None] for row in rows if row is not None])[0], node)
    size = product(node.axes) * node.width
    free = sizes_among([*node.arguments().values(), *(source.axes for source in node.sources)])
    if free or not isinstance(size, int) or size > MAX_FOLDED:
        return node
    values = _values(node, [_one_object().value(source) for source in node.sources])
    return ops.Constant(values.reshape(_one_object().shape(node)[1:]))


def _one_object() -> Evaluation:
    return Evaluation({ops.Input("any", (ops.Variable("any"),)): np.zeros((1, 1))})


def _values(node: Node, operands: list[Array]) -> Array:
    with np.errstate(all="ignore"):
        return np.array(node.reference(_one_object(), operands), np.float32)
