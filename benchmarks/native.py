"""The compiled tau identifier from C++, one candidate a call, against onnxruntime's C++ API.

onnxruntime's headers come from the prefix in ONNXRUNTIME, which `make bench-cpp` installs. Both the library
there and that of the Python package are timed, and the faster is the peer. The first needs the prefix's
libstdc++ in LD_PRELOAD.
"""

import ctypes
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from onnx import helper

import hltml
import nn_core
from benchmarks.core import network, singles
from benchmarks.harness import Row, agree, latency
from benchmarks.plain_onnx import Plain
from benchmarks.tau import MODEL, inputs_of, mixed_candidates
from nn_core import Model, Ragged
from nn_core.native.arguments import arguments_for
from nn_core.native.library import Library
from nn_core.ops.node import Array
from nn_core.ragged import offsets_of
from tauid import Identifier

CANDIDATES, TURNS, WORK = 2000, 5, "compiled tau identifier from C++"
PREFIX = Path(os.environ.get("ONNXRUNTIME", os.devnull))
Feed = dict[str, Array]
Timer = Callable[[], Array]  # Makes all the calls, and returns the seconds of each.


def _address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _loops(folder: Path) -> ctypes.CDLL:
    includes = [f"-I{header.parent}" for header in PREFIX.glob("include/**/onnxruntime_c_api.h")]
    source, built = Path(__file__).with_suffix(".cpp"), folder / "loops.so"
    options = "-std=c++17", "-O2", "-shared", "-fPIC"
    subprocess.run([os.environ.get("CXX", "c++"), *options, *includes, source, "-o", built], check=True)
    return ctypes.CDLL(str(built))


def _library_timer(loops: ctypes.CDLL, path: Path, model: Model, batches: list, cpu: str) -> Timer:
    calls = [arguments_for(model, batch)[0][0] for batch in batches]
    table = np.array([(call.objects, *call.addresses) for call in calls], np.int64)
    run_on, workspace = ctypes.CDLL(str(path)).tau_run_on, Library(path, model).workspace

    def timer() -> Array:
        seconds, count = np.empty(len(calls)), ctypes.c_int64(len(calls))
        arguments = run_on, cpu.encode(), _address(table), _address(workspace), count, _address(seconds)
        assert loops.time_library(*arguments) == 0
        return seconds

    timer()
    for batch, call in zip(batches, calls, strict=True):
        np.testing.assert_array_equal(call.outputs[0], model(batch)["score"])
    return timer


def _onnxruntime_timers(loops: ctypes.CDLL, file: Path, feeds: list[Feed]) -> dict[str, Timer]:
    """By version. There are none without the headers."""
    if not hasattr(loops, "time_onnxruntime"):
        return {}
    session = onnxruntime.InferenceSession(file)
    names, expected = [out.name for out in session.get_outputs()], [session.run(None, feed) for feed in feeds]
    outputs = [dict(zip(names, map(np.zeros_like, each), strict=True)) for each in expected]
    tensors = [
        (np.frombuffer(f"{name}\0".encode(), np.uint8), array, np.array(array.shape, np.int64))
        for feed, room in zip(feeds, outputs, strict=True)
        for name, array in (*feed.items(), *room.items())
    ]
    table = np.array(
        [
            (
                n.ctypes.data,
                x.ctypes.data,
                x.nbytes,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                s.ctypes.data,
                x.ndim,
            )
            for n, x, s in tensors
        ]
    )

    def timer(library: ctypes.CDLL, kept: object = tensors) -> Array:
        seconds, counts = np.empty(len(feeds)), map(ctypes.c_int64, (len(feeds[0]), len(names), len(feeds)))
        loops.time_onnxruntime(
            library.OrtGetApiBase, bytes(file), _address(table), *counts, _address(seconds)
        )
        agree([room[names[0]] for room in outputs], [each[0] for each in expected])
        return seconds

    folders = PREFIX / "lib", Path(onnxruntime.__file__).with_name("capi")
    paths = [path for folder in folders for path in folder.glob("libonnxruntime.so.*.*")]
    return {path.name.partition(".so.")[2]: partial(timer, ctypes.CDLL(str(path))) for path in paths}


