"""Tau candidates from the jets, tracks and towers of a Delphes file."""

from dataclasses import replace

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from samples.io.column import Column
from samples.io.fields import Field
from samples.io.reader import Chunk
from tauid.association import build_candidates
from tauid.derived import delta_phi
from tauid.regions import AXIS, CELL, CLUSTER, TRACK, Groups, Regions

#: The candidates that are kept, in MeV.
LOWEST_PT, WIDEST_ETA = 20_000.0, 2.5

# A card that smears no impact parameter leaves its error at 0. No tracker does better than this, in mm.
_SMALLEST_ERROR = 0.01
# An event with pile-up has a thousand towers, against the twenty constituents that are kept of it.
_EVENTS_AT_ONCE = 2000
# A jet is a true tau if one with this visible pT, in GeV, lies so near to its axis.
_LOWEST_VISIBLE_PT, _MATCHING_CONE = 10.0, 0.3

_JET = {"pt": "Jet.PT", "eta": "Jet.Eta", "phi": "Jet.Phi"}
_TRACK = {"pt": "Track.PT", "eta": "Track.Eta", "phi": "Track.Phi", "d0": "Track.D0", "z0": "Track.DZ"}
_TRACK |= {"d0_error": "Track.ErrorD0", "z0_error": "Track.ErrorDZ"}
_TOWER = {"et": "Tower.ET", "eta": "Tower.Eta", "phi": "Tower.Phi"}
_PARTICLES = (
    *(Field(f"Particle.{name}", required=False, dtype=np.int64) for name in ("PID", "M1")),
    *(Field(f"Particle.{name}", required=False) for name in ("Px", "Py", "Pz")),
)
_FIELDS = (
    *_PARTICLES,
    *map(Field, (*_JET.values(), *_TRACK.values(), *_TOWER.values(), "Tower.Eem", "Tower.E")),
    *(Field(name, required=False) for name in ("Jet.TauFlavor", "Jet.TauTag", "Vertex.Z", "Event.Weight")),
    Field("Event.Number", required=False, dtype=np.int64),
)


def candidates(chunk: Chunk) -> ak.Array:
    """Return a list of candidates for each event, as `tauid.association.build_candidates` lays them out.

    There is one for each jet whose core has more than 20 GeV within ``|eta| < 2.5``. They also have ``mu``
    (the vertices but one), ``mcEventNumber``, ``mcEventWeight`` and ``IsTruthMatched``.
    """
    starts = range(chunk.start, chunk.stop, _EVENTS_AT_ONCE) or [chunk.start]
    parts = [_build(replace(chunk, start=at, stop=min(at + _EVENTS_AT_ONCE, chunk.stop))) for at in starts]
    return ak.concatenate(parts)


def _records(columns: dict[str, Column], branches: dict[str, str], dtype: np.dtype[np.void]) -> Groups:
    """Copy branches into records, by event, with the first of them from GeV to MeV."""
    momentum, branch = next(iter(branches.items()))
    records = np.zeros(len(columns[branch].values), dtype)
    for name, source in branches.items():
        records[name] = columns[source].values
    records[momentum] *= 1000
    return Groups.of(records, columns[branch].offsets[0])


def _tracks(columns: dict[str, Column]) -> Groups:
    tracks = _records(columns, _TRACK, TRACK)
    tracks.values["d0"] *= -1  # Delphes's sign is the opposite of ATLAS's.
    tracks.values["enough_hits"] = True
    for name in ("d0_error", "z0_error"):
        tracks.values[name] = np.maximum(tracks.values[name], _SMALLEST_ERROR)
    return tracks


def _towers(columns: dict[str, Column]) -> Groups:
    towers = _records(columns, _TOWER, CLUSTER)
    energy = columns["Tower.E"].values
    towers.values["em_fraction"] = columns["Tower.Eem"].values / np.where(energy > 0, energy, 1)
    towers.values["em_et"] = towers.values["et"] * towers.values["em_fraction"]
    return towers


def _is_tau(columns: dict[str, Column], jets: Groups) -> NDArray[np.bool_]:
    """By the generator's particles, and by TauFlavor, which only cards with the module TauTagging set.

    An older file may have only TauTag, the truth with the card's efficiency.
    """
    found = np.zeros(len(jets.values), np.bool_)
    if "Jet.TauFlavor" in columns:
        found |= np.abs(columns["Jet.TauFlavor"].values) == 15
    if all(field.name in columns for field in _PARTICLES):
        event, visible = _hadronic_taus(*(columns[field.name] for field in _PARTICLES))
        around = ak.unflatten(np.arange(len(found)), jets.stop - jets.start)[event]
        tau, jet = np.repeat(np.arange(len(event)), ak.num(around)), ak.flatten(around).to_numpy()
        x, y, z = visible[tau].T
        eta, phi = np.arcsinh(z / np.hypot(x, y)), np.arctan2(y, x)
        distance = np.hypot(jets.values["eta"][jet] - eta, delta_phi(jets.values["phi"][jet], phi))
        found[jet[distance < _MATCHING_CONE]] = True
    elif "Jet.TauFlavor" not in columns and "Jet.TauTag" in columns:
        found |= columns["Jet.TauTag"].values != 0
    return found


def _hadronic_taus(
    code: Column, mother: Column, *momentum: Column
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The event and the visible momentum, shape (n, 3), of each generated tau that decays to hadrons."""
    (offsets,), kind = code.offsets, np.abs(code.values)
    event = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    known = (mother.values >= 0) & (mother.values < np.diff(offsets)[event])
    parent = np.where(known, offsets[event] + mother.values, np.arange(len(kind)))
    parent = np.where(kind[parent] == 24, parent[parent], parent)  # some generators list the virtual W
    neutrino = np.flatnonzero((kind == 16) & (kind[parent] == 15))
    neutrino = neutrino[~np.isin(parent[neutrino], parent[(kind == 12) | (kind == 14)])]
    visible = np.column_stack([axis.values[parent[neutrino]] - axis.values[neutrino] for axis in momentum])
    hard = np.hypot(visible[:, 0], visible[:, 1]) > _LOWEST_VISIBLE_PT
    return event[neutrino][hard], visible[hard]


def _build(chunk: Chunk) -> ak.Array:
    columns = chunk.read(_FIELDS)
    jets = _records(columns, _JET, AXIS)
    event = np.repeat(np.arange(len(chunk)), jets.stop - jets.start)
    around = (_tracks(columns), _towers(columns), _records(columns, _TOWER, CELL))
    regions = Regions(jets.values, *(groups.take(event) for groups in around))
    built = build_candidates(regions, hits_and_moments=False)

    def of_event(name: str, otherwise: NDArray[np.generic]) -> NDArray[np.generic]:
        is_there = name in columns and len(columns[name].values) == len(chunk)
        return (columns[name].values if is_there else otherwise)[event]

    vertices = np.diff(columns["Vertex.Z"].offsets[0]) if "Vertex.Z" in columns else np.ones(len(chunk))
    built["mu"] = np.maximum(vertices - 1, 0).astype(np.float32)[event]
    built["mcEventNumber"] = of_event("Event.Number", np.arange(chunk.start, chunk.stop))
    built["mcEventWeight"] = of_event("Event.Weight", np.ones(len(chunk), np.float32))
    built["IsTruthMatched"] = _is_tau(columns, jets).astype(np.int8)
    keep = (ak.to_numpy(built["pt"]) > LOWEST_PT) & (np.abs(ak.to_numpy(built["eta"])) < WIDEST_ETA)
    return ak.unflatten(ak.to_packed(built[keep]), np.bincount(event[keep], minlength=len(chunk)))
