"""Cheaper forms of a convolution, which is imported as a layer over gathered patches."""

import numpy as np

from nn_core import ops
from nn_core.encoding import LANES
from nn_core.ops import Node
from nn_core.ops.node import Array
from nn_core.rewrites.rules import Readers
from nn_core.rewrites.simplify import simplified

# With fewer results, fetching Winograd's larger weights takes longer than the products that it saves.
_FEWEST_RESULTS = 16


def _grid(table: Array) -> Array | None:
    """The picture over which a 3 by 3 window, moving one pixel at a time, reads this table."""
    for high in (n for n in range(2, len(table) // 2 + 1) if len(table) % n == 0):
        windows = table.reshape(high, -1, 3, 3)
        grid = np.empty((high + 2, windows.shape[1] + 2), int)
        for i, j in np.ndindex(3, 3):
            grid[i : i + high, j : j + windows.shape[1]] = windows[:, :, i, j]
        if np.array_equal(np.lib.stride_tricks.sliding_window_view(grid, (3, 3)), windows):
            return grid
    return None


def winograd(node: Node, readers: Readers) -> Node | None:
    if not (isinstance(node, ops.Dense) and isinstance(patches := node.x, ops.Gather) and patches.fill == 0):
        return None
    index, x = patches.index, patches.x
    if not (
        isinstance(index, ops.Constant) and index.values.shape[1:] == (9,) and isinstance(x.axes[-1], int)
    ):
        return None
    if min(x.width, node.width) < LANES or len(index.values) < _FEWEST_RESULTS:
        return None
    for order in (1, -1):  # A transposed convolution has its taps backwards.
        if (grid := _grid(index.values[:, ::order])) is not None:
            weights = node.weights.reshape(9, x.width, -1)[::order].reshape(3, 3, x.width, -1)
            return simplified(ops.Activate(ops.Winograd(x, grid, weights, node.bias), node.activation))
    return None
