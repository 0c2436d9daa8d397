"""``python -m benchmarks.flavour_faults``: the faults that ``flav compare`` finds, and its false alarms."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from flavtag import Tagger
from flavtag.layout import from_awkward, to_awkward
from flavtag.validation.verdict import Comparison
from hltml.flavour.compare import CompareSettings, Sample, run_comparison
from hltml.flavour.models import load_tagger
from hltml.flavour.simulate import simulate
from hltml.jobs import Job
from samples.io.sources import FileSpecs
from samples.jets.reader import TREES

Columns = dict[str, Any]
EVENTS, PAIRS, SEED = 700, 20, 77


def compared(
    a: FileSpecs, b: FileSpecs, tagger: Tagger, tagger_b: Tagger | None = None, **settings: Any
) -> Comparison:
    """``flav compare`` without its report."""
    with Job() as job:
        sides = [
            Sample("", job.chunks(files, TREES, entries=400), one)
            for files, one in ((a, tagger), (b, tagger_b or tagger))
        ]
        return run_comparison(job, sides, CompareSettings(**settings))


def measured_again(columns: Columns, seed: int) -> Columns:
    """The tracks, smeared once more by their own covariances."""
    events = from_awkward(ak.Array(columns))
    covariance, (row, column) = np.zeros((len(events.tracks), 5, 5)), np.tril_indices(5)
    covariance[:, row, column] = events.tracks.covariance * np.where(row == column, 1.0001, 1)
    noise = np.linalg.cholesky(covariance) @ np.random.default_rng(seed).normal(size=(len(covariance), 5, 1))
    array = to_awkward(
        replace(events, tracks=replace(events.tracks, helix=events.tracks.helix + noise[..., 0]))
    )
    return columns | {name: array[name] for name in array.fields}


def without_every_twentieth(c: Columns) -> Columns:
    kept = ak.unflatten(np.arange(ak.count(c["Track_d0"])) % 20 != 0, ak.num(c["Track_d0"]))
    return {name: ak.to_packed(c[name][kept]) for name in c if name.startswith("Track_")}


TRACK_FAULTS: dict[str, Callable[[Columns], Columns]] = {
    "mean pull of d0": lambda c: {"Track_d0": c["Track_d0"] + 0.003},
    "mean pull of d0.* at phi from 45 to 90": lambda c: {
        "Track_d0": c["Track_d0"] + 0.02 * (abs(c["Track_phi"] - 1.2) < 0.3)
    },
    r"error of d0 is -0\.105": lambda c: {
        f"Track_cov{i}": c[f"Track_cov{i}"] * (0.9 if i else 0.81) for i in (0, 1, 3, 6, 10)
    },
    "correlation of": lambda c: {
        f"Track_cov{i}": 0 * c[f"Track_cov{i}"] for i in {*range(15)} - {0, 2, 5, 9, 14}
    },
    r"number of tracks is -0\.05": without_every_twentieth,
    "charge is reversed": lambda c: {"Track_charge": -c["Track_charge"]},
    "identified leptons": lambda c: {"Track_lepton": 0 * c["Track_lepton"]},
}
"""By the words in which the verdict should name it, the branches that a fault changes."""


def _written(path: Path, columns: Columns) -> Path:
    with uproot.recreate(path, compression=None) as file:
        file.mktree("events", {name: ak.Array(column).type.content for name, column in columns.items()})
        file["events"].extend(columns)
    return path


def main() -> None:
    tagger, alarms = load_tagger("demo-lcfi"), {"the same events, measured twice": 0, "different events": 0}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulate(folder / "all.root", chain="sgv", events=2 * PAIRS * EVENTS, seed=SEED)
        with uproot.open(folder / "all.root") as file:
            events = file["events"].arrays(filter_name=["event", "bField", "Jet_*", "Track_*"])
        parts = [ak.to_packed(events[start : start + EVENTS]) for start in range(0, len(events), EVENTS)]
        samples = [{name: part[name] for name in part.fields} for part in parts]

        def verdict(a: Columns, b: Columns, **settings: str) -> Comparison:
            with tempfile.TemporaryDirectory() as own:
                return compared(
                    _written(Path(own, "a.root"), a), _written(Path(own, "b.root"), b), tagger, **settings
                )

        for sample, (named, fault) in zip(samples, TRACK_FAULTS.items(), strict=False):
            again = measured_again(sample, 2)
            found = verdict(measured_again(sample, 1), again | fault(again))
            print(
                f"{named}: at {found.first_difference}, named {bool(re.search(named, found.summary()[0]))}",
                flush=True,
            )
        for pair, (a, b) in enumerate(zip(samples[::2], samples[1::2], strict=True)):
            twice = verdict(measured_again(a, 2 * pair), measured_again(a, 2 * pair + 1))
            for kind, found in zip(alarms, (twice, verdict(a, b, match="position")), strict=True):
                alarms[kind] += found.first_difference is not None
    for kind, count in alarms.items():
        print(f"false alarms in {PAIRS} pairs of {kind}: {count}")


if __name__ == "__main__":
    main()
