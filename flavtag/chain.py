"""The chain from tracks to tag inputs, on NumPy arrays. Training and tagging both come through here."""

import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag import records
from flavtag.checks import CHECKS, NAMES
from flavtag.events import Events, Integers, Jets, Neutrals, Tracks
from flavtag.inputs.variables import FIRST_WIDTHS, LCFI_ROW, MOST_NEUTRALS, NEUTRAL_ROW
from flavtag.kernel import ALL_WIDTHS, Inputs, Outputs, reconstruct_events, reconstruct_for_nets
from flavtag.records import (
    FAILED_CHECK,
    MAX_EVENT_JETS,
    MAX_EVENT_TRACKS,
    MAX_JET_TRACKS,
    Depth,
    Leptons,
    Status,
)
from flavtag.results import Reconstruction, Vertices
from flavtag.settings import ChainSettings
from flavtag.vertexing.structs import dtype_of
from flavtag.vertexing.workspace import WORKSPACE
from nn_core import InputError, Ragged

NetworkInputs = Mapping[str, NDArray[np.float32] | Ragged]
"""What a model takes, by input name."""

_JET, _TRACK, _NEUTRAL = map(dtype_of, (records.InputJet, records.InputTrack, records.InputNeutral))
_VERTEX, _RESULT, _CHARGE = map(dtype_of, (records.StoredVertex, records.TrackResult, records.VertexCharge))
_EVENT = dtype_of(records.InputEvent)
_SQUARE = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])
_TRACKS_ALONE = ChainSettings()
_local = threading.local()


def reconstruct(events: Events, settings: ChainSettings | None = None) -> Reconstruction:
    """Select tracks, fit the primary vertices, find the secondary ones and compute the tag inputs.

    Raises
    ------
    InputError
        If a jet has more than 500 tracks, an event more than 10,000 tracks or 1,000 jets, a track names a
        missing jet, or the events fail one of `flavtag.checks.CHECKS`.
    """
    return run_chain(events, settings or ChainSettings(), Depth.LCFI_INPUTS)[0]


def run_chain(
    events: Events, settings: ChainSettings, depth: Depth, leptons: Leptons = Leptons.UNUSED
) -> tuple[Reconstruction, NetworkInputs]:
    """`reconstruct`, and the inputs of the nine nets or, at that depth, of the track tagger."""
    given = pack_events(events, settings if depth >= Depth.TRACK_TAGGER_INPUTS else _TRACKS_ALONE)
    widths = row_widths(settings, depth)
    out = empty_outputs(given, widths)
    kernel = reconstruct_events if depth >= Depth.TRACK_TAGGER_INPUTS else reconstruct_for_nets
    if status := kernel(pack_settings(settings, depth, leptons), given, out, workspace()):
        raise InputError(_refusal(status, events))
    tracks: Any = out.tracks
    secondary_offsets, row_offsets = np.asarray(out.secondary_offsets), np.asarray(out.row_offsets)
    reconstruction = Reconstruction(
        use=tracks["use"].astype(np.uint8),
        impact=tracks["impact"],
        significance=tracks["significance"],
        primary=_vertices(out.primaries),
        secondary=_vertices(np.array(out.secondaries[: secondary_offsets[-1]])),
        secondary_offsets=secondary_offsets,
        vertex=tracks["vertex"],
        inputs=_matrix(out.lcfi_inputs, np.float32),
        vertex_charge=_matrix(out.charges, np.int32),
    )
    if depth < Depth.TRACK_TAGGER_INPUTS:
        return reconstruction, {"jet": reconstruction.inputs}
    inputs: dict[str, NDArray[np.float32] | Ragged] = {
        "jet": np.asarray(out.jet_rows).reshape(-1, widths[0]),
        "tracks": Ragged(np.asarray(out.track_rows).reshape(-1, widths[1])[: row_offsets[-1]], row_offsets),
    }
    if settings.neutrals and depth == Depth.PARTICLE_INPUTS:
        offsets = np.asarray(out.neutral_offsets)
        inputs["neutrals"] = Ragged(_matrix(out.neutral_rows[: offsets[-1]], np.float32), offsets)
    return reconstruction, inputs


