"""Measure the figures of docs/certification.md on public CMS data of 2016 and 2017.

    python examples/certification_2017.py DATA

DATA holds dqm/pixel_charge_2017.csv, dqm/main_diagonal_2017.csv, dqm/tracker_runs_2016.csv,
dqm/csc_wire_timing.csv, lumi/csc_good_runs.json and lumi/dcs_2017.txt. It also shows how to cross-validate
from Python, on histograms in memory.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from datacert import Conditions, LumiSet, Status
from datacert.performance import Labels, Performance, auc, over_runs
from datacert.runs import eras
from nn_core.metrics import Estimate
from samples.dqm.files import inspect, read_histograms
from samples.dqm.lumi_json import read_lumi_json
from samples.dqm.settings import InputSettings
from training.cert.classifiers import FAMILIES
from training.cert.folds import stratified
from training.cert.recipe import merged, train
from training.cert.settings import CertSettings, ScreenSettings

# Step 1's classifier changes no lumisection's verdict, and is measured by itself below.
SETTINGS = CertSettings(step1=ScreenSettings(classifier="pca"))


def lumisections(frame):
    return LumiSet.of_lumisections(frame["fromrun"], frame["fromlumi"])


def histograms(path, chosen):
    (found,) = merged(read_histograms(path))
    found = found[np.argsort(found.keys)]
    return found[chosen.contains(found.run, found.lumi)]


def pixel_charge(data):
    """The hand-picked lumisections, and those of them that M. Stankevicius labelled good."""
    frame = pd.read_csv(path := data / "dqm/pixel_charge_2017.csv").query("sample == 'handpicked'")
    return histograms(path, lumisections(frame)), lumisections(frame.query("hand_bad == 0"))


def main_diagonal(data):
    """The lumisections with DCS on, and those of them that the CMS certification team found good."""
    frame = pd.read_csv(path := data / "dqm/main_diagonal_2017.csv")
    return histograms(path, read_lumi_json(data / "lumi/dcs_2017.txt")), lumisections(frame.query("Json"))


def wire_timing(data):
    """One histogram a run, and the runs that the authors of CSC-DQM-ML labelled good."""
    (found,) = merged(read_histograms(data / "dqm/csc_wire_timing.csv"))
    return found[np.argsort(found.keys)], read_lumi_json(data / "lumi/csc_good_runs.json")


def cross_validate(found, golden, blocks=None, settings=SETTINGS):
    """Each lumisection's verdict and fold, and its error in a PCA of the bins with three components."""
    good = golden.contains(found.run, found.lumi)
    runs, index = np.unique(found.run, return_inverse=True)
    mostly_bad = np.bincount(index, good) < 0.5 * np.bincount(index)
    fold = stratified(runs, mostly_bad, 5, blocks or len(runs))[index]
    shapes = found.counts / np.maximum(found.counts.sum(axis=1, keepdims=True), 1)
    verdicts, simple = [], np.empty(len(found))
    for held in (fold == k for k in np.unique(fold)):
        verdicts.append(train([found[~held]], golden, Conditions(), settings)([found[held]]))
        pca = PCA(3, svd_solver="full").fit(shapes[~held & good])
        simple[held] = ((pca.inverse_transform(pca.transform(shapes[held])) - shapes[held]) ** 2).sum(axis=1)
    return verdicts[0].joined(verdicts[1:]).lumisections, fold, simple


def step2(name, found, golden, blocks=None, settings=SETTINGS, unseen=None):
    """`unseen` marks the lumisections that played no part in the design."""
    table, _, simple = cross_validate(found, golden, blocks, settings)
    summary(name, table, simple, golden)
    if unseen is not None:
        summary("  of which set aside", table[unseen], simple[unseen], golden)


def summary(name, table, simple, golden):
    run, score, bad = table["run"], table["score"], ~golden.contains(table["run"], table["lumi"])
    result = Performance.of(table, Labels(golden))
    gain = over_runs(lambda a, b, y: auc(a, y) - auc(b, y), run, score, simple, bad)
    baseline = over_runs(auc, run, simple, bad)
    dips = bad & np.isin(run, run[~bad])
    print(
        f"{name}: AUC {result.auc} = {result.auc.value:.3f}; PCA on the bins {baseline},"
        f" difference {gain}; good lost {result.good_lost * 100} %; bad found {result.bad_found * 100} %;"
        f" of {dips.sum()} bad inside good runs, {np.sum(table['status'][dips] != Status.GOOD)} found"
    )


def step1(name, trials):
    print(f"{name}: untuned, untuned with class weights, tuned, tuned with class weights")
    for family in FAMILIES:
        print(
            " ", family, *(Estimate(t.matthews, t.error) for t in trials if t.classifier == family), sep=" | "
        )


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    diagonal, pixel = main_diagonal(folder), pixel_charge(folder)
    aside = eras(diagonal[0].run, 10) % 2 == 1
    step2("MainDiagonal, 5 periods", *diagonal, blocks=5, unseen=aside)
    step2("MainDiagonal, 20 blocks of runs", *diagonal, blocks=20, unseen=aside)
    step2("MainDiagonal, single runs", *diagonal, unseen=aside)
    step2("pixel charge", *pixel, unseen=pixel[0].run == 297675)
    step2("wire timing, 5 periods", *wire_timing(folder), blocks=5)
    step1("MainDiagonal runs", train([diagonal[0]], diagonal[1]).spec.screen.trials)
    tracker = inspect(str(folder / "dqm/tracker_runs_2016.csv"), InputSettings())
    step1("tracker runs", train([], tracker.golden, Conditions(table=tracker)).spec.screen.trials)
