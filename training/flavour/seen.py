"""Recognising the files that a model was trained on, so that it is judged only on events it never saw."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nn_core import Model
from samples.io.reader import Chunk
from samples.jets.reader import InputSettings, peek, read_bookkeeping
from training.splits import Part, Split

_FINGERPRINTED_EVENTS = 10


def fingerprint(settings: InputSettings, chunk: Chunk) -> str:
    """A name for the chunk's file that follows from its tracks, so that it survives copying and renaming."""
    helix = peek(chunk, settings, _FINGERPRINTED_EVENTS).tracks.helix
    return hashlib.sha256(helix.astype(np.float32).tobytes()).hexdigest()[:12]


def parts(split: Split, chunk: Chunk) -> NDArray[np.int8]:
    """The `Part` of each event, by its number or, in a file without numbers, by its entry."""
    number, first = (read_bookkeeping(part).number for part in (chunk, chunk.head(_FINGERPRINTED_EVENTS)))
    # Some writers give every event the same number.
    if number is None or first is None or len(set(first)) < 2:
        number = np.arange(chunk.start, chunk.stop)
    return split.parts(number)


@dataclass(frozen=True)
class Seen:
    """The fingerprints of a model's training files, and how their events were split."""

    files: tuple[str, ...]
    split: Split

    @classmethod
    def by(cls, model: Model) -> "Seen":
        """Nets from elsewhere have seen no file."""
        training = model.metadata.get("training", {})
        return cls(tuple(training.get("files", ())), Split(**training.get("split", {})))

    def includes(self, settings: InputSettings, chunk: Chunk) -> bool:
        return bool(self.files) and fingerprint(settings, chunk) in self.files

    def held_out(self, chunk: Chunk) -> NDArray[np.bool_]:
        """The events of a training file that training never looked at."""
        return np.asarray(parts(self.split, chunk) == Part.TEST)
