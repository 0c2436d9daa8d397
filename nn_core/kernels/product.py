"""Matrix products, and the dense layer."""

import math

from nn_core.encoding import LANES, PANEL
from nn_core.freestanding import subroutine
from nn_core.kernels.instructions import instruction
from nn_core.kernels.operands import Matrix, padded
from nn_core.kernels.primitive import Floats
from nn_core.kernels.tile import TILE_ROWS, TILE_VECTORS, tile

# A panel is used this many rows at a time, which fit in the first-level cache.
_DEPTH = 8192 // PANEL


@subroutine
def strip(
    out: Matrix, x: Floats, x_stride: int, weights: Matrix, start: Floats, start_stride: int, floor: float
) -> None:
    """``out = max(start + x @ weights, floor)``, for at most ``PANEL`` columns."""
    remaining, column = padded(out.width) // LANES, 0
    while remaining:
        whole = remaining <= TILE_VECTORS or out.rows <= TILE_ROWS[remaining]
        vectors = remaining if whole else min((remaining + 1) >> 1, TILE_VECTORS)
        most, done = TILE_ROWS[vectors], 0
        while done < out.rows:
            left = out.rows - done
            # Two middling tiles are faster than a full one and a sliver.
            rows = left if left <= most else most if left >= 2 * most else left >> 1
            operands = (
                out.data + (done * out.stride + column), out.stride, x + done * x_stride, x_stride,
                weights.data + column, weights.stride, start + (done * start_stride + column), start_stride,
            )  # fmt: skip
            tile(rows, vectors, weights.rows, floor, operands)
            done += rows
        remaining, column = remaining - vectors, column + vectors * LANES


@subroutine
def product(out: Matrix, x: Matrix, panels: Floats, resume: bool, floor: float) -> None:
    """``out = max(bias + x @ weights, floor)``. With ``resume``, the sums go on from ``out`` instead."""
    for column in range(0, out.width, PANEL):
        width = padded(min(PANEL, out.width - column))
        panel, part = panels + column * (1 + x.width), Matrix(out.data + column, out.rows, width, out.stride)
        for first in range(0, x.width, _DEPTH):
            depth = min(_DEPTH, x.width - first)
            weights = Matrix(panel + (1 + first) * width, depth, width, width)
            start, stride = (part.data, part.stride) if resume or first else (panel, 0)
            lowest = floor if first + depth == x.width else -math.inf
            strip(part, x.data + first, x.stride, weights, start, stride, lowest)


@instruction
def dense(out: Matrix, x: Matrix, panels: Floats, rectified: int) -> None:
    product(out, x, panels, False, 0.0 if rectified else -math.inf)
