"""``hltml flav train``: from jet files with truth to one ONNX file."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from flavtag.classes import USUAL, sides_of
from flavtag.inputs.calibration import fit_response
from flavtag.inputs.resolution import fit_resolution
from flavtag.tagger import Tagger, TaggerCard
from flavtag.validation.sectors import SectorTally, odd_sectors
from hltml.flavour.inputs import labelled_chunks
from hltml.jobs import Execution, Job
from hltml.jobs.epochs import epoch_meter
from hltml.settings import load_settings
from nn_core import InputError
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, protect_inputs, writing
from samples.jets.classes import Classes, Labelling
from samples.jets.reader import first_events
from training.cache import Cache
from training.examples import thinned
from training.flavour.recipe import Recipe
from training.flavour.sample import JetSample, calibration_data, labelled_jets
from training.flavour.settings import FlavourSettings, NetSettings, TrackSettings
from training.flavour.working_points import wanted_points
from training.seen import Seen
from training.sketch import lowest
from training.trainer import Trainer

log = logging.getLogger(__name__)

_KINDS: dict[str, type[FlavourSettings]] = {"tracks": TrackSettings, "lcfi": NetSettings}
_MOST_HADRONS = 40_000


def train(
    files: FileSpecs,
    output: FileSpec,
    *,
    classes: Classes = (),
    tagger: Literal["tracks", "lcfi"] = "tracks",
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Tagger:
    """Fit the detector's resolutions, train a tagger, and save both as one ONNX file.

    If it is interrupted, the same call goes on from the last finished epoch.

    Parameters
    ----------
    files : each ``path.root``, ``path.root:tree``, a glob or a URL; their truth gives the jets' classes
    classes : each ``NAME=FILES``, or a ``NAME`` that the truth of `files` gives. By default b, c and light.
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
        chunks, labelling = labelled_chunks(job, files, classes, branches, USUAL)
        labelling = _checked(labelling, settings)
        points = wanted_points(settings, labelling.names)
        protect_inputs(target, [*{chunk.source.path for chunk in chunks}, *filter(None, (config, branches))])
        settings = _fitted(settings, job, chunks)
        with Cache(target.parent) as cache:
            keys, sectors = [], SectorTally()
            for tables, more in job.map(
                partial(labelled_jets, settings, labelling), chunks, "finding vertices"
            ):
                keys.append(lowest(np.asarray(tables[0]["key"])))
                for table in tables:
                    del table["key"]
                    cache.append(table)
                sectors = SectorTally.sum((sectors, more))
            for sector in odd_sectors(sectors):
                log.warning("%s The tagger will learn that.", sector)
            recipe = Recipe(JetSample.of(labelling.names, cache.mapped()), settings, trainer, points)
            return Tagger(
                trainer.save(recipe.train(Seen.record(keys, settings.split)), recipe.check), settings.chain
            )


def _checked(labelling: Labelling, settings: FlavourSettings) -> Labelling:
    """With the classes in the order that the tagger needs."""
    names, chain = labelling.names, settings.chain
    if isinstance(settings, NetSettings):
        if set(names) != set(USUAL) or chain.jet_branches or chain.track_branches:
            raise InputError(
                "the nine nets know only the classes b, c and light, and take no further branches."
            )
        return replace(labelling, names=USUAL)
    if len(names) < 2:
        raise InputError("a tagger needs two classes or more. Give --class for each.")
    if not all(sides_of("bctag", names)):
        log.warning("The classes do not include both b and c, so of btag, ctag and bctag some will be NaN.")
    return labelling


def _fitted(settings: FlavourSettings, job: Job, chunks: Sequence[Chunk]) -> FlavourSettings:
    """Take from the data those settings that the user has not given."""
    counts, hadrons, jets = np.zeros(()), [], 0
    for more, rows, size in job.map(partial(calibration_data, settings), chunks, "fitting the resolutions"):
        counts, jets = counts + more, jets + size
        hadrons.append(thinned(rows, max(_MOST_HADRONS // len(chunks), 1)))
    chain, found = settings.chain, dict[str, Any]()
    if len(given := chain.resolution.model_dump(exclude_unset=True)) < 2:
        found["resolution"] = fit_resolution(counts).model_copy(update=given)
    if isinstance(settings, TrackSettings):
        found |= _particle_inputs(settings, chunks, np.concatenate(hadrons))
        settings = settings.completed(jets)
    chain = chain.model_copy(
        update={k: v for k, v in found.items() if k == "resolution" or k not in chain.model_fields_set}
    )
    uses = {
        "neutral particles": chain.neutrals,
        "ionisation": chain.hadrons.ionisation_spread,
        "time of flight": chain.hadrons.time_resolution,
    }
    if used := [name for name, is_used in uses.items() if is_used]:
        log.info("Using %s too, which the model will then need in the files that it tags.", ", ".join(used))
    return settings.model_copy(update={"chain": chain})


def _particle_inputs(
    settings: FlavourSettings, chunks: Sequence[Chunk], hadrons: NDArray[np.float64]
) -> dict[str, Any]:
    """The track tagger sees neutral particles, ionisation and time of flight if every file has them."""
    offers = [
        [part is not None for part in (events.neutrals, events.tracks.ionisation, events.tracks.flight)]
        for events in first_events(chunks, settings.input)
    ]
    neutrals, ionisation, time = np.all(offers, axis=0).tolist()
    return {"neutrals": neutrals, "hadrons": fit_response(hadrons, ionisation, time)}
