"""The SGV-style chain: a track's covariance is computed from the geometry, and its helix smeared with it."""

import math

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import kernel
from samples.simulation.jets.detector import PASSIVE, Detector, crossings, misplacement
from samples.simulation.jets.geometry import Geometry
from samples.simulation.jets.information import MIN_HITS, add_hit, add_material, measure, solve
from samples.simulation.jets.particles import Measured, Particles, launch


def track(geometry: Geometry, particles: Particles, random: np.random.Generator) -> Measured:
    """Measure charged particles. No hit is made, lost or confused, so the errors are exactly Gaussian."""
    tracks = Measured.blank(len(particles), geometry)
    states = particles.states(geometry.field)
    _true_tracks(geometry.surfaces, states, tracks.found, tracks.helix, tracks.covariance, tracks.surfaces)
    factor = np.linalg.cholesky(tracks.covariance[tracks.found])
    tracks.helix[tracks.found] += np.einsum("tij,tj->ti", factor, random.normal(size=(len(factor), 5)))
    return tracks


@kernel
def _true_tracks(
    detector: Detector,
    states: NDArray[np.float64],
    found: NDArray[np.bool_],
    helices: NDArray[np.float64],
    covariances: NDArray[np.float64],
    measured: NDArray[np.bool_],
) -> None:
    surfaces, arcs = np.empty(len(detector), np.int64), np.empty(len(detector))
    information, result, rows = np.empty((6, 6)), np.empty((5, 6)), np.empty((2, 6))
    for particle in range(len(states)):
        helix, birth = launch(states[particle])
        information.fill(0.0)
        hits = 0
        # Tracking cannot know where a particle was born, so the material counts all the way in.
        for k in range(crossings(detector, helix, surfaces, arcs) - 1, -1, -1):
            surface = detector[surfaces[k]]
            add_material(information, surface, helix, arcs[k], rows)
            if arcs[k] > birth and surface.kind != PASSIVE:
                (x, y, z), phi = misplacement(surface, helix, arcs[k]), helix[1] - helix[2] * arcs[k]
                ahead, left = x * math.cos(phi) + y * math.sin(phi), y * math.cos(phi) - x * math.sin(phi)
                measure(surface, helix, arcs[k], (left, z - ahead * helix[4]), rows)
                add_hit(information, rows)
                measured[particle, surfaces[k]] = True
                hits += 1
        found[particle] = hits >= MIN_HITS and solve(information, result)
        for i in range(5):
            helices[particle, i] = helix[i] + result[i, 5]
            for j in range(5):
                covariances[particle, i, j] = result[i, j]
