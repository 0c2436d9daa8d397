"""Folds what is linear into the layers beside it, and moves layers to where there are fewer rows."""

from dataclasses import replace
from functools import reduce

import numpy as np

from nn_core import ops
from nn_core.ops import Node
from nn_core.ops.node import Array
from nn_core.rewrites.cost import rows_of
from nn_core.rewrites.rules import Readers, with_sources
from nn_core.rewrites.simplify import row_of, simplified

# An offset is folded into a later layer only while its terms stay this small: they cancel against the sum.
_LARGEST_TERM = 100.0
# Moving fewer columns of a layer saves less than the extra sum costs.
_WORTH_MOVING = 8


def _product(a: Array, b: Array) -> Array:
    """``a @ b`` with one order of summation. A library's would differ from one host to the next."""
    total = np.zeros((*a.shape[:-1], b.shape[1]))
    for column, row in zip(a.astype(np.float64).T, b, strict=True):
        total += np.multiply.outer(column, row)
    return total


def _fits(*arrays: Array) -> bool:
    return all((np.abs(array) < 1e30).all() for array in arrays)


def _linear_step(node: Node) -> tuple[Node, Array, Array] | None:
    """A node as ``x * scale + offset``, with a scale and an offset for each column."""
    if not isinstance(node, ops.Arithmetic):
        return None
    one, zero = np.ones(node.width), np.zeros(node.width)
    for x, other, first in ((node.a, node.b, True), (node.b, node.a, False)):
        if x.width == node.width and (row := row_of(other)) is not None:
            with np.errstate(all="ignore"):
                steps = {"add": (one, zero + row), "multiply": (one * row, zero)}
                steps["subtract"] = (one, zero - row) if first else (-one, zero + row)
                steps |= {"divide": (one / row, zero)} if first else {}
            if node.operator in steps and _fits(*steps[node.operator]):
                return x, *steps[node.operator]
    return None


def into_layer_before(node: Node, readers: Readers) -> Node | None:
    """A scaling, such as a batch normalisation or a bias, or an activation."""
    step = _linear_step(node)
    x = step[0] if step else node.x if isinstance(node, ops.Activate) else None
    if x is None or not readers.one(x):
        return None
    if isinstance(x, ops.Dense) and x.activation == ops.LINEAR:
        if isinstance(node, ops.Activate):
            return replace(x, activation=node.activation)
        assert step is not None
        weights, bias = x.weights * step[1], x.bias * step[1] + step[2]
        return replace(x, weights=weights, bias=bias) if _fits(weights, bias) else None
    if isinstance(x, ops.RMSNorm) and isinstance(node, ops.Activate) and node.activation == ops.RELU:
        return replace(x, rectified=True)
    if step and (isinstance(x, ops.LayerNorm) or (isinstance(x, ops.RMSNorm) and not x.rectified)):
        gain, bias = x.gain * step[1], x.bias * step[1] + step[2]
        return replace(x, gain=gain, bias=bias) if _fits(gain, bias) else None
    return None


def into_layer_after(node: Node, readers: Readers) -> Node | None:
    """A scaling of a layer's input, or of some of the parts that it is joined from."""
    if not isinstance(node, ops.Dense | ops.RecurrentAlong):
        return None
    parts = list(node.x.parts if isinstance(node.x, ops.Concat) and readers.one(node.x) else [node.x])
    weights, bias, first, changed = node.weights.astype(np.float64), node.bias, 0, False
    for number, part in enumerate(parts):
        own, first = weights[first : first + part.width], first + part.width
        if step := _linear_step(part):
            x, scale, offset = step
            if np.abs(offset[:, None] * own).max() <= _LARGEST_TERM and _fits(own * scale[:, None]):
                bias, parts[number], changed = bias + _product(offset, own), x, True
                own *= scale[:, None]
    return (
        replace(node, x=simplified(ops.Concat(tuple(parts))), weights=weights, bias=bias) if changed else None
    )


