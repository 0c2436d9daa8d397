"""The SGV-style chain: a track's covariance is computed from the geometry, and its helix smeared with it."""

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import kernel
from samples.simulation.jets.detector import N_SURFACES, PASSIVE, SURFACES, crossings
from samples.simulation.jets.information import MIN_HITS, add_hit, add_material, measure, solve
from samples.simulation.jets.particles import Measured, Particles, launch


def track(particles: Particles, random: np.random.Generator) -> Measured:
    """Measure charged particles. No hit is made, lost or confused, so the errors are exactly Gaussian."""
    tracks = Measured.blank(len(particles))
    _true_tracks(particles.states, tracks.found, tracks.helix, tracks.covariance, tracks.surfaces)
    factor = np.linalg.cholesky(tracks.covariance[tracks.found])
    tracks.helix[tracks.found] += np.einsum("tij,tj->ti", factor, random.normal(size=(len(factor), 5)))
    return tracks


@kernel
def _true_tracks(
    states: NDArray[np.float64],
    found: NDArray[np.bool_],
    helices: NDArray[np.float64],
    covariances: NDArray[np.float64],
    measured: NDArray[np.bool_],
) -> None:
    surfaces, arcs = np.empty(N_SURFACES, np.int64), np.empty(N_SURFACES)
    information, result, rows = np.empty((6, 6)), np.empty((5, 6)), np.empty((2, 6))
    for particle in range(len(states)):
        helix, birth = launch(states[particle])
        information.fill(0.0)
        hits = 0
        # Tracking cannot know where a particle was born, so the material counts all the way in.
        for k in range(crossings(helix, surfaces, arcs) - 1, -1, -1):
            add_material(information, surfaces[k], helix, arcs[k], rows)
            if arcs[k] > birth and SURFACES[surfaces[k]]["kind"] != PASSIVE:
                measure(surfaces[k], helix, arcs[k], (0.0, 0.0), rows)
                add_hit(information, rows)
                measured[particle, surfaces[k]] = True
                hits += 1
        found[particle] = hits >= MIN_HITS and solve(information, result)
        for i in range(5):
            helices[particle, i] = helix[i]
            for j in range(5):
                covariances[particle, i, j] = result[i, j]
