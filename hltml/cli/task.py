"""``hltml train``, ``score``, ``evaluate`` and ``scan``."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from hltml.cli.options import (
    Device,
    Files,
    Folder,
    Output,
    Overrides,
    StoredScores,
    TrainingSeed,
    WithBoth,
    WithBranches,
    settings_of,
    shared,
)

TaskFile = Annotated[
    Path, typer.Argument(metavar="TASK.yaml", help="The objects, features, classes and network.")
]


@shared
def train(
    task: TaskFile,
    output: Output,
    overrides: Overrides = None,
    device: Device = None,
    seed: TrainingSeed = None,
    **options: Unpack[WithBranches],
) -> None:
    """Train what a task file describes, and save it as one ONNX file."""
    from hltml.task.train import train

    flags = settings_of({"training.device": device, "training.seed": seed})
    train(task, output, overrides=[*(overrides or ()), *flags], **options)


@shared
def score(
    files: Files,
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="Any model that names its variables.")
    ],
    output: Output,
    **options: Unpack[WithBoth],
) -> None:
    """Write each object's scores to a .root or .parquet file."""
    from hltml.task.score import score

    score(files, model, output, **options)


@shared
def evaluate(
    task: TaskFile,
    output: Folder,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="MODEL...", help="Model files.")
    ] = None,
    scores: StoredScores = None,
    overrides: Overrides = None,
    **options: Unpack[WithBranches],
) -> None:
    """Compare models and stored scores on the same objects."""
    from hltml.task.evaluate import evaluate

    evaluate(task, models or (), output, scores=scores or (), overrides=overrides, **options)
    typer.echo(f"Open {output / 'report.html'}")


@shared
def scan(
    task: TaskFile,
    output: Folder,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="How many models to train.")] = 12,
    overrides: Overrides = None,
    **options: Unpack[WithBranches],
) -> None:
    """Train a task with several settings, and show rejection against latency."""
    from hltml.task.scan import scan

    scan(task, output, trials=trials, overrides=overrides, **options)
    typer.echo(f"Open {output / 'report.html'}")
