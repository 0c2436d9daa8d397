"""Electromagnetic and hadronic showers, as spots of energy drawn from their profiles. MeV and mm.

Depths here are in the absorber alone, without the gaps between the calorimeters.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from nn_core.jit import subkernel
from samples.simulation.tau.cells import FIRST_CELL, SIDES, WIDTH
from samples.simulation.tau.transport import CALORIMETER_RADIUS, CALORIMETER_Z, ELECTROMAGNETIC, MUON

# Where each layer starts and ends. The cryostat between the third and the fourth measures nothing.
_FRONT = (0.0, 110.0, 430.0, 540.0, 860.0, 1700.0)
_BACK = (110.0, 430.0, 480.0, 860.0, 1700.0, 2100.0)
_RADIATION_LENGTH, _INTERACTION_LENGTH, _CRITICAL_ENERGY = 20.0, 270.0, 10.0
# The solenoid and the cryostat in front, in radiation lengths.
_UPSTREAM = 1.5
_IONISATION = 0.6
# The calorimeter does not compensate: it sees this much of what is not a neutral pion.
_HADRONIC_RESPONSE = 0.6
_EM_SAMPLING, _HADRONIC_SAMPLING = 0.10, 0.45
_NEUTRAL_PIONS = 3


class Shower(NamedTuple):
    """Where a shower's axis lies within its region, and its distance from the beam at the face."""

    eta: float
    phi: float
    radius: float
    sin_theta: float


@subkernel
def face_radius(eta: float) -> float:
    """Return the distance of the calorimeter's face from the beam."""
    return min(CALORIMETER_RADIUS, CALORIMETER_Z / (abs(math.sinh(eta)) + 1e-12))


@subkernel
def _spot(
    cells: NDArray[np.float64], shower: Shower, energy: float, depth: float, x: float, y: float
) -> None:
    """Add energy at a depth, and at (x, y) from the axis."""
    for layer in range(len(SIDES)):
        if _FRONT[layer] <= depth < _BACK[layer]:
            radius, side = shower.radius + depth * shower.sin_theta, SIDES[layer]
            row = ((shower.eta + x / radius) / WIDTH + 0.5) * side
            column = ((shower.phi + y / radius) / WIDTH + 0.5) * side
            if 0 <= row < side and 0 <= column < side:
                cells[FIRST_CELL[layer] + int(row) * side + int(column)] += energy * shower.sin_theta
            return


@subkernel
def _sideways(median: float, rng: Generator) -> tuple[float, float]:
    """Draw from the lateral profile ``2 r R^2 / (r^2 + R^2)^2``, whose median is R."""
    while True:
        x, y = 2 * rng.random() - 1, 2 * rng.random() - 1
        # The square of the radius of a point in a disc is uniform, which spares a sine and a cosine.
        uniform = x * x + y * y
        if uniform < 0.99:
            scale = median / math.sqrt(1 - uniform)
            return x * scale, y * scale


@subkernel
def _sampled(energy: float, term: float, rng: Generator) -> float:
    return energy * max(1 + term * math.sqrt(1000 / (energy + 300)) * rng.standard_normal(), 0.0)


@subkernel
def _spot_count(energy: float) -> int:
    return 2 + int(min(0.5 * math.sqrt(energy), 200.0))


@subkernel
def _electromagnetic(
    cells: NDArray[np.float64],
    shower: Shower,
    energy: float,
    start: tuple[float, float, float],
    rng: Generator,
) -> None:
    """Deposit a gamma profile in depth that widens as it goes, from ``start`` = (depth, x, y)."""
    peak = max(math.log(energy / _CRITICAL_ENERGY + 1) - 1.5 + rng.standard_exponential() * 9 / 7, 0.5)
    count = _spot_count(energy)
    share = _sampled(energy, _EM_SAMPLING, rng) / count
    for _ in range(count):
        lengths = 2 * rng.standard_gamma(1 + peak / 2)
        x, y = _sideways(6 + 9 * min(lengths / peak, 3.0), rng)
        # The presampler recovers what is lost in front of it.
        depth = max(start[0] + lengths * _RADIATION_LENGTH, 0.0)
        _spot(cells, shower, share, depth, start[1] + x, start[2] + y)


@subkernel
def _ionise(cells: NDArray[np.float64], shower: Shower, reach: float) -> None:
    for layer in range(len(SIDES)):
        path = min(reach, _BACK[layer]) - _FRONT[layer]
        if path > 0:
            _spot(cells, shower, _IONISATION * path, _FRONT[layer], 0.0, 0.0)


@subkernel
def _hadronic(cells: NDArray[np.float64], shower: Shower, energy: float, rng: Generator) -> None:
    """Deposit a track to the first interaction, then a few neutral pions inside a wide hadronic cloud."""
    start = min(_INTERACTION_LENGTH * rng.standard_exponential(), 0.8 * energy / _IONISATION)
    _ionise(cells, shower, start)
    energy -= _IONISATION * start
    # The neutral pions' share grows with energy, and varies widely from shower to shower.
    mean = 1 - (1 + energy / 700) ** -0.17
    neutral = energy * min(mean * rng.standard_gamma(4.0) / 4, 0.95)
    left, depth = neutral, start
    for k in range(_NEUTRAL_PIONS):
        part = left if k == _NEUTRAL_PIONS - 1 else left * rng.random()
        x, y = _sideways(8 + 0.12 * (depth - start), rng)
        _electromagnetic(cells, shower, part, (depth, x, y), rng)
        left -= part
        depth += 0.6 * _INTERACTION_LENGTH * rng.standard_exponential()
    count = _spot_count(0.3 * (energy - neutral))
    share = _HADRONIC_RESPONSE * _sampled(energy - neutral, _HADRONIC_SAMPLING, rng) / count
    length = 0.1 * _INTERACTION_LENGTH * math.log(2 + energy / 100)
    for _ in range(count):
        beyond = length * (rng.standard_exponential() + rng.standard_exponential())
        x, y = _sideways(55 + 0.1 * beyond, rng)
        _spot(cells, shower, share, start + beyond, x, y)


@subkernel
def deposit(cells: NDArray[np.float64], impact: np.void, eta: float, phi: float, rng: Generator) -> None:
    """Add to ``cells`` the ET that a particle leaves, entering at ``eta`` and ``phi`` from their centre."""
    shower = Shower(eta, phi, face_radius(impact["eta"]), 1 / math.cosh(impact["eta"]))
    if impact["kind"] == ELECTROMAGNETIC:
        _electromagnetic(cells, shower, impact["energy"], (-_UPSTREAM * _RADIATION_LENGTH, 0.0, 0.0), rng)
    elif impact["kind"] == MUON:
        _ionise(cells, shower, impact["energy"] / _IONISATION)
    else:
        _hadronic(cells, shower, impact["energy"], rng)
