"""From the caller's tracks to the workspace's: limits, order, broken tracks, and the cuts of each stage."""

import math

import numpy as np

from flavtag.checks import MAX_FIELD
from flavtag.events import GEV_PER_TESLA_MM
from flavtag.records import (
    MAX_EVENT_JETS,
    MAX_EVENT_TRACKS,
    MAX_JET_TRACKS,
    HitCuts,
    InputJet,
    InputTrack,
    Status,
    TrackResult,
)
from flavtag.results import Use
from flavtag.vertexing.algebra import norm
from flavtag.vertexing.elementary import below, sin_cos, sqrt
from flavtag.vertexing.helix import Track
from flavtag.vertexing.sorting import sort
from flavtag.vertexing.structs import Array, load, store
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine
from nn_core.stats.values import POSITIVE_SENTINELS, SENTINELS

_BROKEN, _VERTEXING, _INPUTS = int(Use.BROKEN), int(Use.VERTEXING), int(Use.INPUTS)
_PILE_UP = int(Use.PILE_UP)
_WILD = 1e9
_SENTINELS = np.array(SENTINELS + POSITIVE_SENTINELS)
# Of the helix. A track with omega = 1/mm would have a radius of 1 mm, and phi may be up to a turn either way.
_LIMITS = np.array([_WILD, 6.2832, 1.0, _WILD, _WILD])


@subroutine
def is_measured(value: float, limit: float) -> bool:
    """Whether the value is smaller in size than the limit, and no sentinel."""
    if below(value, 99.0) or not below(value, limit):
        return below(value, limit)
    marks = 0
    for sentinel in _SENTINELS:
        marks += value == sentinel
    return marks == 0


@subroutine
def is_possible(given: InputTrack, parameter: int) -> bool:
    """Whether a helix parameter can have its value."""
    return is_measured(given.helix[parameter], _LIMITS[parameter])


@subroutine
def is_possible_charge(given: InputTrack) -> bool:
    return -2 <= given.charge <= 2


@subroutine
def usable_field(field: float) -> float:
    """The field, or 0 if it cannot be right."""
    return field if below(field, 1.000001 * MAX_FIELD) else 0.0


@subroutine
def _pt(given: InputTrack, field: float) -> float:
    return GEV_PER_TESLA_MM * (abs(field) / (abs(given.helix[2]) + 1e-100))


