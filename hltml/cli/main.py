"""The entry point: load the one group that is asked for, and turn users' faults into one message."""

import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from hltml.cli.options import Folder, Overwrite
from hltml.extras import naming_missing_extras

# By name on the command line: the module, and the summary.
GROUPS = {
    "tau": ("tau", "Identify hadronic taus, and study trigger chains."),
    "flav": ("flavour", "Tag b and c jets, and compare detector chains."),
    "cert": ("cert", "Certify lumisections from DQM histograms."),
    "model": ("model", "Describe, check and convert model files."),
    "simulate": ("simulate", "Make samples to try each system on."),
}
PACKAGES = ("nn_core", "tauid", "flavtag", "datacert", "samples", "training", "hltml")


def demo(output: Folder = Path("demo"), overwrite: Overwrite = False) -> None:
    """Run all three systems on the bundled samples and write a report."""
    from hltml.demo import demo as run_demo

    typer.echo(f"Open {run_demo(output, overwrite=overwrite)}")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"hltml {version('hltml')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train, validate and deploy classifiers for particle-physics triggers."""


def _application(group: str | None) -> typer.Typer:
    # Plain help text: rich's would double the time that --help takes.
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    if group not in GROUPS:
        from hltml.cli import task

        for command in (demo, task.train, task.score, task.evaluate, task.scan):
            app.command()(command)
    for name, (module, summary) in GROUPS.items():
        commands = import_module(f"hltml.cli.{module}").app if name == group else typer.Typer()
        app.add_typer(commands, name=name, help=summary, no_args_is_help=True)
    return app


def _leaf(command: Any, arguments: Sequence[str]) -> tuple[Any, list[str]]:
    """The command that the first words name, and the words that are left for it."""
    words = list(arguments)
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    return command, words


def _repeated(command: Any, arguments: Sequence[str]) -> str | None:
    """An option that takes one value and is given more often. The parser would silently keep the last."""
    leaf, words = _leaf(command, arguments)
    *_, order = leaf.make_parser(typer.Context(leaf, resilient_parsing=True)).parse_args(words)
    again = (
        option for option in order if order.count(option) > 1 and not (option.multiple or option.is_flag)
    )
    return next((option.opts[0] for option in again), None)


def _spread(command: Any, arguments: Sequence[str]) -> list[str]:
    """Rewrite ``--signal a b`` as ``--signal a --signal b``, which is what a shell glob needs.

    Only where no positional argument is still to come, so that a bare word can mean nothing else. Elsewhere
    the word belongs to the option only if that is ``--set`` and the word is another ``key=value``.
    """
    leaf, words = _leaf(command, arguments)
    parameters = leaf.params
    repeatable = {flag for parameter in parameters if parameter.multiple for flag in parameter.opts}
    wanted = [parameter.nargs for parameter in parameters if parameter.param_type_name == "argument"]
    positional = -1 in wanted or any(word.startswith("-") for word in words[: len(wanted)])

    spread: list[str] = []
    option = None
    for word in arguments:
        if word.startswith("-"):
            option = word if word in repeatable else None
        elif option and spread[-1] != option:
            if not positional or (option == "--set" and re.match(r"[\w.]+=", word) and not _is_file(word)):
                spread.append(option)
            else:
                option = None
        spread.append(word)
    return spread


def _is_file(word: str) -> bool:
    """Such as ``run=5/part.parquet``, which is how partitioned tables are named."""
    return re.search(r"\.(root|parquet|csv|json)(\.\d+)?(:|$)", word) is not None


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    first = "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"  # one speaks for all
    loggers = {logger: logger.level for logger in map(logging.getLogger, PACKAGES)}
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO if first else logging.ERROR)
    try:
        yield
    finally:
        for logger, level in loggers.items():
            logger.removeHandler(handler)
            logger.setLevel(level)


def _message(error: Exception) -> str | None:
    """What to tell the user, or None if the fault is ours and deserves its traceback."""
    from nn_core.errors import Error

    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
    if isinstance(error, MemoryError):
        return "out of memory. Give the job more, or use fewer --jobs."
    return None


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    command = typer.main.get_command(_application(arguments[0] if arguments else None))
    arguments = _spread(command, arguments)
    if option := _repeated(command, arguments):
        typer.echo(f"hltml: error: {option} is given more than once, but takes one value.", err=True)
        return 2
    try:
        with _logging_to_stderr(), naming_missing_extras():
            command(args=arguments, prog_name="hltml")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        message = _message(error)
        if message is None:
            raise
        typer.echo(f"hltml: error: {message}", err=True)
        return 1
    return 0


def _skip_first_collection(phase: str, info: dict[str, int]) -> None:
    """It would come amid the imports. What they have made is left to the next full collection."""
    gc.callbacks.remove(_skip_first_collection)
    if info["generation"] == 0:
        gc.freeze()
        gc.unfreeze()


def main() -> NoReturn:
    """The ``hltml`` program."""
    # A batch system's SIGTERM should clear away temporary files and workers, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Nothing here is fast because of BLAS, whose idle threads spin on cores that --jobs wants.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or pydantic would look for them in every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Importing the scientific stack makes objects by the hundred thousand and next to no garbage.
    gc.set_threshold(200_000)
    gc.callbacks.append(_skip_first_collection)
    # Having freed one large block, glibc reuses memory for arrays up to that size. Otherwise it would
    # return each chunk's arrays to the system, and fault their pages in again for the next.
    bytes(31 << 20)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


# Imports nest deeply. As in `nn_core.jit`, one large frame spares CPython a new block of frames at each turn.
main.__code__ = main.__code__.replace(co_stacksize=1 << 17)
