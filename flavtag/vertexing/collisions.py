"""Pile-up: the collisions along the beam, the hard one among them, and the tracks of the others.

A track is *prompt* if it passes through the beam line, within its errors and the beam's size. Prompt tracks
that cross it at one z are a collision. An event with a single collision is left as it is.
"""

import numpy as np

from flavtag.records import InputEvent
from flavtag.results import Use
from flavtag.vertexing.algebra import plus
from flavtag.vertexing.helix import Track, approach
from flavtag.vertexing.selection import is_measured
from flavtag.vertexing.sorting import sort
from flavtag.vertexing.structs import load
from flavtag.vertexing.workspace import Collision, Workspace
from nn_core.freestanding import subroutine

_PRIMARY_FIT, _PILE_UP = int(Use.PRIMARY_FIT), int(Use.PILE_UP)
# Added to every track's error, in mm, at each step of the fit of the beam line.
_BLUR = np.array([3.0, 1.0, 0.3, 0.1, 0.03])
_CHI2 = 9.0
# A track with a larger error in z, in mm, could be from any of several collisions, and helps to find none.
_MAX_Z_ERROR = 0.5
# In GeV. One mismeasured track must not make its collision the hard one.
_MAX_PT = 20.0
_LEAST_TRACKS, _SURE_TRACKS = 3, 8
_LEAST_SEPARATION = 1.0
# Added to the widths of the settings, in mm, so that they may be 0.
_LEAST_SIZE = 1e-5


@subroutine
def _fit_beam(work: Workspace) -> tuple[float, float]:
    """The x and y that most tracks pass through, by reweighted least squares: d0 = y cos phi - x sin phi."""
    x = y = 0.0
    for blur in _BLUR:
        xx, xy, yy, pull_x, pull_y = 1e-3, 0.0, 1e-3, 0.0, 0.0
        for index in range(work.n_tracks):
            track = work.tracks[index]
            miss, variance = track.d0 + x * track.sin_phi - y * track.cos_phi, track.dd + blur * blur
            spread = variance + 0.25 * miss * miss
            weight = variance / (spread * spread)
            along_x, along_y = -weight * track.sin_phi, weight * track.cos_phi
            xx, xy, yy = (
                xx - along_x * track.sin_phi,
                xy + along_x * track.cos_phi,
                yy + along_y * track.cos_phi,
            )
            pull_x, pull_y = pull_x + along_x * miss, pull_y + along_y * miss
        determinant = xx * yy - xy * xy + 1e-100
        x, y = x + (yy * pull_x - xy * pull_y) / determinant, y + (xx * pull_y - xy * pull_x) / determinant
    return x, y


@subroutine
def _has_beam_spot(event: InputEvent) -> bool:
    for place in range(4):
        if not is_measured(event.beam_spot[place], 100.0):
            return False
    return event.beam_spot[2] > 1e-9 and event.beam_spot[3] > 1e-9


@subroutine
def _locate_beam(work: Workspace, event: InputEvent) -> None:
    """Take the event's beam spot if it is sound, or that of the settings, or the line that tracks give."""
    beam, usual, (x, y) = work.beam, work.settings.beam_spot, _fit_beam(work)
    beam.x, beam.y, beam.z, beam.z_size, beam.is_given = x, y, 0.0, np.inf, True
    if _has_beam_spot(event):
        beam.x, beam.y = event.beam_spot[0], event.beam_spot[1]
        beam.x_size, beam.y_size = event.beam_spot[2], event.beam_spot[3]
    elif usual.size[0] >= 0.0:
        beam.x, beam.y, beam.z = load(usual.centre)
        beam.x_size, beam.y_size, beam.z_size = plus(load(usual.size), _LEAST_SIZE, (1.0, 1.0, 1.0))
    else:
        beam.x_size = beam.y_size = work.settings.pile_up.beam_size
        beam.is_given = False
    beam.is_missed = abs(x - beam.x) + abs(y - beam.y) > 0.1 + 5.0 * (beam.x_size + beam.y_size)


@subroutine
def _cross_beam(work: Workspace, track: Track) -> None:
    beam = work.beam
    at = approach(track, (beam.x, beam.y, 0.0))
    x_size, y_size = beam.x_size * track.sin_phi, beam.y_size * track.cos_phi
    track.is_prompt = at.miss_xy * at.miss_xy < _CHI2 * (track.dd + x_size * x_size + y_size * y_size)
    x_size, y_size = beam.x_size * track.cos_phi, beam.y_size * track.sin_phi
    track.beam_z, track.is_clustered = -at.miss_z, False
    track.beam_z_variance = (
        track.zz + (x_size * x_size + y_size * y_size) * track.tan_lambda * track.tan_lambda
    )


@subroutine
def _crosses_at(track: Track, z: float, variance: float) -> bool:
    return (track.beam_z - z) * (track.beam_z - z) < _CHI2 * (track.beam_z_variance + variance)


