"""The arguments and options that mean the same in every command."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypedDict, TypeVar, get_args

import typer

Command = TypeVar("Command", bound=Callable[..., None])

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="path.root, path.root:tree, a quoted glob or a URL.")
]
ModelName = Annotated[
    str, typer.Option("--model", metavar="MODEL", help="A model file, or 'demo' for the bundled one.")
]
Models = Annotated[
    list[str],
    typer.Option("--model", metavar="MODEL...", help="A model file or 'demo'; several are compared."),
]
StoredScores = Annotated[
    list[str] | None,
    typer.Option("--score", metavar="BRANCH...", help="Scores in the files: BRANCH, or NAME=EXPRESSION."),
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")]
Folder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE.yaml", help="Settings.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, overriding the file. Dots nest keys."),
]
Branches = Annotated[
    Path | None,
    typer.Option("--branches", metavar="MAP.yaml", help="Branch names and units, where yours differ."),
]
Jobs = Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Local cores to use.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run the chunks on this Dask scheduler.")
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace files that are not an earlier output of this kind.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, metavar="N", help="The same seed gives the same result.")]
Device = Annotated[str | None, typer.Option(help="Where to train: cpu (the default), cuda, ...")]
TrainingSeed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same model.")]
CrossSection = Annotated[
    float | None, typer.Option(metavar="PB", help="Of the events in the background files, for rates in Hz.")
]
Luminosity = Annotated[float | None, typer.Option(metavar="L", help="In cm^-2 s^-1, such as 2e34.")]


class Running(TypedDict):
    """The options of every command that runs a job."""

    jobs: Jobs
    scheduler: Scheduler
    overwrite: Overwrite


class WithBranches(Running):
    branches: Branches


class WithSettings(Running):
    config: Config
    overrides: Overrides


class WithBoth(WithBranches, WithSettings):
    """For a command that has settings and reads ROOT trees."""


_DEFAULTS = {"jobs": 1, "overwrite": False}


def shared(command: Command) -> Command:
    """Give a command the options that its ``**options: Unpack[...]`` names."""
    signature = inspect.signature(command)
    *own, options = signature.parameters.values()
    (group,) = get_args(options.annotation)
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=kind)
        for name, kind in group.__annotations__.items()
    ]
    command.__signature__ = signature.replace(parameters=[*own, *more])  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *more)}
    return command


def settings_of(flags: dict[str, object]) -> list[str]:
    """The ``--set`` that options such as ``--seed`` are short for."""
    return [f"{key}={value}" for key, value in flags.items() if value is not None]


def add_settings(options: WithSettings, flags: dict[str, object]) -> None:
    options["overrides"] = [*(options["overrides"] or ()), *settings_of(flags)]


def add_rate_settings(options: WithSettings, cross_section: float | None, luminosity: float | None) -> None:
    """The options of a trigger study that turn weights into Hz."""
    flags = {"cross_section": cross_section, "luminosity": luminosity}
    add_settings(options, {key: f"{value:.15e}" for key, value in flags.items() if value is not None})
