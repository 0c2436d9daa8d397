"""Electrons and muons that stand apart from hadrons, as those of a Z or a W do. They are in no quark jet."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flavtag.directions import angles
from flavtag.events import LIGHT, UNKNOWN, Events, Floats, Integers
from samples.jets.field import momenta

_MIN_MOMENTUM = 5.0  # GeV
_CONE, _RADIATION_CONE = 0.25, 0.05  # radians
_MAX_SHARE = 0.25


def owners(offsets: Integers) -> Integers:
    """The event of each particle."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def track_momenta(events: Events) -> Floats:
    """In GeV, shape (tracks, 3); 0 for a track whose helix gives none."""
    found = momenta(events.tracks.helix, np.abs(events.field[owners(events.tracks.offsets)]))
    return np.where((np.abs(found) < 1e5).all(axis=1, keepdims=True), found, 0.0)


def isolated_leptons(events: Events) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which tracks are isolated leptons, and which neutral particles are photons that those radiated.

    Within the cone round such a lepton, all else has under a quarter of its momentum.
    """
    tracks, neutrals, momentum = events.tracks, events.neutrals, track_momenta(events)
    isolated, radiated = np.zeros(len(tracks), np.bool_), np.zeros(len(neutrals or ()), np.bool_)
    if tracks.lepton is None:
        return isolated, radiated
    size = np.linalg.norm(momentum, axis=1)
    leptons = np.flatnonzero(np.isin(np.abs(tracks.lepton), (11, 13)) & (size > _MIN_MOMENTUM))
    event = owners(tracks.offsets)[leptons]

    def near(offsets: Integers, others: Floats) -> tuple[Integers, Integers, Floats]:
        """Pairs of a lepton and a particle in its cone, and the angles between them."""
        counts = np.diff(offsets)[event]
        lepton = np.repeat(np.arange(len(leptons)), counts)
        other = np.arange(len(lepton)) + (offsets[event] - (np.cumsum(counts) - counts))[lepton]
        inside = (angle := angles(momentum[leptons[lepton]], others[other])) < _CONE
        return lepton[inside], other[inside], angle[inside]

    lepton, other, _ = near(tracks.offsets, momentum)
    around = np.bincount(lepton, size[other], len(leptons)) - size[leptons]
    if neutrals is not None:
        lepton, other, angle = near(neutrals.offsets, neutrals.momentum)
        own = (angle < _RADIATION_CONE) & ~neutrals.hadron[other]
        around += np.bincount(lepton, np.linalg.norm(neutrals.momentum[other], axis=1) * ~own, len(leptons))
    isolated[leptons] = around < _MAX_SHARE * size[leptons]
    if neutrals is not None:
        radiated[other[own & isolated[leptons[lepton]]]] = True
    return isolated, radiated


def without_lepton_labels(events: Events) -> Events:
    """Make `UNKNOWN` the jets that hold an isolated lepton, and are light only for lack of a heavy hadron."""
    jets, tracks = events.jets, events.tracks
    if jets.flavour is None:
        return events
    held = np.flatnonzero(isolated_leptons(events)[0] & (tracks.jet >= 0))
    holding = np.isin(np.arange(len(jets)), jets.offsets[owners(tracks.offsets)[held]] + tracks.jet[held])
    return replace(
        events, jets=replace(jets, flavour=np.where(holding & (jets.flavour == LIGHT), UNKNOWN, jets.flavour))
    )
