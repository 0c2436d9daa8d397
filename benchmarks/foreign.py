"""``python -m benchmarks.foreign FOLDER [PART OF A NAME...]``: ONNX files beside onnxruntime and OpenVINO.

Each NAME.onnx needs a NAME.inputs.npz, with the calls ``0/INPUT``, ``1/INPUT``, ... of one object each.
Every engine has one thread and float32, and scores the same objects. A batch is padded to its longest object.
"""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import nn_core
from benchmarks.harness import race
from nn_core import Model, Ragged
from nn_core.agreement import rows_of, worst_difference
from nn_core.checking.stored import stored_feeds
from nn_core.onnx.foreign_session import ForeignSession
from nn_core.ragged import offsets_of

OURS = "hltml"
TOLERANCE = 1e-4
OBJECTS = 16
BATCH_SIZES = (4, 16, 128, 1024)
# A batch of more than the distinct objects is tried if onnxruntime's single calls would take less than this.
LONGEST_BATCH = 0.03
SECONDS = 0.7

Feed = dict[str, np.ndarray]
Engine = Callable[[Feed], object]


def import_openvino():
    """It reports each import to its maker, unless it cannot find its package for that."""
    sys.modules["openvino_telemetry"] = None
    try:
        import openvino
    except ImportError:
        print("OpenVINO is not installed, so onnxruntime is the only peer.", file=sys.stderr)
        return None
    return openvino


