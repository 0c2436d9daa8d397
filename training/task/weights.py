"""The weights with which a task's classes are trained and evaluated."""

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.stats.reweighting import matched
from training.task.settings import Task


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
        target = members[
            list(task.classes).index(task.reweight.to) if task.reweight.to else task.signal_number
        ]
        for rows in (rows for rows in members if rows is not target):
            result[rows] = matched(spectators[rows], weight[rows], spectators[target], weight[target])
    for rows in members:
        result[rows] *= weight[rows].sum() / result[rows].sum()
    return result


def balanced(classes: NDArray[np.int16], weight: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same total for each class."""
    totals = np.bincount(classes, weight)
    return np.asarray(weight * (totals.mean() / totals)[classes])
