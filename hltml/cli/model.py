"""``hltml model``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hltml.cli.options import Branches, Config, Folder, Overwrite

app = typer.Typer()

Name = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="ONNX, lwtnn JSON, an LCFI net or a folder of the nine, a BDT of TMVA, XGBoost or "
        "LightGBM, or a bundled model: demo (tau), demo-flav, demo-lcfi or demo-cert.",
    ),
]


@app.command()
def info(model: Name) -> None:
    """Show a model's inputs with their units, its layers, working points and provenance."""
    from hltml.model.info import info

    typer.echo(info(model))


@app.command()
def check(
    model: Name,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...]",
            help="Your own data: what the model scores, a CSV of its variables, or an .npz of its tensors.",
        ),
    ] = None,
    branches: Branches = None,
    objects: Annotated[int, typer.Option(min=1, metavar="N", help="How many to take from each file.")] = 2000,
    tolerance: Annotated[
        float, typer.Option(min=0, metavar="X", help="The largest difference to accept.")
    ] = 1e-4,
    library: Annotated[
        Path | None, typer.Option(metavar="libN.so", help="The compiled model, as a further engine.")
    ] = None,
    config: Config = None,
) -> None:
    """Run the core, onnxruntime and the float64 reference side by side. Exit with 1 if they disagree."""
    from hltml.model.check import check

    if library is None and files and files[0].endswith(".so"):
        library = Path(files.pop(0))
    checked = check(
        model, files or (), branches=branches, objects=objects, tolerance=tolerance, library=library,
        config=config,
    )  # fmt: skip
    typer.echo(checked)
    raise typer.Exit(0 if checked.agree else 1)


@app.command()
def compile(
    model: Name,
    output: Folder,
    name: Annotated[
        str | None, typer.Option(metavar="N", help="Starts each C function. By default, the file's name.")
    ] = None,
    target: Annotated[
        Literal["x86-64", "aarch64"] | None, typer.Option(help="By default, this machine's.")
    ] = None,
    max_length: Annotated[
        int | None,
        typer.Option(min=1, metavar="L", help="The longest sequence or free axis to make room for."),
    ] = None,
    named: Annotated[
        bool, typer.Option("--named", help="Of a foreign model: take its raw variables, and not its tensors.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a library for C and C++ that needs only libc, and gives the same bits as Python."""
    from hltml.model.compile import compile

    typer.echo(
        compile(
            model, output, name=name, target=target, max_length=max_length, named=named, overwrite=overwrite
        )
    )


@app.command()
def convert(
    model: Name,
    destination: Annotated[
        Path,
        typer.Argument(
            metavar="DESTINATION", help="A .onnx, .json (lwtnn) or .xml (LCFI) file, or a folder."
        ),
    ],
    to: Annotated[
        Literal["onnx", "lwtnn", "lcfi"] | None, typer.Option(help="The format of a folder's files.")
    ] = None,
    profile: Annotated[
        Literal["athena", "cmssw"] | None, typer.Option(help="Give the ONNX file this framework's signature.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The model's name in Athena. By default, the file's.")
    ] = None,
    units: Annotated[
        str | None,
        typer.Option(metavar="GeV,cm", help="The units that the ONNX file takes. By default, the model's."),
    ] = None,
    signal: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="True taus, to set the working points of a folder of lwtnn networks."
        ),
    ] = None,
    raw_scores: Annotated[
        bool,
        typer.Option("--raw-scores", help="Join such a folder without working points: nothing will pass."),
    ] = False,
    working_points: Annotated[
        Literal["trigger", "offline"], typer.Option(help="The efficiencies to set with --signal.")
    ] = "trigger",
    branches: Branches = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model in another format. A folder of Athena's lwtnn tau networks becomes one identifier."""
    from hltml.model.convert import convert

    convert(
        model, destination, to=to, profile=profile, name=name, units=units, overwrite=overwrite,
        signal=signal, raw_scores=raw_scores, working_points=working_points, branches=branches,
    )  # fmt: skip
