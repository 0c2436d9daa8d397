"""The objects that a task's model has learnt from, in its own training or in one that it started from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hltml.jobs import Job
from hltml.overlap import find_overlap
from nn_core import InputError, Model
from samples.io.reader import Chunk
from samples.objects.labelled import event_numbers
from samples.objects.reader import Objects
from training.seen import Overlap
from training.sketch import Keys, object_keys
from training.task.card import TaskCard, Training, trainings_of


@dataclass(frozen=True)
class Exposure:
    """For each training that used some of a job's files, those files."""

    overlaps: Sequence[tuple[Training, Overlap]]
    notes: Sequence[str]

    @classmethod
    def find(cls, job: Job, chunks: Sequence[Chunk], model: Model) -> "Exposure":
        overlaps, notes = [], []
        for age, training in enumerate(trainings_of(model)):
            overlap = find_overlap(job, chunks, training.seen, partial(_keys, training, age > 0))
            # With folds, a network that never saw an event scores it, if the event keeps its number.
            if overlap.files and (age or TaskCard.of(model).folds == 1):
                overlaps.append((training, overlap))
                notes += [f"Before start_from: {note}" if age else note for note in overlap.notes]
        return cls(overlaps, notes)

    def trained(self, objects: Objects) -> NDArray[np.bool_]:
        """Which of a chunk's objects any of the trainings used."""
        used = np.zeros(len(objects), np.bool_)
        for training, overlap in self.overlaps:
            used |= overlap.trained(objects.chunk, event_numbers(objects, training.event))
        return used


def _keys(training: Training, is_earlier: bool, chunk: Chunk) -> Keys:
    """Of all a chunk's objects, as ``hltml train`` makes them."""
    objects = Objects(chunk, training.sources.objects)
    try:
        inputs = training.sources.read(objects, training.inputs)
        return object_keys(inputs.values(), event_numbers(objects, training.event))
    except InputError:
        if not is_earlier:
            raise
        return np.empty(0, np.uint64)  # laid out otherwise, so not one of that training's files
