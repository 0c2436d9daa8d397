"""Where fixed costs decide: awkward arrays of ten, many small files, and reports."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import uproot

import flavtag
import hltml
import nn_core
import tauid
from benchmarks.commands import cost
from benchmarks.harness import Row, agree, race
from benchmarks.tau import PER_BASKET, PER_FILE, SAMPLES, mixed_candidates
from samples.bundled import bundled
from samples.io.writer import write_tree
from samples.tau import ntuple

FILES = 100
TASK = Path(__file__).parent.parent / "examples" / "jet_flavour.yaml"


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        hltml.train(TASK, folder / "task.onnx", overrides=["training.epochs=1"])
        yield from _arrays()
        yield _files(folder)
        yield from _reports(folder)


def _arrays() -> Iterator[Row]:
    identifier, tagger = (
        tauid.Identifier.load(bundled("tau_model.onnx")),
        flavtag.Tagger.load(bundled("flav_tracks.onnx")),
    )
    taus = ntuple.read(SAMPLES[0])
    with uproot.open(bundled("jets_marlin.root")) as file:
        events = file["events"].arrays()
    for call, objects, score in ((identifier, taus, "score"), (tagger, events, "btag")):
        agree(ak.ravel(call(objects[:10])[score]), ak.ravel(call(objects)[score][:10]), 0)
    # A race would leave the small call to run on the cold cache of the large one.
    for work, call, objects, kind in (
        ("Identifier", identifier, taus, "taus"),
        ("a model with named variables", nn_core.load(bundled("tau_model.onnx")), taus, "taus"),
        ("Tagger", tagger, events, "events"),
    ):
        (ten,), (many,) = (race(partial(call, part), seconds=0.4) for part in (objects[:10], objects))
        hundred = 100 * many / len(objects)
        yield Row(f"{work}, awkward array of 10 {kind}", 1e6 * ten, "µs", "100 in a batch", 1e6 * hundred, 1)


def _seconds(*arguments: object) -> float:
    cost(*arguments)
    return statistics.median(cost(*arguments).seconds for _ in range(3))


def _files(folder: Path) -> Row:
    candidates, each = mixed_candidates(), PER_FILE // FILES
    with write_tree(folder / "one.root", "tree", compression="zlib") as out:
        for start in range(0, PER_FILE, PER_BASKET):
            out.append(ntuple.branches(candidates[start : start + PER_BASKET]))
    for index in range(FILES):
        with write_tree(folder / f"small{index:02}.root", "tree", compression="zlib") as out:
            out.append(ntuple.branches(candidates[index * each : (index + 1) * each]))
    one, many = (
        _seconds(
            "tau", "score", folder / f"{name}*.root", "--model", "demo", "-o", folder / f"of_{name}.root"
        )
        for name in ("one", "small")
    )
    with uproot.open(folder / "of_one.root") as a, uproot.open(folder / "of_small.root") as b:
        agree(a["taus"]["score"].array(library="np"), b["taus"]["score"].array(library="np"), 0)
    return Row(f"hltml tau score, {FILES} files of {each:,}", many, "s", "the same in one file", one, 0.5)


def _reports(folder: Path) -> Iterator[Row]:
    sgv, marlin, dqm = bundled("jets_sgv.root"), bundled("jets_marlin.root"), bundled("dqm")
    commands = {
        "tau evaluate": ("--signal", SAMPLES[0], "--background", SAMPLES[1], "--model", "demo"),
        "flav evaluate": (marlin, "--model", "demo"),
        "flav compare": (sgv, marlin, "--model", "demo-lcfi"),
        "cert evaluate": (
            dqm / "histograms.parquet", "--golden", dqm / "golden.json", "--dcs", dqm / "dcs.json",
            "--model", "demo",
        ),
        "evaluate": (TASK, "--model", folder / "task.onnx"),
    }  # fmt: skip
    for name, arguments in commands.items():
        seconds = _seconds(*name.split(), *arguments, "-o", folder / name)
        plots = len(list((folder / name).glob("plots/*.png")))
        yield Row(f"hltml {name}, the bundled samples", seconds, "s", note=f"{plots} plots")
