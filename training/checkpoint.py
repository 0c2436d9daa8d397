"""The state of a training between two epochs, and its file: NumPy arrays in a zip, with no pickle."""

import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from nn_core import InputError
from nn_core.atomic import atomic_write
from nn_core.ops.node import Array

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """All that the next epoch depends on. Its random numbers follow from the seed and the epoch's number."""

    optimiser: Array
    """Shape (4, parameters): the weights, their moving average, and Adam's two moments."""
    steps: Array
    best: Array
    """The weights of the epoch with the lowest validation loss."""
    losses: Array
    """Shape (epochs done, 2): training and validation."""

    def write(self, path: Path, fingerprint: str) -> None:
        with atomic_write(path) as temporary, temporary.open("wb") as file:
            np.savez(file, version=FORMAT_VERSION, fingerprint=fingerprint, **vars(self))

    @classmethod
    def read(cls, path: Path, fingerprint: str) -> "Checkpoint | None":
        """None if there is no file, or if it belongs to other data, settings or another architecture."""
        if not path.exists():
            return None
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                if stored["version"] != FORMAT_VERSION or stored["fingerprint"] != fingerprint:
                    return None
                return cls(*(stored[field.name] for field in fields(cls)))
        except (
            OSError,
            ValueError,
            KeyError,
            EOFError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            # It may be some other file of the user's, so it is not replaced unasked.
            raise InputError(
                f"{path} is not a readable checkpoint ({error}); delete it to start anew"
            ) from None