@subroutine
def _is_sound(given: InputTrack, field: float, factor: Array[float]) -> bool:
    """Whether all is finite and the covariance has a Cholesky factor, allowing for rounding to float32."""
    for i in range(5):
        if not is_possible(given, i):
            return False
        for j in range(i + 1):
            rest = given.covariance[i * (i + 1) // 2 + j]
            if not below(rest, _WILD):
                return False
            rest *= 1.00001 if i == j else 1.0
            for k in range(j):
                rest -= factor[5 * i + k] * factor[5 * j + k]
            if j < i:
                factor[5 * i + j] = rest / factor[6 * j]
            elif rest > 0.0:
                factor[6 * i] = sqrt(rest)
            else:
                return False
    return 0.0 < _pt(given, field) < _WILD and is_possible_charge(given)


@subroutine
def _has_enough_hits(given: InputTrack, cuts: HitCuts) -> bool:
    vertex, forward, tpc = given.hits[0], given.hits[1], given.hits[2]
    return not (0 <= vertex < cuts.vertex and 0 <= forward < cuts.forward and 0 <= tpc < cuts.tpc)


@subroutine
def _append(work: Workspace, given: InputTrack, source: int, field: float) -> None:
    t = work.tracks[work.n_tracks]
    t.d0, t.phi, t.omega, t.z0, t.tan_lambda = load(given.helix)
    t.dd, t.pd, t.pp, t.od, t.op, t.oo, t.zd, t.zp, t.zo, t.zz, t.td, t.tp, t.to, t.tz, t.tt = load(
        given.covariance
    )
    t.sin_phi, t.cos_phi = sin_cos(t.phi)
    t.pt, t.charge = _pt(given, field), 1.0 if given.charge > 0 else -1.0
    t.lepton = abs(given.lepton) if given.lepton != -1 and is_measured(float(given.lepton), _WILD) else -1
    t.vertex_hits, t.has_enough_hits = given.hits[0], _has_enough_hits(given, work.settings.hits)
    t.source, t.original, t.use, t.vertex = source, work.n_tracks, 0, -1
    work.n_tracks += 1


@subroutine
def _is_repeated(work: Workspace, tracks: Array[InputTrack], start: int, rank: int) -> bool:
    """Whether a track has a copy earlier in its jet, whose tracks are ranked by d0."""
    track, earlier = tracks[work.ranking[rank].item], rank - 1
    while earlier >= start and work.ranking[earlier].key == work.ranking[rank].key:
        other = tracks[work.ranking[earlier].item]
        if other.helix[1] == track.helix[1] and other.helix[2] == track.helix[2]:
            return True
        earlier -= 1
    return False


@subroutine
def _reserve_spans(work: Workspace, tracks: Array[InputTrack], n_jets: int) -> int:
    """Check the limits, and give each jet an empty span with room for its tracks."""
    if len(tracks) > MAX_EVENT_TRACKS:
        return Status.TOO_MANY_TRACKS.value
    if n_jets > MAX_EVENT_JETS:
        return Status.TOO_MANY_JETS.value
    for slot in range(n_jets + 1):
        work.spans[slot].stop = 0
    for index in range(len(tracks)):
        if tracks[index].jet >= n_jets:
            return Status.STRAY_TRACK.value
        work.spans[tracks[index].jet + 1 if tracks[index].jet >= 0 else 0].stop += 1
    start = 0
    for slot in range(n_jets + 1):
        span, size = work.spans[slot], work.spans[slot].stop
        if slot and size > MAX_JET_TRACKS:
            return Status.CROWDED_JET.value
        span.start = span.stop = start
        start += size
    return Status.DONE.value


@subroutine
def load_tracks(
    work: Workspace, tracks: Array[InputTrack], n_jets: int, field: float, results: Array[TrackResult]
) -> int:
    """Copy an event's sound, charged tracks into the workspace, jet by jet, and mark the broken ones.

    Within a jet they are sorted by d0, which makes every sum independent of the caller's order.
    """
    status = _reserve_spans(work, tracks, n_jets)
    if status:
        return status
    for index in range(len(tracks)):
        given, result = tracks[index], results[index]
        store(result.impact, (math.nan, math.nan))
        store(result.significance, (math.nan, math.nan))
        result.use, result.vertex = _BROKEN, -1
        if _is_sound(given, field, work.factor):
            span = work.spans[given.jet + 1 if given.jet >= 0 else 0]
            work.ranking[span.stop].key, work.ranking[span.stop].item = given.helix[0], index
            span.stop += 1
    work.n_tracks = 0
    for slot in range(n_jets + 1):
        span, first = work.spans[slot], work.n_tracks
        sort(work.ranking, span.start, span.stop)
        for rank in range(span.start, span.stop):
            if not _is_repeated(work, tracks, span.start, rank):
                index = work.ranking[rank].item
                results[index].use = 0
                if tracks[index].charge:
                    _append(work, tracks[index], index, field)
        span.start, span.stop = first, work.n_tracks
    return Status.DONE.value


@subroutine
def report_tracks(work: Workspace, results: Array[TrackResult]) -> None:
    """Tell the caller what became of the workspace's tracks."""
    for index in range(work.n_tracks):
        track = work.tracks[index]
        result = results[track.source]
        result.use, result.vertex = track.use, track.vertex
        if track.use & _INPUTS:
            store(result.impact, (track.miss_xy, track.miss_z))
            store(result.significance, (track.significance_xy, track.significance_z))


@subroutine
def is_usable(jet: InputJet) -> bool:
    px, py, pz = load(jet.momentum)
    measured = is_measured(px, _WILD) and is_measured(py, _WILD) and is_measured(pz, _WILD)
    # Corrections can leave a jet with a little less energy than momentum.
    return measured and below(jet.energy, _WILD) and 1e-9 < 0.9 * norm((px, py, pz)) < jet.energy


@subroutine
def load_jet(work: Workspace, given: InputJet, number: int, field: float) -> bool:
    """Make this the jet in hand, and say whether it can be tagged. If not, it is left empty."""
    jet, span = work.jet, work.spans[number + 1]
    store(jet.momentum, (0.0, 0.0, 0.0))
    jet.start, jet.stop, jet.energy, jet.n_secondaries = span.start, span.start, 1.0, 0
    if field == 0.0 or not is_usable(given):
        return False
    store(jet.momentum, load(given.momentum))
    jet.stop, jet.energy = span.stop, given.energy
    return True


@subroutine
def _within(track: Track, max_d0: float, max_z0: float, min_pt: float) -> bool:
    return abs(track.miss_xy) <= max_d0 and abs(track.miss_z) <= max_z0 and track.pt >= min_pt


@subroutine
def select_tracks(work: Workspace) -> None:
    """Flag the jet's tracks that each stage sees, once their impact parameters are known."""
    vertexing, inputs = work.settings.vertexing, work.settings.inputs
    for index in range(work.jet.start, work.jet.stop):
        track = work.tracks[index]
        if not track.has_enough_hits or track.use & _PILE_UP:
            continue
        precise = track.dd <= vertexing.max_d0_error * vertexing.max_d0_error
        if precise and _within(track, vertexing.max_d0, vertexing.max_z0, vertexing.min_pt):
            track.use |= _VERTEXING
        if _within(track, inputs.max_d0, inputs.max_z0, inputs.min_pt):
            track.use |= _INPUTS
