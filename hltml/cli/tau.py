"""``hltml tau``."""

from typing import Annotated, Literal

import typer

from hltml.cli.options import (
    Branches,
    Config,
    Device,
    Files,
    Folder,
    Jobs,
    ModelName,
    Output,
    Overrides,
    Scheduler,
    TrainingSeed,
    training_overrides,
)
from hltml.cli.tau_trigger import trigger

app = typer.Typer()

Signal = Annotated[list[str], typer.Option("--signal", metavar="FILE...", help="Ntuples of true taus.")]
Background = Annotated[list[str], typer.Option("--background", metavar="FILE...", help="Ntuples of jets.")]


@app.command()
def train(
    signal: Signal,
    background: Background,
    output: Output,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    device: Device = None,
    seed: TrainingSeed = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Train an identifier and save it as one ONNX file. Run it again to resume."""
    from hltml.tau.train import train

    train(
        signal,
        background,
        output,
        config=config,
        overrides=training_overrides(overrides, device, seed),
        branches=branches,
        jobs=jobs,
        scheduler=scheduler,
    )


@app.command()
def score(
    files: Files,
    model: ModelName,
    output: Output,
    identifier: Annotated[
        Literal["network", "bdt"],
        typer.Option(help="With bdt, the BDT decides and no tracks or clusters are needed."),
    ] = "network",
    branches: Branches = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write each candidate's scores and decisions to a .root or .parquet file."""
    from hltml.tau.score import score

    score(files, model, output, identifier=identifier, branches=branches, jobs=jobs, scheduler=scheduler)


@app.command()
def evaluate(
    signal: Signal,
    background: Background,
    model: ModelName,
    output: Folder,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Report efficiency and rejection, of the network and of the BDT, on events that they never saw."""
    from hltml.tau.evaluate import evaluate

    evaluate(
        signal, background, model, output,
        config=config, overrides=overrides, branches=branches, jobs=jobs, scheduler=scheduler,
    )  # fmt: skip
    typer.echo(f"Open {output / 'report.html'}")


app.command()(trigger)
