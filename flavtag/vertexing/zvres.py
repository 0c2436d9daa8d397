"""ZVRES, the topological vertex finder (D. Jackson, NIM A388 (1997) 247).

Within a jet, tracks are numbered as in the list `chosen`, and the primary vertex counts as one more track.
A candidate is a row of `pairs`, its two members, and a row of `spots`, its position and V there.
"""

from typing import NamedTuple

import numpy as np

from flavtag.results import Use
from flavtag.vertexing.algebra import (
    NULL,
    Doubles,
    Indices,
    Vector,
    descending,
    inverse,
    minus,
    norm,
    plus,
    put_vector,
    unit,
    vector_at,
)
from flavtag.vertexing.fitting import (
    CHI2,
    PLANE_COLUMNS,
    VERTEX_COLUMNS,
    Prior,
    fit,
    free,
    load_vertex,
    store_vertex,
    trim,
)
from flavtag.vertexing.helix import TrackList, momentum
from flavtag.vertexing.vertex_function import (
    HEIGHT,
    SPARE_PROFILES,
    TUBE_COLUMNS,
    Landscape,
    climb,
    height,
    resolved,
    write_tube,
)
from nn_core.jit import kernel, piece

PAIRING_TRACKS = 32
"""Only this many tracks of a jet, the most displaced, are paired with each other; all are paired with the
primary vertex, and all shape V. This keeps the cost of a crowded jet from growing as N^3."""

_VERTEXING = int(Use.VERTEXING)
_GONE, _UNSEEN = -1, -2


class Cuts(NamedTuple):
    """`settings.Vertexing`, as a kernel takes it."""

    primary_weight: float
    angle_weight: float
    pair_chi2: float
    trim_chi2: float
    resolver_cut: float


@piece
def _choose(tracks: TrackList, start: int, stop: int) -> Indices:
    """The jet's tracks that the finder sees, the most significantly displaced first."""
    chosen, displacement = np.empty(stop - start, np.int64), np.empty(stop - start, np.float64)
    count = 0
    for index in range(start, stop):
        track = tracks[index]
        if track.use & _VERTEXING:
            chosen[count] = index
            displacement[count] = track.significance_xy**2 + track.significance_z**2
            count += 1
    order = descending(displacement, count)
    for rank in range(count):
        order[rank] = chosen[order[rank]]
    return order


@piece
def _pair_up(
    tracks: TrackList, chosen: Indices, tubes: Doubles, land: Landscape, max_chi2: float, planes: Doubles
) -> tuple[Indices, Doubles, Doubles]:
    """The candidates: two tracks that meet where V is not negligible, or a track and the primary."""
    primary = len(chosen)
    pairing = primary if primary < PAIRING_TRACKS else PAIRING_TRACKS
    most = pairing * pairing // 2 + primary
    pairs, spots = np.empty((most, 2), np.int64), np.empty((most, 4), np.float64)
    profiles = np.empty((most + SPARE_PROFILES, primary + 2), np.float64)
    members, count = np.empty(2, np.int64), 0
    for first in range(primary):
        for partner in range(first, pairing if first < pairing else first + 1):
            alone = partner == first
            members[0], members[1] = chosen[first], chosen[partner]
            prior = land.primary if alone else free()
            vertex = fit(tracks, members, 1 if alone else 2, land.primary.position, prior, planes)
            if planes[0, CHI2] <= max_chi2 and vertex.chi2 - planes[0, CHI2] <= max_chi2:
                value = height(tubes, land, vertex.position, profiles, count)
                if alone or value > 0.001:
                    pairs[count, 0], pairs[count, 1] = first, primary if alone else partner
                    put_vector(spots, count, 0, vertex.position)
                    spots[count, HEIGHT] = value
                    count += 1
    return pairs[:count], spots[:count], profiles


@piece
def _by_height(spots: Doubles) -> Indices:
    values = np.empty(len(spots), np.float64)
    for row in range(len(spots)):
        values[row] = spots[row, HEIGHT]
    return descending(values, len(spots))


@piece
def _thin(
    tubes: Doubles, land: Landscape, pairs: Indices, spots: Doubles, profiles: Doubles, cut: float
) -> None:
    """Leave each track only in its high, mutually resolved candidates, and the primary in its highest."""
    order, kept = _by_height(spots), np.empty(len(pairs), np.int64)
    for member in range(len(tubes) + 1):
        count = 0
        for candidate in order:
            side = 0 if pairs[candidate, 0] == member else 1
            if pairs[candidate, side] != member:
                continue
            stays = count == 0 or (
                member < len(tubes) and spots[candidate, HEIGHT] >= 0.1 * spots[kept[0], HEIGHT]
            )
            for higher in range(count):
                stays = stays and resolved(tubes, land, spots, profiles, candidate, kept[higher], cut)
            if stays:
                kept[count] = candidate
                count += 1
            else:
                pairs[candidate, side] = _GONE


