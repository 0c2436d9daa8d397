"""The pages of ``hltml flav compare``."""

from collections.abc import Mapping

import numpy as np

from flavtag.events import Floats
from flavtag.results import TAGS
from flavtag.validation.comparison import STAGE_SIGMAS
from flavtag.validation.performance import FLAVOURS, WORKING_POINTS
from flavtag.validation.stages import OBSERVABLES, STAGES
from flavtag.validation.verdict import Comparison
from hltml.flavour.evaluate_report import CURVE, purity_plot, shape_plot
from hltml.report import Report, plots
from nn_core.metrics import Histogram


def describe_verdict(report: Report, found: Comparison) -> None:
    """Add the first stage that differs, and the purity curves."""
    shared, tolerances = found.shared, found.tolerances
    report.section("Verdict", " ".join(found.summary()))
    report.text(
        f"A is {found.a.name} and B is {found.b.name}. They share {shared.count:,} events, matched by"
        f" {shared.by}; {shared.unmatched[0]:,} of A and {shared.unmatched[1]:,} of B are left out."
        f" In A, {found.a.tally.losses}. In B, {found.b.tally.losses}."
    )
    rows = []
    for stage in STAGES:
        worst = found.worst(stage)
        verdict = "differs" if found.reasons(stage) else "agrees" if worst else "not tested"
        gap = (worst.observable, worst.flavour, worst.gap, tolerances.of(worst)) if worst else (None,) * 4
        rows.append([stage, verdict, *gap])
    report.table(
        ["Stage", "Verdict", "Worst observable", "Jets", "Gap", "Tolerance"],
        rows,
        "A gap is the largest distance between two cumulative distributions. It counts if it is"
        f" {STAGE_SIGMAS:g} errors above its tolerance. Errors of differences allow for the events being the"
        " same.",
    )
    report.metrics |= {
        "first_difference": found.first_difference,
        "stages": {stage: found.reasons(stage) for stage in STAGES},
        "nets": sorted({*found.nets, *found.shifted_nets}),
        "purities_agree": found.purities_agree,
        "tolerances": tolerances.model_dump(),
        "events": {"shared": shared.count, "unmatched": shared.unmatched, "matched_by": shared.by},
        "jets_in_common": found.jets_in_common,
        "identical_inputs": {"between_models": found.between_models, "from_reference": found.from_reference},
        "distances": found.distances,
    }
    if found.purity_differences:
        _describe_purities(report, found)


def _describe_purities(report: Report, found: Comparison) -> None:
    report.section("Purity of both chains")
    sides = {"A": found.a, "B": found.b}
    curves = {
        f"{OBSERVABLES[tag].label}, {letter}": (CURVE, side.tally.roc(tag).purity_at(CURVE))
        for tag in found.purity_differences
        for letter, side in sides.items()
    }
    figure = purity_plot(curves, f"A: {found.a.name}\nB: {found.b.name}")
    report.figure("purity_of_both", _in_pairs(figure))

    rows, report.metrics["purity"] = [], {}
    for tag, difference in found.purity_differences.items():
        points = WORKING_POINTS[tag]
        a, b = (side.tally.roc(tag).purity_at(points) for side in sides.values())
        report.metrics["purity"][tag] = {"efficiency": points, "a": a, "b": b, "difference": difference}
        rows += [
            [OBSERVABLES[tag].label, round(100 * point), a[row] * 100, b[row] * 100, difference[row] * 100]
            for row, point in enumerate(points)
        ]
    report.table(["Tag", "Efficiency [%]", "Purity A [%]", "Purity B [%]", "B - A"], rows)


def describe_stages(report: Report, found: Comparison) -> None:
    """Add every observable of every stage, with the two sides overlaid."""
    for stage in STAGES:
        why = "; ".join(found.reasons(stage))
        report.section(stage.capitalize(), f"This stage differs: {why}." if why else "")
        gaps = [distance for distance in found.distances if distance.stage == stage]
        for name in dict.fromkeys(distance.observable for distance in gaps):
            own = [distance for distance in gaps if distance.observable == name]
            histograms = {
                f"{distance.flavour}, {letter}": side.tally.histogram(
                    name, (distance.flavour,) if distance.flavour in FLAVOURS else tuple(FLAVOURS)
                )
                for distance in own
                for letter, side in (("A", found.a), ("B", found.b))
            }
            caption = "Gaps: " + ", ".join(f"{distance.flavour} {distance.gap}" for distance in own)
            differs = any(found.tolerances.excess(distance) > 0 for distance in own)
            figure = shape_plot(histograms, OBSERVABLES[name], "differs" if differs else "")
            report.figure(name, _in_pairs(figure), caption)


def describe_identical_inputs(report: Report, found: Comparison) -> None:
    """Add the tags of single jets: A against B, core against reference, and model against model."""
    a, b = found.a.probe, found.b.probe
    ours, theirs = a.partners(b)
    report.section(
        "Jet by jet", f"The {len(ours):,} jets of the first events that have a partner in the other sample."
    )
    _add_densities(report, "a_against_b", {"A": a.tags[ours], "B": b.tags[theirs]})

    tags, reference = np.concatenate([a.tags, b.tags]), np.concatenate([a.reference, b.reference])
    report.section(
        "Identical inputs",
        f"The inputs of {len(tags):,} jets, through the core and through its float64 reference. The tags"
        f" differ by at most {found.from_reference:.1e}; through the two sides' models, by at most"
        f" {found.between_models:.1e}. The tolerance is {found.tolerances.tag:g}.",
    )
    _add_overlays(report, "core_and_reference", {"core": tags, "reference": reference})
    if found.between_models > 0:
        _add_overlays(report, "two_models", {"model of A": a.tags, "model of B": a.crossed})


def _add_overlays(report: Report, name: str, tags: Mapping[str, Floats]) -> None:
    for column, tag in enumerate(TAGS):
        observable = OBSERVABLES[tag]
        # A tag of exactly 1 belongs in the last bin.
        shapes = {
            label: Histogram.of(np.minimum(values[:, column], 0.999), observable.edges)
            for label, values in tags.items()
        }
        report.figure(f"{name}_{tag}", _in_pairs(shape_plot(shapes, observable)))
    _add_densities(report, f"{name}_2d", tags)


def _add_densities(report: Report, name: str, tags: Mapping[str, Floats]) -> None:
    """A 2D histogram for each tag, of one side against the other."""
    edges = np.linspace(0, 1, 51)
    for column, tag in enumerate(TAGS):
        x, y = (values[:, column] for values in tags.values())
        across, up = (f"{OBSERVABLES[tag].label}, {side}" for side in tags)
        counts = np.histogram2d(x, y, (edges, edges))[0]
        report.figure(f"{name}_{tag}", plots.density(counts, edges, across, up, "jets"))


def _in_pairs(figure: plots.Plot) -> plots.Plot:
    """Give each consecutive pair of curves one colour, with A solid and B dashed."""
    for index, line in enumerate(figure.marks):
        assert isinstance(line, plots.Line)
        line.colour, line.dashes = plots.colour(index // 2), "--" if index % 2 else "-"
    return figure
