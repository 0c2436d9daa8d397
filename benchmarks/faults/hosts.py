"""The good lumisections that faults are planted in, and the fold in which each is held out."""

from pathlib import Path

import numpy as np
import pandas as pd

from datacert import Histograms, LumiSet
from datacert.runs import Integers, eras
from samples.dqm.files import read_histograms
from samples.dqm.lumi_json import read_lumi_json
from training.cert.recipe import merged

Host = tuple[Histograms, Integers]


def _good(path: Path, query: str) -> Histograms:
    (found,), frame = merged(read_histograms(path)), pd.read_csv(path).query(query)
    found = found[np.argsort(found.keys)]
    return found[LumiSet.of_lumisections(frame["fromrun"], frame["fromlumi"]).contains(found.run, found.lumi)]


def pixel_charge(data: Path) -> Host:
    """Four whole runs."""
    good = _good(data / "dqm/pixel_charge_2017.csv", "sample == 'handpicked' and hand_bad == 0")
    return good, eras(good.run, 4)


def main_diagonal(data: Path) -> Host:
    """About twenty scattered lumisections of each of 200 runs."""
    good = _good(data / "dqm/main_diagonal_2017.csv", "Json")
    good = good[read_lumi_json(data / "lumi/dcs_2017.txt").contains(good.run, good.lumi)]
    return good, eras(good.run, 20) % 5


def pixel_disk(data: Path, runs: int = 12, length: int = 40, seed: int = 0) -> Host:
    """Only five lumisections of this map are public. Counts are drawn from their sum, with 2% drift."""
    (found,), rng = merged(read_histograms(data / "dqm/pixel_disk_2023.parquet")), np.random.default_rng(seed)
    usual = found.counts.sum(axis=0) * found.counts.sum(axis=1).max() / found.counts.sum()
    means = [usual * rng.normal(1, 0.02, len(usual)) * rng.uniform(0.7, 1) for _ in range(runs)]
    counts = np.vstack([rng.poisson(mean, (length, len(mean))).astype(np.float32) for mean in means])
    run, lumi = np.repeat(np.arange(1, runs + 1), length), np.tile(np.arange(1, length + 1), runs)
    return Histograms(found.name, found.binning, run, lumi, counts), np.where(run > runs - 4, 0, -1)


HOSTS = {"pixel charge": pixel_charge, "MainDiagonal": main_diagonal, "pixel disk": pixel_disk}
