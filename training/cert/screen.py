"""Step 1: a classifier of whole runs where there are labels for one, and PCA where there are not."""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles, RunTable
from datacert.kernels import Floats
from datacert.runs import Integers, eras
from datacert.spec import Screen
from nn_core import InputError, Output, ops
from training.cert.components import described, evaluate, pca
from training.cert.settings import CertSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RunFeatures:
    """A row for each run: whether most of it is bad, and the features of its summed histograms."""

    run: Integers
    bad: NDArray[np.bool_]
    names: tuple[str, ...]
    values: Floats


def train_step1(
    runs: RunFeatures, table: RunTable | None, settings: CertSettings
) -> tuple[Screen, dict[str, Output]]:
    """Return step 1's description and the outputs of its graph."""
    columns = table.names if table else ()
    values = np.hstack([runs.values, table.at(runs.run.tolist(), columns)]) if table else runs.values
    # The core sees float32, so the libraries must too.
    with np.errstate(over="ignore"):
        values = values.astype(np.float32).astype(np.float64)
    values[np.isinf(values)] = np.nan
    x = described("run", (*runs.names, *columns), values)
    fewest = min(runs.bad.sum(), np.sum(~runs.bad))
    # A short run can be mostly bad in a sample where every run is; step 1 then has only those to go by.
    good = ~runs.bad if np.sum(~runs.bad) >= 2 or not runs.names else np.ones(len(values), bool)
    score, plane, threshold = _unsupervised(x, values[good], runs.run[good], settings)
    screen = Screen(method="pca", threshold=threshold, columns=columns)

    step1 = settings.step1
    if step1.classifier not in ("best", "pca") and fewest < step1.min_runs:
        raise InputError(
            f"step1.classifier={step1.classifier} needs {step1.min_runs} good and {step1.min_runs} bad runs;"
            f" found {np.sum(~runs.bad)} and {runs.bad.sum()}. Add runs, or leave the setting out to use PCA."
        )
    if step1.classifier != "pca" and fewest >= step1.min_runs:
        from training.cert.classifiers import FAMILIES, Selection, Task, compare, fit_classifier

        families = FAMILIES if step1.classifier == "best" else [step1.classifier]
        trials = compare(values, runs.bad, runs.run, families, step1.features, settings.seed)
        best = max(trials, key=lambda trial: trial.matthews)
        selection = Selection.of(values, runs.bad, step1.features)
        task = Task(values, runs.bad, runs.run, selection, best.weighted, settings.seed)
        score = fit_classifier(task, best.classifier, best.tuned).graph(x)
        screen = Screen(method=best.classifier, threshold=0, columns=columns, trials=tuple(trials))
    return screen, {"run_score": Output(score), "run_plane": Output(plane)}


def _unsupervised(
    x: ops.Node, good: Doubles, run: Integers, settings: CertSettings
) -> tuple[ops.Node, ops.Node, float]:
    """PCA of the good runs: its score, its plane, and the threshold from held-out runs."""
    if len(good) < 2:
        raise InputError(f"found {len(good)} good run(s); training needs at least 2. Check --golden.")
    known = np.isfinite(good).mean(axis=0)
    if not known.any():
        raise InputError("no summary value is known for any good run, so there is nothing to train on.")
    columns = np.flatnonzero(known >= min(0.9, known.max()))
    filled = np.where(np.isnan(good[:, columns]), np.nanmedian(good[:, columns], axis=0), good[:, columns])
    chosen, fold, scores = (
        ops.Select(x, tuple(columns.tolist())),
        eras(run, settings.folds),
        np.empty(len(good)),
    )
    for held in (fold == index for index in np.unique(fold)):
        scores[held] = evaluate(pca(chosen, filled[~held])[0], good[held])[:, 0]
    scores = np.nan_to_num(scores[~np.isnan(scores)], posinf=1e30)
    if len(scores) < settings.step1.min_runs:
        # So few give no spread to go by, and a threshold from them would pass any run.
        log.warning("Step 1 needs %d good runs, so it will call every run GREY.", settings.step1.min_runs)
        return *pca(chosen, filled), -1.0
    return *pca(chosen, filled), float(np.quantile(scores, 1 - settings.step1.grey_share))
