"""Boosted decision trees: tuned and grown by XGBoost, handed over as a `Forest` of the core."""

import json
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import xgboost
from numpy.typing import NDArray

from nn_core import InputError, ops
from nn_core.formats.xgboost import tree_of
from nn_core.ops.node import Array
from training.settings import Boosting


@dataclass(frozen=True)
class Rows:
    """Labelled examples.

    Attributes
    ----------
    values : shape (n, F). Rows with NaN or infinity are left out, since a `Forest` does not score them.
    label : shape (n,), 1 for signal and 0 for background
    weight : shape (n,). Some may be negative; only their ratios matter.
    """

    values: Array
    label: Array
    weight: Array

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self.values[rows], self.label[rows], self.weight[rows])


@dataclass(frozen=True)
class Boosted:
    """The trees up to the one with the lowest validation loss, and the settings that the search chose."""

    booster: xgboost.Booster
    depth: int
    leaf_weight: float
    validation_loss: float

    @property
    def trees(self) -> int:
        return self.booster.num_boosted_rounds()

    def forest(self, source: ops.Node) -> ops.Forest:
        """The logit of being signal, from a node that holds the columns of `Rows.values`."""
        stored = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        return ops.Forest.of(source, (replace(tree_of(tree), missing_left=None) for tree in stored))


def boost(train: Rows, validation: Rows, settings: Boosting | None = None, seed: int = 0) -> Boosted:
    """Choose the depth and then the smallest leaf by validation loss, stopping each trial early."""
    chosen = settings or Boosting()
    train, validation = _usable(train, "training"), _usable(validation, "validation")
    step = -(-len(train.label) // chosen.tuning_rows)
    search = _Grower(train[::step], validation[::step], chosen, seed)
    trial = cache(search.grow)
    depth = min(chosen.depths, key=lambda depth: trial(depth, chosen.leaf_weights[0]).validation_loss)
    best = min((trial(depth, leaf) for leaf in chosen.leaf_weights), key=lambda grown: grown.validation_loss)
    return best if step == 1 else _Grower(train, validation, chosen, seed).grow(depth, best.leaf_weight)


def _usable(rows: Rows, name: str) -> Rows:
    rows = rows[np.isfinite(rows.values).all(axis=1) & np.isfinite(rows.weight)]
    total = rows.weight.sum(dtype=np.float64)
    if not total > 0:
        raise InputError(
            f"the {name} sample has {len(rows.label)} usable rows, with no positive total weight"
        )
    weight = rows.weight * (len(rows.label) / total)
    return Rows(rows.values, rows.label.astype(np.float32), weight.astype(np.float32))


class _Grower:
    """Cross-entropy is spelt out here because XGBoost's own refuses the negative weights of NLO samples."""

    def __init__(self, train: Rows, validation: Rows, settings: Boosting, seed: int) -> None:
        self._train, self._validation, self._settings, self._seed = train, validation, settings, seed
        self._matrix = xgboost.QuantileDMatrix(train.values, weight=np.abs(train.weight))
        self._held_out = xgboost.DMatrix(validation.values)

    def grow(self, depth: int, leaf_weight: float) -> Boosted:
        settings = self._settings
        parameters = {
            "max_depth": depth,
            "min_child_weight": leaf_weight,
            "eta": settings.learning_rate,
            "subsample": settings.subsample,
            "seed": self._seed,
            "base_score": 0.0,
            "disable_default_eval_metric": True,
        }
        booster = xgboost.train(
            parameters,
            self._matrix,
            settings.trees,
            evals=[(self._held_out, "validation")],
            obj=self._derivatives,
            custom_metric=self._loss,
            maximize=False,
            early_stopping_rounds=settings.patience,
            verbose_eval=False,
        )
        return Boosted(booster[: booster.best_iteration + 1], depth, leaf_weight, booster.best_score)

    def _derivatives(self, logit: Array, _: xgboost.DMatrix) -> tuple[Array, Array]:
        probability = 0.5 + 0.5 * np.tanh(0.5 * logit)
        # The signed gradient keeps the optimum where it belongs; the curvature only sets the step.
        curvature = np.abs(self._train.weight) * probability * (1 - probability)
        return self._train.weight * (probability - self._train.label), curvature

    def _loss(self, logit: NDArray[np.float32], _: xgboost.DMatrix) -> tuple[str, float]:
        losses = np.logaddexp(0, logit) - self._validation.label * logit
        return "loss", float(np.mean(self._validation.weight * losses, dtype=np.float64))
