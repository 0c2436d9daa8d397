"""The first half of the Marlin-style chain: particles are stepped through the surfaces and leave hits."""

import math

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import kernel, subkernel
from samples.simulation.jets.detector import (
    GAS,
    PASSIVE,
    Detector,
    first_cursor,
    misplacement,
    next_crossing,
    scattering_angle,
)
from samples.simulation.jets.geometry import Geometry
from samples.simulation.jets.particles import Particles, launch
from samples.simulation.jets.trajectory import Helix, position, through

SILICON_EFFICIENCY = 0.99
# Highland's width describes the central 98%. The rest are single hard scatters, with Rutherford's power law.
_HARD_FRACTION = 0.02
_HARD_THRESHOLD = 2.5


def digitise(geometry: Geometry, particles: Particles, random: np.random.Generator) -> NDArray[np.float64]:
    """Each charged particle's hit on each surface in mm, shape (particles, surfaces, 3); NaN for none."""
    detector, states = geometry.surfaces, particles.states(geometry.field)
    shape = (len(particles), len(detector))
    hits = np.full((*shape, 3), np.nan)
    _step(detector, states, particles.mass, kicks(shape, random), random.normal(size=(*shape, 2)), hits)
    efficiency = np.select([detector["kind"] == PASSIVE, detector["kind"] == GAS], [0, 1], SILICON_EFFICIENCY)
    hits[random.random(shape) >= efficiency] = np.nan
    return hits


def kicks(shape: tuple[int, ...], random: np.random.Generator) -> NDArray[np.float64]:
    """Pairs of projected scattering angles in units of Highland's width, shape (*shape, 2)."""
    angles = random.normal(size=(*shape, 2))
    hard = random.random(shape) < _HARD_FRACTION
    size = _HARD_THRESHOLD / np.sqrt(1 - random.random(hard.sum()))
    azimuth = random.uniform(0, 2 * np.pi, hard.sum())
    angles[hard] += np.column_stack([size * np.cos(azimuth), size * np.sin(azimuth)])
    return angles


@subkernel
def _deflect(helix: Helix, arc: float, sideways: float, upwards: float) -> tuple[Helix, float]:
    """The helix that leaves this point after an elastic deflection, and the point's arc length on it."""
    x, y, z = position(helix, arc)
    _, phi0, omega, _, slope = helix
    cos_dip = 1 / math.hypot(1.0, slope)
    sin_dip = slope * cos_dip
    forwards, vertical = cos_dip - upwards * sin_dip, sin_dip + upwards * cos_dip
    phi = phi0 - omega * arc + math.atan2(sideways, forwards)
    new_slope = vertical / math.hypot(forwards, sideways)
    return through(x, y, z, phi, omega * cos_dip * math.hypot(1.0, new_slope), new_slope)


@kernel
def _step(
    detector: Detector,
    states: NDArray[np.float64],
    masses: NDArray[np.float64],
    angles: NDArray[np.float64],
    noise: NDArray[np.float64],
    hits: NDArray[np.float64],
) -> None:
    for particle in range(len(states)):
        helix, arc = launch(states[particle])
        surface, arc, cursor = next_crossing(detector, helix, arc, first_cursor(detector))
        while surface >= 0:
            layer = detector[surface]
            (x, y, z), (dx, dy, dz) = position(helix, arc), misplacement(layer, helix, arc)
            x, y, z = x + dx, y + dy, z + dz
            radius = math.hypot(x, y)
            phi = math.atan2(y, x) + noise[particle, surface, 0] * layer.sigma_rphi / radius
            error = noise[particle, surface, 1] * layer.sigma_along
            if layer.is_disk:
                radius += error
            else:
                z += error
            hits[particle, surface, 0] = radius * math.cos(phi)
            hits[particle, surface, 1] = radius * math.sin(phi)
            hits[particle, surface, 2] = z

            width = scattering_angle(layer, helix, arc, masses[particle])
            kick = angles[particle, surface]
            helix, arc = _deflect(helix, arc, width * kick[0], width * kick[1])
            surface, arc, cursor = next_crossing(detector, helix, arc, cursor)
