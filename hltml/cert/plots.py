"""The plots that only certification needs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.findings import Trend
from datacert.histograms import Axis
from datacert.judged import Judged
from datacert.kernels import Floats
from datacert.performance import Labels
from datacert.verdicts import Cause, Status
from hltml.cert.exhibits import Bins, Exhibit
from hltml.report.plots import COLOURS, axes, legend, literal

GOOD, BAD, UNSCORED, LABELLED, OFF = COLOURS[0], COLOURS[1], COLOURS[3], "#ffd9a0", "0.75"
WIDTH = 17.7
MAP_ROWS = 40
NUMBERED_RUNS = 25
_COLUMNS = 3


def scores(runs: Sequence[NDArray[np.void]], labels: Labels | None, marked: int | None = None) -> Figure:
    """A panel for each run: score against lumisection, over bands for the DCS bits and the labels."""
    columns = min(len(runs), _COLUMNS)
    rows = -(-len(runs) // columns)
    figure = Figure(figsize=(WIDTH, 0.7 + 2.3 * rows))
    # Margins in inches. Automatic layout would take longer than drawing all the panels.
    height = figure.get_figheight()
    figure.subplots_adjust(0.05, 0.62 / height, 0.99, 1 - 0.75 / height, wspace=0.13, hspace=0.42)
    for index, table in enumerate(runs):
        ax = figure.add_subplot(rows, columns, index + 1)
        _panel(ax, table, labels)
        if marked is not None:
            ax.axvline(marked, color="k", linewidth=1)
        ax.set_xlabel("Lumisection" * (index >= len(runs) - columns))
        ax.set_ylabel("Score" * (index % columns == 0))
    marks = (
        ("good", GOOD, "."),
        ("bad", BAD, "o"),
        ("unscored", UNSCORED, "x"),
        ("PCA on the moments", "0.6", "."),
    )
    handles = [
        Line2D([], [], color=colour, marker=marker, linestyle="", label=name)
        for name, colour, marker in marks
    ]
    bands = [
        Patch(color=OFF, label="DCS off"),
        *([Patch(color=LABELLED, label="labelled bad")] if labels else []),
    ]
    figure.legend(handles=[*handles, *bands], loc="upper right", ncols=6, borderaxespad=0.2)
    return figure


def _panel(ax: Axes, table: NDArray[np.void], labels: Labels | None) -> None:
    lumi, status, score = table["lumi"], table["status"], np.clip(table["score"], 0.1, 1e4)
    top = max(3 * np.fmax.reduce(score, initial=1.0), 10)
    bands = [(table["cause"] == Cause.DCS_OFF, OFF), *([(labels.of(table)[1], LABELLED)] if labels else [])]
    for chosen, colour in bands:
        spans = np.split(lumi[chosen], np.flatnonzero(np.diff(lumi[chosen]) > 1) + 1) if chosen.any() else []
        ax.broken_barh([(span[0] - 0.5, len(span)) for span in spans], (0.09, top), color=colour, linewidth=1)
    ax.plot(lumi, np.clip(table["pca"], 0.1, top), ".", color="0.6", markersize=2)
    ax.plot(lumi[status == Status.GOOD], score[status == Status.GOOD], ".", color=GOOD, markersize=4)
    ax.plot(lumi[status == Status.BAD], score[status == Status.BAD], "o", color=BAD, markersize=4)
    unscored = lumi[status == Status.UNSCORED]
    ax.plot(unscored, np.full(len(unscored), top / 1.4), "x", color=UNSCORED)
    ax.axhline(1, color="k", linestyle=":", linewidth=1)
    ax.set(
        yscale="log",
        ylim=(0.09, top),
        xlim=(lumi[0] - 1 - 0.01 * np.ptp(lumi), lumi[-1] + 1 + 0.01 * np.ptp(lumi)),
    )
    ax.set_title(f"Run {table['run'][0]}")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_minor_locator(NullLocator())


def signal_map(judged: Judged) -> Figure:
    """Histogram against lumisection, for the histograms with the highest signals."""
    table, names = judged.verdicts.lumisections, judged.verdicts.names
    worst = judged.worst
    rows = np.sort(np.argsort(-np.nan_to_num(worst).max(axis=0), kind="stable")[:MAP_ROWS])
    figure, ax = axes(WIDTH, 1.9 + 0.24 * len(rows))
    colours = colormaps["RdBu_r"].with_extremes(bad="0.6")
    values = np.clip(worst[:, rows].T, 0.1, 10)
    image = ax.imshow(values, colours, LogNorm(0.1, 10), aspect="auto", interpolation="nearest")
    ticks = np.unique(np.linspace(0, len(table) - 1, 11).round().astype(int))
    ax.set_xticks(ticks, list(map(str, table["lumi"][ticks])))
    ax.set_yticks(range(len(rows)), [literal(_short(names[row])) for row in rows], fontsize=11)
    ax.minorticks_off()
    ax.tick_params(length=0)
    some = f": {len(rows)} of {len(names)} histograms" if len(rows) < len(names) else ""
    ax.set(xlabel="Lumisection", title=f"Run {table['run'][0]}{some}")
    figure.colorbar(
        image, ax=ax, label="Score", pad=0.01, fraction=0.03, aspect=4 + len(rows) / 2, format="{x:g}"
    )
    return figure


def trend(shown: Exhibit, along: Trend) -> Figure:
    """A rate or a moment against the lumisection, over the range that good data had."""
    figure, ax = axes(5.9, 5.2)
    lumi, good = shown.table["lumi"], shown.table["status"] == Status.GOOD
    entries = {
        "training": ax.axhspan(along.low, along.high, color=GOOD, alpha=0.12, linewidth=0),
        "good": ax.plot(lumi[good], along.values[good], ".", color=GOOD, markersize=4)[0],
        "not golden": ax.plot(lumi[~good], along.values[~good], ".", color=BAD, markersize=5)[0],
    }
    ax.plot(shown.lumi, along.values[lumi == shown.lumi], "ko", markersize=11, fillstyle="none")
    low, high = ax.get_ylim()
    ax.set(xlabel="Lumisection", ylabel=along.quantity, ylim=(low, high + 0.3 * (high - low)))
    ax.set_title(_title(shown), fontsize=12)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    legend(ax, entries)
    return figure


def exhibit(shown: Exhibit, bins: Bins) -> Figure:
    """A histogram over what was expected, with residuals in statistical errors. A map shows all three."""
    binning, counts, expected = shown.binning, bins.counts, bins.expected
    pulls = (counts - expected) / np.sqrt((2 * expected + counts) / 3 + 1e-30)
    reach, top = max(4.0, 1.1 * float(np.abs(pulls).max())), float(max(counts.max(), expected.max()))
    if binning.y is not None:
        return _maps(shown, binning.y, {"Data": counts, bins.against: expected}, pulls, reach)
    figure = Figure(figsize=(5.9, 5.2), layout="constrained")
    ax, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    edges = np.linspace(binning.x.low, binning.x.high, binning.x.bins + 1)
    data = ax.errorbar((edges[1:] + edges[:-1]) / 2, counts, np.sqrt(counts), fmt="k.", linewidth=1)
    rebuilt = ax.stairs(expected, edges, color=GOOD, linewidth=1.8)
    # A fault in a sparse tail would be lost on a linear axis.
    if max(counts[np.argmax(np.abs(pulls))], expected[np.argmax(np.abs(pulls))]) < 0.05 * top and top > 100:
        ax.set(yscale="log", ylim=(0.5, 30 * top))
    else:
        ax.set_ylim(0, 1.4 * top)
    ax.set_ylabel("Entries")
    ax.set_title(_title(shown), fontsize=12)
    legend(ax, {"Data": data.lines[0], bins.against: rebuilt})
    lower.stairs(pulls, edges, color=BAD, fill=True)
    lower.set(ylim=(-reach, reach), xlim=(edges[0], edges[-1]))
    lower.set_ylabel("Pull", loc="center")
    figure.align_ylabels()
    return figure


def _maps(shown: Exhibit, y: Axis, contents: Mapping[str, Floats], pulls: Floats, reach: float) -> Figure:
    """Bins are drawn square, so a disk is round and a strip is long, within a factor of three."""
    x, top = shown.binning.x, max(float(np.quantile(values, 0.999)) for values in contents.values())
    box = float(np.clip(y.bins / x.bins, 1 / 3, 3))
    side = min(4.9, 5.5 / box)
    figure = Figure(figsize=(max(3 * (side + 1), 8), 1.2 + side * box), layout="constrained")
    figure.suptitle(_title(shown, ": "), fontsize=13)
    panels = [(name, values, "viridis", 0.0, top) for name, values in contents.items()]
    panels.append(("Pull", pulls, "RdBu_r", -reach, reach))
    for ax, (name, values, colours, low, high) in zip(figure.subplots(1, 3), panels, strict=True):
        extent, grid = (x.low, x.high, y.low, y.high), values.reshape(y.bins, x.bins)
        image = ax.imshow(grid, colours, vmin=low, vmax=high, aspect="auto", origin="lower", extent=extent)
        ax.set_box_aspect(box)
        ax.set_title(name, fontsize=12)
        figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.15 / side, 1)))
    return figure


def _title(shown: Exhibit, joint: str = "\n") -> str:
    verdict = "" if np.isnan(shown.score) else f", {shown.cause!s} {shown.score:.3g}"
    return literal(f"{_short(shown.name)}{joint}Run {shown.run}, lumisection {shown.lumi}{verdict}")


def plane(runs: NDArray[np.void], bad: Doubles | None) -> Figure:
    """The runs in the plane of the first two principal components. Far ones are drawn at its edge."""
    figure, ax = axes(7.5, 5.6)
    placed = np.isfinite(runs["plane"]).all(axis=1)
    reach = 3 * max(float(np.quantile(np.abs(runs["plane"][placed]), 0.75)), 1.0) if placed.any() else 1.0
    x, y = np.clip(runs["plane"], -reach, reach).T
    entries = {}
    for name, chosen, colour in (("GOOD", ~runs["grey"], GOOD), ("GREY", runs["grey"], "0.35")):
        (entries[name],) = ax.plot(x[chosen], y[chosen], "o", color=colour, markersize=6, alpha=0.8)
    if bad is not None:
        (entries["labelled bad"],) = ax.plot(
            x[bad > 0], y[bad > 0], "o", color=BAD, markersize=11, fillstyle="none"
        )
    # The worst runs are numbered first, and no number is written over another.
    numbered: list[int] = []
    for at in np.argsort(-np.nan_to_num(runs["score"]), kind="stable").tolist():
        near = (np.abs(x[numbered] - x[at]) < 0.22 * reach) & (np.abs(y[numbered] - y[at]) < 0.1 * reach)
        if placed[at] and not near.any() and len(numbered) < NUMBERED_RUNS:
            numbered.append(at)
            side = -1 if x[at] > 0.7 * reach else 1
            align = "right" if side < 0 else "left"
            ax.annotate(
                str(runs["run"][at]),
                (x[at], y[at]),
                (6 * side, 3),
                textcoords="offset points",
                fontsize=9,
                ha=align,
            )
    ax.set(xlim=(-1.06 * reach, 1.06 * reach), ylim=(-1.06 * reach, 1.6 * reach))
    ax.set(xlabel="First component", ylabel="Second component")
    if not placed.all():
        ax.set_title(f"Not drawn: {np.sum(~placed)} with missing values")
    legend(ax, entries)
    return figure


def _short(name: str) -> str:
    text = " ".join(name.split())
    return text if len(text) <= 48 else f"{text[:14]}…{text[-33:]}"
