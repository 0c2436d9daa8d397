"""Several tau identifiers and stored scores on the same candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hltml.jobs import Job
from hltml.report import Report
from hltml.report.contest import draw_rocs, summarise
from hltml.rivals import Rivals, concatenated, groups
from hltml.tau.inputs import load_identifier, overlap_with
from nn_core.stats.contest import Contest
from nn_core.stats.reweighting import Direction, balance, spectrum
from samples.io.sources import naming
from samples.tau.labelled import Sample, Selection, read_labelled
from tauid.identifier import Identifier
from tauid.layout import CLASSES, PT, TITLES, ProngClass
from tauid.working_points import NAMES
from training.seen import Overlap


@dataclass(frozen=True)
class _Scoring:
    rivals: Rivals
    identifiers: Mapping[str, Identifier]
    overlaps: Sequence[Overlap]
    selection: Selection

    def __call__(self, sample: Sample) -> dict[object, NDArray[Any]]:
        """A column for each rival by its name, and the others under the name in a tuple."""
        wanted = dict.fromkeys(
            name for identifier in self.identifiers.values() for name in identifier.variables
        )
        labelled = read_labelled(sample, self.selection, wanted)
        candidates = labelled.candidates
        columns: dict[object, NDArray[Any]] = {
            ("signal",): np.full(len(candidates), sample.signal),
            ("prongs",): candidates.prong_class,
            ("pt",): candidates.columns[PT],
            ("weight",): labelled.weight,
            ("group",): groups(labelled.event),
        }
        for name, identifier in self.identifiers.items():
            with naming(sample.chunk.source.path):
                columns[name] = identifier.scores(candidates)[
                    "flat_score" if identifier.card.efficiencies else "score"
                ]
        columns.update(self.rivals.read_stored(sample.chunk, len(candidates)).items())
        trained = np.any([overlap.trained(sample.chunk, labelled.event) for overlap in self.overlaps], axis=0)
        return {key: column[labelled.chosen & ~trained] for key, column in columns.items()}


def contests(
    job: Job, samples: Sequence[Sample], rivals: Rivals, selection: Selection, reweight: Direction
) -> dict[ProngClass, Contest]:
    """For each class that has both taus and jets on which none of the models was trained."""
    identifiers = {name: load_identifier(model) for name, model in rivals.models.items()}
    overlaps = [overlap_with(job, samples, identifier) for identifier in identifiers.values()]
    table = concatenated(job.map(_Scoring(rivals, identifiers, overlaps, selection), samples, "comparing"))
    signal, pt, weight = table["signal",], table["pt",], table["weight",].astype(np.float64)
    scores, found = {name: table[name] for name in (*rivals.models, *rivals.stored)}, {}
    for number, prongs in enumerate(CLASSES):
        taus, jets = ((table["prongs",] == number) & side for side in (signal, ~signal))
        if weight[taus].sum() > 0 and weight[jets].sum() > 0:
            spectra = spectrum(pt[taus], weight[taus]), spectrum(pt[jets], weight[jets])
            for rows, factors in zip((taus, jets), balance(*spectra, reweight), strict=True):
                weight[rows] *= factors(pt[rows])
            found[prongs] = Contest(scores, taus, jets, weight, table["group",])
    return found


def describe(report: Report, rivals: Rivals, found: Mapping[ProngClass, Contest]) -> None:
    """At the efficiencies of the first model's working points."""
    targets = {name: load_identifier(model).card.efficiencies for name, model in rivals.models.items()}
    figures = report.metrics["comparison"] = {}
    for prongs, contest in found.items():
        report.section(
            f"Comparison: {TITLES[prongs]}", "On the candidates that none of the models was trained on."
        )
        figures[prongs] = summarise(report, contest, rivals.reference, next(iter(targets.values()))[prongs])
        # The flat score passes a working point above one minus its efficiency.
        marks = {
            name: {point: 1 - target for point, target in zip(NAMES[2:], own[prongs][2:], strict=True)}
            for name, own in targets.items()
            if own
        }
        draw_rocs(report, contest, rivals.reference, (f"{TITLES[prongs]} tau", "jet"), marks)
