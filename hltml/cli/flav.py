"""``hltml flav``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hltml.cli.options import (
    Branches,
    Config,
    Device,
    Files,
    Folder,
    Jobs,
    Output,
    Overrides,
    Scheduler,
    TrainingSeed,
    training_overrides,
)

app = typer.Typer()

TaggerName = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="A model file, a folder of the nine LCFI nets, or a bundled model: 'demo' or 'demo-lcfi'.",
    ),
]


class Kind(StrEnum):
    tracks = "tracks"
    lcfi = "lcfi"


@app.command()
def train(
    files: Files,
    output: Output,
    tagger: Annotated[
        Kind, typer.Option(help="One network over all tracks, or LCFIVertex's nine nets.")
    ] = Kind.tracks,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    device: Device = None,
    seed: TrainingSeed = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Train a tagger and save it as one ONNX file. Run it again to resume."""
    from hltml.flavour.train import train

    train(
        files, output, tagger="lcfi" if tagger is Kind.lcfi else "tracks",
        config=config, overrides=training_overrides(overrides, device, seed), branches=branches,
        jobs=jobs, scheduler=scheduler,
    )  # fmt: skip


@app.command()
def score(
    files: Files,
    model: TaggerName,
    output: Output,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write each jet's tags to a .root or .parquet file."""
    from hltml.flavour.score import score

    score(
        files, model, output,
        config=config, overrides=overrides, branches=branches, jobs=jobs, scheduler=scheduler,
    )  # fmt: skip


@app.command()
def evaluate(
    files: Files,
    model: TaggerName,
    output: Folder,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Report purity against efficiency, mis-tag rates, and the shapes of tags and inputs."""
    from hltml.flavour.evaluate import evaluate

    evaluate(
        files,
        model,
        output,
        config=config,
        overrides=overrides,
        branches=branches,
        jobs=jobs,
        scheduler=scheduler,
    )
    typer.echo(f"Open {output / 'report.html'}")


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="path.root, path.root:tree, a quoted glob or a URL.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The same events through another detector chain.")],
    model: TaggerName,
    output: Folder,
    model_b: Annotated[str | None, typer.Option(metavar="MODEL", help="Another model for B.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    branches_b: Annotated[Path | None, typer.Option(metavar="MAP.yaml", help="Another map for B.")] = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Compare two samples of the same events stage by stage, and name the first stage that differs."""
    from hltml.flavour.compare import compare

    found = compare(
        a,
        b,
        model,
        output,
        model_b=model_b,
        config=config,
        overrides=overrides,
        branches=branches,
        branches_b=branches_b,
        jobs=jobs,
        scheduler=scheduler,
    )
    typer.echo("\n".join([*found.summary(), f"Open {output / 'report.html'}"]))
