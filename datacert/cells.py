"""Cells: the bins, or groups of bins, that are kept of every lumisection so that they can be summed."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from datacert.histograms import Axis, Binning
from datacert.kernels import CELLS, Floats


@dataclass(frozen=True, eq=False)
class Cells:
    """A grid of up to `CELLS`. The edges are in bins, and `binning` is that of the grid itself."""

    x_edges: NDArray[np.int64]
    y_edges: NDArray[np.int64]
    binning: Binning

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, binning: Binning) -> Self:
        """A histogram that is small enough keeps its bins."""
        (high, wide), (up, across) = binning.shape, binning.grid(CELLS)
        grid = Binning(Axis(across, 0, across), None if binning.y is None else Axis(up, 0, up))
        return cls(np.arange(across + 1) * wide // across, np.arange(up + 1) * high // up, grid)

    def bins(self, first: int, last: int) -> tuple[slice, slice]:
        """Along y and x, the bins of a window between two cells."""
        y, x = self.binning.rectangle(first, min(last, self.binning.size - 1))
        return slice(*self.y_edges[[y.start, y.stop]]), slice(*self.x_edges[[x.start, x.stop]])


def cell_counts(records: NDArray[Any]) -> Floats:
    """The counts in the cells of usable records, shape (..., `CELLS`)."""
    squares = records["cells"].astype(np.float32) ** 2
    return np.asarray(squares * (records["entries"] / squares.sum(axis=-1))[..., None])
