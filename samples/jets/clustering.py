"""Exclusive Durham jets, from FastJet."""

from dataclasses import replace

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from flavtag.directions import nearest_jet
from flavtag.events import UNKNOWN, Events, Floats, Integers, Jets
from flavtag.vertexing.helix import PION_MASS
from nn_core import InputError
from nn_core.ragged import offsets_of
from samples.jets.isolation import isolated_leptons, owners, track_momenta

# A new jet takes the flavour of the file's own jet within this angle, in radians.
_SAME_JET = 0.3


def durham(particles: Floats, counts: Integers, n_jets: int) -> tuple[Jets, NDArray[np.int32]]:
    """The jets of events with `counts` four-momenta each, and each particle's jet within its event.

    An event with fewer particles than `n_jets` has no jets.
    """
    import fastjet

    enough = counts >= n_jets
    rows, counts = np.flatnonzero(np.repeat(enough, counts)), counts[enough]
    jet, momentum = np.full(len(particles), -1, np.int32), np.zeros((n_jets * len(counts), 4))
    if len(counts):
        columns = dict(zip(("px", "py", "pz", "E"), particles[rows].T.copy(), strict=True))
        # JetDefinition itself insists on a radius, which Durham does not have.
        definition = fastjet.JetDefinitionNoCast(fastjet.ee_kt_algorithm)
        sequence = fastjet.ClusterSequence(ak.unflatten(ak.zip(columns), counts), definition)
        members = sequence.exclusive_jets_constituent_index(njets=n_jets) + offsets_of(counts)[:-1]
        number = np.repeat(np.tile(np.arange(n_jets), len(counts)), ak.ravel(ak.num(members, axis=2)))
        jet[rows[ak.to_numpy(ak.ravel(members))]] = number
        np.add.at(momentum, n_jets * owners(offsets_of(counts)) + jet[rows], particles[rows])
    return Jets(offsets_of(n_jets * enough), momentum.astype(np.float32)), jet


def clustered(events: Events, n_jets: int) -> Events:
    """The events with new jets, made of all tracks and neutral particles but the isolated leptons."""
    tracks, neutrals = events.tracks, events.neutrals
    if neutrals is None:
        raise InputError(
            "input.cluster makes jets of tracks and neutral particles, and there are no neutral particles"
        )
    momentum = np.concatenate([track_momenta(events), neutrals.momentum])
    event = np.concatenate([owners(tracks.offsets), owners(neutrals.offsets)])
    size = np.linalg.norm(momentum, axis=1)
    energy = np.hypot(size, PION_MASS * (np.arange(len(size)) < len(tracks)))
    used = np.flatnonzero((size > 0) & (size < 1e5) & ~np.concatenate(isolated_leptons(events)))
    used = used[np.argsort(event[used], kind="stable")]
    jet = np.full(len(size), -1, np.int32)
    counts = np.bincount(event[used], minlength=len(events))
    jets, jet[used] = durham(np.column_stack([momentum, energy])[used], counts, n_jets)
    if events.jets.flavour is not None:
        old, angle = nearest_jet(events.jets, jets.event, jets.momentum[:, :3])
        flavour, parton = (
            None if truth is None else np.where(angle < _SAME_JET, np.append(truth, UNKNOWN)[old], UNKNOWN)
            for truth in (events.jets.flavour, events.jets.parton)
        )
        jets = replace(jets, flavour=flavour, parton=parton)
    tracks, neutrals = replace(tracks, jet=jet[: len(tracks)]), replace(neutrals, jet=jet[len(tracks) :])
    return replace(events, jets=jets, tracks=tracks, neutrals=neutrals)
