"""Events as awkward records with the names of the jet ntuple: ``bField``, ``Jet_px``, ``Track_d0``, ..."""

from functools import lru_cache
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from flavtag.events import HELIX, Events, Floats, Integers, Jets, Neutrals, Tracks, flavours
from flavtag.settings import ChainSettings
from nn_core.errors import InputError
from nn_core.ragged import Nested, same_offsets
from nn_core.runtime import records
from nn_core.runtime.arrays import stack

MOMENTUM = ("px", "py", "pz", "e")
COVARIANCE = tuple(f"cov{element}" for element in range(15))
BEAM_SPOT = ("x", "y", "sigmaX", "sigmaY")
HITS = ("vertexHits", "forwardHits", "tpcHits")
IONISATION, FLIGHT = ("ionisation", "ionisationError"), ("time", "path")
_MEMBERS = {
    "Jet": (*MOMENTUM, "flavour", "parton"),
    "Track": ("jet", "charge", "lepton", *HELIX, *COVARIANCE, *HITS, *IONISATION, *FLIGHT),
    "Neutral": ("jet", "hadron", *MOMENTUM[:3]),
    "BeamSpot": BEAM_SPOT,
    "PV": ("z",),
}


class _Fields:
    """The ntuple's fields in an array, flat (``Jet_px``) or nested (``Jet.px``). Others are never loaded."""

    def __init__(self, array: ak.Array, more: tuple[str, ...]) -> None:
        self._array, paths = array, _known(records.paths(array), more)
        found = records.read(array, tuple(paths.values()))
        self.found = {name: found[path].flat() for name, path in paths.items()}

    def __getitem__(self, name: str) -> Nested:
        if name not in self.found:
            raise InputError(f"the events have no {name}; their fields are {self._array.fields}")
        return self.found[name]

    def of_events(self, name: str) -> NDArray[Any]:
        """One value for each event; of a list, such as that of all vertices, the first."""
        values = _filled(self[name].values, np.nan)
        for offsets in reversed(self[name].offsets):
            values = np.append(values, np.nan)[np.where(offsets[1:] > offsets[:-1], offsets[:-1], -1)]
        return values


def _flat(name: str) -> str:
    return name.replace(".", "_")


@lru_cache(maxsize=64)
def _known(paths: tuple[records.Path, ...], more: tuple[str, ...]) -> dict[str, records.Path]:
    names = {f"{name}_{member}" for name, members in _MEMBERS.items() for member in members}
    names |= set(map(_flat, more))
    return {name: path for path in sorted(paths, key=len) if (name := _flat("_".join(path))) in names}


def _filled(values: NDArray[Any], masked: float) -> NDArray[Any]:
    return np.where(values.mask, masked, values.data) if isinstance(values, np.ma.MaskedArray) else values


class _Collection:
    """The lists ``Jet_*`` of some events."""

    def __init__(self, fields: _Fields, name: str, counted_by: str) -> None:
        self.fields, self.name = fields, name
        self.offsets = self._lists(counted_by).offsets[0]

    def has(self, member: str) -> bool:
        return f"{self.name}_{member}" in self.fields.found

    def _lists(self, member: str) -> Nested:
        return self._named(f"{self.name}_{member}")

    def _named(self, name: str) -> Nested:
        lists = self.fields[name]
        if len(lists.offsets) != 1:
            found = "lists of lists" if lists.offsets else "a number"
            raise InputError(f"{name} should hold a list for each event, not {found}")
        return lists

    def values(self, member: str, masked: float) -> NDArray[Any]:
        return self._aligned(f"{self.name}_{member}", masked)

    def _aligned(self, name: str, masked: float) -> NDArray[Any]:
        lists = self._named(name)
        if not same_offsets(lists.offsets[0], self.offsets):
            raise InputError(f"{name} differs in length from the other {self.name} lists")
        return _filled(lists.values, masked)

    def floats(self, members: tuple[str, ...]) -> NDArray[Any]:
        columns = [self.values(member, np.nan) for member in members]
        return stack(columns, np.result_type(np.float32, *columns).type)

    def pair(self, members: tuple[str, str]) -> NDArray[Any] | None:
        """None without the first; the second is 0 if it is left out."""
        if not self.has(members[0]):
            return None
        first = self.values(members[0], 0)
        return np.column_stack(
            [first, self.values(members[1], 0) if self.has(members[1]) else np.zeros_like(first)]
        )

    def extras(self, names: tuple[str, ...]) -> dict[str, Floats]:
        """Each has a value for each of these objects, or for each event."""
        return {
            name: self._aligned(flat, np.nan)
            if self.fields[flat].offsets
            else np.repeat(self.fields.of_events(flat), np.diff(self.offsets))
            for name, flat in zip(names, map(_flat, names), strict=True)
        }

    def integers(self, member: str, missing: int) -> Integers:
        if not self.has(member):
            return np.full(self.offsets[-1], missing, np.int32)
        return self.values(member, missing).astype(np.int32)


