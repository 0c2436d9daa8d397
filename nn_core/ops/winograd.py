"""A 3 by 3 convolution by Winograd's minimal filtering, F(2x2, 3x3): 16 products give what would take 36."""

from dataclasses import dataclass

import numpy as np

from nn_core.encoding import BLOCK
from nn_core.ops.axes import OnAxes
from nn_core.ops.evaluation import Evaluation
from nn_core.ops.node import Array, Shape
from nn_core.ops.sizes import Dim, product
from nn_core.ops.stage import Stage
from nn_core.ops.views import Slot


def _transformed(weights: Array) -> Array:
    """Along the first axis, from 3 taps to 4 terms."""
    a, b, c = weights.astype(np.float64)
    return np.stack([a, (a + b + c) / 2, (a - b + c) / 2, c])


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
        windows = np.lib.stride_tricks.sliding_window_view(self.grid.astype(int) + 1, (3, 3))
        patches = np.insert(batch.shaped(self.x), 0, 0, axis=-2).take(windows, axis=-2)
        return np.asarray(
            patches.reshape(-1, 9 * self.x.width) @ self.weights.reshape(-1, self.width) + self.bias
        )

    def _tiles(self) -> Array:
        """For each block of 2 by 2 results, the 16 pixels that it reads and the 4 places that it writes."""
        high, wide = (size - 2 for size in self.grid.shape)
        even = (0, high % 2), (0, wide % 2)
        places = np.pad(np.arange(high * wide).reshape(high, wide), even, constant_values=-1)
        windows = (
            np.lib.stride_tricks.sliding_window_view(table, (size, size))[::2, ::2].reshape(-1, size * size)
            for table, size in ((np.pad(self.grid, even, constant_values=-1), 4), (places, 2))
        )
        return np.hstack(list(windows))

    def lower(self, stage: Stage, operands: list[Slot]) -> Slot:
        out, tiles, (*groups, pixels) = stage.slot(self), self._tiles(), stage.rows(self.x)
        terms = _transformed(_transformed(self.weights.swapaxes(0, 1)).swapaxes(0, 1)).reshape(
            16, -1, self.width
        )
        # The term in the second row and column enters each of the four results once, so it takes the bias.
        panels = np.stack(
            [stage.panels(term, self.bias if place == 5 else None) for place, term in enumerate(terms)]
        )
        work = (Slot(width, (16 * (BLOCK + 1),)) for width in (self.x.width, self.width))
        stage.call(
            "winograd", out, operands[0], *work, tiles, len(tiles), product(groups), pixels, self.axes[-1],
            panels, panels.shape[1], np.zeros(self.x.width),
        )  # fmt: skip
        return out
