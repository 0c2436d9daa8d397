"""The pages of ``hltml flav evaluate``."""

from collections.abc import Mapping

import numpy as np

from flavtag.validation.performance import CLASSES, WORKING_POINTS, JetTally
from flavtag.validation.stages import OBSERVABLES, Observable
from hltml.report import Report, plots
from nn_core.metrics import Estimate, Histogram

CURVE = np.linspace(0.1, 1, 91)


def describe_performance(report: Report, tally: JetTally) -> None:
    """Add purities, mis-tag rates and the tags' shapes."""
    counts = ", ".join(f"{count:,} {name}" for name, count in tally.counts.items())
    report.section(
        "Purity and efficiency",
        f"Jets: {counts}. {tally.losses}. An untagged jet counts as failing every cut."
        " Purities are for this sample's mix of flavours, and the bc tag picks c against b alone.",
    )
    tags = tally.judged_tags
    purities = {OBSERVABLES[tag].label: (CURVE, tally.roc(tag).purity_at(CURVE)) for tag in tags}
    report.figure("purity", purity_plot(purities))
    report.metrics |= {"jets": tally.counts, "untagged_jets": tally.untagged}
    rates = {tag: _add_mistags(report, tally, tag) for tag in tags}

    rows = []
    for tag in tags:
        roc, points = tally.roc(tag), WORKING_POINTS[tag]
        cuts, purity = roc.threshold_at(points), roc.purity_at(points)
        report.metrics[tag] = {
            "auc": roc.auc(),
            "efficiency": points,
            "cut": cuts,
            "purity": purity,
            "mistag": rates[tag],
        }
        for row, point in enumerate(points):
            passing = (rates[tag][name][row] * 100 if name in rates[tag] else None for name in tally.labelled)
            rows.append([OBSERVABLES[tag].label, round(100 * point), cuts[row], purity[row] * 100, *passing])
    passes = (f"{name} passes [%]" for name in tally.labelled)
    report.table(["Tag", "Efficiency [%]", "Cut", "Purity [%]", *passes], rows)
    report.table(["Tag", "AUC"], [[OBSERVABLES[tag].label, report.metrics[tag]["auc"]] for tag in tags])

    report.section("Tags and vertices")
    for name in (*CLASSES, "NumVertices"):
        _add_shapes(report, tally, OBSERVABLES[name])
    shares = {name: tally.vertex_shares(name) for name in tally.labelled}
    report.metrics["vertex_shares"] = shares
    report.table(
        ["Flavour", "1 vertex [%]", "2 vertices [%]", "3 or more [%]"],
        [[name, *(share[column] * 100 for column in range(3))] for name, share in shares.items()],
    )


def describe_inputs(report: Report, tally: JetTally) -> None:
    """Add the shape of each tag input."""
    report.section(
        "Inputs", "The outer bins include what lies beyond them, such as the marks of a missing track."
    )
    for observable in OBSERVABLES.values():
        if observable.stage == "inputs":
            _add_shapes(report, tally, observable)


def purity_plot(curves: Mapping[str, tuple[np.typing.ArrayLike, Estimate]], title: str = "") -> plots.Plot:
    """Purity against efficiency, on the whole unit square."""
    figure = plots.curves(curves, "Efficiency", "Purity", title=title)
    figure.y.limits = 0, 1.04
    return figure


def shape_plot(histograms: Mapping[str, Histogram], observable: Observable, title: str = "") -> plots.Plot:
    """Shapes on the axes that suit the observable."""
    steps = np.diff(observable.edges)
    even, counts = bool(np.allclose(steps, steps[0])), observable.edges[0] % 1 == 0.5
    figure = plots.shapes(histograms, observable.label, title=title, log=even and not counts)
    if not even:
        figure.x.scale = "log"
    return figure


def _add_mistags(report: Report, tally: JetTally, tag: str) -> dict[str, Estimate]:
    signal, backgrounds = CLASSES[tag]
    rocs = {name: tally.roc(tag, name) for name in backgrounds if name in tally.labelled}
    curves = {f"{name} jets": (CURVE, roc.mistag_at(CURVE)) for name, roc in rocs.items()}
    title = OBSERVABLES[tag].label
    report.figure(
        f"mistag_{tag}",
        plots.curves(curves, f"{signal} efficiency", "Mis-tag rate", title=title, log=True, top=1),
    )
    return {name: roc.mistag_at(WORKING_POINTS[tag]) for name, roc in rocs.items()}


def _add_shapes(report: Report, tally: JetTally, observable: Observable) -> None:
    histograms = {name: tally.histogram(observable.name, (name,)) for name in tally.labelled}
    report.figure(observable.name, shape_plot(histograms, observable))
