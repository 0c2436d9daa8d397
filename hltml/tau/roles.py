"""Mistakes in which files are given as signal and as background. Each would yield a plausible result."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hltml.jobs import Job
from nn_core import InputError
from nn_core.metrics import Histogram, Roc
from samples.tau import ntuple
from samples.tau.labelled import Sample
from tauid.layout import MATCHED, PT, SCALARS, WEIGHT

# Taus are narrower than jets, and better isolated. Both count, since jets of far higher pT are narrow too.
_NARROWNESS, _ISOLATION = f"{SCALARS}.centFrac", f"{SCALARS}.SumPtTrkFrac"
_FRACTION_EDGES = np.linspace(0, 1, 101)
_ENTRIES, _FEWEST_CANDIDATES, _SIGMAS = 200, 30, 4


@dataclass(frozen=True)
class _Glance:
    """A few variables of a file's first candidates."""

    path: str
    columns: dict[str, NDArray[np.float32]]

    @property
    def digest(self) -> bytes:
        held = (self.columns[name] for name in (PT, _NARROWNESS, _ISOLATION) if name in self.columns)
        return hashlib.sha256(b"".join(values.tobytes() for values in held)).digest()


def check_roles(job: Job, samples: Sequence[Sample]) -> None:
    """Refuse a file or its copy on both sides, weights in only some files of a side, and swapped sides."""
    firsts = [sample for sample in samples if sample.chunk.start == 0]
    sides: dict[bool, list[_Glance]] = {True: [], False: []}
    for sample, glance in zip(firsts, job.map(_glance, firsts, "comparing the files"), strict=True):
        sides[sample.signal] += [glance] if len(glance.columns[PT]) else []
    taus, jets = sides[True], sides[False]

    signal = {glance.digest: glance.path for glance in taus}
    for glance in jets:
        if twin := signal.get(glance.digest):
            also = "" if twin == glance.path else f" (its candidates are also those of {glance.path})"
            raise InputError(f"{twin} is given as signal and as background{also}; it can be only one.")
    for side in (taus, jets):
        weighted = {WEIGHT in glance.columns: glance.path for glance in side}
        if len(weighted) > 1:
            raise InputError(
                f"{weighted[True]} has event weights ({WEIGHT}) and {weighted[False]} has none, so the two "
                "cannot be added up. Give that file its weights, or leave it out."
            )
    by_truth = all(MATCHED in glance.columns for glance in taus)
    if not by_truth and _surely_higher(jets, taus, _NARROWNESS) and _surely_higher(taus, jets, _ISOLATION):
        raise InputError(
            f"--signal and --background seem to be swapped: the background ({jets[0].path}) is narrower and "
            f"better isolated than the signal ({taus[0].path}). Swap them. If they are right, give the "
            f"signal a branch {MATCHED} that is 1 for true taus."
        )


def _glance(sample: Sample) -> _Glance:
    wanted = (_NARROWNESS, _ISOLATION, WEIGHT, *([MATCHED] if sample.signal else []))
    candidates = ntuple.read_chunk(sample.chunk.head(_ENTRIES), (), wanted)
    return _Glance(sample.chunk.source.path, dict(candidates.columns))


def _surely_higher(these: Sequence[_Glance], those: Sequence[_Glance], fraction: str) -> bool:
    """Whether a variable between 0 and 1 tends to be higher in `these`, beyond any statistical doubt."""
    first, second = (
        Histogram.of(
            np.concatenate([[], *(each.columns.get(fraction, []) for each in side)]), _FRACTION_EDGES
        )
        for side in (these, those)
    )
    if min(first.total, second.total) < _FEWEST_CANDIDATES:
        return False
    area = Roc(first, second).auc()
    return bool(area.value - _SIGMAS * area.error > 0.5)
