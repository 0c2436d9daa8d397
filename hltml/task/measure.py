"""One pass over a task's files, which leaves each object's class, weight, spectators and scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hltml.rivals import concatenated, groups
from hltml.task.exposure import Exposure
from hltml.task.scorer import Scorer
from nn_core import InputError
from samples.objects.inputs import Inputs
from samples.objects.labelled import Item, event_numbers, label
from training.cache import joined
from training.examples import thinned
from training.task.settings import Task

Columns = dict[tuple[str, str], NDArray[Any]]


@dataclass(frozen=True)
class Measured:
    """The objects of all classes.

    Attributes
    ----------
    columns : arrays of shape (n,) under ("object", "class" | "weight" | "group"), ("value", expression),
        ("trained", model), ("score", classifier) and ("model NAME", one of `Scorer.columns`)
    inputs : by model, what it takes for the objects `sampled`
    """

    columns: Columns
    sampled: NDArray[np.intp]
    inputs: dict[str, Inputs]

    def __len__(self) -> int:
        return len(self.columns["object", "class"])

    def kind(self, kind: str) -> dict[str, NDArray[Any]]:
        return {name: column for (own, name), column in self.columns.items() if own == kind}

    def outputs(self, model: str) -> dict[str, NDArray[Any]]:
        return self.kind(f"model {model}")

    @classmethod
    def of(cls, parts: Iterable["Measured"]) -> "Measured":
        """Those of all chunks together."""
        pieces = list(parts)
        starts = np.cumsum([0, *map(len, pieces)])
        return cls(
            concatenated(piece.columns for piece in pieces),
            np.concatenate([start + piece.sampled for start, piece in zip(starts, pieces, strict=False)]),
            {name: joined([piece.inputs[name] for piece in pieces]) for name in pieces[0].inputs},
        )


@dataclass(frozen=True)
class Measurement:
    """Turns a chunk into a `Measured`, wherever chunks are run. `sampled` of its objects keep inputs."""

    task: Task
    models: Mapping[str, Scorer]
    stored: Mapping[str, str]
    exposures: Mapping[str, Exposure]
    values: tuple[str, ...]
    sampled: int

    def __call__(self, item: Item) -> Measured:
        labelled = label(item, self.task.objects)
        objects, rows = labelled.objects, labelled.rows
        columns: Columns = {
            ("object", "class"): labelled.classes,
            ("object", "weight"): labelled.weight,
            ("object", "group"): groups(event_numbers(objects, self.task.event)[rows]),
        }
        columns |= {("value", text): objects.rows([text])[rows, 0] for text in self.values}
        sampled, inputs = thinned(np.arange(len(rows)), self.sampled), {}
        for name, scorer in self.models.items():
            given = scorer.inputs(objects, rows)
            inputs[name] = {key: column[sampled] for key, column in given.items()}
            results = {k: v for k, v in scorer.columns(given).items() if isinstance(v, np.ndarray)}
            columns |= {(f"model {name}", key): column for key, column in results.items()}
            if self.task.labels:
                columns["score", name] = signal_score(name, results, self.task)
            if name in self.exposures:
                columns["trained", name] = self.exposures[name].trained(objects)[rows]
        columns |= {
            ("score", name): objects.values(text)[rows].astype(np.float64)
            for name, text in self.stored.items()
        }
        return Measured(columns, sampled, inputs)


def signal_score(model: str, columns: Mapping[str, NDArray[Any]], task: Task) -> NDArray[Any]:
    """The signal's probability. CMS's taggers call that of b ``probb``."""
    signal = task.labels[task.signal_number]
    for name in (f"p_{signal}", f"p_prob{signal}", *(columns if len(columns) == 1 else ())):
        if name in columns:
            return columns[name]
    raise InputError(
        f"the model {model} has no probability for the signal class {signal}; it gives {', '.join(columns)}."
    )
