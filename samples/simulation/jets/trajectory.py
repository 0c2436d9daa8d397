"""Points on a helix, and the helix through a point. The conventions are those of `flavtag.events.Tracks`."""

import math

from nn_core.jit import subkernel

Helix = tuple[float, float, float, float, float]
"""d0, phi, omega, z0 and tan(lambda). Arc lengths run from the perigee, projected on the xy plane."""


@subkernel
def position(helix: Helix, arc: float) -> tuple[float, float, float]:
    """The point that the particle has reached after this arc length."""
    d0, phi, omega, z0, slope = helix
    half_turn = omega * arc / 2
    chord = 2 * math.sin(half_turn) / omega
    x = chord * math.cos(phi - half_turn) - d0 * math.sin(phi)
    y = chord * math.sin(phi - half_turn) + d0 * math.cos(phi)
    return x, y, z0 + slope * arc


@subkernel
def through(x: float, y: float, z: float, phi: float, omega: float, slope: float) -> tuple[Helix, float]:
    """The helix that passes this point in this direction, and the arc length of the point on it."""
    ahead, left = x * math.cos(phi) + y * math.sin(phi), y * math.cos(phi) - x * math.sin(phi)
    turn = math.atan2(omega * ahead, 1 - omega * left)
    d0 = (2 * left - omega * (x * x + y * y)) / (1 + math.hypot(omega * ahead, 1 - omega * left))
    return (d0, phi + turn, omega, z - slope * turn / omega, slope), turn / omega
