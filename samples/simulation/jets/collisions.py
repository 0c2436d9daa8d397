"""The part that both chains share: Pythia's events, the beam spot and photon conversions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nn_core.jit import kernel
from samples.jets.truth import Generated
from samples.simulation.jets.detector import Detector, first_cursor, next_crossing, thickness
from samples.simulation.jets.geometry import Geometry
from samples.simulation.jets.particles import Particles, launch
from samples.simulation.jets.trajectory import position

ELECTRON, MUON, PHOTON = 11, 13, 22
_NEUTRINOS = (12, 14, 16)
_MAX_COS_THETA = 0.995
_MIN_PT = 0.1
_PROCESS = (
    "Beams:idA = 11",
    "Beams:idB = -11",
    "PDF:lepton = off",
    "WeakSingleBoson:ffbar2gmZ = on",
    "23:onMode = off",
    "23:onIfAny = 1 2 3 4 5",
    # K0S and hyperons that get this far are left to the calorimeter.
    "ParticleDecays:limitCylinder = on",
    "ParticleDecays:xyMax = 1740",
    "ParticleDecays:zMax = 2250",
    # Spin correlations in the few tau decays would take as long as all the rest.
    "TauDecays:mode = 0",
)


@dataclass(frozen=True)
class Collisions:
    """The particles that the detector can see, and the generator's whole record for the truth."""

    visible: Particles
    generated: Generated


def collide(
    geometry: Geometry, energy: float, count: int, seed: tuple[int, ...], random: np.random.Generator
) -> Collisions:
    """Make `count` events of e+e- to u, d, s, c or b quarks at `energy` GeV; the beams do not radiate."""
    from samples.simulation.pythia import Generator  # Here, because the chains themselves need no Pythia

    record = Generator((*_PROCESS, f"Beams:eCM = {energy}"), seed).events(count)
    event, mother = record.event, record.mothers[:, 0]
    generated = Generated(
        event, record.pdg, np.where(mother >= 0, record.pdg[mother], 0), record.momentum[:, :3]
    )

    vertex = record.vertex + random.normal(0, geometry.beam_spot, (count, 3))[event]
    charge = np.rint(record.charge).astype(np.int64)
    particles = Particles(event, record.pdg.astype(np.int64), charge, record.momentum, vertex)
    particles = particles[(record.status > 0) & ~np.isin(np.abs(record.pdg), _NEUTRINOS)]
    return Collisions(_accepted(convert_photons(geometry, _accepted(particles), random)), generated)


def _accepted(particles: Particles) -> Particles:
    momentum = np.linalg.norm(particles.momentum[:, :3], axis=1)
    central = np.abs(particles.momentum[:, 2]) < _MAX_COS_THETA * momentum
    return particles[central & (np.where(particles.charge != 0, particles.pt, momentum) > _MIN_PT)]


def convert_photons(geometry: Geometry, particles: Particles, random: np.random.Generator) -> Particles:
    """Replace the photons that convert in the tracker by collinear pairs, sharing the energy at random."""
    photons = np.flatnonzero(particles.pdg == PHOTON)
    places = np.full((len(photons), 3), np.nan)
    states = particles[photons].states(geometry.field)
    _conversion_points(geometry.surfaces, states, random.exponential(9 / 7, len(photons)), places)
    converts = ~np.isnan(places[:, 0])

    copies = np.ones(len(particles), np.int64)
    copies[photons[converts]] = 2
    result = particles[np.repeat(np.arange(len(particles)), copies)]
    positron = np.cumsum(copies)[photons[converts]] - 1
    share = random.random((len(positron), 1))
    for rows, charge, fraction in ((positron, 1, share), (positron - 1, -1, 1 - share)):
        result.pdg[rows], result.charge[rows] = -charge * ELECTRON, charge
        result.momentum[rows] *= fraction
        result.vertex[rows] = places[converts]
    return result


@kernel
def _conversion_points(
    detector: Detector,
    states: NDArray[np.float64],
    free_path: NDArray[np.float64],
    places: NDArray[np.float64],
) -> None:
    """Follow each photon until it has crossed its `free_path`, in radiation lengths."""
    for photon in range(len(states)):
        line, arc = launch(states[photon])
        left = free_path[photon]
        surface, arc, cursor = next_crossing(detector, line, arc, first_cursor(detector))
        while surface >= 0:
            left -= thickness(detector[surface], line, arc)
            if left < 0:
                # Just past the surface, so that rounding does not decide whether the pair leaves hits in it.
                places[photon, 0], places[photon, 1], places[photon, 2] = position(line, arc + 0.01)
                break
            surface, arc, cursor = next_crossing(detector, line, arc, cursor)
