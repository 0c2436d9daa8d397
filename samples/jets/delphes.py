"""Native Delphes files whose tracks have a full covariance, as the TrackCovariance module writes it."""

from dataclasses import dataclass

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from flavtag.events import Events, Floats, Integers, Jets, Neutrals, Tracks, flavours
from nn_core.errors import InputError
from samples.io.column import Column
from samples.io.fields import Field
from samples.io.reader import Chunk
from samples.jets.field import implied_field
from samples.jets.podio import events_of
from samples.jets.settings import InputSettings
from samples.jets.truth import Generated

TREE = "Delphes"

_PARAMETERS = ("D0", "Phi", "C", "DZ", "CtgTheta")
# C is half the curvature, with the opposite sign to the charge.
_TO_LCIO = np.array([1, 1, -2, 1, 1], np.float32)
_ROW, _COLUMN = np.tril_indices(5)
_ERRORS = tuple(
    "Error" + _PARAMETERS[j] + (_PARAMETERS[i] if i != j else "") for i, j in zip(_ROW, _COLUMN, strict=True)
)
_LENGTH_POWERS = np.array([1, 0, -1, 1, 0])
_FROM_METRES = np.where(_ROW == _COLUMN, 1, 1e3 ** (_LENGTH_POWERS[_ROW] + _LENGTH_POWERS[_COLUMN])).astype(
    "f4"
)
_NEUTRALS = ("EFlowPhoton", "EFlowNeutralHadron")
# The top byte of a reference tells the process that wrote it.
_ID_MASK = 0xFFFFFF


def recognises(chunk: Chunk) -> bool:
    """Whether the tree has Delphes's jets."""
    return any(name.endswith(".Constituents") for name in chunk.names)


@dataclass(frozen=True)
class _Collections:
    jets: str
    tracks: str

    @property
    def bending(self) -> tuple[Field, Field]:
        return Field(f"{self.tracks}.PT"), Field(f"{self.tracks}.C")

    @property
    def fields(self) -> tuple[Field, ...]:
        return (
            *(Field(f"{self.jets}.{name}") for name in ("PT", "Eta", "Phi", "Mass")),
            Field(f"{self.jets}.Flavor", required=False, dtype=np.int32),
            *(Field(f"{self.tracks}.{name}") for name in _PARAMETERS + _ERRORS),
            *(Field(f"{self.tracks}.{name}", dtype=np.int32) for name in ("Charge", "PID")),
            Field(f"{self.tracks}.fUniqueID", dtype=np.int64),
        )

    def pt_and_omega(self, chunk: Chunk) -> tuple[Floats, Floats]:
        columns = chunk.read(self.bending)
        pt, half_curvature = (columns[field.name].values for field in self.bending)
        return pt, 2 * half_curvature


def read(chunk: Chunk, settings: InputSettings, neutrals: bool) -> Events:
    """The events of a chunk. Of the truth in a track, only whether it is an electron or a muon is used."""
    usual_tracks = "Track" if chunk.has("Track.D0") and not chunk.has("EFlowTrack.D0") else "EFlowTrack"
    names = _Collections(settings.jets or "Jet", settings.tracks or usual_tracks)
    columns = chunk.read(names.fields)
    jet, track = (
        {name.rpartition(".")[2]: column for name, column in columns.items() if name.startswith(f"{group}.")}
        for group in (names.jets, names.tracks)
    )

    errors = np.stack([track[name].values for name in _ERRORS], axis=1)
    if len(errors) and not errors[:, _ROW != _COLUMN].any():
        raise InputError(
            f"{chunk.source.path}: {names.tracks} has no covariances, and vertex fits need them. Use a card"
            " with the TrackCovariance module, such as IDEA's."
        )
    errors[:, _ROW == _COLUMN] **= 2
    errors[_has_mixed_units(errors)] *= _FROM_METRES
    jets = jets_of(jet)
    constituents = chunk.objects(f"{names.jets}.Constituents").refs
    kind = np.abs(track["PID"].values)
    tracks = Tracks(
        offsets=track["D0"].offsets[0],
        jet=_jet_of(constituents, jets, track["fUniqueID"]),
        charge=track["Charge"].values,
        helix=np.stack([track[name].values for name in _PARAMETERS], axis=1) * _TO_LCIO,
        covariance=errors * (_TO_LCIO[_ROW] * _TO_LCIO[_COLUMN]),
        lepton=np.where((kind == 11) | (kind == 13), kind, 0),
        ionisation=_ionisation(chunk, names.tracks) if settings.ionisation else None,
        flight=_flight(chunk, names.tracks) if settings.time else None,
    )
    if len(tracks) >= 100 and len(jets) >= 10 and not np.any(tracks.jet >= 0):
        raise InputError(
            f"{chunk.source.path}: no {names.jets} is made of {names.tracks} objects. Choose the jets that"
            " were clustered from tracks, or their tracks: --set input.jets=NAME, --set input.tracks=NAME"
        )
    field = settings.field or implied_field(chunk, names.pt_and_omega)
    towers = _neutrals(chunk, constituents, jets) if neutrals else None
    return Events(np.full(len(jets.offsets) - 1, field), jets, tracks, towers)


