"""The plots that only certification needs."""

from collections.abc import Mapping

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from datacert.conditions import Doubles
from datacert.findings import Trend
from datacert.kernels import Floats
from datacert.performance import Labels
from datacert.verdicts import Cause, Status, Verdicts
from hltml.cert.exhibits import Bins, Exhibit
from hltml.report.marks import Mark
from hltml.report.plots import COLOURS, Axis, Boxes, Line, Plot, Points, literal

GOOD, BAD, UNSCORED, LABELLED, OFF = COLOURS[0], COLOURS[1], COLOURS[3], "#ffd9a0", "0.8"
MAP_ROWS = 40
LEVELS = (0.7, "0.7 to 1", "#b9d7f2"), (1, "1 to 10", "#f08a6c"), (10, "above 10", BAD)
"""Of the score in a map: from where, its name and its colour."""
NUMBERED_RUNS = 25


def _lumisection_axis(lumi: NDArray[np.int64]) -> Axis:
    margin = 1 + 0.01 * np.ptp(lumi)
    return Axis("Lumisection", (lumi[0] - margin, lumi[-1] + margin), "whole")


def _spans(lumi: NDArray[np.int64], least: float) -> Doubles:
    """The edges of each range of consecutive lumisections, at least so wide. Shape (ranges, 2)."""
    breaks = np.diff(lumi, prepend=-1, append=-1) != 1
    first, last = lumi[breaks[:-1]], lumi[breaks[1:]]
    pad = np.maximum(least - (last - first), 1) / 2
    return np.column_stack([first - pad, last + pad])


def scores(table: NDArray[np.void], labels: Labels | None = None, marked: int | None = None) -> Plot:
    """One run's score against the lumisection, over bands for the DCS bits and the labels."""
    lumi, status, score = table["lumi"], table["status"], np.clip(table["score"], 0.11, 1e4)
    highest = float(np.fmax.reduce(score, initial=2.0))
    top = highest * (10 * highest) ** 0.6
    y = Axis("Score", (0.1, top), "log")
    plot = Plot(_lumisection_axis(lumi), y, title=f"Run {table['run'][0]}", targets=[1], height=3.4)
    bands = [("DCS off", OFF, table["cause"] == Cause.DCS_OFF)]
    for name, colour, rows in bands + ([("labelled bad", LABELLED, labels.of(table)[1])] if labels else []):
        if len(spans := _spans(lumi[rows], np.ptp(lumi) / 300)):
            plot.marks.append(Boxes(spans, np.tile([0.1, 1.3 * highest], (len(spans), 1)), colour, name))
    for kind, colour, marker, size, values in (
        (Status.GOOD, GOOD, "s", 1.5, score),
        (Status.BAD, BAD, "o", 3.5, score),
        (Status.UNSCORED, UNSCORED, "v", 3.5, np.full(len(lumi), highest)),
    ):
        if (rows := (status == kind) & np.isfinite(values)).any():
            name = str(kind) * (kind == Status.UNSCORED)
            plot.marks.append(Points(lumi[rows], values[rows], colour, name, marker, size=size))
    if marked is not None:
        plot.marks.append(Line([marked] * 2, [0.1, 1.3 * highest], "k", f"lumisection {marked}", ":"))
    return plot


def signal_map(verdicts: Verdicts, worst: Floats) -> Plot:
    """Histogram against lumisection, for the histograms with the highest signals."""
    table, names = verdicts.lumisections, verdicts.names
    columns = np.sort(np.argsort(-np.nan_to_num(worst).max(axis=0), kind="stable")[:MAP_ROWS])[::-1]
    some = f": {len(columns)} of {len(names)} histograms" if len(columns) < len(names) else ""
    y = Axis("", (-0.6, len(columns) + 4.6), ticks={row: _short(names[at]) for row, at in enumerate(columns)})
    title, lumi = f"Run {table['run'][0]}{some}", table["lumi"]
    plot = Plot(_lumisection_axis(lumi), y, title=title, width=11.8, height=2.2 + 0.24 * len(columns))
    levels = [(name, colour, worst > start) for start, name, colour in LEVELS]
    for name, colour, cells in (("unscored", OFF, np.isnan(worst)), *levels):
        spans = [_spans(lumi[cells[:, at]], np.ptp(lumi) / 500) for at in columns]
        if len(rows := np.repeat(np.arange(len(columns)), list(map(len, spans)))):
            plot.marks.append(Boxes(np.vstack(spans), np.add.outer(rows, [-0.42, 0.42]), colour, name))
    return plot


def trend(shown: Exhibit, along: Trend) -> Plot:
    """A rate or a moment against the lumisection, over the range that good data had."""
    lumi, good = shown.table["lumi"], shown.table["status"] == Status.GOOD
    x, here = _lumisection_axis(lumi), lumi == shown.lumi
    marks: list[Mark] = [
        Boxes([[lumi[0], lumi[-1]]], [[along.low, along.high]], "#e3eefa", "training"),
        Points(lumi[good], along.values[good], GOOD, "good", "s", size=1.5),
        Points(lumi[~good], along.values[~good], BAD, "not golden", size=2.5),
        Points(lumi[here], along.values[here], "k", marker="D"),
    ]
    return Plot(x, Axis(along.quantity), marks, _title(shown), height=5)


