"""Events as awkward records with the names of the jet ntuple: ``bField``, ``Jet_px``, ``Track_d0``, ..."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from flavtag.events import HELIX, Events, Integers, Jets, Neutrals, Tracks, flavours
from nn_core.errors import InputError
from nn_core.ragged import offsets_of

MOMENTUM = ("px", "py", "pz", "e")
COVARIANCE = tuple(f"cov{element}" for element in range(15))
BEAM_SPOT = ("x", "y", "sigmaX", "sigmaY")
HITS = ("vertexHits", "forwardHits", "tpcHits")


class _Collection:
    """The lists ``Jet_*`` or ``Jet.*`` of an array. Those not asked for are never loaded."""

    def __init__(self, array: ak.Array, name: str, counted_by: str) -> None:
        self.name, nested = name, name in array.fields
        self.array, self.prefix = (array[name], "") if nested else (array, f"{name}_")
        self.counts = self._counts(self._lists(counted_by))
        self.offsets: Integers = offsets_of(self.counts)

    def has(self, member: str) -> bool:
        return self.prefix + member in self.array.fields

    def _lists(self, member: str) -> ak.Array:
        if not self.has(member):
            raise InputError(f"the events have no {self.name}_{member}; their fields are {self.array.fields}")
        lists = self.array[self.prefix + member]
        if lists.ndim != 2:
            raise InputError(f"{self.name}_{member} should hold a list for each event, not {lists.type}")
        return lists

    @staticmethod
    def _counts(lists: ak.Array) -> NDArray[Any]:
        return np.asarray(ak.fill_none(ak.num(lists), 0))

    def values(self, member: str, masked: float) -> NDArray[Any]:
        lists = self._lists(member)
        if not np.array_equal(self._counts(lists), self.counts):
            raise InputError(f"{self.name}_{member} differs in length from the other {self.name} lists")
        flat = ak.to_numpy(ak.flatten(lists))
        return np.where(flat.mask, masked, flat.data) if np.ma.isMaskedArray(flat) else np.asarray(flat)

    def floats(self, members: tuple[str, ...]) -> NDArray[Any]:
        return np.stack([self.values(member, np.nan) for member in members], axis=1)

    def integers(self, member: str, missing: int) -> Integers:
        if not self.has(member):
            return np.full(self.offsets[-1], missing, np.int32)
        return self.values(member, missing).astype(np.int32)


def from_awkward(array: ak.Array, field: float | None = None) -> Events:
    """Take the flat arrays out of a record array with one record an event.

    Parameters
    ----------
    array
        Has the ntuple's fields, either flat (``Track_d0``) or nested (``Track.d0``). It may be sliced or
        masked: a masked event has no jets, and a masked jet or track counts as broken.
    field
        In tesla; takes the place of ``bField``.
    """
    jets, tracks = _Collection(array, "Jet", "px"), _Collection(array, "Track", "d0")
    if field is None and "bField" not in array.fields:
        raise InputError("the events have no bField; give the magnetic field in tesla as `field`")
    fields = _of_events(array, "bField") if field is None else np.full(len(array), field)
    beam_spot = [_of_events(array, "BeamSpot", name) for name in BEAM_SPOT if _has(array, "BeamSpot", "x")]
    has_hits = any(map(tracks.has, HITS))
    truth = flavours(jets.integers("flavour", 0)) if jets.has("flavour") else None
    return Events(
        fields,
        Jets(jets.offsets, jets.floats(MOMENTUM), truth),
        Tracks(
            offsets=tracks.offsets,
            jet=tracks.values("jet", -1).astype(np.int32),
            charge=tracks.values("charge", 0).astype(np.int32),
            helix=tracks.floats(HELIX),
            covariance=tracks.floats(COVARIANCE),
            hits=np.stack([tracks.integers(name, -1) for name in HITS], axis=1) if has_hits else None,
            lepton=tracks.integers("lepton", -1) if tracks.has("lepton") else None,
        ),
        _neutrals(array),
        np.stack(beam_spot, axis=1) if beam_spot else None,
        _of_events(array, "PV", "z") if _has(array, "PV", "z") else None,
    )


def _has(array: ak.Array, name: str, member: str) -> bool:
    return f"{name}_{member}" in array.fields or (name in array.fields and member in array[name].fields)


def _of_events(array: ak.Array, *path: str) -> NDArray[Any]:
    """One value for each event; of a list, such as that of all vertices, the first."""
    name = "_".join(path)
    if name not in array.fields and not _has(array, *path):
        raise InputError(f"the events have no {name}; their fields are {array.fields}")
    values = array[name] if name in array.fields else array[path]
    return np.asarray(ak.fill_none(ak.firsts(values) if values.ndim > 1 else values, np.nan))


def _neutrals(array: ak.Array) -> Neutrals | None:
    if not any(name.partition("_")[0] == "Neutral" for name in array.fields):
        return None
    lists = _Collection(array, "Neutral", "px")
    jet, hadron = lists.values("jet", -1).astype(np.int32), lists.integers("hadron", 0) != 0
    return Neutrals(lists.offsets, jet, lists.floats(MOMENTUM[:3]), hadron)


def to_awkward(events: Events) -> ak.Array:
    """The events with the ntuple's flat names, in float32 and int32."""
    jets, tracks = events.jets, events.tracks
    jet_columns: dict[str, NDArray[Any] | None] = dict(zip(MOMENTUM, jets.momentum.T, strict=True))
    jet_columns["flavour"] = jets.flavour
    track_columns: dict[str, NDArray[Any] | None] = {"jet": tracks.jet, "charge": tracks.charge}
    track_columns.update(zip(HELIX + COVARIANCE, (*tracks.helix.T, *tracks.covariance.T), strict=True))
    if tracks.hits is not None:
        track_columns.update(zip(HITS, tracks.hits.T, strict=True))
    track_columns["lepton"] = tracks.lepton
    fields = {"bField": events.field.astype(np.float32)}
    if events.beam_spot is not None:
        fields |= {
            f"BeamSpot_{n}": v for n, v in zip(BEAM_SPOT, events.beam_spot.T.astype("f4"), strict=True)
        }
    if events.primary_z is not None:
        fields["PV_z"] = events.primary_z.astype(np.float32)
    groups = [("Jet", jet_columns, jets.offsets), ("Track", track_columns, tracks.offsets)]
    if (neutrals := events.neutrals) is not None:
        momenta = zip(MOMENTUM[:3], neutrals.momentum.T, strict=True)
        groups.append(("Neutral", dict(momenta, jet=neutrals.jet, hadron=neutrals.hadron), neutrals.offsets))
    for name, columns, offsets in groups:
        for member, values in columns.items():
            if values is not None:
                narrow = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
                fields[f"{name}_{member}"] = ak.unflatten(narrow, np.diff(offsets))
    return ak.Array(fields)