def from_awkward(array: ak.Array, field: float | None = None, chain: ChainSettings | None = None) -> Events:
    """Take the flat arrays out of a record array with one record an event.

    Parameters
    ----------
    array
        Has the ntuple's fields, either flat (``Track_d0``) or nested (``Track.d0``). It may be sliced or
        masked: a masked event has no jets, and a masked jet or track counts as broken.
    field
        In tesla; takes the place of ``bField``.
    chain
        Names the further branches that a model takes.
    """
    of_jets, of_tracks = (chain.jet_branches, chain.track_branches) if chain else ((), ())
    given = _Fields(array, ("bField",) * (field is None) + of_jets + of_tracks)
    jets, tracks = _Collection(given, "Jet", "px"), _Collection(given, "Track", "d0")
    if field is None and "bField" not in given.found:
        raise InputError("the events have no bField; give the magnetic field in tesla as `field`")
    fields = given.of_events("bField") if field is None else np.full(len(array), field)
    beam_spot = [given.of_events(f"BeamSpot_{name}") for name in BEAM_SPOT if "BeamSpot_x" in given.found]
    has_hits = any(map(tracks.has, HITS))
    truth = [jets.integers(name, 0) for name in ("flavour", "parton") if jets.has(name)]
    flavour, parton = (flavours(truth[0]), truth[-1]) if truth else (None, None)
    return Events(
        fields,
        Jets(jets.offsets, jets.floats(MOMENTUM), flavour, parton, jets.extras(of_jets)),
        Tracks(
            offsets=tracks.offsets,
            jet=tracks.values("jet", -1).astype(np.int32),
            charge=tracks.values("charge", 0).astype(np.int32),
            helix=tracks.floats(HELIX),
            covariance=tracks.floats(COVARIANCE),
            hits=np.stack([tracks.integers(name, -1) for name in HITS], axis=1) if has_hits else None,
            lepton=tracks.integers("lepton", -1) if tracks.has("lepton") else None,
            ionisation=tracks.pair(IONISATION),
            flight=tracks.pair(FLIGHT) if tracks.has(FLIGHT[1]) else None,
            extras=tracks.extras(of_tracks),
        ),
        _neutrals(given),
        np.stack(beam_spot, axis=1) if beam_spot else None,
        given.of_events("PV_z") if "PV_z" in given.found else None,
    )


def _neutrals(given: _Fields) -> Neutrals | None:
    if not any(name.startswith("Neutral_") for name in given.found):
        return None
    lists = _Collection(given, "Neutral", "px")
    jet, hadron = lists.values("jet", -1).astype(np.int32), lists.integers("hadron", 0) != 0
    return Neutrals(lists.offsets, jet, lists.floats(MOMENTUM[:3]), hadron)


def to_awkward(events: Events) -> ak.Array:
    """The events with the ntuple's flat names, in float32 and int32."""
    jets, tracks = events.jets, events.tracks
    jet_columns: dict[str, NDArray[Any] | None] = dict(zip(MOMENTUM, jets.momentum.T, strict=True))
    jet_columns["flavour"] = jets.flavour
    if jets.parton is not None and np.any(jets.parton != jets.flavour):
        jet_columns["parton"] = jets.parton
    track_columns: dict[str, NDArray[Any] | None] = {"jet": tracks.jet, "charge": tracks.charge}
    track_columns.update(zip(HELIX + COVARIANCE, (*tracks.helix.T, *tracks.covariance.T), strict=True))
    for names, given in ((HITS, tracks.hits), (IONISATION, tracks.ionisation), (FLIGHT, tracks.flight)):
        if given is not None:
            track_columns.update(zip(names, given.T, strict=True))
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
