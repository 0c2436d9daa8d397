"""The Marlin-style chain: tracks are fitted to digitised hits.

Pattern recognition is taken as perfect outside the vertex detector. Inside it, a Kalman filter working
inwards takes the most compatible hit of each layer, which may be another particle's or from the beams.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flavtag.vertexing.helix import approach
from nn_core.jit import kernel, subkernel
from samples.simulation.jets.detector import VERTEX, Detector, crossings
from samples.simulation.jets.geometry import Geometry
from samples.simulation.jets.information import MIN_HITS, Matrix, add_hit, add_material, measure, solve
from samples.simulation.jets.particles import Measured, Particles
from samples.simulation.jets.stepping import digitise
from samples.simulation.jets.trajectory import Helix, position, through

_MAX_HIT_CHI2 = 20.0
_ITERATIONS = 3


class _Perigee(NamedTuple):
    """As much of a `flavtag.vertexing.helix.Track` as `approach` reads."""

    d0: float
    cos_phi: float
    sin_phi: float
    omega: float
    z0: float
    tan_lambda: float


class _Workspace(NamedTuple):
    detector: Detector
    surfaces: NDArray[np.int64]
    arcs: NDArray[np.float64]
    information: Matrix
    rows: Matrix
    result: Matrix


def track(geometry: Geometry, particles: Particles, random: np.random.Generator) -> Measured:
    """Measure charged particles. The fit sees their hits and nothing else about them."""
    detector, hits = geometry.surfaces, digitise(geometry, particles, random)
    first, last = (np.searchsorted(particles.event, particles.event, side) for side in ("left", "right"))
    last_vertex_layer = np.flatnonzero(detector["kind"] == VERTEX).max(initial=0)
    background = random.random((len(particles), last_vertex_layer + 1, 2))
    tracks = Measured.blank(len(particles), geometry)
    _fit_all(
        detector,
        hits,
        first,
        last,
        background,
        tracks.found,
        tracks.helix,
        tracks.covariance,
        tracks.surfaces,
    )
    return tracks


@subkernel
def _seed(hits: Matrix) -> Helix:
    """The helix through the innermost, the outermost and a middle hit; NaN unless there are three."""
    inner = middle = outer = -1
    low, high, nearest = math.inf, -math.inf, math.inf
    for k in range(len(hits)):
        radius = math.hypot(hits[k, 0], hits[k, 1])
        if radius < low:
            inner, low = k, radius
        if radius > high:
            outer, high = k, radius
    for k in range(len(hits)):
        distance = abs(math.hypot(hits[k, 0], hits[k, 1]) - (low + high) / 2)
        if k != inner and k != outer and distance < nearest:
            middle, nearest = k, distance
    if middle < 0:
        return math.nan, math.nan, math.nan, math.nan, math.nan

    a, b, c = hits[inner], hits[middle], hits[outer]
    bx, by, cx, cy = b[0] - a[0], b[1] - a[1], c[0] - a[0], c[1] - a[1]
    chord = math.hypot(cx, cy)
    omega = 2 * (by * cx - bx * cy) / (math.hypot(bx, by) * math.hypot(cx - bx, cy - by) * chord)
    half_turn = math.asin(max(-1.0, min(omega * chord / 2, 1.0)))
    slope = (c[2] - a[2]) * omega / (2 * half_turn)
    return through(a[0], a[1], a[2], math.atan2(cy, cx) + half_turn, omega, slope)[0]


@subkernel
def _residual(helix: Helix, hit: Matrix) -> tuple[float, float]:
    """How far a hit lies to the left of the helix and above it, where the helix passes closest in xy."""
    d0, phi, omega, z0, slope = helix
    perigee = _Perigee(d0, math.cos(phi), math.sin(phi), omega, z0, slope)
    closest = approach(perigee, (hit[0], hit[1], hit[2]))  # type: ignore[arg-type]
    return closest.miss_xy, closest.miss_z


@subkernel
def _choose_hit(
    surface: int, helix: Helix, arc: float, rivals: Matrix, luck: Matrix, work: _Workspace
) -> bool:
    """Put in ``work.rows`` the hit on a vertex layer that best fits the track as known from further out."""
    layer, rows, result = work.detector[surface], work.rows, work.result
    measure(layer, helix, arc, (0.0, 0.0), rows)
    u = v = uv = 0.0
    uu = vv = 1.0
    for i in range(5):
        u += rows[0, i] * result[i, 5]
        v += rows[1, i] * result[i, 5]
        for j in range(5):
            uu += rows[0, i] * result[i, j] * rows[0, j]
            uv += rows[0, i] * result[i, j] * rows[1, j]
            vv += rows[1, i] * result[i, j] * rows[1, j]
    # The Cholesky factor of the covariance of a hit's distance from the prediction (u, v).
    a, b, c = math.sqrt(uu), uv / math.sqrt(uu), math.sqrt(vv - uv**2 / uu)

    # Background hits are uniform, so the chi-square of the nearest is exponential: only that one is made.
    per_chi2 = math.pi * a * c * layer.sigma_rphi * layer.sigma_along * layer.background
    best = -math.log1p(-luck[0]) / per_chi2
    first = math.sqrt(best) * math.cos(2 * math.pi * luck[1])
    second = math.sqrt(best) * math.sin(2 * math.pi * luck[1])

    x, y, z = position(helix, arc)
    for rival in range(len(rivals)):
        hit = rivals[rival, surface]
        if hit[0] * x + hit[1] * y > 0:
            one = ((hit[1] * x - hit[0] * y) / (layer.place * layer.sigma_rphi) - u) / a
            two = ((hit[2] - z) / layer.sigma_along - v - b * one) / c
            if one**2 + two**2 < best:
                best, first, second = one**2 + two**2, one, two
    rows[0, 5], rows[1, 5] = u + a * first, v + b * first + c * second
    return bool(best < _MAX_HIT_CHI2)


@subkernel
def _filter(
    helix: Helix, own: Matrix, rivals: Matrix, luck: Matrix, used: NDArray[np.bool_], work: _Workspace
) -> bool:
    """One pass inwards, linear about `helix`, into ``work.result``. With no `rivals` it takes `own` hits."""
    work.information.fill(0.0)
    used.fill(False)
    count = 0
    for k in range(crossings(work.detector, helix, work.surfaces, work.arcs) - 1, -1, -1):
        surface, arc = work.surfaces[k], work.arcs[k]
        layer = work.detector[surface]
        add_material(work.information, layer, helix, arc, work.rows)
        contested = len(rivals) > 0 and layer.kind == VERTEX and not layer.is_disk and count >= MIN_HITS
        if contested and solve(work.information, work.result):
            used[surface] = _choose_hit(surface, helix, arc, rivals, luck[surface], work)
        elif not math.isnan(own[surface, 0]):
            measure(layer, helix, arc, _residual(helix, own[surface]), work.rows)
            used[surface] = True
        if used[surface]:
            add_hit(work.information, work.rows)
            count += 1
    return count >= MIN_HITS and solve(work.information, work.result)


@kernel
def _fit_all(
    detector: Detector,
    hits: Matrix,
    first: NDArray[np.int64],
    last: NDArray[np.int64],
    background: Matrix,
    found: NDArray[np.bool_],
    helices: Matrix,
    covariances: Matrix,
    used: NDArray[np.bool_],
) -> None:
    result = np.empty((5, 6))
    work = _Workspace(
        detector,
        np.empty(len(detector), np.int64),
        np.empty(len(detector)),
        np.empty((6, 6)),
        np.empty((2, 6)),
        result,
    )
    for particle in range(len(hits)):
        helix = _seed(hits[particle])
        good = not math.isnan(helix[0])
        for iteration in range(_ITERATIONS):
            # The earlier passes only find the helix about which the last is linear.
            stop = last[particle] if iteration == _ITERATIONS - 1 else first[particle]
            rivals = hits[first[particle] : stop]
            good = good and _filter(helix, hits[particle], rivals, background[particle], used[particle], work)
            d0, phi, omega, z0, slope = helix
            helix = (
                d0 + result[0, 5],
                phi + result[1, 5],
                omega + result[2, 5],
                z0 + result[3, 5],
                slope + result[4, 5],
            )
        found[particle] = good
        for i in range(5):
            helices[particle, i] = helix[i]
            for j in range(5):
                covariances[particle, i, j] = result[i, j]
