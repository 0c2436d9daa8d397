"""Least-squares fits of helices to a common point."""

from typing import NamedTuple

from flavtag.vertexing.algebra import (
    NO_WEIGHT,
    NULL,
    Doubles,
    Indices,
    Symmetric,
    Vector,
    chi2_probability,
    dot,
    inverse,
    minus,
    norm,
    plus,
    plus_matrix,
    plus_outer,
    project,
    put_vector,
    scaled,
    times,
    vector_at,
)
from flavtag.vertexing.helix import Track, TrackList, approach, heading, normals, whitening
from nn_core.jit import piece

VERTEX_COLUMNS = 11
"""A stored vertex is a row: position, covariance, chi2, number of tracks."""
PLANE_COLUMNS = 9
"""Near a point a track is two planes, each a normal and an offset in units of its error; then its chi2."""
CHI2 = 8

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


@piece
def free() -> Prior:
    return Prior(NULL, NO_WEIGHT)


@piece
def load_vertex(table: Doubles, row: int) -> Vertex:
    return Vertex(
        vector_at(table, row, 0), vector_at(table, row, 3) + vector_at(table, row, 6), table[row, 9]
    )


@piece
def store_vertex(table: Doubles, row: int, vertex: Vertex, n_tracks: int) -> None:
    for column, value in enumerate(vertex.position + vertex.covariance):
        table[row, column] = value
    table[row, 9], table[row, 10] = vertex.chi2, n_tracks


@piece
def linearise(track: Track, point: Vector, planes: Doubles, row: int) -> None:
    """Write the two planes whose crossing is the track's tangent near the point."""
    at = approach(track, point)
    a, b, c = whitening(track, at, point)
    first, second = normals(heading(track, at), (a, b, c))
    put_vector(planes, row, 0, first)
    put_vector(planes, row, 4, second)
    planes[row, 3] = dot(first, point) - a * at.miss_xy
    planes[row, 7] = dot(second, point) - b * at.miss_xy - c * at.miss_z


@piece
def solve(planes: Doubles, count: int, near: Vector, prior: Prior) -> Vertex:
    """The point closest to the first `count` tracks' planes. Each track's chi2 is left in its row."""
    weight = plus_matrix(prior.weight, 1.0, _SLACK)
    pull = times(prior.weight, minus(prior.position, near))
    for row in range(count):
        for column in range(0, 8, 4):
            normal = vector_at(planes, row, column)
            weight = plus_outer(weight, 1.0, normal)
            pull = plus(pull, planes[row, column + 3] - dot(normal, near), normal)
    covariance = inverse(weight)
    position = plus(near, 1.0, times(covariance, pull))
    total = project(prior.weight, minus(position, prior.position))
    for row in range(count):
        chi2 = 0.0
        for column in range(0, 8, 4):
            pull_of_plane = dot(vector_at(planes, row, column), position) - planes[row, column + 3]
            chi2 += pull_of_plane * pull_of_plane
        planes[row, CHI2] = chi2
        total += chi2
    return Vertex(position, covariance, total)


@piece
def fit(
    tracks: TrackList, members: Indices, count: int, seed: Vector, prior: Prior, planes: Doubles
) -> Vertex:
    """Fit the tracks ``members[:count]`` by Gauss-Newton steps from a seed."""
    point, previous, reach, steps = seed, NULL, 30.0, 0
    while True:
        for row in range(count):
            linearise(tracks[members[row]], point, planes, row)
        vertex = solve(planes, count, point, prior)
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


@piece
def chi2_with_errors(first: Vector, second: Vector, u: float, v: float, covariance: Symmetric) -> float:
    """Of a track whose planes have these normals and pulls, when the vertex's errors are added to its own."""
    uu, vv = 1.0 + project(covariance, first), 1.0 + project(covariance, second)
    uv = dot(first, times(covariance, second))
    return abs((u * u * vv - 2.0 * u * v * uv + v * v * uu) / (uu * vv - uv * uv + 1e-300))


@piece
def _probability(planes: Doubles, count: int, vertex: Vertex) -> float:
    """The fit probability, from each track's chi2 with the vertex's errors, which is left in its row.

    Adding the errors is not the textbook way, but it keeps the very tracks that LCFIVertex keeps.
    """
    total = 0.0
    for row in range(count):
        first, second = vector_at(planes, row, 0), vector_at(planes, row, 4)
        u, v = dot(first, vertex.position) - planes[row, 3], dot(second, vertex.position) - planes[row, 7]
        planes[row, CHI2] = chi2_with_errors(first, second, u, v, vertex.covariance)
        total += planes[row, CHI2]
    return chi2_probability(total, 2 * count - 3)


@piece
def trim(
    tracks: TrackList,
    members: Indices,
    count: int,
    seed: Vector,
    prior: Prior,
    planes: Doubles,
    max_chi2: float,
    min_probability: float,
) -> tuple[Vertex, int]:
    """Drop the worst track until each chi2 is small enough and the fit probable enough.

    The tracks that remain are moved to the front of `members`, and their number is returned. Without a
    prior, fewer than two means that there is no vertex.
    """
    needed = 1 if prior.weight[0] > 0.0 else 2
    vertex, anchor, stale = Vertex(seed, _SLACK, 0.0), seed, True
    while count >= needed:
        if stale:
            vertex = fit(tracks, members, count, vertex.position, prior, planes)
            anchor = vertex.position
        probable = min_probability == 0.0 or _probability(planes, count, vertex) >= min_probability
        worst = 0
        for row in range(count):
            if planes[row, CHI2] > planes[worst, CHI2]:
                worst = row
        if probable and planes[worst, CHI2] <= max_chi2:
            break
        count -= 1
        members[worst], members[count] = members[count], members[worst]
        for column in range(PLANE_COLUMNS):
            planes[worst, column] = planes[count, column]
        vertex = solve(planes, count, vertex.position, prior)
        stale = norm(minus(vertex.position, anchor)) > 0.03
    return vertex, count
