"""``hltml tau trigger``."""

from typing import Annotated, Unpack

import typer

from hltml.cli.options import Folder, ModelName, WithBoth, add_settings, shared


@shared
def trigger(
    signal: Annotated[list[str], typer.Option(metavar="FILE...", help="Ntuples of true taus.")],
    background: Annotated[list[str], typer.Option(metavar="FILE...", help="Weighted jets, with any tracks.")],
    model: ModelName,
    output: Folder,
    energy_scale: Annotated[
        str, typer.Option(metavar="fit|none|demo|FILE", help="fit trains one if the signal has true pT.")
    ] = "fit",
    cross_section: Annotated[
        float | None,
        typer.Option(metavar="PB", help="Of the events in the background files, for rates in Hz."),
    ] = None,
    luminosity: Annotated[
        float | None, typer.Option(metavar="L", help="In cm^-2 s^-1, such as 2e34.")
    ] = None,
    **options: Unpack[WithBoth],
) -> None:
    """Report cut flows, turn-on curves and rates of trigger chains, with the network and with the BDT."""
    from hltml.tau.trigger import trigger

    flags = {"cross_section": cross_section, "luminosity": luminosity}
    add_settings(options, {key: f"{value:.15e}" for key, value in flags.items() if value is not None})
    trigger(signal, background, model, output, energy_scale=energy_scale, **options)
    typer.echo(f"Open {output / 'report.html'}")
