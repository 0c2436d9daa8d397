"""``hltml cert train``."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from datacert.certifier import Certifier
from datacert.lumiset import LumiSet
from datacert.spec import Spec
from hltml.cert.reading import Inputs, fetch, survey_into
from hltml.cert.store import RunStore
from hltml.jobs import Execution, Job, progress
from hltml.model.cases import Maker
from hltml.settings import load_settings
from nn_core import InputError, Model
from nn_core.agreement import require_agreement
from samples.dqm.lumi_json import read_lumi_json
from samples.io.sources import FileSpec, FileSpecs, expand
from training.cert.recipe import choose_sample, merged, train_on
from training.cert.sample import Material
from training.cert.settings import CertSettings
from training.trainer import Trainer

log = logging.getLogger(__name__)

_CHECKED = 100


def train(
    files: FileSpecs,
    output: FileSpec,
    *,
    golden: FileSpec | None = None,
    dcs: FileSpec | None = None,
    lumi: FileSpec | None = None,
    update: FileSpec | None = None,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Certifier:
    """Train both steps, calibrate their thresholds on held-out runs, and write one ONNX file.

    If it is interrupted, the same call goes on from the last finished epoch.

    Parameters
    ----------
    files : histograms in any supported form, tables of per-run values, or both
    golden : the lumi JSON of the good data. Without it, a run table's own labels are used or, failing
        those, all data with the DCS bits on is taken to be good, except what lies far from the rest.
    dcs : the lumi JSON of the DCS bits
    lumi : the output of ``brilcalc lumi --byls``, or OMS's JSON. A model trained with it needs it to run.
    update : a model to which these runs add a period. It keeps its verdicts on all earlier runs.
    """
    settings, specs = load_settings(CertSettings, config, overrides), expand(files)
    trainer = Trainer(settings.autoencoder.loop, Path(output), kind=Spec, overwrite=overwrite)
    old = None if update is None else Certifier.load(update)
    labels = None if golden is None else read_lumi_json(golden)
    with (
        Job(output, Execution(jobs, scheduler), [*specs, golden, dcs, lumi, update]) as job,
        RunStore(Path(output)) as store,
    ):
        inputs = Inputs.open(job, specs, dcs, lumi, settings.input)
        material = gather(job, inputs, store, labels, settings)
        model = train_with_progress(material, settings, "training", trainer, old).model
        certifier = Certifier(trainer.save(model, partial(_check, model)))
    spec = certifier.spec
    log.info(
        "Trained on %d runs and %d histogram(s); step 1 uses %s.",
        len(spec.runs),
        len(spec.names),
        spec.screen.method,
    )
    if spec.earlier:
        log.info("Period %d starts at run %d.", len(spec.earlier) + 1, spec.first_run)
    return certifier


def _check(trained: Model, saved: Model) -> float:
    inputs = Maker(trained)(_CHECKED)
    return require_agreement(saved(inputs), trained(inputs), 0, "the saved model and the trained one")


def gather(
    job: Job, inputs: Inputs, store: RunStore, golden: LumiSet | None, settings: CertSettings
) -> Material:
    """Two passes: one reduces everything, and one fetches the bins of a sample of good lumisections."""
    table = inputs.conditions.table
    unlabelled: tuple[int, ...] = ()
    if golden is None and table is not None and table.ambiguous:
        raise InputError(
            "the table's column `label` does not say which value is good: some call a good run 1, and others"
            " an anomalous one. Give --set input.good_label=0 or input.good_label=1."
        )
    if golden is None and table is not None and table.golden is not None:
        golden, unlabelled = table.golden, table.unlabelled
        log.info(
            "The table labels %d of its %d runs as good. %d have no label, and are left out.",
            len(golden.runs),
            len(table.run),
            len(unlabelled),
        )
    examples = survey_into(store, job, inputs)
    names, bins = [item.name for item in examples], [item.binning.size for item in examples]
    keys = choose_sample(store.runs(names, inputs.origins), bins, golden, inputs.conditions, settings)
    sample = merged([*(item[np.arange(0)] for item in examples), *fetch(job, inputs.pieces, keys)])
    # The model's columns follow the names, so that the order of the files does not matter.
    order = [names.index(item.name) for item in sample]
    return Material(
        lambda: (run.columns(order) for run in store.runs(names, inputs.origins)),
        sample,
        golden,
        inputs.conditions,
        unlabelled,
    )


def train_with_progress(
    material: Material,
    settings: CertSettings,
    label: str,
    trainer: Trainer | None = None,
    update: Certifier | None = None,
) -> Certifier:
    """`train_on`, with a progress bar."""
    with progress(label, len(material.sample)) as advance:
        return train_on(material, settings, advance, trainer, update)
