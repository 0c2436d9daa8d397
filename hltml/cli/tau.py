"""``hltml tau``."""

from typing import Annotated, Literal, Unpack

import typer

from hltml.cli.options import (
    Device,
    Files,
    Folder,
    ModelName,
    Output,
    TrainingSeed,
    WithBoth,
    WithBranches,
    add_settings,
    shared,
)
from hltml.cli.tau_trigger import trigger

app = typer.Typer()

Signal = Annotated[list[str], typer.Option("--signal", metavar="FILE...", help="Ntuples of true taus.")]
Background = Annotated[list[str], typer.Option("--background", metavar="FILE...", help="Ntuples of jets.")]


@app.command()
@shared
def train(
    signal: Signal,
    background: Background,
    output: Output,
    device: Device = None,
    seed: TrainingSeed = None,
    **options: Unpack[WithBoth],
) -> None:
    """Train an identifier and save it as one ONNX file. Run it again to resume."""
    from hltml.tau.train import train

    add_settings(options, {"training.device": device, "training.seed": seed})
    train(signal, background, output, **options)


@app.command()
@shared
def score(
    files: Files,
    model: ModelName,
    output: Output,
    identifier: Annotated[
        Literal["network", "bdt"],
        typer.Option(help="With bdt, the BDT decides and no tracks or clusters are needed."),
    ] = "network",
    **options: Unpack[WithBranches],
) -> None:
    """Write each candidate's scores and decisions to a .root or .parquet file."""
    from hltml.tau.score import score

    score(files, model, output, identifier=identifier, **options)


@app.command()
@shared
def evaluate(
    signal: Signal, background: Background, model: ModelName, output: Folder, **options: Unpack[WithBoth]
) -> None:
    """Report efficiency and rejection, of the network and of the BDT, on events that they never saw."""
    from hltml.tau.evaluate import evaluate

    evaluate(signal, background, model, output, **options)
    typer.echo(f"Open {output / 'report.html'}")


app.command()(trigger)
