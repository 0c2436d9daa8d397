"""Small hand-made DQM data, independent of the simulator."""

import csv

import numpy as np

from datacert import Axis, Binning, Histograms

BINNING = Binning(Axis(20, 0, 10))
HEADER = ["fromrun", "fromlumi", "hname", "histo", "entries", "Xmax", "Xmin", "Xbins"]


def peak(name="charge", runs=range(1, 7), length=60, entries=20_000, seed=0, centre=5.0):
    """A Gaussian peak whose position drifts from run to run."""
    rng = np.random.default_rng(seed)
    run, lumi = np.repeat(list(runs), length), np.tile(np.arange(1, length + 1), len(runs))
    mean = centre + 0.1 * np.sin(2.0 * run)
    density = np.exp(-0.5 * ((np.arange(20) / 2 + 0.25 - mean[:, None]) / 1.2) ** 2)
    return Histograms(
        name, BINNING, run, lumi, rng.poisson(entries * density / density.sum(1, keepdims=True))
    )


def changed(histograms, run, lumis, change):
    """A copy in which `change` has been applied to the counts of some lumisections."""
    counts = histograms.counts.copy()
    rows = (histograms.run == run) & np.isin(histograms.lumi, lumis)
    counts[rows] = change(counts[rows])
    return Histograms(histograms.name, histograms.binning, histograms.run, histograms.lumi, counts)


def write_csv_2017(path, *histograms):
    """The 2017 layout, with flow bins."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(HEADER)
        for item in histograms:
            axis = item.binning.x
            for run, lumi, counts in zip(item.run, item.lumi, item.counts.astype(int).tolist(), strict=True):
                writer.writerow(
                    [run, lumi, item.name, [0, *counts, 0], sum(counts), axis.high, axis.low, axis.bins]
                )
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
