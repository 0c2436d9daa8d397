"""The weights with which a task's classes are trained and evaluated."""

import logging

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.metrics import Roc
from nn_core.stats.reweighting import matched
from training.task.settings import Task

log = logging.getLogger(__name__)

# Between two cumulative distributions, beyond twice the error.
_WIDEST_GAP = 0.1


def class_weights(
    task: Task,
    classes: NDArray[np.int16],
    weight: NDArray[np.float64],
    spectators: NDArray[np.float32] | None,
) -> NDArray[np.float64]:
    """The files' weights after reweighting, which keeps each total. Refuses a class without any."""
    members = [classes == number for number in range(len(task.samples))]
    for (name, selected), rows in zip(task.samples.items(), members, strict=True):
        if not weight[rows].sum() > 0:
            where = f" where {selected.where}" if selected.where else ""
            found = f"{rows.sum():,} objects{where}" + (
                ", whose weights have no positive sum" if rows.any() else ""
            )
            raise InputError(f"the class {name} has {found}. Check its files, selection and weight.")
    result = np.array(weight, np.float64)
    if task.reweight and spectators is not None:
        target = members[_target(task)]
        for rows in (rows for rows in members if rows is not target):
            result[rows] = matched(spectators[rows], weight[rows], spectators[target], weight[target])
    for rows in members:
        result[rows] *= weight[rows].sum() / result[rows].sum()
    return result


def warn_of_unmatched(
    task: Task, classes: NDArray[np.int16], weight: NDArray[np.float64], spectators: NDArray[np.float32]
) -> None:
    """No weight can move a class to where it has no objects."""
    assert task.reweight
    names, target = list(task.samples), classes == _target(task)
    for text, values in zip(task.reweight.variables, spectators.T, strict=True):
        for number, name in enumerate(names):
            rows = classes == number
            roc = Roc.of(values[target], values[rows], weight[target], weight[rows])
            gap = np.abs(roc.efficiency.value - roc.mistag.value)
            if (gap - 2 * np.hypot(roc.efficiency.error, roc.mistag.error)).max() > _WIDEST_GAP:
                log.warning(
                    f"Reweighting cannot give {name} the distribution of {names[_target(task)]} in {text}: a"
                    f" cut still keeps shares that differ by {gap.max():.0%}, and the model can learn that."
                    " Select a range that both fill."
                )


def _target(task: Task) -> int:
    wanted = task.reweight and task.reweight.to
    return list(task.classes).index(wanted) if wanted else task.signal_number


def balanced(classes: NDArray[np.int16], weight: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same total for each class."""
    totals = np.bincount(classes, weight)
    return np.asarray(weight * (totals.mean() / totals)[classes])