@piece
def _merge(
    tubes: Doubles, land: Landscape, pairs: Indices, spots: Doubles, profiles: Doubles, cut: float
) -> tuple[Indices, Indices]:
    """Move the candidates that still have a member to their maxima, and group those that are unresolved.

    Returns the candidates by falling V, and for each the highest one that a chain of such links reaches.
    """
    leader, queue = np.empty(len(pairs), np.int64), np.empty(len(pairs), np.int64)
    for candidate in range(len(pairs)):
        leader[candidate] = _GONE
        if pairs[candidate, 0] != _GONE or pairs[candidate, 1] != _GONE:
            climb(tubes, land, spots, profiles, candidate)
            leader[candidate] = _UNSEEN
    order = _by_height(spots)
    for head in order:
        if leader[head] != _UNSEEN:
            continue
        leader[head], queue[0] = head, head
        done, count = 0, 1
        while done < count:
            for other in order:
                if leader[other] == _UNSEEN and not resolved(
                    tubes, land, spots, profiles, queue[done], other, cut
                ):
                    leader[other], queue[count] = head, other
                    count += 1
            done += 1
    return order, leader


@piece
def _gather(
    chosen: Indices, pairs: Indices, leader: Indices, head: int, members: Indices
) -> tuple[int, bool]:
    """List the tracks of a group of candidates; return their number, and whether it holds the primary."""
    for member in range(len(members)):
        members[member] = 0
    for candidate in range(len(pairs)):
        for side in range(2):
            if leader[candidate] == head and pairs[candidate, side] != _GONE:
                members[pairs[candidate, side]] = 1
    count = 0
    for member in range(len(chosen)):
        if members[member]:
            members[count] = chosen[member]
            count += 1
    return count, members[len(chosen)] == 1


@piece
def _unclaimed(tracks: TrackList, members: Indices, count: int) -> int:
    """Keep the members that no higher vertex has taken."""
    kept = 0
    for row in range(count):
        if tracks[members[row]].vertex == _GONE:
            members[kept] = members[row]
            kept += 1
    return kept


@piece
def _number(tracks: TrackList, chosen: Indices, primary: Vector, found: Doubles, out: Doubles) -> None:
    """Copy the secondaries out, the nearest to the primary first, and renumber their tracks to match."""
    nearness = np.empty(len(found), np.float64)
    for row in range(len(found)):
        nearness[row] = -norm(minus(vector_at(found, row, 0), primary))
    order, number = descending(nearness, len(found)), np.empty(len(found), np.int64)
    for rank in range(len(found)):
        number[order[rank]] = rank + 1
        for column in range(VERTEX_COLUMNS):
            out[rank, column] = found[order[rank], column]
    for index in chosen:
        if tracks[index].vertex > 0:
            tracks[index].vertex = number[tracks[index].vertex - 1]


@piece
def _survey(
    tracks: TrackList, chosen: Indices, primary: Prior, energy: float, cuts: Cuts
) -> tuple[Doubles, Landscape]:
    tubes, total = np.empty((len(chosen), TUBE_COLUMNS), np.float64), NULL
    for row in range(len(chosen)):
        write_tube(tracks[chosen[row]], primary.position, tubes, row)
        total = plus(total, 1.0, momentum(tracks[chosen[row]]))
    return tubes, Landscape(primary, cuts.primary_weight, unit(total), cuts.angle_weight * energy)


@kernel
def find_vertices(
    tracks: TrackList,
    spans: Indices,
    jets: Doubles,
    primaries: Doubles,
    cuts: Cuts,
    out: Doubles,
    offsets: Indices,
) -> None:
    """Write jet j's secondary vertices to ``out[offsets[j]:offsets[j + 1]]``; set its tracks' `vertex`."""
    for jet in range(len(jets)):
        chosen = _choose(tracks, spans[jet, 0], spans[jet, 1])
        start = load_vertex(primaries, jet)
        primary = Prior(start.position, inverse(start.covariance))
        tubes, land = _survey(tracks, chosen, primary, jets[jet, 3], cuts)
        planes = np.empty((len(chosen) + 2, PLANE_COLUMNS), np.float64)
        pairs, spots, profiles = _pair_up(tracks, chosen, tubes, land, cuts.pair_chi2, planes)
        _thin(tubes, land, pairs, spots, profiles, cuts.resolver_cut)
        order, leader = _merge(tubes, land, pairs, spots, profiles, cuts.resolver_cut)

        members = np.empty(len(chosen) + 1, np.int64)
        found, n_found = np.empty((len(chosen), VERTEX_COLUMNS), np.float64), 0
        for head in order:
            if leader[head] != head:
                continue
            count, is_primary = _gather(chosen, pairs, leader, head, members)
            seed, prior = vector_at(spots, head, 0), primary if is_primary else free()
            vertex, count = trim(tracks, members, count, seed, prior, planes, cuts.trim_chi2, 0.0)
            own = _unclaimed(tracks, members, count)
            if not is_primary:
                if own < 2:
                    continue
                if own < count:
                    vertex = fit(tracks, members, own, vertex.position, prior, planes)
                store_vertex(found, n_found, vertex, own)
                n_found += 1
            for row in range(own):
                tracks[members[row]].vertex = 0 if is_primary else n_found
        offsets[jet + 1] = offsets[jet] + n_found
        _number(tracks, chosen, primary.position, found[:n_found], out[offsets[jet] :])
