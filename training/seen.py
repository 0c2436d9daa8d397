"""What a model's training has seen, so that the model is judged only on what it never saw."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from nn_core import Model
from nn_core.metadata import Metadata
from training.sketch import Keys, Sketch
from training.splits import Part, Split

if TYPE_CHECKING:  # Converting a model should not cost the import of uproot.
    from samples.io.reader import Chunk, Source


class Seen(Metadata):
    """The objects that training used, and how it split the events.

    Attributes
    ----------
    objects : a `Sketch`, encoded
    files : the fingerprints of the training files, in models that have no sketch
    runs : of a certification model; their numbers identify lumisections in any copy
    """

    KEY, KIND, MADE_BY = "seen", "a record of training", "hltml train"

    split: Split
    objects: str = ""
    files: tuple[str, ...] = ()
    runs: tuple[int, ...] = ()

    @field_validator("objects")
    @classmethod
    def _decodes(cls, objects: str) -> str:
        return Sketch.decode(objects).encode()

    @classmethod
    def record(cls, keys: Iterable[Keys], split: Split) -> "Seen":
        """From the keys, chunk by chunk, of the objects that were trained or validated on."""
        return cls(split=split, objects=Sketch.of(keys).encode())

    @classmethod
    def by(cls, model: Model) -> "Seen":
        """Without this section, each system's own has the facts. A model from elsewhere has seen nothing."""
        if cls.describes(model):
            return cls.of(model)
        tau, flavour, cert = (model.metadata.get(key, {}) for key in ("tau", "training", "certification"))
        files, split = tau.get("trained_on", flavour.get("files", ())), (tau or flavour).get("split", {})
        return cls(split=split, files=files, runs=cert.get("runs", ()))


@dataclass(frozen=True)
class Overlap:
    """Those of a job's files that a model was trained on. Only their test events may judge it."""

    files: tuple["Source", ...]
    split: Split

    def trained(self, chunk: "Chunk", event: NDArray[np.int64]) -> NDArray[np.bool_]:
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