def exhibit(shown: Exhibit, bins: Bins) -> Plot | Figure:
    """A histogram over what was expected, with residuals in statistical errors. A map shows all three."""
    axis, counts, expected = shown.binning.x, bins.counts, bins.expected
    pulls = (counts - expected) / np.sqrt((2 * expected + counts) / 3 + 1e-30)
    reach, top = max(4.0, 1.1 * float(np.abs(pulls).max())), float(max(counts.max(), expected.max()))
    if shown.binning.y is not None:
        return _maps(shown, {"Data": counts, bins.against: expected}, pulls, reach)
    # A fault in a sparse tail would be lost on a linear axis.
    sparse = top > 100 and np.maximum(counts, expected)[np.argmax(np.abs(pulls))] < 0.05 * top
    y = Axis("Entries", (0.5, 30 * top), "log") if sparse else Axis("Entries", (0, 1.4 * top))
    edges, x = np.linspace(axis.low, axis.high, axis.bins + 1), Axis("", (axis.low, axis.high))
    cells, bars = np.column_stack([edges[:-1], edges[1:]]), (counts - counts**0.5, counts + counts**0.5)
    marks: list[Mark] = [
        Line(cells.ravel(), expected.repeat(2), GOOD, bins.against),
        Points(cells.mean(axis=1), counts, "k", "Data", y_bars=bars, size=2.5),
    ]
    lower = Plot(x, Axis("Pull", (-reach, reach)), [Boxes(cells, np.outer(pulls, [0, 1]), BAD)])
    return Plot(x, y, marks, _title(shown), ratio=lower, height=4)


def _maps(shown: Exhibit, contents: Mapping[str, Floats], pulls: Floats, reach: float) -> Figure:
    """Bins are drawn square, so a disk is round and a strip is long, within a factor of three."""
    (x, y), top = shown.binning.axes, max(float(np.quantile(values, 0.999)) for values in contents.values())
    box = float(np.clip(y.bins / x.bins, 1 / 3, 3))
    side = min(4.9, 5.5 / box)
    # In inches. A layout engine, and minor ticks, would each take longer than a whole ordinary plot.
    pitch = side + 1.6
    width, height = max(3 * pitch, 8), 1.25 + side * box
    figure = Figure(figsize=(width, height))
    figure.suptitle(literal(_title(shown)), y=1 - 0.08 / height, fontsize=13)

    def axes(left: float, across: float) -> Axes:
        left += (width - 3 * pitch) / 2
        return figure.add_axes((left / width, 0.45 / height, across / width, side * box / height))

    panels = [(name, values, "viridis", 0.0, top) for name, values in contents.items()]
    panels.append(("Pull", pulls, "RdBu_r", -reach, reach))
    with rc_context({"xtick.minor.visible": False, "ytick.minor.visible": False}):
        for index, (name, values, colours, low, high) in enumerate(panels):
            ax, grid = axes(left := 0.65 + index * pitch, side), values.reshape(y.bins, x.bins)
            extent = x.low, x.high, y.low, y.high
            image = ax.imshow(
                grid, colours, vmin=low, vmax=high, aspect="auto", origin="lower", extent=extent
            )
            ax.set_title(name, fontsize=12, y=1)
            figure.colorbar(image, cax=axes(left + side + 0.08, 0.15))
    return figure


def _title(shown: Exhibit) -> str:
    lumis = shown.together if len(shown.together) > 1 and shown.trend is None else [shown.lumi]
    return f"{shown.run}:{'-'.join(dict.fromkeys(map(str, (min(lumis), max(lumis)))))}  {_short(shown.name)}"


def plane(runs: NDArray[np.void], bad: Doubles | None) -> Plot:
    """The runs in the plane of the first two principal components. Far ones are drawn at its edge."""
    placed = np.isfinite(runs["plane"]).all(axis=1)
    sizes = np.quantile(np.abs(runs["plane"][placed]), 0.75, axis=0) if placed.any() else np.zeros(2)
    across, up = reach = 3 * np.maximum(sizes, 1.0)
    points = np.clip(runs["plane"], -reach, reach)
    # The worst runs are numbered first, and no number is written over another.
    numbered: list[int] = []
    for at in np.argsort(-np.nan_to_num(runs["score"]), kind="stable").tolist():
        near = (np.abs(points[numbered] - points[at]) < reach * (0.24, 0.1)).all(axis=1)
        if placed[at] and not near.any() and len(numbered) < NUMBERED_RUNS:
            numbered.append(at)
    axes = (
        Axis("First component", (-1.06 * across, 1.3 * across)),
        Axis("Second component", (-1.06 * up, 1.7 * up)),
    )
    title = "" if placed.all() else f"Not drawn: {np.sum(~placed)} with missing values"
    plot = Plot(*axes, title=title, width=7.5, height=5.6)
    if bad is not None:
        plot.marks.append(Points(points[bad > 0, 0], points[bad > 0, 1], COLOURS[2], "labelled bad", size=11))
    for name, chosen, colour in (("GOOD", ~runs["grey"], GOOD), ("GREY", runs["grey"], "0.35")):
        plot.marks.append(Points(points[chosen, 0], points[chosen, 1], colour, name))
    notes = list(map(str, runs["run"][numbered]))
    plot.marks.append(Points(points[numbered, 0], points[numbered, 1], "k", notes=notes, size=0.1))
    return plot


def _short(name: str) -> str:
    text = " ".join(name.split())
    return text if len(text) <= 48 else f"{text[:14]}…{text[-33:]}"
