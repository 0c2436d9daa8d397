"""The autoencoders against onnxruntime, and ``hltml cert run`` on a tracker's worth of parquet.

The table uses a twentieth of a year. For the whole year, which needs 12 GB of temporary disk space:

    python -m benchmarks.certification 400000
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import nn_core
from benchmarks.core import BATCH_SIZES, peak
from benchmarks.harness import Row, race
from benchmarks.plain_onnx import Plain
from datacert import Certifier, Histograms, LumiSet
from datacert.autoencoder import autoencoder, numbered_input
from nn_core import Model, ops
from samples.bundled import bundled
from samples.dqm.files import read_histograms
from samples.simulation.dqm.runs import SimulationSettings, simulate_run
from samples.simulation.dqm.writer import write_parquet
from training.cert.autoencoder import train_autoencoder
from training.cert.recipe import merged, train
from training.cert.settings import AutoencoderSettings, CertSettings

HISTOGRAMS = 106
RUNS_A_FILE = 100


def autoencoder_row(work: str, bins: int, rows: int) -> Row:
    """From raw counts to the error, on both sides."""
    rng = np.random.default_rng(0)
    drift = 1 + 0.1 * rng.normal(size=(rows, 3)) @ np.cos(np.outer([1, 2, 3], np.linspace(0, 6, bins)))
    counts = rng.poisson(50 * np.abs(drift)).astype(np.float32)
    layers = train_autoencoder(counts[:200], 1, AutoencoderSettings(), 0)
    model = Model({"y": autoencoder(numbered_input("x", bins), layers)[0]})
    plain = Plain.of(model, lengths=False)
    peers = {
        size: partial(plain.run, plain.batches({"x": counts}, size)) for size in BATCH_SIZES if size <= rows
    }
    size = list(peers)[int(np.argmin(race(*peers.values(), seconds=0, least=2)))]
    np.testing.assert_allclose(model(counts)["y"], np.concatenate(peers[size]()), rtol=1e-3)
    ours, theirs = (seconds / rows for seconds in race(partial(model, counts), peers[size]))
    products = sum(node.weights.size for node in model.nodes if isinstance(node, ops.Dense))
    note = f"{products / ours / peak():.0%} of peak; peer's batch {size}"
    return Row(f"autoencoder, {work}, batch", ours * 1e6, "µs", "onnxruntime", theirs * 1e6, 2, note)


def write_year(folder: Path, lumisections: int) -> int:
    """A model, and files in which a few simulated runs recur under new numbers. Return the lumisections."""
    settings = SimulationSettings(histograms=HISTOGRAMS, lumisections=500)
    runs = [simulate_run(index, settings, seed=1) for index in range(6)]
    short = settings.model_copy(update={"lumisections": 40, "faults": 0})
    good = [simulate_run(index, short, seed=1) for index in range(6, 22)]
    golden = LumiSet()
    for run in good:
        golden |= LumiSet.of_lumisections(run.number, run.lumi[run.good])
    trained = train((item for run in good for item in run.histograms), golden, settings=CertSettings(folds=3))
    nn_core.save(trained.model, folder / "model.onnx")

    plan: list[tuple[Histograms, ...]] = []
    recurring, total = cycle(runs), 0
    while total < lumisections:
        plan.append(next(recurring).histograms)
        total += len(plan[-1][0])
    for start in range(0, len(plan), RUNS_A_FILE):
        with write_parquet(folder / f"{start:05}.parquet") as append:
            for number, histograms in enumerate(plan[start : start + RUNS_A_FILE], start + 1):
                append([replace(item, run=np.full(len(item), number)) for item in histograms])
    return total


def year_rows(lumisections: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        total = write_year(folder, lumisections)
        command = [
            "cert",
            "run",
            folder / "*.parquet",
            "--model",
            folder / "model.onnx",
            "-o",
            folder / "out",
        ]
        # A child's peak memory starts from its parent's, so a small process stands in between.
        measure = (
            "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); u = r.getrusage(-1)"
        )
        measure += "; print(u.ru_maxrss, u.ru_utime + u.ru_stime)"
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", measure, sys.executable, "-m", "hltml", *map(os.fspath, command)],
            check=True, capture_output=True, text=True,
        )  # fmt: skip
        seconds, (kilobytes, busy) = time.perf_counter() - start, map(float, done.stdout.split())
        with (folder / "out/lumisections.csv").open() as table:
            assert sum(1 for _ in table) == total + 1

        start = time.perf_counter()
        first = pq.ParquetFile(folder / "00000.parquet")
        read = sum(
            len(first.read_row_group(i, use_threads=False)) for i in range(min(first.num_row_groups, 20))
        )
        reading = (time.perf_counter() - start) * total * HISTOGRAMS / read
    work = f"hltml cert run, {total:,} lumisections by {HISTOGRAMS} histograms"
    yield Row(work, seconds, "s", "pyarrow, only reading", reading, 0.5, f"{busy:.0f} s of CPU")
    yield Row(f"{work}, peak memory", kilobytes / 1024, "MB")


def small_row() -> Row:
    """The fixed cost of a call, against that of a lumisection among many."""
    certifier = Certifier.load(bundled("cert_model.onnx"))
    every = merged(read_histograms(bundled("dqm") / "histograms.parquet"))
    ten = [item[np.arange(10, 20)] for item in every]
    few, many = race(partial(certifier, ten), partial(certifier, every))
    note = f"the cost of {few / many * len(every[0]):.0f} among many"
    return Row(f"Certifier, ten lumisections by {len(ten)} histograms", few * 1e3, "ms", note=note)


def rows(lumisections: int = 20_000) -> Iterator[Row]:
    for work, bins, count in (("100 bins", 100, 8192), ("44 bins", 44, 8192), ("60 by 60 bins", 3600, 1024)):
        yield autoencoder_row(work, bins, count)
    yield autoencoder_row("300 by 200 bins", 60_000, 256)
    yield small_row()
    yield from year_rows(lumisections)


if __name__ == "__main__":
    for row in rows(*map(int, sys.argv[1:])):
        print(row)
