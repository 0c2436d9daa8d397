"""What a model's training has seen, so that the model is judged only on what it never saw."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nn_core import Model
from samples.io.reader import Chunk, Source
from training.splits import Part, Split


@dataclass(frozen=True)
class Seen:
    """The fingerprints of the training files and how their events were split; for certification, the runs."""

    files: tuple[str, ...]
    runs: tuple[int, ...]
    split: Split

    @classmethod
    def by(cls, model: Model) -> "Seen":
        """A model from elsewhere has seen nothing."""
        tau, flavour, cert = (model.metadata.get(key, {}) for key in ("tau", "training", "certification"))
        files, split = tau.get("trained_on", flavour.get("files", ())), (tau or flavour).get("split", {})
        return cls(tuple(files), tuple(cert.get("runs", ())), Split(**split))


@dataclass(frozen=True)
class Overlap:
    """Those of a job's files that a model was trained on. Only their test events may judge it."""

    files: tuple[Source, ...]
    split: Split

    def trained(self, chunk: Chunk, event: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of a chunk's event numbers training used."""
        return np.asarray((self.split.parts(event) != Part.TEST) & (chunk.source in self.files))

    @property
    def notes(self) -> list[str]:
        """What the reader of a report must know."""
        note = (
            f"The model was trained on {len(self.files)} of these files. Of those, only the"
            f" {self.split.test:.0%} of events that it held out (split.test) are used."
        )
        return [note] if self.files else []
