"""The sections of an evaluation that say how well each classifier does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hltml.report import Report, plots
from hltml.report.contest import draw_rocs, summarise
from hltml.task.study import Study
from nn_core.metrics import Estimate, Histogram, binned_efficiency, efficiency, weighted_quantile
from nn_core.stats.contest import GROUPS
from nn_core.stats.jackknife import jackknife
from nn_core.stats.values import Domain

_MOST_DRAWN = 6


def describe(report: Report, study: Study, notes: Sequence[str]) -> None:
    task = study.task
    method = "Weights are applied." + (
        f" The classes are reweighted in {' and '.join(task.reweight.variables)}." if task.reweight else ""
    )
    report.section("Objects", " ".join([method, *notes]))
    unscored = {name: np.isnan(score) for name, score in study.scores.items()}
    counts = {name: int(rows.sum()) for name, rows in study.members.items()}
    lost = {name: [int(nan[rows].sum()) for nan in unscored.values()] for name, rows in study.members.items()}
    report.table(
        ["class", "objects", *(f"unscored by {name}" for name in unscored)],
        [[name, count, *lost[name]] for name, count in counts.items()],
        "An object that could not be scored fails every cut.",
    )
    report.metrics |= {"objects": counts, "notes": notes}
    if task.labels:
        _rejection(report, study)
        _working_points(report, study)
        _against_spectators(report, study)
    if task.targets:
        _regression(report, study)


def bin_edges(values: NDArray[Any], bins: int, even: bool = False) -> NDArray[np.float64]:
    """A bin for each of a few whole numbers; otherwise bins of equal content or, if `even`, width."""
    real = values[Domain().measured(values)].astype(np.float64)
    if not len(real) or real.min() == real.max():
        return np.asarray(np.add([-0.5, 0.5], real[0] if len(real) else 0), np.float64)
    if np.ptp(real) < 2 * bins and np.array_equal(real, np.round(real)):
        return np.arange(real.min() - 0.5, real.max() + 1)
    low, high = np.quantile(real, [0.002, 0.998])
    edges = (
        np.linspace(low, high, bins + 1) if even else np.quantile(real, np.linspace(0.002, 0.998, bins + 1))
    )
    edges[-1] += 1e-6 * (abs(high) + high - low) + 1e-30
    return np.unique(edges)


def _rejection(report: Report, study: Study) -> None:
    figures = report.metrics["against"] = {}
    report.metrics["signal"] = study.signal_name
    for number, (background, contest) in enumerate(study.contests.items()):
        report.section(f"{study.signal_name} against {background}")
        figures[background] = summarise(report, contest, study.reference, study.task.efficiencies)
        if number < _MOST_DRAWN:
            draw_rocs(report, contest, study.reference, (study.signal_name, background), study.thresholds)


def _working_points(report: Report, study: Study) -> None:
    shares = {
        name: {
            point: {
                own: efficiency(study.scores[name][rows] >= cut, study.weight[rows])
                for own, rows in study.members.items()
            }
            for point, cut in thresholds.items()
        }
        for name, thresholds in study.thresholds.items()
    }
    if rows := [[name, point, *own.values()] for name in shares for point, own in shares[name].items()]:
        report.section(
            "Working points", "The share of each class that passes the cuts which the models carry."
        )
        report.table(["model", "working point", *study.members], rows)
        report.metrics["working_points"] = shares


def _against_spectators(report: Report, study: Study) -> None:
    if not study.task.spectators:
        return
    target, contest = (
        study.task.efficiencies[len(study.task.efficiencies) // 2],
        next(iter(study.contests.values())),
    )
    report.section(
        "Against the spectators",
        f"Each classifier is cut to keep {100 * target:g}% of all {study.signal_name}.",
    )
    passed = {name: score >= contest.roc(name).threshold_at(target) for name, score in study.scores.items()}
    figures = report.metrics["spectators"] = {}
    for text in study.task.spectators:
        values = study.values[text]
        edges = bin_edges(values[study.unseen], int(np.clip(np.sqrt(study.unseen.sum()) / 8, 3, 12)))
        found: dict[str, dict[str, Estimate]] = {}
        figures[text] = {"edges": edges, "efficiency": found}
        for own, rows in list(study.members.items())[:_MOST_DRAWN]:
            total = Histogram.of(values[rows], edges, study.weight[rows])
            series = found[own] = {
                name: binned_efficiency(
                    Histogram.of(values[rows & cut], edges, study.weight[rows & cut]), total
                )
                for name, cut in passed.items()
            }
            is_signal = own == study.signal_name
            label, targets = (f"{own} efficiency", [target]) if is_signal else (f"{own} mis-tag rate", [])
            figure = plots.binned(
                series, edges, text, label, logx=0 < 8 * edges[0] < edges[-1], targets=targets
            )
            report.figure(f"{own} against {text}", figure)


def _regression(report: Report, study: Study) -> None:
    report.section(
        "Regression", "The median of prediction minus truth, and half the width of its central 68%."
    )
    figures = report.metrics["targets"] = {}
    for target, text in study.task.targets.items():
        truth = study.values[text]
        rows = study.unseen & Domain().measured(truth)
        outputs = {name: study.measured.outputs(name) for name in study.models}
        residuals = {name: own[target][rows] - truth[rows] for name, own in outputs.items() if target in own}
        if not residuals:
            continue
        weight, group = study.weight[rows], study.group[rows]
        found = {name: _bias_and_resolution(each, weight, group) for name, each in residuals.items()}
        figures[target] = {name: {"bias": both[0], "resolution": both[1]} for name, both in found.items()}
        report.table(
            [target, "bias", "resolution"], [[name, both[0], both[1]] for name, both in found.items()]
        )
        edges = bin_edges(np.concatenate(list(residuals.values())), 50, even=True)
        shapes = {name: Histogram.of(each, edges, weight) for name, each in residuals.items()}
        report.figure(f"residual {target}", plots.shapes(shapes, f"{target}: predicted \N{MINUS SIGN} true"))


def _bias_and_resolution(
    residual: NDArray[Any], weight: NDArray[np.float64], group: NDArray[Any]
) -> Estimate:
    order = np.argsort(residual)  # once, so that each replica finds them sorted
    residual, weight, group = residual[order], weight[order], group[order]

    def statistic(left_out: int | None) -> list[float]:
        low, median, high = weighted_quantile(
            residual, [0.16, 0.5, 0.84], np.where(group == left_out, 0, weight)
        )
        return [median, (high - low) / 2]

    return jackknife(statistic, range(GROUPS))
