"""The primary vertex of each event.

LCFIVertex fits all tracks and drops the worst until the fit is probable. With the few prompt tracks of a
Z -> bb event, that often ends on a B decay, whose stiff tracks have the smallest errors. So the place is
first found by annealing, in which all tracks start with about the same say, and the trimming starts there.
"""

import math

import numpy as np

from flavtag.results import Use
from flavtag.vertexing.algebra import (
    Doubles,
    Indices,
    Vector,
    descending,
    dot,
    minus,
    norm,
    put_vector,
    scaled,
    vector_at,
)
from flavtag.vertexing.fitting import CHI2, PLANE_COLUMNS, Vertex, free, linearise, solve, store_vertex, trim
from flavtag.vertexing.helix import Track, TrackList, same_helix
from nn_core.jit import kernel, piece

_BROKEN, _PRIMARY_FIT = int(Use.BROKEN), int(Use.PRIMARY_FIT)

# With no two tracks that meet, the vertex is only known to be somewhere: no track is then significant.
_ANYWHERE = (100.0, 0.0, 100.0, 0.0, 0.0, 1e4)
# Added to every track's errors, in mm, at each step of the annealing.
_BLUR = (30.0, 3.0, 1.0, 0.5, 0.3, 0.2, 0.1, 0.07, 0.05, 0.03, 0.02, 0.01, 0.0, 0.0, 0.0)
_HALF_WEIGHT_CHI2 = 10.0
# Plus one for each track: the more tracks, the worse one that a probable fit can carry.
_HOPELESS_CHI2 = 10.0


@piece
def _usable(track: Track) -> bool:
    return not track.use & _BROKEN and track.charge != 0.0


@piece
def _listed(tracks: TrackList, members: Indices, count: int, track: Track) -> bool:
    """Whether the track, or a copy of it, is a member. A track that two jets share is listed in both."""
    for row in range(count):  # noqa: SIM110 (Numba has no generator expressions)
        if same_helix(tracks[members[row]], track):
            return True
    return False


@piece
def _candidates(
    tracks: TrackList, start: int, stop: int, max_distance: float, members: Indices
) -> tuple[int, float]:
    """List the tracks near the beam and near the median z0; return their number and that median."""
    z0, near = np.empty(stop - start, np.float64), 0
    for index in range(start, stop):
        track = tracks[index]
        if _usable(track) and abs(track.d0) <= max_distance and not _listed(tracks, members, near, track):
            members[near], z0[near] = index, track.z0
            near += 1
    median = z0[descending(z0, near)[near // 2]] if near else 0.0
    count = 0
    for row in range(near):
        if abs(z0[row] - median) <= max_distance:
            members[count] = members[row]
            count += 1
    return count, median


@piece
def _soften(planes: Doubles, row: int, point: Vector, blur: float, soft: Doubles) -> None:
    """Copy a track's planes with blurred errors, and with less weight the more it misses the point."""
    first, second = vector_at(planes, row, 0), vector_at(planes, row, 4)
    a, b = (1.0 / (1.0 + blur * blur * dot(first, first)), 1.0 / (1.0 + blur * blur * dot(second, second)))
    chi2 = a * (dot(first, point) - planes[row, 3]) ** 2 + b * (dot(second, point) - planes[row, 7]) ** 2
    say = 1.0 / (1.0 + chi2 / _HALF_WEIGHT_CHI2)
    a, b = say * math.sqrt(a), say * math.sqrt(b)
    put_vector(soft, row, 0, scaled(first, a))
    put_vector(soft, row, 4, scaled(second, b))
    soft[row, 3], soft[row, 7], planes[row, CHI2] = a * planes[row, 3], b * planes[row, 7], chi2


@piece
def _anneal(
    tracks: TrackList, members: Indices, count: int, point: Vector, planes: Doubles
) -> tuple[Vector, int]:
    """Find where most tracks meet, and keep the members that could come from there."""
    soft, anchor = np.empty((count, PLANE_COLUMNS), np.float64), (math.inf, 0.0, 0.0)
    for blur in _BLUR:
        if norm(minus(point, anchor)) > 0.5:
            anchor = point
            for row in range(count):
                linearise(tracks[members[row]], point, planes, row)
        for row in range(count):
            _soften(planes, row, point, blur, soft)
        point = solve(soft, count, point, free()).position
    kept = 0
    for row in range(count):
        if planes[row, CHI2] < _HOPELESS_CHI2 + count:
            members[kept] = members[row]
            kept += 1
    return point, kept


@kernel
def fit_primaries(
    tracks: TrackList, offsets: Indices, max_distance: float, min_probability: float, primaries: Doubles
) -> None:
    """Fill one row of `primaries` for each event, and flag the tracks that its fit kept."""
    for event in range(len(primaries)):
        start, stop = offsets[event], offsets[event + 1]
        members, planes = (
            np.empty(stop - start, np.int64),
            np.empty((stop - start, PLANE_COLUMNS), np.float64),
        )
        count, median = _candidates(tracks, start, stop, max_distance, members)
        seed, count = _anneal(tracks, members, count, (0.0, 0.0, median), planes)
        vertex, count = trim(tracks, members, count, seed, free(), planes, math.inf, min_probability)
        if count < 2:
            vertex, count = Vertex((0.0, 0.0, median), _ANYWHERE, 0.0), 0
        store_vertex(primaries, event, vertex, count)
        for index in range(start, stop):
            if _usable(tracks[index]) and _listed(tracks, members, count, tracks[index]):
                tracks[index].use |= _PRIMARY_FIT
