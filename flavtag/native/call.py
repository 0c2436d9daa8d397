"""The kernel behind ``N_tag``: it checks the arguments, and runs the chain and the model on one event."""

import math
from typing import Annotated, Any, Protocol

import numpy as np

from flavtag import records
from flavtag.chain import output_layouts
from flavtag.kernel import ALL_WIDTHS, Inputs, Outputs, reconstruct_events
from flavtag.records import MAX_EVENT_JETS, MAX_EVENT_TRACKS, MAX_EXTRAS, Depth, Status
from flavtag.vertexing.structs import Array, Int32, address_of, array_at, copy, dtype_of
from flavtag.vertexing.workspace import WORKSPACE
from nn_core import encoding
from nn_core.freestanding import freestanding_kernel, subroutine
from nn_core.kernels import interpreter

FIRST_STATUS = 100
"""A status of the chain is given as this much more. By itself it says that neutral particles are missing."""
MAX_OUTPUTS = 8


class Event(Protocol):
    """``hltml_event``. Pointers are integers here."""

    whole: records.InputEvent
    n_jets: int
    jets: int
    n_tracks: int
    tracks: int
    n_neutrals: int
    neutrals: int
    jet_extras: int
    track_extras: int


class JetTags(Protocol):
    """``hltml_jet_tags``."""

    tags: Annotated[Array[Annotated[float, np.float32]], 3]
    n_vertices: Int32
    first_secondary: Int32
    charge: records.VertexCharge
    passes: Int32


class EventTags(Protocol):
    """``hltml_event_tags``."""

    jets: int
    secondaries: int
    tracks: int
    primary: records.StoredVertex
    n_secondaries: int
    probabilities: int


class Result(Protocol):
    """One of the model's outputs. One that it lacks has the width 0."""

    place: int
    width: int


class Constants(Protocol):
    """What the library knows of its tagger."""

    settings: records.Settings
    inputs: Annotated[Array[int], 3]
    """The places of ``jet``, ``tracks`` and ``neutrals`` among the model's inputs, each used once."""
    tags: Result
    probabilities: Result
    passes: Result
    output_offsets: Annotated[Array[int], MAX_OUTPUTS]
    """Where each output goes, in bytes from the start of the workspace. They follow the `SPACE`."""


_WIDEST = ALL_WIDTHS[0] + MAX_EXTRAS, ALL_WIDTHS[1] + MAX_EXTRAS
_LAYOUTS = output_layouts(1, MAX_EVENT_JETS, MAX_EVENT_TRACKS, 2**31, _WIDEST)
SPACE = np.dtype(
    [
        *((f"{name}_span", np.int64, (2,)) for name in ("jet", "track", "neutral")),
        ("model_inputs", np.int64, (9,)),
        ("model_outputs", np.int64, (MAX_OUTPUTS,)),
        *((name, kind, (size,)) for name, (size, kind) in _LAYOUTS.items()),
        ("chain", WORKSPACE, (1,)),
    ],
    align=True,
)
"""The call's workspace: the chain's, and room for all that passes from there to the model."""

EVENT, JET_TAGS, EVENT_TAGS, CONSTANTS = map(dtype_of, (Event, JetTags, EventTags, Constants))
_WHOLE, _JET, _TRACK, _NEUTRAL, _SETTINGS, _VERTEX, _RESULT = map(
    dtype_of,
    (
        *(records.InputEvent, records.InputJet, records.InputTrack, records.InputNeutral),
        *(records.Settings, records.StoredVertex, records.TrackResult),
    ),
)
_SINGLE = np.dtype(np.float32)


@subroutine
def _arguments_status(event: Event, results: EventTags) -> int:
    if event.n_jets < 0 or event.n_tracks < 0 or not 0 <= event.n_neutrals < 2**31:
        return encoding.Status.BAD_COUNT.value
    if event.n_jets > MAX_EVENT_JETS:
        return FIRST_STATUS + Status.TOO_MANY_JETS.value
    if event.n_jets and not (event.jets and results.jets):
        return encoding.Status.NULL_POINTER.value
    if (event.n_tracks and not event.tracks) or (event.n_neutrals and not event.neutrals):
        return encoding.Status.NULL_POINTER.value
    return 0


