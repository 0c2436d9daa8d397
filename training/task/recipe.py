"""From a task's sample to its model: scale the features, learn, guard, and set the working points."""

import logging
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError, Model, Output, ops
from nn_core.agreement import require_agreement, rows_of
from nn_core.metrics import Roc
from nn_core.ops.arithmetic import Where
from nn_core.stats.requirements import Requirement, met
from nn_core.stats.values import Domain
from nn_core.units import plausible_sizes
from training.examples import thinned
from training.provenance import provenance
from training.splits import Part
from training.task.card import PASS, PROBABILITIES, TARGETS, Feature, TaskCard, trainings_of
from training.task.choices import with_choices
from training.task.features import (
    compiled,
    compiled_pairs,
    feature_of,
    measured,
    measured_pairs,
    scaled,
    scaled_pairs,
)
from training.task.learners import Learnt, Rows, blank_network, in_blocks, learn_forests, learn_network
from training.task.sample import TaskSample
from training.task.variables import warn_of_truth
from training.trainer import Trainer

log = logging.getLogger(__name__)

_ROWS_FOR_SCALING, _ROWS_FOR_CHECKING = 50_000, 1000
# The paths of one machine have no place in a model that is handed on.
_PATHS = {
    **dict.fromkeys(("files", "start_from", "compare", "scan"), True),
    "classes": {"__all__": {"files"}},
    "network": {"module"},
}


