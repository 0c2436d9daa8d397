"""How each event, jet and track votes on the checks of `flavtag.checks`."""

from collections import namedtuple
from typing import Any

import numpy as np

from flavtag.checks import CHECKS, NAMES
from flavtag.inputs.sums import add, nothing, pion
from flavtag.records import FAILED_CHECK, InputTrack, TrackResult
from flavtag.results import Use
from flavtag.vertexing.algebra import dot, norm
from flavtag.vertexing.elementary import below, sqrt
from flavtag.vertexing.helix import Track, momentum
from flavtag.vertexing.selection import is_possible, is_possible_charge
from flavtag.vertexing.structs import Array, load
from flavtag.vertexing.workspace import Workspace
from nn_core.freestanding import subroutine

_ON: Any = namedtuple("_ON", NAMES)(*range(len(NAMES)))
_LEAST, _SHARES = np.array([check.least for check in CHECKS]), np.array([float(c.share) for c in CHECKS])
_BROKEN, _INPUTS = int(Use.BROKEN), int(Use.INPUTS)
_VARIANCES = np.array([0, 2, 5, 9, 14])
_SIGMAS = 2.4


@subroutine
def clear_votes(work: Workspace) -> None:
    for check in range(len(work.votes)):
        work.votes[check].cast = work.votes[check].against = 0


@subroutine
def verdict(work: Workspace) -> int:
    """0, or the status of the first check that fails."""
    for check in range(len(work.votes)):
        cast, against, share = work.votes[check].cast, work.votes[check].against, _SHARES[check]
        if cast >= _LEAST[check] and not work.settings.skip_checks >> check & 1:
            chance = cast * share + _SIGMAS * sqrt(cast * share * (1.0 - share))
            if against == cast or against > chance:
                return FAILED_CHECK + check
    return 0


@subroutine
def _vote(work: Workspace, check: int, against: bool) -> None:
    work.votes[check].cast += 1
    work.votes[check].against += against


@subroutine
def _vote_on_ratio(work: Workspace, check: int, square: float, unit: float, low: float, high: float) -> None:
    """Against, unless sqrt(square / unit) is between low and high. Exact tracks, made by hand, abstain."""
    if square > 1e-12 * unit:
        _vote(work, check, not low * low * unit <= square <= high * high * unit)


@subroutine
def _vote_on_values(work: Workspace, track: InputTrack, previous: InputTrack) -> None:
    """Whether the branches were filled. The track may hold anything."""
    negative = unfilled = False
    for place in range(5):
        possible = is_possible(track, place)
        _vote(work, _ON.impossible_d0 + place, not possible)
        if possible and is_possible(previous, place):
            _vote(work, _ON.constant_d0 + place, track.helix[place] == previous.helix[place])
        variance = track.covariance[_VARIANCES[place]]
        if below(variance, 1e100):
            negative, unfilled = negative or variance < 0.0, unfilled or variance == 0.0
    for place in range(15):
        unfilled = unfilled or not below(track.covariance[place], 1e100)
    if not (negative or unfilled):
        # The error on d0 or z0 is that on the angle times the distance to the first hits.
        _vote_on_ratio(work, _ON.d0_error, track.covariance[0], track.covariance[2], 6.0, 500.0)
        _vote_on_ratio(work, _ON.z0_error, track.covariance[9], track.covariance[14], 6.0, 500.0)
    _vote(work, _ON.negative_variance, negative)
    _vote(work, _ON.no_covariance, unfilled)
    _vote(work, _ON.impossible_charge, not is_possible_charge(track))
    _vote(work, _ON.constant_charge, track.charge == previous.charge)
    _vote(work, _ON.no_charge, track.charge == 0)
    _vote(work, _ON.no_hits, track.hits[0] == 0)
    _vote(work, _ON.zero_hits, track.hits[0] == 0 and track.hits[1] == 0 and track.hits[2] == 0)
    _vote(work, _ON.no_leptons, track.lepton == 0)