@subroutine
def _run_chain(constants: int, address: int, space: Any) -> int:
    """`constants` and `address` are where the `Constants` and the `Event` are."""
    settings, event = array_at(constants, 1, _SETTINGS), array_at(address, 1, EVENT)[0]
    if settings[0].neutrals and not event.neutrals:
        return FIRST_STATUS
    n_neutrals = event.n_neutrals if settings[0].neutrals else 0
    of_jets, of_tracks = event.n_jets * settings[0].jet_branches, event.n_tracks * settings[0].track_branches
    if (of_jets and not event.jet_extras) or (of_tracks and not event.track_extras):
        return encoding.Status.NULL_POINTER.value
    space.jet_span[0] = space.track_span[0] = space.neutral_span[0] = 0
    space.jet_span[1], space.track_span[1], space.neutral_span[1] = event.n_jets, event.n_tracks, n_neutrals
    given = Inputs(
        array_at(address, 1, _WHOLE),
        space.jet_span[:], array_at(event.jets, event.n_jets, _JET),
        space.track_span[:], array_at(event.tracks, event.n_tracks, _TRACK),
        space.neutral_span[:], array_at(event.neutrals, n_neutrals, _NEUTRAL),
        array_at(event.jet_extras, of_jets, _SINGLE), array_at(event.track_extras, of_tracks, _SINGLE),
    )  # fmt: skip
    out = Outputs(
        space.primaries[:], space.tracks[:], space.lcfi_inputs[:], space.charges[:],
        space.secondary_offsets[:], space.secondaries[:],
        space.jet_rows[:], space.row_offsets[:], space.track_rows[:],
        space.neutral_offsets[:], space.neutral_rows[:],
    )  # fmt: skip
    status = reconstruct_events(settings, given, out, space.chain[:])
    return FIRST_STATUS + status if status else 0


@subroutine
def _point_model_at(space: Any, known: Constants, workspace: int) -> None:
    """Fill in the arrays of ``hltml_input`` and of output pointers."""
    inputs = space.model_inputs
    jet, tracks, neutrals = 3 * known.inputs[0], 3 * known.inputs[1], 3 * known.inputs[2]
    for word in range(len(inputs)):
        inputs[word] = 0
    nine_nets = known.settings.depth == Depth.LCFI_INPUTS
    inputs[jet] = address_of(space.lcfi_inputs) if nine_nets else address_of(space.jet_rows)
    inputs[tracks], inputs[tracks + 1] = address_of(space.track_rows), address_of(space.row_offsets)
    inputs[neutrals], inputs[neutrals + 1] = address_of(space.neutral_rows), address_of(space.neutral_offsets)
    for output in range(MAX_OUTPUTS):
        space.model_outputs[output] = workspace + known.output_offsets[output]


@subroutine
def _report(space: Any, event: Event, known: Constants, results: EventTags) -> None:
    jets = array_at(results.jets, event.n_jets, JET_TAGS)
    tags = array_at(space.model_outputs[known.tags.place], known.tags.width * len(jets), _SINGLE)
    passes = array_at(space.model_outputs[known.passes.place], known.passes.width * len(jets), _SINGLE)
    count = known.probabilities.width * len(jets)
    probabilities = array_at(space.model_outputs[known.probabilities.place], count, _SINGLE)
    for index in range(count if results.probabilities else 0):
        array_at(results.probabilities, count, _SINGLE)[index] = probabilities[index]
    for jet in range(event.n_jets):
        out = jets[jet]
        for column in range(3):
            out.tags[column] = tags[3 * jet + column]
        out.n_vertices, out.first_secondary = (
            int(space.lcfi_inputs[jet].NumVertices),
            space.secondary_offsets[jet],
        )
        copy(out.charge, space.charges[jet])
        out.passes = 0
        for point in range(known.passes.width):
            out.passes |= (passes[known.passes.width * jet + point] != 0.0) << point
    copy(results.primary, space.primaries[0])
    results.n_secondaries = space.secondary_offsets[event.n_jets]
    for index in range(results.n_secondaries if results.secondaries else 0):
        copy(array_at(results.secondaries, results.n_secondaries, _VERTEX)[index], space.secondaries[index])
    for index in range(event.n_tracks if results.tracks else 0):
        copy(array_at(results.tracks, event.n_tracks, _RESULT)[index], space.tracks[index])


@subroutine
def _leave_untagged(event: Event, known: Constants, results: EventTags) -> None:
    """So that nothing passes a cut, should the caller overlook a status."""
    jets, results.n_secondaries = array_at(results.jets, event.n_jets, JET_TAGS), 0
    for jet in range(event.n_jets):
        out = jets[jet]
        out.tags[0] = out.tags[1] = out.tags[2] = math.nan
        out.n_vertices = out.first_secondary = out.charge.b = out.charge.c = out.passes = 0
    count = event.n_jets * known.probabilities.width if results.probabilities else 0
    for index in range(count):
        array_at(results.probabilities, count, _SINGLE)[index] = math.nan


@freestanding_kernel
def tag_event(model: int, constants: int, event: int, tags: int, workspace: int, model_workspace: int) -> int:
    """All arguments are addresses; see `nn_core.native.extension.Extension`."""
    if not (event and tags):
        return encoding.Status.NULL_POINTER.value
    given, results = array_at(event, 1, EVENT)[0], array_at(tags, 1, EVENT_TAGS)[0]
    status = _arguments_status(given, results)
    if status:
        return status
    known, space = array_at(constants, 1, CONSTANTS)[0], array_at(workspace, 1, SPACE)[0]
    status = _run_chain(constants, event, space)
    if not status:
        _point_model_at(space, known, workspace)
        inputs, outputs = address_of(space.model_inputs), address_of(space.model_outputs)
        status = interpreter.run(model, given.n_jets, inputs, outputs, model_workspace)
    if status:
        _leave_untagged(given, known, results)
    else:
        _report(space, given, known, results)
    return status
