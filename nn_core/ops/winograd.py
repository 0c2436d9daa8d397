"""A 3 by 3 convolution by Winograd's minimal filtering: 36 products give what would take 144."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nn_core.encoding import BLOCK, LANES
from nn_core.filtering import AT_ONE, Tile
from nn_core.ops.axes import OnAxes
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Shape
from nn_core.ops.sizes import Dim, product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot

_TILES_PER_FETCH = 6


def _transformed(weights: Array, tile: Tile) -> Array:
    """Along the first axis, from 3 taps to the terms. A library's product would differ among hosts."""
    return np.stack([a * weights[0] + b * weights[1] + c * weights[2] for a, b, c in tile.filter.taps])


@dataclass(frozen=True, eq=False, repr=False)
class Winograd(OnAxes):
    """The last axis of x holds the pixels, and that of the result the places of a window, row by row.

    Parameters
    ----------
    grid : the picture with its border, as the place of each pixel in x, or -1 for zeros
    weights : shape (3, 3, inputs, outputs)
    """

    grid: Array
    weights: Array
    bias: Array
    takes_views = False

    def check(self) -> Shape:
        super().check()
        self.require_shape("weights", 3, 3, self.x.width, len(self.bias))
        self.require_shape("bias", len(self.bias))
        pixels = (0, *self.x.axes)[-1]
        inside = isinstance(pixels, int) and ((self.grid >= -1) & (self.grid < pixels)).all()
        self.require(self.grid.ndim == 2 and min(self.grid.shape) > 2 and inside, "its grid does not fit")
        return len(self.bias), None

    def find_axes(self) -> tuple[Dim, ...]:
        return *self.x.axes[:-1], (self.grid.shape[0] - 2) * (self.grid.shape[1] - 2)

    def reference(self, batch: Evaluation, operands: list[Array]) -> Array:
        windows = sliding_window_view(self.grid.astype(int) + 1, (3, 3))
        patches = np.insert(batch.shaped(self.x), 0, 0, axis=-2).take(windows, axis=-2)
        return np.asarray(
            patches.reshape(-1, 9 * self.x.width) @ self.weights.reshape(-1, self.width) + self.bias
        )

    def _work(self, tile: Tile) -> float:
        """Roughly the cycles of the products, which wait for the weights if tiles are few, and the rest."""
        tiles = math.prod(-(-(size - 2) // tile.side) for size in self.grid.shape)
        products = max(tiles, _TILES_PER_FETCH) * self.x.width * self.width / (2 * LANES)
        return tile.terms * (products + tiles * tile.side * (self.x.width + self.width) / LANES)

    def _table(self, side: int) -> Array:
        """For each tile, the pixels that it reads and the places that it writes."""
        high, wide = (size - 2 for size in self.grid.shape)
        whole = (0, -high % side), (0, -wide % side)

        def windows(table: Array, size: int) -> Array:
            padded = np.pad(table, whole, constant_values=-1)
            return sliding_window_view(padded, (size, size))[::side, ::side].reshape(-1, size * size)

        places = windows(np.arange(high * wide).reshape(high, wide), side)
        return np.hstack([windows(self.grid, side + 2), np.maximum(places, places[:, :1])])

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, tile, (*groups, pixels) = stage.slot(self), min(Tile, key=self._work), stage.rows(self.x)
        terms = _transformed(
            _transformed(self.weights.astype(float).swapaxes(0, 1), tile).swapaxes(0, 1), tile
        )
        # The term at the point 1 enters each result once, so it takes the bias.
        panels = np.stack([
            stage.panels(terms[place], self.bias if place == (AT_ONE, AT_ONE) else None)
            for place in np.ndindex(terms.shape[:2])
        ])  # fmt: skip
        table = self._table(tile.side)
        work = (Slot(width, (tile.terms * (BLOCK + 1),)) for width in (self.x.width, self.width))
        stage.call(
            "winograd", out, operands[0], *work, table, len(table), product(groups), pixels, self.axes[-1],
            panels, panels.shape[1], np.zeros(LANES), tile,
        )  # fmt: skip
        return out
