"""Least-squares fits of helices to a common point. A fit's tracks are the workspace's first `members`."""

from typing import NamedTuple

from flavtag.records import StoredVertex
from flavtag.vertexing.algebra import (
    NO_WEIGHT,
    NULL,
    Symmetric,
    Vector,
    dot,
    inverse,
    minus,
    norm,
    plus,
    plus_matrix,
    plus_outer,
    project,
    scaled,
    times,
)
from flavtag.vertexing.elementary import chi2_probability
from flavtag.vertexing.helix import Track, approach, heading, normals, whitening
from flavtag.vertexing.structs import copy, load, store
from flavtag.vertexing.workspace import Planes, Workspace
from nn_core.freestanding import subroutine

# Parallel tracks leave a vertex free to slide. This holds it to about a metre.
_SLACK = (1e-6, 0.0, 1e-6, 0.0, 0.0, 1e-6)


class Vertex(NamedTuple):
    position: Vector
    covariance: Symmetric
    chi2: float


class Prior(NamedTuple):
    """A Gaussian constraint on a vertex; `weight` is the inverse covariance."""

    position: Vector
    weight: Symmetric


@subroutine
def free() -> Prior:
    return Prior(NULL, NO_WEIGHT)


@subroutine
def load_vertex(stored: StoredVertex) -> Vertex:
    return Vertex(load(stored.position), load(stored.covariance), stored.chi2)


@subroutine
def store_vertex(stored: StoredVertex, vertex: Vertex, n_tracks: int) -> None:
    store(stored.position, vertex.position)
    store(stored.covariance, vertex.covariance)
    stored.chi2, stored.n_tracks = vertex.chi2, n_tracks


@subroutine
def linearise(track: Track, point: Vector, planes: Planes) -> None:
    """Write the two planes whose crossing is the track's tangent near the point."""
    at = approach(track, point)
    a, b, c = whitening(track, at, point)
    first, second = normals(heading(track, at), (a, b, c))
    store(planes.first, first)
    store(planes.second, second)
    planes.first_offset = dot(first, point) - a * at.miss_xy
    planes.second_offset = dot(second, point) - b * at.miss_xy - c * at.miss_z


@subroutine
def pulls(planes: Planes, point: Vector) -> tuple[float, float]:
    """How far the point is from each plane, in standard deviations."""
    return (
        dot(load(planes.first), point) - planes.first_offset,
        dot(load(planes.second), point) - planes.second_offset,
    )


@subroutine
def solve(work: Workspace, count: int, near: Vector, prior: Prior) -> Vertex:
    """The point closest to the members' planes. Each member's chi2 is left with its planes."""
    weight = plus_matrix(prior.weight, 1.0, _SLACK)
    pull = times(prior.weight, minus(prior.position, near))
    for row in range(count):
        planes = work.planes[row]
        first, second = load(planes.first), load(planes.second)
        u, v = pulls(planes, near)
        weight = plus_outer(plus_outer(weight, 1.0, first), 1.0, second)
        pull = plus(plus(pull, -u, first), -v, second)
    covariance = inverse(weight)
    position = plus(near, 1.0, times(covariance, pull))
    total = project(prior.weight, minus(position, prior.position))
    for row in range(count):
        planes = work.planes[row]
        u, v = pulls(planes, position)
        planes.chi2 = u * u + v * v
        total += planes.chi2
    return Vertex(position, covariance, total)


@subroutine
def fit(work: Workspace, count: int, seed: Vector, prior: Prior) -> Vertex:
    """Fit the members by Gauss-Newton steps from a seed."""
    point, previous, reach, steps = seed, NULL, 30.0, 0
    while True:
        for row in range(count):
            linearise(work.tracks[work.members[row]], point, work.planes[row])
        vertex = solve(work, count, point, prior)
        step = minus(vertex.position, point)
        length = norm(step)
        steps += 1
        # Over 20 um a helix leaves its tangent by a few nanometres.
        if length < 0.02 or steps == 12:
            return vertex
        if dot(step, previous) < 0.0:
            reach = 0.5 * norm(previous)
        previous = scaled(step, reach / length) if length > reach else step
        point = plus(point, 1.0, previous)


@subroutine
def fit_pair(work: Workspace, one: int, other: int, seed: Vector) -> Vertex:
    """The vertex of two of the workspace's tracks."""
    work.members[0], work.members[1] = one, other
    return fit(work, 2, seed, free())


@subroutine
def chi2_with_errors(first: Vector, second: Vector, u: float, v: float, covariance: Symmetric) -> float:
    """Of a track whose planes have these normals and pulls, when the vertex's errors are added to its own."""
    uu, vv = 1.0 + project(covariance, first), 1.0 + project(covariance, second)
    uv = dot(first, times(covariance, second))
    return abs((u * u * vv - 2.0 * u * v * uv + v * v * uu) / (uu * vv - uv * uv + 1e-300))


@subroutine
def _probability(work: Workspace, count: int, vertex: Vertex) -> float:
    """The fit probability, from each track's chi2 with the vertex's errors, which is left with its planes.

    Adding the errors is not the textbook way, but it keeps the very tracks that LCFIVertex keeps.
    """
    total = 0.0
    for row in range(count):
        planes = work.planes[row]
        u, v = pulls(planes, vertex.position)
        planes.chi2 = chi2_with_errors(load(planes.first), load(planes.second), u, v, vertex.covariance)
        total += planes.chi2
    return chi2_probability(total, 2 * count - 3 if count > 1 else 1)


@subroutine
def trim(
    work: Workspace, count: int, seed: Vector, prior: Prior, max_chi2: float, min_probability: float
) -> tuple[Vertex, int]:
    """Drop the worst member until each chi2 is small enough and the fit probable enough.

    Returns the vertex and the number of members that remain. Without a prior, fewer than two means that
    there is no vertex.
    """
    needed = 1 if prior.weight[0] > 0.0 else 2
    vertex, anchor, stale = Vertex(seed, _SLACK, 0.0), seed, True
    while count >= needed:
        if stale:
            vertex = fit(work, count, vertex.position, prior)
            anchor = vertex.position
        probable = min_probability == 0.0 or _probability(work, count, vertex) >= min_probability
        worst = 0
        for row in range(count):
            if work.planes[row].chi2 > work.planes[worst].chi2:
                worst = row
        if probable and work.planes[worst].chi2 <= max_chi2:
            break
        count -= 1
        work.members[worst] = work.members[count]
        copy(work.planes[worst], work.planes[count])
        vertex = solve(work, count, vertex.position, prior)
        stale = norm(minus(vertex.position, anchor)) > 0.03
    return vertex, count
