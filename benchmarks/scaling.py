"""Peak memory at ten times the input, and two cores against one. Whole commands, start-up included."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import awkward as ak
import numpy as np
import pyarrow.compute
import pyarrow.parquet
import uproot

from benchmarks.commands import Cost, cost
from benchmarks.harness import Row
from benchmarks.tau import PER_FILE, million_candidates
from samples.bundled import bundled
from samples.io.reader import find_chunks
from samples.io.writer import write_tree
from samples.jets import ntuple
from samples.jets.reader import TREES, InputSettings, read_events


def rows() -> Iterator[Row]:
    for system in (_taus, _jets, _lumisections):
        with TemporaryDirectory() as name:
            yield from system(Path(name))


def _copies(path: Path, count: int) -> list[Path]:
    copies = [path.with_stem(f"{path.stem}-{index}") for index in range(count)]
    for copy in copies:
        copy.hardlink_to(path)
    return copies


def _memory(work: str, small: Cost, large: Cost, size: str) -> Row:
    return Row(
        f"{work}, peak memory", large.megabytes, "MB", "a tenth of the input", small.megabytes, note=size
    )


def _scoring(system: str, tree: str, files: Sequence[Path], size: str) -> Iterator[Row]:
    one, two = (files[0].with_name(name) for name in ("one.root", "two.root"))
    command = (system, "score", "--model", "demo", "-o")
    cost(*command, one, files[0])  # so that no timing includes compilation
    small, large = cost(*command, one, *files[: len(files) // 10]), cost(*command, one, *files)
    both = cost(*command, two, *files, "--jobs", 2)
    with uproot.open(one) as a, uproot.open(two) as b:
        assert ak.array_equal(a[tree].arrays(), b[tree].arrays(), equal_nan=True)
    yield _memory(f"hltml {system} score", small, large, size)
    yield Row(f"hltml {system} score --jobs 2", both.seconds, "s", "one core", large.seconds, 1.8, size)


def _taus(folder: Path) -> Iterator[Row]:
    files = _copies(million_candidates(folder)[0], 30)
    yield from _scoring("tau", "taus", files, f"{len(files) * PER_FILE:,} candidates")
    command = (
        "tau",
        "evaluate",
        "--model",
        "demo",
        "-o",
        folder / "report",
        "--signal",
        bundled("tau_signal.root"),
    )
    small, large = (cost(*command, "--background", *files[:count]) for count in (1, 10))
    yield _memory("hltml tau evaluate", small, large, f"{10 * PER_FILE:,} candidates")


def _jets(folder: Path) -> Iterator[Row]:
    (chunk,) = find_chunks(bundled("jets_marlin.root"), TREES)
    events, repeats = read_events(chunk, InputSettings()), 7
    with write_tree(folder / "jets.root", "events", separator="_", compression="zlib") as out:
        for index in range(repeats):
            out.append(ntuple.branches(events, index * len(chunk) + np.arange(len(chunk))))
    files = _copies(folder / "jets.root", 20)
    yield from _scoring("flav", "jets", files, f"{len(files) * repeats * len(events.jets):,} jets")
    command = ("flav", "evaluate", "--model", "demo", "-o", folder / "report")
    small, large = (cost(*command, *files[:count]) for count in (1, 10))
    yield _memory("hltml flav evaluate", small, large, f"{10 * repeats * len(events.jets):,} jets")


def _lumisections(folder: Path) -> Iterator[Row]:
    table = pyarrow.parquet.read_table(bundled("dqm") / "histograms.parquet")
    column = table.schema.get_field_index("run_number")
    files = [folder / f"runs{index}.parquet" for index in range(50)]
    for index, path in enumerate(files):
        runs = pyarrow.compute.add(table["run_number"], 1000 * index)
        pyarrow.parquet.write_table(table.set_column(column, "run_number", runs), path)
    header, *lines = (bundled("dqm") / "luminosity.csv").read_text().splitlines(keepends=True)
    rests = [line.partition(":") for line in lines]

    def certify(count: int) -> Cost:
        shifted = (f"{int(run) + 1000 * index}:{rest}" for index in range(count) for run, _, rest in rests)
        lumi = folder / "luminosity.csv"
        lumi.write_text(header + "".join(shifted))
        return cost(
            "cert", "run", *files[:count], "--model", "demo", "--lumi", lumi, "-o", folder / "verdict"
        )

    _, small, large = map(certify, (1, 5, 50))
    yield _memory("hltml cert run", small, large, f"{len(files) * len(table):,} histograms")