def _members(chunk: Chunk, collection: str, *names: str) -> list[Column] | None:
    fields = [Field(f"{collection}.{name}", dtype=None) for name in names]
    return list(chunk.read(fields).values()) if all(map(chunk.has, fields)) else None


def _ionisation(chunk: Chunk, tracks: str) -> Floats | None:
    """The density of the clusters that ClusterCounting draws, and its Poisson error."""
    if not (columns := _members(chunk, tracks, "dNdx", "Nclusters")):
        return None
    density, clusters = (column.values for column in columns)
    return np.column_stack([density, density / np.sqrt(np.maximum(clusters, 1))])


def _flight(chunk: Chunk, tracks: str) -> Floats | None:
    """A time that has no error has been through no TimeSmearing. It is truth, and is left out."""
    if not (columns := _members(chunk, tracks, "TOuter", "ErrorT", "L")):
        return None
    seconds, error, path = (column.values for column in columns)
    return np.column_stack([np.where(error > 0, 1e9 * seconds, 0), path])


def generated(chunk: Chunk) -> Generated | None:
    """The generator's particles, if the file has them."""
    if not (columns := _members(chunk, "Particle", "PID", "M1", "Px", "Py", "Pz")):
        return None
    pdg, mother, *momentum = (column.values for column in columns)
    event, offsets = events_of(columns[0]), columns[0].offsets[0]
    stored = (mother >= 0) & (mother < np.diff(offsets)[event])
    parent = np.where(stored, pdg[offsets[event] + mother * stored], 0)
    return Generated(event, pdg, parent, np.column_stack(momentum))


def _has_mixed_units(covariance: Floats) -> NDArray[np.bool_]:
    """Which tracks have their variances in mm but their covariances in metres, as Delphes 3.5.0 wrote them.

    The correlations of d0 with phi, and of z0 with the slope, are near -1. In those units they seem to be a
    thousand times smaller.
    """
    dd, pd, pp, zz, tz, tt = covariance[:, [0, 1, 2, 9, 13, 14]].T.astype(np.float64)
    with np.errstate(all="ignore"):
        return np.asarray((pd * pd < 4e-6 * dd * pp) & (tz * tz < 4e-6 * zz * tt))


def _neutrals(chunk: Chunk, constituents: ak.Array, jets: Jets) -> Neutrals | None:
    """The photons and the neutral hadrons of energy flow, if the file has both."""
    members: dict[str, type[np.generic]] = {
        "ET": np.float32,
        "Eta": np.float32,
        "Phi": np.float32,
        "fUniqueID": np.int64,
    }
    fields = [Field(f"{kind}.{name}", dtype=dtype) for kind in _NEUTRALS for name, dtype in members.items()]
    if not all(map(chunk.has, fields)):
        return None
    columns = chunk.read(fields)
    photons, hadrons = ([columns[f"{kind}.{name}"] for name in members] for kind in _NEUTRALS)
    event = np.concatenate([events_of(photons[0]), events_of(hadrons[0])])
    order = np.argsort(event, kind="stable")
    et, eta, phi, ids = (
        np.concatenate([a.values, b.values])[order] for a, b in zip(photons, hadrons, strict=True)
    )
    offsets = photons[0].offsets[0] + hadrons[0].offsets[0]
    with np.errstate(all="ignore"):
        momentum = _momentum(et, eta, phi)
    jet = _jet_of(constituents, jets, Column(ids, (offsets,)))
    return Neutrals(offsets, jet, momentum, order >= len(photons[0].values))


def _momentum(pt: Floats, eta: Floats, phi: Floats) -> Floats:
    eta, phi = eta.astype(np.float64), phi.astype(np.float64)
    return np.column_stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)])


def jets_of(columns: dict[str, Column]) -> Jets:
    """From a collection's members, by their own names."""
    pt, eta, phi, mass = (columns[name].values.astype(np.float64) for name in ("PT", "Eta", "Phi", "Mass"))
    with np.errstate(all="ignore"):
        energy = np.hypot(pt * np.cosh(eta), mass)
        momentum = np.column_stack([_momentum(pt, eta, phi), energy])
    # 0 and 21 mean that no quark was found near the jet, which says nothing about its hadrons.
    parton = columns["Flavor"].values if "Flavor" in columns else None
    return Jets(columns["PT"].offsets[0], momentum, None if parton is None else flavours(parton), parton)


def _jet_of(constituents: ak.Array, jets: Jets, ids: Column) -> Integers:
    """Look each object up among the constituents of its event's jets."""
    references = Column.of(constituents)
    owner = np.repeat(np.arange(len(jets)), np.diff(references.offsets[1]))
    if not len(owner):
        return np.full(len(ids.values), -1, np.int32)
    known = jets.event[owner] << 24 | references.values & _ID_MASK
    event = np.repeat(np.arange(len(ids)), np.diff(ids.offsets[0]))
    wanted = event << 24 | ids.values & _ID_MASK
    order = np.argsort(known)
    found = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    return np.where(known[found] == wanted, owner[found] - jets.offsets[event], -1).astype(np.int32)
