"""Topological clusters of cells, with their shower moments. MeV and mm."""

import math

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import subkernel
from samples.simulation.tau.cells import FIRST_HADRONIC_LAYER, Cells
from samples.simulation.tau.showers import face_radius
from tauid.regions import Records, wrapped

# In units of a cell's nominal noise: the 4-2-0 scheme.
_SEED, _GROW = 4.0, 2.0
# A local maximum stays a cluster of its own if it is this high, with a valley before its neighbour.
_SPLITTING_ET, _VALLEY = 500.0, 0.4
# Calibration: a deep cluster is hadronic, and part of a soft one is lost outside it.
_HADRONIC_WEIGHT, _SHALLOW, _DEEP = 0.32, 200.0, 450.0
_OUT_OF_CLUSTER = 0.25


@subkernel
def _peak_of(owner: NDArray[np.int64], cell: int | np.intp) -> int:
    while owner[cell] != cell:
        cell = owner[cell]
    return int(cell)


@subkernel
def find_clusters(et: NDArray[np.float64], height: NDArray[np.float64], cells: Cells) -> NDArray[np.int64]:
    """Return, for each cell, the highest cell of its cluster or -1. ``height`` is ``et`` over the noise.

    Cells join in falling order of height, as when water drains from a landscape: each goes to its highest
    neighbour, and where two hills meet, the lesser one is merged unless it stands on its own.
    """
    owner = np.full(len(et), -1)
    active = np.flatnonzero(height > _GROW)
    active = active[np.argsort(-height[active])]
    for cell in active:
        around = cells.neighbours[cells.first_neighbour[cell] : cells.first_neighbour[cell + 1]]
        highest = cell
        for other in around:
            if height[other] > height[highest]:
                highest = other
        owner[cell] = highest
        for other in around:
            if owner[other] >= 0:
                high, low = _peak_of(owner, cell), _peak_of(owner, other)
                if height[low] > height[high]:
                    high, low = low, high
                if et[low] < _SPLITTING_ET or height[cell] > _VALLEY * height[low]:
                    owner[low] = high

    cluster = np.full(len(et), -1)
    for cell in active:
        peak = _peak_of(owner, cell)
        if height[peak] > _SEED:
            cluster[cell] = peak
            for other in cells.neighbours[cells.first_neighbour[cell] : cells.first_neighbour[cell + 1]]:
                if cluster[other] < 0:
                    cluster[other] = peak
    return cluster


@subkernel
def measure_clusters(
    et: NDArray[np.float64], cluster: NDArray[np.int64], cells: Cells, eta: float, phi: float, out: Records
) -> int:
    """Write the clusters of the region centred on ``eta`` and ``phi`` to ``out``, and return how many."""
    slot = np.full(len(et), -1)
    count = 0
    for cell in range(len(et)):
        if cluster[cell] == cell:
            slot[cell] = count
            count += 1
    sums = np.zeros((count, 8))
    for cell in range(len(et)):
        if cluster[cell] >= 0:
            # Cells that noise has made negative count in the energy, but not in the shape.
            w, x, y, depth = max(et[cell], 0.0), cells.eta[cell], cells.phi[cell], cells.depth[cell]
            em = w if cells.layer[cell] < FIRST_HADRONIC_LAYER else 0.0
            terms = (et[cell], w, em, w * x, w * y, w * (x * x + y * y), w * depth, w * depth**2)
            for k, term in enumerate(terms):
                sums[slot[cluster[cell]], k] += term

    end = 0
    for total, weight, em, x, y, square, depth, depth_square in sums:
        if total > 0:
            x, y, depth = x / weight, y / weight, depth / weight
            radius = face_radius(eta + x) + depth / math.cosh(eta + x)
            hadronic = min(max((depth - _SHALLOW) / (_DEEP - _SHALLOW), 0.0), 1.0)
            calibration = 1 + _HADRONIC_WEIGHT * hadronic + _OUT_OF_CLUSTER / math.sqrt(1 + total / 1000)
            new = out[end]
            new["et"], new["eta"], new["phi"] = total * calibration, eta + x, wrapped(phi + y)
            new["em_et"], new["em_fraction"] = total * em / weight, em / weight
            new["SECOND_R"] = max(square / weight - x * x - y * y, 0.0) * radius**2
            new["SECOND_LAMBDA"] = max(depth_square / weight - depth**2, 0.0)
            new["CENTER_LAMBDA"] = depth
            end += 1
    return end
