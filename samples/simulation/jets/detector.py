"""An ILD-like tracker, and where a helix crosses it. Lengths are in mm."""

import math

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM
from nn_core.jit import piece
from samples.simulation.jets.trajectory import Helix, position

FIELD = 3.5
"""In tesla."""
PT_TIMES_OMEGA = GEV_PER_TESLA_MM * FIELD

VERTEX, FORWARD, TPC, SILICON, PASSIVE = range(5)
"""Kinds of surface. The first three are the columns of `Tracks.hits`."""
PAD_ROWS = 14
"""The TPC's 224 pad rows are measured in groups of this many."""

_SURFACE = np.dtype(
    [
        ("kind", np.int64),
        ("place", np.float64),  # a cylinder's radius, or abs(z) of a pair of disks
        ("low", np.float64),  # the extent: in abs(z) for a cylinder, in radius for a disk
        ("high", np.float64),
        ("material", np.float64),  # in radiation lengths, at normal incidence
        ("sigma_rphi", np.float64),
        ("sigma_along", np.float64),  # in z for a cylinder, in radius for a disk
        ("background", np.float64),  # hits from the beams, per mm^2
    ]
)
_GROUP = math.sqrt(PAD_ROWS)
_CYLINDERS = [
    (PASSIVE, 14.5, 0, 200, 0.0014, 0, 0, 0),
    *[(VERTEX, r, 0, 62.5, 0.00107, 0.0028, 0.0028, 0.2) for r in (16, 18)],
    *[(VERTEX, r, 0, 125, 0.00107, 0.0028, 0.0028, 0.01) for r in (37, 39, 58, 60)],
    *[(SILICON, r, 0, z, 0.0065, 0.007, 0.05, 0) for r, z in ((165, 371), (309, 645))],
    (PASSIVE, 329, 0, 2250, 0.013, 0, 0, 0),
    *[(TPC, r, 0, 2250, 0.0008, 0.1 / _GROUP, 0.5 / _GROUP, 0) for r in range(437, 1739, 84)],
]
_DISKS = [
    (FORWARD, z, inner, outer, 0.0025, 0.007, 0.007, 0)
    for z, inner, outer in zip(
        (220, 371.5, 645.5, 1046, 1447, 1848, 2250),
        (39, 50, 70, 100, 130, 160, 190),
        (164, 308, 308, 308, 308, 308, 308),
        strict=True,
    )
]
SURFACES = np.array(_CYLINDERS + _DISKS, _SURFACE)
"""The cylinders from the inside out, then the disks likewise."""
FIRST_DISK = len(_CYLINDERS)
N_SURFACES = len(SURFACES)

Cursor = tuple[int, int]
"""The next cylinder and the next disk that a particle on its way out can meet."""

# Tracks are followed outwards only, and not to where they graze a cylinder.
_MAX_TURN = 2.4
_MIN_INCIDENCE = 0.1


@piece
def radial_direction(helix: Helix, arc: float) -> tuple[float, float]:
    """The outward direction in the track's frame: its components along the track and to its left, in xy."""
    x, y, _ = position(helix, arc)
    phi = helix[1] - helix[2] * arc
    radius = math.hypot(x, y)
    cos, sin = math.cos(phi), math.sin(phi)
    return (x * cos + y * sin) / radius, (y * cos - x * sin) / radius


@piece
def _arc_to(surface: int, helix: Helix) -> float:
    """The arc length to an unbounded surface: negative if it lies behind, infinite if out of reach."""
    if surface == N_SURFACES:
        return math.inf
    d0, _, omega, z0, tan_lambda = helix
    place = SURFACES[surface]["place"]
    if surface >= FIRST_DISK:
        arc = (math.copysign(place, tan_lambda) - z0) / tan_lambda if tan_lambda != 0 else math.inf
    elif place <= abs(d0):
        return -math.inf
    elif omega * d0 >= 1:
        return math.inf
    else:
        chord = math.sqrt((place**2 - d0**2) / (1 - omega * d0))
        arc = 2 * math.asin(min(abs(omega) * chord / 2, 1.0)) / abs(omega)
    return arc if abs(omega) * arc < _MAX_TURN else math.inf


@piece
def _within(surface: int, helix: Helix, arc: float) -> bool:
    x, y, z = position(helix, arc)
    extent = math.hypot(x, y) if surface >= FIRST_DISK else abs(z)
    if not SURFACES[surface]["low"] <= extent <= SURFACES[surface]["high"]:
        return False
    return surface >= FIRST_DISK or radial_direction(helix, arc)[0] > _MIN_INCIDENCE


@piece
def next_crossing(helix: Helix, after: float, cursor: Cursor) -> tuple[int, float, Cursor]:
    """The first surface beyond the arc length `after` (-1 if none), the arc length to it, and the new cursor.

    A particle's first cursor is ``(0, FIRST_DISK)``.
    """
    cylinder, disk = cursor
    while True:
        to_cylinder = _arc_to(cylinder, helix) if cylinder < FIRST_DISK else math.inf
        to_disk = _arc_to(disk, helix)
        if to_cylinder < to_disk:
            surface, arc = cylinder, to_cylinder
            cylinder += 1
        elif to_disk < math.inf:
            surface, arc = disk, to_disk
            disk += 1
        else:
            return -1, math.inf, (cylinder, disk)
        if arc > max(after, 0.0) and _within(surface, helix, arc):
            return surface, arc, (cylinder, disk)


@piece
def crossings(helix: Helix, surfaces: NDArray[np.int64], arcs: NDArray[np.float64]) -> int:
    """Fill in the surfaces that an undisturbed helix crosses from its perigee, in order; count them."""
    count = 0
    surface, arc, cursor = next_crossing(helix, 0.0, (0, FIRST_DISK))
    while surface >= 0:
        surfaces[count], arcs[count] = surface, arc
        count += 1
        surface, arc, cursor = next_crossing(helix, arc, cursor)
    return count


@piece
def thickness(surface: int, helix: Helix, arc: float) -> float:
    """The radiation lengths that a track passes through in a surface."""
    slope = helix[4]
    normal = abs(slope) if surface >= FIRST_DISK else radial_direction(helix, arc)[0]
    return float(SURFACES[surface]["material"] * math.hypot(1.0, slope) / normal)


@piece
def scattering_angle(surface: int, helix: Helix, arc: float, mass: float) -> float:
    """Highland's width of the central 98% of the projected scattering angle, in radians."""
    momentum = PT_TIMES_OMEGA / abs(helix[2]) * math.hypot(1.0, helix[4])
    beta = momentum / math.hypot(momentum, mass)
    length = thickness(surface, helix, arc)
    return 0.0136 / (beta * momentum) * math.sqrt(length) * (1 + 0.038 * math.log(length))
