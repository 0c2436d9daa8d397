"""Find K0S and Lambda decays and photon conversions among the measured tracks, as reconstruction does."""

import math
from dataclasses import replace

import numpy as np

from flavtag.events import Events
from flavtag.results import Use
from flavtag.vertexing.algebra import NULL, Indices, Vector, norm
from flavtag.vertexing.fitting import PLANE_COLUMNS, fit, free
from flavtag.vertexing.helix import ELECTRON_MASS, PION_MASS, TrackList, momentum_at, pair_mass
from flavtag.vertexing.selection import tabulate
from nn_core.jit import kernel, piece

# Closer to the beams than this, in mm, a pair could well be from a heavy hadron.
_MIN_RADIUS = 10.0
_MAX_CHI2 = 10.0
_K0S_MASS, _LAMBDA_MASS, _PROTON_MASS = 0.497611, 1.115683, 0.938272
_BROKEN, _VETOED = int(Use.BROKEN), int(Use.VETOED)


def mark_v0s(events: Events) -> Events:
    """Give the tracks of V0s the charge 0, which keeps them out of flavour tagging."""
    table = tabulate(events)
    _flag_pairs(table.tracks, table.offsets)
    charge = np.where(table.unsorted("use") & _VETOED, 0, events.tracks.charge)
    return replace(events, tracks=replace(events.tracks, charge=charge))


@piece
def _has_v0_mass(p: Vector, q: Vector) -> bool:
    fast, slow = (p, q) if norm(p) > norm(q) else (q, p)
    return (
        pair_mass(p, ELECTRON_MASS, q, ELECTRON_MASS) < 0.01
        or abs(pair_mass(p, PION_MASS, q, PION_MASS) - _K0S_MASS) < 0.01
        or abs(pair_mass(fast, _PROTON_MASS, slow, PION_MASS) - _LAMBDA_MASS) < 0.008
    )


@kernel
def _flag_pairs(tracks: TrackList, offsets: Indices) -> None:
    members, planes = np.empty(2, np.int64), np.empty((2, PLANE_COLUMNS), np.float64)
    for event in range(len(offsets) - 1):
        for first in range(offsets[event], offsets[event + 1]):
            for second in range(offsets[event], first):
                one, other = tracks[first], tracks[second]
                displaced = one.d0**2 > 9 * one.dd or other.d0**2 > 9 * other.dd
                if not displaced or one.charge == other.charge or (one.use | other.use) & _BROKEN:
                    continue
                members[0], members[1] = first, second
                point, _, chi2 = fit(tracks, members, len(members), NULL, free(), planes)
                p, q = momentum_at(one, point), momentum_at(other, point)
                outwards = (p[0] + q[0]) * point[0] + (p[1] + q[1]) * point[1] > 0
                far = math.hypot(point[0], point[1]) > _MIN_RADIUS
                if far and outwards and chi2 < _MAX_CHI2 and _has_v0_mass(p, q):
                    one.use |= _VETOED
                    other.use |= _VETOED
