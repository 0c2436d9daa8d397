"""``hltml cert evaluate``: verdicts against labels, on runs that the model has not seen."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from datacert.certifier import Certifier
from datacert.performance import Labels
from datacert.spec import Spec
from datacert.verdicts import Verdicts
from hltml.cert import sections, validation
from hltml.cert.outcome import Outcome
from hltml.cert.reading import Inputs
from hltml.cert.review import REVIEW, write_ranges
from hltml.cert.run import DEMO_MODEL, VERDICT_FILES, write_verdicts
from hltml.cert.settings import EvaluateSettings
from hltml.cert.store import RunStore
from hltml.jobs import Execution, Job
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from nn_core.errors import InputError
from samples.bundled import model_path
from samples.dqm.lumi_json import read_lumi_json
from samples.io.sources import FileSpec, FileSpecs, expand
from training.seen import Seen

log = logging.getLogger(__name__)


def evaluate(
    files: FileSpecs,
    model: FileSpec | None,
    output: FileSpec,
    *,
    golden: FileSpec,
    folds: int | None = None,
    bad: FileSpec | None = None,
    dcs: FileSpec | None = None,
    lumi: FileSpec | None = None,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a report with the ROC curves, the losses and the classifier table, and return its metrics.

    Parameters
    ----------
    model : a saved model. The runs that it was trained on count in no figure.
    folds : without a model, train this many, and judge each run by one that did not see it
    bad : the lumi JSON of the bad data; what is in neither JSON is then unlabelled
    """
    if (model is None) == (folds is None):
        raise InputError("give either --model, or --folds to cross-validate by run.")
    settings, specs = load_settings(EvaluateSettings, config, overrides), expand(files)
    labels = Labels(read_lumi_json(golden), None if bad is None else read_lumi_json(bad))
    path = None if model is None else model_path(model, DEMO_MODEL)
    certifier, sources = (
        None if path is None else Certifier.load(path),
        [*specs, path, golden, bad, dcs, lumi],
    )
    report = Report(output, "Data certification against labels", sources, VERDICT_FILES, overwrite)
    with Job(output, Execution(jobs, scheduler), sources) as job:
        outcome = Outcome(job, Inputs.open(job, specs, dcs, lumi, settings.input), settings, Path(output))
        if certifier is None:
            spec, parts = _cross_validate(outcome, labels, folds or 2, settings)
        else:
            spec, parts = certifier.spec, [outcome.certify(certifier)]
        seen = () if certifier is None else Seen.by(certifier.model).runs
        if all(np.isin(part.runs["run"], seen).all() for part in parts):
            raise InputError("the model was trained on all of these runs. Give it others, or use --folds.")
        with report:
            validation.against_labels(report, outcome.verdicts(), parts, labels, seen)
            describe(report, outcome, spec, parts, labels)
            lists = {"golden": golden, "bad": bad, "dcs": dcs, "lumi": lumi}
            roles = {role: [file] for role, file in lists.items()}
            name_sources(report, [path], {"data": specs, **roles}, settings.selection)
    log.info("%s Wrote %s.", validation.headline(report.metrics), output)
    return report.metrics


def describe(report: Report, outcome: Outcome, spec: Spec, parts: list[Verdicts], labels: Labels) -> None:
    """Write the verdicts, and add the sections of ``cert run`` with the labels drawn in."""
    verdicts = outcome.verdicts()
    write_verdicts(report.path, verdicts)
    write_ranges(report.path(REVIEW), verdicts.review())
    sections.summary(report, verdicts)
    sections.lumisections(report, outcome, labels)
    # Each fold has a PCA plane of its own, so in cross-validation one of them is drawn.
    sections.screening(report, spec, parts[0].runs, labels.bad_runs(parts[0]))


def _cross_validate(
    outcome: Outcome, labels: Labels, folds: int, settings: EvaluateSettings
) -> tuple[Spec, list[Verdicts]]:
    from hltml.cert.train import gather, train_with_progress
    from training.cert.folds import stratified

    conditions = outcome.inputs.conditions
    golden = labels.golden if labels.bad is None else labels.golden - labels.bad
    with RunStore(outcome.output) as store:
        material = replace(gather(outcome.job, outcome.inputs, store, golden, settings), bad=labels.bad)
        # The model of all runs gives the classifier table, which is cross-validated within itself.
        spec = train_with_progress(material, settings, "training on all runs").spec
        good_share = {run: float(run in golden.runs) for run in spec.runs} if not spec.names else {}
        for run in material.runs():
            on = conditions.powered(run.number, run.lumi)
            good_share[run.number] = golden.contains(run.number, run.lumi[on]).sum() / max(on.sum(), 1)
        numbers = np.array(list(good_share))
        fold = stratified(
            numbers, np.array(list(good_share.values())) < 0.5, folds, settings.blocks or len(numbers)
        )
        parts = []
        for index in np.unique(fold):
            held = tuple(numbers[fold == index].tolist())
            label = f"training without fold {index + 1} of {fold.max() + 1}"
            parts.append(
                outcome.certify(train_with_progress(replace(material, held_out=held), settings, label), held)
            )
    return spec, parts
