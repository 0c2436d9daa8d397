"""The primary vertex of an event.

LCFIVertex fits all tracks and drops the worst until the fit is probable. With the few prompt tracks of a
Z -> bb event, that often ends on a B decay, whose stiff tracks have the smallest errors. So the place is
first found by annealing, in which all tracks start with about the same say, and the trimming starts there.
"""

import math

import numpy as np

from flavtag.records import InputEvent
from flavtag.results import Use
from flavtag.vertexing.algebra import Vector, dot, minus, norm, scaled
from flavtag.vertexing.collisions import find_collisions, flag_pile_up, keep_hard_tracks
from flavtag.vertexing.elementary import sqrt
from flavtag.vertexing.fitting import Prior, Vertex, free, linearise, pulls, solve, store_vertex, trim
from flavtag.vertexing.sorting import sort
from flavtag.vertexing.structs import load, store
from flavtag.vertexing.workspace import Planes, Workspace
from nn_core.freestanding import subroutine

_PRIMARY_FIT = int(Use.PRIMARY_FIT)

# With no two tracks that meet, the vertex is only known to be somewhere: no track is then significant.
_ANYWHERE = (100.0, 0.0, 100.0, 0.0, 0.0, 1e4)
# Added to every track's errors, in mm, at each step of the annealing.
_BLUR = np.array([30.0, 3.0, 1.0, 0.5, 0.3, 0.2, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.0, 0.0, 0.0])
_HALF_WEIGHT_CHI2 = 10.0
# Plus one for each track: the more tracks, the worse one that a probable fit can carry.
_HOPELESS_CHI2 = 10.0
# The right beam spot costs more than this in at most one event of twenty.
_BEAM_CHI2 = 8.0


@subroutine
def _along_beam(work: Workspace) -> int:
    """Make the tracks near the beam the members, by rising z0 and each helix once. Returns their number."""
    for index in range(work.n_tracks):
        work.ranking[index].key, work.ranking[index].item = work.tracks[index].z0, index
    sort(work.ranking, 0, work.n_tracks)
    count = 0
    for rank in range(work.n_tracks):
        index = work.ranking[rank].item
        track, row = work.tracks[index], count - 1
        while row >= 0 and work.tracks[work.members[row]].z0 == track.z0:
            other = work.tracks[work.members[row]]
            if other.d0 == track.d0 and other.phi == track.phi and other.omega == track.omega:
                track.original = work.members[row]
            row -= 1
        if track.original == index and abs(track.d0) <= work.settings.primary.max_distance:
            work.members[count] = index
            count += 1
    return count


@subroutine
def _keep_near(work: Workspace, count: int, z: float, max_distance: float) -> int:
    """Keep the members whose z0 is near z."""
    kept = 0
    for row in range(count):
        if abs(work.tracks[work.members[row]].z0 - z) <= max_distance:
            work.members[kept] = work.members[row]
            kept += 1
    return kept


@subroutine
def _soften(sharp: Planes, point: Vector, blur: float, soft: Planes) -> None:
    """Copy a track's planes with blurred errors, and with less weight the more it misses the point."""
    first, second = load(sharp.first), load(sharp.second)
    a, b = (1.0 / (1.0 + blur * blur * dot(first, first)), 1.0 / (1.0 + blur * blur * dot(second, second)))
    u, v = pulls(sharp, point)
    sharp.chi2 = a * (u * u) + b * (v * v)
    weight = 1.0 / (1.0 + sharp.chi2 / _HALF_WEIGHT_CHI2)
    a, b = weight * sqrt(a), weight * sqrt(b)
    store(soft.first, scaled(first, a))
    store(soft.second, scaled(second, b))
    soft.first_offset, soft.second_offset = a * sharp.first_offset, b * sharp.second_offset


@subroutine
def _anneal(work: Workspace, count: int, point: Vector, prior: Prior) -> tuple[Vector, int]:
    """Find where most members meet, and keep those that could come from there."""
    anchor = (1e100, 0.0, 0.0)
    for blur in _BLUR:
        if norm(minus(point, anchor)) > 0.5:
            anchor = point
            for row in range(count):
                linearise(work.tracks[work.members[row]], point, work.sharp_planes[row])
        for row in range(count):
            _soften(work.sharp_planes[row], point, blur, work.planes[row])
        point = solve(work, count, point, prior).position
    kept = 0
    for row in range(count):
        if work.sharp_planes[row].chi2 < _HOPELESS_CHI2 + count:
            work.members[kept] = work.members[row]
            kept += 1
    return point, kept


@subroutine
def _beam_prior(work: Workspace) -> Prior:
    beam = work.beam
    if not beam.is_given:
        return free()
    x, y, z = 1.0 / beam.x_size, 1.0 / beam.y_size, 1.0 / beam.z_size
    return Prior((beam.x, beam.y, beam.z), (x * x, 0.0, y * y, 0.0, 0.0, z * z))


@subroutine
def fit_primary(work: Workspace, event: InputEvent) -> None:
    """Set the workspace's `primary`, and flag the tracks that the fit kept, and those of pile-up."""
    cuts, count = work.settings.primary, _along_beam(work)
    work.has_pile_up = find_collisions(work, event)
    if work.has_pile_up:
        seed, count = (work.beam.x, work.beam.y, work.collisions[work.hard].z), keep_hard_tracks(work, count)
    else:
        seed = 0.0, 0.0, work.tracks[work.members[(count - 1) // 2]].z0 if count else 0.0
        count = _keep_near(work, count, seed[2], cuts.max_distance)
    prior = _beam_prior(work)
    point, count = _anneal(work, count, seed, prior)
    vertex, count = trim(work, count, point, prior, math.inf, cuts.min_probability)
    if count < 2:
        vertex = solve(work, 0, seed, prior) if work.beam.is_given else Vertex(seed, _ANYWHERE, 0.0)
        count, work.beam.is_missed = 0, True
    elif work.beam.is_given and vertex.chi2 - solve(work, count, vertex.position, free()).chi2 > _BEAM_CHI2:
        work.beam.is_missed = True
    store_vertex(work.primary, vertex, count)
    for row in range(count):
        work.tracks[work.members[row]].use |= _PRIMARY_FIT
    for index in range(work.n_tracks):
        work.tracks[index].use |= work.tracks[work.tracks[index].original].use & _PRIMARY_FIT
    if work.has_pile_up:
        flag_pile_up(work)


@subroutine
def widened_primary(work: Workspace) -> Vertex:
    """The primary vertex with the errors that the vertex finder gives it."""
    xx, yx, yy, zx, zy, zz = load(work.primary.covariance)
    x, y, z = load(work.settings.vertexing.primary_size)
    return Vertex(load(work.primary.position), (xx + x * x, yx, yy + y * y, zx, zy, zz + z * z), 0.0)
