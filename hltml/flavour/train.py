"""``hltml flav train``: from jet files with truth to one ONNX file."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from flavtag.inputs.resolution import fit_resolution
from flavtag.tagger import Tagger, TaggerCard
from flavtag.validation.sectors import SectorTally, odd_sectors
from hltml.jobs import Execution, Job
from hltml.jobs.epochs import epoch_meter
from hltml.settings import load_settings
from nn_core import InputError
from samples.io.branch_map import load_branch_map
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, protect_inputs, writing
from samples.jets.reader import CHUNK_ENTRIES, FIELDS, TREES, first_events
from training.cache import Cache
from training.flavour.recipe import Recipe
from training.flavour.sample import JetSample, labelled_jets, significances
from training.flavour.settings import FlavourSettings, NetSettings, TrackSettings
from training.seen import Seen
from training.sketch import lowest
from training.trainer import Trainer

log = logging.getLogger(__name__)

_KINDS: dict[str, type[FlavourSettings]] = {"tracks": TrackSettings, "lcfi": NetSettings}


def train(
    files: FileSpecs,
    output: FileSpec,
    *,
    tagger: Literal["tracks", "lcfi"] = "tracks",
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Tagger:
    """Fit the impact-parameter resolution, train a tagger, and save both as one ONNX file.

    If it is interrupted, the same call goes on from the last finished epoch.

    Parameters
    ----------
    files : each ``path.root``, ``path.root:tree``, a glob or a URL
    output : the model file. The cache of jets and the checkpoints lie beside it during training.
    tagger : the network over all tracks, or LCFIVertex's nine nets
    config, overrides : a YAML file of settings, and single ones such as ``"training.epochs=10"``
    branches : a YAML file of branch names and units
    jobs, scheduler : where the chain runs: on local cores, or on a Dask scheduler
    """
    if tagger not in _KINDS:
        raise InputError(f"there is no tagger {tagger!r}; the taggers are {' and '.join(_KINDS)}.")
    settings, target = load_settings(_KINDS[tagger], config, overrides), Path(output)
    trainer = Trainer(settings.training, target, epoch_meter, TaggerCard, overwrite)
    with Job(None, Execution(jobs, scheduler)) as job, writing(target):
        chunks = job.chunks(files, TREES, load_branch_map(branches, FIELDS), CHUNK_ENTRIES)
        protect_inputs(target, [*{chunk.source.path for chunk in chunks}, *filter(None, (config, branches))])
        settings = _with_neutrals(_with_resolution(settings, job, chunks), chunks)
        with Cache(target.parent) as cache:
            keys, sectors = [], SectorTally()
            for table, more in job.map(partial(labelled_jets, settings), chunks, "finding vertices"):
                keys.append(lowest(np.asarray(table.pop("key"))))
                cache.append(table)
                sectors = SectorTally.sum((sectors, more))
            for sector in odd_sectors(sectors):
                log.warning("%s The tagger will learn that.", sector)
            recipe = Recipe(JetSample.of(cache.mapped()), settings, trainer)
            return Tagger(
                trainer.save(recipe.train(Seen.record(keys, settings.split)), recipe.check), settings.chain
            )


def _with_resolution(settings: FlavourSettings, job: Job, chunks: Sequence[Chunk]) -> FlavourSettings:
    """Fit whichever of the two resolution functions the user has not given."""
    given = settings.chain.resolution.model_dump(exclude_unset=True)
    if len(given) == 2:
        return settings
    counts = sum(job.map(partial(significances, settings), chunks, "fitting the resolution"), np.zeros(()))
    chain = settings.chain.model_copy(update={"resolution": fit_resolution(counts).model_copy(update=given)})
    return settings.model_copy(update={"chain": chain})


def _with_neutrals(settings: FlavourSettings, chunks: Sequence[Chunk]) -> FlavourSettings:
    """The track tagger sees neutral particles if every file has them, unless the user has chosen."""
    if "neutrals" in settings.chain.model_fields_set or not isinstance(settings, TrackSettings):
        return settings
    present = all(events.neutrals is not None for events in first_events(chunks, settings.input))
    if present:
        log.info("Using the neutral particles too, so the model will need them in the files that it tags.")
    return settings.model_copy(update={"chain": settings.chain.model_copy(update={"neutrals": present})})
