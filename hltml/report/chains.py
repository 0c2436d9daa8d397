"""The plots of any trigger chain."""

from collections.abc import Mapping

from hltml.report import plots
from nn_core.stats.triggers import Curve

# Samples usually start at 20 GeV, and a rate near there misses what the calibration would lift above it.
_LOWEST_SCANNED = 24.0


def rate_axis(unit: str) -> tuple[str, float]:
    """The label of a study's rates, and the factor that goes with it."""
    return ("Rate [Hz]", 1.0) if unit == "Hz" else ("Rate [% of events]", 100.0)


def binned(
    curves: Mapping[str, Curve], xlabel: str, ylabel: str, title: str = "", logx: bool = False
) -> plots.Plot:
    """Curves that share their bins."""
    edges = next(iter(curves.values())).edges
    values = {name: curve.values for name, curve in curves.items()}
    return plots.binned(values, edges, xlabel, ylabel, title=title, logx=logx)


def turn_on_plot(curves: Mapping[str, Curve], xlabel: str, title: str) -> plots.Plot:
    """With room for the legend above full efficiency."""
    plot = binned(curves, xlabel, "Efficiency", title)
    plot.y.limits, plot.y.ticks = (0, 1.35), {step / 5: f"{step / 5:.1f}" for step in range(6)}
    return plot


def rate_plot(curves: Mapping[str, Curve], own: float, xlabel: str, rate_unit: str, title: str) -> plots.Plot:
    """Against the threshold, round the chain's `own`."""
    (ylabel, unit), series = rate_axis(rate_unit), {}
    for label, curve in curves.items():
        near = (curve.edges > max(own / 2, min(_LOWEST_SCANNED, 0.95 * own))) & (curve.edges < 4 * own)
        shown = near & (curve.values.error > 0)  # up to the last event that fires
        series[label] = (curve.edges[shown], curve.values[shown] * unit)
    return plots.curves(series, xlabel, ylabel, title=title, log=True)
