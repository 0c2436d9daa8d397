"""Proton collisions from Pythia: their visible particles, their jets and their hadronic taus. MeV and mm."""

import awkward as ak
import fastjet
import numpy as np
from numpy.typing import NDArray

from samples.simulation.pythia import Events
from samples.simulation.tau.transport import (
    CALORIMETER_RADIUS,
    CALORIMETER_Z,
    ELECTROMAGNETIC,
    HADRON,
    MUON,
    PARTICLE,
)
from tauid.regions import AXIS, ISOLATION_CONE, Groups, Records

#: The visible part of a hadronic tau decay. ``mode`` is ATLAS's truthDecayMode.
TAU = np.dtype([*AXIS.descr, ("prongs", np.int32), ("mode", np.int32), ("event", np.int64)])

#: Particles that fly far enough to leave a track or reach the calorimeter are left to the detector.
DETECTOR_DECAYS = (
    "ParticleDecays:limitCylinder = on",
    f"ParticleDecays:xyMax = {CALORIMETER_RADIUS}",
    f"ParticleDecays:zMax = {CALORIMETER_Z}",
)

_NEUTRINOS = (12, 14, 16)
_SOFTEST, _WIDEST_ETA = 50.0, 3.2


def _set_direction(out: Records, momentum: NDArray[np.float64]) -> None:
    """Fill pt, eta and phi from rows that start with px, py, pz in GeV."""
    pt = np.hypot(momentum[:, 0], momentum[:, 1])
    out["pt"], out["eta"] = 1000 * pt, np.arcsinh(momentum[:, 2] / pt)
    out["phi"] = np.arctan2(momentum[:, 1], momentum[:, 0])


def _seen(events: Events) -> NDArray[np.int64]:
    rows = np.flatnonzero((events.status > 0) & ~np.isin(np.abs(events.pdg), _NEUTRINOS))
    px, py, pz, _ = events.momentum[rows].T
    pt = np.hypot(px, py)
    return np.compress((1000 * pt > _SOFTEST) & (np.abs(pz) < pt * np.sinh(_WIDEST_ETA)), rows)


def particles(events: Events, vertex_z: NDArray[np.float64]) -> Groups:
    """Return what the detector can see of each event, with the collision moved to ``vertex_z``."""
    rows = _seen(events)
    offsets = np.searchsorted(rows, events.offsets)
    code = np.abs(events.pdg[rows])
    out = np.zeros(len(rows), PARTICLE)
    _set_direction(out, events.momentum[rows])
    out["x"], out["y"], out["z"] = events.vertex[rows].T
    out["z"] += np.repeat(vertex_z, np.diff(offsets))
    out["charge"] = np.sign(events.charge[rows])
    out["kind"] = np.select([(code == 11) | (code == 22), code == 13], [ELECTROMAGNETIC, MUON], HADRON)
    return Groups.of(out, offsets)


def jets(events: Events, lowest_pt: float) -> tuple[Records, NDArray[np.int64]]:
    """Return the anti-kt jets (R = 0.4) of the visible particles, and the event of each."""
    rows = _seen(events)
    momenta = ak.zip(dict(zip(("px", "py", "pz", "E"), events.momentum[rows].T.copy(), strict=True)))
    by_event = ak.unflatten(momenta, np.diff(np.searchsorted(rows, events.offsets)))
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, ISOLATION_CONE)
    found = fastjet.ClusterSequence(by_event, definition).inclusive_jets(lowest_pt / 1000)
    flat = ak.flatten(found)
    out = np.zeros(len(flat), AXIS)
    _set_direction(out, np.stack([ak.to_numpy(flat[name]) for name in ("px", "py", "pz")], axis=1))
    return out, np.repeat(np.arange(len(events)), ak.to_numpy(ak.num(found)))


def hadronic_taus(events: Events) -> Records:
    """Return the taus that decay to hadrons, as `TAU`."""
    code, mother = np.abs(events.pdg), events.mothers[:, 0]
    products = np.flatnonzero((mother >= 0) & (code[mother] == 15))
    # A tau is copied through the event record; the copy that decays is the mother of a neutrino.
    taus = np.unique(mother[products[code[products] == 16]])
    products = products[np.isin(mother[products], taus) & (code[products] != 16)]
    owner = np.searchsorted(taus, mother[products])

    def total(values: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.bincount(owner, values.astype(np.float64), len(taus)).astype(np.float64)

    out = np.zeros(len(taus), TAU)
    _set_direction(out, np.stack([total(column) for column in events.momentum[products].T], axis=1))
    prongs, neutral = total(events.charge[products] != 0), total(code[products] == 111)
    out["prongs"], out["event"] = prongs, events.event[taus]
    out["mode"] = np.select(
        [prongs == 1, prongs == 3], [np.minimum(neutral, 2), 3 + np.minimum(neutral, 1)], 5
    )
    return np.compress(total(np.isin(code[products], (11, 13))) == 0, out)