@subroutine
def _vote_on_conventions(work: Workspace, track: Track, previous: Track) -> None:
    # Most tracks are prompt. Beams that are off centre widen d0, and pile-up widens z0 without limit.
    _vote_on_ratio(work, _ON.d0_unit, track.d0 * track.d0, track.dd, 0.25, 300.0)
    step = track.z0 - previous.z0
    _vote_on_ratio(work, _ON.z0_unit, step * step, track.zz + previous.zz, 0.25, 1e100)
    # A track is measured far from its perigee, so a larger angle always goes with a smaller offset.
    _vote(work, _ON.d0_sign, track.pd * abs(track.pd) > 0.1 * track.dd * track.pp)
    _vote(work, _ON.z0_sign, track.tz * abs(track.tz) > 0.1 * track.zz * track.tt)


@subroutine
def vote_on_event(
    work: Workspace, tracks: Array[InputTrack], results: Array[TrackResult], field: float
) -> None:
    """Once the primary vertex is fitted. `field` has its sign, and is 0 if it cannot be used."""
    if len(tracks):
        _vote(work, _ON.field, field == 0.0)
    if field == 0.0:
        return
    for index in range(len(tracks)):
        _vote_on_values(work, tracks[index], tracks[index - 1])
        _vote(work, _ON.broken, results[index].use == _BROKEN)
    for index in range(work.n_tracks):
        track = work.tracks[index]
        _vote_on_conventions(work, track, work.tracks[index - 1 if index else 0])
        # A field along -z bends every track the other way.
        _vote(work, _ON.omega_sign, field > 0.0 and track.charge * track.omega < 0.0)
    if work.n_tracks >= 10:
        _vote(work, _ON.no_primary, work.primary.n_tracks < 3)
        if work.beam.is_given:
            _vote(work, _ON.beam_spot, work.beam.is_missed != 0)
    if work.has_pile_up and work.primary_disagreement >= 0.0:
        _vote(work, _ON.primary_z, work.primary_disagreement > 0.2)


@subroutine
def vote_on_jet(work: Workspace, taggable: bool) -> None:
    """Once the impact parameters of the jet in hand are known."""
    jet, total, charged = work.jet, nothing(), 0.0
    if work.n_tracks:
        _vote(work, _ON.impossible_jet, not taggable)
        _vote(work, _ON.empty_jets, jet.start == jet.stop)
    for index in range(jet.start, jet.stop):
        track = work.tracks[index]
        total, charged = add(total, 1.0, pion(track)), charged + norm(momentum(track))
        if track.use & _INPUTS and abs(track.miss_xy) < 2.0 and abs(track.miss_z) < 2.0:
            if abs(track.significance_xy) > 5.0:
                _vote(work, _ON.d0_lifetime, track.significance_xy < 0.0)
            if abs(track.significance_z) > 5.0:
                _vote(work, _ON.z0_lifetime, track.significance_z < 0.0)
    if charged > 0.0:
        axis = load(jet.momentum)
        _vote(work, _ON.off_axis, dot(total.momentum, axis) < 0.921 * norm(total.momentum) * norm(axis))
        _vote(work, _ON.charged_share, not 0.15 * jet.energy < charged < 3.0 * jet.energy)
        _vote(work, _ON.high_field, charged > 1.05 * jet.energy)
        _vote(work, _ON.low_field, charged < 0.55 * jet.energy)


@subroutine
def vote_on_identity(
    work: Workspace, ionised: bool, by_ionisation: float, timed: bool, by_time: float
) -> None:
    """For a hadron, with its pulls as a pion."""
    if work.settings.hadrons.ionisation_spread > 0.0:
        _vote(work, _ON.no_ionisation, not ionised)
    if work.settings.hadrons.time_resolution > 0.0:
        _vote(work, _ON.no_time, not timed)
    if ionised:
        _vote(work, _ON.odd_ionisation, abs(by_ionisation) > 3.0)
    if timed:
        _vote(work, _ON.odd_time, abs(by_time) > 3.0)
