"""``hltml simulate flav``."""

from typing import Annotated, Unpack

import typer

from hltml.cli.options import Output, Running, Seed, shared


@shared
def flav(
    output: Output,
    chain: Annotated[
        str, typer.Option(metavar="sgv|marlin", help="Smeared helices, or tracks fitted to hits.")
    ] = "marlin",
    energy: Annotated[float, typer.Option(metavar="GEV", help="In the centre of mass.")] = 91.2,
    events: Annotated[int, typer.Option(min=1, metavar="N", help="Each has two jets.")] = 10_000,
    seed: Seed = 1,
    **options: Unpack[Running],
) -> None:
    """Simulate e+e- to quarks in an ILD-like tracker. With one seed, both chains see the same events."""
    from hltml.flavour.simulate import simulate

    simulate(output, chain=chain, energy=energy, events=events, seed=seed, **options)
