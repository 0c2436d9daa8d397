"""Jets built by hand, from circles in the plane: nothing here uses the chain's own geometry."""

from dataclasses import dataclass, replace

import numpy as np

from flavtag import Events, Jets, Tracks

FIELD = 3.5
ERRORS = np.array([0.005, 1e-4, 1e-7, 0.005, 1e-4])
AXIS = np.array([0.8, 0.36, 0.48])


@dataclass(frozen=True)
class Particle:
    origin: np.ndarray
    momentum: np.ndarray
    charge: int
    jet: int = 0


def helix_of(particle, field=FIELD):
    """d0, phi, omega, z0, tan(lambda), by way of the circle's centre."""
    (x, y, z), (px, py, pz), charge = particle.origin, particle.momentum, particle.charge
    pt = np.hypot(px, py)
    radius = charge * pt / (2.99792458e-4 * field)
    cx, cy = x + radius * py / pt, y - radius * px / pt
    phi = np.arctan2(charge * cx, -charge * cy)
    turned = (phi - np.arctan2(py, px) + np.pi) % (2 * np.pi) - np.pi
    return [radius - charge * np.hypot(cx, cy), phi, 1 / radius, z - radius * turned * pz / pt, pz / pt]


def spray(rng, origin, count, axis=AXIS, jet=0, momentum=4.0, spread=0.15):
    """Tracks of alternating charge from one point."""
    momenta = momentum * rng.uniform(0.6, 1.4, (count, 1)) * (axis + rng.normal(0, spread, (count, 3)))
    return [Particle(np.array(origin, float), p, (-1) ** i, jet) for i, p in enumerate(momenta)]


def prompt(rng, origin=(0, 0, 0), count=4):
    """Tracks from the primary vertex: some in the jet along `AXIS`, and eight all round in no jet."""
    return spray(rng, origin, count) + spray(rng, origin, 8, np.zeros(3), -1, spread=1.0)


def two_body(origin, mass, daughter_mass, momentum):
    """A decay across the line of flight, which is `AXIS`."""
    sideways = np.cross(AXIS, [0.3, 0.1, 1.0])
    sideways *= np.sqrt(mass**2 / 4 - daughter_mass**2) / np.linalg.norm(sideways)
    return [Particle(np.array(origin), momentum / 2 * AXIS + sign * sideways, sign) for sign in (1, -1)]


def event_of(particles, rng=None, field=FIELD):
    """One event with one jet of 45 GeV along `AXIS`; smeared within the errors if `rng` is given."""
    helix = np.array([helix_of(particle, field) for particle in particles]).reshape(-1, 5)
    if rng is not None:
        helix += rng.normal(size=helix.shape) * ERRORS
    tracks = Tracks(
        offsets=np.array([0, len(particles)]),
        jet=np.array([particle.jet for particle in particles], int),
        charge=np.array([particle.charge for particle in particles], int),
        helix=helix,
        covariance=np.tile(np.diag(ERRORS**2)[np.tril_indices(5)], (len(particles), 1)),
    )
    return Events(np.array([field]), Jets(np.array([0, 1]), np.array([[*(44 * AXIS), 45.0]])), tracks)


def with_tracks(events, **changes):
    return replace(events, tracks=replace(events.tracks, **changes))


def collisions(beam=(0, 0)):
    """A hard collision at z = 10 with a decay, and then soft ones with three tracks each in its jet."""
    rng, origin = np.random.default_rng(4), np.array([*beam, 10.0])
    hard, soft = spray(rng, origin + 3 * AXIS, 4) + prompt(rng, origin), []
    for z in (-40.0, -12.0, 9.2, 11.5, 25.0, 31.0):
        soft += spray(rng, (*beam, z), 3, momentum=0.8) + spray(
            rng, (*beam, z), 25, np.zeros(3), -1, 0.6, 1.0
        )
    return hard, soft
