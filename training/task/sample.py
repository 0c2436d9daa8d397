"""From a task's files to its labelled raw variables, on disk."""

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_core import InputError, Ragged, ops
from nn_core.agreement import rows_of
from nn_core.expressions import parse
from nn_core.expressions.digits import LARGEST_EXACT
from nn_core.expressions.syntax import Name
from nn_core.stats.values import SENTINELS, Domain
from samples.io.reader import Chunk
from samples.objects.inputs import Inputs
from samples.objects.labelled import Item, event_branch, event_numbers, label
from samples.objects.reader import Objects, Steps
from training.cache import Cache, Table
from training.seen import Seen
from training.sketch import Keys, lowest, object_keys
from training.splits import Part, Split
from training.task.choices import Choices
from training.task.settings import Task
from training.task.variables import needing_all_digits, variables_of
from training.task.weights import balanced, class_weights, warn_of_unmatched


@dataclass(frozen=True)
class Piece:
    """What one chunk adds: its objects' inputs, all else about them, a `_survey` of each input, and keys."""

    inputs: Table
    books: Table
    surveys: dict[str, NDArray[np.float64]]
    keys: Keys


@dataclass(frozen=True)
class Preparation:
    """Turns a chunk into a `Piece`, wherever chunks are run.

    Attributes
    ----------
    inputs : with the raw variables that the features need
    fold : the expression, and the name of the variable, that gives an object's fold
    large : the `large_integers` of all the files
    """

    task: Task
    inputs: dict[str, ops.Input]
    fold: str | None
    large: Set[Name]

    @classmethod
    def of(cls, task: Task, chunk: Chunk, large: Set[Name]) -> "Preparation":
        """Any one file shows which branches belong to the objects, and which to each sequence."""
        fold = None
        if task.folds:
            if not (by := task.folds.by or task.event or event_branch(chunk)):
                raise InputError(
                    f"{chunk.source.path}: folds need event numbers. Name their branch under `event`."
                )
            fold = f"{by if isinstance(parse(by), Name) else f'({by})'} % {task.folds.count}"
        variables = variables_of(task, Objects(chunk.head(1), task.objects), large)
        variables[task.input_name] += [fold] if fold else []
        inputs = {
            name: ops.Input(
                name, tuple(map(ops.Variable, dict.fromkeys(own))), sequence=name in task.sequences
            )
            for name, own in variables.items()
            if own
        }
        return cls(task, inputs, fold, large)

    @property
    def split(self) -> Split:
        """With folds, every event is a test event of one network."""
        return self.task.split.model_copy(update={"test": 0.0}) if self.fold else self.task.split

    def __call__(self, item: Item) -> Piece:
        task, labelled = self.task, label(item, self.task.objects)
        objects = labelled.objects
        event = event_numbers(objects, task.event)[labelled.rows]
        part = self.split.parts(event)
        used = part != Part.TEST
        rows = labelled.rows[used]
        inputs = {
            name: column[rows] for name, column in task.sources.read(objects, self.inputs.values()).items()
        }
        keys, labels = lowest(object_keys(inputs.values(), event[used])), dict(inputs)
        for name, sequence in task.sequences.items():
            if sequence.classes and isinstance(steps := inputs[name], Ragged):
                texts = [
                    *self.inputs[name].variables[:1],
                    *(f"({text}) != 0" for text in sequence.classes.values()),
                ]
                truth = Steps(objects, name, task.sources.sequences[name]).table(texts)[rows].values[:, 1:]
                labels[name] = Ragged(np.hstack([steps.values, truth]), steps.offsets)
        books: Table = {"class": labelled.classes[used], "weight": labelled.weight[used], "part": part[used]}
        groups = {
            "targets": task.targets.values(),
            "spectators": task.reweight.variables if task.reweight else (),
        }
        books |= {name: objects.rows(list(texts))[rows] for name, texts in groups.items() if texts}
        chosen = Choices.of(task, self.inputs).applied(inputs, labels)
        surveys = {name: _survey(column)[: self.inputs[name].width] for name, column in chosen.items()}
        return Piece(chosen, books, surveys, keys)


