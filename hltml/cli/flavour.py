"""``hltml flav``."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

from hltml.cli.options import (
    CrossSection,
    Device,
    Files,
    Folder,
    Luminosity,
    Models,
    Output,
    StoredScores,
    TrainingSeed,
    WithBoth,
    add_rate_settings,
    add_settings,
    shared,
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

Labelled = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...", help="With truth: path.root, path.root:tree, a quoted glob or a URL."
    ),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="NAME[=FILES]",
        help="A class and its files or, from the truth of FILE: b, c, s, ud, light, g, tau, bbar, ...",
    ),
]


@app.command()
@shared
def train(
    output: Output,
    files: Labelled = None,
    classes: Classes = None,
    tagger: Annotated[
        Literal["tracks", "lcfi"],
        typer.Option(help="One network over all tracks, or LCFIVertex's nine nets."),
    ] = "tracks",
    device: Device = None,
    seed: TrainingSeed = None,
    **options: Unpack[WithBoth],
) -> None:
    """Train a tagger and save it as one ONNX file. Run it again to resume."""
    from hltml.flavour.train import train

    add_settings(options, {"training.device": device, "training.seed": seed})
    train(files or (), output, classes=classes or (), tagger=tagger, **options)


@app.command()
@shared
def score(files: Files, model: TaggerName, output: Output, **options: Unpack[WithBoth]) -> None:
    """Write each jet's tags to a .root or .parquet file."""
    from hltml.flavour.score import score

    score(files, model, output, **options)


@app.command()
@shared
def evaluate(
    model: Models,
    output: Folder,
    files: Labelled = None,
    classes: Classes = None,
    scores: StoredScores = None,
    **options: Unpack[WithBoth],
) -> None:
    """Report purity against efficiency, mis-tag rates, and the shapes of tags and inputs."""
    from hltml.flavour.evaluate import evaluate

    evaluate(files or (), model, output, classes=classes or (), scores=scores or (), **options)
    typer.echo(f"Open {output / 'report.html'}")


@app.command()
@shared
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="path.root, path.root:tree, a quoted glob or a URL.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The same events through another detector chain.")],
    model: TaggerName,
    output: Folder,
    model_b: Annotated[str | None, typer.Option(metavar="MODEL", help="Another model for B.")] = None,
    branches_b: Annotated[Path | None, typer.Option(metavar="MAP.yaml", help="Another map for B.")] = None,
    **options: Unpack[WithBoth],
) -> None:
    """Compare two samples of the same events stage by stage, and name the first stage that differs."""
    from hltml.flavour.compare import compare

    found = compare(a, b, model, output, model_b=model_b, branches_b=branches_b, **options)
    typer.echo("\n".join([*found.summary(), f"Open {output / 'report.html'}"]))


@app.command()
@shared
def trigger(
    signal: Annotated[list[str], typer.Option(metavar="FILE...", help="Events with true b jets.")],
    background: Annotated[list[str], typer.Option(metavar="FILE...", help="Weighted events of any jets.")],
    model: TaggerName,
    output: Folder,
    cross_section: CrossSection = None,
    luminosity: Luminosity = None,
    **options: Unpack[WithBoth],
) -> None:
    """Report efficiencies, turn-on curves and rates of b-jet trigger chains."""
    from hltml.flavour.trigger import trigger

    add_rate_settings(options, cross_section, luminosity)
    trigger(signal, background, model, output, **options)
    typer.echo(f"Open {output / 'report.html'}")
