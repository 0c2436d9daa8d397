"""The calorimeter cells of one region: a square of 1 by 1 in eta and phi, six layers deep."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WIDTH = 1.0

#: Cells along a side: presampler with strips, two more electromagnetic layers, and three hadronic ones.
SIDES = (40, 40, 20, 10, 10, 5)
#: ATLAS counts the layers before this one as electromagnetic in the tau variables.
FIRST_HADRONIC_LAYER = 2
#: The index of each layer's first cell.
FIRST_CELL = tuple(sum(side**2 for side in SIDES[:layer]) for layer in range(len(SIDES)))

# Each layer's middle behind the calorimeter's face in mm, and the noise of its cells in MeV of ET: from the
# electronics, and from the pile-up of 40 collisions.
_DEPTH = (60.0, 270.0, 455.0, 950.0, 1500.0, 2100.0)
_ELECTRONIC_NOISE = (35.0, 30.0, 25.0, 30.0, 30.0, 30.0)
_PILEUP_NOISE = (55.0, 55.0, 25.0, 90.0, 50.0, 25.0)
NOMINAL_PILEUP = 40.0


class Cells(NamedTuple):
    """Arrays of shape (cells,). Positions are relative to the centre of the region.

    The neighbours of cell ``i`` are ``neighbours[first_neighbour[i]:first_neighbour[i + 1]]``.
    """

    layer: NDArray[np.int64]
    eta: NDArray[np.float64]
    phi: NDArray[np.float64]
    depth: NDArray[np.float64]
    electronic_noise: NDArray[np.float64]
    pileup_noise: NDArray[np.float64]
    first_neighbour: NDArray[np.int64]
    neighbours: NDArray[np.int64]


def region_cells() -> Cells:
    """Lay out the cells. Neighbours touch within a layer, or lie over each other in adjacent layers."""
    layer = np.repeat(np.arange(len(SIDES)), np.square(SIDES))
    cell, side, first = np.arange(len(layer)), np.take(SIDES, layer), np.take(FIRST_CELL, layer)
    row, column = np.divmod(cell - first, side)

    pairs = []
    for down, right in ((0, 1), (1, -1), (1, 0), (1, 1)):
        inside = (row + down < side) & (column + right >= 0) & (column + right < side)
        pairs.append(np.stack([cell, cell + down * side + right])[:, inside])
    has_next = layer < len(SIDES) - 1
    next_side = np.take(SIDES, layer + has_next)
    behind = first + side**2 + row * next_side // side * next_side + column * next_side // side
    pairs.append(np.stack([cell, behind])[:, has_next])
    one_way = np.concatenate(pairs, axis=1)
    origin, neighbour = np.concatenate([one_way, one_way[::-1]], axis=1)
    order = np.argsort(origin, kind="stable")

    return Cells(
        layer=layer,
        eta=WIDTH * ((row + 0.5) / side - 0.5),
        phi=WIDTH * ((column + 0.5) / side - 0.5),
        depth=np.take(_DEPTH, layer),
        electronic_noise=np.take(_ELECTRONIC_NOISE, layer),
        pileup_noise=np.take(_PILEUP_NOISE, layer),
        first_neighbour=np.searchsorted(origin[order], np.arange(len(cell) + 1)),
        neighbours=neighbour[order],
    )
