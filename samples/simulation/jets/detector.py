"""The surfaces of a tracker, and where a helix crosses them. Lengths are in mm."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flavtag.vertexing.structs import Array, Three, dtype_of
from nn_core.jit import subkernel
from samples.simulation.jets.trajectory import Helix, position

VERTEX, FORWARD, GAS, SILICON, PASSIVE = range(5)
"""Kinds of surface. The first three are the columns of `Tracks.hits`."""


class Surface(Protocol):
    """A cylinder or a pair of disks; see `samples.simulation.jets.geometry`."""

    kind: int
    is_disk: int
    place: float
    """A cylinder's radius, or abs(z) of the disks."""
    low: float
    high: float
    """The extent: in abs(z) for a cylinder, in radius for a disk."""
    material: float
    sigma_rphi: float
    sigma_along: float
    rows: int
    background: float
    shift: Three
    rotation: float
    pt_times_omega: float


SURFACE = dtype_of(Surface)
Detector = Array[Surface]
"""The cylinders from the inside out, then the disks likewise."""

Cursor = tuple[int, int]
"""The next cylinder and the next disk that a particle on its way out can meet."""

# Tracks are followed outwards only, and not to where they graze a cylinder.
_MAX_TURN = 2.4
_MIN_INCIDENCE = 0.1


@subkernel
def radial_direction(helix: Helix, arc: float) -> tuple[float, float]:
    """The outward direction in the track's frame: its components along the track and to its left, in xy."""
    x, y, _ = position(helix, arc)
    phi = helix[1] - helix[2] * arc
    radius = math.hypot(x, y)
    cos, sin = math.cos(phi), math.sin(phi)
    return (x * cos + y * sin) / radius, (y * cos - x * sin) / radius


@subkernel
def _arc_to(surface: Surface, helix: Helix) -> float:
    """The arc length to an unbounded surface: negative if it lies behind, infinite if out of reach."""
    d0, _, omega, z0, tan_lambda = helix
    place = surface.place
    if surface.is_disk:
        arc = (math.copysign(place, tan_lambda) - z0) / tan_lambda if tan_lambda != 0 else math.inf
    elif place <= abs(d0):
        return -math.inf
    elif omega * d0 >= 1:
        return math.inf
    else:
        chord = math.sqrt((place**2 - d0**2) / (1 - omega * d0))
        arc = 2 * math.asin(min(abs(omega) * chord / 2, 1.0)) / abs(omega)
    return arc if abs(omega) * arc < _MAX_TURN else math.inf


@subkernel
def _within(surface: Surface, helix: Helix, arc: float) -> bool:
    x, y, z = position(helix, arc)
    extent = math.hypot(x, y) if surface.is_disk else abs(z)
    if not surface.low <= extent <= surface.high:
        return False
    return bool(surface.is_disk) or radial_direction(helix, arc)[0] > _MIN_INCIDENCE


@subkernel
def first_cursor(detector: Detector) -> Cursor:
    disk = 0
    while disk < len(detector) and not detector[disk].is_disk:
        disk += 1
    return 0, disk


@subkernel
def next_crossing(
    detector: Detector, helix: Helix, after: float, cursor: Cursor
) -> tuple[int, float, Cursor]:
    """The first surface beyond the arc length `after`, or -1; the arc length to it; and the new cursor."""
    cylinder, disk = cursor
    while True:
        in_barrel = cylinder < len(detector) and not detector[cylinder].is_disk
        to_cylinder = _arc_to(detector[cylinder], helix) if in_barrel else math.inf
        to_disk = _arc_to(detector[disk], helix) if disk < len(detector) else math.inf
        if to_cylinder < to_disk:
            surface, arc = cylinder, to_cylinder
            cylinder += 1
        elif to_disk < math.inf:
            surface, arc = disk, to_disk
            disk += 1
        else:
            return -1, math.inf, (cylinder, disk)
        if arc > max(after, 0.0) and _within(detector[surface], helix, arc):
            return surface, arc, (cylinder, disk)


@subkernel
def crossings(
    detector: Detector, helix: Helix, surfaces: NDArray[np.int64], arcs: NDArray[np.float64]
) -> int:
    """Fill in the surfaces that an undisturbed helix crosses from its perigee, in order; count them."""
    count = 0
    surface, arc, cursor = next_crossing(detector, helix, 0.0, first_cursor(detector))
    while surface >= 0:
        surfaces[count], arcs[count] = surface, arc
        count += 1
        surface, arc, cursor = next_crossing(detector, helix, arc, cursor)
    return count


@subkernel
def thickness(surface: Surface, helix: Helix, arc: float) -> float:
    """The radiation lengths that a track passes through in a surface."""
    slope = helix[4]
    normal = abs(slope) if surface.is_disk else radial_direction(helix, arc)[0]
    return float(surface.material * math.hypot(1.0, slope) / normal)


@subkernel
def scattering_angle(surface: Surface, helix: Helix, arc: float, mass: float) -> float:
    """Highland's width of the central 98% of the projected scattering angle, in radians."""
    momentum = surface.pt_times_omega / abs(helix[2]) * math.hypot(1.0, helix[4])
    beta = momentum / math.hypot(momentum, mass)
    length = thickness(surface, helix, arc)
    return 0.0136 / (beta * momentum) * math.sqrt(length) * (1 + 0.038 * math.log(length))


@subkernel
def misplacement(surface: Surface, helix: Helix, arc: float) -> tuple[float, float, float]:
    """How far from the true crossing a hit seems to be, within the surface, if that is misaligned."""
    x, y, _ = position(helix, arc)
    dx, dy, dz = (
        surface.shift[0] - surface.rotation * y,
        surface.shift[1] + surface.rotation * x,
        surface.shift[2],
    )
    cos, sin, slope = math.cos(helix[1] - helix[2] * arc), math.sin(helix[1] - helix[2] * arc), helix[4]
    further = dz / slope if surface.is_disk else (dx * x + dy * y) / (cos * x + sin * y)
    return further * cos - dx, further * sin - dy, further * slope - dz