@subroutine
def _rank_prompt_tracks(work: Workspace) -> int:
    """List the precise prompt tracks in `by_z`, and rank their places there, the most precise first."""
    count = 0
    for index in range(work.n_tracks):
        track = work.tracks[index]
        _cross_beam(work, track)
        if (
            track.is_prompt
            and track.beam_z_variance < _MAX_Z_ERROR * _MAX_Z_ERROR
            and track.original == index
        ):
            work.ranking[count].key, work.ranking[count].item = track.beam_z, index
            count += 1
    sort(work.ranking, 0, count)
    for place in range(count):
        work.by_z[place] = work.ranking[place].item
        work.ranking[place].key, work.ranking[place].item = (
            work.tracks[work.by_z[place]].beam_z_variance,
            place,
        )
    sort(work.ranking, 0, count)
    return count


@subroutine
def _grow(work: Workspace, seed: int, count: int, collision: Collision) -> bool:
    """Cluster the free tracks round a place in `by_z`. Returns whether they make a collision."""
    z, variance = work.tracks[work.by_z[seed]].beam_z, work.tracks[work.by_z[seed]].beam_z_variance
    start, stop = seed, seed + 1
    while start > 0 and work.tracks[work.by_z[start - 1]].beam_z > z - 3.0 * _MAX_Z_ERROR:
        start -= 1
    while stop < count and work.tracks[work.by_z[stop]].beam_z < z + 3.0 * _MAX_Z_ERROR:
        stop += 1
    weight, moment = 1e-100, 0.0
    for place in range(start, stop):
        track = work.tracks[work.by_z[place]]
        if not track.is_clustered and _crosses_at(track, z, variance):
            weight, moment = (
                weight + 1.0 / track.beam_z_variance,
                moment + track.beam_z / track.beam_z_variance,
            )
    collision.z, collision.variance, collision.hardness = moment / weight, 1.0 / weight, 0.0
    size, x, y = 0, 0.0, 0.0
    for place in range(start, stop):
        track = work.tracks[work.by_z[place]]
        if not track.is_clustered and _crosses_at(track, collision.z, collision.variance):
            track.is_clustered, pt = True, track.pt if track.pt < _MAX_PT else _MAX_PT
            size, x, y = size + 1, x + track.cos_phi, y + track.sin_phi
            collision.hardness += pt * pt
    # The tracks of a decay can cross the beam line together too, but they all go one way.
    collision.is_sure = size >= _SURE_TRACKS and x * x + y * y < 0.64 * size * size
    return size >= _LEAST_TRACKS and x * x + y * y < 0.95 * size * size


@subroutine
def find_collisions(work: Workspace, event: InputEvent) -> bool:
    """Say whether the event has pile-up. If so, `hard` tells which of the workspace's `collisions` is tagged.

    That is the nearest to the event's own primary vertex or, with none, that with the highest sum of pT^2.
    """
    _locate_beam(work, event)
    count, work.n_collisions = _rank_prompt_tracks(work), 0
    for rank in range(count):
        seed = work.ranking[rank].item
        if not work.tracks[work.by_z[seed]].is_clustered:
            work.n_collisions += _grow(work, seed, count, work.collisions[work.n_collisions])
    given = event.has_primary_z != 0 and is_measured(event.primary_z, 1e9)
    best, work.hard = -np.inf, 0
    for index in range(work.n_collisions):
        collision = work.collisions[index]
        merit = -abs(collision.z - event.primary_z) if given else collision.hardness
        if merit > best:
            best, work.hard = merit, index
    work.primary_disagreement = -best if given else -1.0
    for index in range(work.n_collisions):
        collision = work.collisions[index]
        if collision.is_sure and abs(collision.z - work.collisions[work.hard].z) > _LEAST_SEPARATION:
            return True
    return False


@subroutine
def keep_hard_tracks(work: Workspace, count: int) -> int:
    """Keep the members that could come straight from the hard collision."""
    hard, kept = work.collisions[work.hard], 0
    for row in range(count):
        track = work.tracks[work.members[row]]
        if track.is_prompt and _crosses_at(track, hard.z, hard.variance + 0.01 * 0.01):
            work.members[kept] = work.members[row]
            kept += 1
    return kept


@subroutine
def _is_pile_up(work: Workspace, track: Track) -> bool:
    """A decay's tracks stay near the primary vertex, and seldom point at another collision."""
    z, max_distance = work.primary.position[2], work.settings.pile_up.max_distance
    if track.use & _PRIMARY_FIT or _crosses_at(track, z, 0.0):
        return False
    if (track.beam_z - z) * (track.beam_z - z) > max_distance * max_distance * (
        1.0 + track.tan_lambda * track.tan_lambda
    ):
        return True
    matches = 0
    for index in range(work.n_collisions if track.is_prompt else 0):
        matches += index != work.hard and _crosses_at(
            track, work.collisions[index].z, work.collisions[index].variance
        )
    return matches > 0


@subroutine
def flag_pile_up(work: Workspace) -> None:
    """Once the primary vertex is fitted, flag the tracks of the other collisions."""
    for index in range(work.n_tracks):
        if _is_pile_up(work, work.tracks[index]):
            work.tracks[index].use |= _PILE_UP
