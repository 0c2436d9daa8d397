"""From signal and background files to the report."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field

import nn_core
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from hltml.tau.inputs import (
    DEMO_MODEL,
    branch_map_for,
    by_role,
    labelled_chunks,
    load_identifier,
    overlap_with,
    paths,
)
from hltml.tau.trigger import calibration
from hltml.tau.trigger.events import EventReader
from hltml.tau.trigger.report import write
from nn_core.stats.reweighting import match
from nn_core.stats.tally import Tally
from samples.bundled import model_path
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.tau import ntuple
from samples.tau.labelled import Sample
from tauid.energy_scale import EnergyScale
from tauid.layout import CLASSES, EVENT, PILEUP
from tauid.study.results import Study, measure
from tauid.study.settings import StudySettings
from tauid.study.tally import Counter, Counts, Events
from tauid.trigger import ISOLATION_TRACKS, Trigger
from training.settings import TrainingSettings
from training.splits import Split

log = logging.getLogger(__name__)

DEMO_ENERGY_SCALE, ENERGY_SCALE_FILE = "tau_energy_scale.onnx", "energy_scale.onnx"


class TriggerSettings(StudySettings):
    """The settings of ``hltml tau trigger``."""

    calibration: TrainingSettings = Field(
        default=TrainingSettings(epochs=30, batch_size=128, threads=1), description="of the energy scale"
    )


def trigger(
    signal: FileSpecs,
    background: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    energy_scale: FileSpec = "fit",
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Study:
    """Write a report on the efficiencies and rates of trigger chains, and return its figures.

    Of a file that the model was trained on, only the events that training held out are used.

    Parameters
    ----------
    signal, background : each ``path.root``, ``path.root:tree``, a glob or a URL
    model : an ONNX file from `hltml.tau.train.train`, or ``"demo"``
    output : the folder for ``report.html``, ``metrics.json``, the plots and a fitted ``energy_scale.onnx``
    energy_scale : such a file, ``"demo"``, ``"none"``, or ``"fit"`` to train one if the signal has true pT
    config, overrides : a YAML file of `TriggerSettings`, and single ones such as ``"luminosity=2e34"``
    branches : a YAML file of branch names and units
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler
    """
    settings = load_settings(TriggerSettings, config, overrides)
    scale_file = None if energy_scale in ("fit", "none") else model_path(energy_scale, DEMO_ENERGY_SCALE)
    scale = EnergyScale.load(scale_file) if scale_file else None
    decider = Trigger(load_identifier(model), settings.chains, scale)
    inputs = [model_path(model, DEMO_MODEL), scale_file, config, branches]
    with Job(output, Execution(jobs, scheduler), inputs) as job:
        samples = labelled_chunks(
            job, signal, background, branch_map_for(decider.identifier, branches, decider.variables)
        )
        fitted = [ENERGY_SCALE_FILE] if energy_scale == "fit" else []
        report = Report(output, "Tau trigger chains", [*inputs, *paths(samples)], fitted, overwrite)
        notes = _check(samples, decider)
        reader = EventReader(overlap_with(job, samples, decider.identifier))
        notes += reader.overlap.notes
        if energy_scale == "fit":
            scale = _fit(job, samples, reader.overlap.split, settings, notes)
            decider = replace(decider, energy_scale=scale)
            reader = replace(reader, calibrated_on_validation=scale is not None)
        counter = Counter(decider, settings)
        read = partial(reader, variables=[ISOLATION_TRACKS, *(scale.variables if scale else ())])
        spectra = Tally.sum(
            job.map(partial(_count, counter.spectra, read), samples, "reading the pT spectra")
        )
        factors = {p: match(spectra["spectrum", True, p], spectra["spectrum", False, p]) for p in CLASSES}
        read = partial(reader, variables=decider.variables, optional=[PILEUP])
        task = partial(_count, partial(counter.everything, factors), read)
        study = measure(Tally.sum(job.map(task, samples, "running the chains")), decider, settings, notes)
        for note in study.notes:
            log.info(note)
        with report:
            write(report, study, settings, decider.identifier.card)
            name_sources(report, inputs[:2], by_role(samples), settings.model_dump()["chains"])
            if scale and not scale_file:
                nn_core.save(scale.model, report.path(ENERGY_SCALE_FILE))
    return study


def _count(count: Callable[[Events], Counts], read: Callable[[Sample], Events], sample: Sample) -> Counts:
    with naming(sample.chunk.source.path):
        return count(read(sample))


def _check(samples: Sequence[Sample], decider: Trigger) -> list[str]:
    """Refuse missing branches before any training, and return what the reader should know."""
    notes = []
    for chunk in (samples[0].chunk, samples[-1].chunk):
        if not ntuple.is_delphes(chunk):
            if lacking := ntuple.missing(chunk, decider.variables):
                raise chunk.missing([ntuple.field(name) for name in lacking])
            if ntuple.missing(chunk, [EVENT]) and not ntuple.read_chunk(chunk.head(1), ()).nesting:
                notes = [
                    "Without event numbers each candidate counts as an event: single-tau rates are those of "
                    "candidates, and no chain of several taus can fire."
                ]
    return notes


def _fit(
    job: Job, samples: Sequence[Sample], split: Split, settings: TriggerSettings, notes: list[str]
) -> EnergyScale | None:
    if not calibration.has_truth([sample for sample in samples if sample.signal and sample.chunk.start == 0]):
        notes.append("The signal has no true pT, so the candidates' own pT is cut on, and stands in for it.")
        return None
    scale = calibration.calibrate(job, samples, split, settings.calibration)
    share = f"{split.validation:.0%} of the signal events"
    notes.append(
        f"The energy scale was fitted on {share}, which are left out of the figures."
        if scale
        else f"The pT is not calibrated: {share} hold fewer than {calibration.FEWEST_TAUS:,} taus to fit on."
    )
    return scale
