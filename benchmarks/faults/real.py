"""Public CMS histograms with their labels.

The folder holds dqm/pixel_charge_2017.csv, dqm/main_diagonal_2017.csv, dqm/csc_wire_timing.csv,
dqm/pixel_disk_2023.parquet, dqm/tracker_runs_2016.csv, lumi/csc_good_runs.json and lumi/dcs_2017.txt.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from datacert import Histograms, LumiSet
from samples.dqm.files import read_histograms
from samples.dqm.lumi_json import read_lumi_json
from training.cert.recipe import merged

Labelled = tuple[Histograms, LumiSet]
"""Lumisections in their order, and the good ones."""


def _read(path: Path, chosen: LumiSet | None = None) -> Histograms:
    (found,) = merged(read_histograms(path))
    found = found[np.argsort(found.keys)]
    return found if chosen is None else found[chosen.contains(found.run, found.lumi)]


def _lumisections(frame: pd.DataFrame) -> LumiSet:
    return LumiSet.of_lumisections(frame["fromrun"], frame["fromlumi"])


def pixel_charge(data: Path, query: str = "sample == 'handpicked'") -> Labelled:
    """Four good runs and eleven bad ones, as M. Stankevicius labelled them."""
    frame = pd.read_csv(path := data / "dqm/pixel_charge_2017.csv").query(query)
    return _read(path, _lumisections(frame)), _lumisections(frame.query("hand_bad == 0"))


def main_diagonal(data: Path) -> Labelled:
    """About twenty scattered lumisections of each of 254 runs, with the CMS certification team's verdict."""
    frame = pd.read_csv(path := data / "dqm/main_diagonal_2017.csv")
    return _read(path, read_lumi_json(data / "lumi/dcs_2017.txt")), _lumisections(frame.query("Json"))


def wire_timing(data: Path) -> Labelled:
    """One histogram a run, as the authors of CSC-DQM-ML labelled them."""
    return _read(data / "dqm/csc_wire_timing.csv"), read_lumi_json(data / "lumi/csc_good_runs.json")


def pixel_disk(data: Path, runs: int, length: int, seed: int = 0) -> Histograms:
    """Only five lumisections of this map are public. Counts are drawn from their sum, with 2% drift."""
    found, rng = _read(data / "dqm/pixel_disk_2023.parquet"), np.random.default_rng(seed)
    usual = found.counts.sum(axis=0) * found.counts.sum(axis=1).max() / found.counts.sum()
    means = [usual * rng.normal(1, 0.02, len(usual)) * rng.uniform(0.7, 1) for _ in range(runs)]
    counts = np.vstack([rng.poisson(mean, (length, len(mean))).astype(np.float32) for mean in means])
    run, lumi = np.repeat(np.arange(1, runs + 1), length), np.tile(np.arange(1, length + 1), runs)
    return Histograms(found.name, found.binning, run, lumi, counts)
