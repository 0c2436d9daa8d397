"""From the caller's arrays to the table that the kernels work on: limits, order, broken tracks."""

import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from flavtag.events import GEV_PER_TESLA_MM, Events, Integers, Jets
from flavtag.results import Use
from flavtag.settings import ChainSettings, HitRule, Selection
from flavtag.vertexing.algebra import Doubles, Indices
from flavtag.vertexing.helix import TRACK, TrackList, same_helix
from nn_core.errors import InputError
from nn_core.jit import kernel, piece
from nn_core.ragged import offsets_of

MAX_JET_TRACKS = 500
MAX_EVENT_TRACKS = 10_000

_BROKEN = int(Use.BROKEN)


@dataclass(frozen=True)
class Table:
    """The tracks, sorted so that those of a jet are adjacent.

    Attributes
    ----------
    records : (tracks,) of dtype `TRACK`
    order : (tracks,)
        Where each record is in the caller's arrays.
    offsets : (events + 1,)
    spans : (jets, 2)
        The first record of each jet, and the one after its last. A jet that cannot be tagged is empty.
    jets : (jets, 4)
        The four-momenta.
    taggable : (jets,)
    """

    records: NDArray[Any]
    order: Indices
    offsets: Indices
    spans: Indices
    jets: Doubles
    taggable: NDArray[np.bool_]

    @property
    def tracks(self) -> TrackList:
        return cast(TrackList, self.records)

    def unsorted(self, name: str) -> NDArray[Any]:
        """One field of the records, in the caller's order."""
        values = np.empty(len(self.order), TRACK[name])
        values[self.order] = self.records[name]
        return values


def tabulate(events: Events) -> Table:
    """Check the events against the limits, and copy their tracks into a table."""
    tracks, offsets = events.tracks, events.tracks.offsets.astype(np.int64)
    _refuse_above(np.diff(offsets), MAX_EVENT_TRACKS, "an event")
    event, slot = jet_slots(events.jets, offsets, tracks.jet, "track")
    edges = offsets_of(np.bincount(slot, minlength=len(events.jets) + len(events)))
    own = np.arange(len(events.jets)) + events.jets.event + 1
    spans = np.stack([edges[own], edges[own + 1]], axis=1).astype(np.int64)
    _refuse_above(spans[:, 1] - spans[:, 0], MAX_JET_TRACKS, "a jet")
    # Sorting by d0 too makes the sums independent of the order in the file, and repeated tracks adjacent.
    order = np.lexsort((tracks.helix[:, 0], slot))

    values = np.zeros((len(tracks), TRACK.itemsize // 8))
    values[:, :5], values[:, 5:20] = tracks.helix[order], tracks.covariance[order]
    records = values.view(TRACK)[:, 0]
    with np.errstate(all="ignore"):
        records["pt"] = GEV_PER_TESLA_MM * np.abs(events.field[event] / records["omega"])
    records["charge"] = np.sign(tracks.charge[order])
    records["vertex_hits"] = -1 if tracks.hits is None else tracks.hits[order, 0]
    records["lepton"] = 0 if tracks.lepton is None else np.abs(tracks.lepton[order])
    _screen(cast(TrackList, records), values, slot[order])

    jets = np.array(events.jets.momentum, np.float64, order="C")
    taggable = (np.abs(jets) < 1e9).all(axis=1) & jets[:, :3].any(axis=1) & (jets[:, 3] >= 0)
    taggable &= (np.isfinite(events.field) & (events.field != 0))[events.jets.event]
    spans[~taggable, 1] = spans[~taggable, 0]
    jets[~taggable] = 0.0
    jets[jets[:, 3] == 0.0, 3] = 45.5  # as in LCFIVertex: half the Z mass
    return Table(records, order, offsets, spans, jets, taggable)


def jet_slots(jets: Jets, offsets: Integers, jet: Integers, what: str) -> tuple[Indices, Indices]:
    """The event and the slot of each particle. An event has a slot for those in no jet, then one a jet."""
    event = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    available = np.diff(jets.offsets)[event]
    if (stray := jet >= available).any():
        first = int(stray.argmax())
        raise InputError(
            f"a {what} belongs to jet {jet[first]} of an event with {available[first]} jets; "
            f"count the jets of each event from 0, and give -1 for a {what} in no jet"
        )
    return event, jets.offsets[event].astype(np.int64) + event + np.maximum(jet.astype(np.int64), -1) + 1


def _refuse_above(counts: NDArray[Any], limit: int, what: str) -> None:
    if counts.max(initial=0) > limit:
        raise InputError(
            f"{what} has {counts.max()} tracks, and the limit is {limit}; remove pile-up or soft tracks first"
        )


@piece
def _positive_definite(values: Doubles, row: int, factor: Doubles) -> bool:
    """Whether a Cholesky factor exists, allowing for a covariance that was rounded to float32."""
    for i in range(5):
        for j in range(i + 1):
            rest = values[row, 5 + i * (i + 1) // 2 + j] * (1.00001 if i == j else 1.0)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            if i == j and not rest > 0.0:
                return False
            factor[i, j] = math.sqrt(rest) if i == j else rest / factor[j, j]
    return True


@kernel
def _screen(tracks: TrackList, values: Doubles, slot: Indices) -> None:
    """Flag tracks with wild values or a bad covariance, and the second copy of a track."""
    factor = np.empty((5, 5), np.float64)
    for row in range(len(tracks)):
        track = tracks[row]
        sound = _positive_definite(values, row, factor) and 0.0 < track.pt < 1e9
        for column in range(20):
            sound = sound and abs(values[row, column]) < 1e9
        earlier = row - 1
        while sound and earlier >= 0 and slot[earlier] == slot[row] and tracks[earlier].d0 == track.d0:
            sound = tracks[earlier].use == _BROKEN or not same_helix(tracks[earlier], track)
            earlier -= 1
        track.use, track.vertex = 0 if sound else _BROKEN, -1
        track.cos_phi, track.sin_phi = math.cos(track.phi), math.sin(track.phi)
        track.miss_xy = track.miss_z = track.significance_xy = track.significance_z = math.nan


def select(table: Table, events: Events, settings: ChainSettings) -> None:
    """Flag the tracks that each stage sees, once their impact parameters are known."""
    records = table.records
    usable = (records["charge"] != 0) & _enough_hits(events, settings.hits)[table.order]
    precise = records["dd"] <= settings.vertexing.max_d0_error**2
    records["use"][usable & precise & _within(records, settings.vertexing)] |= Use.VERTEXING
    records["use"][usable & _within(records, settings.inputs)] |= Use.INPUTS


def _enough_hits(events: Events, rule: HitRule) -> NDArray[np.bool_]:
    hits = events.tracks.hits
    if hits is None:
        return np.ones(len(events.tracks), np.bool_)
    return np.asarray(((hits >= (rule.vertex, rule.forward, rule.tpc)) | (hits < 0)).any(axis=1))


def _within(records: NDArray[Any], cuts: Selection) -> NDArray[np.bool_]:
    near = (np.abs(records["miss_xy"]) <= cuts.max_d0) & (np.abs(records["miss_z"]) <= cuts.max_z0)
    return np.asarray(near & (records["pt"] >= cuts.min_pt))
