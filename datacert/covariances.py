"""How the cells of one histogram vary in good data, beyond counting, at each scale in time."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from datacert.cells import Cells
from datacert.conditions import Doubles
from datacert.histograms import Binning
from datacert.kernels import CELLS, Floats
from datacert.scan import SCALES, Packed
from datacert.scan.filters import MOST_DIRECTIONS, MOST_SIZES
from nn_core.settings import Strict


class Covariances(Strict):
    """A covariance for each of `datacert.scan.SCALES`, in the form that `datacert.scan.filters` takes."""

    noise: float = Field(gt=0, description="the variance of a pull; 1 for Poisson counts")
    ranks: tuple[int, int, int, int] = Field(description="the directions of each scale")
    values: str = Field(description="`rows`, as little-endian float32 in base64")

    @classmethod
    def of(cls, usual: Doubles | Floats, noise: float, covariances: Sequence[Doubles | Floats]) -> Self:
        """Each covariance has a row with the cells' own variances, and then its directions."""
        values = b64encode(np.vstack([usual, *covariances]).astype("<f4").tobytes()).decode()
        ranks = [len(covariance) - 1 for covariance in covariances]
        return cls.model_validate({"noise": noise, "ranks": ranks, "values": values})

    @cached_property
    def starts(self) -> list[int]:
        """Where each scale starts among the rows, and where the last one ends."""
        return list(np.cumsum([1, *(rank + 1 for rank in self.ranks)]).tolist())

    @property
    def rows(self) -> Floats:
        """The usual shares and then the covariances, shape (rows, cells)."""
        return np.frombuffer(b64decode(self.values), "<f4").reshape(self.starts[-1], -1)

    @model_validator(mode="after")
    def _whole(self) -> Self:
        fits = min(self.ranks) >= 0 and max(self.ranks) <= MOST_DIRECTIONS and self.rows.shape[1] <= CELLS
        if not (fits and np.isfinite(self.rows).all() and self.rows[[0, *self.starts[:-1]]].min() >= 0):
            raise ValueError("these are not covariances of a histogram's cells")
        return self


def packed(each: Sequence[Covariances], binnings: Sequence[Binning], step_limit: Floats) -> Packed:
    """For the kernel. `each` may be empty, and then nothing is scanned."""
    ends = np.cumsum([0, *(item.starts[-1] for item in each)])
    rows, starts = np.zeros((ends[-1], CELLS), np.float32), np.zeros((len(each), len(SCALES) + 1), np.int64)
    grids = np.zeros((len(each), 3 + MOST_SIZES), np.int64)
    for column, (item, binning) in enumerate(zip(each, binnings, strict=False)):
        grid, values = Cells.of(binning).binning, item.rows
        rows[ends[column] : ends[column + 1], : values.shape[1]] = values
        starts[column], shifts = ends[column] + item.starts, grid.window_shifts
        grids[column, : 3 + len(shifts)] = grid.size, grid.x.bins, len(shifts), *shifts
    noise = np.array([item.noise for item in each], np.float32)
    return Packed(rows, starts, grids, noise, np.ascontiguousarray(step_limit, np.float32))
