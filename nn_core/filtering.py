"""Winograd's minimal filtering with three taps: the matrices that its operation and its kernel share.

Pixels and taps become the values of polynomials at a few points, where one product each gives a whole tile.
"""

from enum import auto
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import NDArray

from nn_core.encoding import Opcode

# Infinity follows as the last point. A half and -2 lose fewer digits than the usual 2 and -2.
_POINTS = 0.0, 1.0, -1.0, 0.5, -2.0
AT_ONE = _POINTS.index(1.0)


class Filter(NamedTuple):
    """From pixels to terms, from taps to terms, and from the terms' products to results."""

    pixels: NDArray[np.float64]
    taps: NDArray[np.float64]
    results: NDArray[np.float64]


class Tile(Opcode):
    """The results along one side of a tile."""

    TWO = auto()
    FOUR = auto()

    @property
    def side(self) -> int:
        return 2 if self == Tile.TWO else 4

    @property
    def terms(self) -> int:
        return (self.side + 2) ** 2

    @property
    def filter(self) -> Filter:
        points = np.array(_POINTS[: self.side + 1])
        others = [np.delete(points, index) for index in range(len(points))]
        pixels = [*(np.append(polyfromroots(roots), 0) for roots in others), polyfromroots(points)]
        scales = np.append([np.prod(point - roots) for point, roots in zip(points, others, strict=True)], 1)

        def powers(count: int) -> NDArray[np.float64]:
            return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

        return Filter(np.array(pixels), powers(3) / scales[:, None], powers(self.side).T)
