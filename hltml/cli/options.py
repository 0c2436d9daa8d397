"""The arguments and options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="path.root, path.root:tree, a quoted glob or a URL.")
]
ModelName = Annotated[
    str, typer.Option("--model", metavar="MODEL", help="A model file, or 'demo' for the bundled one.")
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE.yaml", help="Settings.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, overriding --config. Dots nest keys."),
]
Branches = Annotated[
    Path | None,
    typer.Option("--branches", metavar="MAP.yaml", help="Branch names and units, where yours differ."),
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Local cores to use.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run the chunks on this Dask scheduler.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, metavar="N", help="The same seed gives the same result.")]
Device = Annotated[str | None, typer.Option(help="Where to train: cpu (the default), cuda, ...")]
TrainingSeed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same model.")]


def training_overrides(overrides: list[str] | None, device: str | None, seed: int | None) -> list[str]:
    """``--set``, followed by the settings that ``--device`` and ``--seed`` are short for."""
    flags = {"device": device, "seed": seed}
    return [
        *(overrides or ()),
        *(f"training.{key}={value}" for key, value in flags.items() if value is not None),
    ]