@dataclass
class Recipe:
    """One training. `start` is the model that ``start_from`` names. `train` leaves a `roc`."""

    sample: TaskSample
    trainer: Trainer
    start: Model | None = None
    _learnt: list[Learnt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._task = task = self.sample.task
        self._all = np.arange(len(self.sample.classes))
        self._typical = self.sample.take(thinned(self._all, _ROWS_FOR_SCALING))
        self._features = measured(self.sample.inputs, task.feature_texts, self._typical)
        self._pairs = measured_pairs(self.sample.inputs, task.pair_texts, self._typical)
        if self.start:
            self._features, self._pairs = (card := TaskCard.of(self.start)).features, card.pairs
        self._nodes = compiled(self.sample.inputs, task.feature_texts)
        self._targets = list(map(feature_of, task.targets, self.sample.targets.T))

    def train(self) -> Model:
        task, sample = self._task, self.sample
        self._look_for_truth()
        usable = in_blocks(self._usable, sample, self._all)[:, 0] > 0
        if lost := np.count_nonzero(~usable):
            log.warning("%s objects have a feature that is NaN or infinite, and are left out.", f"{lost:,}")
        if self._fold is None:
            self._learnt = [self._learn(usable, task.kind)]
            head, unseen = self._learnt[0].head, usable & (sample.part == Part.VALIDATION)
        else:
            fold, count = (
                in_blocks(self._fold, sample, self._all)[:, 0],
                task.folds.count if task.folds else 0,
            )
            if not np.array_equal(np.unique(fold), np.arange(count)):
                raise InputError(
                    f"{sample.fold} does not take each value from 0 to {count - 1}. Set folds.by."
                )
            self._learnt = [self._learn(usable & (fold != k), f"fold{k}") for k in range(count)]
            head, unseen = ops.Route(self._fold, tuple(each.head for each in self._learnt)), usable
        outputs = self._outputs(Where(self._usable, head, ops.Constant.of(np.nan)))
        thresholds = {}
        if task.labels:
            score = ops.Select(outputs[PROBABILITIES].node, (task.signal_number,))
            self.roc = self._roc(score, np.flatnonzero(unseen))
        if task.working_points:
            thresholds = {
                name: point.threshold(name, self.roc) for name, point in task.working_points.items()
            }
            outputs[PASS] = Output(
                ops.Arithmetic("greater_equal", score, ops.Constant.of(*thresholds.values())),
                tuple(thresholds),
            )
        card = TaskCard(
            network=task.kind,
            sources=task.sources.model_copy(
                update={"sequences": {n: s for n, s in task.sources.sequences.items() if n in sample.inputs}}
            ),
            features=self._features,
            pairs=self._pairs,
            continuous=self._continuous(),
            sizes=self._sizes(),
            signal=task.labels[task.signal_number] if task.labels else None,
            thresholds=thresholds,
            event=task.event,
            folds=len(self._learnt),
            earlier=trainings_of(self.start) if self.start else (),
            losses=tuple(each.losses for each in self._learnt if each.losses),
        )
        made = {"provenance": provenance(task, task.training.seed, exclude=_PATHS)}
        outputs, inputs = with_choices(task, outputs, sample.inputs)
        self._model = Model(outputs, card.metadata() | sample.seen.metadata() | made, inputs)
        return self._model

    def check(self, saved: Model) -> float:
        """The worst difference of the saved model from the trained one, and of each network from torch."""
        inputs = self.sample.take(thinned(self._all, _ROWS_FOR_CHECKING))
        worst = require_agreement(
            saved(inputs), self._model(inputs), 0, "the saved model and the trained one"
        )
        for head, in_torch in ((each.head, each.in_torch) for each in self._learnt if each.in_torch):
            from training.network import check_against_torch

            found = Model({"head": head}, inputs=tuple(self.sample.inputs.values()))(inputs)["head"]
            worst = max(worst, check_against_torch(found, in_torch, inputs))
        return worst

    def _look_for_truth(self) -> None:
        if (own := self.sample.inputs.get(self._task.input_name)) is None:
            return
        classes = self.sample.classes[thinned(self._all, _ROWS_FOR_SCALING)]
        for variable, values in zip(own.variables, rows_of(self._typical[own.name]).T, strict=True):
            warn_of_truth(variable, {name: values[classes == k] for k, name in enumerate(self._task.labels)})

    @cached_property
    def _fold(self) -> ops.Node | None:
        if self.sample.fold is None:
            return None
        own = self.sample.inputs[self._task.input_name]
        return ops.Select(own, (own.variables.index(self.sample.fold),))

    @cached_property
    def _usable(self) -> ops.Node:
        """1 if every feature is finite, and no variable is a sentinel that training never saw."""
        tests: list[ops.Node] = [ops.Finite(node) for node in self._nodes.values()]
        if domains := {self.sample.inputs[name]: own for name, own in self.sample.domains.items() if own}:
            tests.append(met([Requirement(domains)]))
        return reduce(lambda both, test: ops.Arithmetic("multiply", both, test), tests)

    def _learn(self, chosen: NDArray[np.bool_], name: str) -> Learnt:
        sample = self.sample
        train, validation = (
            np.flatnonzero(chosen & (sample.part == p)) for p in (Part.TRAIN, Part.VALIDATION)
        )
        for use, rows in (("train", train), ("validate", validation)):
            totals = np.bincount(sample.classes[rows], sample.weight[rows], len(self._task.samples))
            if starved := [
                label for label, total in zip(self._task.samples, totals, strict=True) if total <= 0
            ]:
                raise InputError(
                    f"too few objects of {', '.join(starved)} are left to {use} on. Give more events."
                )
        if self._task.kind == "bdt":
            return learn_forests(sample, self._nodes, (train, validation))
        features = {key: scaled(node, self._features[key]) for key, node in self._nodes.items()}
        pairs = {
            key: scaled_pairs(node, sample.inputs[key], self._pairs[key])
            for key, node in compiled_pairs(sample.inputs, self._task.pair_texts).items()
        }
        network = blank_network(self._task, features, pairs)
        centres, widths = ([getattr(target, key) for target in self._targets] for key in ("centre", "width"))
        targets = ((sample.targets - centres) / np.where(widths, widths, 1)).astype(np.float32)
        targets[~Domain().measured(sample.targets)] = np.nan
        return learn_network(sample, network, (train, validation), targets, (self.trainer, name), self.start)

    def _outputs(self, head: ops.Node) -> dict[str, Output]:
        task, outputs = self._task, {}
        if task.labels:
            outputs[PROBABILITIES] = Output(
                ops.Softmax(ops.Select(head, tuple(range(len(task.labels))))), task.labels
            )
        if task.targets:
            recipes = (_unscaled(len(task.labels) + k, target) for k, target in enumerate(self._targets))
            outputs[TARGETS] = Output(ops.Transform(head, tuple(recipes)), tuple(task.targets))
        for name, node in self._learnt[0].constituents.items():
            guarded = Where(ops.Repeat(self._usable, node), node, ops.Repeat(ops.Constant.of(np.nan), node))
            outputs[f"{name}_{PROBABILITIES}"] = Output(guarded, tuple(task.sequences[name].classes))
        return outputs

    def _roc(self, score: ops.Node, rows: Rows) -> Roc:
        """On objects that the network which scores them was not trained on."""
        scores, weight = in_blocks(score, self.sample, rows)[:, 0], self.sample.mixed_weight[rows]
        signal = self.sample.classes[rows] == self._task.signal_number
        return Roc.of(scores[signal], scores[~signal], weight[signal], weight[~signal])

    def _sizes(self) -> dict[str, tuple[float, float]]:
        return {
            variable: sizes
            for name, column in self._typical.items()
            for variable, values in zip(self.sample.inputs[name].variables, rows_of(column).T, strict=True)
            if (sizes := plausible_sizes(values))
        }

    def _continuous(self) -> tuple[str, ...]:
        found = []
        for name, column in self._typical.items():
            for variable, values in zip(self.sample.inputs[name].variables, rows_of(column).T, strict=True):
                counts = np.unique(values, return_counts=True)[1]
                found += [variable] if len(counts) > 100 and counts.max() < 0.05 * len(values) else []
        return tuple(found)


def _unscaled(column: int, target: Feature) -> ops.Column:
    return ops.Column(column, factor=target.width, offset=target.centre)
