"""``hltml simulate dqm``."""

from typing import Annotated, Unpack

import typer

from hltml.cli.options import Folder, Seed, WithSettings, shared


@shared
def dqm(
    output: Folder,
    runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many runs; 40 by default.")
    ] = None,
    seed: Seed = 1,
    **options: Unpack[WithSettings],
) -> None:
    """Simulate per-lumisection histograms of four datasets, with drift and faults, and their golden JSON."""
    from hltml.cert.simulate import simulate

    simulate(output, runs=runs, seed=seed, **options)
