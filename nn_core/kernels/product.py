"""Matrix products, and the dense layer."""

import math
from collections.abc import Callable
from typing import Any

from nn_core.encoding import LANES, PANEL
from nn_core.freestanding import inline, subroutine
from nn_core.jit import named
from nn_core.kernels.instructions import instruction
from nn_core.kernels.memory import prefetch
from nn_core.kernels.operands import Matrix, padded
from nn_core.kernels.primitive import Floats
from nn_core.kernels.tile import (
    DEPTH,
    SPARSE_ROWS,
    SPARSE_VECTORS,
    TILE_ROWS,
    TILE_VECTORS,
    sparse_tile,
    tile,
)

Strip = Callable[[Matrix, Floats, int, Matrix, Floats, int, float], None]
Product = Callable[[Matrix, Matrix, Floats, bool, float], None]

# So many rows of this length leave the second-level cache. With fewer or shorter ones, prefetching loses.
_MANY_ROWS, _LONG_ROW = 16, 8192


@inline
def _prefetch_terms(x: Floats, stride: int, rows: int) -> None:
    """Those of the next strip. A block has more rows than the CPU's own prefetcher follows."""
    for r in range(rows):
        for column in range(DEPTH, 2 * DEPTH, LANES):
            prefetch(x + (r * stride + column))


@inline
def _prefetch_weights(weights: Matrix, first: int, stop: int, shares: int) -> None:
    """Some shares of those of the next strip, which follow these."""
    size = weights.rows * weights.stride
    share = padded(size // shares + 1)
    for at in range(first * share, stop * share, LANES):
        prefetch(weights.data + (size + at))


def _products(name: str, write: Any, widest: int, most_rows: Any) -> tuple[Strip, Product]:
    """The two loops around a kind of tile."""

    def strip(
        out: Matrix, x: Floats, x_stride: int, weights: Matrix, start: Floats, start_stride: int, floor: float
    ) -> None:
        """``out = max(start + x @ weights, floor)``, for at most ``PANEL`` columns."""
        remaining, column = padded(out.width) // LANES, 0
        while remaining:
            whole = remaining <= widest or out.rows <= most_rows[remaining]
            vectors = remaining if whole else min((remaining + 1) >> 1, widest)
            most, done = most_rows[vectors], 0
            while done < out.rows:
                left = out.rows - done
                # Two middling tiles are faster than a full one and a sliver.
                rows = left if left <= most else most if left >= 2 * most else left >> 1
                operands = (
                    out.data + (done * out.stride + column), out.stride, x + done * x_stride, x_stride,
                    weights.data + column, weights.stride,
                    start + (done * start_stride + column), start_stride,
                )  # fmt: skip
                if x_stride > _LONG_ROW and not column and out.rows >= _MANY_ROWS:
                    _prefetch_terms(x + done * x_stride, x_stride, rows)
                if out.stride > _LONG_ROW and not column and out.rows >= _MANY_ROWS:
                    _prefetch_weights(weights, done, done + rows, out.rows)
                write(rows, vectors, weights.rows, floor, operands)
                done += rows
            remaining, column = remaining - vectors, column + vectors * LANES

    compiled = subroutine(named(strip, f"{name}_strip"))

    def product(out: Matrix, x: Matrix, panels: Floats, resume: bool, floor: float) -> None:
        """``out = max(bias + x @ weights, floor)``. With ``resume``, the sums go on from ``out`` instead."""
        for column in range(0, out.width, PANEL):
            width = padded(min(PANEL, out.width - column))
            panel, part = (
                panels + column * (1 + x.width),
                Matrix(out.data + column, out.rows, width, out.stride),
            )
            for first in range(0, x.width, DEPTH):
                depth = min(DEPTH, x.width - first)
                weights = Matrix(panel + (1 + first) * width, depth, width, width)
                start, stride = (part.data, part.stride) if resume or first else (panel, 0)
                lowest = floor if first + depth == x.width else -math.inf
                compiled(part, x.data + first, x.stride, weights, start, stride, lowest)

    return compiled, subroutine(named(product, f"{name}_product"))


strip, product = _products("full", tile, TILE_VECTORS, TILE_ROWS)
_, sparse_product = _products("sparse", sparse_tile, SPARSE_VECTORS, SPARSE_ROWS)


@instruction
def dense(out: Matrix, x: Matrix, panels: Floats, rectified: int) -> None:
    product(out, x, panels, False, 0.0 if rectified else -math.inf)


@instruction
def sparse_dense(out: Matrix, x: Matrix, panels: Floats, rectified: int) -> None:
    """The same bits as `dense`, sooner if x holds many zeros."""
    sparse_product(out, x, panels, False, 0.0 if rectified else -math.inf)
