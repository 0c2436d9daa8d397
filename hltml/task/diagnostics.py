"""The sections of an evaluation that say whether a model can be trusted."""

from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hltml.report import Report, plots
from hltml.report.contest import shorten
from hltml.task.measure import Measured, signal_score
from hltml.task.performance import bin_edges
from hltml.task.study import Study
from nn_core import Model
from nn_core.agreement import rows_of
from nn_core.metrics import Estimate, Histogram, Roc, binned_efficiency
from training.task.card import TaskCard
from training.task.features import compiled
from training.task.importance import importance
from training.task.weights import balanced

_MOST_VARIABLES = 24
_PROBABILITY_EDGES = np.linspace(0, 1 + 1e-6, 21)


def describe(report: Report, study: Study) -> None:
    """A section for each model."""
    for colour, (name, scorer) in zip(cycle(plots.COLOURS), study.models.items(), strict=False):
        report.section(f"The model {name}")
        figures: dict[str, object] = {}
        report.metrics.setdefault("models", {})[name] = figures
        if scorer.card and scorer.card.losses:
            _losses(report, name, scorer.card)
        if study.task.labels:
            figures["train_and_test"] = _train_and_test(report, study, name)
            figures["calibration"] = _calibration(report, study, name, colour)
            figures["importance"] = _importance(report, study, name, colour)