def openvino_engine(openvino, model: Model, feeds: list[Feed]) -> Engine:
    """Compiled for the sizes that all these feeds share, since fixed shapes are its fastest."""
    core = openvino.Core()
    network = core.read_model(model.original)
    shapes = {name: zip(*(feed[name].shape for feed in feeds), strict=True) for name in model.inputs}
    network.reshape({name: [s[0] if len(set(s)) == 1 else -1 for s in axes] for name, axes in shapes.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": 1,
        "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False,
    }  # fmt: skip
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return partial(request.infer, share_inputs=True, share_outputs=True)


def joined(model: Model, singles: list[Feed]) -> Feed:
    """One call for these objects."""
    batch = {}
    for node in model.tensors:
        parts = [feed[node.name] for feed in singles]
        longest = np.max([part.shape for part in parts], axis=0)
        if node.kind.batched:
            batch[node.name] = np.concatenate([np.pad(x, [(0, n) for n in longest - x.shape]) for x in parts])
        elif all((longest == part.shape).all() for part in parts):
            batch[node.name] = np.stack(parts)
        else:
            batch[node.name] = Ragged(np.concatenate(parts), offsets_of([len(part) for part in parts]))
    return batch


def values(model: Model, engine: Engine, feeds: list[Feed]) -> np.ndarray:
    """Output by output, whichever way the objects are cut into calls."""
    found = {name: [] for name in model.outputs}
    for feed in feeds:
        results = engine(feed)
        named = dict(zip(found, results, strict=True)) if isinstance(results, list) else results
        for name, parts in found.items():
            parts.append(np.array(rows_of(named[name]), np.float64).ravel())
    return np.concatenate([part for parts in found.values() for part in parts])


def call_each(engine: Engine, feeds: list[Feed]) -> None:
    for feed in feeds:
        engine(feed)


@dataclass
class Contest:
    """One model. ``absent`` says why a peer does not take part."""

    path: Path
    openvino: object
    absent: str = ""

    def __post_init__(self) -> None:
        self.model = nn_core.load(self.path)
        stored = stored_feeds(self.path.with_suffix(".inputs.npz"), self.model.inputs)
        self.singles = [feed for call, feed in stored.items() if call.isdigit()][:OBJECTS]
        session = nn_core.OnnxRuntime(self.model).session
        self.onnxruntime = partial(session.run, list(self.model.outputs))
        self.free_batch = ForeignSession(self.model, session).takes_batches

    def entrants(self, size: int) -> Iterator[tuple[str, Callable[[], None], int]]:
        """Each engine that gives onnxruntime's answers: its name, its calls, and the number of objects."""
        singles = list(islice(cycle(self.singles), max(size, OBJECTS)))
        groups = (singles[first : first + size] for first in range(0, len(singles), size))
        feeds = singles if size == 1 else [joined(self.model, group) for group in groups]
        with_peers = size == 1 or self.free_batch
        expected = values(self.model, self.onnxruntime, feeds if with_peers else singles)
        if (worst := worst_difference(values(self.model, self.model, feeds), expected)) > TOLERANCE:
            raise SystemExit(f"{self.path.name}: we differ from onnxruntime by {worst:.1e}")
        engines = {OURS: self.model} | ({"onnxruntime": self.onnxruntime} if with_peers else {})
        if with_peers and self.openvino:
            try:
                engine = openvino_engine(self.openvino, self.model, feeds)
                if worst_difference(values(self.model, engine, feeds), expected) <= TOLERANCE:
                    engines["OpenVINO"] = engine
                elif size == 1:
                    self.absent, self.openvino = "differs", None
            except RuntimeError:
                self.absent, self.openvino = "refuses", None
        for name, engine in engines.items():
            yield name, partial(call_each, engine, feeds), len(singles)

    def times(self, size: int) -> dict[str, float]:
        """Microseconds an object, by engine."""
        names, calls, objects = zip(*self.entrants(size), strict=True)
        seconds = race(*calls, seconds=SECONDS if size == 1 else SECONDS / 3, least=5 if size == 1 else 3)
        return {name: 1e6 * taken / n for name, taken, n in zip(names, seconds, objects, strict=True)}


def measured(contest: Contest) -> tuple[list[str], float, float]:
    """A line of the table, and its two ratios."""
    single = contest.times(1)
    sizes = [n for n in BATCH_SIZES if n <= OBJECTS or n * single["onnxruntime"] < 1e6 * LONGEST_BATCH]
    by_size = {1: single} | {size: contest.times(size) for size in sizes}
    ours, our_size = min((times[OURS], size) for size, times in by_size.items() if size > 1)
    theirs, peer, size = min(
        (time, name, size) for size, times in by_size.items() for name, time in times.items() if name != OURS
    )
    ratios = min(time for name, time in single.items() if name != OURS) / single[OURS], theirs / ours
    cells = [
        contest.path.stem,
        *(f"{single[n]:,.1f}" if n in single else contest.absent for n in (OURS, "onnxruntime", "OpenVINO")),
        f"{ratios[0]:.2f}",
        f"{ours:,.2f} ({our_size})",
        f"{theirs:,.2f} ({peer}, {size})",
        f"{ratios[1]:.2f}",
    ]
    return cells, *ratios


def main(arguments: list[str]) -> None:
    folder, *wanted = arguments or [Path(os.environ.get("HLTML_REFERENCE_DATA", ""), "onnx")]
    paths = [
        path
        for path in sorted(Path(folder).glob("*.onnx"))
        if path.with_suffix(".inputs.npz").exists() and any(part in path.stem for part in wanted or [""])
    ]
    if not paths:
        raise SystemExit(f"{folder} has no such NAME.onnx with a NAME.inputs.npz.\n\n{__doc__}")
    openvino, ratios = import_openvino(), []
    print(
        "| µs an object | hltml | onnxruntime | OpenVINO | ratio to the faster "
        "| hltml in batches (size) | best peer (size) | ratio |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for path in paths:
        try:
            cells, *found = measured(contest := Contest(path, openvino))
        except nn_core.LoadError as error:
            print(f"| {path.stem} | **refused** | | | | | | |")
            print(error, file=sys.stderr)
            continue
        ratios.append([*found, contest.free_batch])
        print("| " + " | ".join(cells) + " |", flush=True)
    # The peers cannot batch a file whose batch is fixed, which flatters us.
    for title, chosen in {"": ratios, " with a free batch": [found for found in ratios if found[2]]}.items():
        if chosen:
            single, batched = np.exp(np.log(np.array(chosen)[:, :2]).mean(axis=0))
            print(f"| geometric mean of {len(chosen)}{title} | | | | {single:.2f} | | | {batched:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
