"""From good runs to a certification model."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from datacert.certifier import NO_CONDITIONS, Certifier
from datacert.conditions import Conditions
from datacert.features import feature_names, observe
from datacert.histograms import Histograms, split_name
from datacert.lumiset import Keys, LumiSet, keys_of, positions
from datacert.runs import Run, by_run, reduce
from datacert.spec import Monitored, Spec
from nn_core import InputError, Model, Output
from training.cert.lumisections import Sample, train_step2, without_outliers
from training.cert.screen import RunFeatures, train_step1
from training.cert.settings import CertSettings, Patterns
from training.provenance import provenance
from training.trainer import Trainer

log = logging.getLogger(__name__)

SAMPLE_VALUES = 200_000_000
"""The most bins that the training sample holds, and an eighth of it for any one histogram."""
OTHER_FLAG = "Other"


@dataclass(frozen=True, eq=False)
class Material:
    """What training needs of the data: every run in reduced form, and the bins of a sample of lumisections.

    Parameters
    ----------
    runs : gives the runs anew on each call, with a column for each of `sample`
    sample : for each histogram, its rows for the lumisections that `choose_sample` chose
    golden : the good lumisections. With None, all that have their DCS bits on, less the outliers.
    held_out : runs to leave out: a fold of a cross-validation, or those that have no label
    """

    runs: Callable[[], Iterable[Run]]
    sample: Sequence[Histograms]
    golden: LumiSet | None
    conditions: Conditions
    held_out: tuple[int, ...] = ()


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
) -> Certifier:
    """Train on histograms that are in memory. `hltml.cert_train` does the same for files of any size."""
    settings = settings or CertSettings()
    histograms = merged(data)
    names = [item.name for item in histograms]
    records = [reduce(item, column) for column, item in enumerate(histograms)]
    runs = [Run.join(part, names) for _, part in by_run(np.concatenate(records))] if records else []
    keys = choose_sample(runs, [item.binning.size for item in histograms], golden, conditions, settings)
    sample = [item[positions(item.keys, keys) >= 0] for item in histograms]
    return train_on(Material(lambda: runs, sample, golden, conditions), settings)


def train_on(
    material: Material,
    settings: CertSettings,
    advance: Callable[[], object] = lambda: None,
    trainer: Trainer | None = None,
) -> Certifier:
    """Train both steps and freeze their thresholds. `advance` is called after each histogram."""
    watched = _watched(material.sample, settings)
    spec = Spec(
        histograms=tuple(watched.values()),
        score=settings.score,
        neighbours=settings.neighbours,
        luminosity=bool(watched) and material.conditions.luminosity is not None,
        loss=settings.loss,
    )
    outputs: dict[str, Output] = {}
    if watched:
        sample, runs = _observed(material, spec, list(watched))
        counts = [material.sample[column] for column in watched]
        if material.golden is None:
            sample = without_outliers(spec, sample, counts, settings, trainer)
        spec, outputs = train_step2(spec, sample, counts, settings, trainer, advance)
    elif material.conditions.table is not None:
        numbers = np.setdiff1d(material.conditions.table.run, np.array(material.held_out, np.int64))
        bad = (
            np.zeros(len(numbers), bool)
            if material.golden is None
            else ~np.isin(numbers, material.golden.runs)
        )
        runs = RunFeatures(numbers, bad, (), np.empty((len(numbers), 0), np.float32))
    else:
        raise InputError("the inputs hold neither per-lumisection histograms nor a table of runs.")
    screen, step1 = train_step1(runs, material.conditions.table, settings)
    spec = spec.model_copy(update={"screen": screen, "runs": tuple(runs.run.tolist())})
    metadata = spec.metadata() | {"provenance": provenance(settings, settings.seed)}
    return Certifier(Model(outputs | step1, metadata))


def _first_match(patterns: Patterns, name: str) -> str | None:
    spellings = name.casefold(), split_name(name)[1].casefold()
    for label, group in patterns.items():
        for pattern in [group] if isinstance(group, str) else group:
            if any(fnmatchcase(spelling, pattern.casefold()) for spelling in spellings):
                return label
    return None


def _watched(sample: Sequence[Histograms], settings: CertSettings) -> dict[int, Monitored]:
    """By column, the histograms that good data usually fills with counts."""
    if sample and not any(map(len, sample)):
        raise InputError(
            "no lumisection of the inputs is good, so there is nothing to train on. Check --golden and --dcs."
        )
    watched = {}
    for column, item in enumerate(sample):
        entries = reduce(item, column)["entries"]
        if not len(entries) or (typical := float(np.median(entries))) < 1:
            log.warning(
                "Leaving out %r: in most good lumisections it is empty or does not hold counts.", item.name
            )
            continue
        watched[column] = Monitored(
            name=item.name,
            binning=item.binning,
            flag=_first_match(settings.flags, item.name) or OTHER_FLAG,
            group=_first_match(settings.groups, item.name) or split_name(item.name)[0],
            usual_entries=typical,
            min_entries=min(settings.min_entries, typical / 10),
        )
    if sample and not watched:
        raise InputError(
            "every histogram is empty in most good lumisections, so there is nothing to train on."
        )
    return watched


def _observed(material: Material, spec: Spec, columns: list[int]) -> tuple[Sample, RunFeatures]:
    chosen = np.unique(np.concatenate([item.keys for item in material.sample]))
    conditions, rows, summed, bad, numbers = material.conditions, [], [], [], []
    for whole in material.runs():
        run, on = whole.columns(columns), conditions.powered(whole.number, whole.lumi)
        if not on.any() or run.number in material.held_out:
            continue
        seen, keys = observe(run, spec, conditions), keys_of(run.number, run.lumi)
        weight = (
            conditions.luminosity.at(run.number, run.lumi)[0] if conditions.luminosity else np.ones(len(keys))
        )
        fields = keys, weight, run.entries, seen.unusable == 0, seen.features, seen.comparisons.swapaxes(0, 1)
        sampled = positions(keys, chosen) >= 0
        rows.append([field[sampled] for field in fields])
        numbers.append(run.number)
        summed.append(seen.summed)
        bad.append(
            material.golden is not None and material.golden.contains(run.number, run.lumi[on]).mean() < 0.5
        )
    sample = Sample(*map(np.concatenate, zip(*rows, strict=True)))
    return sample, RunFeatures(np.array(numbers), np.array(bad), tuple(feature_names(spec)), np.array(summed))
