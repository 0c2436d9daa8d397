"""Print the AUC and the loss on real labelled data that is held out, beside PCA on the bins.

python -m benchmarks.faults.labelled DATA
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.faults import real
from datacert import Conditions, Histograms, LumiSet, Status
from datacert.performance import Labels, Performance, auc, over_runs
from datacert.runs import eras
from nn_core.metrics import Estimate
from samples.dqm.files import inspect
from samples.dqm.settings import InputSettings
from training.cert.classifiers import FAMILIES
from training.cert.folds import stratified
from training.cert.recipe import train
from training.cert.settings import CertSettings, ScreenSettings

# Step 1's classifier changes no lumisection's verdict, and is measured by itself.
SETTINGS = CertSettings(step1=ScreenSettings(classifier="pca"))


def cross_validate(found: Histograms, golden: LumiSet, blocks: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each lumisection's verdict, and its squared error in a PCA of the bins with three components.

    So many blocks of consecutive runs, or else single runs, are dealt into five folds.
    """
    good = golden.contains(found.run, found.lumi)
    runs, index = np.unique(found.run, return_inverse=True)
    mostly_bad = np.bincount(index, good) < 0.5 * np.bincount(index)
    fold = stratified(runs, mostly_bad, 5, blocks or len(runs))[index]
    shapes = found.counts / np.maximum(found.counts.sum(axis=1, keepdims=True), 1)
    verdicts, simple = [], np.empty(len(found))
    for held in (fold == k for k in np.unique(fold)):
        verdicts.append(train([found[~held]], golden, settings=SETTINGS)([found[held]]))
        pca = PCA(3, svd_solver="full").fit(shapes[~held & good])
        simple[held] = ((pca.inverse_transform(pca.transform(shapes[held])) - shapes[held]) ** 2).sum(axis=1)
    return verdicts[0].joined(verdicts[1:]).lumisections, simple


def summary(name: str, golden: LumiSet, table: np.ndarray, simple: np.ndarray) -> None:
    run, score, bad = table["run"], table["score"], ~golden.contains(table["run"], table["lumi"])
    result = Performance.of(table, Labels(golden))
    gain = over_runs(lambda a, b, y: auc(a, y) - auc(b, y), run, score, simple, bad)
    dips = bad & np.isin(run, run[~bad])
    print(
        f"{name}, {bad.sum()} bad of {len(bad)}: AUC {result.auc}, PCA {over_runs(auc, run, simple, bad)},"
        f" difference {gain}; good lost {result.good_lost * 100} %, bad found {result.bad_found * 100} %;"
        f" of {dips.sum()} bad inside good runs, {np.sum(table['status'][dips] != Status.GOOD)} found",
        flush=True,
    )


def step2(data: Path) -> None:
    """The lines "set aside" are of data that played no part in the design."""
    found, golden = real.main_diagonal(data)
    aside = eras(found.run, 10) % 2 == 1
    for name, blocks in (("5 periods", 5), ("single runs", 0)):
        table, simple = cross_validate(found, golden, blocks)
        summary(f"MainDiagonal, {name}", golden, table, simple)
        summary("  set aside", golden, table[aside], simple[aside])
    found, golden = real.pixel_charge(data)
    table, simple = cross_validate(found, golden)
    summary("pixel charge, single runs", golden, table, simple)
    for run in golden.runs:
        good = table[(table["run"] == run) & golden.contains(table["run"], table["lumi"])]
        print(f"  run {run}: {np.sum(good['status'] != Status.GOOD)} of {len(good)} good ones lost")
    found, golden = real.wire_timing(data)
    summary("wire timing, 5 periods, set aside", golden, *cross_validate(found, golden, 5))


def step1(data: Path) -> None:
    table = inspect(str(data / "dqm/tracker_runs_2016.csv"), InputSettings())
    trials = train([], table.golden, Conditions(table=table)).spec.screen.trials
    print("tracker runs, Matthews correlation: untuned, with class weights, tuned, with class weights")
    for family in FAMILIES:
        print(
            " ", family, *(Estimate(t.matthews, t.error) for t in trials if t.classifier == family), sep=" | "
        )


if __name__ == "__main__":
    step2(Path(sys.argv[1]))
    step1(Path(sys.argv[1]))
