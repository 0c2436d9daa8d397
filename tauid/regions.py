"""What a detector hands to the tau reconstruction, and the geometry that relates it. MeV, mm and radians."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import subkernel

Records = NDArray[np.void]

CORE_CONE, ISOLATION_CONE = 0.2, 0.4

#: ATLAS's bits in a track's ``flagSet``.
CORE, ISOLATION = 1 << 5, 1 << 11

HIT_COUNTS = ("nIBLHitsAndExp", "nPixelHitsPlusDeadSensors", "nSCTHitsPlusDeadSensors")
MOMENTS = ("SECOND_R", "SECOND_LAMBDA", "CENTER_LAMBDA")

#: A seed jet, or the axis of a candidate.
AXIS = np.dtype([(name, np.float32) for name in ("pt", "eta", "phi")])

#: A track at its closest point to the beam, (-d0 sin phi, d0 cos phi, z0). Only a track with ``enough_hits``
#: can count as a prong. The association fills ``flagSet`` and ``z0sinThetaTJVA``.
TRACK = np.dtype(
    [
        *AXIS.descr,
        *((name, np.float32) for name in ("d0", "z0", "d0_error", "z0_error", "z0sinThetaTJVA")),
        ("flagSet", np.uint16),
        ("enough_hits", np.bool_),
        *((name, np.uint8) for name in HIT_COUNTS),
    ],
    align=True,
)

#: A calorimeter cluster or tower. ``et`` is calibrated; ``em_et`` is the uncalibrated part in the
#: electromagnetic layers, and ``em_fraction`` the share of those layers.
CLUSTER = np.dtype([(name, np.float32) for name in ("et", "eta", "phi", "em_et", "em_fraction", *MOMENTS)])

#: The finest unit of the calorimeter, at the electromagnetic scale. With the fields in a cluster's order,
#: Numba would take a cluster for a kind of cell, and warn.
CELL = np.dtype([(name, np.float32) for name in ("eta", "phi", "et")])


class Groups(NamedTuple):
    """Group ``i`` is ``values[start[i]:stop[i]]``. Groups may overlap, as jets share tracks."""

    values: Records
    start: NDArray[np.int64]
    stop: NDArray[np.int64]

    @classmethod
    def of(cls, values: Records, offsets: NDArray[np.int64]) -> "Groups":
        """Cut ``values`` at ``offsets``, of shape (n + 1,)."""
        return cls(values, offsets[:-1], offsets[1:])

    def take(self, rows: NDArray[np.int64]) -> "Groups":
        """Choose or repeat groups, without copying their values."""
        return Groups(self.values, self.start[rows], self.stop[rows])


class Regions(NamedTuple):
    """``n`` seed jets (`AXIS`), each with a group of `TRACK`, `CLUSTER` and `CELL` that covers its cone."""

    seeds: Records
    tracks: Groups
    clusters: Groups
    cells: Groups


@subkernel
def members(groups: Groups, i: int) -> Records:
    """Return a view of group ``i``."""
    return groups.values[groups.start[i] : groups.stop[i]]


@subkernel
def wrapped(phi: float) -> float:
    """Return the same angle within [-pi, pi)."""
    return phi - 2 * math.pi * math.floor(phi / (2 * math.pi) + 0.5)


@subkernel
def delta_r(thing: np.void, eta: float, phi: float) -> float:
    """Return the distance in eta and phi from a record to a direction."""
    return math.sqrt((thing["eta"] - eta) ** 2 + wrapped(thing["phi"] - phi) ** 2)


@subkernel
def cone(clusters: Records, eta: float, phi: float, radius: float) -> tuple[float, float, float]:
    """Return pT, eta and phi of the sum of the clusters in a cone; its own direction if it is empty."""
    px = py = pz = 0.0
    for cluster in clusters:
        if delta_r(cluster, eta, phi) < radius:
            px += cluster["et"] * math.cos(cluster["phi"])
            py += cluster["et"] * math.sin(cluster["phi"])
            pz += cluster["et"] * math.sinh(cluster["eta"])
    pt = math.hypot(px, py)
    if pt > 0:
        return pt, math.asinh(pz / pt), math.atan2(py, px)
    return 0.0, eta, phi
