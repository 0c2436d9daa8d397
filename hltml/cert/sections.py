"""The sections of a certification report that need no labels."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from datacert.certifier import Certifier
from datacert.conditions import Doubles
from datacert.performance import Labels, concern, share, weights
from datacert.spec import Spec
from datacert.verdicts import HELD, Cause, Status, Verdicts
from hltml.cert import plots
from hltml.cert.exhibits import Exhibit, bins_of
from hltml.cert.outcome import Outcome
from hltml.cert.reading import Inputs
from hltml.jobs import Job
from hltml.report import Report
from nn_core.metrics import Estimate

RANGES_SHOWN = 20


def headline(verdicts: Verdicts) -> str:
    """One line for the log, and for the top of the page."""
    runs = f"{len(verdicts.runs):,} runs, of which {verdicts.runs['grey'].sum():,} are GREY."
    if not verdicts.names:
        return runs
    good, unscored, bad = np.bincount(verdicts.lumisections["status"], minlength=len(Status))
    off = np.sum(verdicts.lumisections["cause"] == Cause.DCS_OFF)
    absent = np.sum(verdicts.lumisections["cause"] == Cause.ABSENT)
    lacking = f" The DCS JSON has {absent:,} more, which are in no input." if absent else ""
    counts = f"{good:,} good, {bad - off:,} bad, {unscored - absent:,} unscored, {off:,} with DCS off"
    return f"{runs} Lumisections: {counts}.{lacking}"


def summary(report: Report, verdicts: Verdicts) -> None:
    """The counts by reason and by flag, and the top of the review list."""
    table, ranges = verdicts.lumisections, verdicts.review()
    report.section("Verdict", headline(verdicts))
    report.metrics["runs"] = {"all": len(verdicts.runs), "grey": verdicts.runs["grey"].sum()}
    if len(table):
        weight, on = weights(table), table["cause"] < Cause.ABSENT
        held = report.metrics["held_back"] = share(np.isin(table["cause"], HELD), weight * on)
        left = report.metrics["left_to_check"] = share(table["status"] != Status.GOOD, weight * on)
        unit = "recorded luminosity" if np.isfinite(table["recorded"]).any() else "lumisections"
        if on.any():
            report.text(
                f"{left:.2%} of the {unit} with DCS on is left to check, in {len(ranges):,} ranges. That"
                f" includes {held:.2%} with a lasting change or new conditions, which the model's stated loss"
                " does not cover."
            )
        report.metrics["lumisections"] = {str(status): np.sum(table["status"] == status) for status in Status}
        reasons = {Cause(code): table["cause"] == code for code in np.unique(table["cause"])}
        report.metrics["reasons"] = {str(cause): rows.sum() for cause, rows in reasons.items() if cause}
        report.table(
            ("Status", "Reason", "Lumisections", f"% of {unit}"),
            [
                (
                    str(Status(table["status"][rows][0])),
                    str(cause),
                    rows.sum(),
                    round(100 * share(rows, weight), 2),
                )
                for cause, rows in reasons.items()
            ],
        )
        if len(verdicts.flag_names) > 1:
            counts = [np.bincount(flag[on], minlength=len(Status)) for flag in verdicts.flags.T]
            rows = [(name, *count) for name, count in zip(verdicts.flag_names, counts, strict=True)]
            report.table(
                ("Flag", *map(str, Status)), rows, "With DCS on. The global flag is the AND of these."
            )
    if ranges:
        report.table(
            ("Run", "First", "Last", "Status", "Score", "Reason"),
            [
                (
                    str(r.run),
                    r.first,
                    r.last,
                    str(r.status),
                    "" if np.isnan(r.score) else round(r.score, 2),
                    r.account,
                )
                for r in ranges[:RANGES_SHOWN]
            ],
            f"The worst {min(len(ranges), RANGES_SHOWN)} of the {len(ranges):,} ranges in review.csv.",
        )
    _grey_but_golden(report, verdicts)


def _grey_but_golden(report: Report, verdicts: Verdicts) -> None:
    """Unless step 1 finds a run plainly wrong, step 2 has the last word. These are on no review list."""
    table, grey = verdicts.lumisections, verdicts.runs[verdicts.runs["grey"]]
    certified = Counter(table["run"][table["status"] == Status.GOOD].tolist())
    rows = [
        (str(run), round(score, 2), certified[run])
        for run, score in grey[np.argsort(-grey["score"], kind="stable")][["run", "score"]].tolist()
        if certified[run]
    ]
    if rows:
        report.table(
            ("Run", "Step 1 score", "Golden lumisections"),
            rows[:RANGES_SHOWN],
            f"GREY runs that step 2 certified in whole or part: the worst {len(rows[:RANGES_SHOWN])}"
            f" of {len(rows):,}.",
        )


def lumisections(report: Report, outcome: Outcome, labels: Labels | None = None) -> None:
    """Step 2: the score along each run, the maps, and the flagged histograms."""
    tables = sorted(
        (part.lumisections for part in outcome.parts if len(part.lumisections)), key=concern, reverse=True
    )
    if not tables:
        return
    shown = tables[: outcome.settings.report.runs]
    which = "Every run" if len(shown) == len(tables) else f"The worst {len(shown)} of {len(tables):,} runs"
    report.section("Step 2: lumisections", f"{which}, worst first. A score above 1 is bad.")
    for table in shown:
        report.figure(f"scores-{table['run'][0]}", plots.scores(table, labels))
    for part in outcome.maps:
        run = part.verdicts.runs["run"][0]
        report.figure(
            f"map-{run}", plots.signal_map(part.verdicts, part.worst), "Each histogram's worst signal."
        )
    if outcome.exhibits:
        report.section("Flagged histograms", "The worst lumisection of each of the worst ranges.")
        exhibits(report, outcome.exhibits, outcome.models, outcome.job, outcome.inputs)


def exhibits(
    report: Report,
    shown: Sequence[Exhibit],
    models: Mapping[int, Certifier],
    job: Job,
    inputs: Inputs,
    always_bins: bool = False,
) -> None:
    """A fault in a rate or a moment is drawn along the run, and any other in the bins."""
    binned = [item for item in shown if always_bins or item.trend is None]
    bins = dict(zip(binned, bins_of(binned, models, job, inputs), strict=True))
    for item in shown:
        place, caption = f"{item.run}-{item.lumi}", f"{item.name}, {item.cause!s}: {item.finding}."
        if item.trend is not None:
            report.figure(f"trend-{place}", plots.trend(item, item.trend), caption)
        if item in bins:
            report.figure(f"histogram-{place}", plots.exhibit(item, bins[item]), caption)


def screening(report: Report, spec: Spec, runs: NDArray[np.void], bad: Doubles | None = None) -> None:
    """Step 1: the PCA plane of the runs, and the comparison of classifiers."""
    screen = spec.screen
    report.section(
        "Step 1: runs", f"The model's step 1 uses {screen.method.upper()}. runs.csv has its verdicts."
    )
    report.metrics["classifier"], report.metrics["classifiers"] = (
        screen.method,
        [t.model_dump() for t in screen.trials],
    )
    report.figure(
        "runs", plots.plane(runs, bad), "The first two principal components of the good training runs."
    )
    if screen.trials:
        families = dict.fromkeys(trial.classifier for trial in screen.trials)
        report.table(
            ("Classifier", "Untuned", "Untuned, class weights", "Tuned", "Tuned, class weights"),
            [
                (
                    name.upper(),
                    *(Estimate(t.matthews, t.error) for t in screen.trials if t.classifier == name),
                )
                for name in families
            ],
            f"Matthews correlation, cross-validated on {len(spec.runs):,} runs. The best is deployed.",
        )
