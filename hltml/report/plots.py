"""The weighted plots that every system needs, with errors.

A label is shown letter for letter, since many come from users' files. Wrap it in `Tex` for mathematics.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from hltml.report.axis import Axis
from hltml.report.layout import Plot
from hltml.report.marks import Boxes, Line, Points
from hltml.report.sheet import Doubles, Tex, font_family, literal
from nn_core.metrics import Estimate, Histogram, Interval

__all__ = ["Axis", "Boxes", "Line", "Plot", "Points", "Tex", "literal"]

# Petroff's sequence (arXiv:2107.02270), which colour-blind readers can tell apart.
COLOURS = ("#3f90da", "#bd1f01", "#ffa90e", "#832db6", "#94a4a2", "#a96b59", "#e76300", "#b9ac70", "#717581")
_MARKERS = "os^Dv<>PX"
_LINES = ("-", "--", "-.", ":")
_MAX_POINTS = 1000


def style() -> AbstractContextManager[None]:
    """The look of a `Plot`, for the figures that need more of matplotlib."""
    tick = {"direction": "in", "labelsize": 13, "major.size": 7, "minor.size": 3.5, "minor.visible": True}
    rest = {
        "font.family": font_family(),
        "font.size": 14,
        "mathtext.fontset": "stixsans",
        "axes.labelsize": 15,
        "axes.labelpad": 5,
        "axes.titlesize": 14,
        "axes.titlelocation": "left",
        "axes.prop_cycle": cycler(color=COLOURS),
        "xaxis.labellocation": "right",
        "yaxis.labellocation": "top",
        "xtick.top": True,
        "ytick.right": True,
        "legend.fontsize": 12,
        "legend.frameon": False,
        "lines.markersize": 5,
    }
    ticks = {f"{axis}tick.{key}": value for axis in "xy" for key, value in tick.items()}
    return matplotlib.style.context(["default", ticks | rest])


def axes(width: float = 5.9, height: float = 4.6) -> tuple[Figure, Axes]:
    """Matplotlib's axes, in inches, for what a `Plot` cannot show. They take ten times as long to draw."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def legend(ax: Axes, entries: Mapping[str, Artist]) -> None:
    """A legend of literal names. Left to itself, matplotlib hides those that start with an underscore."""
    if entries:
        ax.legend(list(entries.values()), [literal(name) for name in entries], loc="best")


def colour(index: int) -> str:
    """That of the series with this index."""
    return COLOURS[index % len(COLOURS)]


def shapes(histograms: Mapping[str, Histogram], xlabel: str, *, title: str = "", log: bool = False) -> Plot:
    """Distributions, each as its share of its own total, with error bands."""
    y = Axis("Fraction per bin", scale="log") if log else Axis("Fraction per bin", (0, None))
    plot = Plot(Axis(xlabel), y, title=title)
    for index, (name, histogram) in enumerate(histograms.items()):
        shape = histogram.shape()
        value = np.where(np.isfinite(shape.value), shape.value, np.nan).repeat(2)
        error = np.nan_to_num(shape.error, posinf=0).repeat(2)
        x = np.repeat(histogram.edges, 2)[1:-1]
        plot.marks.append(Line(x, value, colour(index), name, band=(value - error, value + error)))
    return plot


def curves(
    series: Mapping[str, tuple[ArrayLike, Estimate]],
    xlabel: str,
    ylabel: str,
    *,
    title: str = "",
    log: bool = False,
    top: float | None = None,
    ratio_to: str | None = None,
    ratios: Mapping[str, Estimate] | None = None,
) -> Plot:
    """Curves with error bands, such as rejection against efficiency.

    With `ratio_to`, a lower panel divides each by that one. Each band there is the curve's own error,
    unless `ratios` has the ratio at each of the curve's points, with a paired error.
    """
    points = {name: _drawable(*curve) for name, curve in series.items()}
    plot = Plot(Axis(xlabel), Axis(ylabel, (None, top), "log" if log else "linear"), title=title)
    plot.marks += [_curve(*curve, index, name) for index, (name, curve) in enumerate(points.items())]
    if ratio_to is None or not len(points[ratio_to][0]):
        return plot
    base_x, base = points[ratio_to]
    plot.ratio = lower = Plot(plot.x, Axis("Ratio"))
    for index, (name, (x, y)) in enumerate(points.items()):
        divisor = np.interp(x, base_x, base.value, left=np.nan, right=np.nan)
        ratio = y / Estimate(np.where(divisor == 0, np.nan, divisor), 0)
        if ratios:
            x, ratio = _drawable(series[name][0], ratios[name])
        lower.marks.append(_curve(x, ratio, index))
    # The far tail of a ratio is noise, and would squash the rest.
    drawn = np.concatenate([[1.0], *(np.ravel(mark.y) for mark in lower.marks)])
    low, high = np.quantile(drawn[np.isfinite(drawn)], [0.02, 0.98])
    pad = max(0.25 * (high - low), 0.03)
    lower.y.limits = max(min(low, 1) - pad, 0), max(high, 1) + pad
    return plot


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
) -> Plot:
    """Points with error bars in bins, such as an efficiency against pT, and a dotted line at each target."""
    bounds = np.asarray(edges, np.float64)
    low, high = bounds[:-1], bounds[1:]
    x = Axis(xlabel, (bounds[0], bounds[-1]), "log" if logx else "linear")
    plot = Plot(x, Axis(ylabel, scale="log" if log else "linear"), title=title, targets=targets)
    centres = np.sqrt(low * high) if logx else (low + high) / 2
    for index, (name, y) in enumerate(series.items()):
        value = np.where(np.isfinite(y.value) & np.isfinite(y.error), y.value, np.nan)
        marker = _MARKERS[index % len(_MARKERS)]
        plot.marks.append(Points(centres, value, colour(index), name, marker, (low, high), y.bounds))
    return plot


def density(counts: ArrayLike, edges: ArrayLike, xlabel: str, ylabel: str, what: str) -> Plot:
    """A 2D histogram of `what`, with the same `edges` on both axes and a colour for each power of ten."""
    cells = np.lib.stride_tricks.sliding_window_view(np.asarray(edges, np.float64), 2)
    limits = cells[0, 0], cells[-1, 1]
    plot = Plot(Axis(xlabel, limits), Axis(ylabel, limits), height=5.4)
    numbers = np.asarray(counts)
    decades = len(str(int(numbers.max())))
    for power in range(decades):
        x, y = np.nonzero((numbers >= 10**power) & (numbers < 10 ** (power + 1)))
        shade = matplotlib.colors.to_hex(matplotlib.colormaps["viridis_r"]((power + 1) / decades))
        plot.marks.append(Boxes(cells[x], cells[y], shade, f"{10**power:,} or more {what}"))
    return plot


def _drawable(x: ArrayLike, y: Estimate) -> tuple[Doubles, Estimate]:
    """The points in order of x, thinned to what a picture can show. One that is not finite leaves a gap."""
    values = np.asarray(x, np.float64)
    order = np.flatnonzero(np.isfinite(values))
    order = order[np.argsort(values[order], kind="stable")]
    if len(order) > _MAX_POINTS:
        order = order[np.linspace(0, len(order) - 1, _MAX_POINTS).astype(np.intp)]
    parts = (np.where(np.isfinite(y.value), part, np.nan) for part in (y.value, y.error, *y.bounds))
    return values[order], Interval(*parts)[order]


def _curve(x: ArrayLike, y: Estimate, index: int, name: str = "") -> Line:
    return Line(x, y.value, colour(index), name, _LINES[index % len(_LINES)], y.bounds)
