"""The tables and plots that compare classifiers on the same objects. Each keeps its colour throughout."""

from collections.abc import Mapping, Sequence

import numpy as np

from hltml.report import Report, plots
from nn_core.metrics import Estimate, Interval
from nn_core.stats.contest import Contest

_EFFICIENCIES = np.linspace(0.2, 1, 161)[:-1]
HIGH = 1 - np.geomspace(0.2, 0.002, 100)
_HIGH_TICKS = (0.8, 0.9, 0.94, 0.97, 0.98, 0.99, 0.995)


def summarise(
    report: Report, contest: Contest, reference: str, efficiencies: Sequence[float]
) -> dict[str, object]:
    """Add a table of AUCs and rejections and, for several classifiers, one of gains. Returns the figures."""
    figures: dict[str, object] = {}
    rows, gains = [], []
    for name, auc in contest.auc.items():
        rejection = contest.roc(name).rejection_at(efficiencies)
        rows.append([name, auc, *(rejection[k] for k in range(len(efficiencies)))])
        own = {"auc": auc, "auc_unweighted": contest.unweighted_auc[name], "efficiencies": efficiencies}
        figures[name] = own = own | {"rejection": rejection}
        if name != reference:
            ahead, gain = contest.auc_difference(name, reference), contest.gain(name, reference, efficiencies)
            gains.append([name, ahead, *(gain[k] for k in range(len(efficiencies)))])
            own |= {"reference": reference, "auc_difference": ahead, "rejection_ratio": gain}
    report.table(["", "AUC", *(f"rejection at {100 * e:g}%" for e in efficiencies)], rows)
    if gains:
        report.table(
            ["", "AUC difference", *(f"ratio at {100 * e:g}%" for e in efficiencies)],
            gains,
            f"Against {reference}. The errors are paired: they allow for both seeing the same objects.",
        )
    return figures


def draw_rocs(
    report: Report,
    contest: Contest,
    reference: str,
    sides: tuple[str, str],
    marks: Mapping[str, Mapping[str, float]],
) -> None:
    """Rejection against efficiency, and again for the highest. `marks` has each classifier's thresholds."""
    signal, background = sides
    for suffix, grid in (("", _EFFICIENCIES), (" high", HIGH)):
        series = {name: (grid, _resolved(contest.roc(name).rejection_at(grid))) for name in contest.auc}
        ratios = {name: _resolved(contest.gain(name, reference, grid)) for name in contest.auc}
        figure = plots.curves(
            series,
            f"{signal} efficiency",
            f"{background} rejection",
            log=True,
            ratio_to=reference if len(series) > 1 else None,
            ratios=ratios,
        )
        for index, name in enumerate(contest.auc):
            if points := marks.get(name):
                roc = contest.roc(name)
                places = np.searchsorted(roc.thresholds, list(points.values()))
                x, y = roc.efficiency[places].value, roc.mistag[places].inverse().value
                y = np.where((grid[0] <= x) & (x <= grid[-1]) & np.isfinite(y), y, np.nan)
                figure.marks.append(plots.Points(x, y, plots.colour(index), notes=list(points)))
        if suffix:
            stretch(figure.x)
        figure.x.limits = grid[0], grid[-1] if suffix else 1
        if figure.ratio:
            figure.ratio.y.label = f"Ratio to\n{shorten(reference, 14)}"
        report.figure(f"roc {signal} {background}{suffix}", figure)


def stretch(axis: plots.Axis) -> None:
    """Make an axis of efficiency resolve the `HIGH` ones."""
    axis.scale, axis.ticks = "logit", {tick: f"{100 * tick:g}%" for tick in _HIGH_TICKS}


def _resolved(estimate: Estimate) -> Estimate:
    """NaN where it rests on one or two background objects, whose error band would fill the plot."""
    known = estimate.error < 0.6 * estimate.value
    return Interval(*(np.where(known, x, np.nan) for x in (estimate.value, estimate.error, *estimate.bounds)))


def shorten(text: str, most: int) -> str:
    """Keeps the end, where the names of branches differ."""
    return text if len(text) <= most else f"\N{HORIZONTAL ELLIPSIS}{text[1 - most :]}"
