"""Whole events from chunks of candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from nn_core import InputError
from nn_core.stats.jackknife import event_groups
from samples.io.reader import Chunk
from samples.tau import ntuple
from samples.tau.labelled import Sample, Selection, read_labelled
from tauid.layout import TRUE_PRONGS, TRUE_PT, WEIGHT
from tauid.study.tally import Events
from training.seen import Overlap
from training.splits import Part

#: The most candidates of one event in a file with an entry for each candidate.
MOST_CANDIDATES = 200


@dataclass(frozen=True)
class EventReader:
    """Reads the events that a study may use.

    Attributes
    ----------
    overlap : the files that the identifier saw. Only their test events count, with weights scaled up.
    calibrated_on_validation : whether the signal's validation events went into the energy scale
    """

    overlap: Overlap
    calibrated_on_validation: bool = False

    def __call__(self, sample: Sample, variables: Iterable[str], optional: Iterable[str] = ()) -> Events:
        """Read the events that start in the chunk, to their ends."""
        chunk = sample.chunk
        stop = min(chunk.stop + MOST_CANDIDATES, chunk.source.entries)
        by_candidate = not _is_by_event(chunk)
        wide = replace(chunk, start=max(chunk.start - 1, 0), stop=stop) if by_candidate else chunk
        truth = [TRUE_PT, TRUE_PRONGS] if sample.signal else []
        labelled = read_labelled(replace(sample, chunk=wide), Selection(), variables, [*optional, *truth])
        entry = wide.start + labelled.candidates.entry
        marks = labelled.event if by_candidate else entry
        starts = np.diff(marks, prepend=marks[:1] - 1) != 0
        event, first = np.cumsum(starts) - 1, np.flatnonzero(starts)
        if by_candidate and np.bincount(event, minlength=1).max() > MOST_CANDIDATES:
            raise InputError(
                f"{chunk.source.path}: more than {MOST_CANDIDATES} candidates in a row have one event number."
                " Rates need true event numbers: name their branch as TauJets.mcEventNumber in --branches."
            )

        weight = labelled.weight[first].astype(np.float64)
        weight[(entry[first] < chunk.start) | (entry[first] >= chunk.stop) | ~np.isfinite(weight)] = 0
        total = float(weight.sum()) if by_candidate else _weight_of_entries(chunk, float(weight.sum()))
        split = self.overlap.split
        part = split.parts(labelled.event[first])
        if chunk.source in self.overlap.files:
            weight = np.where(part == Part.TEST, weight / (split.test or 1), 0)
        elif sample.signal and self.calibrated_on_validation:
            weight = np.where(part == Part.VALIDATION, 0, weight / (1 - split.validation))
        used = labelled.chosen & (weight != 0)[event]
        return Events(
            sample.signal,
            labelled.candidates,
            event,
            used,
            weight,
            event_groups(labelled.event[first]),
            total,
        )


def _is_by_event(chunk: Chunk) -> bool:
    return ntuple.is_delphes(chunk) or bool(ntuple.read_chunk(chunk.head(1), ()).nesting)


def _weight_of_entries(chunk: Chunk, of_candidates: float) -> float:
    """Events without a candidate have their share of the cross-section too, if the file says what it is."""
    field = ntuple.field(WEIGHT)
    if ntuple.is_delphes(chunk):
        field = replace(field, spellings=("Event.Weight",))
    if not chunk.has(field):
        return len(chunk)
    weights = chunk.read([field])[field.name].values
    return (
        float(weights[np.isfinite(weights)].sum(dtype=np.float64))
        if len(weights) == len(chunk)
        else of_candidates
    )
