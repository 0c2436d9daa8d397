"""``hltml cert``."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

from hltml.cli.options import (
    Config,
    Device,
    Folder,
    ModelName,
    Output,
    Overrides,
    Overwrite,
    TrainingSeed,
    WithSettings,
    add_settings,
    shared,
)

app = typer.Typer()

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...", help="Histograms as CSV, parquet or DQMIO, or a table of runs. Globs work."
    ),
]
Dcs = Annotated[
    Path | None,
    typer.Option("--dcs", metavar="JSON", help="Where the DCS bits are on: a lumi JSON, or OMS's."),
]
Lumi = Annotated[
    Path | None,
    typer.Option("--lumi", metavar="FILE", help="The output of brilcalc lumi --byls, or OMS's JSON."),
]
_GOLDEN = typer.Option("--golden", metavar="JSON", help="The good lumisections.")


@app.command()
@shared
def train(
    files: Files,
    output: Output,
    golden: Annotated[Path | None, _GOLDEN] = None,
    dcs: Dcs = None,
    lumi: Lumi = None,
    update: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Add a period to this model, from the new runs alone."),
    ] = None,
    device: Device = None,
    seed: TrainingSeed = None,
    **options: Unpack[WithSettings],
) -> None:
    """Train on good data, and freeze the thresholds. Without --golden, the bulk counts as good."""
    from hltml.cert.train import train

    add_settings(options, {"autoencoder.loop.device": device, "seed": seed})
    train(files, output, golden=golden, dcs=dcs, lumi=lumi, update=update, **options)


@app.command()
@shared
def run(
    files: Files,
    model: ModelName,
    output: Folder,
    dcs: Dcs = None,
    lumi: Lumi = None,
    **options: Unpack[WithSettings],
) -> None:
    """Certify: write golden.json, a verdict for each lumisection, a list to review and a report."""
    from hltml.cert.run import run

    run(files, model, output, dcs=dcs, lumi=lumi, **options)


@app.command()
def watch(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where files of histograms arrive.")],
    model: ModelName,
    output: Folder,
    dcs: Dcs = None,
    lumi: Lumi = None,
    interval: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="Between two looks.")] = 10,
    idle: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="End when nothing has arrived for so long.")
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Take one look, and leave the verdicts provisional.")
    ] = False,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Certify lumisections as they arrive. On Ctrl-C, write what `cert run` would."""
    from hltml.cert.watch import watch

    watch(
        folder, model, output, dcs=dcs, lumi=lumi, interval=interval, idle=idle, once=once,
        config=config, overrides=overrides, overwrite=overwrite,
    )  # fmt: skip


@app.command()
@shared
def explain(
    files: Files,
    run: Annotated[int, typer.Argument(metavar="RUN")],
    lumisection: Annotated[int, typer.Argument(metavar="LUMI")],
    model: ModelName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="By default, explain-RUN-LUMI.")
    ] = None,
    histogram: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="One to draw. By default, the three worst.")
    ] = None,
    dcs: Dcs = None,
    lumi: Lumi = None,
    **options: Unpack[WithSettings],
) -> None:
    """Show why one lumisection got its verdict, and draw its histograms."""
    from hltml.cert.explain import explain

    explain(
        files, model, output or f"explain-{run}-{lumisection}", run=run, lumisection=lumisection,
        histograms=histogram, dcs=dcs, lumi=lumi, **options,
    )  # fmt: skip


@app.command()
@shared
def evaluate(
    files: Files,
    golden: Annotated[Path, _GOLDEN],
    output: Folder,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help="A model file, or 'demo' for the bundled one."),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, max=100, metavar="K", help="Instead of --model: cross-validate by run."),
    ] = None,
    bad: Annotated[
        Path | None,
        typer.Option(metavar="JSON", help="The bad lumisections; by default, all that are not golden."),
    ] = None,
    dcs: Dcs = None,
    lumi: Lumi = None,
    **options: Unpack[WithSettings],
) -> None:
    """Compare verdicts with labels, on runs that were not trained on."""
    from hltml.cert.evaluate import evaluate

    evaluate(files, model, output, golden=golden, folds=folds, bad=bad, dcs=dcs, lumi=lumi, **options)


@app.command()
def review(
    decisions: Annotated[
        Path, typer.Argument(metavar="REVIEW.csv", help="With good or bad under 'decision'.")
    ],
    golden: Annotated[Path, typer.Option("--golden", metavar="JSON", help="The one that `cert run` wrote.")],
    output: Output,
    dcs: Dcs = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply an expert's decisions on the review list, giving the final JSON."""
    from hltml.cert.review import review

    review(decisions, output, golden=golden, dcs=dcs, overwrite=overwrite)


@app.command()
def json(
    operation: Annotated[
        Literal["and", "or", "sub", "diff"],
        typer.Argument(metavar="and|or|sub|diff", help="sub is A minus B."),
    ],
    first: Annotated[Path, typer.Argument(metavar="A")],
    second: Annotated[Path, typer.Argument(metavar="B")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default the result is printed.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Combine two lumi JSON files. diff prints both differences, and writes their union."""
    from hltml.cert.combine import combine

    result = combine(operation, first, second, output, overwrite=overwrite)
    if operation == "diff":
        for one, other in ((first, second), (second, first)):
            only = combine("sub", one, other)
            typer.echo(
                f"Only in {one}: {len(only):,} lumisections in {len(only.runs):,} runs\n{only.to_json()}"
            )
    elif output is None:
        typer.echo(result.to_json(), nl=False)
