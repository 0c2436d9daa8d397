"""One track as the kernels see it, and its geometry."""

from typing import NamedTuple, Protocol

from flavtag.vertexing.algebra import Vector, across, dot, minus, norm, plus, scaled, unit
from flavtag.vertexing.elementary import atan2, sqrt
from nn_core.freestanding import subroutine

PION_MASS, ELECTRON_MASS, KAON_MASS, PROTON_MASS = 0.139567, 0.000511, 0.493677, 0.938272


class Track(Protocol):
    """A sound, charged track in the workspace."""

    d0: float
    phi: float
    omega: float
    z0: float
    tan_lambda: float
    # The covariance, named by the initials d0, phi, omega, z0, tan_lambda.
    dd: float
    pd: float
    pp: float
    od: float
    op: float
    oo: float
    zd: float
    zp: float
    zo: float
    zz: float
    td: float
    tp: float
    to: float
    tz: float
    tt: float
    pt: float
    charge: float
    vertex_hits: int
    has_enough_hits: int
    lepton: int
    """11, 13, -1 if its identity is not known, or any other number."""
    cos_phi: float
    sin_phi: float
    source: int
    """Its place among the caller's tracks of the event."""
    # The rest is filled in by the stages of the chain.
    original: int
    """The first track of the event with this helix. A track that two jets share is listed in both."""
    is_prompt: int
    is_clustered: int
    beam_z: float
    beam_z_variance: float
    """Of the place where it passes the beam line."""
    miss_xy: float
    miss_z: float
    significance_xy: float
    significance_z: float
    use: int
    vertex: int


class Approach(NamedTuple):
    """Where a track passes closest to a point, seen along z."""

    arc: float
    """The path from the perigee, projected on the xy plane."""
    miss_xy: float
    """How far the point lies to the left of the track."""
    miss_z: float
    """How far the point lies above it."""
    cos_turn: float
    sin_turn: float
    """Of the angle through which the track has turned since the perigee."""


@subroutine
def displacement(track: Track) -> float:
    """The squared significance of the impact parameter, in r-phi and z together."""
    return track.significance_xy * track.significance_xy + track.significance_z * track.significance_z


@subroutine
def approach(track: Track, point: Vector) -> Approach:
    """Exact for any curvature: no step divides one small number by another."""
    ahead = point[0] * track.cos_phi + point[1] * track.sin_phi
    left = point[1] * track.cos_phi - point[0] * track.sin_phi - track.d0
    x, y = 1.0 + track.omega * left, track.omega * ahead
    radius = sqrt(x * x + y * y)
    if abs(y) < 0.02 * x:
        t = y * y / (x * x)
        arc = ahead / x * (1.0 - t * (1.0 / 3.0 - t * 0.2))
    else:
        arc = atan2(y, x) / track.omega
    miss = (2.0 * left + track.omega * (ahead * ahead + left * left)) / (1.0 + radius)
    return Approach(arc, miss, point[2] - track.z0 - arc * track.tan_lambda, x / radius, y / radius)


@subroutine
def heading(track: Track, at: Approach) -> Vector:
    """The momentum divided by pT."""
    return (
        track.cos_phi * at.cos_turn + track.sin_phi * at.sin_turn,
        track.sin_phi * at.cos_turn - track.cos_phi * at.sin_turn,
        track.tan_lambda,
    )


@subroutine
def momentum(track: Track) -> Vector:
    """At the perigee, in GeV."""
    return track.pt * track.cos_phi, track.pt * track.sin_phi, track.pt * track.tan_lambda


@subroutine
def momentum_at(track: Track, point: Vector) -> Vector:
    return scaled(heading(track, approach(track, point)), track.pt)


@subroutine
def energy(track: Track, mass: float) -> float:
    return sqrt(track.pt * track.pt * (1.0 + track.tan_lambda * track.tan_lambda) + mass * mass)


@subroutine
def invariant_mass(total: Vector, total_energy: float) -> float:
    square = total_energy * total_energy - dot(total, total)
    # With a test for a negative square, LLVM may take the root first, which raises a flag.
    return sqrt(0.5 * (square + abs(square)))


@subroutine
def pair_mass(p: Vector, p_mass: float, q: Vector, q_mass: float) -> float:
    total_energy = sqrt(dot(p, p) + p_mass * p_mass) + sqrt(dot(q, q) + q_mass * q_mass)
    return invariant_mass(plus(p, 1.0, q), total_energy)


@subroutine
def whitening(track: Track, at: Approach, point: Vector) -> Vector:
    """(a, b, c) such that a miss_xy and b miss_xy + c miss_z are independent unit Gaussians.

    The full covariance is carried along the helix to the point.
    """
    tx, ty, slope = heading(track, at)
    # How the two misses change with d0, phi, omega; that in z also with z0 (1) and tan(lambda) (arc).
    nd, nf, no = at.cos_turn, point[0] * tx + point[1] * ty, -0.5 * at.arc * at.arc
    ld, lf = slope * at.sin_turn, slope * (point[1] * tx - point[0] * ty)
    d = track.dd * nd + track.pd * nf + track.od * no
    f = track.pd * nd + track.pp * nf + track.op * no
    o = track.od * nd + track.op * nf + track.oo * no
    z = track.zd * nd + track.zp * nf + track.zo * no
    t = track.td * nd + track.tp * nf + track.to * no
    xy = d * nd + f * nf + o * no
    mixed = d * ld + f * lf + z + t * at.arc
    longitudinal = (
        ld * (ld * track.dd + 2.0 * (lf * track.pd + track.zd + at.arc * track.td))
        + lf * (lf * track.pp + 2.0 * (track.zp + at.arc * track.tp))
        + at.arc * (at.arc * track.tt + 2.0 * track.tz)
        + track.zz
    )
    # A covariance stored in float32 can be singular to rounding, which the floors absorb.
    floor = 1e-4 * track.dd
    a = 1.0 / sqrt(xy if xy > floor else floor)
    rest, floor = longitudinal - (mixed * a) * (mixed * a), 1e-4 * track.zz
    c = 1.0 / sqrt(rest if rest > floor else floor)
    return a, -mixed * a * a * c, c


@subroutine
def normals(direction: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """How the two pulls change as the point moves, given the `heading` and the `whitening`."""
    (tx, ty, slope), (a, b, c) = direction, weights
    return (-a * ty, a * tx, 0.0), (-b * ty - c * slope * tx, b * tx - c * slope * ty, c)


@subroutine
def miss_vector(track: Track, at: Approach) -> Vector:
    """From the point to the track."""
    tx, ty, _ = heading(track, at)
    return at.miss_xy * ty, -at.miss_xy * tx, -at.miss_z


@subroutine
def crossing(track: Track, origin: Vector, axis: Vector, guess: float) -> tuple[float, float]:
    """How far along a line the track comes closest to it, and how close.

    The line runs from `origin` along the unit vector `axis`; the search starts `guess` along it.
    """
    along, distance = guess, 0.0
    for _ in range(8):
        at = approach(track, plus(origin, along, axis))
        direction = unit(heading(track, at))
        miss, drift = across(miss_vector(track, at), direction), across(axis, direction)
        step = dot(miss, drift) / (dot(drift, drift) + 1e-12)
        along += step
        distance = norm(minus(miss, scaled(drift, step)))
        if abs(step) < 1e-2:
            break
    return along, distance
