"""Reading jet files, simulating them, and the two reports."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import uproot

from benchmarks.harness import Row, agree, race
from flavtag.layout import from_awkward
from hltml.flavour.compare import compare
from hltml.flavour.evaluate import evaluate
from hltml.flavour.simulate import simulate
from samples.bundled import bundled
from samples.io.reader import find_chunks
from samples.jets.reader import TREES, read_events

EVENTS = 4000
SEED = 9  # no bundled model was trained on it


def _once(work: partial[object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _ours(path: Path) -> object:
    return read_events(find_chunks(path, TREES)[0]).tracks.covariance[:, 14]


def _uproot(path: Path) -> object:
    with uproot.open(path) as file:
        arrays = file["events"].arrays(filter_name=["bField", "Jet_*", "Track_*"])
    return from_awkward(arrays).tracks.covariance[:, 14]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {chain: folder / f"{chain}.root" for chain in ("sgv", "marlin")}
        for chain, path in files.items():
            simulate(path, chain=chain, events=10)
            seconds = _once(partial(simulate, path, chain=chain, events=EVENTS, seed=SEED))
            yield Row(
                f"simulate flav, {chain} style, Z peak",
                1e3 * seconds / EVENTS,
                "ms an event",
                note="mostly Pythia",
            )

        marlin = files["marlin"]
        agree(_ours(marlin), _uproot(marlin), 0)
        ours, theirs = (
            1e6 * seconds / (2 * EVENTS) for seconds in race(partial(_ours, marlin), partial(_uproot, marlin))
        )
        yield Row("read the jet ntuple, units checked", ours, "µs a jet", "uproot, then from_awkward", theirs)

        evaluate(bundled("jets_marlin.root"), "demo-lcfi", folder / "warm")
        note = f"{2 * EVENTS:,} jets; mostly drawing"
        yield Row(
            "flav evaluate", _once(partial(evaluate, marlin, "demo-lcfi", folder / "a")), "s", note=note
        )
        yield Row(
            "flav compare",
            _once(partial(compare, *files.values(), "demo-lcfi", folder / "b")),
            "s",
            note=note,
        )
