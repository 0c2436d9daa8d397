"""The variables that a task's model takes, and the input to which each belongs."""

import logging
from collections.abc import Callable, Iterator, Mapping, Set
from difflib import SequenceMatcher
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError
from nn_core.expressions import parse
from nn_core.expressions.digits import LARGEST_EXACT, needing_digits, with_digits
from nn_core.expressions.syntax import Call, Name, names
from nn_core.stats.values import Domain
from samples.objects.branches import Branches
from samples.objects.labelled import Item
from samples.objects.reader import Objects, Steps
from training.task.settings import Task

log = logging.getLogger(__name__)

# With fewer objects, two classes may lie apart by chance.
_FEWEST_TO_TELL = 50


def needing_all_digits(task: Task) -> set[Name]:
    """The variables of which an expression of the graph takes bits or a remainder."""
    groups = (*task.feature_texts.values(), *task.pair_texts.values(), *task.choosing.values())
    return {name for texts in groups for text in texts for name in needing_digits(parse(text))}


def large_integers(candidates: Set[Name], item: Item) -> set[Name]:
    """Those that in this chunk have more digits than a model's input holds."""
    branches = Branches(item.chunk)
    sizes = {name: np.abs(branches.column(name).values.astype(np.float64)) for name in candidates}
    return {name for name, size in sizes.items() if Domain().range_of(size)[1] > LARGEST_EXACT}


def variables_of(task: Task, objects: Objects, large: Set[Name]) -> dict[str, list[str]]:
    """By input, the names that it holds. Of a `large` integer, a bit test or a remainder is a variable."""
    if not task.feature_texts:
        raise InputError("the task has no features to learn from.")

    def read_by(*texts: str | None, within: Callable[[Call], bool] = lambda call: True) -> Iterator[Name]:
        for text in filter(None, texts):
            tree = with_digits(parse(text), lambda part: part.whole in large)
            if inexact := next((name for name in needing_digits(tree) if name in large), None):
                raise InputError(
                    f"in {text!r}: {inexact} has values beyond 2^24, whose last digits a model's input would"
                    f" lose. Take its bits or remainder first, as in {inexact} & 8."
                )
            yield from names(tree, within)

    variables: dict[str, list[str]] = {name: [] for name in (task.input_name, *task.sequences)}
    steps = {name: Steps(objects, name, sequence) for name, sequence in task.sequences.items()}
    for name, sequence in task.sequences.items():
        for found in read_by(*sequence.features, *sequence.pairs, sequence.sort_by):
            variables[name if steps[name].holds(found) else task.input_name].append(str(found))
        if (sequence.features or sequence.sort_by) and not variables[name]:
            steps[name].table(sequence.features)  # says what is wrong
            raise InputError(f"the sequence {name} uses no variable of its constituents.")
        if sequence.sort_by and not any(map(steps[name].holds, read_by(sequence.sort_by))):
            raise InputError(
                f"the sequence {name} cannot be sorted by {sequence.sort_by}, which is not its own."
            )
    of_steps = {variable for name in task.sequences for variable in variables[name]}
    direct = map(str, read_by(*task.features, within=lambda call: not call.reduces))
    variables[task.input_name][:0] = [variable for variable in direct if variable not in of_steps]
    # What is left stands inside a sum or the like. It goes to the sequence with the most similar names.
    for found in read_by(*task.features):
        if not any(str(found) in own for own in variables.values()):
            holders = [name for name in steps if steps[name].holds(found)]
            holders.sort(
                key=lambda name: -_likeness(str(found), [*variables[name], task.sequences[name].index or ""])
            )
            variables[holders[0] if holders else task.input_name].append(str(found))
    for name, texts in task.choosing.items():
        for found in read_by(*texts) if variables[name] else ():
            variables[name if steps[name].holds(found) else task.input_name].append(str(found))
    return variables


def _likeness(name: str, others: list[str]) -> float:
    return max(SequenceMatcher(None, name, other).ratio() for other in others)


def warn_of_truth(variable: str, by_class: Mapping[str, NDArray[np.float32]]) -> None:
    """Name a variable that alone tells two classes apart without fail, as their label does."""
    filled = {name: values for name, values in by_class.items() if len(values) >= _FEWEST_TO_TELL}
    for (name, own), (other, theirs) in permutations(filled.items(), 2):
        if ((theirs < own.min()) | (theirs > own.max())).all():
            log.warning(
                f"{variable} alone tells {name} from {other} without fail. If it is truth, or their files"
                " were selected by it, take it out of the features: the model would fail on data."
            )
            return
