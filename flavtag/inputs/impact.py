"""The tag inputs that come from impact parameters alone."""

import math

import numpy as np

from flavtag.results import INPUTS, Use
from flavtag.vertexing.algebra import (
    Doubles,
    Indices,
    Vector,
    chi2_probability,
    inverse,
    norm,
    project,
    vector_at,
)
from flavtag.vertexing.fitting import PLANE_COLUMNS, fit, free, load_vertex
from flavtag.vertexing.helix import (
    ELECTRON_MASS,
    PION_MASS,
    Track,
    TrackList,
    approach,
    heading,
    miss_vector,
    momentum,
    momentum_at,
    pair_mass,
    whitening,
)
from nn_core.jit import kernel, piece

Shape = tuple[float, float, float, float, float]

MAX_SIGNIFICANCE = 200.0
MAX_MISS = 5.0
"""Tracks beyond these, in standard deviations and mm, do not enter the joint probabilities."""

_BROKEN, _INPUTS, _VETOED = int(Use.BROKEN), int(Use.INPUTS), int(Use.VETOED)
_JOINT, _D0, _Z0, _MOMENTUM = map(
    INPUTS.index, ("JointProbRPhi", "D0Significance1", "Z0Significance1", "Momentum1")
)


@kernel
def measure_impact(tracks: TrackList, spans: Indices, jets: Doubles, primaries: Doubles) -> None:
    """Give each track of a jet its distances from the primary vertex, and their signed significances."""
    for jet in range(len(jets)):
        primary = load_vertex(primaries, jet)
        z_variance = 1.0 / inverse(primary.covariance)[5]
        px, py, pz = vector_at(jets, jet, 0)
        for index in range(spans[jet, 0], spans[jet, 1]):
            track = tracks[index]
            if track.use & _BROKEN:
                continue
            at = approach(track, primary.position)
            a, b, c = whitening(track, at, primary.position)
            tx, ty, slope = heading(track, at)
            dx, dy, dz = miss_vector(track, at)
            track.miss_xy = -abs(at.miss_xy) if dx * px + dy * py < 0.0 else abs(at.miss_xy)
            track.miss_z = -abs(dz) if dz * (pz - slope * math.sqrt(px * px + py * py)) < 0.0 else abs(dz)
            variance = 1.0 / (a * a) + project(primary.covariance, (-ty, tx, 0.0))
            track.significance_xy = track.miss_xy / math.sqrt(variance)
            variance = (1.0 + (b * b) / (a * a)) / (c * c) + z_variance
            track.significance_z = track.miss_z / math.sqrt(variance)


@piece
def _veto(
    tracks: TrackList, start: int, stop: int, primary: Vector, planes: Doubles, members: Indices
) -> None:
    """Flag pairs of displaced tracks that look like a K0S decay or a photon conversion."""
    for first in range(start, stop):
        one = tracks[first]
        if not (one.use & _INPUTS and abs(one.significance_xy) > 3.0):
            continue
        for second in range(first + 1, stop):
            other = tracks[second]
            if not (other.use & _INPUTS and abs(other.significance_xy) > 3.0 and one.charge != other.charge):
                continue
            members[0], members[1] = first, second
            vertex = fit(tracks, members, len(members), primary, free(), planes)
            x, y, _ = vertex.position
            p, q = momentum_at(one, vertex.position), momentum_at(other, vertex.position)
            if (
                vertex.chi2 < 6.63
                and (x - primary[0]) ** 2 + (y - primary[1]) ** 2 < 20.0**2
                and (
                    pair_mass(p, ELECTRON_MASS, q, ELECTRON_MASS) < 0.02
                    or 0.475 < pair_mass(p, PION_MASS, q, PION_MASS) < 0.525
                )
            ):
                one.use |= _VETOED
                other.use |= _VETOED


@piece
def _may_lead(track: Track) -> bool:
    """The fewer its vertex-detector hits, the more momentum a leading track needs."""
    if not track.use & _INPUTS or track.use & _VETOED or 0.0 <= track.vertex_hits < 4.0:
        return False
    return norm(momentum(track)) > (2.0 if track.vertex_hits == 4.0 else 1.0)


@piece
def _above(significance: float, p: Shape) -> float:
    core = math.erfc(significance / (math.sqrt(2.0) * p[0]))
    return core + p[1] * math.exp(-p[2] * significance) + p[3] * math.exp(-p[4] * significance)


@piece
def _joint_probability(tracks: TrackList, start: int, stop: int, in_z: bool, shape: Shape) -> float:
    """The probability that prompt tracks would be at least this displaced; -1 with no track."""
    beyond = _above(MAX_SIGNIFICANCE, shape)
    everything = 1.0 + shape[1] + shape[3] - beyond
    chi2, count = 0.0, 0
    for index in range(start, stop):
        track = tracks[index]
        significance = abs(track.significance_z if in_z else track.significance_xy)
        near = abs(track.miss_xy) < MAX_MISS and abs(track.miss_z) < MAX_MISS
        if track.use & _INPUTS and near and significance < MAX_SIGNIFICANCE:
            chi2 -= 2.0 * math.log((_above(significance, shape) - beyond) / everything + 1e-300)
            count += 1
    # Fisher: -2 log of a product of N uniform numbers is a chi2 with 2 N degrees of freedom.
    return chi2_probability(chi2, 2 * count) if count else -1.0


@kernel
def impact_inputs(
    tracks: TrackList, spans: Indices, primaries: Doubles, shapes: tuple[Shape, Shape], inputs: Doubles
) -> None:
    """Fill in the joint probabilities, and the significances and momenta of the two leading tracks."""
    planes, members = np.empty((2, PLANE_COLUMNS), np.float64), np.empty(2, np.int64)
    for jet in range(len(spans)):
        start, stop = spans[jet, 0], spans[jet, 1]
        _veto(tracks, start, stop, vector_at(primaries, jet, 0), planes, members)
        taken = -1
        for slot in range(2):
            inputs[jet, _JOINT + slot] = _joint_probability(tracks, start, stop, slot == 1, shapes[slot])
            best, d0, z0, p = -1, -100.0, -100.0, 0.0
            for index in range(start, stop):
                track = tracks[index]
                if index != taken and _may_lead(track) and track.significance_xy > d0:
                    best, d0, z0, p = (
                        index,
                        track.significance_xy,
                        track.significance_z,
                        norm(momentum(track)),
                    )
            inputs[jet, _D0 + slot], inputs[jet, _Z0 + slot], inputs[jet, _MOMENTUM + slot] = d0, z0, p
            taken = best
