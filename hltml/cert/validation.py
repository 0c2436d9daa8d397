"""The part of a report that compares verdicts with labels."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from datacert.performance import Labels, Performance, roc, screening
from datacert.verdicts import Cause, Verdicts
from hltml.report import Report, plots
from nn_core.metrics import Estimate

OURS, SIMPLE = "Autoencoders", "PCA on the moments"


def against_labels(
    report: Report, verdicts: Verdicts, parts: Sequence[Verdicts], labels: Labels, trained_on: Collection[int]
) -> None:
    """Add the figures of merit. `parts` holds the verdicts of each model, if there are several."""
    fresh = ~np.isin(verdicts.runs["run"], list(trained_on))
    how = (
        f"Cross-validated by run, in {len(parts)} folds."
        if parts[1:]
        else "On runs that the model has not seen."
    )
    left_out = "" if fresh.all() else f" The {np.sum(~fresh)} that it was trained on are left out."
    report.section("Against the labels", f"{how}{left_out} Errors come from a jackknife over blocks of runs.")

    step1 = report.metrics["step1"] = screening(verdicts, labels, trained_on)
    rows: list[tuple[str, object]] = [
        ("Step 1: Matthews correlation of GREY with bad runs", step1["matthews"])
    ]
    if not verdicts.names:
        report.table(("Figure", "Value"), [*rows, ("Step 1: area under the ROC curve", step1["auc"])])
        return

    table = verdicts.lumisections[~np.isin(verdicts.lumisections["run"], list(trained_on))]
    found = report.metrics["performance"] = Performance.of(table, labels)
    if parts[1:]:
        each = report.metrics["auc_by_fold"] = [
            Performance.of(part.lumisections, labels).auc.value for part in parts
        ]
        rows.append(("Area under the ROC curve of each fold", ", ".join(f"{area:.3f}" for area in each)))
    report.table(
        ("Figure", "Value"),
        [
            ("Lumisections labelled good", found.good),
            ("Lumisections labelled bad", found.bad),
            (f"Area under the ROC curve: {OURS.lower()}", found.auc),
            (f"Area under the ROC curve: {SIMPLE}", found.pca_auc),
            ("Their difference", found.auc_above_pca),
            ("Good data lost, %", found.good_lost * 100),
            ("… held back as a lasting change or new conditions", found.good_held * 100),
            ("… absent from the inputs", found.good_absent * 100),
            ("Bad data kept out of the golden JSON, %", found.bad_found * 100),
            ("Data left for a person to check, %", found.left_to_check * 100),
            *rows,
        ],
        "With DCS on. In the curves, unscored data ranks worst and absent data is left out."
        " Shares are of recorded luminosity, where it was given.",
    )
    table = table[table["cause"] != Cause.ABSENT]
    good, bad = labels.of(table)
    if good.any() and bad.any():
        series = {}
        for name, key in ((OURS, "score"), (SIMPLE, "pca")):
            curve = roc(table[key][good | bad], bad[good | bad])
            lost = np.geomspace(max(1e-4, 1 / good.sum()), 1, 200)
            series[name] = lost, Estimate(curve.efficiency_at(lost).value, np.zeros(len(lost)))
        figure = plots.curves(series, "Good lumisections lost", "Bad lumisections found")
        figure.x.scale, figure.y.limits = "log", (0, 1.25)
        report.figure("roc", figure, "Each point is a threshold on the score.")


def headline(metrics: Mapping[str, Any]) -> str:
    """One line for the log."""
    if (found := metrics.get("performance")) is None:
        return f"Matthews correlation {metrics['step1']['matthews']}."
    absent = (
        f", of which absent from the inputs {found.good_absent * 100} %" if found.good_absent.value else ""
    )
    return f"AUC {found.auc} (PCA {found.pca_auc}); good data lost {found.good_lost * 100} %{absent}."
