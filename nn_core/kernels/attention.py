"""Self-attention, one object at a time."""

import math

from nn_core.encoding import LANES, PANEL
from nn_core.freestanding import inline
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import copy
from nn_core.kernels.operands import Layout, Matrix, padded, row, step
from nn_core.kernels.primitive import Floats
from nn_core.kernels.product import strip
from nn_core.kernels.rowwise import softmax


@inline
def _multiply(out: Matrix, x: Floats, x_stride: int, weights: Matrix, zeros: Floats) -> None:
    for column in range(0, out.width, PANEL):
        part = Matrix(out.data + column, out.rows, min(PANEL, out.width - column), out.stride)
        panel = Matrix(weights.data + column, weights.rows, part.width, weights.stride)
        strip(part, x, x_stride, panel, zeros, 0, -math.inf)


@instruction
def attention(
    out: Matrix, x: Matrix, layout: Layout, own: Matrix, keys: Matrix, odds: Matrix, mixed: Matrix,
    zeros: Floats, heads: int, scale: float,
) -> None:  # fmt: skip
    """``own``, ``keys``, ``odds`` and ``mixed`` are work space for one object."""
    width, size = out.width, out.width // heads
    for b in range(own.rows):
        length = layout.length[b]
        stride = padded(length)
        for t in range(length):
            copy(row(own, t), step(x, layout, b, t), x.width)
            for column in range(width):
                keys.data[column * stride + t] = step(x, layout, b, t)[width + column]
        # A few queries at a time, so that the work space is linear in the length.
        for query in range(0, length, LANES):
            queries = min(LANES, length - query)
            logits = Matrix(odds.data, queries, length, stride)
            # A head's last vector may spill into the next head, which is written after it.
            for head in range(0, width, size):
                its_keys = Matrix(keys.data + head * stride, size, length, stride)
                _multiply(logits, row(own, query) + head, own.stride, its_keys, zeros)
                softmax(logits, logits, scale)
                values = Matrix(own.data + (2 * width + head), length, size, own.stride)
                _multiply(
                    Matrix(mixed.data + head, queries, size, mixed.stride), odds.data, stride, values, zeros
                )
            for t in range(queries):
                copy(step(out, layout, b, query + t), row(mixed, t), width)
