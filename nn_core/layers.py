"""Common stacks of layers, with weights that are still to be trained."""

from collections.abc import Iterable

import numpy as np

from nn_core import ops


def hidden(x: ops.Node, widths: Iterable[int]) -> ops.Node:
    """Dense layers with ReLU."""
    for width in widths:
        x = ops.Dense.blank(x, width, ops.RELU)
    return x


def lstm(
    x: ops.Node, size: int, activation: ops.Activation = ops.TANH, gate: ops.Activation = ops.SIGMOID
) -> ops.Node:
    weights, recurrent = np.zeros((x.width, 4 * size)), np.zeros((size, 4 * size))
    return ops.Recurrent(x, "lstm", weights, recurrent, np.zeros(4 * size), activation, gate)


def normalised(x: ops.Node) -> ops.Node:
    return ops.LayerNorm(x, np.ones(x.width, np.float32), np.zeros(x.width, np.float32))


def transformer_block(x: ops.Node, heads: int, bias: ops.Node | None = None) -> ops.Node:
    """Self-attention and a feed-forward layer, each a residual branch that starts with a layer norm."""
    projected = ops.Dense.blank(normalised(x), 3 * x.width)
    attended = ops.PairAttention(projected, heads, bias) if bias else ops.Attention(projected, heads)
    x = ops.Arithmetic("add", x, ops.Dense.blank(attended, x.width))
    return ops.Arithmetic("add", x, ops.Dense.blank(hidden(normalised(x), [2 * x.width]), x.width))


def affine(x: ops.Node, scale: float = 1.0, offset: float = 0.0) -> ops.Node:
    """``(x + offset) * scale`` in every column."""
    return ops.Transform(
        x, tuple(ops.Column(column, offset=offset, scale=scale) for column in range(x.width))
    )
