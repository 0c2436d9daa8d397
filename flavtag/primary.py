"""The primary vertex of each event."""

import math

import numpy as np

from flavtag.algebra import Doubles, Indices, descending
from flavtag.fitting import PLANE_COLUMNS, Vertex, free, store_vertex, trim
from flavtag.helix import TrackList
from flavtag.results import Use
from nn_core.jit import kernel

_BROKEN, _PRIMARY_FIT = int(Use.BROKEN), int(Use.PRIMARY_FIT)

# With no two tracks that meet, the vertex is only known to be somewhere: no track is then significant.
_ANYWHERE = (100.0, 0.0, 100.0, 0.0, 0.0, 1e4)


@kernel
def fit_primaries(
    tracks: TrackList, offsets: Indices, max_distance: float, min_probability: float, primaries: Doubles
) -> None:
    """Fill one row of `primaries` for each event, and flag the tracks that its fit kept."""
    for event in range(len(primaries)):
        size = offsets[event + 1] - offsets[event]
        members, z0 = np.empty(size, np.int64), np.empty(size, np.float64)
        near = 0
        for index in range(offsets[event], offsets[event + 1]):
            track = tracks[index]
            if not track.use & _BROKEN and track.charge != 0.0 and abs(track.d0) <= max_distance:
                members[near], z0[near] = index, track.z0
                near += 1
        median = z0[descending(z0, near)[near // 2]] if near else 0.0
        count = 0
        for row in range(near):
            if abs(z0[row] - median) <= max_distance:
                members[count] = members[row]
                count += 1
        planes, seed = np.empty((size, PLANE_COLUMNS), np.float64), (0.0, 0.0, median)
        vertex, count = trim(tracks, members, count, seed, free(), planes, math.inf, min_probability)
        if count < 2:
            vertex, count = Vertex(seed, _ANYWHERE, 0.0), 0
        store_vertex(primaries, event, vertex, count)
        for row in range(count):
            tracks[members[row]].use |= _PRIMARY_FIT
