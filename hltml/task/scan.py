"""``hltml scan``: train a task with several settings, and show rejection against latency."""

import logging
import timeit
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import optuna

from hltml.jobs import Execution, Job
from hltml.jobs.epochs import epoch_meter
from hltml.report import Report, plots
from hltml.report.sources import name_sources
from hltml.settings import load_settings
from hltml.task.train import read_sample, start_of, task_to_train
from nn_core import InputError, Model, Ragged
from nn_core.metrics import Estimate
from samples.io.sources import FileSpec
from training.task.recipe import Recipe
from training.task.sample import TaskSample
from training.task.settings import Span, Task
from training.trainer import Trainer

log = logging.getLogger(__name__)

_TIMED_OBJECTS = 200


@dataclass(frozen=True)
class Trial:
    """`settings` are as ``--set`` takes them. `model` is the file's name, unless another trial beats it."""

    settings: list[str]
    rejection: Estimate
    microseconds: float
    model: str | None


def scan(
    task: FileSpec,
    output: FileSpec,
    *,
    trials: int = 12,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> list[Trial]:
    """Let Optuna choose among the settings under the task's key ``scan``. The files are read once.

    The folder `output` gets a report, and the models that no other beats in both rejection and latency.
    Rejection is measured on the validation events, so that the test events are left for `evaluate`.
    """
    settings = load_settings(Task, task, overrides)
    if not settings.labels:
        raise InputError("a scan compares rejections, so it needs a task with classes.")
    for key, values in settings.scan.items():  # A bad value is found now, and not after some trials.
        for value in (values.low, values.high) if isinstance(values, Span) else values:
            load_settings(Task, task, [*(overrides or ()), f"{key}={value}"])
    report, found = Report(output, "Scan of settings", [task, branches], overwrite=overwrite), []
    efficiency, start = settings.efficiencies[len(settings.efficiencies) // 2], start_of(task, settings)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=trials // 2 + 1, seed=settings.training.seed % 2**32
    )
    study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
    with (
        Job(None, Execution(jobs, scheduler)) as job,
        read_sample(job, task, settings, branches, Path(output).resolve()) as (sample, files),
        report,
    ):
        for number in range(trials):
            trial = study.ask()
            chosen = [f"{key}={_suggested(trial, key, values)}" for key, values in settings.scan.items()]
            own, name = task_to_train(task, [*(overrides or ()), *chosen]), f"trial_{number}.onnx"
            log.info("Trial %d: %s", number, " ".join(chosen))
            trainer = Trainer(own.training, report.path(name), epoch_meter)
            recipe = Recipe(replace(sample, task=own), trainer, start)
            latency = _microseconds(trainer.save(recipe.train(), recipe.check), sample)
            mistag = recipe.roc.mistag_at(efficiency)
            study.tell(trial, [float(mistag.value), latency])
            found.append(Trial(chosen, mistag.inverse(), latency, name))
        for number in set(range(trials)) - {best.number for best in study.best_trials}:
            report.path(f"trial_{number}.onnx").unlink()
            found[number] = replace(found[number], model=None)
        report.style_for_talks(settings.label, settings.where or "")
        _describe(report, found, efficiency)
        name_sources(
            report, [], {"training": files}, {name: each.where for name, each in settings.samples.items()}
        )
    return found


def _suggested(trial: optuna.Trial, key: str, values: Span | Sequence[object]) -> str:
    if not isinstance(values, Span):
        return str(trial.suggest_categorical(key, list(map(str, values))))
    if isinstance(values.low, int) and isinstance(values.high, int):
        return str(trial.suggest_int(key, values.low, values.high, log=values.log))
    return f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}"


def _microseconds(model: Model, sample: TaskSample) -> float:
    """Of `Model.one`, on average."""
    taken = (sample.take(np.array([row])) for row in range(min(len(sample.classes), _TIMED_OBJECTS)))
    singles = [
        {name: x.values if isinstance(x, Ragged) else x[0] for name, x in one.items()} for one in taken
    ]
    return 1e6 * min(timeit.repeat(lambda: list(map(model.one, singles)), number=1)) / len(singles)


def _describe(report: Report, trials: Sequence[Trial], efficiency: float) -> None:
    label = f"Rejection at {100 * efficiency:g}% efficiency"
    report.section("Trials", "On the validation events, which flatter the best trial: evaluate its model.")
    rows = [(k, " ".join(t.settings), t.rejection, t.microseconds, t.model) for k, t in enumerate(trials)]
    report.table(("trial", "settings", label, "µs an object", "model"), rows)
    report.metrics |= {"efficiency": efficiency, "trials": trials}
    figure = plots.Plot(plots.Axis("Latency [µs]"), plots.Axis(label))
    for number, trial in enumerate(trials):
        if np.isfinite(value := float(trial.rejection.value)):
            colour, (low, high) = plots.COLOURS[0] if trial.model else "0.6", trial.rejection.bounds
            figure.marks.append(
                plots.Points(
                    [trial.microseconds], [value], colour, y_bars=([low], [high]), notes=[str(number)]
                )
            )
    report.figure("rejection against latency", figure, "No other trial beats a blue one in both.")
