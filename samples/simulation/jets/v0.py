"""Find K0S and Lambda decays and photon conversions among the measured tracks, as reconstruction does."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from flavtag import ChainSettings
from flavtag.chain import pack_events, workspace
from flavtag.events import Events
from flavtag.kernel import Inputs
from flavtag.records import TrackResult
from flavtag.vertexing.algebra import NULL, Vector, norm
from flavtag.vertexing.fitting import fit_pair
from flavtag.vertexing.helix import ELECTRON_MASS, PION_MASS, momentum_at, pair_mass
from flavtag.vertexing.selection import load_tracks
from flavtag.vertexing.structs import Array, dtype_of
from flavtag.vertexing.workspace import Workspace
from nn_core.jit import kernel, subkernel

# Closer to the beams than this, in mm, a pair could well be from a heavy hadron.
_MIN_RADIUS = 10.0
_MAX_CHI2 = 10.0
_K0S_MASS, _LAMBDA_MASS, _PROTON_MASS = 0.497611, 1.115683, 0.938272


def mark_v0s(events: Events) -> Events:
    """Give the tracks of V0s the charge 0, which keeps them out of flavour tagging."""
    charge, results = events.tracks.charge.copy(), np.empty(len(events.tracks), dtype_of(TrackResult))
    _clear_charges(pack_events(events, ChainSettings()), cast(Any, results), cast(Any, charge), workspace())
    return replace(events, tracks=replace(events.tracks, charge=charge))


@subkernel
def _has_v0_mass(p: Vector, q: Vector) -> bool:
    fast, slow = (p, q) if norm(p) > norm(q) else (q, p)
    return (
        pair_mass(p, ELECTRON_MASS, q, ELECTRON_MASS) < 0.01
        or abs(pair_mass(p, PION_MASS, q, PION_MASS) - _K0S_MASS) < 0.01
        or abs(pair_mass(fast, _PROTON_MASS, slow, PION_MASS) - _LAMBDA_MASS) < 0.008
    )


@subkernel
def _is_v0(work: Workspace, first: int, second: int) -> bool:
    one, other = work.tracks[first], work.tracks[second]
    if one.charge == other.charge or not (one.d0**2 > 9 * one.dd or other.d0**2 > 9 * other.dd):
        return False
    point, _, chi2 = fit_pair(work, first, second, NULL)
    p, q = momentum_at(one, point), momentum_at(other, point)
    outwards = (p[0] + q[0]) * point[0] + (p[1] + q[1]) * point[1] > 0
    far = math.hypot(point[0], point[1]) > _MIN_RADIUS
    return far and outwards and chi2 < _MAX_CHI2 and _has_v0_mass(p, q)


@kernel
def _clear_charges(
    given: Inputs, results: Array[TrackResult], charge: Array[int], workspaces: Array[Workspace]
) -> None:
    work = workspaces[0]
    for event in range(len(given.events)):
        start, stop = given.track_offsets[event], given.track_offsets[event + 1]
        n_jets = given.jet_offsets[event + 1] - given.jet_offsets[event]
        if load_tracks(
            work, given.tracks[start:stop], n_jets, given.events[event].field, results[start:stop]
        ):
            continue
        for first in range(work.n_tracks):
            for second in range(first):
                if _is_v0(work, first, second):
                    charge[start + work.tracks[first].source] = charge[start + work.tracks[second].source] = 0
