"""Learning from the bad lumisections of the training runs: extremely randomised trees on the features."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.performance import auc
from datacert.runs import eras
from datacert.scores import apply
from nn_core import ops
from training.cert.limits import ENOUGH_RUNS
from training.cert.sample import Sample
from training.cert.settings import CertSettings

TREES = 60
LEAST_AUC = 0.6
"""On held-out runs. Below it, faults do not recur, and the trees would only cost good data."""


@dataclass(frozen=True, eq=False)
class Known:
    """The graph of the signal, and its values in held-out good data.

    The signal is the share of bad data among a lumisection's like.
    """

    node: ops.Node
    held_out: Doubles


def fit_known(moments: ops.Input, good: Sample, bad: Sample, settings: CertSettings) -> Known | None:
    """`good` is complete. None if there are too few runs, or they teach nothing about others."""
    enough = len(np.unique(bad.run)) >= settings.step1.min_runs and len(np.unique(good.run)) >= ENOUGH_RUNS
    if not (enough and settings.known_faults):
        return None
    from sklearn.ensemble import ExtraTreesClassifier

    values = np.vstack([np.hstack([s.features, s.levels, s.features - s.levels]) for s in (good, bad)])
    label = np.arange(len(values)) >= len(good.keys)
    run = np.concatenate([good.run, bad.run])
    fold, share, half = eras(run, settings.folds), np.zeros(len(values)), np.zeros(len(values), np.int64)
    half[label] = np.unique(bad.run, return_inverse=True)[1] % 2

    def forests(rows: NDArray[np.bool_]) -> Iterator[Any]:
        """Each sees every other bad run, so conditions that only one of them had get half a vote at most."""
        for own in (rows & (~label | (half == index)) for index in range(2)):
            if 0 < label[own].sum() < own.sum():
                yield ExtraTreesClassifier(
                    TREES // 2, min_samples_leaf=5, max_leaf_nodes=64, random_state=settings.seed
                ).fit(values[own], label[own])

    for held in (fold == index for index in np.unique(fold)):
        share[held] = sum(forest.predict_proba(values[held])[:, 1] for forest in forests(~held)) / 2
    if not auc(share, label) >= LEAST_AUC:
        return None
    levels = ops.Input("levels", moments.columns)
    x = ops.Concat((moments, levels, apply("subtract", moments, levels)))
    trees = (_tree(tree.tree_) for forest in forests(np.ones_like(label)) for tree in forest.estimators_)
    node = ops.Forest.of(x, trees)
    return Known(node, share[~label])


def _tree(tree: Any) -> ops.Tree:
    """scikit-learn goes left at a value equal to the cut, and the core does not."""
    leaf = tree.children_left < 0
    value = np.where(leaf, tree.value[:, 0, 1] / TREES, np.nextafter(tree.threshold, np.inf))
    return ops.Tree(np.maximum(tree.feature, 0), value, tree.children_left, tree.children_right)
