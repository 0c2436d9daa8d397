"""Particles on their way through the tracker's field and material. MeV, mm and radians.

The geometry is ATLAS's, reduced to cylinders: a 2 T solenoid, four pixel and four strip layers.
"""

import math

import numpy as np
from numpy.random import Generator

from nn_core.jit import kernel, subkernel
from tauid.regions import Groups, Records, members
from tauid.variables import PION_MASS

#: How a particle behaves in matter. Electrons and photons are told apart by their charge.
ELECTROMAGNETIC, HADRON, MUON = 0, 1, 2

#: A particle where it starts. ``last_radius`` is where it interacts; infinite if it leaves the tracker.
PARTICLE = np.dtype(
    [(name, np.float64) for name in ("pt", "eta", "phi", "x", "y", "z", "last_radius")]
    + [("charge", np.int32), ("kind", np.int32)]
)
#: A particle where it enters the calorimeter, as seen from the centre of the detector.
IMPACT = np.dtype([(name, np.float64) for name in ("energy", "eta", "phi")] + [("kind", np.int64)])

PIXEL_RADII = (33.0, 50.0, 88.0, 122.0)
STRIP_RADII = (299.0, 371.0, 443.0, 514.0)
CALORIMETER_RADIUS, CALORIMETER_Z = 1500.0, 3700.0

# The beam pipe, the silicon with its services, and the straw tracker: radius and radiation lengths.
_RADII = (24.0, *PIXEL_RADII, 230.0, *STRIP_RADII, 800.0)
_THICKNESS = (0.005, 0.015, 0.03, 0.03, 0.03, 0.04, 0.03, 0.03, 0.03, 0.03, 0.18)
_INTERACTION_LENGTHS_PER_X0 = 0.33
_MOST_SECONDARIES = 6
_SECONDARY_KICK = 300.0
_MEV_PER_MM = 0.2998 * 2.0


@subkernel
def _bending_radius(particle: np.void) -> float:
    """Return the radius of the helix, positive for a left turn. Neutral particles get a huge one."""
    return -particle["pt"] / (_MEV_PER_MM * particle["charge"]) if particle["charge"] else 1e9


@subkernel
def path_factor(eta: float) -> float:
    """Return how much more material lies at ``eta`` than at 0. The end-cap's discs stop the growth."""
    return min(math.cosh(eta), 2.6)


@subkernel
def _helix_centre(particle: np.void) -> tuple[float, float]:
    """Return x and y of the helix's axis."""
    radius, phi = _bending_radius(particle), particle["phi"]
    return particle["x"] - radius * math.sin(phi), particle["y"] + radius * math.cos(phi)


@subkernel
def arc_from_perigee(particle: np.void) -> float:
    """Return the transverse path from the helix's closest point to the beam to where the particle starts."""
    radius, sin, cos = _bending_radius(particle), math.sin(particle["phi"]), math.cos(particle["phi"])
    along, across = particle["x"] * cos + particle["y"] * sin, particle["y"] * cos - particle["x"] * sin
    return abs(radius) * math.atan2(along, abs(radius) + across * math.copysign(1, radius))


@subkernel
def _arc_to(particle: np.void, cylinder: float) -> float:
    """Return the transverse path to a cylinder around the beam; infinite if the particle curls up inside."""
    if not particle["charge"]:
        along = particle["x"] * math.cos(particle["phi"]) + particle["y"] * math.sin(particle["phi"])
        inside = cylinder**2 - particle["x"] ** 2 - particle["y"] ** 2
        return math.sqrt(max(inside + along**2, 0.0)) - float(along)
    radius = _bending_radius(particle)
    centre = math.hypot(*_helix_centre(particle))
    cosine = (centre**2 + radius**2 - cylinder**2) / (2 * centre * abs(radius))
    if abs(cosine) > 1:
        return math.inf
    return abs(radius) * math.acos(cosine) - arc_from_perigee(particle)


@subkernel
def position_after(particle: np.void, arc: float) -> tuple[float, float, float, float]:
    """Return x, y, z and the direction phi after a transverse path."""
    radius = _bending_radius(particle)
    turn = arc / radius
    chord, middle = 2 * radius * math.sin(turn / 2), particle["phi"] + turn / 2
    return (
        particle["x"] + chord * math.cos(middle),
        particle["y"] + chord * math.sin(middle),
        particle["z"] + arc * math.sinh(particle["eta"]),
        particle["phi"] + turn,
    )


