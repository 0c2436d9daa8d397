"""What the sections of an evaluation share: the objects that may be used, and their weights."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hltml.task.measure import Measured
from hltml.task.scorer import Scorer
from nn_core.stats.contest import Contest
from training.task.settings import Task
from training.task.weights import class_weights

Mask = NDArray[np.bool_]

REST = "background"


class Study:
    """Arrays have a row for each object. `unseen` marks those that no model was trained on."""

    def __init__(self, task: Task, models: Mapping[str, Scorer], measured: Measured, reference: str) -> None:
        self.task, self.models, self.measured, self.reference = task, models, measured, reference
        self.classes, self.group = (measured.columns["object", key] for key in ("class", "group"))
        self.scores, self.values = measured.kind("score"), measured.kind("value")
        self.unseen: Mask = ~np.any(
            [np.zeros(len(measured), np.bool_), *measured.kind("trained").values()], axis=0
        )
        self.signal: Mask = self.classes == task.signal_number
        self.signal_name = list(task.samples)[task.signal_number]
        # Not balanced: the backgrounds together are mixed as the files have them.
        self.weight = self.weights(self.unseen)

    def weights(self, chosen: Mask) -> NDArray[np.float64]:
        """Reweighted as in training, but not balanced; 0 for the others."""
        task, weight = self.task, np.zeros(len(chosen))
        spectators = (
            np.column_stack([self.values[v][chosen] for v in task.reweight.variables])
            if task.reweight
            else None
        )
        given = self.measured.columns["object", "weight"][chosen]
        weight[chosen] = class_weights(task, self.classes[chosen], given, spectators)
        return weight

    @cached_property
    def members(self) -> dict[str, Mask]:
        """The unseen objects of each class."""
        return {name: self.unseen & (self.classes == k) for k, name in enumerate(self.task.samples)}

    @cached_property
    def backgrounds(self) -> dict[str, Mask]:
        """Each other class and, if there are several, first all of them together."""
        others = {name: rows for name, rows in self.members.items() if name != self.signal_name}
        name = REST if REST not in self.members else "all backgrounds"
        return ({name: self.unseen & ~self.signal} if len(others) > 1 else {}) | others

    @cached_property
    def contests(self) -> dict[str, Contest]:
        signal = self.members[self.signal_name]
        return {
            name: Contest(self.scores, signal, rows, self.weight, self.group)
            for name, rows in self.backgrounds.items()
        }

    @property
    def thresholds(self) -> dict[str, Mapping[str, float]]:
        """By model, its own working points."""
        cards = {name: scorer.card for name, scorer in self.models.items()}
        return {
            name: card.thresholds for name, card in cards.items() if card and card.signal == self.signal_name
        }
