"""``hltml simulate``."""

from enum import StrEnum
from typing import Annotated

import typer

from hltml.cli.options import Config, Jobs, Output, Overrides, Scheduler, Seed
from hltml.cli.simulate_dqm import dqm
from hltml.cli.simulate_flav import flav

app = typer.Typer()


class Process(StrEnum):
    signal = "signal"
    background = "background"


@app.command()
def tau(
    process: Annotated[Process, typer.Argument(help="Pairs of hadronic taus, or dijets.")],
    output: Output,
    events: Annotated[
        int, typer.Option(min=1, metavar="N", help="Each gives one or two candidates.")
    ] = 10_000,
    seed: Seed = 1,
    config: Config = None,
    overrides: Overrides = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Simulate tau candidates with pile-up in an ATLAS-like trigger."""
    from hltml.tau.simulate import simulate

    simulate(
        "signal" if process is Process.signal else "background",
        output,
        events=events,
        seed=seed,
        config=config,
        overrides=overrides,
        jobs=jobs,
        scheduler=scheduler,
    )


app.command()(flav)
app.command()(dqm)
