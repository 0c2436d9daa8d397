"""Track variables from two-track vertices, which see decays that ZVRES leaves unresolved or out of reach."""

import numpy as np

from flavtag.inputs.decay import flight
from flavtag.inputs.variables import TRACK_QUANTITIES, places
from flavtag.vertexing.algebra import (
    Doubles,
    Indices,
    Singles,
    Vector,
    angle,
    dot,
    minus,
    norm,
    plus,
    unit,
    vector_at,
)
from flavtag.vertexing.fitting import PLANE_COLUMNS, fit, free, load_vertex
from flavtag.vertexing.helix import ELECTRON_MASS, PION_MASS, Track, TrackList, momentum_at, pair_mass
from nn_core.jit import kernel, piece

PROTON_MASS, K0S_MASS, LAMBDA_MASS = 0.938272, 0.497611, 1.115683
MOST_PAIRED = 16
"""Only so many tracks of a jet are paired: the most displaced."""

V0 = places(TRACK_QUANTITIES, "v0")
_PARTNERS, _HEAVIEST, _BEST = V0 + 1, V0 + 2, V0 + 3
_MIN_SIGNIFICANCE, _MAX_CHI2 = 2.0, 9.0


@piece
def _is_v0(p: Vector, q: Vector, path: Vector) -> bool:
    """Whether two tracks of opposite charge look like a K0S, a Lambda or a photon from near the primary."""
    total = plus(p, 1.0, q)
    if norm(path) < 1.0 or angle(total, path) > 0.01 + 0.5 / norm(path):
        return False
    proton, pion = (p, q) if dot(p, p) > dot(q, q) else (q, p)
    return (
        abs(pair_mass(p, PION_MASS, q, PION_MASS) - K0S_MASS) < 0.012
        or abs(pair_mass(proton, PROTON_MASS, pion, PION_MASS) - LAMBDA_MASS) < 0.005
        or pair_mass(p, ELECTRON_MASS, q, ELECTRON_MASS) < 0.02
    )


@piece
def _displaced(track: Track) -> bool:
    return track.significance_xy**2 + track.significance_z**2 > _MIN_SIGNIFICANCE**2


@kernel
def pair_variables(
    tracks: TrackList, listed: Indices, offsets: Indices, jets: Doubles, primaries: Doubles, out: Singles
) -> None:
    """Describe each track's partners. Row i of `out` is ``listed[i]``, a jet's most displaced first."""
    planes, members = np.empty((2, PLANE_COLUMNS), np.float64), np.empty(2, np.int64)
    for jet in range(len(jets)):
        primary, axis = load_vertex(primaries, jet), unit(vector_at(jets, jet, 0))
        for second in range(offsets[jet], offsets[jet + 1]):
            other = tracks[listed[second]]
            if second - offsets[jet] == MOST_PAIRED or not _displaced(other):
                break
            for first in range(offsets[jet], second):
                one = tracks[listed[first]]
                members[0], members[1] = listed[first], listed[second]
                vertex = fit(tracks, members, len(members), primary.position, free(), planes)
                path = minus(vertex.position, primary.position)
                p, q = momentum_at(one, vertex.position), momentum_at(other, vertex.position)
                total = plus(p, 1.0, q)
                if not (vertex.chi2 < _MAX_CHI2 and dot(path, total) > 0.0):
                    continue
                length, significance = flight(primary, vertex)
                mass = pair_mass(p, PION_MASS, q, PION_MASS)
                v0 = one.charge != other.charge and _is_v0(p, q, path)
                pointing, tilt = angle(total, path), angle(axis, path)
                values = (vertex.chi2, mass, length, significance, pointing, tilt, one.charge * other.charge)
                for row in (first, second):
                    # A track's pair is its V0 if it has one, and otherwise the one that fits best.
                    if out[row, V0] == 0.0 and (
                        v0 or out[row, _PARTNERS] == 0.0 or vertex.chi2 < out[row, _BEST]
                    ):
                        for column, value in enumerate(values):
                            out[row, _BEST + column] = value
                        out[row, V0] = v0
                    out[row, _PARTNERS] += 1.0
                    if mass > out[row, _HEAVIEST]:
                        out[row, _HEAVIEST] = mass
