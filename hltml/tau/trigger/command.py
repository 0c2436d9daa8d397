"""From signal and background files to the report."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import nn_core
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.settings import load_settings
from hltml.tau.inputs import DEMO_MODEL, labelled_chunks, load_identifier, paths, trained_on
from hltml.tau.tally import added
from hltml.tau.trigger import calibration, results
from hltml.tau.trigger.events import EventReader
from hltml.tau.trigger.report import write
from hltml.tau.trigger.results import Study
from hltml.tau.trigger.settings import TriggerSettings
from hltml.tau.trigger.tally import Counter, Tally
from nn_core import InputError
from samples.bundled import model_path
from samples.io.sources import FileSpec, FileSpecs
from samples.tau import ntuple
from samples.tau.labelled import Sample
from tauid.energy_scale import EnergyScale
from tauid.layout import CLASSES, EVENT
from tauid.trigger import Trigger
from training.reweighting import match
from training.splits import Split

log = logging.getLogger(__name__)

DEMO_ENERGY_SCALE, ENERGY_SCALE_FILE = "tau_energy_scale.onnx", "energy_scale.onnx"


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
        samples = labelled_chunks(job, signal, background, ntuple.branch_map(branches, decider.variables))
        report = Report(output, "Tau trigger chains", [*inputs, *paths(samples)])
        notes = _check(samples, decider)
        seen, held_out = trained_on(job, samples, decider.identifier.card)
        notes += held_out
        reader = EventReader(Split(**decider.identifier.card.split), seen)
        if energy_scale == "fit":
            scale = _fit(job, samples, reader.split, settings, notes)
            decider = replace(decider, energy_scale=scale)
            reader = replace(reader, calibrated_on_validation=scale is not None)
        counter = Counter(decider, settings, reader)
        spectra = added(job.map(counter.spectra, samples, "reading the pT spectra"))
        factors = {p: match(spectra["spectrum", True, p], spectra["spectrum", False, p]) for p in CLASSES}
        tally = added(job.map(replace(counter, factors=factors).everything, samples, "running the chains"))
        study = _measure(tally, counter, notes)
        for note in study.notes:
            log.info(note)
        with report:
            write(report, study, settings, decider.identifier.card.architecture)
            if scale and not scale_file:
                nn_core.save(scale.model, report.path(ENERGY_SCALE_FILE))
    return study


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


def _measure(tally: Tally, counter: Counter, notes: list[str]) -> Study:
    settings, card = counter.settings, counter.trigger.identifier.card
    for signal, what in ((True, "true tau"), (False, "background candidate")):
        unscored = tally["unscored", signal]
        if not unscored.total:
            raise InputError(" ".join([f"there is no {what} to study.", *notes]))
        if unscored.sumw[1]:
            notes.append(
                f"{unscored.sumw[1]:,.0f} of {unscored.total:,.0f} {what}s could not be scored, and fail."
            )
    total = settings.generated_weight or tally["weight", False].total
    if not total > 0:
        raise InputError(f"the background's weights add up to {total:g}, so it has no rate.")
    if settings.hertz and not settings.generated_weight:
        notes.append(
            f"The cross-section is taken to be that of the events in the background files, whose weights add "
            f"up to {total:.4g}. If it also covers events that were dropped, set generated_weight."
        )
    per_weight, identifiers = (settings.hertz or 1.0) / total, card.identifiers
    stages = ("raw", "calibrated") if counter.trigger.energy_scale else ("raw",)
    return Study(
        "Hz" if settings.hertz else "relative",
        {
            name: results.measure_chain(tally, name, chain, settings.variants(chain, identifiers), per_weight)
            for name, chain in settings.chains.items()
        },
        {p: results.same_rejection(tally, p, card.efficiencies[p]) for p in CLASSES if len(identifiers) > 1},
        results.recovery(tally),
        {stage: found for stage in stages if (found := results.response(tally, stage))},
        notes,
    )
