"""What ``hltml model compile`` adds to the library of a flavour tagger."""

from pathlib import Path

import numpy as np

from flavtag.chain import pack_settings
from flavtag.checks import CHECKS
from flavtag.native.call import CONSTANTS, FIRST_STATUS, MAX_OUTPUTS, SPACE, tag_event
from flavtag.records import FAILED_CHECK, MAX_EVENT_JETS, MAX_EVENT_TRACKS, MAX_JET_TRACKS, Status
from flavtag.results import PASS, PROBABILITIES, Use
from flavtag.tagger import Tagger
from nn_core import LoadError
from nn_core.native.extension import Extension
from nn_core.ragged import offsets_of

_INPUTS = ("jet", "tracks", "neutrals")
_MESSAGES = {
    0: "the tagger was trained with neutral particles, and the event has none",
    Status.TOO_MANY_TRACKS: f"the event has more than {MAX_EVENT_TRACKS} tracks",
    Status.TOO_MANY_JETS: f"the event has more than {MAX_EVENT_JETS} jets",
    Status.CROWDED_JET: f"a jet has more than {MAX_JET_TRACKS} tracks",
    Status.STRAY_TRACK: "a track belongs to a jet that the event does not have",
    Status.STRAY_NEUTRAL: "a neutral particle belongs to a jet that the event does not have",
    **{FAILED_CHECK + place: check.fault for place, check in enumerate(CHECKS)},
}


def tracks_to_tags(tagger: Tagger) -> Extension:
    """The call ``N_tag``, with the tagger's settings built in."""
    model = tagger.model
    if len(model.outputs) > MAX_OUTPUTS or any(output.node.steps for output in model.outputs.values()):
        raise LoadError(f"a tagger can be compiled with up to {MAX_OUTPUTS} outputs, each one row for a jet")
    sizes = [4 * output.node.width * MAX_EVENT_JETS for output in model.outputs.values()]
    offsets = SPACE.itemsize + offsets_of(np.array(sizes))
    known = np.zeros(1, CONSTANTS)
    known["settings"] = pack_settings(tagger.settings, tagger.depth, tagger.leptons)
    order = list(dict.fromkeys([*model.inputs, *_INPUTS]))
    known["inputs"] = [order.index(name) for name in _INPUTS]
    for field, name in (("tags", "tags"), ("probabilities", PROBABILITIES), ("passes", PASS)):
        if name in model.outputs:
            known[field] = list(model.outputs).index(name), model.outputs[name].node.width
    known["output_offsets"][0, : len(sizes)] = offsets[:-1]
    return Extension(
        "tag",
        (("const hltml_event *", "event"), ("hltml_event_tags *", "tags")),
        tag_event,
        Path(__file__).with_name("tag.j2"),
        constants=known.tobytes(),
        workspace_bytes=int(offsets[-1]),
        statuses={FIRST_STATUS + status: message for status, message in _MESSAGES.items()},
        description={
            "neutrals": bool(known["settings"]["neutrals"][0]),
            "classes": tagger.classes,
            "working_points": tagger.working_points,
            "limits": {"jets": MAX_EVENT_JETS, "tracks": MAX_EVENT_TRACKS, "jet_tracks": MAX_JET_TRACKS},
            "use": {flag.name: flag.value for flag in Use},
            "chain": tagger.settings.model_dump(mode="json"),
        },
    )
