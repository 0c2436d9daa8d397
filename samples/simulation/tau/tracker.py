"""A trigger's fast tracking: hits, inefficiency and smeared parameters. MeV, mm and radians."""

import math

import numpy as np
from numpy.random import Generator

from nn_core.jit import kernel, subkernel
from samples.simulation.tau.transport import (
    ELECTROMAGNETIC,
    PIXEL_RADII,
    STRIP_RADII,
    arc_from_perigee,
    path_factor,
    position_after,
)
from tauid.regions import TRACK, Groups, Records, delta_r, members, wrapped

_LOWEST_PT, _WIDEST_ETA, _WIDEST_D0 = 500.0, 2.5, 10.0
# The pattern recognition is at its plateau well above this pT.
_PLATEAU, _TURN_ON = 0.98, 500.0
_HIT_EFFICIENCY, _OVERLAP, _IBL_NOT_EXPECTED = 0.98, 0.1, 0.02
# A track that starts in or behind a layer can still take a neighbour's hit there.
_STOLEN_HIT = 0.08
_FEWEST_HITS_TO_FIND, _FEWEST_SILICON_HITS, _FEWEST_PIXEL_HITS = 6, 7, 2
# Tracks this close in angle share their pixel clusters, and the softer one is often lost.
_MERGING_ANGLE, _MERGING_LOSS = 0.002, 0.7
_TAIL_FRACTION, _TAIL_WIDTH = 0.04, 3.0
# The radiation lengths that shape an electron's fitted momentum.
_RADIATOR = 0.1


@subkernel
def _hits(particle: np.void, radius: float, rng: Generator) -> int:
    """Count the hits in one sensor layer: 0, 1, or 2 where modules overlap."""
    if radius > particle["last_radius"]:
        return 0
    if radius < math.hypot(particle["x"], particle["y"]) + 1:
        return int(rng.random() < _STOLEN_HIT)
    chance = rng.random()
    return int(chance < _HIT_EFFICIENCY) + int(chance < _OVERLAP)


@subkernel
def _count_hits(particle: np.void, track: np.void, rng: Generator) -> tuple[int, bool]:
    """Fill the hit counts, and return their total and whether the innermost layer has one."""
    innermost = _hits(particle, PIXEL_RADII[0], rng)
    pixel, strip = innermost, 0
    for radius in PIXEL_RADII[1:]:
        pixel += _hits(particle, radius, rng)
    for radius in STRIP_RADII:
        # A strip module has two sides.
        strip += max(2 * _hits(particle, radius, rng) - int(rng.random() > _HIT_EFFICIENCY), 0)
    track["nIBLHitsAndExp"] = 1 if rng.random() < _IBL_NOT_EXPECTED else innermost
    track["nPixelHitsPlusDeadSensors"], track["nSCTHitsPlusDeadSensors"] = pixel, strip
    track["enough_hits"] = pixel >= _FEWEST_PIXEL_HITS and pixel + strip >= _FEWEST_SILICON_HITS
    return pixel + strip, innermost > 0


@subkernel
def _is_hidden(particle: np.void, event: Records, rng: Generator) -> bool:
    for other in event:
        if other["charge"] and other["pt"] > particle["pt"] and abs(other["eta"] - particle["eta"]) < 0.01:
            closeness = delta_r(other, particle["eta"], particle["phi"]) / _MERGING_ANGLE
            if rng.random() < _MERGING_LOSS * math.exp(-(closeness**2)):
                return True
    return False


@subkernel
def _fit(particle: np.void, track: np.void, has_innermost: bool, rng: Generator) -> None:
    """Fill the perigee parameters, with resolutions from the sensors and from multiple scattering."""
    pt, cosh = particle["pt"], math.cosh(particle["eta"])
    x, y, z, phi = position_after(particle, -arc_from_perigee(particle))
    scattering = 1000 / pt * math.sqrt(cosh)
    lever = 1.0 if has_innermost else 1.8 if track["nPixelHitsPlusDeadSensors"] >= 2 else 6.0
    track["d0_error"] = lever * math.hypot(0.013, 0.07 * scattering)
    track["z0_error"] = lever * math.hypot(0.06, 0.09 * scattering * cosh)
    tail = _TAIL_WIDTH if rng.random() < _TAIL_FRACTION else 1.0
    track["d0"] = y * math.cos(phi) - x * math.sin(phi) + tail * track["d0_error"] * rng.standard_normal()
    track["z0"] = z + tail * track["z0_error"] * rng.standard_normal()
    angle_error = tail * math.hypot(0.0002, 0.0015 * scattering)
    track["eta"] = particle["eta"] + angle_error * rng.standard_normal()
    track["phi"] = wrapped(phi + angle_error * rng.standard_normal())
    if particle["kind"] == ELECTROMAGNETIC:
        # Bethe and Heitler's law for the energy that bremsstrahlung leaves.
        pt *= math.exp(-rng.standard_gamma(_RADIATOR * path_factor(particle["eta"]) / math.log(2)))
    curvature_error = tail * math.hypot(0.015, 4e-7 * pt) * math.sqrt(cosh)
    track["pt"] = pt / max(abs(1 + curvature_error * rng.standard_normal()), 0.1)


@kernel
def find_tracks(events: Groups, rng: Generator) -> Groups:
    """Reconstruct the charged particles of each event as `tauid.regions.TRACK`."""
    out = np.zeros(len(events.values), TRACK)
    offsets = np.zeros(len(events.start) + 1, np.int64)
    end = 0
    for i in range(len(events.start)):
        event = members(events, i)
        for particle in event:
            if not particle["charge"] or particle["pt"] < _LOWEST_PT or abs(particle["eta"]) > _WIDEST_ETA:
                continue
            track = out[end]
            hits, has_innermost = _count_hits(particle, track, rng)
            efficiency = _PLATEAU * (1 - math.exp(-particle["pt"] / _TURN_ON))
            is_found = hits >= _FEWEST_HITS_TO_FIND and rng.random() < efficiency
            if is_found and not _is_hidden(particle, event, rng):
                _fit(particle, track, has_innermost, rng)
                end += track["pt"] > _LOWEST_PT and abs(track["d0"]) < _WIDEST_D0
        offsets[i + 1] = end
    return Groups(out[:end], offsets[:-1], offsets[1:])
