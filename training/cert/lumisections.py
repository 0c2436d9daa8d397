"""Step 2: one autoencoder and one novelty map a histogram, with limits from runs that they never saw."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from datacert.autoencoder import autoencoder, numbered_input
from datacert.conditions import Doubles
from datacert.features import PILEUP, feature_names, quantities
from datacert.histograms import Histograms
from datacert.kernels import Floats
from datacert.lumiset import Keys, positions
from datacert.runs import Integers, eras
from datacert.scores import flag_scores, signals
from datacert.spec import Monitored, Spec
from datacert.verdicts import SIGNALS
from nn_core import InputError, Output, ops
from nn_core.metrics import weighted_quantile
from training.cert.autoencoder import train_autoencoder
from training.cert.components import described, evaluate, pca
from training.cert.novelty import novelty
from training.cert.settings import CertSettings
from training.trainer import Trainer

log = logging.getLogger(__name__)

LIMIT_QUANTILE = 0.99
BULK_QUANTILE = 0.8
OUTLIER = 4.0
"""Times a signal's `BULK_QUANTILE`: five standard deviations, for Gaussian noise."""
MIN_LUMISECTIONS = 20
MIN_LASTING = 0.1
"""The least limit on a lasting change of log rate. A few runs cannot show how far good ones stray."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Good lumisections with rising `keys`, and their rows of `datacert.features.Observation`."""

    keys: Keys
    weight: Doubles
    entries: Floats
    usable: NDArray[np.bool_]
    features: Floats
    comparisons: Floats
    """Shape (n, 4, h)."""

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Sample":
        return Sample(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def run(self) -> Integers:
        """The run of each row."""
        return self.keys >> 32


@dataclass(frozen=True, eq=False)
class _Watcher:
    """One histogram's part of the model, and its signals on held-out runs, shape (signals, n)."""

    histogram: Monitored
    error: ops.Node
    reconstruction: ops.Node
    novelty: ops.Node
    held_out: Floats


def without_outliers(
    spec: Spec, sample: Sample, counts: Sequence[Histograms], settings: CertSettings, trainer: Trainer | None
) -> Sample:
    """Unlabelled data, less the lumisections whose held-out signals lie far beyond the bulk.

    The limits are high quantiles, so a few per cent of faults would set them, and then pass them.
    """
    usable = sample.usable.all(axis=1)
    if len(np.unique(sample.run[usable])) < settings.step1.min_runs:
        return sample  # Too few to outvote one another.
    moments = described("moments", feature_names(spec), sample.features)
    watchers = [
        _watch(spec, column, moments, sample, histograms, settings, trainer, BULK_QUANTILE)
        for column, histograms in enumerate(counts)
    ]
    outlier = usable & (_held_out(spec, sample, watchers)[1].max(axis=1) > OUTLIER)
    log.info(
        "There are no labels, so all counts as good but the %.1f%% that lies far from the rest.",
        100 * outlier.mean(),
    )
    return sample[~outlier]


def train_step2(
    spec: Spec,
    sample: Sample,
    counts: Sequence[Histograms],
    settings: CertSettings,
    trainer: Trainer | None,
    advance: Callable[[], object],
) -> tuple[Spec, dict[str, Output]]:
    """Return the spec with its limits and thresholds filled in, and the outputs of the graph."""
    complete = sample.usable.all(axis=1)
    if (runs := len(np.unique(sample.run[complete]))) < 2 or complete.sum() < MIN_LUMISECTIONS:
        raise InputError(
            f"found {complete.sum()} good lumisections with every histogram filled, in {runs} run(s)."
            f" Thresholds come from held-out runs, so training needs {MIN_LUMISECTIONS}, in 2 runs or more."
            " Add good runs, check --golden, --dcs and --lumi, or leave out histograms with input.exclude."
        )
    if (unscored := 1 - complete.mean()) > settings.loss:
        log.warning(
            "%.1f%% of the good lumisections cannot be scored, so they would not be certified. The histogram"
            " that is most often lacking is %r; input.exclude leaves it out.",
            100 * unscored,
            spec.names[int(np.argmin(sample.usable.sum(axis=0)))],
        )
    moments = described("moments", feature_names(spec), sample.features)
    watchers = []
    for column, histograms in enumerate(counts):
        watchers.append(_watch(spec, column, moments, sample, histograms, settings, trainer, LIMIT_QUANTILE))
        advance()
    spec, worst = _held_out(spec, sample, watchers)
    scores = flag_scores(spec, worst[complete]).max(axis=1)
    features, fold = sample.features[complete], eras(sample.run[complete], settings.folds)
    simple = np.empty(len(features))
    for held in (fold == index for index in np.unique(fold)):
        simple[held] = evaluate(pca(moments, features[~held])[0], features[held])[:, 0]
    thresholds = {
        name: max(float(weighted_quantile(values, 1 - settings.loss, sample.weight[complete])), 1e-6)
        for name, values in (("threshold", scores), ("pca_threshold", simple))
    }

    outputs = {}
    for column, watcher in enumerate(watchers):
        outputs[f"h{column}_error"] = Output(watcher.error)
        outputs[f"h{column}_reconstruction"] = Output(watcher.reconstruction)
    outputs["novelty"] = Output(ops.Concat(tuple(watcher.novelty for watcher in watchers)), spec.names)
    outputs["pca"] = Output(pca(moments, features)[0])
    return spec.model_copy(update=thresholds), outputs


def _held_out(spec: Spec, sample: Sample, watchers: Sequence[_Watcher]) -> tuple[Spec, Floats]:
    """The spec with these limits, and each histogram's worst signal on held-out runs, shape (n, h)."""
    spec = spec.model_copy(update={"histograms": tuple(watcher.histogram for watcher in watchers)})
    raw = np.stack([watcher.held_out for watcher in watchers], axis=-1)
    return spec, signals(spec, sample.entries, raw).max(axis=0)


def _state_columns(spec: Spec, column: int) -> tuple[int, ...]:
    """The histogram's rate, means and RMS, then any pile-up terms. Skew is too noisy in one lumisection."""
    sizes = [len(quantities(histogram)) for histogram in spec.histograms]
    own = [
        sum(sizes[:column]) + i
        for i, name in enumerate(quantities(spec.histograms[column]))
        if "skew" not in name
    ]
    return (*own, *range(sum(sizes), sum(sizes) + len(PILEUP) * spec.luminosity))


def _watch(
    spec: Spec,
    column: int,
    moments: ops.Input,
    sample: Sample,
    histograms: Histograms,
    settings: CertSettings,
    trainer: Trainer | None,
    quantile: float,
) -> _Watcher:
    histogram, rows = spec.histograms[column], np.flatnonzero(sample.usable[:, column])
    keys, first = np.unique(histograms.keys, return_index=True)
    counts = histograms.counts[first[positions(sample.keys[rows], keys)]]
    run, entries = sample.run[rows], sample.entries[rows, column]
    bins = described(f"h{column}", [f"bin_{i}" for i in range(counts.shape[1])], counts)

    columns = _state_columns(spec, column)
    state = sample.features[:, list(columns)][rows].astype(np.float64)
    relative = 1 / np.sqrt(np.median(entries))
    widths = np.exp(np.median(state[:, 2 : 1 + 2 * len(histogram.binning.axes) : 2], axis=0))
    errors = relative * np.array([1, *(error for rms in widths for error in (rms, 0.5**0.5))])

    def trained(chosen: NDArray[np.bool_], x: ops.Node) -> tuple[ops.Node, ops.Node, ops.Node]:
        # Every fold decides on the total number of runs, so that all are models of the same kind.
        layers = train_autoencoder(
            counts[chosen], len(np.unique(run)), settings.autoencoder, settings.seed, trainer
        )
        return *autoencoder(bins, layers), novelty(x, state[chosen], errors, settings.seed)

    raw = np.full((len(SIGNALS), len(sample.keys)), np.nan, np.float32)
    raw[2:] = sample.comparisons[:, :, column].T
    fold = eras(run, settings.folds)
    for held in (fold == index for index in np.unique(fold)):
        error, _, distance = trained(~held, numbered_input("state", len(columns)))
        raw[0, rows[held]] = evaluate(error, counts[held])[:, 0]
        raw[1, rows[held]] = evaluate(distance, state[held])[:, 0]
    calibrated = _calibrated(histogram, counts, raw[:, rows].astype(np.float64), spec, quantile)
    return _Watcher(calibrated, *trained(np.ones(len(rows), bool), ops.Select(moments, columns)), raw)


def _calibrated(histogram: Monitored, counts: Floats, raw: Doubles, spec: Spec, quantile: float) -> Monitored:
    entries = counts.sum(axis=1, dtype=np.float64)
    # Multinomial counting gives each bin's share p a variance of p (1 - p) / entries.
    shape = (counts / entries[:, None]).mean(axis=0)
    noise = max(1 - float(shape @ shape), 1e-3) if spec.score == "signals" else 0.0
    drift = max(float(np.median(raw[0] - noise / entries)), 1e-3 / histogram.usual_entries)
    raw[0] /= noise / entries + drift
    # No limit is tighter than counting noise, however steady the training runs happened to be.
    rate = 2 / np.sqrt(histogram.usual_entries)
    lasting = max(rate, MIN_LASTING)
    limits = np.maximum(np.quantile(raw, quantile, axis=1), [1, 1, rate, 2, lasting, lasting])
    return histogram.model_copy(update={"noise": noise, "drift": drift, "limits": tuple(limits.tolist())})
