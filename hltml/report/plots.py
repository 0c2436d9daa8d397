"""The weighted plots that every system needs, with errors, in mplhep's style.

A label is shown letter for letter, since many come from users' files. Wrap it in `Tex` for mathematics.
"""

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import matplotlib.style
import mplhep
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatterSciNotation, NullFormatter, StrMethodFormatter
from numpy.typing import ArrayLike

from nn_core.metrics import Estimate, Histogram, Interval

# Petroff's sequence (arXiv:2107.02270), which colour-blind readers can tell apart.
COLOURS = ("#3f90da", "#bd1f01", "#ffa90e", "#832db6", "#94a4a2", "#a96b59", "#e76300", "#b9ac70", "#717581")
_MARKERS = "os^Dv<>PX"
_LINES = ("-", "--", "-.", ":")
_MAX_POINTS = 1000


class Tex(str):
    """A label of our own that holds mathematics between dollar signs."""

    __slots__ = ()


def literal(text: str) -> str:
    """A label that matplotlib will draw as it stands. `Tex` is left alone."""
    return text if isinstance(text, Tex) else Tex(str(text).replace("$", r"\$"))


def style() -> AbstractContextManager[None]:
    """mplhep's ATLAS look, without the logo, sized for a page."""
    sizes = {"font.size": 14, "axes.labelsize": 15, "axes.titlesize": 14, "legend.fontsize": 12}
    ticks = {"xtick.labelsize": 13, "ytick.labelsize": 13, "xtick.major.size": 7, "ytick.major.size": 7}
    rest = {
        "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.titlelocation": "left",
        "axes.labelpad": 5,
        "xtick.minor.size": 3.5,
        "ytick.minor.size": 3.5,
        "lines.markersize": 5,
        "text.usetex": False,
        "savefig.bbox": None,
    }
    return matplotlib.style.context(["default", mplhep.style.ATLAS, sizes | ticks | rest])


def axes(width: float = 5.9, height: float = 4.6) -> tuple[Figure, Axes]:
    """An empty plot, measured in inches. Three of the usual width fit across a page."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def stamp(figure: Figure, label: str, selection: str) -> None:
    """An experiment's label above the plot, and the selection below it."""
    if label:
        figure.suptitle(literal(label), x=0.98, ha="right", fontsize=14, fontweight="bold")
    if selection:
        figure.supxlabel(
            literal(textwrap.fill(selection, 80, max_lines=3)), x=0.02, ha="left", fontsize=10, color="0.3"
        )


def legend(ax: Axes, entries: Mapping[str, Artist]) -> None:
    """A legend of literal names. Left to itself, matplotlib hides those that start with an underscore."""
    if entries:
        ax.legend(list(entries.values()), [literal(name) for name in entries], loc="best")


def shapes(histograms: Mapping[str, Histogram], xlabel: str, *, title: str = "", log: bool = False) -> Figure:
    """Distributions, each as its share of its own total, with error bands."""
    figure, ax = axes()
    entries: dict[str, Artist] = {}
    for index, (name, histogram) in enumerate(histograms.items()):
        shape = histogram.shape()
        value, error = np.nan_to_num(shape.value, posinf=0, neginf=0), np.nan_to_num(shape.error, posinf=0)
        colour = COLOURS[index % len(COLOURS)]
        steps = np.append(value, value[-1:])
        (entries[name],) = ax.step(histogram.edges, steps, where="post", color=colour, linewidth=1.6)
        band = np.append(error, error[-1:])
        ax.fill_between(
            histogram.edges, steps - band, steps + band, step="post", color=colour, alpha=0.25, linewidth=0
        )
    ax.margins(x=0)
    _finish(ax, entries, "Fraction per bin", title, log, [h.shape().value for h in histograms.values()])
    if not log:
        ax.set_ylim(bottom=0)
    ax.set_xlabel(literal(xlabel))
    return figure


def curves(
    series: Mapping[str, tuple[ArrayLike, Estimate]],
    xlabel: str,
    ylabel: str,
    *,
    title: str = "",
    log: bool = False,
    ratio_to: str | None = None,
    ratios: Mapping[str, Estimate] | None = None,
) -> Figure:
    """Curves with error bands, such as rejection against efficiency.

    With `ratio_to`, a lower panel divides each by that one. Each band there is the curve's own error,
    unless `ratios` has the ratio at each of the curve's points, with a paired error.
    """
    lower = None
    if ratio_to is None:
        figure, ax = axes()
    else:
        figure = Figure(figsize=(5.9, 5.6), layout="constrained")
        ax, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    points = {name: _drawable(*curve) for name, curve in series.items()}
    entries: dict[str, Artist] = {}
    drawn = []
    for index, (name, (x, y)) in enumerate(points.items()):
        entries[name] = _band(ax, x, y, index)
        if lower is not None and ratio_to is not None and len(points[ratio_to][0]):
            base_x, base = points[ratio_to]
            divisor = np.interp(x, base_x, base.value, left=np.nan, right=np.nan)
            ratio = y / Estimate(np.where(divisor == 0, np.nan, divisor), 0)
            if ratios:
                x, ratio = _drawable(series[name][0], ratios[name])
            _band(lower, x, ratio, index)
            drawn.append(ratio.value[np.isfinite(ratio.value)])
    ax.margins(x=0)
    _finish(ax, entries, ylabel, title, log, [y.value for _, y in points.values()])
    if lower is not None:
        lower.set_ylabel("Ratio", loc="center")
        lower.margins(x=0)
        # The far tail of a ratio is noise, and would squash the rest.
        low, high = np.quantile(np.concatenate([*drawn, [1.0]]), [0.02, 0.98])
        pad = max(0.25 * (high - low), 0.03)
        lower.set_ylim(max(min(low, 1) - pad, 0), max(high, 1) + pad)
        figure.align_ylabels()
    (lower or ax).set_xlabel(literal(xlabel))
    return figure


