"""Tracks to tags, the two taggers against onnxruntime, and ``hltml flav score`` from file to file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from benchmarks.commands import cost
from benchmarks.harness import Row, agree, latency, race
from benchmarks.tag_events import build_program, run_program
from flavtag import Tagger
from flavtag.chain import NetworkInputs
from flavtag.layout import from_awkward, to_awkward
from flavtag.records import MAX_JET_TRACKS
from hltml.flavour.models import load_tagger
from nn_core import OnnxRuntime
from samples.bundled import bundled

MODELS = {"nine nets": "demo-lcfi", "track tagger": "demo"}
BATCH_SIZES = (16, 64, 256, 1024, 4096)
COPIES = 50


def _events(path: Path) -> ak.Array:
    with uproot.open(path) as file:
        return file["events"].arrays(filter_name=["bField", "Jet_*", "Track_*"])


def _tracks_to_tags(name: str, tagger: Tagger, sample: str, events: ak.Array) -> Row:
    (seconds,) = race(partial(tagger, events))
    each = 1e6 * seconds / ak.count(events.Jet_px)
    return Row(f"tracks to tags, {name}, {sample}", each, "µs a jet")


def _one_event(name: str, tagger: Tagger, events: ak.Array) -> Row:
    median, tail = latency(tagger.run, [from_awkward(events[i : i + 1]) for i in range(200)])
    note = f"two jets; 99th percentile {1e6 * tail:.0f} µs"
    return Row(f"tracks to tags, {name}, one event at a time", 1e6 * median, "µs an event", note=note)


def _from_cpp(name: str, tagger: Tagger, events: ak.Array, folder: Path) -> Row:
    """The peer is this tagger on one large batch. Both times are means, since events differ widely."""
    flat = from_awkward(events)
    calls = 1e6 * np.median(run_program(build_program(tagger, folder), tagger, flat, rounds=9), axis=0)
    (batch,) = race(partial(tagger.run, flat))
    note = f"two jets; median {np.median(calls):.0f} µs, 99th percentile {np.percentile(calls, 99):.0f} µs"
    work, peer = f"tracks to tags, {name}, one event a call from C++", "a large batch in Python"
    return Row(work, calls.mean(), "µs an event", peer, 1e6 * batch / len(flat), 0.83, note)


def _crowded(tagger: Tagger, events: ak.Array, size: int) -> Row:
    """One jet that holds the tracks of many b jets."""
    b_events = to_awkward(from_awkward(events[events.Jet_flavour[:, 0] == 5]))
    names = [name for name in events.fields if name.startswith("Track_")]
    crowd = b_events[:1]
    for name in names:
        crowd[name] = ak.flatten(b_events[name])[None, :size]
    crowd["Track_jet"] = 0 * crowd.Track_jet
    (seconds,) = race(partial(tagger.run, from_awkward(crowd)), seconds=0.3)
    return Row(f"tracks to tags, track tagger, a jet of {size} tracks", 1e3 * seconds, "ms")


def _networks(name: str, tagger: Tagger, inputs: NetworkInputs) -> Iterator[Row]:
    """The peer runs the same file, on padded batches of similar jets made before the clock starts."""
    peer, count = OnnxRuntime(tagger.model), len(inputs["jet"])
    alike = inputs["tracks"].counts if "tracks" in inputs else inputs["jet"][:, -2]
    order = np.argsort(alike, kind="stable")

    def run(feeds: list[dict[str, np.ndarray]]) -> list[np.ndarray]:
        return [peer.session.run(["tags"], feed)[0] for feed in feeds]

    def batches(size: int) -> list[dict[str, np.ndarray]]:
        parts = (order[start : start + size] for start in range(0, count, size))
        return [peer.feeds({key: values[rows] for key, values in inputs.items()}) for rows in parts]

    runs = [partial(run, batches(size)) for size in BATCH_SIZES]
    best = int(np.argmin(race(*runs, seconds=0.5)))
    agree(tagger.tags(inputs)[order], np.concatenate(runs[best]()))
    ours, theirs = (1e6 * seconds / count for seconds in race(partial(tagger.model, inputs), runs[best]))
    note = f"peer's batch {BATCH_SIZES[best]}, sorted for it"
    yield Row(f"{name}, batched", ours, "µs a jet", "onnxruntime", theirs, 2, note)

    feeds = [peer.feeds({key: values[i : i + 1] for key, values in inputs.items()}) for i in range(500)]
    singles = [{key: feed[key][0] for key in inputs} for feed in feeds]
    agree([tagger.model.one(single)["tags"] for single in singles], run(feeds))
    ours, our_tail = latency(tagger.model.one, singles)
    theirs, their_tail = latency(partial(peer.session.run, ["tags"]), feeds)
    note = f"99th percentile {1e6 * our_tail:.1f} against {1e6 * their_tail:.1f} µs"
    yield Row(f"{name}, one", 1e6 * ours, "µs", "onnxruntime", 1e6 * theirs, note=note)


def _file_to_file(name: str, model: str, folder: Path, events: ak.Array) -> Row:
    output = folder / "tags.root"
    seconds = cost("flav", "score", folder / "jets_*.root", "--model", model, "-o", output).seconds
    with uproot.open(output) as file:
        written = file["jets"]["btag"].array(library="np")
    agree(written, np.tile(ak.flatten(load_tagger(model)(events).btag).to_numpy(), COPIES), 0)
    note = f"{len(written):,} Z-peak jets in {COPIES} files, start-up included"
    each = 1e6 * seconds / len(written)
    return Row(f"hltml flav score, {name}", each, "µs a jet", note=note)


def rows() -> Iterator[Row]:
    sample = bundled("jets_marlin.root")
    events, reference = _events(sample), os.environ.get("HLTML_REFERENCE_DATA")
    many = from_awkward(ak.concatenate([events] * 6))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for copy in range(COPIES):
            shutil.copyfile(sample, folder / f"jets_{copy}.root")
        for name, model in MODELS.items():
            tagger = load_tagger(model)
            if reference:
                ild = _events(Path(reference) / "jets" / "ild_500gev.root")
                yield _tracks_to_tags(name, tagger, "ILD jets", ild)
            yield _tracks_to_tags(name, tagger, "our Z peak", events)
            yield _one_event(name, tagger, events)
            yield _from_cpp(name, tagger, events, folder)
            yield from _networks(name, tagger, tagger.network_inputs(many))
            yield _file_to_file(name, model, folder, events)
    for size in (100, MAX_JET_TRACKS):
        yield _crowded(load_tagger("demo"), events, size)