def _bare_inputs(model: Model, inputs: dict[str, Array | Ragged], bare: Model) -> dict[str, Array | Ragged]:
    """Standardised values, with as many steps as the identifier uses of each candidate."""
    rng, data = np.random.default_rng(0), {}
    for name, node in bare.inputs.items():
        if node.sequence:
            offsets = offsets_of(np.maximum(model.inputs[name].kept(inputs[name].counts), 1))
            data[name] = Ragged(rng.normal(size=(offsets[-1], node.width)).astype(np.float32), offsets)
        else:
            data[name] = rng.normal(size=(CANDIDATES, node.width)).astype(np.float32)
    return data


def _load_seconds(path: Path, call: object, workspace: Array) -> tuple[float, float]:
    """To load a fresh copy, and to decide on the first candidate with it."""
    times = []
    for number in range(9):
        copy, fresh = shutil.copy(path, path.with_name(f"{number}.so")), np.empty_like(workspace)
        arguments = ctypes.c_int64(1), *map(ctypes.c_void_p, call.addresses), _address(fresh)
        start = time.perf_counter()
        run = ctypes.CDLL(str(copy)).tau_run
        loaded = time.perf_counter()
        assert run(*arguments) == 0
        times.append((loaded - start, time.perf_counter() - loaded))
    return tuple(np.median(times, axis=0))


def rows() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        yield from _rows(Path(name))


def _rows(folder: Path) -> Iterator[Row]:
    loops, path = _loops(folder), hltml.model_compile(MODEL, folder, name="tau").library
    model = nn_core.load(MODEL)
    inputs, library = inputs_of(Identifier.load(MODEL), mixed_candidates()[:CANDIDATES]), Library(path, model)
    batches = [{name: x[i : i + 1] for name, x in inputs.items()} for i in range(CANDIDATES)]
    *older, best = library.cpus
    ours = _library_timer(loops, path, model, batches, best)

    bare, runtime = network(cell="atlas"), nn_core.OnnxRuntime(model)
    plain = Plain.of(bare, lengths=False)
    (folder / "bare.onnx").write_bytes(plain.file)
    files = {
        "the bare network": (folder / "bare.onnx", plain.batches(_bare_inputs(model, inputs, bare), 1), 8),
        "the same file": (MODEL, [runtime.feeds(batch) for batch in batches], None),
    }
    objects = singles(inputs, CANDIDATES)
    turns = [(np.median(ours()), latency(model.one, objects, rounds=1)[0]) for _ in range(TURNS)]
    median, python = 1e6 * np.median(turns, axis=0)
    tails = 1e6 * np.percentile([ours() for _ in range(50)], [99, 99.9])
    note = f"{best}; 99th percentile {tails[0]:.1f}, 99.9th {tails[1]:.1f} µs"
    yield Row(f"{WORK}, one", median, "µs", "model.one", python, 1, note)

    for what, (file, feeds, target) in files.items():
        if peers := _onnxruntime_timers(loops, file, feeds):
            turns = 1e6 * np.array([[timer() for timer in (ours, *peers.values())] for _ in range(TURNS)])
            median, *medians = np.median(turns, axis=(0, 2))
            fastest = int(np.argmin(medians))
            peer = f"onnxruntime {list(peers)[fastest]} from C++, on {what}"
            note = f"peer's 99.9th percentile {np.percentile(turns[:, 1 + fastest], 99.9):.0f} µs"
            yield Row(f"{WORK}, one", median, "µs", peer, medians[fastest], target, note)
    for cpu in older:
        yield Row(f"{WORK}, one, {cpu}", 1e6 * np.median(_library_timer(loops, path, model, batches, cpu)()))
    batched = _library_timer(loops, path, model, [inputs] * 20, best)
    yield Row(f"{WORK}, batched", 1e6 * np.median(batched()) / CANDIDATES)

    load, first = _load_seconds(path, arguments_for(model, batches[0])[0][0], library.workspace)
    yield Row(
        "compiled tau identifier, loading",
        1e3 * load,
        "ms",
        note=f"the first call takes {1e3 * first:.2f} ms",
    )
    yield Row("compiled tau identifier, libtau.so", path.stat().st_size / 1e6, "MB")
