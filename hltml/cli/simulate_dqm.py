"""``hltml simulate dqm``."""

from typing import Annotated

import typer

from hltml.cli.options import Config, Folder, Jobs, Overrides, Scheduler, Seed


def dqm(
    output: Folder,
    runs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many runs; 40 by default.")
    ] = None,
    seed: Seed = 1,
    config: Config = None,
    overrides: Overrides = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
) -> None:
    """Simulate per-lumisection histograms of four datasets, with drift and faults, and their golden JSON."""
    from hltml.cert.simulate import simulate

    simulate(output, runs=runs, seed=seed, config=config, overrides=overrides, jobs=jobs, scheduler=scheduler)
