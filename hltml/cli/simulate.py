"""``hltml simulate``."""

from typing import Annotated, Literal, Unpack

import typer

from hltml.cli.options import Folder, Output, Running, Seed, WithSettings, shared

app = typer.Typer()


@app.command()
@shared
def tau(
    process: Annotated[
        Literal["signal", "background"], typer.Argument(help="Pairs of hadronic taus, or dijets.")
    ],
    output: Output,
    events: Annotated[
        int, typer.Option(min=1, metavar="N", help="Each gives one or two candidates.")
    ] = 10_000,
    seed: Seed = 1,
    **options: Unpack[WithSettings],
) -> None:
    """Simulate tau candidates with pile-up in an ATLAS-like trigger."""
    from hltml.tau.simulate import simulate

    simulate(process, output, events=events, seed=seed, **options)


@app.command("flav")
@shared
def flavour(
    output: Output,
    chain: Annotated[
        str, typer.Option(metavar="sgv|marlin", help="Smeared helices, or tracks fitted to hits.")
    ] = "marlin",
    geometry: Annotated[str, typer.Option(metavar="ild|idea|FILE.yaml", help="The tracker.")] = "ild",
    energy: Annotated[float, typer.Option(metavar="GEV", help="In the centre of mass.")] = 91.2,
    events: Annotated[int, typer.Option(min=1, metavar="N", help="Each has two jets.")] = 10_000,
    seed: Seed = 1,
    **options: Unpack[Running],
) -> None:
    """Simulate e+e- to quarks in a tracker. With one seed, both chains see the same events."""
    from hltml.flavour.simulate import simulate

    simulate(output, chain=chain, geometry=geometry, energy=energy, events=events, seed=seed, **options)


@app.command()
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