@subkernel
def _interaction_radius(particle: np.void, rng: Generator) -> float:
    if particle["kind"] == HADRON:
        rate = _INTERACTION_LENGTHS_PER_X0
    elif particle["kind"] == ELECTROMAGNETIC and not particle["charge"]:
        rate = 7 / 9
    else:
        return math.inf
    left = rng.standard_exponential() / (rate * path_factor(particle["eta"]))
    start = math.hypot(particle["x"], particle["y"])
    for layer, radius in enumerate(_RADII):
        if radius > start:
            left -= _THICKNESS[layer]
            if left < 0:
                return radius
    return math.inf


@subkernel
def _secondaries(parent: np.void, arc: float, out: Records, rng: Generator) -> int:
    """Share a particle's momentum among an electron pair or a few pions, and return how many."""
    is_photon = parent["kind"] == ELECTROMAGNETIC
    count = (
        2 if is_photon else min(2 + int(rng.random() * math.log(2 + parent["pt"] / 300)), _MOST_SECONDARIES)
    )
    x, y, z, phi = position_after(parent, arc)
    left = parent["pt"]
    for k in range(count):
        child = out[k]
        child["pt"] = left if k == count - 1 else left * (1 - rng.random() ** (1 / (count - 1 - k)))
        left -= child["pt"]
        spread = 0.0 if is_photon else _SECONDARY_KICK / (child["pt"] + 2 * _SECONDARY_KICK)
        child["eta"] = parent["eta"] + spread * rng.standard_normal()
        child["phi"] = phi + spread * rng.standard_normal()
        child["x"], child["y"], child["z"], child["last_radius"] = x, y, z, math.inf
        child["charge"] = 2 * k - 1 if is_photon else int(3 * rng.random()) - 1
        child["kind"] = HADRON if child["charge"] and not is_photon else ELECTROMAGNETIC
    return count


@kernel
def interact(events: Groups, rng: Generator) -> Groups:
    """Convert photons and break up hadrons in the tracker. The secondaries join their event."""
    out = np.empty(len(events.values) * (1 + _MOST_SECONDARIES), events.values.dtype)
    offsets = np.zeros(len(events.start) + 1, np.int64)
    end = 0
    for i in range(len(events.start)):
        for particle in members(events, i):
            radius = _interaction_radius(particle, rng)
            arc = _arc_to(particle, radius) if radius < math.inf else math.inf
            out[end] = particle
            out[end]["last_radius"] = radius if arc < math.inf else math.inf
            end += 1
            if arc < math.inf:
                end += _secondaries(particle, arc, out[end:], rng)
        offsets[i + 1] = end
    return Groups(out[:end], offsets[:-1], offsets[1:])


@kernel
def impacts(events: Groups) -> Groups:
    """Follow the particles that leave the tracker to the face of the calorimeter."""
    out = np.empty(len(events.values), IMPACT)
    offsets = np.zeros(len(events.start) + 1, np.int64)
    end = 0
    for i in range(len(events.start)):
        for particle in members(events, i):
            slope = math.sinh(particle["eta"])
            to_end_cap = abs((math.copysign(CALORIMETER_Z, slope) - particle["z"]) / (slope + 1e-12))
            arc = min(_arc_to(particle, CALORIMETER_RADIUS), to_end_cap)
            # What curls up for more than a turn stops in the tracker.
            if particle["last_radius"] < math.inf or arc > 2 * math.pi * abs(_bending_radius(particle)):
                continue
            x, y, z, _ = position_after(particle, arc)
            mass = PION_MASS if particle["kind"] == HADRON else 0.0
            out[end]["energy"] = math.hypot(particle["pt"] * math.cosh(particle["eta"]), mass)
            out[end]["eta"], out[end]["phi"] = math.asinh(z / math.hypot(x, y)), math.atan2(y, x)
            out[end]["kind"] = particle["kind"]
            end += 1
        offsets[i + 1] = end
    return Groups(out[:end], offsets[:-1], offsets[1:])
