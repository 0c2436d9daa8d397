"""Pile-up and the underlying event, drawn from a pool of soft collisions that is simulated once."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from nn_core.jit import kernel
from nn_core.ragged import offsets_of
from samples.simulation import pythia
from samples.simulation.tau import collisions
from samples.simulation.tau.tracker import find_tracks
from samples.simulation.tau.transport import impacts, interact
from tauid.regions import Groups, Records, wrapped

#: The length of the luminous region in mm.
BEAM_SPOT = 35.0

# Diffraction, the rest of the inelastic cross-section, leaves little in the central detector.
_NON_DIFFRACTIVE = 0.72
# The underlying event is about as dense as this many soft collisions.
_UNDERLYING = 2.2
_BATCH = 500


@dataclass(frozen=True)
class Response:
    """The tracks and the calorimeter impacts of each of some collisions."""

    tracks: Groups
    impacts: Groups

    @classmethod
    def of(cls, particles: Groups, rng: Generator) -> "Response":
        """Take the particles through the tracker."""
        particles = interact(particles, rng)
        return cls(find_tracks(particles, rng), impacts(particles))


@functools.lru_cache(maxsize=1)
def pool(size: int, energy: float) -> Response:
    """Simulate ``size`` soft collisions at the centre of the detector, at ``energy`` GeV.

    The seed is fixed. With a pool of its own, a sample's pile-up would tell a network which sample it is.
    """
    settings = ("SoftQCD:nonDiffractive = on", f"Beams:eCM = {energy}", *collisions.DETECTOR_DECAYS)
    generator = pythia.Generator(settings, seed=0)
    counts = [min(_BATCH, size - done) for done in range(0, size, _BATCH)]
    batches = [collisions.particles(generator.events(count), np.zeros(count)) for count in counts]
    sizes = np.concatenate([[0], *(batch.stop - batch.start for batch in batches)])
    particles = Groups.of(np.concatenate([batch.values for batch in batches]), np.cumsum(sizes))
    return Response.of(particles, np.random.default_rng(0))


def underlying_event(soft: Response, vertex_z: NDArray[np.float64], rng: Generator) -> Response:
    """Draw the soft activity of hard collisions at ``vertex_z``."""
    counts = 1 + rng.poisson(_UNDERLYING - 1, len(vertex_z))
    return _draw(soft, counts, np.repeat(vertex_z, counts), rng)


def pileup(soft: Response, mu: NDArray[np.float64], rng: Generator) -> Response:
    """Draw the other collisions of bunch crossings with a mean of ``mu`` each."""
    counts = rng.poisson(_NON_DIFFRACTIVE * mu)
    return _draw(soft, counts, rng.normal(0, BEAM_SPOT, counts.sum()), rng)


def merged(*parts: Groups) -> Groups:
    """Join the packed groups of the same events, event by event."""
    sizes = [part.stop - part.start for part in parts]
    offsets = offsets_of(np.sum(sizes, axis=0))
    values = np.empty(offsets[-1], parts[0].values.dtype)
    free = offsets[:-1]
    for part, size in zip(parts, sizes, strict=True):
        _raw(values)[np.repeat(free - part.start, size) + np.arange(len(part.values))] = _raw(part.values)
        free = free + size
    return Groups.of(values, offsets)


def _raw(values: Records) -> Records:
    """NumPy copies records field by field, but plain bytes at once."""
    return values.view(f"V{values.itemsize}")


def _draw(soft: Response, counts: NDArray[np.int64], z: NDArray[np.float64], rng: Generator) -> Response:
    """Overlay ``counts[i]`` collisions in event ``i``, each turned about the beam and moved along it."""
    chosen = rng.integers(len(soft.tracks.start), size=len(z))
    turn = rng.uniform(-np.pi, np.pi, len(z))
    first = offsets_of(counts)
    tracks, track_ends = _turned(soft.tracks.take(chosen), turn)
    tracks["z0"] += np.repeat(z, np.diff(track_ends))
    # The calorimeter is too far away for the shift to matter to particles that point anywhere.
    hits, hit_ends = _turned(soft.impacts.take(chosen), turn)
    return Response(Groups.of(tracks, track_ends[first]), Groups.of(hits, hit_ends[first]))


@kernel
def _turned(groups: Groups, turn: NDArray[np.float64]) -> tuple[Records, NDArray[np.int64]]:
    out = np.empty((groups.stop - groups.start).sum(), groups.values.dtype)
    offsets = np.zeros(len(turn) + 1, np.int64)
    end = 0
    for i in range(len(turn)):
        for row in range(groups.start[i], groups.stop[i]):
            out[end] = groups.values[row]
            out[end]["phi"] = wrapped(out[end]["phi"] + turn[i])
            end += 1
        offsets[i + 1] = end
    return out, offsets
