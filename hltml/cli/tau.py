"""``hltml tau``."""

from enum import StrEnum
from typing import Annotated

import typer

from hltml.cli.options import Branches, Config, Files, Folder, Jobs, ModelName, Output, Overrides, Scheduler

app = typer.Typer()

Signal = Annotated[list[str], typer.Option("--signal", metavar="FILE...", help="Ntuples of true taus.")]
Background = Annotated[list[str], typer.Option("--background", metavar="FILE...", help="Ntuples of jets.")]


class Identifier(StrEnum):
    network = "network"
    bdt = "bdt"


@app.command()
def train(
    signal: Signal,
    background: Background,
    output: Output,
    config: Config = None,
    overrides: Overrides = None,
    branches: Branches = None,
    device: Annotated[str | None, typer.Option(help="Where to train: cpu (the default), cuda, ...")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The same seed gives the same model.")] = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Train an identifier and save it as one ONNX file. Run it again to resume."""
    from hltml.tau.train import train

    flags = [
        f"training.{key}={value}" for key, value in (("device", device), ("seed", seed)) if value is not None
    ]
    chosen = [*(overrides or ()), *flags]
    train(
        signal,
        background,
        output,
        config=config,
        overrides=chosen,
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
        Identifier, typer.Option(help="With bdt, the BDT decides and no tracks or clusters are needed.")
    ] = Identifier.network,
    branches: Branches = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Write each candidate's scores and decisions to a .root or .parquet file."""
    from hltml.tau.score import score

    choice = "bdt" if identifier is Identifier.bdt else "network"
    score(files, model, output, identifier=choice, branches=branches, jobs=jobs, scheduler=scheduler)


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
