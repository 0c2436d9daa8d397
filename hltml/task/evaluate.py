"""``hltml evaluate``: models and stored scores, side by side on the same objects."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hltml.jobs import Execution, Job
from hltml.model.files import path_of
from hltml.report import Report
from hltml.report.sources import name_sources
from hltml.rivals import Rivals
from hltml.settings import load_settings
from hltml.task import diagnostics, performance
from hltml.task.exposure import Exposure
from hltml.task.inputs import open_items
from hltml.task.measure import Measured, Measurement
from hltml.task.scorer import Scorer
from hltml.task.study import Study
from nn_core import InputError
from samples.io.sources import FileSpec, FileSpecs
from samples.objects.inputs import branch_map
from samples.objects.labelled import Item, weight_of
from training.task.settings import Task

log = logging.getLogger(__name__)

_SAMPLED = 20_000


def evaluate(
    task: FileSpec,
    models: FileSpecs,
    output: FileSpec,
    *,
    scores: str | Sequence[str] = (),
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a report into the folder `output`, and return its metrics.

    An object that any of the models was trained on is left out for all.

    Parameters
    ----------
    task, overrides : a YAML file of a `Task`, and single settings such as ``"signal=c"``
    models : their files; there may be none
    scores : those that the files hold, higher for signal: each an expression, or ``NAME=EXPRESSION``.
        The first is the reference of all ratios; without one, the first model is.
    branches : a YAML file that renames branches
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler
    """
    settings = load_settings(Task, task, overrides)
    rivals = Rivals.of(models, scores)
    if not len(rivals):
        raise InputError("give --model, --score or both.")
    if rivals.stored and not settings.labels:
        raise InputError("--score needs a task with classes.")
    paths, stored = list(map(path_of, rivals.models.values())), rivals.stored
    scorers = {name: _scorer(model, settings) for name, model in rivals.models.items()}
    inputs = [task, *paths, branches]
    report = Report(output, "Evaluation", inputs, overwrite=overwrite)
    with Job(output, Execution(jobs, scheduler), inputs) as job:
        texts = [text for scorer in scorers.values() for text in scorer.texts]
        names = branch_map(branches, [*settings.texts, *texts, *stored.values()])
        items = open_items(job, task, settings.samples, names)
        others = open_items(job, task, {"compare": settings.compared}, names) if settings.compared else []
        chunks = [item.chunk for item in items]
        exposures = {name: Exposure.find(job, chunks, s.model) for name, s in scorers.items() if s.card}
        values = (
            *settings.spectators,
            *settings.targets.values(),
            *(settings.reweight.variables if settings.reweight else ()),
        )
        measurement = Measurement(settings, scorers, stored, exposures, values, -(-_SAMPLED // len(items)))
        notes = [f"{name}: {note}" for name, exposure in exposures.items() for note in exposure.notes]
        for note in notes:
            log.warning(note)
        study = Study(
            settings,
            scorers,
            Measured.of(job.map(measurement, items, "scoring")),
            rivals.reference,
        )
        with report:
            report.style_for_talks(settings.label, settings.where or "")
            performance.describe(report, study, notes)
            diagnostics.describe(report, study)
            if others:
                plain = replace(
                    measurement, exposures={}, values=settings.spectators, sampled=-(-_SAMPLED // len(others))
                )
                diagnostics.compare_samples(
                    report, study, Measured.of(job.map(plain, others, "reading the other sample"))
                )
            _name_sources(report, paths, stored, [*items, *others])
    return report.metrics


def _scorer(model: FileSpec, task: Task) -> Scorer:
    scorer = Scorer.load(model, fallback=task.foreign_sources)
    if (scorer.sources.objects or "").casefold() != (task.objects or "").casefold():
        ours, theirs = (objects or "whole entries" for objects in (task.objects, scorer.sources.objects))
        raise InputError(f"{model} scores {theirs}, and the task's objects are {ours}.")
    return scorer


def _name_sources(
    report: Report, models: Sequence[Path], stored: Mapping[str, str], items: Sequence[Item]
) -> None:
    files: dict[str, list[str]] = {}
    selection: dict[str, object] = {f"score {name}": text for name, text in stored.items()}
    for item in items:
        for name, selected in item.classes.values():
            files.setdefault(name, []).append(item.chunk.source.path)
            if item.chunk.start == 0 and name not in selection:
                selection |= {
                    name: selected.where or "all",
                    f"weight of {name}": weight_of(selected, item.chunk),
                }
    name_sources(report, models, files, selection)
