"""``hltml tau``."""

from typing import Annotated, Literal, Unpack

import typer

from hltml.cli.options import (
    CrossSection,
    Device,
    Files,
    Folder,
    Luminosity,
    ModelName,
    Models,
    Output,
    StoredScores,
    TrainingSeed,
    WithBoth,
    WithBranches,
    add_rate_settings,
    add_settings,
    shared,
)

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
    signal: Signal,
    background: Background,
    model: Models,
    output: Folder,
    scores: StoredScores = None,
    **options: Unpack[WithBoth],
) -> None:
    """Report efficiency and rejection, of the network and of the BDT, on events that they never saw."""
    from hltml.tau.evaluate import evaluate

    evaluate(signal, background, model, output, scores=scores or (), **options)
    typer.echo(f"Open {output / 'report.html'}")


@app.command()
@shared
def trigger(
    signal: Signal,
    background: Annotated[list[str], typer.Option(metavar="FILE...", help="Weighted jets, with any tracks.")],
    model: ModelName,
    output: Folder,
    energy_scale: Annotated[
        str, typer.Option(metavar="fit|none|demo|FILE", help="fit trains one if the signal has true pT.")
    ] = "fit",
    cross_section: CrossSection = None,
    luminosity: Luminosity = None,
    **options: Unpack[WithBoth],
) -> None:
    """Report cut flows, turn-on curves and rates of trigger chains, with the network and with the BDT."""
    from hltml.tau.trigger import trigger

    add_rate_settings(options, cross_section, luminosity)
    trigger(signal, background, model, output, energy_scale=energy_scale, **options)
    typer.echo(f"Open {output / 'report.html'}")
