"""The whole chain as one kernel, which Python and the compiled library both call.

It allocates nothing, calls neither Numba's runtime nor libm, and raises nothing: it returns a `Status`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flavtag.inputs.decay import decay_inputs
from flavtag.inputs.features import list_tracks, track_variables
from flavtag.inputs.impact import impact_inputs, measure_impact
from flavtag.inputs.nearest import count_nearest
from flavtag.inputs.particles import hadron_variables, neutral_variables
from flavtag.inputs.shapes import shape_variables
from flavtag.inputs.variables import FIRST_WIDTHS, JET_QUANTITIES, TRACK_QUANTITIES, Row
from flavtag.records import (
    Depth,
    InputEvent,
    InputJet,
    InputNeutral,
    InputTrack,
    Settings,
    Status,
    StoredVertex,
    TrackResult,
    VertexCharge,
)
from flavtag.vertexing.primary import fit_primary
from flavtag.vertexing.selection import load_jet, load_tracks, report_tracks, select_tracks, usable_field
from flavtag.vertexing.structs import Array, address_of, array_at, clear, copy
from flavtag.vertexing.workspace import Workspace
from flavtag.vertexing.zvres import find_vertices
from flavtag.votes import clear_votes, verdict, vote_on_event, vote_on_jet
from nn_core.freestanding import freestanding_kernel, subroutine
from nn_core.jit import named

JUDGED_EVENTS = 1000
"""So many events are checked together. The last ones of a call are checked however few they are."""
ALL_WIDTHS = len(JET_QUANTITIES), len(TRACK_QUANTITIES)
_SINGLE = np.dtype(np.float32)


class Inputs(NamedTuple):
    """`flavtag.events.Events` as arrays of structs. Each array of offsets has one more item than `events`."""

    events: Array[InputEvent]
    jet_offsets: Array[int]
    jets: Array[InputJet]
    track_offsets: Array[int]
    tracks: Array[InputTrack]
    neutral_offsets: Array[int]
    neutrals: Array[InputNeutral]
    jet_extras: Array[float]
    track_extras: Array[float]
    """The user's own inputs in float32, row after row."""


class Outputs(NamedTuple):
    """Uninitialised arrays for the results. Only the track tagger needs those from `jet_rows` on."""

    primaries: Array[StoredVertex]
    """One for each event."""
    tracks: Array[TrackResult]
    lcfi_inputs: Array[Row]
    charges: Array[VertexCharge]
    secondary_offsets: Array[int]
    """One more than there are jets, as are the other offsets."""
    secondaries: Array[StoredVertex]
    """With room for half as many as there are tracks."""
    jet_rows: Array[float]
    row_offsets: Array[int]
    track_rows: Array[float]
    """In float32, row after row. Each has the model's share of the quantities, and then the user's."""
    neutral_offsets: Array[int]
    neutral_rows: Array[Row]


Chain = Callable[[Array[Settings], Inputs, Outputs, Array[Workspace]], int]


@subroutine
def _divides(offsets: Array[int], size: int) -> bool:
    """Whether the offsets run from 0 to the size without falling."""
    for event in range(len(offsets) - 1):
        if offsets[event] > offsets[event + 1]:
            return False
    return offsets[0] == 0 and offsets[len(offsets) - 1] == size


@subroutine
def _has_stray(neutrals: Array[InputNeutral], n_jets: int) -> bool:
    strays = 0
    for index in range(len(neutrals)):
        strays += neutrals[index].jet >= n_jets
    return strays > 0


@subroutine
def _lcfi_inputs(work: Workspace, taggable: bool, out: Row, charge: VertexCharge) -> None:
    """Run the jet in hand through the stages of LCFIVertex."""
    clear(out)
    clear(charge)
    measure_impact(work)
    select_tracks(work)
    vote_on_jet(work, taggable)
    if work.settings.depth == Depth.IMPACT_PARAMETERS:
        return
    find_vertices(work)
    impact_inputs(work, out)
    if work.jet.n_secondaries:
        decay_inputs(work, out, charge)
    out.NumVertices, out.JetEnergy = work.jet.n_secondaries + 1 if taggable else 0, work.jet.energy


@subroutine
def _write_row(quantities: int, width: int, extras: Array[float], rows: Array[float], row: int) -> None:
    """From the address of a struct of quantities, and the object's own `extras`."""
    values, start = array_at(quantities, width, _SINGLE), row * (width + len(extras))
    for column in range(width):
        rows[start + column] = values[column]
    for column in range(len(extras)):
        rows[start + width + column] = extras[column]


