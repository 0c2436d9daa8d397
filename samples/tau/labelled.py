"""Signal and background candidates with their weights, as training and evaluation both choose them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from nn_core.settings import Strict
from samples.io.reader import Chunk
from samples.tau.ntuple import read_chunk
from tauid.candidates import Candidates
from tauid.layout import ETA, EVENT, MATCHED, PRONGS, PT, WEIGHT

_FINGERPRINTED_ENTRIES = 64


class Selection(Strict):
    """Which candidates are trained and evaluated on. By default all are, since all will be scored."""

    min_pt: float = Field(default=0, ge=0, le=1e4, description="GeV")
    max_eta: float | None = Field(default=None, gt=0, description="the largest |eta|")
    veto_eta: tuple[float, float] | None = Field(
        default=None, description="a range of |eta|, such as a crack"
    )
    max_tracks: int | None = Field(default=None, ge=0, description="of nTracks")

    @property
    def variables(self) -> list[str]:
        return [ETA] if self.max_eta or self.veto_eta else []

    def __call__(self, candidates: Candidates) -> NDArray[np.bool_]:
        columns = candidates.columns
        chosen = (columns[PT] > 1000 * self.min_pt) & np.isfinite(columns[PT]) & (columns[PRONGS] >= 0)
        if self.max_eta:
            chosen &= np.abs(columns[ETA]) < self.max_eta
        if self.veto_eta:
            chosen &= (np.abs(columns[ETA]) < min(self.veto_eta)) | (
                np.abs(columns[ETA]) > max(self.veto_eta)
            )
        if self.max_tracks is not None:
            chosen &= columns[PRONGS] <= self.max_tracks
        return np.asarray(chosen)


@dataclass(frozen=True)
class Sample:
    """A chunk of a signal file or of a background file."""

    chunk: Chunk
    signal: bool


@dataclass(frozen=True)
class Labelled:
    """The candidates of a `Sample`. The arrays have shape (n,).

    Attributes
    ----------
    chosen : selected, with a finite weight and, in a signal file that says so, matched to a true tau
    weight : the event weight, or 1 where the file has none
    event : the event number, or the entry where the file has none
    """

    candidates: Candidates
    chosen: NDArray[np.bool_]
    weight: NDArray[np.float32]
    event: NDArray[np.int64]


def read_labelled(
    sample: Sample, selection: Selection, variables: Iterable[str] = (), optional: Iterable[str] = ()
) -> Labelled:
    """Read `variables`, those of `optional` that are there, and what it takes to choose and weigh."""
    bookkeeping = [EVENT, WEIGHT, *([MATCHED] if sample.signal else [])]
    candidates = read_chunk(sample.chunk, [*variables, *selection.variables], [*optional, *bookkeeping])
    columns = candidates.columns
    weight = columns.get(WEIGHT, np.ones(len(candidates), np.float32))
    chosen = selection(candidates) & np.isfinite(weight) & (columns.get(MATCHED, 1) > 0)
    return Labelled(candidates, chosen, weight, columns.get(EVENT, sample.chunk.start + candidates.entry))


def fingerprint(chunk: Chunk) -> str:
    """A name for the chunk's file that follows from its contents, and so survives copying and renaming."""
    first = read_chunk(chunk.head(_FINGERPRINTED_ENTRIES), ()).columns[PT]
    return hashlib.sha256(str(chunk.source.entries).encode() + first.tobytes()).hexdigest()[:12]
