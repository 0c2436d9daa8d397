"""What hits tell about a track's perigee parameters, and what scattering takes away (Billoir's recursion).

A track is walked from its last surface inwards. The state is one symmetric 6 x 6 matrix ``A``: a change
``d`` of the five parameters has the chi-square ``(d, -1) A (d, -1)``. Without residuals, the upper 5 x 5
block alone gives the covariance.
"""

import math

import numpy as np
from numpy.typing import NDArray

from flavtag.vertexing.helix import PION_MASS
from nn_core.jit import subkernel
from samples.simulation.jets.detector import Surface, radial_direction, scattering_angle
from samples.simulation.jets.trajectory import Helix, position

Matrix = NDArray[np.float64]
Row = tuple[float, float, float, float, float]

MIN_HITS = 3
"""A track with fewer measuring surfaces is lost."""


@subkernel
def measure(surface: Surface, helix: Helix, arc: float, residual: tuple[float, float], rows: Matrix) -> None:
    """Fill `rows` (2, 6) with the two coordinates that a surface measures, in units of their errors.

    Each row has the derivatives by the five parameters, then the residual. The `residual` is given in the
    track's frame: to its left in xy, and in z.
    """
    _, phi0, omega, _, slope = helix
    x, y, _ = position(helix, arc)
    turn = omega * arc
    cos, sin = math.cos(phi0 - turn), math.sin(phi0 - turn)
    sagitta, lag = 2 * (math.sin(turn / 2) / omega) ** 2, (turn - math.sin(turn)) / omega**2
    left = (math.cos(turn), x * cos + y * sin, -sagitta, 0.0, 0.0, residual[0])
    up = (slope * math.sin(turn), slope * (y * cos - x * sin), -slope * lag, 1.0, arc, residual[1])

    # A step in the surface, seen from the track, moves it by (a, c) for r-phi and (b, d) for the other.
    along, across = radial_direction(helix, arc)
    a, c = along, slope * across
    b, d = (across, -slope * along) if surface.is_disk else (0.0, 1.0)
    determinant = a * d - b * c
    for i in range(6):
        rows[0, i] = (d * left[i] - b * up[i]) / (determinant * surface.sigma_rphi)
        rows[1, i] = (a * up[i] - c * left[i]) / (determinant * surface.sigma_along)


@subkernel
def add_hit(information: Matrix, rows: Matrix) -> None:
    """Add the two measurements that `measure` made."""
    for i in range(6):
        for j in range(6):
            information[i, j] += rows[0, i] * rows[0, j] + rows[1, i] * rows[1, j]


@subkernel
def _add_noise(information: Matrix, change: Row, sigma: float, work: Matrix) -> None:
    """Let the parameters further out differ by an unknown multiple of `change`, of width `sigma`."""
    weight = 1 / sigma**2
    for i in range(6):
        work[0, i] = 0.0
        for j in range(5):
            work[0, i] += information[i, j] * change[j]
    for i in range(5):
        weight += work[0, i] * change[i]
    for i in range(6):
        for j in range(6):
            information[i, j] -= work[0, i] * work[0, j] / weight


@subkernel
def add_material(information: Matrix, surface: Surface, helix: Helix, arc: float, work: Matrix) -> None:
    """Step inwards through a surface, in which the track may have scattered. `work` is (2, 6) scratch."""
    d0, phi0, omega, _, slope = helix
    x, y, _ = position(helix, arc)
    cos, sin = math.cos(phi0), math.sin(phi0)
    turn, stretch = omega * arc, 1 / (1 - omega * d0)
    # Tracking does not know what a particle is, and takes it for a pion.
    angle = scattering_angle(surface, helix, arc, PION_MASS)

    # A kink in azimuth turns the helix about this point.
    shift = (y * cos - x * sin) * stretch
    azimuth = (-(x * cos + y * sin), 1 + omega * shift, 0.0, -slope * shift, 0.0)
    _add_noise(information, azimuth, angle * math.hypot(1.0, slope), work)

    # A kink in dip keeps the momentum, so it changes the curvature too.
    swing = slope * math.sin(turn) * stretch
    steeper = 1 + slope**2
    dip = (
        -2 * slope * math.sin(turn / 2) ** 2 / omega,
        swing,
        omega * slope,
        -slope * (swing / omega - slope * arc) - steeper * arc,
        steeper,
    )
    _add_noise(information, dip, angle, work)


@subkernel
def solve(information: Matrix, result: Matrix) -> bool:
    """Put the covariance in ``result[:5, :5]`` and the best change in ``result[:5, 5]``, by Gauss-Jordan.

    Gives False if the hits do not determine the parameters.
    """
    for i in range(5):
        for j in range(6):
            result[i, j] = information[i, j]
    for k in range(5):
        pivot = result[k, k]
        if not pivot > 1e-11 * information[k, k]:
            return False
        result[k, k] = 1.0
        for j in range(6):
            result[k, j] /= pivot
        for i in range(5):
            if i != k:
                factor = result[i, k]
                result[i, k] = 0.0
                for j in range(6):
                    result[i, j] -= factor * result[k, j]
    return True
