"""Which objects of which files belong to each class, with their weights and event numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from nn_core.expressions.syntax import Name
from nn_core.settings import Strict
from samples.io.reader import Chunk
from samples.objects.branches import Branches
from samples.objects.layout import Text
from samples.objects.reader import Objects

Files = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]

USUAL_WEIGHT = "genWeight"
_USUAL_EVENT = (
    "event", "eventNumber", "EventInfoAuxDyn.eventNumber", "mcEventNumber", "TauJets.mcEventNumber",
)  # fmt: skip
_ENTRIES_TO_VARY = 1000


class Selected(Strict):
    """Some objects of some files. What is left out here is the task's."""

    files: Files = Field(default=(), description="in place of the task's")
    where: Text | None = Field(default=None, description="a selection, added to the task's")
    weight: Text | None = Field(default=None, description="an expression, in place of the task's")


@dataclass(frozen=True)
class Item:
    """A chunk, and by class number the selections that apply to its file."""

    chunk: Chunk
    classes: Mapping[int, tuple[str, Selected]]


@dataclass(frozen=True)
class Labelled:
    """`rows` are the objects that are in a class and have a finite weight; the other arrays follow them."""

    objects: Objects
    rows: NDArray[np.intp]
    classes: NDArray[np.int16]
    weight: NDArray[np.float64]


def label(item: Item, collection: str | None) -> Labelled:
    """Apply the selections. No object may be in two classes."""
    objects = Objects(item.chunk, collection)
    classes, weight = np.full(len(objects), -1, np.int16), np.ones(len(objects))
    for number, (name, selected) in item.classes.items():
        chosen = passing(objects, selected.where)
        if len(twice := np.flatnonzero(chosen & (classes >= 0))):
            other, _ = item.classes[classes[twice[0]]]
            raise objects.branches.fault(
                f"an object of entry {item.chunk.start + objects.entry[twice[0]]} is in both of the"
                f" classes {other} and {name}. Give them a `where` that tells them apart."
            )
        classes[chosen] = number
        if text := weight_of(selected, item.chunk):
            weight[chosen] = objects.values(text)[chosen]
    rows = np.flatnonzero((classes >= 0) & np.isfinite(weight))
    return Labelled(objects, rows, classes[rows], weight[rows])


def passing(objects: Objects, where: str | None) -> NDArray[np.bool_]:
    """NaN passes no selection."""
    return np.asarray(np.abs(objects.values(where or "1").astype(np.float64)) > 0)


def weight_of(selected: Selected, chunk: Chunk) -> str | None:
    """The expression that weighs a class's objects in this file, if any."""
    return selected.weight or (USUAL_WEIGHT if chunk.has(USUAL_WEIGHT) else None)


def event_branch(chunk: Chunk) -> str | None:
    """The first of the usual names that the file has. Some writers give every event the same number."""
    for name in filter(chunk.has, _USUAL_EVENT):
        start = Branches(chunk.head(_ENTRIES_TO_VARY)).column(Name(name))
        if len(np.unique(start.values)) > 1 or len(start) < 2:
            return name
    return None


def event_numbers(objects: Objects, event: str | None) -> NDArray[np.int64]:
    """Of each object: the expression `event`, or one of the usual branches, or else its entry."""
    text = event or event_branch(objects.chunk)
    # Delphes holds the number in a list of one.
    if text and not event and objects.branches.column(Name(text)).depth and not objects.owns(text):
        text += "[0]"
    return (
        np.nan_to_num(objects.values(text)).astype(np.int64) if text else objects.chunk.start + objects.entry
    )
