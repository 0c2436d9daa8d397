"""The tables and plots of a tau evaluation."""

from collections.abc import Mapping

import numpy as np

from hltml.report import Report, plots
from hltml.report.contest import HIGH, stretch
from hltml.report.plots import Tex
from nn_core.metrics import Doubles, Estimate
from nn_core.stats.tally import Tally
from tauid.card import Choice
from tauid.layout import TITLES, ProngClass
from tauid.validation.performance import ClassPerformance, Point, gains, roc
from tauid.validation.tally import Key

_NETWORKS = {"pooled": "Pooled network", "rnn": "RNN", "deepset": "Deep set"}
_AXES = {
    "pt": (Tex(r"$p_\mathrm{T}$ [GeV]"), "pT"),
    "eta": (Tex(r"$\eta$"), "eta"),
    "mu": (Tex(r"$\mu$"), "pile-up"),
}
_EFFICIENCIES = np.linspace(0.3, 0.995, 140)
# Where the rejection rests on fewer than about ten jets, a curve shows only their positions.
_WORST_RELATIVE_ERROR = 0.35


def identifier_names(architecture: str) -> dict[Choice, str]:
    """How each identifier is labelled."""
    return {"network": _NETWORKS.get(architecture, "Network"), "bdt": "BDT"}


def summarise(
    report: Report, classes: Mapping[ProngClass, ClassPerformance], names: Mapping[Choice, str]
) -> None:
    """Add the table of all working points, and that of who decided."""
    header = ["Class", "Working point", "Target [%]"]
    for choice in names:
        header += [f"{names[choice]} efficiency [%]", f"{names[choice]} rejection"]
    rows = []
    for prongs, measured in classes.items():
        for name, point in next(iter(measured.points.values())).items():
            row: list[object] = [TITLES[prongs], name.replace("_", " "), round(100 * point.target, 3)]
            for points in map(measured.points.get, names):
                row += [points[name].efficiency * 100, points[name].rejection] if points else [None, None]
            rows.append([*row, measured.gain.get(name)] if len(names) > 1 else row)
    caption = "Rejection is one over the fraction of jets that pass."
    if len(names) > 1:
        header.append("Gain")
        caption += (
            " The gain is the ratio of the two rejections, each taken at exactly the target efficiency; its"
            " error allows for the candidates being the same. A class without a network has only the BDT."
        )
    report.table(header, rows, caption)
    report.table(
        ["Class", "Sample", "Decided by the network", "Decided by the BDT", "Unscored"],
        [
            [TITLES[prongs], kind, counts["network"], counts["bdt"], counts["unscored"]]
            for prongs, measured in classes.items()
            for kind, counts in measured.candidates.items()
        ],
        "Unweighted counts. The network's figures include what it left to the BDT; unscored candidates fail.",
    )


def rejection_curves(
    tally: Tally[Key], prongs: ProngClass, names: Mapping[Choice, str], grid: Doubles = _EFFICIENCIES
) -> plots.Plot:
    """Rejection against efficiency, with the ratio to the BDT."""
    series, shown = {}, np.ones(len(grid))
    for choice, name in names.items():
        rejection = roc(tally, prongs, choice).rejection_at(grid)
        known = np.logical_or.accumulate(rejection.error < _WORST_RELATIVE_ERROR * rejection.value)
        series[name] = (grid, Estimate(np.where(known, rejection.value, np.nan), rejection.error))
        shown[~known] = np.nan
    ratio_to, ratios = None, None
    if len(names) > 1:
        ratio_to, one = names["bdt"], Estimate(shown, 0 * shown)
        ratios = {names["network"]: gains(tally, prongs, grid) / one, ratio_to: one}
    figure = plots.curves(
        series,
        "Tau efficiency",
        "Jet rejection",
        title=TITLES[prongs],
        log=True,
        ratio_to=ratio_to,
        ratios=ratios,
    )
    # With few jets only the end of a curve is known, which should not fill the plot.
    figure.x.limits = grid[0], grid[-1]
    return figure


def _marks(points: Mapping[str, Point], grid: Doubles, index: int, named: bool) -> plots.Points:
    x, y = np.array([(point.efficiency.value, point.rejection.value) for point in points.values()]).T
    y = np.where((grid[0] <= x) & (x <= grid[-1]) & np.isfinite(y), y, np.nan)
    notes = [name.replace("_", " ") if named else "" for name in points]
    return plots.Points(x, y, plots.colour(index), notes=notes)


def describe(
    report: Report,
    tally: Tally[Key],
    prongs: ProngClass,
    measured: ClassPerformance,
    names: Mapping[Choice, str],
    working_point: str,
) -> None:
    """Add the section of one class, showing `working_point` against each variable."""
    title = TITLES[prongs]
    areas = " and ".join(f"{area} for the {names[choice]}" for choice, area in measured.auc.items())
    report.section(f"{title.capitalize()} candidates", f"The area under the ROC curve is {areas}.")
    caption = "Cutting on the flat score, as far as about ten jets are left. Dots are the working points."
    for suffix, grid in (("", _EFFICIENCIES), ("_high", HIGH)):
        figure = rejection_curves(tally, prongs, names, grid)
        figure.marks += [
            _marks(measured.points[c], grid, k, bool(suffix) and k == 0) for k, c in enumerate(names)
        ]
        if suffix:
            stretch(figure.x)
        report.figure(f"{prongs}_roc{suffix}", figure, caption)
    for choice, name in names.items():
        shapes = {kind: tally[Key(prongs, kind == "Taus", "score", choice)] for kind in ("Taus", "Jets")}
        figure = plots.shapes(shapes, f"{name} score", title=title, log=True)
        report.figure(f"{prongs}_score_{choice}", figure, f"The {name} score, before flattening.")

    points = {name: measured.points[choice][working_point] for choice, name in names.items()}
    title = f"{title}, {working_point.replace('_', ' ')}"
    any_point = next(iter(points.values()))
    for quantity, ylabel in (("efficiency", "Tau efficiency"), ("rejection", "Jet rejection")):
        for variable, trend in any_point.against.items():
            trends = {name: point.against[variable] for name, point in points.items()}
            label, words = _AXES[variable]
            figure = plots.binned(
                {name: getattr(each, quantity) for name, each in trends.items()},
                trend.edges,
                label,
                ylabel,
                title=title,
                log=quantity == "rejection",
                logx=variable == "pt",
                targets=[any_point.target] if quantity == "efficiency" else [],
            )
            caption = f"{ylabel} against {words}."
            if quantity == "efficiency" and trend.degrees_of_freedom:
                fits = (f"{name} {each.chi2:.0f}/{each.degrees_of_freedom}" for name, each in trends.items())
                caption += f" χ²/ndf of a constant: {', '.join(fits)}."
            report.figure(f"{prongs}_{quantity}_{variable}", figure, caption)
