"""Step 2: a model of each histogram's good shapes and rates, with limits from runs that it never saw."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from datacert.autoencoder import MOST_DENSE_BINS, numbered_input
from datacert.conditions import Doubles
from datacert.extrapolation import log_pileup
from datacert.features import feature_names, feature_slices
from datacert.histograms import Histograms
from datacert.kernels import Floats
from datacert.runs import Integers, eras
from datacert.scores import flag_scores
from datacert.spec import BRIEF, Limits, Period
from nn_core import InputError, Output, ops
from nn_core.metrics import weighted_quantile
from training.cert import limits
from training.cert.autoencoder import train_autoencoder
from training.cert.components import described, evaluate, pca
from training.cert.folds import outwards
from training.cert.known import fit_known
from training.cert.novelty import fit_novelty
from training.cert.rates import fit_patterns, other_prescales, with_usual_rates
from training.cert.sample import COMPARED, Sample
from training.cert.settings import CertSettings
from training.cert.shapes import fit_shapes
from training.cert.sums import GoodRuns, fit_covariances
from training.trainer import Trainer

log = logging.getLogger(__name__)

MIN_LUMISECTIONS = 20
RANGE = 0.002, 0.5, 0.998
"""The quantiles of `Period.ranges`."""


@dataclass(frozen=True, eq=False)
class _Fitted:
    """The period without its limits, its graph, and each signal in the complete held-out rows, (n, h)."""

    period: Period
    moments: ops.Input
    outputs: dict[str, Output]
    signals: dict[str, Floats]
    floors: dict[str, Doubles]
    fold: Integers


@dataclass(frozen=True, eq=False)
class Step2:
    """`counts` holds the bins of each of the period's histograms. `advance` is called after each."""

    period: Period
    counts: Sequence[Histograms]
    settings: CertSettings
    trainer: Trainer | None
    advance: Callable[[], object]

    def without_outliers(self, sample: Sample) -> Sample:
        """Unlabelled data, less the lumisections whose held-out signals lie far beyond the bulk.

        The limits are high quantiles, so a few per cent of faults would set them, and then pass them.
        """
        if len(np.unique(sample.run[sample.complete])) < self.settings.step1.min_runs:
            return sample  # Too few to outvote one another.
        fitted, outlier = self._fit(sample, bulk=True), np.zeros(len(sample.keys), bool)
        outlier[sample.complete] = limits.outliers(fitted.signals, fitted.floors)
        log.info(
            "There are no labels, so all counts as good but the %.1f%% that lies far from the rest.",
            100 * outlier.mean(),
        )
        return sample[~outlier]

    def train(self, sample: Sample, bad: Sample, runs: GoodRuns) -> tuple[Period, dict[str, Output]]:
        """Return the period with its limits and thresholds filled in, and the outputs of the graph."""
        self._require_enough(sample)
        fitted, good, settings = self._fit(sample), sample[sample.complete], self.settings
        period, outputs, signals = fitted.period, fitted.outputs, fitted.signals
        if period.score == "signals":
            learnt, scanned = fit_covariances(period, runs, sample, fitted.fold)
            period = with_each(period, "covariances", learnt)
            signals = signals | {name: values[sample.complete] for name, values in scanned.items()}
        brief = {name: signals[name] for name in (BRIEF if period.score == "signals" else BRIEF[:1])}
        if known := period.score == "signals" and fit_known(fitted.moments, good, bad, settings):
            outputs["known"], brief["known"] = Output(known.node), known.held_out[:, None].astype(np.float32)
        found = limits.brief_limits(brief, fitted.floors, good.weight, settings.loss)
        ratios = {name: brief[name] / limit for name, limit in found.items()}

        worst = np.max([ratio for name, ratio in ratios.items() if name != "known"], axis=0)
        flags = evaluate(flag_scores(period.flags, numbered_input("worst", worst.shape[1])), worst)
        threshold = self._threshold(np.hstack([flags, ratios.get("known", flags)]).max(axis=1), good)
        update: dict[str, object] = {"threshold": threshold}
        if known:
            update["known_limit"] = float(found.pop("known")[0]) * threshold
        if period.score == "signals":
            found |= limits.with_margins(found, signals, good.run)
            novelty = signals["novelty"] / (found["novelty"] * threshold)
            found["lasting_novelty"] = limits.lasting_novelty_limit(novelty, good.run, period.luminosity)
            found |= limits.lasting_limits(signals, fitted.floors, good.run)
            found["persistent"] = limits.persistent_limit(period, len(np.unique(good.run)))

        fold, simple = eras(good.run, settings.folds), np.empty(len(good.keys), np.float32)
        for held in (fold == index for index in np.unique(fold)):
            simple[held] = evaluate(pca(fitted.moments, good.features[~held])[0], good.features[held])[:, 0]
        update["pca_threshold"] = self._threshold(simple, good)
        outputs["pca"] = Output(pca(fitted.moments, good.features)[0])
        return with_limits(period, found).model_copy(update=update), outputs

    def _threshold(self, scores: Floats, good: Sample) -> float:
        return max(float(weighted_quantile(scores, 1 - self.settings.loss, good.weight)), 1e-6)

    def _require_enough(self, sample: Sample) -> None:
        complete = sample.complete
        if (runs := len(np.unique(sample.run[complete]))) < 2 or complete.sum() < MIN_LUMISECTIONS:
            raise InputError(
                f"found {complete.sum()} good lumisections with every histogram filled, in {runs} run(s)."
                f" Thresholds come from held-out runs, so training needs {MIN_LUMISECTIONS}, in 2 runs or"
                " more. Add good runs, check --golden, --dcs and --lumi, or leave out histograms with"
                " input.exclude."
            )
        if (unscored := 1 - complete.mean()) > self.settings.loss:
            log.warning(
                "%.1f%% of the good lumisections cannot be scored, so they would not be certified. The"
                " histogram that is most often lacking is %r; input.exclude leaves it out.",
                100 * unscored,
                self.period.names[int(np.argmin(sample.usable.sum(axis=0)))],
            )

    def _fit(self, sample: Sample, bulk: bool = False) -> _Fitted:
        """With `bulk`, the autoencoders stay linear, and the tolerances follow the median lumisection."""
        period = with_usual_rates(self.period.model_copy(update={"ranges": ranges_of(sample)}), sample)
        patterns, balance = fit_patterns(period, sample)
        pileups = log_pileup(period, sample.log_rate.T, sample.pileup)
        ends = tuple(np.quantile(pileups, [0.05, 0.95]).round(4).tolist()) if len(pileups) else None
        period = period.model_copy(update={"patterns": patterns, "pileups": ends})
        shifts = other_prescales(period, sample, np.random.default_rng(self.settings.seed))
        moments = described("moments", feature_names(period), sample.features)
        signals = {name: sample.compared(name) for name in COMPARED} | {"balance": balance}
        signals |= {name: np.full_like(balance, np.nan) for name in ("shape", "local", "novelty")}
        outputs, novelties, noise, settings = {}, [], [], self.settings
        shapes_of = (sample.features[:, own][:, 1:] for own in feature_slices(period))
        folds = np.column_stack([outwards(sample.run, each, settings.folds) for each in shapes_of])
        for column, histogram in enumerate(period.histograms):
            rows, counts = sample.usable[:, column], sample.counts(self.counts[column], column)
            fold, name = folds[rows, column], f"h{column}"
            # A range for each bin of a large map would be most of the model's file.
            x = numbered_input(name, counts.shape[1])
            x = x if x.width > MOST_DENSE_BINS else described(name, x.variables, counts)
            # Every fold decides on the total number of runs, so that all are models of the same kind.
            runs = 0 if bulk else len(np.unique(sample.run[rows]))
            train = partial(
                train_autoencoder,
                runs=runs,
                settings=settings.autoencoder,
                seed=settings.seed,
                trainer=self.trainer,
            )
            shapes = fit_shapes(
                histogram, x, counts, fold, train, period.score, 0 < runs < limits.ENOUGH_RUNS, bulk
            )
            signals["shape"][rows, column], signals["local"][rows, column] = shapes.held_out.T
            outputs[f"{name}_signals"] = Output(shapes.signals, ("shape", "local"))
            outputs[f"{name}_reconstruction"] = Output(shapes.rebuilt)
            error = np.sqrt(shapes.noise / histogram.usual_entries)
            novelty, signals["novelty"][rows, column] = fit_novelty(
                period,
                column,
                moments,
                sample.features[rows],
                shifts[rows, column],
                fold,
                error,
                settings.seed,
            )
            novelties.append(novelty)
            noise.append(shapes.noise)
            if not bulk:
                self.advance()
        outputs["novelty"] = Output(ops.Concat(tuple(novelties)), period.names)
        return _Fitted(
            period,
            moments,
            outputs,
            {name: values[sample.complete] for name, values in signals.items()},
            limits.floors(period, np.array(noise)),
            folds,
        )


def ranges_of(sample: Sample) -> tuple[tuple[float, float, float], ...]:
    """`Period.ranges`."""
    ends = np.quantile(sample.features[sample.complete].astype(np.float64), RANGE, axis=0).round(5)
    return tuple((low, middle, high) for low, middle, high in ends.T.tolist())


def with_limits(period: Period, found: Mapping[str, Doubles]) -> Period:
    """The period with these limits, each of shape (h,), in place of its own."""
    each = [
        Limits(**{name: float(limit[column]) for name, limit in found.items()})
        for column in range(len(period.names))
    ]
    return with_each(period, "limits", each)


def with_each(period: Period, field: str, values: Sequence[object]) -> Period:
    """The period with a new value of this field in each histogram."""
    pairs = zip(period.histograms, values, strict=True)
    return period.model_copy(
        update={"histograms": tuple(item.model_copy(update={field: value}) for item, value in pairs)}
    )
