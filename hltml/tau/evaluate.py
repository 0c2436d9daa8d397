"""``hltml tau evaluate``: how well a model does on signal and background that it has not seen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.rivals import Rivals
from hltml.settings import load_settings
from hltml.tau import report as sections
from hltml.tau.inputs import (
    DEMO_MODEL,
    branch_map_for,
    by_role,
    labelled_chunks,
    load_identifier,
    overlap_with,
    paths,
)
from hltml.tau.rivals import contests, describe
from nn_core import InputError
from nn_core.settings import Strict
from nn_core.stats.reweighting import SPECTRUM_EDGES, Direction, Reweighting, balance
from nn_core.stats.tally import Tally
from samples.bundled import model_path
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.tau.labelled import Labelled, Sample, Selection, read_labelled
from tauid.checks import far_out_note
from tauid.identifier import Identifier
from tauid.layout import CLASSES, PT, TITLES, ProngClass
from tauid.validation.performance import ClassPerformance, measure
from tauid.validation.tally import AXES, Key, count
from training.seen import Overlap

log = logging.getLogger(__name__)

_WEIGHTING = {
    "background": "In each class the jets are reweighted to the pT spectrum of the taus.",
    "signal": "In each class the taus are reweighted to the pT spectrum of the jets.",
    "none": "Taus and jets keep their own pT spectra.",
}


class EvaluationSettings(Strict):
    """The settings of ``hltml tau evaluate``."""

    selection: Selection = Field(default=Selection(), description="what is not given is as in training")
    reweight: Direction = Field(default="background", description="the sample that takes the other's pT")
    working_point: Literal["very_loose", "loose", "medium", "tight"] = Field(
        default="medium", description="the one that is plotted; metrics.json has all four"
    )
    label: str = Field(default="", max_length=100, description="on each plot, such as 'ATLAS Simulation'")


@dataclass(frozen=True)
class Evaluation:
    """The histograms, the figures of each class that has both taus and jets, and remarks for the reader."""

    tally: Tally[Key]
    classes: dict[ProngClass, ClassPerformance]
    notes: list[str]
    selection: Selection


@dataclass(frozen=True)
class _Counter:
    """The tasks of the two passes: first the pT spectra, then, given their factors, everything else."""

    identifier: Identifier
    selection: Selection
    overlap: Overlap

    def spectra(self, sample: Sample) -> Tally[tuple[ProngClass, bool]]:
        labelled = self._read(sample)
        tally: Tally[tuple[ProngClass, bool]] = Tally()
        for prongs, rows in labelled.candidates.by_class(labelled.chosen).items():
            pt = labelled.candidates.columns[PT][rows]
            tally.fill((prongs, sample.signal), pt, SPECTRUM_EDGES, labelled.weight[rows])
        return tally

    def performance(
        self, factors: Mapping[tuple[ProngClass, bool], Reweighting], sample: Sample
    ) -> Tally[Key]:
        labelled = self._read(sample, self.identifier.variables, [axis.variable for axis in AXES.values()])
        candidates, weight = labelled.candidates, labelled.weight.astype(np.float64)
        for prongs, rows in candidates.by_class(labelled.chosen).items():
            weight[rows] *= factors[prongs, sample.signal](candidates.columns[PT][rows])
        with naming(sample.chunk.source.path):
            return count(self.identifier, candidates, sample.signal, labelled.chosen, weight, labelled.event)

    def _read(self, sample: Sample, variables: Sequence[str] = (), optional: Sequence[str] = ()) -> Labelled:
        """Of a file that the model was trained on, only the test events are chosen."""
        labelled = read_labelled(sample, self.selection, variables, optional)
        return replace(labelled, chosen=labelled.chosen & ~self.overlap.trained(sample.chunk, labelled.event))


def evaluate(
    signal: FileSpecs,
    background: FileSpecs,
    model: FileSpecs,
    output: FileSpec,
    *,
    scores: str | Sequence[str] = (),
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> dict[ProngClass, ClassPerformance]:
    """Write a report on the network and the BDT, and return the figures of each class.

    Of a file that the model was trained on, only the events that training held out are used.

    Parameters
    ----------
    signal, background : each ``path.root``, ``path.root:tree``, a glob or a URL
    model : an ONNX file from `train`, or ``"demo"``. Further ones are compared with it.
    scores : those that the files hold, to compare with too: each an expression, or ``NAME=EXPRESSION``
    output : the folder for ``report.html``, ``metrics.json`` and the plots
    config, overrides : a YAML file of `EvaluationSettings`, and single ones such as ``"reweight=none"``
    branches : a YAML file of branch names and units
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler
    """
    settings = load_settings(EvaluationSettings, config, overrides)
    rivals = Rivals.of(model, scores)
    identifier, models = (
        load_identifier(rivals.first),
        [model_path(m, DEMO_MODEL) for m in rivals.models.values()],
    )
    inputs = [*models, config, branches]
    variables = [
        *identifier.variables,
        *(v for other in models[1:] for v in load_identifier(other).variables),
    ]
    with Job(output, Execution(jobs, scheduler), inputs) as job:
        samples = labelled_chunks(job, signal, background, branch_map_for(identifier, branches, variables))
        report = Report(output, "Tau identification", [*inputs, *paths(samples)], overwrite=overwrite)
        evaluation = study(job, samples, identifier, settings)
        found = (
            contests(job, samples, rivals, evaluation.selection, settings.reweight) if len(rivals) > 1 else {}
        )
        with report:
            cuts = evaluation.selection.model_dump(exclude_defaults=True)
            report.style_for_talks(
                settings.label, ", ".join(f"{key} = {value}" for key, value in cuts.items())
            )
            if found:
                describe(report, rivals, found)
            write(report, evaluation, identifier, settings)
            name_sources(report, models, by_role(samples), dict(evaluation.selection))
    return evaluation.classes


def study(
    job: Job, samples: Sequence[Sample], identifier: Identifier, settings: EvaluationSettings
) -> Evaluation:
    """Read the samples twice: for their pT spectra, and then to score them."""
    card = identifier.card
    if not card.efficiencies:
        raise InputError("the model has only raw scores, and no working points to evaluate")
    selection = Selection(**card.selection | settings.selection.model_dump(exclude_unset=True))
    overlap = overlap_with(job, samples, identifier)
    counter = _Counter(identifier, selection, overlap)
    spectra = Tally.sum(job.map(counter.spectra, samples, "reading the pT spectra"))
    factors, filled = {}, []
    for prongs in CLASSES:
        taus, jets = (spectra[prongs, signal] for signal in (True, False))
        factors[prongs, True], factors[prongs, False] = balance(taus, jets, settings.reweight)
        filled += [prongs] if taus.total > 0 and jets.total > 0 else []

    if not filled:
        raise InputError(" ".join(["no prong class has both taus and jets to evaluate on.", *overlap.notes]))
    absent = (TITLES[prongs] for prongs in CLASSES if prongs not in filled)
    notes = [
        *overlap.notes,
        *(f"There are no {title} taus, or no such jets, to evaluate on." for title in absent),
    ]
    tally = Tally.sum(job.map(partial(counter.performance, factors), samples, "scoring"))
    notes += far_out_note(tally[Key(p, signal, "far_out")] for p in filled for signal in (True, False))
    for note in notes:
        log.warning(note)
    # A class with no classifier at all is shown as unscored.
    choices = {prongs: identifier.choices(prongs) or card.identifiers[-1:] for prongs in filled}
    classes = {p: measure(tally, p, choices[p], card.efficiencies[p]) for p in filled}
    return Evaluation(tally, classes, notes, selection)


def write(
    report: Report, evaluation: Evaluation, identifier: Identifier, settings: EvaluationSettings
) -> None:
    """Add the evaluation to a report."""
    labels = sections.identifier_names(identifier.card.architecture)
    names = {choice: labels[choice] for choice in identifier.card.identifiers}
    method = f"Event weights are applied, and errors are statistical. {_WEIGHTING[settings.reweight]}"
    report.section("Working points", " ".join([method, *evaluation.notes]))
    sections.summarise(report, evaluation.classes, names)
    # The rarest class comes last.
    for prongs, measured in sorted(evaluation.classes.items(), key=lambda item: item[0] == "0p"):
        own = {choice: names[choice] for choice in measured.points}
        sections.describe(report, evaluation.tally, prongs, measured, own, settings.working_point)
    report.metrics |= {
        "reweight": settings.reweight,
        "notes": evaluation.notes,
        "classes": evaluation.classes,
    }
