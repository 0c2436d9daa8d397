"""The tag inputs that come from impact parameters alone."""

from flavtag.inputs.variables import Row
from flavtag.results import Use
from flavtag.vertexing.algebra import inverse, minus, norm, project
from flavtag.vertexing.elementary import chi2_probability, erfc, exp, log, sqrt
from flavtag.vertexing.fitting import fit_pair, load_vertex
from flavtag.vertexing.helix import (
    ELECTRON_MASS,
    PION_MASS,
    Track,
    approach,
    heading,
    miss_vector,
    momentum,
    momentum_at,
    pair_mass,
    whitening,
)
from flavtag.vertexing.structs import load
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine

Shape = tuple[float, float, float, float, float]

MAX_SIGNIFICANCE = 200.0
MAX_MISS = 5.0
"""Tracks beyond these, in standard deviations and mm, do not enter the joint probabilities."""

_INPUTS, _VETOED = int(Use.INPUTS), int(Use.VETOED)


@subroutine
def measure_impact(work: Workspace) -> None:
    """Give each track of the jet its distances from the primary vertex, and their signed significances."""
    primary = load_vertex(work.primary)
    z_variance = 1.0 / inverse(primary.covariance)[5]
    px, py, pz = load(work.jet.momentum)
    for index in range(work.jet.start, work.jet.stop):
        track = work.tracks[index]
        at = approach(track, primary.position)
        a, b, c = whitening(track, at, primary.position)
        tx, ty, slope = heading(track, at)
        dx, dy, dz = miss_vector(track, at)
        track.miss_xy = -abs(at.miss_xy) if dx * px + dy * py < 0.0 else abs(at.miss_xy)
        track.miss_z = -abs(dz) if dz * (pz - slope * sqrt(px * px + py * py)) < 0.0 else abs(dz)
        variance = 1.0 / (a * a) + project(primary.covariance, (-ty, tx, 0.0))
        track.significance_xy = track.miss_xy / sqrt(variance)
        variance = (1.0 + (b * b) / (a * a)) / (c * c) + z_variance
        track.significance_z = track.miss_z / sqrt(variance)


@subroutine
def _veto(work: Workspace) -> None:
    """Flag pairs of displaced tracks that look like a K0S decay or a photon conversion."""
    primary = load(work.primary.position)
    for first in range(work.jet.start, work.jet.stop):
        one = work.tracks[first]
        if not (one.use & _INPUTS and abs(one.significance_xy) > 3.0):
            continue
        for second in range(first + 1, work.jet.stop):
            other = work.tracks[second]
            if not (other.use & _INPUTS and abs(other.significance_xy) > 3.0 and one.charge != other.charge):
                continue
            vertex = fit_pair(work, first, second, primary)
            x, y, _ = minus(vertex.position, primary)
            if not (vertex.chi2 < 6.63 and x * x + y * y < 20.0 * 20.0):
                continue
            p, q = momentum_at(one, vertex.position), momentum_at(other, vertex.position)
            if (
                pair_mass(p, ELECTRON_MASS, q, ELECTRON_MASS) < 0.02
                or 0.475 < pair_mass(p, PION_MASS, q, PION_MASS) < 0.525
            ):
                one.use |= _VETOED
                other.use |= _VETOED


@subroutine
def _may_lead(track: Track) -> bool:
    """The fewer its vertex-detector hits, the more momentum a leading track needs."""
    if not track.use & _INPUTS or track.use & _VETOED or 0 <= track.vertex_hits < 4:
        return False
    return norm(momentum(track)) > (2.0 if track.vertex_hits == 4 else 1.0)


@subroutine
def _above(significance: float, p: Shape) -> float:
    core = erfc(significance / (sqrt(2.0) * p[0]))
    return core + p[1] * exp(-p[2] * significance) + p[3] * exp(-p[4] * significance)


@subroutine
def _joint_probability(work: Workspace, in_z: bool) -> float:
    """The probability that prompt tracks would be at least this displaced; -1 with no track."""
    shape = load(work.settings.resolution.z) if in_z else load(work.settings.resolution.rphi)
    beyond = _above(MAX_SIGNIFICANCE, shape)
    everything = 1.0 + shape[1] + shape[3] - beyond
    chi2, count = 0.0, 0
    for index in range(work.jet.start, work.jet.stop):
        track = work.tracks[index]
        significance = abs(track.significance_z if in_z else track.significance_xy)
        near = abs(track.miss_xy) < MAX_MISS and abs(track.miss_z) < MAX_MISS
        if track.use & _INPUTS and near and significance < MAX_SIGNIFICANCE:
            chi2 -= 2.0 * log((_above(significance, shape) - beyond) / everything + 1e-300)
            count += 1
    # Fisher: -2 log of a product of N uniform numbers is a chi2 with 2 N degrees of freedom.
    return chi2_probability(chi2, 2 * count) if count else -1.0


@subroutine
def _leading(work: Workspace, taken: int) -> tuple[int, float, float, float]:
    """The track with the highest r-phi significance but for one: its index, significances and momentum."""
    best, d0, z0, p = -1, -100.0, -100.0, 0.0
    for index in range(work.jet.start, work.jet.stop):
        track = work.tracks[index]
        if index != taken and track.significance_xy > d0 and _may_lead(track):
            best, d0, z0, p = index, track.significance_xy, track.significance_z, norm(momentum(track))
    return best, d0, z0, p


@subroutine
def impact_inputs(work: Workspace, out: Row) -> None:
    """Fill in the joint probabilities, and the significances and momenta of the two leading tracks."""
    _veto(work)
    out.JointProbRPhi, out.JointProbZ = _joint_probability(work, False), _joint_probability(work, True)
    first, out.D0Significance1, out.Z0Significance1, out.Momentum1 = _leading(work, -1)
    _, out.D0Significance2, out.Z0Significance2, out.Momentum2 = _leading(work, first)
