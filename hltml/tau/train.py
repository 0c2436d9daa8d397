"""``hltml tau train``: from signal and background ntuples to one ONNX file."""

import logging
from collections.abc import Sequence
from pathlib import Path

from hltml.jobs import Execution, Job
from hltml.jobs.epochs import epoch_meter
from hltml.settings import load_settings
from hltml.tau.inputs import labelled_chunks, paths
from nn_core import InputError
from samples.io.sources import FileSpec, FileSpecs, protect_inputs, writing
from samples.tau import ntuple
from samples.tau.labelled import Sample
from tauid.card import Card
from tauid.identifier import Identifier
from tauid.layout import CLUSTERS, EVENT, WEIGHT, group_of, name_of
from training.tau.recipe import Recipe
from training.tau.sample import Preparation, cached
from training.tau.settings import TauSettings
from training.trainer import Trainer

log = logging.getLogger(__name__)

_IF_ABSENT = {EVENT: "each entry counts as an event of its own", WEIGHT: "each candidate has the weight 1"}


def train(
    signal: FileSpecs,
    background: FileSpecs,
    output: FileSpec,
    *,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Identifier:
    """Train the networks and the BDTs, set their working points, and save them all as one ONNX file.

    If it is interrupted, the same call goes on from the last finished epoch.

    Parameters
    ----------
    signal, background : each ``path.root``, ``path.root:tree``, a glob or a URL
    output : the model file. The cache of candidates and the checkpoints lie beside it during training.
    config, overrides : a YAML file of `TauSettings`, and single ones such as ``"training.epochs=10"``
    branches : a YAML file of branch names and units
    jobs, scheduler : where the files are read: on local cores, or on a Dask scheduler
    """
    settings = load_settings(TauSettings, config, overrides)
    preparation, target = Preparation(settings), Path(output)
    trainer = Trainer(settings.training, target, epoch_meter, Card, overwrite)
    with Job(None, Execution(jobs, scheduler)) as job, writing(target):
        names = ntuple.branch_map(branches, preparation.variables)
        samples = labelled_chunks(job, signal, background, names)
        protect_inputs(target, [*paths(samples), *filter(None, (config, branches))])
        if _has_no_clusters(samples, preparation.variables):
            log.warning("The files have no clusters, so the network learns without them.")
            settings = load_settings(TauSettings, config, [*(overrides or ()), "variables.clusters=[]"])
            preparation = Preparation(settings)
        _check_branches(samples, preparation.variables)
        with cached(preparation, job.map(preparation, samples, "reading"), target.parent) as sample:
            recipe = Recipe(sample, settings, trainer, ntuple.units(names, preparation.variables))
            return Identifier(trainer.save(recipe.train(), recipe.check))


def _has_no_clusters(samples: Sequence[Sample], variables: list[str]) -> bool:
    """Whether that, and nothing else, is what the files lack."""
    clusters = {name for name in variables if group_of(name) == CLUSTERS}
    ends = samples[0].chunk, samples[-1].chunk
    return bool(clusters) and all(
        not ntuple.is_delphes(c) and set(ntuple.missing(c, variables)) == clusters for c in ends
    )


def _check_branches(samples: Sequence[Sample], variables: list[str]) -> None:
    """Look at one file of each kind before any is read, and say which setting does without a variable."""
    for chunk in (samples[0].chunk, samples[-1].chunk):
        if ntuple.is_delphes(chunk):
            continue
        if lacking := ntuple.missing(chunk, variables):
            names = ",".join(dict.fromkeys(map(name_of, lacking)))
            advice = f"To train without: --set 'variables.without=[{names}]'."
            if len(lacking) > len(variables) // 3:
                advice = "To train only the BDT, which needs no tracks or clusters: --set network.kind=none."
            raise InputError(f"{chunk.missing([ntuple.field(name) for name in lacking])} {advice}")
        for variable in ntuple.missing(chunk, _IF_ABSENT):
            log.warning("%s has no %s, so %s.", chunk.source.path, variable, _IF_ABSENT[variable])
