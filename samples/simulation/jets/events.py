"""From collisions to jets with their tracks, through either chain."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flavtag.events import Events, Tracks
from flavtag.vertexing.helix import PION_MASS
from samples.jets.clustering import durham
from samples.jets.field import momenta
from samples.jets.truth import match_flavour, match_parton
from samples.simulation.jets import marlin, sgv
from samples.simulation.jets.collisions import ELECTRON, MUON, PHOTON, collide
from samples.simulation.jets.geometry import Geometry
from samples.simulation.jets.particles import Measured, Particles
from samples.simulation.jets.v0 import mark_v0s

CHAINS = {"sgv": sgv.track, "marlin": marlin.track}

# Stochastic terms of the calorimeters, in sqrt(GeV).
_ELECTROMAGNETIC, _HADRONIC = 0.17, 0.6
# Particle flow falls back on the calorimeter where the curvature is known worse than this.
_MAX_CURVATURE_ERROR = 0.1
# For each lepton: the lowest momentum in GeV, the efficiency, and the share of hadrons taken for one.
_LEPTON_IDENTIFICATION = {ELECTRON: (1.0, 0.90, 0.01), MUON: (3.0, 0.95, 0.01)}


@dataclass(frozen=True)
class Batch:
    """Some events to simulate, at an `energy` in GeV. The collisions do not depend on the `chain`."""

    chain: str
    energy: float
    seed: int
    index: int
    count: int
    geometry: Geometry


def simulate(batch: Batch) -> Events:
    """Generate a batch, measure it, and cluster each event into two Durham jets."""
    seed = (batch.seed, batch.index, round(batch.energy * 1000))
    # Only tracking draws from its stream, so everything else is the same in both chains.
    common, tracking = np.random.default_rng(seed).spawn(2)
    geometry = batch.geometry
    collisions = collide(geometry, batch.energy, batch.count, seed, common)
    particles = collisions.visible
    charged = np.flatnonzero(particles.charge)
    measured = CHAINS[batch.chain](geometry, particles[charged], tracking)

    flow = _particle_flow(particles, charged, measured, geometry.field, common)
    jets, jet_of_particle = durham(flow, np.bincount(particles.event, minlength=batch.count), 2)
    lepton = _identify_leptons(particles, common)

    tracked, helix = charged[measured.found], measured.helix[measured.found]
    helix[:, 1] %= 2 * np.pi
    row, column = np.tril_indices(5)
    tracks = Tracks(
        offsets=np.searchsorted(particles.event[tracked], np.arange(batch.count + 1)),
        jet=jet_of_particle[tracked],
        charge=np.sign(helix[:, 2]).astype(np.int32),
        helix=helix.astype(np.float32),
        covariance=measured.covariance[measured.found][:, row, column].astype(np.float32),
        hits=measured.hits(geometry)[measured.found].astype(np.int32),
        lepton=lepton[tracked],
    )
    jets = replace(jets, flavour=match_flavour(jets, collisions.generated))
    jets = replace(jets, parton=match_parton(jets, collisions.generated))
    return mark_v0s(Events(np.full(batch.count, geometry.field, np.float32), jets, tracks))


def _particle_flow(
    particles: Particles,
    charged: NDArray[np.int64],
    measured: Measured,
    field: float,
    random: np.random.Generator,
) -> NDArray[np.float64]:
    """The measured four-momentum of every particle, from its track where that is good enough."""
    stochastic = np.where(np.isin(np.abs(particles.pdg), (ELECTRON, PHOTON)), _ELECTROMAGNETIC, _HADRONIC)
    # A gamma distribution has the right width and never gives a negative energy.
    quanta = particles.momentum[:, 3] / stochastic**2
    flow: NDArray[np.float64] = particles.momentum * (random.gamma(quanta) / quanta)[:, None]

    precise = measured.covariance[:, 2, 2] < (_MAX_CURVATURE_ERROR * measured.helix[:, 2]) ** 2
    good = measured.found & precise
    momentum = momenta(measured.helix[good], field)
    flow[charged[good]] = np.column_stack([momentum, np.hypot(np.linalg.norm(momentum, axis=1), PION_MASS)])
    return flow


def _identify_leptons(particles: Particles, random: np.random.Generator) -> NDArray[np.int32]:
    lepton = np.zeros(len(particles), np.int32)
    for code, (threshold, efficiency, mistake) in _LEPTON_IDENTIFICATION.items():
        chance = np.where(np.abs(particles.pdg) == code, efficiency, mistake)
        lepton[(particles.momentum[:, 3] > threshold) & (random.random(len(particles)) < chance)] = code
    return lepton
