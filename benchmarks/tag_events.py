"""Run a compiled tagger from C++, one event a call, and hold its results to Python's."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flavtag import ChainSettings, Events, Tagger, records
from flavtag.chain import pack_events
from flavtag.native.call import EVENT, JET_TAGS
from flavtag.native.extension import tracks_to_tags
from flavtag.vertexing.structs import dtype_of
from nn_core.native.build import build
from nn_core.native.targets import target_named

_LAYOUTS = np.dtype(np.float32), JET_TAGS, dtype_of(records.TrackResult), dtype_of(records.StoredVertex)
_WARNINGS = "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"


def build_program(tagger: Tagger, folder: Path, target: str | None = None, compiler: str = "") -> Path:
    """Compile the tagger into a folder, and link tag_events.cpp with it."""
    build(tagger.model, folder, "tagger", target_named(target), extensions=[tracks_to_tags(tagger)])
    source, program = Path(__file__).with_suffix(".cpp"), folder / "tag_events"
    command = [
        compiler or os.environ.get("CXX", "c++"),
        "-std=c++17",
        "-O1",
        *_WARNINGS,
        "-I",
        folder,
        source,
    ]
    subprocess.run([*command, folder / "libtagger.a", "-pthread", "-o", program], check=True)
    return program


def write_events(path: Path, events: Events, settings: ChainSettings) -> None:
    """For each event an ``hltml_event``, and then its jets, tracks, neutral particles and extras."""
    given = pack_events(events, settings.model_copy(update={"neutrals": events.neutrals is not None}))
    lists = (
        (given.jet_offsets, given.jets),
        (given.track_offsets, given.tracks),
        (given.neutral_offsets, given.neutrals),
    )
    heads = np.zeros(len(events), EVENT)
    heads["whole"] = given.events
    heads["n_jets"], heads["n_tracks"], heads["n_neutrals"] = (np.diff(offsets) for offsets, _ in lists)
    # In the file, the two pointers hold the numbers of values.
    heads["jet_extras"] = heads["n_jets"] * len(settings.jet_branches)
    heads["track_extras"] = heads["n_tracks"] * len(settings.track_branches)
    extras = (
        (given.jet_offsets * len(settings.jet_branches), given.jet_extras),
        (given.track_offsets * len(settings.track_branches), given.track_extras),
    )
    with path.open("wb") as file:
        for event, head in enumerate(heads):
            file.write(head.tobytes())
            file.writelines(
                items[offsets[event] : offsets[event + 1]].tobytes() for offsets, items in lists + extras
            )


def run_program(
    program: Path,
    tagger: Tagger,
    events: Events,
    threads: int = 1,
    rounds: int = 0,
    runner: Sequence[str] = (),
) -> np.ndarray:
    """Stop unless every thread gives Python's bits. Returns the seconds of each call, (rounds, events)."""
    stored, results = program.with_suffix(".events"), program.with_suffix(".results")
    write_events(stored, events, tagger.settings)
    command = [*runner, program, stored, results, str(threads), str(rounds)]
    seconds = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()

    copies = np.frombuffer(results.read_bytes(), np.uint8).reshape(threads, -1)
    np.testing.assert_array_equal(copies, copies[[0] * threads])
    counts = len(events.jets) * len(tagger.classes), len(events.jets), len(events.tracks)
    ends = np.cumsum([count * kind.itemsize for count, kind in zip(counts, _LAYOUTS, strict=False)])
    probabilities, jets, tracks, vertices = (
        part.view(kind) for part, kind in zip(np.split(copies[0], ends), _LAYOUTS, strict=True)
    )
    tagged = tagger.run(events)
    found, (row, column) = tagged.reconstruction, np.tril_indices(3)
    pairs = [(jets["tags"], tagged.tags), (jets["n_vertices"], found.n_vertices)]
    pairs += [
        (probabilities[k :: len(tagger.classes)], p) for k, p in enumerate(tagged.probabilities.values())
    ]
    pairs += [(jets["passes"] >> bit & 1, passes) for bit, passes in enumerate(tagged.passes.values())]
    pairs += zip((jets["charge"]["b"], jets["charge"]["c"]), found.vertex_charge.T, strict=True)
    pairs += [(tracks[name], getattr(found, name)) for name in ("use", "vertex", "impact", "significance")]
    for part, wanted in zip(np.split(vertices, [len(events)]), (found.primary, found.secondary), strict=True):
        pairs += [(part[name], getattr(wanted, name)) for name in ("position", "chi2", "n_tracks")]
        pairs += [(part["covariance"], wanted.covariance[:, row, column])]
    for from_cpp, from_python in pairs:
        np.testing.assert_array_equal(from_cpp, from_python)
    return np.array(seconds, float).reshape(rounds, len(events))