def row_widths(settings: ChainSettings, depth: Depth) -> tuple[int, int]:
    """Of the track tagger's inputs ``jet`` and ``tracks``; 0 if the chain stops before those."""
    if depth < Depth.TRACK_TAGGER_INPUTS:
        return 0, 0
    jet, track = ALL_WIDTHS if depth == Depth.PARTICLE_INPUTS else FIRST_WIDTHS
    return jet + len(settings.jet_branches), track + len(settings.track_branches)


def output_layouts(
    n_events: int, n_jets: int, n_tracks: int, n_neutrals: int, widths: tuple[int, int]
) -> dict[str, tuple[int, Any]]:
    """The length and dtype of each of the kernel's `Outputs`, given the `row_widths`."""
    return {
        "primaries": (n_events, _VERTEX),
        "tracks": (n_tracks, _RESULT),
        "lcfi_inputs": (n_jets, LCFI_ROW),
        "charges": (n_jets, _CHARGE),
        "secondary_offsets": (n_jets + 1, np.int64),
        "secondaries": (n_tracks // 2, _VERTEX),
        "jet_rows": (n_jets * widths[0], np.float32),
        "row_offsets": (n_jets + 1, np.int64),
        "track_rows": (n_tracks * widths[1], np.float32),
        "neutral_offsets": (n_jets + 1, np.int64),
        "neutral_rows": (min(n_neutrals, MOST_NEUTRALS * n_jets), NEUTRAL_ROW),
    }


def empty_outputs(given: Inputs, widths: tuple[int, int]) -> Outputs:
    layouts = output_layouts(
        len(given.events), len(given.jets), len(given.tracks), len(given.neutrals), widths
    )
    return Outputs._make(np.empty(*layouts[name]) for name in Outputs._fields)


def workspace() -> Any:
    """This thread's `Workspace`, in an array of one."""
    if not hasattr(_local, "workspace"):
        _local.workspace = np.empty(1, WORKSPACE)
    return _local.workspace


@lru_cache(maxsize=16)
def pack_settings(settings: ChainSettings, depth: Depth, leptons: Leptons) -> Any:
    """The kernel's `Settings`, in an array of one."""

    def fill(struct: NDArray[Any], values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if isinstance(value, Mapping):
                fill(struct[name], value)
            else:
                struct[name] = -1 if value is None else value

    packed = np.zeros(1, dtype_of(records.Settings))
    skipped = {*settings.skip_checks, *(["no_leptons"] if leptons == Leptons.UNUSED else [])}
    bits = sum(1 << NAMES.index(name) for name in skipped)
    counts = {name: len(getattr(settings, name)) for name in ("jet_branches", "track_branches")}
    fill(packed, {**settings.model_dump(), **counts, "skip_checks": bits, "depth": depth, "leptons": leptons})
    packed["neutrals"] &= depth >= Depth.TRACK_TAGGER_INPUTS
    return packed


def pack_events(events: Events, settings: ChainSettings) -> Inputs:
    """The events as the kernel takes them, with the neutral particles and branches that the settings use."""
    neutrals = events.neutrals if settings.neutrals else None
    if settings.neutrals and neutrals is None:
        raise InputError(
            "the model was trained with neutral particles, and these events have none. Add them "
            "(Neutral_jet, _px, _py, _pz, _hadron), or train with --set chain.neutrals=false"
        )
    if (jets := np.array(events.jets.momentum, np.float64, order="C")).shape[1:] != (4,):
        raise InputError(
            f"Jets.momentum should hold px, py, pz and energy in each row, not shape {jets.shape}"
        )
    no_neutrals = np.zeros(len(events) + 1, np.int64), np.empty(0, _NEUTRAL)
    arrays: tuple[Any, ...] = (
        _pack_whole_events(events),
        _offsets(events, events.jets.offsets),
        np.ndarray(len(jets), _JET, jets),
        _offsets(events, events.tracks.offsets),
        _pack(events.tracks, _TRACK, lepton=-1, hits=-1, ionisation=0, flight=0),
        *(
            no_neutrals
            if neutrals is None
            else (_offsets(events, neutrals.offsets), _pack(neutrals, _NEUTRAL))
        ),
        _extras(events.jets, settings.jet_branches),
        _extras(events.tracks, settings.track_branches),
    )
    return Inputs(*arrays)


def _extras(objects: Jets | Tracks, names: tuple[str, ...]) -> NDArray[np.float32]:
    rows = np.empty((len(objects), len(names)), np.float32)
    for column, name in enumerate(names):
        if np.shape(objects.extras.get(name, ())) != (len(objects),):
            raise InputError(
                f"the model takes {name}, which {type(objects).__name__}.extras must hold with shape"
                f" ({len(objects)},)"
            )
        with np.errstate(over="ignore"):
            rows[:, column] = objects.extras.get(name, ())
    return rows.ravel()


def _matrix(structs: Any, kind: type[np.float32 | np.int32]) -> NDArray[Any]:
    """The same memory, with each struct as a row of 32-bit numbers."""
    return np.ndarray((len(structs), structs.itemsize // 4), kind, structs)


def _offsets(events: Events, offsets: Integers) -> NDArray[np.int64]:
    if np.shape(offsets) != (len(events) + 1,):
        raise InputError(
            f"{len(events)} events need {len(events) + 1} offsets, not shape {np.shape(offsets)}"
        )
    return np.array(offsets, np.int64)


def _pack_whole_events(events: Events) -> NDArray[Any]:
    given = int(events.primary_z is not None)
    return _pack(events, _EVENT, beam_spot=0, primary_z=0, has_primary_z=given)


def _pack(arrays: Events | Tracks | Neutrals, dtype: np.dtype[Any], **missing: int) -> NDArray[Any]:
    """Structs whose fields come from the arrays of the same names."""
    packed = np.empty(len(arrays), dtype)
    for name in dtype.names or ():
        column, values = packed[name], getattr(arrays, name, None)
        if values is not None and np.shape(values) != column.shape:
            raise InputError(
                f"{type(arrays).__name__}.{name} should have shape {column.shape}, not {np.shape(values)}"
            )
        column[...] = missing[name] if values is None else values
    return packed


def _vertices(stored: Any) -> Vertices:
    n_tracks = stored["n_tracks"].astype(np.int32)
    return Vertices(stored["position"], stored["covariance"][:, _SQUARE], stored["chi2"], n_tracks)


def _refusal(status: int, events: Events) -> str:
    """What the kernel found, in words."""
    if status >= FAILED_CHECK:
        check = CHECKS[status - FAILED_CHECK]
        return f"{check.fault}. (Should the events be right, set chain.skip_checks=[{check.name}].)"
    if status == Status.BAD_OFFSETS:
        return "the offsets of jets, tracks and neutral particles must rise from 0 to the number of each"
    n_jets, n_tracks = np.diff(events.jets.offsets), np.diff(events.tracks.offsets)
    if status == Status.TOO_MANY_JETS:
        return f"an event has {n_jets.max()} jets, and the limit is {MAX_EVENT_JETS}; remove soft jets first"
    particles = (status == Status.STRAY_NEUTRAL and events.neutrals) or events.tracks
    jet, event = particles.jet, np.repeat(np.arange(len(events)), np.diff(particles.offsets))
    if status in (Status.STRAY_TRACK, Status.STRAY_NEUTRAL):
        what = "track" if status == Status.STRAY_TRACK else "neutral particle"
        first = (jet >= n_jets[event]).argmax()
        return (
            f"a {what} belongs to jet {jet[first]} of an event with {n_jets[event[first]]} jets; "
            f"count the jets of each event from 0, and give -1 for a {what} in no jet"
        )
    what, most, limit = "an event", n_tracks.max(), MAX_EVENT_TRACKS
    if status == Status.CROWDED_JET:
        owners = (events.jets.offsets[event] + jet)[(jet >= 0) & (jet < n_jets[event])]
        what, most, limit = "a jet", np.bincount(owners.astype(np.int64)).max(), MAX_JET_TRACKS
    return f"{what} has {most} tracks, and the limit is {limit}; remove pile-up or soft tracks first"
