"""Step 1: a classifier of whole runs where there are labels for one, and PCA where there are not."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles, RunTable
from datacert.kernels import Floats
from datacert.runs import Integers, eras
from datacert.spec import Screen
from nn_core import InputError, Output, ops
from training.cert.components import described, evaluate, pca
from training.cert.limits import ENOUGH_RUNS, margin
from training.cert.settings import CertSettings

log = logging.getLogger(__name__)

PLAINLY_WRONG = 10
"""Times the distance within which nine in ten held-out good runs lie."""


@dataclass(frozen=True, eq=False)
class RunFeatures:
    """A row for each run: whether most of it is bad, and the features of its summed histograms."""

    run: Integers
    bad: NDArray[np.bool_]
    names: tuple[str, ...]
    values: Floats
    lumisections: Integers

    def with_table(self, columns: Sequence[str], table: RunTable | None) -> Doubles:
        """The input of step 1. The core sees float32, so the libraries must too."""
        values = np.hstack([self.values, table.at(self.run.tolist(), columns)]) if table else self.values
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        return np.where(np.isinf(single), np.nan, single.astype(np.float64))


def train_step1(
    runs: RunFeatures, table: RunTable | None, settings: CertSettings
) -> tuple[Screen, dict[str, Output]]:
    """Return step 1's description and the outputs of its graph."""
    columns = table.names if table else ()
    values = runs.with_table(columns, table)
    x = described("run", (*runs.names, *columns), values)
    fewest = min(runs.bad.sum(), np.sum(~runs.bad))
    # A short run can be mostly bad in a sample where every run is; step 1 then has only those to go by.
    good = ~runs.bad if np.sum(~runs.bad) >= 2 or not runs.names else np.ones(len(values), bool)
    score, plane, held_out = _unsupervised(x, values[good], runs.run[good], settings)
    outputs = {"run_distance": Output(score), "run_plane": Output(plane)}
    screen = _thresholds(held_out, runs.lumisections[good], settings).model_copy(update={"columns": columns})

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
        screen = screen.model_copy(
            update={"method": best.classifier, "threshold": 0.0, "trials": tuple(trials)}
        )
    return screen, outputs | {"run_score": Output(score)}


def _thresholds(scores: Doubles, lumisections: Integers, settings: CertSettings) -> Screen:
    """From the PCA scores of held-out good runs."""
    known, usual = ~np.isnan(scores), float(np.median(lumisections))
    if known.sum() < settings.step1.min_runs:
        # So few give no spread to go by, and a threshold from them would pass any run.
        log.warning("Step 1 needs %d good runs, so it will call every run GREY.", settings.step1.min_runs)
        return Screen(method="pca", threshold=-1.0)
    scores = np.minimum(scores[known], 1e30)
    bulk, tail = np.quantile(scores * np.minimum(lumisections[known] / usual, 1), [0.9, 0.99])
    threshold = float(np.quantile(scores, 1 - settings.step1.grey_share))
    # The score is a square, in units of a spread that a few runs of one fill understate by far.
    wrong = None
    if len(scores) >= ENOUGH_RUNS:
        wrong = margin(len(scores)) ** 2 * max(PLAINLY_WRONG * bulk, 2 * tail, 1.0)
    return Screen(method="pca", threshold=threshold, wrong=wrong, lumisections=usual)


def _unsupervised(
    x: ops.Node, good: Doubles, run: Integers, settings: CertSettings
) -> tuple[ops.Node, ops.Node, Doubles]:
    """PCA of the good runs: its score, its plane, and the score of each run when it is held out."""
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
    return *pca(chosen, filled), scores
