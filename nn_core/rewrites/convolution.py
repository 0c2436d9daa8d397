"""Cheaper forms of a convolution, which is imported as a layer over gathered patches."""

from typing import NamedTuple

import numpy as np

from nn_core import ops
from nn_core.encoding import LANES
from nn_core.ops import Node
from nn_core.ops.node import Array
from nn_core.rewrites.layout import regrouped
from nn_core.rewrites.rules import Readers
from nn_core.rewrites.simplify import simplified

# With fewer results, fetching Winograd's larger weights takes longer than the products that it saves.
_FEWEST_RESULTS = 16
# Pixels are put side by side in rows of at most this many columns, if the work then falls to this share.
_WIDEST, _WORTH_JOINING = 4 * LANES, 0.6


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


def _convolution(node: Node) -> tuple[ops.Dense, Node, Array] | None:
    """A layer, the picture that it reads, and for each result its pixels, or -1 for zeros."""
    match node:
        case ops.Dense(x=ops.Gather(x=x, index=ops.Constant(values=table), fill=0)):
            return (node, x, table) if table.ndim == 2 and isinstance(x.axes[-1], int) else None
    return None


def winograd(node: Node, readers: Readers) -> Node | None:
    if not (found := _convolution(node)):
        return None
    node, x, table = found
    if table.shape[1] != 9 or min(x.width, node.width) < LANES or len(table) < _FEWEST_RESULTS:
        return None
    for order in (1, -1):  # A transposed convolution has its taps backwards.
        if (grid := _grid(table[:, ::order])) is not None:
            weights = node.weights.reshape(9, x.width, -1)[::order].reshape(3, 3, x.width, -1)
            return simplified(ops.Activate(ops.Winograd(x, grid, weights, node.bias), node.activation))
    return None


class _Joined(NamedTuple):
    """A convolution over rows of ``read`` pixels, which gives rows of ``written`` results.

    ``table`` has the rows that each reads. Among their pixels, ``places`` has each result's taps, or -1.
    """

    read: int
    written: int
    table: Array
    places: Array

    def work(self, inputs: int, outputs: int) -> float:
        """Roughly the cycles for one result: those to gather its vectors, and those of the product."""
        given, made = -(-self.read * inputs // LANES), -(-self.written * outputs // LANES)
        return float(self.table.shape[1] * (2 * given + self.read * inputs * made / 2) / self.written)


def _joined(table: Array, read: int, written: int) -> _Joined | None:
    """None unless each tap has the same place in every row that it reads."""
    pixels = table.astype(int).reshape(len(table) // written, -1)
    within = np.where(pixels < 0, -1, pixels % read)
    place = within.max(axis=0)
    if ((within != place) & (within >= 0)).any() or place.max() < 0:
        return None
    rows, which = np.unique(pixels[:, place >= 0] // read, axis=1, return_inverse=True)
    place[place >= 0] += which.ravel() * read
    return _Joined(read, written, rows, place.reshape(written, -1))


def pixels_side_by_side(node: Node, readers: Readers) -> Node | None:
    """A few channels leave most of a vector empty. Neighbouring pixels fill it, with banded weights."""
    if not (found := _convolution(node)):
        return None
    node, x, table = found
    if table.shape[1] < 2 or node.width > LANES // 2:
        return None
    *outer, size = x.axes
    assert isinstance(size, int)
    reads = (n for n in range(1, _WIDEST // x.width + 1) if size % n == 0)
    writes = [n for n in range(1, _WIDEST // node.width + 1) if len(table) % n == 0]
    ways = [way for read in reads for written in writes if (way := _joined(table, read, written))]
    best = min(ways, key=lambda way: way.work(x.width, node.width), default=None)
    if not best or best.work(x.width, node.width) > _WORTH_JOINING * ways[0].work(x.width, node.width):
        return None
    weights = np.zeros((best.table.shape[1] * best.read, x.width, best.written, node.width))
    taps = node.weights.reshape(-1, x.width, node.width)
    for result, places in enumerate(best.places):
        np.add.at(weights[:, :, result], places[places >= 0], taps[places >= 0])
    rows = regrouped(x, (*outer, size // best.read), best.read * x.width)
    patches = ops.Gather(rows, ops.Constant(best.table), len(outer), 0.0)
    bias = np.tile(node.bias, best.written)
    layer = ops.Dense(patches, weights.reshape(patches.width, -1), bias, node.activation)
    return regrouped(layer, node.axes, node.width)