def _survey(column: NDArray[np.float32] | Ragged) -> NDArray[np.float64]:
    """A row for each variable: minus its lowest and its highest value, any NaN, and each sentinel.

    Those of several chunks combine by their maximum.
    """
    rows = []
    for values in np.ascontiguousarray(rows_of(column).T):
        (low, high), found = Domain().range_of(values), Domain().sentinels_in(values)
        rows.append([-low, high, not np.isfinite(values).all(), *(value in found for value in SENTINELS)])
    return np.array(rows, np.float64)


@dataclass(frozen=True)
class TaskSample:
    """The training and validation objects. Arrays have a row for each.

    Attributes
    ----------
    inputs : the model's, with the ranges that were seen
    domains : by input and variable, the values that may be scored
    values : for `inputs`, memory-mapped. A sequence with classes has a further column, 1 or 0, for each.
    weight : balanced and reweighted
    mixed_weight : not balanced, so that the backgrounds together are mixed as the files have them
    """

    task: Task
    inputs: dict[str, ops.Input]
    domains: dict[str, dict[str, Domain]]
    values: Inputs
    classes: NDArray[np.int16]
    weight: NDArray[np.float64]
    mixed_weight: NDArray[np.float64]
    part: NDArray[np.int8]
    targets: NDArray[np.float32]
    fold: str | None
    seen: Seen

    def take(self, rows: NDArray[np.intp]) -> Inputs:
        """What the model takes for some objects, in memory."""
        taken = {name: column[rows] for name, column in self.values.items()}
        return {
            name: Ragged(column.values[:, : self.inputs[name].width], column.offsets)
            if isinstance(column, Ragged)
            else column
            for name, column in taken.items()
        }


@contextmanager
def cached(preparation: Preparation, pieces: Iterable[Piece], folder: Path) -> Iterator[TaskSample]:
    """Store the pieces in `folder` for as long as the block lasts."""
    task, keys, surveys = preparation.task, [], []
    with Cache(folder) as input_cache, Cache(folder) as book_cache:
        for piece in pieces:
            input_cache.append(piece.inputs)
            book_cache.append(piece.books)
            keys.append(piece.keys)
            surveys.append(piece.surveys)
        values = input_cache.mapped()
        books: dict[str, Any] = book_cache.mapped()
        inputs, domains = {}, {}
        # Bits that the graph takes of a larger value would be those of a rounded one.
        in_graph = map(str, needing_all_digits(task) - preparation.large)
        exact = dict.fromkeys(in_graph, Domain(-LARGEST_EXACT, LARGEST_EXACT))
        for name, node in preparation.inputs.items():
            survey = np.max([each[name] for each in surveys], axis=0).tolist()
            inputs[name] = _described(node, survey, task, values[name])
            # Where training met NaN, the features may be written to cope with it.
            domains[name] = {
                variable: replace(exact.get(variable, Domain()), expected=tuple(compress(SENTINELS, found)))
                for variable, (_, _, has_nan, *found) in zip(node.variables, survey, strict=True)
                if not has_nan
            }
        classes, targets = (
            books["class"],
            books.get("targets", np.empty((len(books["class"]), 0), np.float32)),
        )
        mixed = class_weights(task, classes, books["weight"], books.get("spectators"))
        if "spectators" in books:
            warn_of_unmatched(task, classes, mixed, books["spectators"])
        weight = balanced(classes, mixed) if task.balance else mixed
        seen = Seen.record(keys, preparation.split)
        yield TaskSample(
            task,
            inputs,
            domains,
            values,
            classes,
            weight,
            mixed,
            books["part"],
            targets,
            preparation.fold,
            seen,
        )


def _described(
    node: ops.Input, survey: list[list[float]], task: Task, values: NDArray[Any] | Ragged
) -> ops.Input:
    columns = tuple(
        replace(column, low=-least, high=most) if -least <= most else column
        for column, (least, most, *_) in zip(node.columns, survey, strict=True)
    )
    if not isinstance(values, Ragged):
        return replace(node, columns=columns)
    sequence = task.sequences[node.name]
    if not len(values.values):
        raise InputError(f"no object has any {node.name}. Check the sequence's index, link and where.")
    if node.name in task.choosing:
        return replace(node, columns=columns, limit=sequence.limit or 0)
    # An input sorts only a sequence that it limits.
    limit = sequence.limit or (2 * int(values.counts.max()) if sequence.sort_by else 0)
    return replace(
        node, columns=columns, limit=limit, sort_by=sequence.sort_by and str(parse(sequence.sort_by))
    )