@subroutine
def _track_tagger_inputs(work: Workspace, given: Inputs, event: int, number: int, out: Outputs) -> None:
    """Describe the jet in hand, which has this `number` in its event."""
    jet, first_track = given.jet_offsets[event] + number, given.track_offsets[event]
    neutrals = given.neutrals[given.neutral_offsets[event] : given.neutral_offsets[event + 1]]
    rows, of_jet, n_neutrals = work.track_rows[: list_tracks(work)], work.jet_rows[0], 0
    clear(of_jet)
    copy(of_jet, out.lcfi_inputs[jet])
    track_variables(work, rows, of_jet)
    flight, displaced = shape_variables(work, neutrals, number, rows, of_jet)
    jet_width, track_width = FIRST_WIDTHS
    if work.settings.depth == Depth.PARTICLE_INPUTS:
        jet_width, track_width = ALL_WIDTHS
        hadron_variables(work, given.tracks[first_track:], flight, out.charges[jet], rows, of_jet)
        room = out.neutral_rows[out.neutral_offsets[jet] :]
        n_neutrals = neutral_variables(work, neutrals, number, flight, displaced, room, of_jet)
        if number == 0:
            count_nearest(work, given.jets[jet : given.jet_offsets[event + 1]], neutrals)
        own = work.territories[number]
        of_jet.nearest_tracks, of_jet.nearest_neutrals = own.tracks, own.neutrals
    out.row_offsets[jet + 1] = out.row_offsets[jet] + len(rows)
    out.neutral_offsets[jet + 1] = out.neutral_offsets[jet] + n_neutrals

    more = work.settings.jet_branches
    extras = given.jet_extras[jet * more : (jet + 1) * more]
    _write_row(address_of(work.jet_rows), jet_width, extras, out.jet_rows, jet)
    more = work.settings.track_branches
    for row in range(len(rows)):
        track = first_track + work.tracks[work.jet.listed[row]].source
        extras = given.track_extras[track * more : (track + 1) * more]
        _write_row(address_of(rows[row:]), track_width, extras, out.track_rows, out.row_offsets[jet] + row)


@subroutine
def _no_inputs(work: Workspace, given: Inputs, event: int, number: int, out: Outputs) -> None:
    pass


def _chain(name: str, describe: Callable[[Workspace, Inputs, int, int, Outputs], None]) -> Chain:
    def reconstruct(
        settings: Array[Settings], given: Inputs, out: Outputs, workspace: Array[Workspace]
    ) -> int:
        work = workspace[0]
        copy(work.settings, settings[0])
        if not (
            _divides(given.jet_offsets, len(given.jets))
            and _divides(given.track_offsets, len(given.tracks))
            and _divides(given.neutral_offsets, len(given.neutrals))
        ):
            return Status.BAD_OFFSETS.value
        out.secondary_offsets[0] = out.row_offsets[0] = out.neutral_offsets[0] = 0
        for event in range(len(given.events)):
            if event % JUDGED_EVENTS == 0:
                clear_votes(work)
            field, first_jet = usable_field(given.events[event].field), given.jet_offsets[event]
            n_jets = given.jet_offsets[event + 1] - first_jet
            start, stop = given.track_offsets[event], given.track_offsets[event + 1]
            tracks, results = given.tracks[start:stop], out.tracks[start:stop]
            neutrals = given.neutrals[given.neutral_offsets[event] : given.neutral_offsets[event + 1]]
            status = load_tracks(work, tracks, n_jets, field, results)
            if status:
                return status
            if _has_stray(neutrals, n_jets):
                return Status.STRAY_NEUTRAL.value
            fit_primary(work, given.events[event])
            vote_on_event(work, tracks, results, field)
            copy(out.primaries[event], work.primary)

            for number in range(n_jets):
                jet = first_jet + number
                taggable = load_jet(work, given.jets[jet], number, field)
                _lcfi_inputs(work, taggable, out.lcfi_inputs[jet], out.charges[jet])
                first = out.secondary_offsets[jet]
                out.secondary_offsets[jet + 1] = first + work.jet.n_secondaries
                for index in range(work.jet.n_secondaries):
                    copy(out.secondaries[first + index], work.jet.secondaries[index])
                if work.settings.depth >= Depth.TRACK_TAGGER_INPUTS:
                    describe(work, given, event, number, out)
            report_tracks(work, results)
            if ((event + 1) % JUDGED_EVENTS == 0 or event + 1 == len(given.events)) and verdict(work):
                return verdict(work)
        return Status.DONE.value

    return subroutine(named(reconstruct, name))


_whole, _for_nets = _chain("whole", _track_tagger_inputs), _chain("for_nets", _no_inputs)


@freestanding_kernel
def reconstruct_events(
    settings: Array[Settings], given: Inputs, out: Outputs, workspace: Array[Workspace]
) -> int:
    """Run the chain on each event in turn. `settings` and `workspace` hold one struct each."""
    return _whole(settings, given, out, workspace)


@freestanding_kernel
def reconstruct_for_nets(
    settings: Array[Settings], given: Inputs, out: Outputs, workspace: Array[Workspace]
) -> int:
    """The same up to `Depth.LCFI_INPUTS`, without the time that the later stages take to compile."""
    return _for_nets(settings, given, out, workspace)