def centred_layer(node: Node, readers: Readers) -> Node | None:
    """A layer can take away its own mean for the normalisation after it, and without the loss of digits."""
    if not (isinstance(node, ops.LayerNorm) and isinstance(x := node.x, ops.Dense)):
        return None
    if x.activation != ops.LINEAR or not readers.one(x):
        return None
    share = np.full((x.width, 1), 1 / x.width)
    layer = replace(x, weights=x.weights - _product(x.weights, share), bias=x.bias - _product(x.bias, share))
    return ops.RMSNorm(layer, node.gain, node.bias, node.epsilon)


def two_layers_as_one(node: Node, readers: Readers) -> Node | None:
    """Where nothing lies between them, and the one is smaller."""
    if not (
        isinstance(node, ops.Dense) and isinstance(x := node.x, ops.Dense) and x.activation == ops.LINEAR
    ):
        return None
    if not readers.one(x) or x.x.width * node.width > x.weights.size + node.weights.size:
        return None
    weights, bias = _product(x.weights, node.weights), _product(x.bias, node.weights) + node.bias
    return replace(node, x=x.x, weights=weights, bias=bias) if _fits(weights, bias) else None


def chosen_neurons(node: Node, readers: Readers) -> Node | None:
    """A layer that is only read in parts, such as queries, keys and values, as a layer for each."""
    if not (isinstance(node, ops.Select) and isinstance(layer := node.x, ops.Dense)):
        return None
    widths = [reader.width if isinstance(reader, ops.Select) else np.inf for reader in readers.of(layer)]
    if sum(widths) > layer.width or (len(widths) > 1 and min(widths) < _WORTH_MOVING):
        return None
    return replace(layer, weights=layer.weights[:, node.columns], bias=layer.bias[list(node.columns)])


def _shares(node: Node, weights: Array) -> list[tuple[Node, Array]]:
    """``node @ weights`` as a sum of such products, taking apart what is joined, added or subtracted."""
    if isinstance(node, ops.Concat):
        blocks = np.split(weights, np.cumsum([part.width for part in node.parts])[:-1])
        return [
            share for part, block in zip(node.parts, blocks, strict=True) for share in _shares(part, block)
        ]
    if (
        isinstance(node, ops.Arithmetic)
        and node.operator in ("add", "subtract")
        and all(source.width == node.width and _is_copied(source) for source in node.sources)
    ):
        return [(node.a, weights), (node.b, weights if node.operator == "add" else -weights)]
    return [(node, weights)]


def _is_copied(node: Node) -> bool:
    """Whether its rows are copies of fewer. One free length is taken to be no less than another."""
    if isinstance(node, ops.Reshape):
        return _is_copied(node.x)
    if isinstance(node, ops.Gather) and node.fill is None and node.index.width == 1:
        return rows_of(node) >= rows_of(node.x) and node.axes != node.x.axes
    return isinstance(node, ops.Spread) and rows_of(node) > rows_of(node.x)


def _before_copying(node: Node, weights: Array, bias: Array) -> Node:
    if not _is_copied(node):
        return ops.Dense(node, weights, bias)
    source = node.sources[0]
    layer = _before_copying(source, weights, bias)
    return with_sources(node, lambda other: layer if other is source else other)


def layer_before_gather(node: Node, readers: Readers) -> Node | None:
    """A layer over gathered or repeated rows runs on each row once, as in an edge convolution's first."""
    if not isinstance(node, ops.Dense):
        return None
    moved: dict[Node, Array] = {}
    rest: list[tuple[Node, Array]] = []
    for part, weights in _shares(node.x, node.weights.astype(np.float64)):
        if _is_copied(part):
            moved[part] = moved.get(part, 0) + weights
        else:
            rest.append((part, weights))
    if sum(part.width for part in moved) < _WORTH_MOVING:
        return None
    if rest:
        moved[simplified(ops.Concat(tuple(part for part, _ in rest)))] = np.vstack([w for _, w in rest])
    biases = [node.bias, *[np.zeros(node.width)] * (len(moved) - 1)]
    terms = (_before_copying(part, w, bias) for (part, w), bias in zip(moved.items(), biases, strict=True))
    return simplified(ops.Activate(reduce(lambda a, b: ops.Arithmetic("add", a, b), terms), node.activation))
