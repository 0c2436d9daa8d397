"""``hltml simulate``."""

from enum import StrEnum
from typing import Annotated, Unpack

import typer

from hltml.cli.options import Output, Seed, WithSettings, shared
from hltml.cli.simulate_dqm import dqm
from hltml.cli.simulate_flavour import flav

app = typer.Typer()


class Process(StrEnum):
    signal = "signal"
    background = "background"


@app.command()
@shared
def tau(
    process: Annotated[Process, typer.Argument(help="Pairs of hadronic taus, or dijets.")],
    output: Output,
    events: Annotated[
        int, typer.Option(min=1, metavar="N", help="Each gives one or two candidates.")
    ] = 10_000,
    seed: Seed = 1,
    **options: Unpack[WithSettings],
) -> None:
    """Simulate tau candidates with pile-up in an ATLAS-like trigger."""
    from hltml.tau.simulate import simulate

    simulate(
        "signal" if process is Process.signal else "background", output, events=events, seed=seed, **options
    )


app.command()(flav)
app.command()(dqm)
