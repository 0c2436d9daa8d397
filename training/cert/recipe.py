"""From good runs to a certification model."""

import logging
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from datacert.certifier import NO_CONDITIONS, Certifier
from datacert.conditions import Conditions
from datacert.histograms import Histograms, split_name
from datacert.lumiset import Keys, LumiSet, keys_of, positions
from datacert.runs import Run, by_run, concatenated, reduce
from datacert.scores import verdict
from datacert.spec import Monitored, Period, Spec
from nn_core import InputError, Model, Output
from training.cert.lumisections import Step2
from training.cert.periods import after, recentred
from training.cert.sample import Material, good_runs, observed
from training.cert.screen import RunFeatures, train_step1
from training.cert.settings import CertSettings, Patterns
from training.provenance import provenance
from training.trainer import Trainer

log = logging.getLogger(__name__)

SAMPLE_VALUES = 200_000_000
"""The most bins that the training sample holds, and an eighth of it for any one histogram."""
OTHER_FLAG = "Other"


def choose_sample(
    runs: Iterable[Run],
    bins: Sequence[int],
    golden: LumiSet | None,
    conditions: Conditions,
    settings: CertSettings,
) -> Keys:
    """A random sample of the good lumisections, whatever the order of the files."""
    good = [np.empty(0, np.int64)]
    for run in runs:
        on = conditions.powered(run.number, run.lumi)
        good.append(
            keys_of(
                run.number, run.lumi[on if golden is None else on & golden.contains(run.number, run.lumi)]
            )
        )
    keys = np.concatenate(good)
    size = min(settings.sample, SAMPLE_VALUES // max(sum(bins), 8 * max(bins, default=1)), len(keys))
    return np.sort(np.random.default_rng(settings.seed).choice(keys, size, replace=False))


def merged(pieces: Iterable[Histograms]) -> list[Histograms]:
    """One `Histograms` for each name, in the order of the names. Changed binning is refused."""
    named: dict[str, list[Histograms]] = {}
    for piece in pieces:
        named.setdefault(piece.name, []).append(piece)
    joined = []
    for name, parts in sorted(named.items()):
        filled = [part for part in parts if len(part)] or parts[:1]
        for part in filled[1:]:
            filled[0].binning.require(part, f"run {filled[0].run[0]}")
        columns = (
            np.concatenate([getattr(part, key) for part in filled]) for key in ("run", "lumi", "counts")
        )
        joined.append(Histograms(name, filled[0].binning, *columns))
    return joined


def train(
    data: Iterable[Histograms],
    golden: LumiSet | None = None,
    conditions: Conditions = NO_CONDITIONS,
    settings: CertSettings | None = None,
    update: Certifier | None = None,
) -> Certifier:
    """Train on histograms that are in memory. `hltml.cert_train` does the same for files of any size.

    With `update`, the result is that model with a new period, which starts at the first of these runs.
    """
    settings = settings or CertSettings()
    histograms = merged(data)
    names = [item.name for item in histograms]
    records = [reduce(item, column) for column, item in enumerate(histograms)]
    runs = [Run.join(part, names) for _, part in by_run(concatenated(records))]
    keys = choose_sample(runs, [item.binning.size for item in histograms], golden, conditions, settings)
    sample = [item[positions(item.keys, keys) >= 0] for item in histograms]
    return train_on(Material(lambda: runs, sample, golden, conditions), settings, update=update)


def train_on(
    material: Material,
    settings: CertSettings,
    advance: Callable[[], object] = lambda: None,
    trainer: Trainer | None = None,
    update: Certifier | None = None,
) -> Certifier:
    """Train both steps and freeze their thresholds. `advance` is called after each histogram."""
    if material.sample and not any(map(len, material.sample)):
        raise InputError(
            "no lumisection of the inputs is good, so there is nothing to train on. Check --golden and --dcs."
        )
    watched = _watched(material.sample, settings) if update is None else _watched_by(update, material)
    period = Period(
        histograms=tuple(watched.values()),
        score=settings.score,
        neighbours=settings.neighbours,
        luminosity=bool(watched) and material.conditions.luminosity is not None,
        loss=settings.loss,
    )
    if update:
        period = period.model_copy(
            update={"luminosity": update.spec.luminosity, "neighbours": update.spec.neighbours}
        )
    outputs: dict[str, Output] = {}
    table = material.conditions.table
    if watched:
        sample, bad, runs = observed(material, period, list(watched))
        step2 = Step2(period, [material.sample[column] for column in watched], settings, trainer, advance)
        sampled = sample.keys
        if material.golden is None:
            sample = step2.without_outliers(sample)
        sound = partial(good_runs, material, period, list(watched), np.setdiff1d(sampled, sample.keys))
        if update and len(np.unique(sample.run)) < settings.autoencoder.min_runs:
            period, outputs = recentred(update.references[-1], sample, step2.counts, sound, runs, table)
        else:
            period, outputs = step2.train(sample, bad, sound)
    elif table is not None:
        numbers = np.setdiff1d(table.run, np.array(material.held_out, np.int64))
        good = np.isin(numbers, numbers if material.golden is None else material.golden.runs)
        runs = RunFeatures(numbers, ~good, (), np.empty((len(numbers), 0), np.float32), np.ones_like(numbers))
    else:
        raise InputError("the inputs hold neither per-lumisection histograms nor a table of runs.")
    if "run_score" not in outputs:
        screen, step1 = train_step1(runs, table, settings)
        period, outputs = period.model_copy(update={"screen": screen}), outputs | step1

    fields = {name: getattr(period, name) for name in Period.model_fields} | {
        "runs": tuple(runs.run.tolist())
    }
    if update:
        if (first := int(runs.run.min())) <= max(update.spec.runs):
            raise InputError(
                f"run {first} is not later than the model's run {max(update.spec.runs)}. A new period starts"
                " at the first of the runs given, so give only the new ones."
            )
        earlier, outputs = after(update, outputs)
        fields |= {"first_run": first, "earlier": earlier, "runs": update.spec.runs + fields["runs"]}
    metadata = Spec.model_validate(fields).metadata() | {"provenance": provenance(settings, settings.seed)}
    return Certifier(Model((verdict(period, outputs) if watched else {}) | outputs, metadata))


def _watched_by(model: Certifier, material: Material) -> dict[int, Monitored]:
    """By column of the material, the histograms of a model that is to get a new period, in its order."""
    if model.of_format_1:
        raise InputError("a model of format 1 has no periods. Train a new one, without --update.")
    model.require(material.conditions)
    found, watched = {model.column(item.name): at for at, item in enumerate(material.sample)}, {}
    for column, histogram in enumerate(model.spec.histograms):
        if column not in found or not len(item := material.sample[found[column]]):
            raise InputError(
                f"the new runs lack the model's {histogram.name!r}. Train a new model, without --update."
            )
        histogram.binning.require(item, "the model")
        watched[found[column]] = histogram
    return watched


def _first_match(patterns: Patterns, name: str) -> str | None:
    spellings = name.casefold(), split_name(name)[1].casefold()
    for label, group in patterns.items():
        for pattern in [group] if isinstance(group, str) else group:
            if any(fnmatchcase(spelling, pattern.casefold()) for spelling in spellings):
                return label
    return None


def _watched(sample: Sequence[Histograms], settings: CertSettings) -> dict[int, Monitored]:
    """By column, the histograms that good data usually fills with counts."""
    watched = {}
    for column, item in enumerate(sample):
        records = reduce(item, column)
        entries, digests = records["entries"], records["digest"][records["entries"] > 0]
        if not len(entries) or (typical := float(np.median(entries))) < 1:
            log.warning(
                "Leaving out %r: in most good lumisections it is empty or has negative bins.", item.name
            )
            continue
        watched[column] = Monitored(
            name=item.name,
            binning=item.binning,
            flag=_first_match(settings.flags, item.name) or OTHER_FLAG,
            group=_first_match(settings.groups, item.name) or split_name(item.name)[0],
            usual_entries=typical,
            min_entries=min(settings.min_entries, typical / 10),
            varies=len(np.unique(digests)) > 0.999 * len(digests) and item.binning.size > 4,
            counted=bool(np.mean((item.counts[::10] % 1 == 0).all(axis=1)) > 0.5),
        )
    if sample and not watched:
        raise InputError(
            "every histogram is empty in most good lumisections, so there is nothing to train on."
        )
    return watched