def binned(
    series: Mapping[str, Estimate],
    edges: ArrayLike,
    xlabel: str,
    ylabel: str,
    *,
    title: str = "",
    log: bool = False,
    logx: bool = False,
    targets: Sequence[float] = (),
) -> Figure:
    """Points with error bars in bins, such as an efficiency against pT, and a dotted line at each target."""
    figure, ax = axes()
    bounds = np.asarray(edges, np.float64)
    centres = np.sqrt(bounds[1:] * bounds[:-1]) if logx else (bounds[1:] + bounds[:-1]) / 2
    widths = np.stack([centres - bounds[:-1], bounds[1:] - centres])
    entries: dict[str, Artist] = {}
    for index, (name, y) in enumerate(series.items()):
        shown = np.isfinite(y.value) & np.isfinite(y.error)
        bars = ax.errorbar(
            centres[shown],
            y.value[shown],
            y.reach[:, shown],
            widths[:, shown],
            fmt=_MARKERS[index % len(_MARKERS)],
            color=COLOURS[index % len(COLOURS)],
            linewidth=1.2,
        )
        entries[name] = bars.lines[0]
    for target in targets:
        ax.axhline(target, color="0.5", linestyle=":", linewidth=1, zorder=0)
    ax.set_xlim(bounds[0], bounds[-1])
    if logx:
        ax.set_xscale("log")
        if bounds[-1] < 300 * bounds[0]:
            decades = 10.0 ** np.arange(np.floor(np.log10(bounds[0])), np.log10(bounds[-1]))
            ticks = np.outer(decades, [1, 2, 5]).ravel()
            ax.set_xticks(ticks[(ticks >= bounds[0]) & (ticks <= bounds[-1])])
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
    _finish(ax, entries, ylabel, title, log, [y.value for y in series.values()])
    ax.set_xlabel(literal(xlabel))
    return figure


def _drawable(x: ArrayLike, y: Estimate) -> tuple[np.typing.NDArray[np.float64], Estimate]:
    """The points in order of x, thinned to what a picture can show. One that is not finite leaves a gap."""
    values = np.asarray(x, np.float64)
    order = np.flatnonzero(np.isfinite(values))
    order = order[np.argsort(values[order], kind="stable")]
    if len(order) > _MAX_POINTS:
        order = order[np.linspace(0, len(order) - 1, _MAX_POINTS).astype(np.intp)]
    parts = (np.where(np.isfinite(y.value), part, np.nan) for part in (y.value, y.error, *y.bounds))
    return values[order], Interval(*parts)[order]


def _band(ax: Axes, x: ArrayLike, y: Estimate, index: int) -> Artist:
    colour = COLOURS[index % len(COLOURS)]
    ax.fill_between(x, *y.bounds, color=colour, alpha=0.22, linewidth=0)
    return ax.plot(x, y.value, color=colour, linestyle=_LINES[index % len(_LINES)], linewidth=1.8)[0]


def _finish(
    ax: Axes, entries: Mapping[str, Artist], ylabel: str, title: str, log: bool, values: Sequence[ArrayLike]
) -> None:
    """Label the plot, and scale it to the values rather than to their errors, with room for the legend."""
    drawn = np.concatenate([np.empty(0), *map(np.ravel, values)])
    positive = drawn[np.isfinite(drawn) & (drawn > 0)]
    if not np.isfinite(drawn).any():
        ax.set_ylim(0, 1)
        ax.text(0.5, 0.5, "no entries", color="0.4", ha="center", transform=ax.transAxes)
    headroom = 0.1 + 0.1 * min(len(entries), 5)
    if log and len(positive):
        low, high = positive.min() / 1.6, positive.max() * 1.3
        ax.set_ylim(low, high * (high / low) ** headroom)
        ax.set_yscale("log")
        ax.yaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(1.2, 0.4)))
    else:
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + headroom * (high - low))
    ax.set_ylabel(literal(ylabel))
    ax.set_title(literal(title))
    legend(ax, entries)
