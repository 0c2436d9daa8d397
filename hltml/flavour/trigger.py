"""``hltml flav trigger``: efficiencies, turn-on curves and rates of b-jet chains."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flavtag import Tagger
from flavtag.classes import USUAL, sides_of
from flavtag.events import B
from flavtag.trigger import STEPS, Counts, JetStudy, JetStudySettings, TriggerJets, count, measure
from hltml.flavour.evaluate import overlap_with, paths
from hltml.flavour.models import TaggingSettings, load_tagger, model_files
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.chains import rate_axis, rate_plot, turn_on_plot
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from nn_core import InputError
from nn_core.stats.tally import FLAG_EDGES, Tally
from samples.io.branch_map import load_branch_map
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.jets.reader import CHUNK_ENTRIES, FIELDS, TREES, read_bookkeeping, read_for
from samples.jets.true_pt import read_true_pt
from training.flavour.identity import event_numbers
from training.seen import Overlap

log = logging.getLogger(__name__)

_TITLES = dict(zip(STEPS, ("Thresholds only", "With the b tag"), strict=True))


class TriggerSettings(JetStudySettings, TaggingSettings):
    """The settings of ``hltml flav trigger``."""


@dataclass(frozen=True)
class _Count:
    tagger: Tagger
    settings: TriggerSettings
    overlap: Overlap

    def __call__(self, sample: tuple[bool, Chunk]) -> Counts:
        signal, chunk = sample
        events = read_for(chunk, self.settings.input, self.tagger.settings)
        jets = events.jets
        if signal and jets.flavour is None:
            raise InputError(f"{chunk.source.path} has no true flavours, which the signal needs.")
        with naming(chunk.source.path):
            tagged = self.tagger.run(events)
        weight = read_bookkeeping(chunk).weight
        weight = np.where(np.isfinite(weight) & ~self.overlap.trained(chunk, event_numbers(chunk)), weight, 0)
        if chunk.source in self.overlap.files:
            weight = weight / (self.overlap.split.test or 1)
        px, py, pz = jets.momentum[:, :3].T.astype(np.float64)
        with np.errstate(all="ignore"):
            pt, eta = np.hypot(px, py), np.arcsinh(pz / np.hypot(px, py))
        stored = read_true_pt(chunk, jets) if signal else None
        true_pt = np.where(jets.flavour == B, pt if stored is None else stored, np.nan)
        tally = count(
            self.settings, signal, TriggerJets(jets.event.astype(np.intp), pt, eta, true_pt, tagged, weight)
        )
        tally.fill(("no true pT",), [signal and stored is None], FLAG_EDGES)
        return tally


def trigger(
    signal: FileSpecs,
    background: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> JetStudy:
    """Write a report on b-jet trigger chains into the folder `output`, and return its figures.

    Of a file that the model was trained on, only the events that training held out are used.

    Parameters
    ----------
    signal, background : jet files. The signal needs true flavours; every jet of the background can fire.
    model : a model file, a folder of the nine LCFI nets, ``"demo"`` or ``"demo-lcfi"``
    config, overrides : a YAML file of `TriggerSettings`, and single ones such as ``"luminosity=2e34"``
    """
    settings = load_settings(TriggerSettings, config, overrides)
    tagger, inputs = load_tagger(model, settings.chain), [*model_files(model), config, branches]
    _check_cuts(settings, tagger)
    report = Report(output, "b-jet trigger chains", inputs, overwrite=overwrite)
    with Job(output, Execution(jobs, scheduler), inputs) as job:
        branch_map = load_branch_map(branches, FIELDS)
        of_signal, others = (
            job.chunks(own, TREES, branch_map, CHUNK_ENTRIES) for own in (signal, background)
        )
        overlap = overlap_with(job, [*of_signal, *others], tagger, settings.input)
        samples = [*((True, chunk) for chunk in of_signal), *((False, chunk) for chunk in others)]
        tally = Tally.sum(job.map(_Count(tagger, settings, overlap), samples, "running the chains"))
        has_truth = not tally["no true pT",].sumw[1]
        notes = overlap.notes + ["The signal has no true pT, so the jets' own stands in for it."] * (
            not has_truth
        )
        study = measure(tally, settings, notes)
        for note in study.notes:
            log.info(note)
        with report:
            _write(report, study, settings, "True pT" if has_truth else "pT")
            files = {"signal": paths(of_signal), "background": paths(others)}
            name_sources(report, model_files(model), files, settings.model_dump()["chains"])
    return study


def _check_cuts(settings: TriggerSettings, tagger: Tagger) -> None:
    for name, chain in settings.chains.items():
        if isinstance(chain.cut, str) and chain.cut not in tagger.working_points:
            known = ", ".join(tagger.working_points) or "none"
            raise InputError(
                f"chains.{name}.cut must be from 0 to 1, or a working point; the model has {known}."
            )
        if not (isinstance(chain.cut, str) or sides_of("btag", tagger.classes or USUAL)[0]):
            raise InputError(f"the model has no class b, so chains.{name}.cut must name a working point.")


def _write(report: Report, study: JetStudy, settings: TriggerSettings, pt: str) -> None:
    rate, unit = rate_axis(study.rate_unit)
    report.section(
        "Chains",
        f"Efficiencies are for events whose true b jets and other jets are above {settings.plateau:g} times"
        " their thresholds. Errors are statistical.",
    )
    for note in study.notes:
        report.text(note)
    report.table(
        ["Chain", "Cut", "Step", "Efficiency [%]", rate],
        (
            [name, str(settings.chains[name].cut), _TITLES[step], own.efficiency * 100, own.rate * unit]
            for name, steps in study.chains.items()
            for step, own in steps.items()
        ),
    )
    for name, steps in study.chains.items():
        report.section(name)
        turn_ons = {_TITLES[step]: own.turn_on for step, own in steps.items()}
        report.figure(f"{name}_turn_on", turn_on_plot(turn_ons, f"{pt} of the last b jet [GeV]", name))
        rates, last = (
            {_TITLES[s]: own.rates for s, own in steps.items()},
            settings.chains[name].thresholds[-1],
        )
        xlabel = "Threshold of the last b jet [GeV]"
        report.figure(f"{name}_rate", rate_plot(rates, last, xlabel, study.rate_unit, name))
    report.metrics |= vars(study) | {"settings": settings.model_dump(mode="json")}