def compare_samples(report: Report, study: Study, other: Measured) -> None:
    """The scores, spectators and features of the task's objects beside those of another sample."""
    report.section(
        "Two samples",
        "The task's classes together, with the files' weights, and the sample under `compare`. The"
        " distance is the largest gap between the two cumulative distributions. The farthest are drawn.",
    )
    ours, theirs = (_distributions(study, measured) for measured in (study.measured, other))
    shapes, distances = {}, {}
    for name in theirs:
        both = {"task": ours[name], "compared": theirs[name]}
        values = np.concatenate([each for each, _ in both.values()])
        edges = bin_edges(values, 30, even=True)
        shapes[name] = {side: Histogram.of(each, edges, weight) for side, (each, weight) in both.items()}
        roc = Roc.of(ours[name][0], theirs[name][0], ours[name][1], theirs[name][1])
        distances[name] = float(np.abs(roc.efficiency.value - roc.mistag.value).max())
    distances = report.metrics["compare"] = dict(sorted(distances.items(), key=lambda item: -item[1]))
    report.table(["variable", "distance"], distances.items())
    for name in islice(distances, _MOST_VARIABLES // 2):
        report.figure(f"compare {name}", plots.shapes(shapes[name], shorten(name, 50)))


def _distributions(study: Study, measured: Measured) -> dict[str, tuple[NDArray[Any], NDArray[Any]]]:
    """Values and weights. The features are those of the first model that has any."""
    weight = measured.columns["object", "weight"]
    found = {f"score {name}": (values, weight) for name, values in measured.kind("score").items()}
    found |= {name: (measured.columns["value", name], weight) for name in study.task.spectators}
    for name, scorer in study.models.items():
        if scorer.card:
            texts = {key: [feature.text for feature in own] for key, own in scorer.card.features.items()}
            inputs = scorer.model.inputs
            results = Model(compiled(inputs, texts), inputs=tuple(inputs.values()))(measured.inputs[name])
            for key, result in results.items():
                weights = np.repeat(weight[measured.sampled], getattr(result, "counts", 1))
                found |= {text: (x, weights) for text, x in zip(texts[key], rows_of(result).T, strict=True)}
            break
    return found


def _losses(report: Report, name: str, card: TaskCard) -> None:
    figure = plots.Plot(plots.Axis("Epoch", scale="whole"), plots.Axis("Loss"), title=name)
    for history in card.losses:
        epochs, (training, validation) = 1 + np.arange(len(history)), np.transpose(history)
        figure.marks += [
            plots.Line(epochs, training, "0.2", "training", "--"),
            plots.Line(epochs, validation, "0.2", "validation"),
            plots.Points(epochs, validation, "0.2", marker="."),
        ]
    report.figure(f"loss {name}", figure)


def _train_and_test(report: Report, study: Study, name: str) -> dict[str, Estimate]:
    """The scores of signal and background and, where the files hold them, those of the training objects."""
    parts, score = {"test": study.unseen}, study.scores[name]
    if (trained := study.measured.kind("trained").get(name)) is not None and len(
        set(study.classes[trained])
    ) == len(study.members):
        parts["training"] = trained
    shapes, aucs = {}, {}
    for part, chosen in parts.items():
        weight, signal, rest = (
            study.weights(chosen),
            chosen & study.signal,
            chosen & ~study.signal,
        )
        aucs[part] = Roc.of(score[signal], score[rest], weight[signal], weight[rest]).auc()
        for side, rows in ((study.signal_name, signal), ("others", rest)):
            shapes[f"{side}, {part}"] = Histogram.of(score[rows], _PROBABILITY_EDGES, weight[rows])
    caption = "AUC: " + "; ".join(f"{auc} on {part} objects" for part, auc in aucs.items()) + "."
    report.figure(
        f"scores {name}", plots.shapes(shapes, f"p({study.signal_name})", title=name, log=True), caption
    )
    return aucs


def _calibration(report: Report, study: Study, name: str, colour: str) -> dict[str, object]:
    """With the classes mixed as in training, a calibrated probability is the share of signal."""
    weight, score, edges = (
        balanced(study.classes, study.weight) if study.task.balance else study.weight,
        study.scores[name],
        _PROBABILITY_EDGES[::2],
    )
    total = Histogram.of(score, edges, weight)
    share = binned_efficiency(Histogram.of(score[study.signal], edges, weight[study.signal]), total)
    with np.errstate(invalid="ignore"):
        predicted = (Histogram.of(score, edges, weight * np.nan_to_num(score)).sumw / total.sumw)[1:-1]
    x, y = plots.Axis(f"p({study.signal_name})", (0, 1)), plots.Axis(f"Share of {study.signal_name}", (0, 1))
    diagonal = plots.Line([0, 1], [0, 1], "0.5", dashes=":")
    figure = plots.Plot(
        x, y, [diagonal, plots.Points(predicted, share.value, colour, y_bars=share.bounds)], name
    )
    report.figure(
        f"calibration {name}", figure, "Calibration, with the classes weighted as the task trains them."
    )
    return {"predicted": predicted, "observed": share}


def _importance(report: Report, study: Study, name: str, colour: str) -> dict[str, Estimate]:
    scorer, unseen = study.models[name], study.unseen[study.measured.sampled]
    rows = study.measured.sampled[unseen]
    falls = importance(
        lambda inputs: signal_score(name, scorer.columns(inputs), study.task),
        scorer.model.inputs,
        {key: column[unseen] for key, column in study.measured.inputs[name].items()},
        study.signal[rows],
        study.weight[rows],
        study.group[rows],
    )
    if scorer.card and scorer.card.folds > 1:  # Shuffled, the fold sends events to a network that saw them.
        falls = {key: fall for key, fall in falls.items() if not key.endswith(f" % {scorer.card.folds}")}
    shown = dict(islice(falls.items(), _MOST_VARIABLES))
    values, errors = (
        np.nan_to_num([getattr(fall, key) for fall in shown.values()]) for key in ("value", "error")
    )
    rank, bars = np.arange(len(shown)), (values - errors, values + errors)
    names = dict(enumerate(shorten(variable, 24) for variable in shown))
    figure = plots.Plot(
        plots.Axis("Fall in AUC when shuffled", (bars[0].min(initial=0), 1.05 * bars[1].max(initial=1e-3))),
        plots.Axis(limits=(len(shown) - 0.4, -0.6), ticks={float(row): text for row, text in names.items()}),
        [
            plots.Boxes(np.outer(values, [0, 1]), np.add.outer(rank, [-0.4, 0.4]), colour),
            plots.Points(values, rank, "0.2", marker=".", x_bars=bars),
        ],
        name,
        height=max(4.6, 1.4 + 0.24 * len(shown)),
    )
    report.figure(
        f"importance {name}",
        figure,
        f"On {len(rows):,} objects. Variables that say the same hide each other.",
    )
    return falls
