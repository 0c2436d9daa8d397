"""The plots that only certification needs."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from numpy.typing import NDArray

from datacert.certifier import Judged
from datacert.conditions import Doubles
from datacert.performance import Labels
from datacert.verdicts import Cause, Status
from hltml.cert.outcome import Exhibit
from hltml.report.plots import COLOURS, axes, legend, literal

GOOD, BAD, UNSCORED, LABELLED, OFF = COLOURS[0], COLOURS[1], COLOURS[3], "#ffd9a0", "0.75"
WIDTH = 17.7
MAP_ROWS = 40
_COLUMNS = 3


def scores(runs: Sequence[NDArray[np.void]], labels: Labels | None) -> Figure:
    """A panel for each run: score against lumisection, over bands for the DCS bits and the labels."""
    rows = -(-len(runs) // _COLUMNS)
    figure = Figure(figsize=(WIDTH, 0.7 + 2.3 * rows))
    # Margins in inches. Automatic layout would take longer than drawing all the panels.
    height = figure.get_figheight()
    figure.subplots_adjust(0.05, 0.62 / height, 0.99, 1 - 0.75 / height, wspace=0.13, hspace=0.42)
    for index, table in enumerate(runs):
        ax = figure.add_subplot(rows, _COLUMNS, index + 1)
        _panel(ax, table, labels)
        ax.set_xlabel("Lumisection" * (index >= len(runs) - _COLUMNS))
        ax.set_ylabel("Score" * (index % _COLUMNS == 0))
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
    rows = np.sort(np.argsort(-np.nan_to_num(judged.worst).max(axis=0), kind="stable")[:MAP_ROWS])
    figure, ax = axes(WIDTH, 1.9 + 0.24 * len(rows))
    colours = colormaps["RdBu_r"].with_extremes(bad="0.6")
    values = np.clip(judged.worst[:, rows].T, 0.1, 10)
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


def exhibit(shown: Exhibit) -> Figure:
    """A histogram over its reconstruction, with residuals in statistical errors. A map shows all three."""
    flagged, binning, counts = shown.flagged, shown.histogram.binning, shown.histogram.counts[0]
    pulls = 2 * (np.sqrt(counts + 3 / 8) - np.sqrt(shown.reconstruction + 3 / 8))  # Anscombe's residual
    reach = max(4.0, 1.1 * float(np.abs(pulls).max()))
    title = f"Run {flagged.run}, lumisection {flagged.lumi}: {flagged.cause!s}, {flagged.score:.3g}"
    figure = Figure(figsize=(5.9, 5.2), layout="constrained")
    if binning.y is not None:
        figure.suptitle(title, fontsize=14)
        extent = (binning.x.low, binning.x.high, binning.y.low, binning.y.high)
        top = float(max(counts.max(), shown.reconstruction.max()))
        panels = [
            ("Data", counts, "viridis", 0.0, top),
            ("Reconstruction", shown.reconstruction, "viridis", 0.0, top),
        ]
        panels.append(("Residual / error", pulls, "RdBu_r", -reach, reach))
        for ax, (name, values, colours, low, high) in zip(
            figure.subplots(1, 3, sharey=True), panels, strict=True
        ):
            grid = values.reshape(binning.y.bins, binning.x.bins)
            image = ax.imshow(
                grid, colours, vmin=low, vmax=high, aspect="auto", origin="lower", extent=extent
            )
            figure.colorbar(image, ax=ax, location="bottom", aspect=10, pad=0.02, ticks=MaxNLocator(2))
            ax.set_title(name, fontsize=12)
        return figure
    ax, lower = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    edges = np.linspace(binning.x.low, binning.x.high, binning.x.bins + 1)
    data = ax.errorbar((edges[1:] + edges[:-1]) / 2, counts, np.sqrt(counts), fmt="k.", linewidth=1)
    rebuilt = ax.stairs(shown.reconstruction, edges, color=GOOD, linewidth=1.8)
    ax.set(ylabel="Entries", title=title, ylim=(0, 1.4 * max(counts.max(), shown.reconstruction.max())))
    legend(ax, {"Data": data.lines[0], "Reconstruction": rebuilt})
    lower.stairs(pulls, edges, color=BAD, fill=True)
    lower.set(ylim=(-reach, reach), xlabel=literal(_short(shown.histogram.name)))
    lower.set_xlim(edges[0], edges[-1])
    lower.set_ylabel("Res. / err.", loc="center")
    figure.align_ylabels()
    return figure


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
    ax.set(xlim=(-1.06 * reach, 1.06 * reach), ylim=(-1.06 * reach, 1.6 * reach))
    ax.set(xlabel="First component", ylabel="Second component")
    if not placed.all():
        ax.set_title(f"Not drawn: {np.sum(~placed)} with missing values")
    legend(ax, entries)
    return figure


def _short(name: str) -> str:
    text = " ".join(name.split())
    return text if len(text) <= 48 else f"{text[:14]}…{text[-33:]}"
