"""The supervised classifiers of step 1, and their comparison on held-out runs.

Each is trained by its library and becomes a graph of the core, whose margin is positive for a bad run.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import xgboost
from numpy.typing import NDArray
from sklearn.feature_selection import RFE, VarianceThreshold
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.svm import SVC

from datacert.conditions import Doubles
from datacert.performance import over_runs
from datacert.runs import Integers
from datacert.spec import Trial
from nn_core import ops
from nn_core.metrics import matthews
from training.boosting import Boosted
from training.cert.components import squared, total
from training.cert.folds import stratified

Labels = NDArray[np.bool_]
Choice = tuple[float, ...]

CLIP = 5.0
TUNING_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Selection:
    """The features that are kept, with a robust centre and spread for each."""

    columns: NDArray[np.intp]
    centre: Doubles
    spread: Doubles

    @classmethod
    def of(cls, values: Doubles, bad: Labels, count: int) -> Self:
        """Drop features that hardly vary, then eliminate the least useful recursively, down to `count`."""
        known = np.flatnonzero(np.isfinite(values[~bad]).mean(axis=0) >= 0.9)
        low, centre, high = np.nanquantile(values[~bad][:, known], [0.16, 0.5, 0.84], axis=0)
        centre = centre.astype(np.float32).astype(np.float64)  # As the core holds it.
        every = cls(known, centre, np.maximum((high - low) / 2, 1e-5 * np.abs(centre) + 1e-12))
        z = every.standardised(values)
        kept = np.flatnonzero(VarianceThreshold(1e-3).fit(z).get_support())
        if len(kept) > count:
            ridge = RidgeClassifier(alpha=len(z), class_weight="balanced")
            kept = kept[RFE(ridge, n_features_to_select=count, step=0.1).fit(z[:, kept], bad).get_support()]
        return cls(known[kept], centre[kept], every.spread[kept])

    def standardised(self, values: Doubles) -> Doubles:
        """Clipped, so that one wild run does not set the scale. What is missing becomes the centre."""
        return np.nan_to_num(np.clip((values[:, self.columns] - self.centre) / self.spread, -CLIP, CLIP))

    def raw(self, values: Doubles) -> Doubles:
        """Unscaled, for trees: their cuts are then the same in every engine."""
        return np.where(np.isfinite(values[:, self.columns]), values[:, self.columns], self.centre)

    def standardised_node(self, x: ops.Node) -> ops.Node:
        """`standardised` on the core, except that NaN stays NaN."""
        limits = zip(self.columns.tolist(), self.centre.tolist(), self.spread.tolist(), strict=True)
        return ops.Transform(
            x,
            tuple(
                ops.Column(i, low=c - CLIP * s, high=c + CLIP * s, offset=-c, scale=1 / s)
                for i, c, s in limits
            ),
        )


@dataclass(frozen=True)
class Fitted:
    """A trained classifier: its margin from the library, and the same as a graph on all the features."""

    margin: Callable[[Doubles], Doubles]
    graph: Callable[[ops.Node], ops.Node]


@dataclass(frozen=True, eq=False)
class Task:
    """Labelled rows, shape (n, features), and the run of each."""

    values: Doubles
    bad: Labels
    run: Integers
    selection: Selection
    weighted: bool
    seed: int

    @property
    def weights(self) -> Doubles:
        """With class weights, the two classes count equally."""
        return (
            0.5 / np.where(self.bad, self.bad.mean(), 1 - self.bad.mean())
            if self.weighted
            else np.ones(len(self.bad))
        )

    def rows(self, chosen: Labels) -> "Task":
        return Task(
            self.values[chosen], self.bad[chosen], self.run[chosen], self.selection, self.weighted, self.seed
        )


def _bdt(task: Task, choice: Choice) -> Fitted:
    (depth, rate, leaf), selection = choice, task.selection
    parameters = {"max_depth": int(depth), "eta": rate, "min_child_weight": leaf, "max_bin": 64, "nthread": 1}
    matrix = xgboost.DMatrix(selection.raw(task.values), task.bad, weight=task.weights, nthread=1)
    booster = xgboost.train(parameters | {"objective": "binary:logistic", "base_score": 0.5}, matrix, 100)
    boosted = Boosted(booster, int(depth), leaf, validation_loss=np.nan)
    return Fitted(
        lambda values: booster.inplace_predict(selection.raw(values), predict_type="margin"),
        lambda x: boosted.forest(ops.Select(x, tuple(selection.columns.tolist()))),
    )


def _svm(task: Task, choice: Choice) -> Fitted:
    (penalty, sharpness), z = choice, task.selection.standardised(task.values)
    gamma = sharpness / (z.shape[1] * z.var())
    machine = SVC(C=penalty, gamma=gamma).fit(z, task.bad, sample_weight=task.weights)

    def graph(x: ops.Node) -> ops.Node:
        point, vectors = task.selection.standardised_node(x), machine.support_vectors_
        # -gamma |z - v|^2, expanded so that it is one product.
        weights = gamma * np.vstack([2 * vectors.T, -np.ones(len(vectors))])
        terms = ops.Concat((point, total(squared(point))))
        kernels = ops.Dense(terms, weights, -gamma * (vectors**2).sum(axis=1), ops.Activation("exp"))
        return ops.Dense(kernels, machine.dual_coef_.T, machine.intercept_)

    return Fitted(lambda values: machine.decision_function(task.selection.standardised(values)), graph)


def _sgd(task: Task, choice: Choice) -> Fitted:
    # A fixed number of passes: the stopping rule would warn on samples this small.
    plane = SGDClassifier(alpha=choice[0], max_iter=100, tol=None, random_state=task.seed)
    plane.fit(task.selection.standardised(task.values), task.bad, sample_weight=task.weights)
    return Fitted(
        lambda values: plane.decision_function(task.selection.standardised(values)),
        lambda x: ops.Dense(task.selection.standardised_node(x), plane.coef_.T, plane.intercept_),
    )


# Each grid starts with the library's defaults, which are the untuned classifier.
FAMILIES: Mapping[str, tuple[Callable[[Task, Choice], Fitted], list[Choice]]] = {
    "bdt": (_bdt, [(6, 0.3, 1), (1, 0.1, 0.1), (3, 0.1, 0.1), (3, 0.05, 3)]),
    "svm": (_svm, list(product((1, 10, 100), (1, 0.2, 4)))),
    "sgd": (_sgd, [(1e-4,), (1e-2,), (1e-1,), (1,)]),
}


def fit_classifier(task: Task, family: str, tuned: bool) -> Fitted:
    """Train one classifier. Tuning takes the best Matthews correlation on held-out runs."""
    train, grid = FAMILIES[family]
    if task.bad.all() or not task.bad.any():
        side = 1.0 if task.bad.all() else -1.0
        return Fitted(lambda values: np.full(len(values), side), lambda _: ops.Constant.of(side))
    if not tuned:
        return train(task, grid[0])
    fold = stratified(task.run, task.bad, TUNING_FOLDS)
    folds = [
        held
        for held in (fold == index for index in np.unique(fold))
        if 0 < task.bad[~held].sum() < np.sum(~held)
    ]

    def merit(choice: Choice) -> float:
        grey = np.zeros(len(fold), bool)
        for held in folds:
            grey[held] = train(task.rows(~held), choice).margin(task.values[held]) > 0
        return matthews(task.bad, grey)

    return train(task, max(grid, key=merit))


def compare(
    values: Doubles, bad: Labels, run: Integers, families: Iterable[str], features: int = 30, seed: int = 0
) -> list[Trial]:
    """Cross-validate each family, tuned and untuned, with and without class weights, in five folds by run.

    Feature selection and tuning see only each fold's training runs. As in deployment, a row that lacks a
    selected feature is GREY.
    """
    variants = list(product(families, (False, True), (False, True)))
    fold, grey = stratified(run, bad, 5), np.zeros((len(variants), len(bad)), bool)
    for held in (fold == index for index in np.unique(fold)):
        if bad[~held].all() or not bad[~held].any():
            grey[:, held] = bad[~held].any()
            continue
        selection = Selection.of(values[~held], bad[~held], features)
        incomplete = ~np.isfinite(values[held][:, selection.columns]).all(axis=1)
        for row, (family, tuned, weighted) in enumerate(variants):
            task = Task(values, bad, run, selection, weighted, seed).rows(~held)
            grey[row, held] = incomplete | (fit_classifier(task, family, tuned).margin(values[held]) > 0)
    trials = []
    for (family, tuned, weighted), verdict in zip(variants, grey, strict=True):
        found = over_runs(matthews, run, bad, verdict)
        trials.append(
            Trial(
                classifier=family,
                tuned=tuned,
                weighted=weighted,
                matthews=float(found.value),
                error=float(found.error),
            )
        )
    return trials
