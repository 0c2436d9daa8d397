"""``hltml flav score``: from jet files to a tree of tags."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flavtag import Tagger
from flavtag.results import Use
from hltml.flavour.models import TaggingSettings, load_tagger, model_files
from hltml.jobs import Execution, Job
from hltml.settings import load_settings
from samples.io.branch_map import load_branch_map
from samples.io.reader import Chunk
from samples.io.sources import FileSpec, FileSpecs, naming
from samples.jets.reader import CHUNK_ENTRIES, FIELDS, TREES, InputSettings, first_events, read_for

log = logging.getLogger(__name__)

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Scored:
    """How many jets there were, how many were not tagged or far out, and how many tracks were broken."""

    jets: int
    untagged: int
    broken_tracks: int
    far_out: int


def score(
    files: FileSpecs,
    model: FileSpec,
    output: FileSpec,
    *,
    config: FileSpec | None = None,
    overrides: Sequence[str] | None = None,
    branches: FileSpec | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Scored:
    """Tag every jet, and write the tree ``jets`` in input order.

    Parameters
    ----------
    files : each ``path.root``, ``path.root:tree``, a glob or a URL
    model : an ONNX file from `train`, a folder of the nine LCFI nets, ``"demo"`` or ``"demo-lcfi"``
    output : a ``.root`` or ``.parquet`` file
    config, overrides : a YAML file of `TaggingSettings`, and single ones such as ``"input.field=3.5"``
    branches : a YAML file of branch names and units
    jobs, scheduler : the local cores to use, or the address of a Dask scheduler
    """
    settings = load_settings(TaggingSettings, config, overrides)
    tagger = load_tagger(model, settings.chain)
    counts: Counter[str] = Counter()

    def count(table: Columns) -> None:
        counts.update(
            untagged=int(np.isnan(table[f"p_{tagger.classes[0]}" if tagger.classes else "btag"]).sum()),
            broken=int(table["broken_tracks"].sum()),
            far_out=int(table["far_out"].sum()),
        )

    with Job(output, Execution(jobs, scheduler), [*model_files(model), config, branches]) as job:
        chunks = job.chunks(files, TREES, load_branch_map(branches, FIELDS), CHUNK_ENTRIES)
        # Truth in any file gives the column; the other files' jets are then of unknown flavour.
        truth = any(events.jets.flavour is not None for events in first_events(chunks, settings.input))
        total = job.write_scores(
            partial(_tag, tagger, settings.input, truth), chunks, "jets", count, overwrite
        )
    scored = Scored(total, counts["untagged"], counts["broken"], counts["far_out"])
    log.info(
        f"{total:,} jets: {scored.untagged:,} could not be tagged, "
        f"{scored.broken_tracks:,} broken tracks left out."
    )
    if scored.far_out:
        log.warning(
            f"{scored.far_out:,} jets have an input far from all that the model was trained on; see far_out."
        )
    return scored


def _tag(tagger: Tagger, settings: InputSettings, truth: bool, chunk: Chunk) -> Columns:
    events = read_for(chunk, settings, tagger.settings)
    with naming(chunk.source.path):
        tagged = tagger.run(events)
    jets, tracks, event = events.jets, events.tracks, events.jets.event
    broken = np.flatnonzero((tagged.reconstruction.use & Use.BROKEN != 0) & (tracks.jet >= 0))
    owner = jets.offsets[np.searchsorted(tracks.offsets, broken, side="right") - 1] + tracks.jet[broken]
    columns: Columns = {
        "entry": chunk.start + event.astype(np.int64),
        "jet": (np.arange(len(jets)) - jets.offsets[event]).astype(np.int32),
        **tagged.columns(),
        "broken_tracks": np.bincount(owner, minlength=len(jets)).astype(np.int32),
        "cos_theta": jets.cos_theta.astype(np.float32),
    }
    if truth:
        columns["flavour"] = (np.zeros(len(jets)) if jets.flavour is None else jets.flavour).astype(np.int32)
    return columns
