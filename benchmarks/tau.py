"""The whole tau identifier: each classifier on arrays, and ``hltml tau score`` from file to file."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import numpy as np
import uproot

import nn_core
from benchmarks.harness import Row, agree, latency, race
from nn_core import Model, Ragged
from samples.bundled import bundled
from samples.io.writer import write_tree
from samples.tau import ntuple
from tauid import Identifier
from tauid.records import from_awkward

MODEL = bundled("tau_model.onnx")
SAMPLES = (bundled("tau_signal.root"), bundled("tau_background.root"))
PEER = "onnxruntime, on the same file"
FILES, PER_FILE, PER_BASKET = 10, 100_000, 5_000


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        yield from _classifiers(mixed_candidates()[:10_000], Path(name))
        yield from _files(Path(name))


def mixed_candidates() -> ak.Array:
    """Taus and jets of the bundled samples, drawn at random."""
    taus, jets = map(ntuple.read, SAMPLES)
    shared = [name for name in jets.fields if name in taus.fields]
    both = ak.concatenate([taus[shared], jets[shared]])
    return ak.to_packed(both[np.random.default_rng(0).integers(len(both), size=PER_FILE)])


def _classifiers(candidates: ak.Array, folder: Path) -> Iterator[Row]:
    from hltml.tau.train import train

    # The time depends on the shapes and not on the weights, so a brief training will do.
    brief = ["training.epochs=1", "least_for_network=1", "bdt.trees=1"]
    rnn = Identifier.load(MODEL)
    pooled = train(*SAMPLES, folder / "pooled.onnx", overrides=brief)
    for name, identifier in {"BDT": replace(rnn, identifier="bdt"), "RNN": rnn, "pooled": pooled}.items():
        yield from _classifier(f"tau identifier, {name}", identifier.model, inputs_of(identifier, candidates))
    (seconds,) = race(partial(rnn, candidates))
    yield Row("tau identifier, RNN, awkward array of 10,000", 1e6 * seconds / len(candidates))
    (seconds,) = race(partial(rnn, candidates[:10]), seconds=0.5)
    yield Row("tau identifier, RNN, awkward array of 10", 1e3 * seconds, "ms")


def inputs_of(identifier: Identifier, candidates: ak.Array) -> dict[str, np.ndarray | Ragged]:
    return from_awkward(candidates, identifier.variables).inputs(identifier.model.inputs)


def _classifier(work: str, model: Model, inputs: dict[str, np.ndarray | Ragged]) -> Iterator[Row]:
    """From physical values to decisions, against onnxruntime on the same file."""
    runtime, count = nn_core.OnnxRuntime(model), len(inputs["scalar"])
    run = partial(runtime.session.run, None)
    agree(model(inputs)["score"], runtime(inputs)["score"])

    def feeds(size: int, stop: int) -> list[dict[str, np.ndarray]]:
        return [
            runtime.feeds({n: x[at : at + size] for n, x in inputs.items()}) for at in range(0, stop, size)
        ]

    peers = [lambda batches=feeds(size, count): list(map(run, batches)) for size in (250, 2000)]  # noqa: B008
    ours, *theirs = race(partial(model, inputs), *peers)
    yield Row(f"{work}, batched", 1e6 * ours / count, peer=PEER, theirs=1e6 * min(theirs) / count)

    singles = [
        {n: x[i : i + 1].values if isinstance(x, Ragged) else x[i] for n, x in inputs.items()}
        for i in range(500)
    ]
    (ours, tail), (theirs, _) = latency(model.one, singles), latency(run, feeds(1, 500), rounds=1)
    note = f"99th percentile {1e6 * tail:.1f} µs"
    yield Row(f"{work}, one at a time", 1e6 * ours, peer=PEER, theirs=1e6 * theirs, note=note)


def million_candidates(folder: Path) -> list[Path]:
    """Write ten ntuples, with ROOT's default compression."""
    candidates, files = mixed_candidates(), [folder / f"taus{index}.root" for index in range(FILES)]
    with write_tree(files[0], "tree", compression="zlib") as out:
        for start in range(0, PER_FILE, PER_BASKET):
            out.append(ntuple.branches(candidates[start : start + PER_BASKET]))
    for copy in files[1:]:
        shutil.copyfile(files[0], copy)
    return files


def _files(folder: Path) -> Iterator[Row]:
    files = million_candidates(folder)

    def seconds(*arguments: object) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - start

    ours, theirs = folder / "ours.root", folder / "theirs.root"
    command = ("-m", "hltml", "tau", "score", "--model", MODEL, "-o", ours)
    one_core = seconds(*command, *files)
    script = seconds(Path(__file__).with_name("tau_script.py"), MODEL, theirs, *files)
    with uproot.open(ours) as a, uproot.open(theirs) as b:
        for name in ("file", "entry", "score", "flat_score", "identifier"):
            agree(a["taus"][name].array(library="np"), b["taus"][name].array(library="np"))
    work = "hltml tau score, a million candidates"
    yield Row(work, one_core, "s", "uproot, awkward and onnxruntime", script, 3, "ten zlib files")
