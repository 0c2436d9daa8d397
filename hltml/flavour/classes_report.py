"""The pages of ``hltml flav evaluate`` on classes, working points and vertex charge."""

import numpy as np

from flavtag.classes import USUAL
from flavtag.tagger import Tagger, TaggerCard
from flavtag.validation.classes import ClassTally
from hltml.report import Report, plots

EFFICIENCIES = (0.5, 0.6, 0.7, 0.8, 0.9)
_TABULATED = EFFICIENCIES.index(0.8)
_CURVE = np.linspace(0.3, 1, 71)


def describe_classes(report: Report, tally: ClassTally) -> None:
    """Add each class against each other one."""
    if not (rocs := tally.rocs()):
        return
    counts = ", ".join(f"{count:,} {name}" for name, count in tally.counts.items())
    report.section(
        "Classes", f"Jets: {counts}. Each pair is told apart by p_signal / (p_signal + p_background)."
    )
    pairs = {
        signal: {name: {"auc": roc.auc(), "mistag": roc.mistag_at(EFFICIENCIES)} for name, roc in own.items()}
        for signal, own in rocs.items()
    }
    report.metrics["classes"] = {"jets": tally.counts, "efficiency": EFFICIENCIES, "pairs": pairs}
    report.table(
        ["Signal", *(f"{name} passes [%]" for name in rocs)],
        [
            [signal, *(own[name]["mistag"][_TABULATED] * 100 if name in own else None for name in rocs)]
            for signal, own in pairs.items()
        ],
        "At 80% signal efficiency.",
    )
    # The three tags' own curves say the same of the usual classes.
    for signal, own in rocs.items() if set(rocs) - set(USUAL) else ():
        curves = {f"{name} jets": (_CURVE, roc.mistag_at(_CURVE)) for name, roc in own.items()}
        report.figure(
            f"class_{signal}", plots.curves(curves, f"{signal} efficiency", "Mis-tag rate", log=True, top=1)
        )


def describe_working_points(report: Report, tally: ClassTally, tagger: Tagger) -> None:
    """Add what passes the cuts that the model stores."""
    if not (cuts := TaggerCard.of(tagger.model).working_points):
        return
    passing = report.metrics["working_points"] = {name: tally.passing(name) for name in cuts}
    report.section("The model's working points")
    report.table(
        ["Name", "Tag", "Cut", *(f"{name} passes [%]" for name in tally.counts)],
        [
            [name, cut.tag, cut.threshold, *(share * 100 for share in passing[name].values())]
            for name, cut in cuts.items()
        ],
    )


def describe_vertex_charge(report: Report, tally: ClassTally) -> None:
    """Add how often the charge of the decay chain has the sign of the quark's."""
    if not (charges := tally.vertex_charges()):
        return
    report.metrics["vertex_charge"] = charges
    report.section(
        "Vertex charge", "Of all true b or c jets, under that hypothesis, against the quark before mixing."
    )
    report.table(
        ["Flavour", "Has a charged vertex [%]", "Of those, the right sign [%]"],
        [[name, own.charged * 100, own.right * 100] for name, own in charges.items()],
    )
